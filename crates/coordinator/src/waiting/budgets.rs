//! All open budgets, with the list of those that need a step and the timers of the rest.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap, VecDeque},
    mem,
    sync::Arc,
    time::Duration,
};

use ritmo_core::{BudgetId, PermitId};
use ritmo_proto::Cause;
use ritmo_store::{
    ledger::{PermitReport, Receipt},
    traffic::Traffic,
};
use slab::Slab;
use tokio::time::Instant;

use super::{
    Granted, Notice, Pacing, Reply, Ticket, Want, budget::OpenBudget, queue::Waiter,
    scopes::ScopedAsks,
};
use crate::fault::Fault;

/// An idle budget keeps its copy of the ledger for this long.
const KEEP_IDLE: Duration = Duration::from_secs(30);
/// However few waiters are allowed, there is room for this many budgets and unstored reports.
const LEAST_ROOM: usize = 250_000;

struct Entry {
    budget: OpenBudget,
    is_listed: bool,
    /// The one entry in the heap that counts. Others for this budget are left to run out.
    timer: Option<Instant>,
}

#[derive(Default)]
pub struct OpenBudgets {
    keys: HashMap<BudgetId, usize>,
    entries: Slab<Box<Entry>>,
    ready: VecDeque<usize>,
    timers: BinaryHeap<Reverse<(Instant, usize)>>,
    pub(super) scoped: ScopedAsks,
    arrivals: u64,
    waiters: usize,
    reports: usize,
    max_waiters: usize,
    news: bool,
    is_closed: bool,
}

impl OpenBudgets {
    pub fn new(max_waiters: usize) -> Self {
        Self { max_waiters, ..Self::default() }
    }

    pub fn waiters(&self) -> usize {
        self.waiters
    }

    pub fn unstored_reports(&self) -> usize {
        self.reports
    }

    /// Whether the driver has something new to do.
    pub fn take_news(&mut self) -> bool {
        mem::take(&mut self.news)
    }

    /// Changes a budget, and keeps the counts, the list and the timers in step with it.
    pub fn update<T>(
        &mut self,
        key: usize,
        now: Instant,
        change: impl FnOnce(&mut OpenBudget) -> T,
    ) -> Option<T> {
        let Entry { budget, is_listed, timer } = &mut **self.entries.get_mut(key)?;
        let (waiters, reports) = (budget.waiters(), budget.unstored_reports());
        let result = change(budget);
        self.waiters = self.waiters + budget.waiters() - waiters;
        self.reports = self.reports + budget.unstored_reports() - reports;
        if budget.wants_step(now) && !mem::replace(is_listed, true) {
            self.news |= self.ready.is_empty();
            self.ready.push_back(key);
        }
        if let Some(time) = budget.next_tick(now).filter(|time| timer.is_none_or(|set| *time < set))
        {
            *timer = Some(time);
            self.news |= self.timers.peek().is_none_or(|Reverse((first, _))| time < *first);
            self.timers.push(Reverse((time, key)));
        }
        Some(result)
    }

    fn open(&mut self, id: &BudgetId, pacing: &Arc<Pacing>, now: Instant) -> Result<usize, Fault> {
        if let Some(key) = self.keys.get(id) {
            return Ok(*key);
        }
        if self.entries.len() >= self.max_waiters.max(LEAST_ROOM) {
            return Err(Fault::Overloaded("budgets"));
        }
        let budget = OpenBudget::new(id.clone(), pacing.clone(), now);
        let key = self.entries.insert(Box::new(Entry { budget, is_listed: false, timer: None }));
        self.keys.insert(id.clone(), key);
        Ok(key)
    }

    pub fn ask(&mut self, want: Want, reply: Reply, now: Instant) -> Result<Ticket, Fault> {
        // The outbox waits without a limit. Its asks are bounded by its claims, and never turned away.
        if self.waiters >= self.max_waiters && want.max_wait.is_some() {
            return Err(Fault::Overloaded("waiters (coordinator.max_waiters)"));
        }
        self.arrivals += 1;
        if want.scopes.is_empty() {
            return self.join_queue(&want, reply, self.arrivals, now);
        }
        self.ask_in_scopes(want, reply, self.arrivals, now);
        Ok(Ticket::InScopes(self.arrivals))
    }

    pub(super) fn join_queue(
        &mut self,
        want: &Want,
        reply: Reply,
        arrival: u64,
        now: Instant,
    ) -> Result<Ticket, Fault> {
        if self.is_closed {
            return Err(Fault::Stopping);
        }
        let (key, place) = (self.open(&want.budget, &want.pace, now)?, (want.rank, arrival));
        let waiter = Waiter::new(want, reply, now);
        self.update(key, now, |budget| budget.admit(place, waiter))
            .unwrap_or(Err(Fault::Stopping))?;
        Ok(Ticket::InBudget(key, place))
    }

    pub fn cancel(&mut self, ticket: &Ticket, now: Instant) {
        match *ticket {
            Ticket::InBudget(key, place) => _ = self.update(key, now, |it| it.cancel(place, now)),
            Ticket::InScopes(number) => self.cancel_in_scopes(number, now),
        }
    }

    pub fn report(
        &mut self,
        notice: Notice,
        receipt: Option<Receipt>,
        now: Instant,
    ) -> Result<(), Fault> {
        if self.reports >= self.max_waiters.max(LEAST_ROOM) {
            return Err(Fault::Overloaded("reports"));
        }
        let Notice { budget, stamp, pace, end, written_ago, answered_ago, others } = notice;
        others.into_iter().try_for_each(|other| self.report(other, None, now))?;
        let key = self.open(&budget, &pace, now)?;
        let report = PermitReport { permit: stamp, end, written_ago, answered_ago, received: now };
        // Past half the room, reports stop waiting for a step that would come anyway.
        let is_crowded = 2 * self.reports >= self.max_waiters.max(LEAST_ROOM);
        self.update(key, now, |budget| {
            budget.report(report, receipt);
            if is_crowded {
                budget.hurry_reports();
            }
        });
        Ok(())
    }

    pub fn give_back(&mut self, granted: &Granted, now: Instant) {
        self.free(&granted.id(), now);
    }

    pub(super) fn free(&mut self, permit: &PermitId, now: Instant) {
        let scopes = permit.scopes.iter().map(|(it, stamp)| (it.within(&permit.budget), *stamp));
        for (id, stamp) in scopes.chain([(permit.budget.clone(), permit.stamp)]) {
            if let Some(&key) = self.keys.get(&id) {
                self.update(key, now, |budget| budget.give_back(stamp, now));
            }
        }
    }

    fn update_all(&mut self, now: Instant, change: impl Fn(&mut OpenBudget)) {
        let busy = self.entries.iter().filter(|(_, entry)| !entry.budget.is_idle());
        for key in busy.map(|(key, _)| key).collect::<Vec<_>>() {
            self.update(key, now, &change);
        }
    }

    pub fn close(&mut self, now: Instant) {
        self.is_closed = true;
        self.update_all(now, |budget| {
            budget.recall(now);
            budget.refuse_all(&Fault::Stopping);
        });
        self.advance_scoped_asks(now);
    }

    pub fn hurry_reports(&mut self, now: Instant) {
        self.update_all(now, OpenBudget::hurry_reports);
    }

    pub fn recheck(&mut self, now: Instant) {
        for key in self.keys.values().copied().collect::<Vec<_>>() {
            self.update(key, now, |budget| budget.recheck(now));
        }
    }

    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    /// The next budget that needs a step. They take turns, so overload slows all of them alike.
    pub fn pop_ready(&mut self) -> Option<usize> {
        let key = self.ready.pop_front()?;
        self.entries.get_mut(key)?.is_listed = false;
        Some(key)
    }

    pub fn next_timer(&self) -> Option<Instant> {
        let of_budgets = self.timers.peek().map(|Reverse((time, _))| *time);
        of_budgets.into_iter().chain(self.scoped.next_lapse()).min()
    }

    pub fn run_timers(&mut self, now: Instant) {
        while self.timers.peek().is_some_and(|Reverse((time, _))| *time <= now)
            && let Some(Reverse((time, key))) = self.timers.pop()
        {
            let entry = self.entries.get_mut(key);
            if entry.and_then(|entry| entry.timer.take_if(|set| *set == time)).is_some() {
                self.update(key, now, |budget| budget.tick(now));
            }
        }
        self.advance_scoped_asks(now);
    }

    /// What each budget that is in use has counted since the last time.
    pub fn take_traffic(&mut self) -> Vec<(BudgetId, Traffic)> {
        let take = |(_, entry): (usize, &mut Box<Entry>)| {
            let budget = &mut entry.budget;
            let cause = budget.forecast.filter(|_| !budget.queue.is_empty()).map(|it| it.cause);
            let traffic = Traffic {
                waiters: budget.waiters() as u32,
                throttled_wait: cause == Some(Cause::Throttled),
                ..mem::take(&mut budget.traffic)
            };
            let is_shown = traffic != Traffic::default() && !budget.pacing.plan.is_scope;
            is_shown.then(|| (budget.id.clone(), traffic))
        };
        self.entries.iter_mut().filter_map(take).collect()
    }

    pub fn forget_idle(&mut self, now: Instant) {
        self.entries.retain(|_, entry| {
            let budget = &entry.budget;
            let stays = entry.is_listed || !budget.is_idle() || now < budget.last_step + KEEP_IDLE;
            stays || self.keys.remove(&budget.id).is_none()
        });
    }
}
