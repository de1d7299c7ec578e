//! The waiters of one budget, by priority and then by age.

use std::collections::{BTreeMap, BTreeSet};

use arrayvec::ArrayVec;
use ritmo_store::ledger::Demand;
use tokio::time::Instant;

use super::{Reply, Want};

/// The most permits that one priority asks for in a step.
const MOST_ASKED: u16 = 1024;

/// A waiter's rank, and its number in order of arrival.
pub type Place = (usize, u64);

pub struct Waiter {
    pub reply: Reply,
    pub since: Instant,
    pub deadline: Option<Instant>,
    pub cost: u32,
    pub will_report: bool,
    pub gives_up_on_pause: bool,
}

impl Waiter {
    pub fn new(want: &Want, reply: Reply, now: Instant) -> Self {
        let Want { cost, will_report, gives_up_on_pause, max_wait, .. } = *want;
        Self {
            reply,
            since: now,
            deadline: max_wait.map(|wait| now + wait),
            cost,
            will_report,
            gives_up_on_pause,
        }
    }

    /// What it adds to the backlog. One who only tries is nobody's reason to wait.
    pub fn weight(&self) -> u64 {
        if self.deadline == Some(self.since) { 0 } else { self.cost.into() }
    }

    pub fn fits(&self, demand: &Demand) -> bool {
        (self.cost, self.will_report) == (demand.cost, demand.will_report)
    }
}

#[derive(Default)]
pub struct Queue {
    waiters: BTreeMap<Place, Waiter>,
    deadlines: BTreeSet<(Instant, Place)>,
    backlog: [u64; 3],
    giving_up: usize,
}

impl Queue {
    pub fn len(&self) -> usize {
        self.waiters.len()
    }

    pub fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    pub fn insert(&mut self, place: Place, waiter: Waiter) {
        self.backlog[place.0] += waiter.weight();
        self.giving_up += usize::from(waiter.gives_up_on_pause);
        self.deadlines.extend(waiter.deadline.map(|deadline| (deadline, place)));
        self.waiters.insert(place, waiter);
    }

    pub fn remove(&mut self, place: Place) -> Option<Waiter> {
        let waiter = self.waiters.remove(&place)?;
        self.backlog[place.0] -= waiter.weight();
        self.giving_up -= usize::from(waiter.gives_up_on_pause);
        if self.waiters.is_empty() {
            // An emptied tree keeps its last node, and most budgets have no waiter most of the time.
            *self = Self::default();
        } else if let Some(deadline) = waiter.deadline {
            self.deadlines.remove(&(deadline, place));
        }
        Some(waiter)
    }

    pub fn has_any_who_give_up(&self) -> bool {
        self.giving_up > 0
    }

    pub fn first(&self) -> Option<Place> {
        self.waiters.keys().next().copied()
    }

    pub fn head(&self, rank: usize) -> Option<(Place, &Waiter)> {
        self.of_rank(rank, 0).next()
    }

    /// The waiters of one rank from arrival number `from` on.
    pub fn of_rank(&self, rank: usize, from: u64) -> impl Iterator<Item = (Place, &Waiter)> {
        self.waiters.range((rank, from)..(rank + 1, 0)).map(|(place, waiter)| (*place, waiter))
    }

    pub fn first_deadline(&self) -> Option<(Instant, Place)> {
        self.deadlines.first().copied()
    }

    /// The cost of all who wait with this rank or a better one.
    pub fn backlog_to(&self, rank: usize) -> u64 {
        self.backlog[..=rank].iter().sum()
    }

    /// For each rank, the run of like waiters at its head.
    pub fn demands(&self, now: Instant) -> ArrayVec<Demand, 3> {
        let demand = |rank: usize| {
            let mut waiters = self.of_rank(rank, 0).map(|(_, waiter)| waiter).peekable();
            let head = waiters.next()?;
            let second = waiters.peek().map_or(now, |waiter| waiter.since);
            let mut demand = Demand {
                rank,
                permits: 1,
                cost: head.cost,
                will_report: head.will_report,
                backlog: self.backlog[rank].try_into().unwrap_or(u32::MAX),
                ages: [head.since, second].map(|since| now.saturating_duration_since(since)),
            };
            while waiters
                .next_if(|waiter| demand.permits < MOST_ASKED && waiter.fits(&demand))
                .is_some()
            {
                demand.permits += 1;
            }
            Some(demand)
        };
        (0..3).filter_map(demand).collect()
    }
}
