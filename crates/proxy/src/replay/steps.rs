//! Carries the steps of all requests to a coordinator, many in one call.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use ritmo_client::{
    Client, Error,
    proto::{ReplayFinding, ReplayResult, ReplayStep, ReplayVerb, StepRequest},
};
use ritmo_core::bounds::{REPLAY_LEASE, REPLAY_STEPS};
use tokio::{
    sync::{mpsc, oneshot},
    time::{MissedTickBehavior, interval, sleep, timeout},
};
use tokio_util::task::{TaskTracker, task_tracker::TaskTrackerToken};
use tonic::Code;

use super::SendIdentity;

/// How long a step that nobody awaits may wait to ride with one that somebody does.
const RIDE_WITHIN: Duration = Duration::from_millis(2);
/// The last step on a note is tried this often, with this gap, which outlasts a failover. If it
/// never arrives, the send is `unknown` to its retries.
const LAST_STEP_TRIES: u32 = 20;
const RETRY_GAP: Duration = Duration::from_millis(250);

/// This proxy's notes in Redis.
#[derive(Clone)]
pub(crate) struct Notes(Arc<NoteQueue>);

struct NoteQueue {
    steps: mpsc::UnboundedSender<(ReplayStep, Sequel)>,
    /// The notes to renew, by their holders.
    held: Mutex<HashMap<u64, Arc<SendIdentity>>>,
    tasks: TaskTracker,
}

/// What follows a step's result.
enum Sequel {
    Reply(oneshot::Sender<(ReplayResult, Note)>, Note),
    /// A drain waits for the token.
    RetryOnFailure(u32, TaskTrackerToken),
    Nothing,
}

/// One request's hold on its record. It is renewed while it lives, and ends as last told.
pub(crate) struct Note {
    notes: Notes,
    pub(super) send: Arc<SendIdentity>,
    holder: u64,
    /// The last step and its answer. There is none if Redis holds nothing for this note.
    end: Option<(ReplayVerb, Vec<u8>)>,
    busy: TaskTrackerToken,
}

fn step(verb: ReplayVerb, send: &SendIdentity, holder: u64) -> ReplayStep {
    let age_seconds = Instant::now().duration_since(send.arrived).as_secs_f64();
    ReplayStep { verb: verb.into(), holder, age_seconds, ..send.step.clone() }
}

/// Waits for a coordinator that knows these steps. In an upgrade, a proxy may start before one does.
pub(crate) async fn until_supported(client: &Client) {
    let (mut coordinators, mut has_warned) = (client.ready(), false);
    while coordinators.wait_for(|is_ready| *is_ready).await.is_ok() {
        let no_steps =
            client.replays(|mut replays| async move { replays.step(StepRequest::default()).await });
        match no_steps.await {
            Err(error) if error.code() == Code::Unimplemented => {
                if !std::mem::replace(&mut has_warned, true) {
                    tracing::warn!(%error, "proxy not ready");
                }
            }
            Err(Error::Unavailable(_)) => {}
            _ => return,
        }
        sleep(RETRY_GAP).await;
    }
}

impl Notes {
    /// The future carries the steps, and never ends.
    pub fn new(client: Client, tasks: TaskTracker) -> (Self, impl Future<Output = ()> + Send) {
        let (steps, queued) = mpsc::unbounded_channel();
        let notes = Self(Arc::new(NoteQueue { steps, held: Mutex::default(), tasks }));
        (notes.clone(), notes.carry(client, queued))
    }

    /// A look or a claim. It is undone if this is cancelled.
    pub(super) async fn ask(
        &self,
        verb: ReplayVerb,
        send: &Arc<SendIdentity>,
    ) -> (ReplayResult, Note) {
        let note = || Note {
            notes: self.clone(),
            send: send.clone(),
            holder: fastrand::u64(..),
            end: None,
            busy: self.0.tasks.token(),
        };
        let (asking, (reply, result)) = (note(), oneshot::channel());
        self.push(step(verb, send, asking.holder), Sequel::Reply(reply, asking));
        result.await.unwrap_or_else(|_| (ReplayResult::default(), note()))
    }

    fn push(&self, step: ReplayStep, sequel: Sequel) {
        let _ = self.0.steps.send((step, sequel));
    }

    async fn carry(
        self,
        client: Client,
        mut queued: mpsc::UnboundedReceiver<(ReplayStep, Sequel)>,
    ) {
        let mut renewals = interval(REPLAY_LEASE / 3);
        renewals.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let mut batch = Vec::new();
            tokio::select! {
                _ = queued.recv_many(&mut batch, REPLAY_STEPS) => {}
                _ = renewals.tick() => {
                    for (holder, send) in self.0.held.lock().iter() {
                        self.push(step(ReplayVerb::Renew, send, *holder), Sequel::Nothing);
                    }
                    continue;
                }
            }
            let room = REPLAY_STEPS - batch.len();
            if !batch.iter().any(|(_, sequel)| matches!(sequel, Sequel::Reply(..))) {
                let _ = timeout(RIDE_WITHIN, queued.recv_many(&mut batch, room)).await;
            }
            tokio::spawn(self.clone().call(client.clone(), batch));
        }
    }

    async fn call(self, client: Client, batch: Vec<(ReplayStep, Sequel)>) {
        let (steps, sequels): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
        let response = client.replays(|mut replays| {
            let request = StepRequest { steps: steps.clone() };
            async move { replays.step(request).await }
        });
        let results = match response.await {
            Ok(response) => response.into_inner().results,
            Err(error) => {
                vec![ReplayResult { fault: error.to_string(), ..Default::default() }; steps.len()]
            }
        };
        let mut again = Vec::new();
        for ((step, sequel), result) in steps.into_iter().zip(sequels).zip(results) {
            let failed = result.finding() == ReplayFinding::Unspecified;
            match sequel {
                Sequel::Reply(reply, mut note) => {
                    let claimed =
                        (step.verb(), result.finding()) == (ReplayVerb::Claim, ReplayFinding::New);
                    if failed || claimed || result.finding() == ReplayFinding::Taken {
                        note.end_with(ReplayVerb::Release, Vec::new());
                        self.0.held.lock().insert(note.holder, note.send.clone());
                    }
                    let _ = reply.send((result, note));
                }
                Sequel::RetryOnFailure(tries @ 2.., busy) if failed => {
                    again.push((step, Sequel::RetryOnFailure(tries - 1, busy)));
                }
                Sequel::RetryOnFailure(..) | Sequel::Nothing => {}
            }
        }
        if !again.is_empty() {
            sleep(RETRY_GAP).await;
            again.into_iter().for_each(|(step, sequel)| self.push(step, sequel));
        }
    }
}

impl Note {
    pub(super) fn end_with(&mut self, verb: ReplayVerb, answer: Vec<u8>) {
        self.end = Some((verb, answer));
    }

    /// From here on the send is in doubt, until its answer is recorded.
    pub fn writing(&mut self) {
        self.end_with(ReplayVerb::KeepForAll, Vec::new());
    }

    /// The provider has not carried it out, so a retry may be written.
    pub fn release(mut self) {
        self.end_with(ReplayVerb::Release, Vec::new());
    }
}

impl Drop for Note {
    fn drop(&mut self) {
        let Some((verb, answer)) = self.end.take() else { return };
        self.notes.0.held.lock().remove(&self.holder);
        let last = ReplayStep { answer, ..step(verb, &self.send, self.holder) };
        self.notes.push(last, Sequel::RetryOnFailure(LAST_STEP_TRIES, self.busy.clone()));
    }
}
