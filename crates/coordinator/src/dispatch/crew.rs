//! A connected worker, as dispatchers see it: how much it can take, and what is on its way to it.

use std::{
    collections::{HashSet, VecDeque},
    mem,
    ops::RangeInclusive,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use ritmo_proto::{Assignment, Hello, WorkResponse};
use ritmo_store::registry::Registration;
use tokio::{sync::Notify, time::Instant};

use super::Account;
use crate::fault::Fault;

/// How much faster than the worker's clock ours is taken to run, at the most.
const DRIFT: f64 = 0.001;

pub struct Worker {
    pub hello: Hello,
    state: Mutex<State>,
    /// Tells the stream that there is something to send.
    pub bell: Notify,
}

#[derive(Default)]
struct State {
    free: usize,
    /// Attempts given on this stream that have no result yet.
    given: HashSet<String>,
    /// Claims under way, and seats whose earlier sessions are still to be disowned.
    unsettled: usize,
    draining: bool,
    closed: bool,
    fault: Option<Fault>,
    /// The latest moment, on our clock, at which the worker can have opened the stream; and when
    /// that was worked out.
    opened: Option<(Instant, Instant)>,
    assignments: VecDeque<Assignment>,
    taken: Vec<String>,
    /// Accounts that have jobs and found this worker full.
    hungry: VecDeque<Arc<Seat>>,
}

/// A worker's service for one account.
pub struct Seat {
    pub worker: Arc<Worker>,
    pub account: Arc<Account>,
    pub token_fingerprint: String,
    pub registration: Registration,
    pub lease: Duration,
    pub bulk_gap: RangeInclusive<Duration>,
    pub disowned: AtomicBool,
    pub hungry: AtomicBool,
}

impl Seat {
    /// How many jobs it can take now. With none, its dispatcher is woken when that changes.
    pub fn room(self: &Arc<Self>) -> usize {
        let mut state = self.worker.state.lock();
        if state.draining || state.closed || !self.disowned.load(Ordering::Relaxed) {
            return 0;
        }
        if state.free == 0 && !self.hungry.swap(true, Ordering::Relaxed) {
            state.hungry.push_back(self.clone());
        }
        state.free
    }

    pub fn mark_disowned(&self) {
        self.disowned.store(true, Ordering::Relaxed);
        self.worker.change(|state| state.unsettled -= 1);
    }
}

impl Worker {
    pub fn new(hello: Hello) -> Self {
        let state = State {
            free: hello.capacity as usize,
            unsettled: hello.accounts.len(),
            ..State::default()
        };
        Self { hello, state: Mutex::new(state), bell: Notify::new() }
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        if state.draining
            || state.fault.is_some()
            || !state.assignments.is_empty()
            || !state.taken.is_empty()
        {
            self.bell.notify_one();
        }
    }

    /// Takes in a message: the worker's clock, the attempts that it has ended, and whether it drains.
    pub fn heard<'a>(&self, clock: Duration, ended: impl Iterator<Item = &'a str>, drain: bool) {
        let now = Instant::now();
        self.change(|state| {
            // The message took some time to come, so the stream opened no later than this. The
            // quickest message gives the best bound.
            let by_this = now.checked_sub(clock).unwrap_or(now);
            let by_earlier = state.opened.map(|(opened, at)| opened + (now - at).mul_f64(DRIFT));
            state.opened = Some((by_earlier.map_or(by_this, |earlier| earlier.min(by_this)), now));
            state.free += ended.filter(|attempt| state.given.remove(*attempt)).count();
            state.draining |= drain;
            state.feed();
        });
    }

    /// The least that the worker's clock read at `time`.
    pub fn clock_at(&self, time: Instant) -> Option<Duration> {
        time.checked_duration_since(self.state.lock().opened?.0)
    }

    /// Sets room aside for a claim, which [`Self::assign`] or [`Self::abandon`] must follow.
    pub fn reserve(&self, wanted: usize) -> usize {
        let mut state = self.state.lock();
        let reserved = if state.draining { 0 } else { wanted.min(state.free) };
        state.free -= reserved;
        state.unsettled += usize::from(reserved > 0);
        reserved
    }

    pub fn assign(&self, reserved: usize, assignments: Vec<Assignment>) {
        self.change(|state| {
            state.unsettled -= 1;
            state.free += reserved - assignments.len();
            state.given.extend(assignments.iter().map(|assignment| assignment.attempt.clone()));
            state.assignments.extend(assignments);
        });
    }

    /// Ends the stream after a claim that may have run. The worker's next Hello disowns it.
    pub fn abandon(&self, fault: Fault) {
        self.change(|state| (state.closed, state.fault) = (true, Some(fault)));
    }

    pub fn taken(&self, attempt: String) {
        self.change(|state| state.taken.push(attempt));
    }

    pub fn close(&self) {
        let mut state = self.state.lock();
        state.closed = true;
        state.hungry.clear();
    }

    pub fn is_closed(&self) -> bool {
        self.state.lock().closed
    }

    /// What there is to send, in at most about `bytes`.
    pub fn next_response(&self, bytes: usize) -> Result<WorkResponse, Fault> {
        let mut state = self.state.lock();
        if let Some(fault) = state.fault.take() {
            return Err(fault);
        }
        let mut size = 0;
        let mut assignments = Vec::new();
        while size < bytes
            && let Some(assignment) = state.assignments.pop_front()
        {
            size += prost::Message::encoded_len(&assignment);
            assignments.push(assignment);
        }
        if !state.assignments.is_empty() {
            self.bell.notify_one();
        }
        let drained = state.draining && state.unsettled == 0 && state.assignments.is_empty();
        Ok(WorkResponse { assignments, taken: mem::take(&mut state.taken), drained })
    }
}

impl State {
    /// Wakes as many hungry accounts as there is room for, longest waiting first.
    fn feed(&mut self) {
        for seat in self.hungry.drain(..self.free.min(self.hungry.len())) {
            seat.hungry.store(false, Ordering::Relaxed);
            seat.account.bell.notify_one();
        }
    }
}
