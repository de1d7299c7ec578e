//! The one way in which the client fails over.
//!
//! Background tasks keep a [`FleetView`] of which coordinators exist and how each is doing. Every
//! call, be it unary or an ask on an `Exchange` stream, goes through [`Coordinators::call`], which
//! tries the best of that view and then the next.

mod follow;
mod remote;
mod view;

use std::{
    net::SocketAddr,
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

pub use remote::Transport;
pub(crate) use remote::{Credentials, Remote, Seed};
use tokio::{
    runtime,
    sync::{Notify, watch},
    task::AbortHandle,
    time::timeout,
};
use tonic::Status;

use self::{
    follow::Following,
    view::{Choice, FleetView},
};
use crate::Error;

/// How long a call waits for the check of the coordinator that it prefers, before it takes one that
/// is known to serve. Without it, a fleet that starts would all go to whichever answers first.
const PATIENCE: Duration = Duration::from_millis(100);
/// A call that was refused everywhere within this time gets a second round, since an address may
/// stand for a load balancer, and a connection may have led to a coordinator that is stopping.
const QUICK_ROUND: Duration = Duration::from_secs(1);
/// A call leaves a coordinator once this many tries in a row have broken within [`SOON`].
const BREAKS: u32 = 5;
const SOON: Duration = Duration::from_secs(5);

/// Why one try of a call gave no result.
#[derive(Clone)]
pub(crate) enum FailedTry {
    /// The connection or the stream broke. A new one to the same coordinator may do.
    Broken(Error),
    /// The coordinator said so.
    Answered(Error),
}

impl FailedTry {
    pub(crate) fn of_unary(remote: &Remote, status: Status) -> Self {
        let broken = std::error::Error::source(&status).is_some();
        let error = Error::at(&remote.url, status);
        if broken { Self::Broken(error) } else { Self::Answered(error) }
    }
}

pub(crate) struct Coordinators {
    seeds: Vec<Seed>,
    credentials: Credentials,
    pub(crate) runtime: runtime::Handle,
    view: watch::Sender<FleetView>,
    ready: watch::Sender<bool>,
    look_up_now: Notify,
    follower: OnceLock<AbortHandle>,
}

impl Coordinators {
    pub(crate) fn new(
        seeds: Vec<Seed>,
        credentials: Credentials,
        runtime: runtime::Handle,
    ) -> Self {
        let (view, ready, look_up_now, follower) = Default::default();
        Self { seeds, credentials, runtime, view, ready, look_up_now, follower }
    }

    /// Runs `attempt` on one coordinator after another, until one of them is available.
    /// Calls with the same `key` prefer the same coordinator, in every client.
    pub(crate) async fn call<T, F>(
        self: &Arc<Self>,
        key: u64,
        mut attempt: impl FnMut(Arc<Remote>) -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<T, FailedTry>>,
    {
        self.start();
        let began = Instant::now();
        let (mut passed, mut breaks, mut looked_again) = (Vec::new(), 0, false);
        // What a coordinator said, such as that Redis is away, tells more than a lost connection.
        let (mut said, mut broke) = (None, None);
        loop {
            let first = said.is_none() && broke.is_none();
            let Some(remote) = self.choose(key, &passed, first).await else {
                if std::mem::replace(&mut looked_again, true) {
                    return Err(said.or(broke).unwrap_or_else(|| self.view.borrow().fault()));
                }
                if began.elapsed() < QUICK_ROUND {
                    passed.clear();
                }
                Box::pin(self.look_again()).await;
                continue;
            };
            let tried = if first { began } else { Instant::now() };
            match attempt(remote.clone()).await {
                Ok(result) => return Ok(result),
                Err(FailedTry::Answered(error @ Error::Unavailable(_))) => {
                    said = Some(error);
                    passed.push(remote.address);
                }
                Err(FailedTry::Answered(error)) => return Err(error),
                Err(FailedTry::Broken(error)) => {
                    broke = Some(error);
                    self.doubt(&remote);
                    breaks = if tried.elapsed() < SOON { breaks + 1 } else { 0 };
                    passed.extend((breaks >= BREAKS).then_some(remote.address));
                }
            }
        }
    }

    /// The best coordinator that has not been `passed`, once its check has ended.
    async fn choose(&self, key: u64, passed: &[SocketAddr], patient: bool) -> Option<Arc<Remote>> {
        if let Choice::Made(remote) = self.view.borrow().choose(key, passed, patient) {
            return remote;
        }
        let made = async |patient| {
            let mut view = self.view.subscribe();
            loop {
                if let Choice::Made(remote) = view.borrow_and_update().choose(key, passed, patient)
                {
                    return remote;
                }
                view.changed().await.ok()?;
            }
        };
        // Boxed, since a timer would swell the future of every call.
        Box::pin(async {
            match timeout(PATIENCE, made(patient)).await {
                Ok(remote) => remote,
                Err(_) => made(false).await,
            }
        })
        .await
    }

    /// The coordinator for something that cannot wait, if one is known to be there.
    pub(crate) fn choose_now(&self, key: u64) -> Option<Arc<Remote>> {
        match self.view.borrow().choose(key, &[], false) {
            Choice::Made(remote) => remote,
            Choice::AwaitsCheck => None,
        }
    }

    /// Waits until some coordinator is there. It is false if the client is dropped first.
    pub(crate) async fn until_any(&self) -> bool {
        let any = |view: &FleetView| matches!(view.choose(0, &[], false), Choice::Made(Some(_)));
        let mut view = self.view.subscribe();
        view.wait_for(|view| view.closed || any(view)).await.is_ok_and(|view| any(&view))
    }

    pub(crate) fn are_all_away(&self) -> bool {
        matches!(self.view.borrow().choose(0, &[], false), Choice::Made(None))
    }

    /// Keeps calls from a coordinator until it has been checked again.
    pub(crate) fn doubt(&self, remote: &Arc<Remote>) {
        self.view.send_if_modified(|view| view.doubt(remote));
    }

    /// Brings the view up to date before a call gives up, as a coordinator may have just started.
    async fn look_again(&self) {
        self.view.send_if_modified(FleetView::recheck_away);
        let asked = Instant::now();
        let fresh = |view: &FleetView| {
            view.closed || view.looked_up.is_some_and(|at| at + follow::AWAY_GAP > asked)
        };
        if !fresh(&self.view.borrow()) {
            self.look_up_now.notify_one();
            let _ = self.view.subscribe().wait_for(fresh).await;
        }
    }

    pub(crate) fn ready(self: &Arc<Self>) -> watch::Receiver<bool> {
        self.start();
        self.ready.subscribe()
    }

    fn start(self: &Arc<Self>) {
        self.follower.get_or_init(|| {
            self.runtime.spawn(follow::dns(Following(self.clone()))).abort_handle()
        });
    }

    /// Ends the background tasks.
    pub(crate) fn close(&self) {
        self.follower.get().inspect(|follower| follower.abort());
    }
}
