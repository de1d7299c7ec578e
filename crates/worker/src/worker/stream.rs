//! One `Work` stream, from its Hello to its end, as `work.proto` lays it down.

use std::time::{Duration, Instant};

use ritmo_client::OutboxClient;
use ritmo_proto::{Hello, WorkRequest, WorkResponse, WorkResult};
use tokio::{
    sync::mpsc,
    time::{MissedTickBehavior, interval, timeout},
};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::Status;

use super::{State, Tokens, attempt};

const HEARTBEAT: Duration = Duration::from_millis(500);
/// A coordinator speaks at least as often as we do. Three missed turns mean that it is dead.
const SILENCE: Duration = Duration::from_millis(1500);
/// A coordinator that talks but takes no result for this long is left for another.
const UNTAKEN: Duration = Duration::from_secs(10);
/// Streams end after so many seconds, so that load spreads to new coordinators.
const LIFE: std::ops::Range<u64> = 120..240;
/// Results in one message. With the largest reports, they stay within gRPC's limit.
const BATCH: usize = 24;

/// The sending half of a stream.
struct Outgoing {
    opened: Instant,
    requests: mpsc::UnboundedSender<WorkRequest>,
    /// When it first asked for no more assignments.
    draining: Option<Instant>,
}

impl Outgoing {
    fn say(&self, hello: Option<Hello>, results: Vec<WorkResult>) {
        let clock_seconds = self.opened.elapsed().as_secs_f64();
        let drain = self.draining.is_some();
        // A closed stream shows on its other half.
        let _ = self.requests.send(WorkRequest { clock_seconds, hello, results, drain });
    }

    fn deliver(&self, results: Vec<WorkResult>) {
        let mut results = results.into_iter().peekable();
        while results.peek().is_some() {
            self.say(None, results.by_ref().take(BATCH).collect());
        }
    }

    fn drain(&mut self) {
        if self.draining.is_none() {
            self.draining = Some(Instant::now());
            self.say(None, Vec::new());
        }
    }
}

impl State {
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
        let mut outgoing =
            Outgoing { opened, requests, draining: stop.is_cancelled().then_some(opened) };
        // Every earlier stream has been dropped, so no attempt can arrive that this list misses.
        let hello = Hello {
            worker: self.id.clone(),
            session: self.session,
            accounts: tokens.serving(),
            capacity: offered,
            held_attempts: self.held.attempts(),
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
                    stopping = true;
                    self.set_ready(false);
                    outgoing.drain();
                }
                _ = heartbeat.tick() => {
                    if self.held.is_untaken_for(UNTAKEN) {
                        return Err(Status::unavailable("the coordinator takes no results"));
                    }
                    if !stopping && outgoing.draining.is_some_and(|since| since.elapsed() > SILENCE) {
                        return Ok(());
                    }
                    outgoing.say(None, Vec::new());
                    // Draining first lets the assignments on their way arrive, and wastes no permit.
                    if Instant::now() >= retire || self.has_outgrown(offered) {
                        outgoing.drain();
                    }
                }
                Some(results) = self.held.finished() => outgoing.deliver(results),
                response = responses.message() => {
                    let ended = || Status::unavailable("the coordinator ended the stream");
                    self.hear(response?.ok_or_else(ended)?, &tokens, opened);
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
        for assignment in response.assignments {
            if let Some(served) = tokens.get(&assignment.account) {
                let name = assignment.attempt.clone();
                self.held.start(name, self.session, attempt::run(served, assignment, opened));
            }
        }
        for attempt in response.taken {
            self.held.take(attempt);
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
