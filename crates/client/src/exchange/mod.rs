//! Carries all asks and reports of a client over one `Exchange` stream to each coordinator.
//!
//! Callers put their ask or report straight into a stream's queue, and the stream takes whatever is
//! there when it is next polled. So batches grow with the load, and no timer delays a lone ask.

mod carry;
mod stream;

use std::{
    collections::VecDeque,
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use parking_lot::Mutex;
use ritmo_proto::{Cause, Priority};
use tokio::sync::oneshot;

use self::stream::{OpenStream, PendingReport};
use crate::{
    Budget, Error,
    coordinators::{Coordinators, FailedTry, Remote},
    report::Fate,
};

/// Long enough for reports to fail over from a frozen coordinator.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(5);
const FLUSH_GAP: Duration = Duration::from_millis(25);
/// The most reports held while no coordinator is reachable. The oldest go first.
const HELD_REPORTS: usize = 10_000;

/// What a caller asks for.
#[derive(Clone)]
pub(crate) struct AskOptions {
    pub(crate) budget: Budget,
    pub(crate) priority: Priority,
    pub(crate) cost: u32,
    pub(crate) scopes: Vec<(String, String)>,
    pub(crate) give_up: Instant,
    pub(crate) traceparent: String,
}

/// A permit as it arrived, placed on this process's clock.
#[derive(Debug)]
pub(crate) struct ArrivedPermit {
    pub(crate) id: String,
    pub(crate) deadline: Instant,
    pub(crate) cause: Cause,
    pub(crate) success_may_throttle: bool,
}

type AskResult = Result<ArrivedPermit, FailedTry>;

pub(crate) struct Streams {
    pub(crate) coordinators: Arc<Coordinators>,
    queues: Mutex<Queues>,
}

#[derive(Default)]
struct Queues {
    /// One for each coordinator in use, and those that are retired but still owe answers.
    streams: Vec<OpenStream>,
    /// Reports that wait for a coordinator.
    held: VecDeque<PendingReport>,
    /// Of streams and of asks.
    last_id: u64,
}

impl Queues {
    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    fn stream(&mut self, id: u64) -> Option<&mut OpenStream> {
        self.streams.iter_mut().find(|stream| stream.id == id)
    }
}

impl Streams {
    pub(crate) fn new(coordinators: Coordinators) -> Self {
        Self { coordinators: coordinators.into(), queues: Mutex::default() }
    }

    /// `key` is the budget's hash.
    pub(crate) async fn ask(
        self: &Arc<Self>,
        key: u64,
        options: &AskOptions,
    ) -> Result<ArrivedPermit, Error> {
        self.coordinators.call(key, |remote| self.ask_one(remote, key, options)).await
    }

    async fn ask_one(
        self: &Arc<Self>,
        remote: Arc<Remote>,
        key: u64,
        options: &AskOptions,
    ) -> AskResult {
        loop {
            let (reply, result) = oneshot::channel();
            let mut wait = {
                let mut queues = self.queues.lock();
                let id = queues.next_id();
                let stream = self.stream_to(&mut queues, &remote);
                stream.ask(id, options.clone(), reply);
                CancelOnDrop { streams: self, stream: stream.id, id, key, result }
            };
            // A flush ends its stream with no result, and the ask goes on a new one.
            if let Ok(result) = (&mut wait.result).await {
                return result;
            }
        }
    }

    pub(crate) fn report(self: &Arc<Self>, key: u64, permit_id: String, fate: Fate) {
        let report = PendingReport::new(key, permit_id, fate);
        self.place(&mut self.queues.lock(), report);
    }

    fn place(self: &Arc<Self>, queues: &mut Queues, report: PendingReport) {
        if let Some(remote) = self.coordinators.choose_now(report.key) {
            return self.stream_to(queues, &remote).report(report);
        }
        match queues.held.len() {
            0 => drop(self.coordinators.runtime.spawn(self.clone().place_held())),
            HELD_REPORTS => drop(queues.held.pop_front()),
            _ => {}
        }
        queues.held.push_back(report);
    }

    async fn place_held(self: Arc<Self>) {
        if self.coordinators.until_any().await {
            let mut queues = self.queues.lock();
            mem::take(&mut queues.held).into_iter().for_each(|held| self.place(&mut queues, held));
        }
    }

    /// The stream that takes new work for a coordinator, opened if need be.
    fn stream_to<'a>(
        self: &Arc<Self>,
        queues: &'a mut Queues,
        remote: &Arc<Remote>,
    ) -> &'a mut OpenStream {
        let found = queues.streams.iter().position(|stream| stream.takes_work_for(remote));
        let index = found.unwrap_or_else(|| {
            let id = queues.next_id();
            queues.streams.push(OpenStream::new(id, remote.clone()));
            self.coordinators.runtime.spawn(self.clone().carry(id, remote.clone()));
            queues.streams.len() - 1
        });
        &mut queues.streams[index]
    }

    /// Reports get no answer, but a coordinator ends a stream only after it has read all of it.
    pub(crate) async fn flush(&self) {
        let _ = tokio::time::timeout(FLUSH_TIMEOUT, async {
            loop {
                let ends = self.end_all();
                let clean = join_all(ends).await.iter().all(Result::is_ok);
                let held = !self.queues.lock().held.is_empty();
                if clean && (!held || self.coordinators.are_all_away()) {
                    return;
                }
                tokio::time::sleep(FLUSH_GAP).await;
            }
        })
        .await;
    }

    pub(crate) fn close(&self) {
        self.coordinators.close();
        self.end_all();
    }

    /// Each receiver tells of a clean end.
    fn end_all(&self) -> Vec<oneshot::Receiver<()>> {
        self.queues.lock().streams.iter_mut().map(OpenStream::end).collect()
    }
}

/// Cancels an ask whose caller went away, or gives back the permit that it had just got.
struct CancelOnDrop<'a> {
    streams: &'a Arc<Streams>,
    stream: u64,
    id: u64,
    key: u64,
    result: oneshot::Receiver<AskResult>,
}

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        if self.result.is_terminated() {
            return;
        }
        // Results are sent under this lock, so none can come after the cancel.
        if let Some(stream) = self.streams.queues.lock().stream(self.stream) {
            stream.cancel(self.id);
        }
        if let Ok(Ok(permit)) = self.result.try_recv() {
            self.streams.report(self.key, permit.id, Fate::Unused);
        }
    }
}
