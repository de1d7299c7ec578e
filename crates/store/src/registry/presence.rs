//! One worker's stream in the registry: it registers the worker's accounts, and holds them against
//! later workers that disagree.

use std::{
    collections::HashSet,
    sync::{Arc, LazyLock},
    time::Duration,
};

use prost::Message as _;
use ritmo_core::access::Rights;
use ritmo_proto::Hello;

use super::{Contents, Draft, EDITS_AT_ONCE, Registration, Registry, Write, workers::Announcement};
use crate::{
    StoreError, keys,
    script::{Script, WhenFull},
};

static PRESENCE: LazyLock<Script> =
    LazyLock::new(|| Script::new("registry_presence", "registry.presence", WhenFull::Runs));

const RENEW_EVERY: Duration = Duration::from_secs(3);
const RETRY_AFTER: Duration = Duration::from_millis(500);
/// A stream counts as alive through two missed renewals.
const LASTS: Duration = Duration::from_secs(10);
/// A worker holds its accounts for this long after its stream has ended or lapsed. Moving to another
/// coordinator takes it about two seconds.
const KEPT: Duration = Duration::from_secs(10);
/// With no word of any worker for this long, Redis or the coordinators were away. It is over
/// [`RENEW_EVERY`], and under [`KEPT`] less that, so a shorter outage outlasts no worker's hold.
const OUTAGE: Duration = Duration::from_secs(5);

/// Dropping it ends the stream's presence.
pub struct Presence {
    stream: Arc<WorkerStream>,
    registrations: Vec<Registration>,
    /// Whether Redis has this stream's Hello, and has been given its accounts.
    joined: bool,
    /// The accounts whose refusal has been logged.
    refused: HashSet<String>,
    leaving: bool,
}

struct WorkerStream {
    registry: Registry,
    worker: String,
    session: u64,
    hello: Vec<u8>,
}

impl Registry {
    /// Fails only if there is no copy of the registry. While Redis's is away, the accounts in the
    /// copy are served, and [`Presence::keep`] registers the others later.
    pub async fn join(
        &self,
        hello: &Hello,
        rights: &Rights,
        mut registrations: Vec<Registration>,
    ) -> Result<Presence, StoreError> {
        self.loaded().await?;
        registrations.sort_by(|a, b| a.account.cmp(&b.account));
        let stream = Arc::new(WorkerStream {
            registry: self.clone(),
            worker: hello.worker.clone(),
            session: hello.session,
            hello: Announcement::new(hello, rights).encode_to_vec(),
        });
        let mut presence = Presence {
            stream,
            registrations,
            joined: false,
            refused: HashSet::new(),
            leaving: false,
        };
        presence.try_to_renew().await;
        Ok(presence)
    }
}

impl WorkerStream {
    /// Returns whether Redis knows the stream.
    async fn note(&self, verb: &str) -> Result<bool, StoreError> {
        let hello = if verb == "join" { &self.hello[..] } else { &[] };
        let spans = [LASTS, KEPT, OUTAGE].map(|span| span.as_millis() as u64);
        let fill = |command: &mut redis::Cmd| {
            command.arg(verb).arg(&self.worker).arg(self.session).arg(hello).arg(&spans[..]);
        };
        self.registry.primary().await?.run(&PRESENCE, &keys::PRESENCE, fill).await
    }
}

impl Presence {
    /// Keeps the presence alive, and takes over refused accounts as they come free. It never returns.
    pub async fn keep(&mut self) {
        loop {
            tokio::time::sleep(if self.joined { RENEW_EVERY } else { RETRY_AFTER }).await;
            self.try_to_renew().await;
        }
    }

    /// The worker is stopping, so its accounts are free for others as soon as this is dropped.
    pub fn leave(&mut self) {
        self.leaving = true;
    }

    async fn try_to_renew(&mut self) {
        if let Err(error) = self.renew().await {
            tracing::debug!(%error, worker = self.stream.worker, "presence not renewed");
        }
    }

    pub(super) async fn renew(&mut self) -> Result<(), StoreError> {
        let Self { stream, registrations, joined, refused, .. } = self;
        let registry = &stream.registry;
        *joined = *joined && stream.note("renew").await?;
        if !*joined {
            // In this order, a worker that takes an account over either sees this one, or is seen.
            stream.note("join").await?;
            registry.refresh().await?;
        }
        let due: Vec<_> = {
            let contents = registry.read();
            registrations.iter().filter(|it| !*joined || is_pending(&contents, it)).collect()
        };
        for batch in due.chunks(EDITS_AT_ONCE) {
            stream.register(batch, refused).await?;
        }
        *joined = true;
        Ok(())
    }
}

/// Whether the registry lacks the account, or lacks this worker's token or its view of the account.
fn is_pending(contents: &Contents, new: &Registration) -> bool {
    contents.account(&new.account).is_none_or(|stored| {
        let token = new.token.as_ref();
        token.is_ok_and(|token| {
            new.disagreement(stored).is_some() || contents.owner(token).is_none()
        })
    })
}

impl WorkerStream {
    /// Registers each account, unless another worker holds it on other terms.
    async fn register(
        &self,
        batch: &[&Registration],
        logged: &mut HashSet<String>,
    ) -> Result<(), StoreError> {
        let mut workers = None;
        let refusals = loop {
            let (mut refusals, mut undecided) = (Vec::new(), false);
            let edit = |draft: &mut Draft| {
                for new in batch {
                    let stored = draft.account(&new.account).filter(|_| new.token.is_ok());
                    let conflict = stored.and_then(|it| Some((it, new.disagreement(it)?)));
                    match (conflict, &workers) {
                        (None, _) => draft.register(new),
                        (Some((stored, key)), _) if stored.stored().is_some() => {
                            refusals.push((&new.account, key, "the stored account".to_owned()));
                        }
                        (Some(_), None) => undecided = true,
                        (Some((stored, key)), Some(workers)) => {
                            match super::Workers::holder(workers, &new.account, stored) {
                                Some(holder) => {
                                    refusals.push((&new.account, key, holder.to_owned()))
                                }
                                None => draft.register(new),
                            }
                        }
                    }
                }
            };
            let terms =
                workers.as_ref().map_or(Write::Plainly, |it| Write::UnlessJoinedSince(it.joins));
            if self.registry.try_edit(terms, edit).await? && !undecided {
                break refusals;
            }
            workers = Some(self.registry.workers().await?);
        };
        let worker = &self.worker;
        for account in batch.iter().map(|new| &new.account) {
            match refusals.iter().find(|(refused, ..)| *refused == account) {
                Some((_, key, holder)) if logged.insert(account.clone()) => {
                    tracing::warn!(
                        account,
                        worker,
                        holder,
                        key,
                        "workers disagree; the later is refused"
                    );
                }
                None if logged.remove(account) => {
                    tracing::info!(account, worker, "account taken over")
                }
                _ => {}
            }
        }
        Ok(())
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        let (stream, verb) = (self.stream.clone(), if self.leaving { "leave" } else { "end" });
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move { stream.note(verb).await });
        }
    }
}
