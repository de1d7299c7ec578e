//! One `Work` stream, from its Hello to its end, as `work.proto` lays it down.

use std::time::{Duration, Instant};

use ritmo_client::OutboxClient;
use ritmo_proto::{Hello, SealedAccount, WorkRequest, WorkResponse, WorkResult};
use tokio::{
    sync::mpsc,
    time::{MissedTickBehavior, interval, timeout},
};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::Status;

use super::{Tokens, WorkerState, attempt};

const HEARTBEAT: Duration = Duration::from_millis(500);
/// A coordinator speaks at least as often as we do. Three missed turns mean that it is dead.
const SILENCE: Duration = Duration::from_millis(1500);
/// A coordinator that talks but leaves a result untaken for this long may lack a way to one of Redis's
/// shards that another has.
const UNTAKEN: Duration = Duration::from_secs(10);
/// Streams end after so many seconds, so that load spreads to new coordinators.
const LIFE: std::ops::Range<u64> = 120..240;
/// Results in one message. With the largest reports, they stay within gRPC's limit.
const BATCH: usize = 24;
/// It says how many assignments it has read at least after this many.
const ACKNOWLEDGE: u64 = 64;

/// The sending half of a stream.
struct Outgoing {
    opened: Instant,
    requests: mpsc::UnboundedSender<WorkRequest>,
    /// When it first asked for no more assignments.
    draining: Option<Instant>,
    stopping: bool,
    /// The assignments that it has read, and how many of them it has acknowledged.
    received: u64,
    acknowledged: u64,
}

impl Outgoing {
    fn say(&mut self, hello: Option<Hello>, results: Vec<WorkResult>) {
        self.send(WorkRequest { hello, results, ..WorkRequest::default() });
    }

    fn send(&mut self, request: WorkRequest) {
        self.acknowledged = self.received;
        // A closed stream shows on its other half.
        let _ = self.requests.send(WorkRequest {
            clock_seconds: self.opened.elapsed().as_secs_f64(),
            drain: self.draining.is_some(),
            received: Some(self.received),
            stopping: self.stopping,
            ..request
        });
    }

    fn deliver(&mut self, results: Vec<WorkResult>) {
        let mut results = results.into_iter().peekable();
        while results.peek().is_some() {
            self.say(None, results.by_ref().take(BATCH).collect());
        }
    }

    fn note_received(&mut self, assignments: usize) {
        self.received += assignments as u64;
        if self.received >= self.acknowledged + ACKNOWLEDGE {
            self.say(None, Vec::new());
        }
    }

    fn drain(&mut self) {
        if self.draining.is_none() {
            self.draining = Some(Instant::now());
            self.say(None, Vec::new());
        }
    }
}

impl WorkerState {
    /// Runs a stream until it fails, or until it is time for another or to stop.
    pub(super) async fn stream(
        &mut self,
        outbox: OutboxClient,
        stop: &CancellationToken,
    ) -> Result<(), Status> {
        let ended = self.converse(outbox, stop).await;
        if let Err(status) = &ended {
            if *self.ready.borrow() {
                tracing::warn!(error = status.message(), "stream lost");
            }
            self.set_ready(false);
        }
        ended
    }

    async fn converse(
        &mut self,
        mut outbox: OutboxClient,
        stop: &CancellationToken,
    ) -> Result<(), Status> {
        let silent = || Status::unavailable("the coordinator is silent");
        self.session += 1;
        self.drained = false;
        let tokens = self.tokens.borrow_and_update().clone();
        let offered = self.free().max(1);
        let (requests, queued) = mpsc::unbounded_channel();
        let opened = Instant::now();
        let stopping = stop.is_cancelled();
        let draining = stopping.then_some(opened);
        let mut outgoing =
            Outgoing { opened, requests, draining, stopping, received: 0, acknowledged: 0 };
        self.stored.forget();
        // Every earlier stream has been dropped, so no attempt can arrive that this list misses.
        let hello = Hello {
            worker: self.id.clone(),
            session: self.session,
            accounts: tokens.serving(),
            capacity: offered,
            held_attempts: self.held.attempts(),
            marks: self.marks.clone(),
            sealing_keys: self.stored.sealing_keys(),
            timeouts: self.stored.timeouts(),
        };
        outgoing.say(Some(hello), Vec::new());
        let opening = timeout(SILENCE, outbox.work(UnboundedReceiverStream::new(queued)));
        let mut responses = opening.await.map_err(|_| silent())??.into_inner();
        // Only now, as the wait for a connection would have made their times old.
        outgoing.deliver(self.held.untaken());

        let retire = opened + Duration::from_secs(fastrand::u64(LIFE));
        let (mut heard, mut stopping) = (Instant::now(), false);
        // The first beat is at once, and corrects the Hello's clock for that same wait.
        let mut heartbeat = interval(HEARTBEAT);
        heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut silence = Box::pin(tokio::time::sleep(SILENCE));
        let mut stopped = Box::pin(stop.cancelled());
        loop {
            tokio::select! {
                biased;
                () = &mut stopped, if !stopping => {
                    (stopping, outgoing.stopping) = (true, true);
                    self.set_ready(false);
                    outgoing.drain();
                }
                _ = heartbeat.tick() => {
                    let is_stuck = self.held.is_untaken_for(UNTAKEN);
                    if is_stuck && stopping {
                        return Err(Status::unavailable("the coordinator takes no results"));
                    }
                    if !stopping && outgoing.draining.is_some_and(|since| since.elapsed() > SILENCE) {
                        return Ok(());
                    }
                    outgoing.say(None, Vec::new());
                    // Draining first lets the assignments on their way arrive, and wastes no permit.
                    if is_stuck || Instant::now() >= retire || self.has_outgrown(offered) {
                        outgoing.drain();
                    }
                }
                Some(results) = self.held.finished() => outgoing.deliver(results),
                response = responses.message() => {
                    let ended = || Status::unavailable("the coordinator ended the stream");
                    let mut response = response?.ok_or_else(ended)?;
                    self.reseal(std::mem::take(&mut response.reseal), &mut outgoing);
                    outgoing.note_received(response.assignments.len());
                    self.hear(response, &tokens, opened);
                    heard = Instant::now();
                    self.set_ready(!stopping);
                    if self.drained && (!stopping || self.held.is_empty()) {
                        return Ok(());
                    }
                }
                Ok(()) = self.tokens.changed(), if outgoing.draining.is_none() => outgoing.drain(),
                () = &mut silence => {
                    if heard.elapsed() >= SILENCE {
                        return Err(silent());
                    }
                    silence.as_mut().reset((heard + SILENCE).into());
                }
            }
        }
    }

    fn hear(&mut self, response: WorkResponse, tokens: &Tokens, opened: Instant) {
        self.heard = Some(Instant::now());
        self.drained |= response.drained;
        for (account, mark) in response.marks {
            self.marks.entry(account).and_modify(|known| *known = known.join(mark)).or_insert(mark);
        }
        for mut assignment in response.assignments {
            let served = match assignment.stored.take() {
                Some(sealed) => self.stored.get(&assignment.account, sealed),
                None => tokens.get(&assignment.account).map(Ok),
            };
            let (name, session) = (assignment.attempt.clone(), self.session);
            match served {
                Some(Ok(served)) => {
                    self.held.start(name, session, attempt::run(served, assignment, opened))
                }
                Some(Err(token)) => {
                    self.held.start(name, session, attempt::unopened(token, assignment))
                }
                None => {}
            }
        }
        for attempt in response.taken {
            self.held.take(attempt);
        }
    }

    fn reseal(&self, accounts: Vec<SealedAccount>, outgoing: &mut Outgoing) {
        if !accounts.is_empty() {
            let resealed = accounts.into_iter().map(|it| self.stored.reseal(it)).collect();
            outgoing.send(WorkRequest { resealed, ..WorkRequest::default() });
        }
    }

    /// The capacity that sends from earlier streams leave.
    fn free(&self) -> u32 {
        self.capacity.saturating_sub(self.held.in_flight_before(self.session))
    }

    /// Whether the stream opened while the worker was busy, and most of those sends have ended.
    fn has_outgrown(&self, offered: u32) -> bool {
        offered * 2 < self.capacity && self.free() * 4 >= self.capacity * 3
    }
}
