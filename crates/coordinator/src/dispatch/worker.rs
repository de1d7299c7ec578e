//! A connected worker, as dispatchers see it: how much it can take, and what is on its way to it.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    mem,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use ritmo_proto::{Assignment, Hello, Mark, WorkRequest, WorkResponse};
use tokio::{sync::Notify, time::Instant};

use super::{Event, Inbox};

/// How much faster than the worker's clock ours is taken to run, at the most.
const DRIFT: f64 = 0.001;
/// A worker that has missed two heartbeats may be frozen, and would let permits go stale.
const UNHEARD: Duration = Duration::from_millis(1100);
/// Assignments that a worker has yet to read. It starts this many in some tens of milliseconds, so
/// when it is overloaded, jobs wait in Redis and not behind a permit that is going stale.
const MOST_UNREAD: u64 = 256;
/// An account takes a place only while it has fewer than this many for each one that is free. So
/// accounts whose sends hang cannot fill a worker, and one alone can still use four fifths of it.
const PLACES_PER_FREE: usize = 4;

pub struct WorkerLink {
    pub name: String,
    pub session: u64,
    /// Every attempt that the worker had when it opened this stream.
    pub held_at_hello: HashSet<String>,
    state: Mutex<State>,
    /// Tells the stream that there is something to send.
    pub bell: Notify,
}

struct State {
    /// How many accounts it serves.
    accounts: usize,
    free: usize,
    reservations: usize,
    /// Attempts that have no result yet: those given on this stream, and those from earlier ones.
    given: HashSet<String>,
    carried: HashSet<String>,
    /// Those of `given` whose throttle would say nothing of their budget.
    throttled_alone: HashSet<String>,
    /// Assignments made on this stream, and how many of them the worker says that it has read.
    assigned: u64,
    received: Option<u64>,
    heard_at: Instant,
    /// The latest moment, on our clock, at which the worker can have opened the stream.
    opened: Option<Instant>,
    draining: bool,
    closed: bool,
    assignments: VecDeque<Assignment>,
    /// How many of its results are not yet durable, and those that it is to be told are.
    untaken: usize,
    taken: Vec<String>,
    marks: HashMap<String, Mark>,
    /// Dispatchers that found no room here, longest waiting first.
    waiting: VecDeque<Inbox>,
}

/// Places set aside at a worker, or with none, other business that it must not stop before.
pub struct Reservation {
    worker: Arc<WorkerLink>,
    places: usize,
}

impl WorkerLink {
    pub fn new(hello: &Hello, now: Instant) -> Arc<Self> {
        let held_at_hello = HashSet::from_iter(hello.held_attempts.iter().cloned());
        let state = State {
            accounts: hello.accounts.len(),
            free: hello.capacity as usize,
            reservations: 0,
            given: HashSet::new(),
            carried: held_at_hello.clone(),
            throttled_alone: HashSet::new(),
            assigned: 0,
            received: None,
            heard_at: now,
            opened: None,
            draining: false,
            closed: false,
            assignments: VecDeque::new(),
            untaken: 0,
            taken: Vec::new(),
            marks: HashMap::new(),
            waiting: VecDeque::new(),
        };
        Arc::new(Self {
            name: hello.worker.clone(),
            session: hello.session,
            held_at_hello,
            state: Mutex::new(state),
            bell: Notify::new(),
        })
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let result = change(&mut state);
        if state.is_drained() || !state.assignments.is_empty() || !state.taken.is_empty() {
            self.bell.notify_one();
        }
        result
    }

    /// Takes in a message, sent when the worker's `clock` read so. Returns whether it begins a drain.
    pub fn heard(&self, request: &WorkRequest, clock: Duration, now: Instant) -> bool {
        self.change(|state| {
            // The message took some time to come, so the stream opened no later than this. The
            // quickest message gives the best bound.
            let by_this = now.checked_sub(clock).unwrap_or(now);
            let drift = now.saturating_duration_since(state.heard_at).mul_f64(DRIFT);
            state.opened = Some(state.opened.map_or(by_this, |opened| by_this.min(opened + drift)));
            (state.heard_at, state.received) = (now, request.received);
            state.untaken += request.results.len();
            for result in &request.results {
                state.free += usize::from(state.given.remove(&result.attempt));
                state.carried.remove(&result.attempt);
            }
            state.wake(state.free);
            request.drain && !mem::replace(&mut state.draining, true)
        })
    }

    /// The least that the worker's clock read at `time`.
    pub fn clock_at(&self, time: Instant) -> Option<Duration> {
        time.checked_duration_since(self.state.lock().opened?)
    }

    /// Whether it takes no more assignments on this stream.
    pub fn is_leaving(&self) -> bool {
        let state = self.state.lock();
        state.draining || state.closed
    }

    pub fn is_closed(&self) -> bool {
        self.state.lock().closed
    }

    pub fn untaken(&self) -> usize {
        self.state.lock().untaken
    }

    /// Whether an attempt from an earlier stream still lacks its result.
    pub fn carries(&self, attempt: &str) -> bool {
        self.state.lock().carried.contains(attempt)
    }

    pub fn note_throttled_alone(&self, attempt: String) {
        self.state.lock().throttled_alone.insert(attempt);
    }

    /// Whether an attempt was noted so. It is asked once, when the result comes.
    pub fn take_throttled_alone(&self, attempt: &str) -> bool {
        self.state.lock().throttled_alone.remove(attempt)
    }

    /// Whether an assignment would be started while its permit is fresh.
    pub fn keeps_up(&self, now: Instant) -> bool {
        let state = self.state.lock();
        state.unread() < MOST_UNREAD && now < state.heard_at + UNHEARD
    }

    /// How many more places there are for an account that has `own` of them.
    pub fn room(&self, own: usize, now: Instant) -> usize {
        if self.is_leaving() || !self.keeps_up(now) {
            return 0;
        }
        let State { free, accounts, .. } = *self.state.lock();
        if accounts == 1 {
            return free;
        }
        (PLACES_PER_FREE * free).saturating_sub(own).div_ceil(PLACES_PER_FREE + 1)
    }

    pub fn count_accounts(&self, more: isize) {
        let mut state = self.state.lock();
        state.accounts = state.accounts.saturating_add_signed(more);
    }

    /// Has `inbox` told when its turn comes to look for room again.
    pub fn wait_for_room(&self, inbox: Inbox) {
        self.state.lock().waiting.push_back(inbox);
    }

    pub fn reserve(self: &Arc<Self>, places: usize) -> Reservation {
        let mut state = self.state.lock();
        let places = places.min(state.free);
        (state.free, state.reservations) = (state.free - places, state.reservations + 1);
        Reservation { worker: self.clone(), places }
    }

    /// Tells the worker that a result is durable, as of `mark`.
    pub fn take(&self, attempt: String, account: &str, mark: Mark) {
        self.change(|state| {
            state.untaken = state.untaken.saturating_sub(1);
            state.taken.push(attempt);
            state.note(account, mark);
        });
    }

    pub fn close(&self) {
        let mut state = self.state.lock();
        state.closed = true;
        state.waiting.clear();
    }

    /// What there is to send, in at most about `bytes`.
    pub fn next_response(&self, bytes: usize) -> WorkResponse {
        let mut state = self.state.lock();
        let (mut size, mut assignments) = (0, Vec::new());
        while size < bytes
            && let Some(assignment) = state.assignments.pop_front()
        {
            size += prost::Message::encoded_len(&assignment);
            assignments.push(assignment);
        }
        if !state.assignments.is_empty() {
            self.bell.notify_one();
        }
        let (taken, marks) = (mem::take(&mut state.taken), mem::take(&mut state.marks));
        WorkResponse { assignments, taken, marks, drained: state.is_drained(), reseal: Vec::new() }
    }
}

impl State {
    fn unread(&self) -> u64 {
        self.received.map_or(0, |received| self.assigned.saturating_sub(received))
    }

    fn is_drained(&self) -> bool {
        self.draining && self.reservations == 0 && self.assignments.is_empty()
    }

    fn note(&mut self, account: &str, mark: Mark) {
        match self.marks.get_mut(account) {
            Some(noted) => *noted = mark,
            None => _ = self.marks.insert(account.to_owned(), mark),
        }
    }

    /// Wakes up to `most` waiting dispatchers, and no more than the worker could keep up with.
    fn wake(&mut self, most: usize) {
        let most = most.min(MOST_UNREAD.saturating_sub(self.unread()) as usize);
        for inbox in self.waiting.drain(..most.min(self.waiting.len())) {
            inbox.send(Event::Room);
        }
    }
}

impl Reservation {
    pub fn places(&self) -> usize {
        self.places
    }

    /// Makes one of its places a reservation of its own.
    pub fn split(&mut self) -> Self {
        let places = self.places.min(1);
        self.places -= places;
        self.worker.state.lock().reservations += 1;
        Self { worker: self.worker.clone(), places }
    }

    /// Fills its place, until the assignment's result comes.
    pub fn assign(mut self, assignment: Assignment, mark: Mark) {
        self.places = self.places.saturating_sub(1);
        let mut state = self.worker.state.lock();
        state.assigned += 1;
        state.note(&assignment.account, mark);
        state.given.insert(assignment.attempt.clone());
        state.assignments.push_back(assignment);
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.worker.change(|state| {
            (state.free, state.reservations) = (state.free + self.places, state.reservations - 1);
            state.wake(self.places);
        });
    }
}
