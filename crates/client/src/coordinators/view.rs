//! What the client knows of the coordinators, and which of them is best for a call.

use std::{net::SocketAddr, sync::Arc, time::Instant};

use super::Remote;
use crate::Error;

/// What a coordinator's last check showed. Worst first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum LastCheck {
    /// Two checks in a row got no answer, so nobody should wait for the next one.
    Silent,
    /// The check failed, as when nothing listens.
    Away,
    /// Still asked when no other serves: its refusal names the cause, and on a Redis Cluster that
    /// lacks one shard it can grant from the others.
    NotServing,
    Serving,
}

pub(super) struct Member {
    pub(super) remote: Arc<Remote>,
    pub(super) last_check: LastCheck,
    /// It is new, or has just failed a call. It gets no call until its check has ended.
    pub(super) in_doubt: bool,
}

impl Member {
    /// Whether that is news.
    fn doubt(&mut self) -> bool {
        let news = !std::mem::replace(&mut self.in_doubt, true);
        if news {
            self.remote.check_now.notify_one();
        }
        news
    }
}

pub(super) enum Choice {
    /// It holds none if every coordinator is away.
    Made(Option<Arc<Remote>>),
    AwaitsCheck,
}

#[derive(Default)]
pub(super) struct FleetView {
    pub(super) members: Vec<Member>,
    /// When the last DNS look-up ended.
    pub(super) looked_up: Option<Instant>,
    /// Why the last look-up or check that failed did so.
    pub(super) last_fault: Option<Error>,
    /// Nothing keeps it up to date any more.
    pub(super) closed: bool,
}

impl FleetView {
    /// A `patient` caller waits for the coordinator of its key, even if another could serve it.
    pub(super) fn choose(&self, key: u64, passed: &[SocketAddr], patient: bool) -> Choice {
        if self.closed {
            return Choice::Made(None);
        }
        let left = self.members.iter().filter(|member| {
            (member.in_doubt || member.last_check > LastCheck::Away)
                && !passed.contains(&member.remote.address)
        });
        match left.max_by_key(|it| (it.last_check, patient || !it.in_doubt, it.remote.weight(key)))
        {
            Some(member) if member.in_doubt => Choice::AwaitsCheck,
            None if self.looked_up.is_none() => Choice::AwaitsCheck,
            best => Choice::Made(best.map(|member| member.remote.clone())),
        }
    }

    /// Why there is no coordinator to call.
    pub(super) fn fault(&self) -> Error {
        let none = || Error::Unavailable("the coordinators' names have no address".into());
        self.last_fault.clone().unwrap_or_else(none)
    }

    /// Whether some coordinator serves. There is no answer while all that did are in doubt, since
    /// a stream that merely ended is no reason to look unready.
    pub(super) fn is_ready(&self) -> Option<bool> {
        let serving = self.members.iter().filter(|member| member.last_check == LastCheck::Serving);
        serving
            .map(|member| !member.in_doubt)
            .max()
            .map_or(Some(false), |sure| sure.then_some(true))
    }

    pub(super) fn member(&mut self, remote: &Arc<Remote>) -> Option<&mut Member> {
        self.members.iter_mut().find(|member| Arc::ptr_eq(&member.remote, remote))
    }

    pub(super) fn doubt(&mut self, remote: &Arc<Remote>) -> bool {
        self.member(remote)
            .is_some_and(|member| member.last_check > LastCheck::Away && member.doubt())
    }

    pub(super) fn recheck_away(&mut self) -> bool {
        let away = self.members.iter_mut().filter(|member| member.last_check == LastCheck::Away);
        away.fold(false, |news, member| member.doubt() | news)
    }

    /// Takes in the addresses that a URL has now, and gives those coordinators that are new.
    pub(super) fn set_addresses(
        &mut self,
        url: &str,
        addresses: &[SocketAddr],
        connect: impl Fn(SocketAddr) -> Remote,
    ) -> Vec<Arc<Remote>> {
        self.members.retain(|it| &*it.remote.url != url || addresses.contains(&it.remote.address));
        let mut new = Vec::new();
        for &address in addresses {
            if self.members.iter().all(|member| member.remote.address != address) {
                let remote = Arc::new(connect(address));
                new.push(remote.clone());
                self.members.push(Member {
                    remote,
                    last_check: LastCheck::Serving,
                    in_doubt: true,
                });
            }
        }
        new
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::coordinators::{Credentials, Seed};

    #[tokio::test]
    async fn a_new_dns_answer_keeps_the_connections_of_addresses_that_stay() {
        let mut view = FleetView::default();
        let mut answer = |url, ports: &[u16]| {
            let seed = Seed::new(url, None).unwrap();
            let addresses = Vec::from_iter(ports.iter().map(|port| ([127, 0, 0, 1], *port).into()));
            view.set_addresses(&seed.url, &addresses, |at| seed.connect(at, Credentials::default()))
        };
        let first = answer("http://a", &[1, 2]);
        answer("http://b", &[4]);
        assert_eq!(answer("http://a", &[2, 3]).len(), 1);

        let ports = Vec::from_iter(view.members.iter().map(|member| member.remote.address.port()));
        assert_eq!(ports, [2, 4, 3]);
        assert!(view.member(&first[1]).is_some());
    }
}
