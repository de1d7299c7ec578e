//! How many claims to hold, and from when.
//!
//! A claim must be durable when its permit comes. But a claim that is held when its coordinator and
//! its worker both die becomes an `unknown` job, so none is made earlier than it has to be.

use std::{collections::VecDeque, time::Duration};

use ritmo_store::outbox::LONGEST_AHEAD;
use tokio::time::Instant;

/// Covers a late timer and a busy machine.
const MARGIN: Duration = Duration::from_millis(25);
/// A claim may wait for the step before it, and a permit takes up to three round trips.
const ROUND_TRIPS: u32 = 4;
/// A slow call counts half after this long in use. It spans several of Redis's once-a-second fsyncs.
const HALF_LIFE: Duration = Duration::from_secs(10);
/// Of the time between two calls, at most this counts as use. A lull says nothing about Redis.
const LONGEST_USE: Duration = Duration::from_secs(1);

/// The longest of recent times.
#[derive(Debug, Default)]
struct Peak {
    time: Duration,
    noted: Option<Instant>,
}

impl Peak {
    fn note(&mut self, time: Duration, now: Instant) {
        let age = self.noted.replace(now).map(|noted| now.saturating_duration_since(noted));
        let halvings = age.unwrap_or_default().min(LONGEST_USE).div_duration_f64(HALF_LIFE);
        self.time = time.max(self.time.mul_f64(0.5_f64.powf(halvings)));
    }
}

#[derive(Debug, Default)]
pub struct Lead {
    /// A mean, since one stall of Redis must not have claims held for long after it.
    round_trip: Duration,
    barrier: Peak,
    /// The time between permits, once one has come.
    pub gap: Option<Duration>,
    /// No permit is expected before this.
    next_turn: Option<Instant>,
    /// When the jobs of the last lead were handed over.
    handed: VecDeque<Instant>,
}

impl Lead {
    pub fn note_step(&mut self, round_trip: Duration) {
        self.round_trip = (self.round_trip * 3 + round_trip) / 4;
    }

    pub fn note_barrier(&mut self, wait: Duration, now: Instant) {
        self.barrier.note(wait, now);
    }

    /// After a permit that came without a wait, the budget may have a burst to give.
    pub fn note_permit(&mut self, gap: Duration, was_waited_for: bool, now: Instant) {
        (self.gap, self.next_turn) = (Some(gap), was_waited_for.then(|| now + gap));
        self.handed.push_back(now);
        let lead = self.time();
        while self.handed.pop_front_if(|at| *at + lead < now).is_some() {}
    }

    /// The budget or its limits may have changed, or a permit is at hand.
    pub fn forget_turn(&mut self) {
        self.next_turn = None;
    }

    /// How long before its turn a job is claimed.
    pub fn time(&self) -> Duration {
        (MARGIN + self.round_trip * ROUND_TRIPS + self.barrier.time.mul_f64(1.25))
            .min(LONGEST_AHEAD / 2)
    }

    /// When [`Self::claims`] next rises from none.
    pub fn starts_at(&self, now: Instant) -> Option<Instant> {
        self.next_turn?.checked_sub(self.time()).filter(|start| *start > now)
    }

    /// One for each turn within the lead, as far as this coordinator has been using them. The gap is
    /// only that of the shortest limit, so it takes two permits within a lead to show that more will come.
    pub fn claims(&self, now: Instant) -> usize {
        let Some(gap) = self.gap else { return 1 };
        let lead = self.time();
        let first = self.next_turn.map_or(now, |turn| turn.max(now));
        let Some(span) = (now + lead).checked_duration_since(first) else { return 0 };
        let used = self.handed.len() - self.handed.partition_point(|at| *at + lead < now);
        let turns = 1.0 + span.as_secs_f64() / gap.as_secs_f64().max(1e-9);
        (turns as usize).min((2 * used).max(2) - 1)
    }
}
