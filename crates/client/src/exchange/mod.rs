//! Carries all asks and reports of a client over one `Exchange` stream to each coordinator.
//!
//! Callers put their ask or report straight into a lane, and the lane's stream takes whatever is
//! there when it is next polled. So batches grow with the load, and no timer delays a lone ask.

mod health;
mod lane;
mod router;
mod stream;

use std::{
    sync::{Arc, Mutex, Once},
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use ritmo_proto::{Cause, Priority};
use tokio::{
    runtime,
    sync::{oneshot, watch},
};

use self::{lane::Report, router::Router};
use crate::{Budget, Error, coordinators::Coordinators, lock, report::Fate};

/// Long enough for reports to fail over from a frozen coordinator.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(5);

/// What a caller asks for.
pub(crate) struct Want {
    pub(crate) budget: Budget,
    pub(crate) hash: u64,
    pub(crate) priority: Priority,
    pub(crate) cost: u32,
    pub(crate) give_up: Instant,
    pub(crate) traceparent: String,
}

/// A permit as it arrived, placed on this process's clock.
#[derive(Debug)]
pub(crate) struct Grant {
    pub(crate) id: String,
    pub(crate) deadline: Instant,
    pub(crate) cause: Cause,
}

type Verdict = Result<Grant, Error>;

pub(crate) struct Exchange {
    router: Mutex<Router>,
    coordinators: Arc<Coordinators>,
    runtime: runtime::Handle,
    started: Once,
    closed: watch::Sender<bool>,
}

impl Exchange {
    pub(crate) fn new(coordinators: Arc<Coordinators>, runtime: runtime::Handle) -> Arc<Self> {
        Arc::new_cyclic(|exchange| Self {
            router: Mutex::new(Router::new(exchange.clone())),
            coordinators,
            runtime,
            started: Once::new(),
            closed: watch::Sender::new(false),
        })
    }

    fn start(self: &Arc<Self>) {
        self.started.call_once(|| drop(self.runtime.spawn(health::follow_all(self.clone()))));
    }

    pub(crate) async fn ask(self: &Arc<Self>, want: Want) -> Verdict {
        self.start();
        let (reply, verdict) = oneshot::channel();
        let hash = want.hash;
        let id = lock(&self.router).ask(want, reply);
        let mut waiter = Waiter { exchange: self, id, hash, verdict };
        let stopped = |_| Error::Unavailable("the client's runtime has stopped".into());
        (&mut waiter.verdict).await.map_err(stopped)?
    }

    pub(crate) fn report(&self, hash: u64, permit_id: String, fate: Fate) {
        lock(&self.router).place_report(Report { hash, permit_id, fate });
    }

    pub(crate) fn ready(self: &Arc<Self>) -> watch::Receiver<bool> {
        self.start();
        lock(&self.router).ready.subscribe()
    }

    /// Reports get no answer, but a coordinator ends a stream only after it has read all of it.
    pub(crate) async fn flush(&self) {
        let _ = tokio::time::timeout(FLUSH_TIMEOUT, async {
            loop {
                let ends = lock(&self.router).close_lanes();
                let clean = join_all(ends).await.iter().all(Result::is_ok);
                if clean && !lock(&self.router).holds_reports() {
                    return;
                }
                tokio::time::sleep(health::LEAST_GAP).await;
            }
        })
        .await;
    }

    pub(crate) fn close(&self) {
        self.closed.send_replace(true);
        lock(&self.router).close_lanes();
    }
}

/// Cancels an ask whose caller went away, or gives back the permit that it had just got.
struct Waiter<'a> {
    exchange: &'a Exchange,
    id: u64,
    hash: u64,
    verdict: oneshot::Receiver<Verdict>,
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        if self.verdict.is_terminated() {
            return;
        }
        // Verdicts are sent under the router's lock, so none can come after the cancel.
        lock(&self.exchange.router).cancel(self.id);
        if let Ok(Ok(grant)) = self.verdict.try_recv() {
            self.exchange.report(self.hash, grant.id, Fate::Unused);
        }
    }
}
