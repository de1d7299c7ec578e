//! All budgets, with the list of those that need a step and the timers of the rest.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap, VecDeque},
    mem,
    sync::Arc,
    time::Duration,
};

use ritmo_core::BudgetId;
use tokio::time::Instant;

use super::{
    Granted, Notice, Receipt, Want,
    budget::OpenBudget,
    queue::{Place, Waiter},
};
use crate::{directory::Pace, fault::Fault};

/// An idle budget keeps its latency history for this long.
const KEEP_IDLE: Duration = Duration::from_secs(30);

struct Entry {
    budget: OpenBudget,
    listed: bool,
    /// The one entry in the heap that counts. Others for this budget are left to run out.
    timer: Option<Instant>,
}

pub struct OpenBudgets {
    entries: HashMap<BudgetId, Box<Entry>>,
    ready: VecDeque<BudgetId>,
    timers: BinaryHeap<Reverse<(Instant, BudgetId)>>,
    pub waiters: usize,
    reports: usize,
    /// The bound on waiters, and also on budgets and on unsent reports.
    most: usize,
    news: bool,
    closed: bool,
}

impl OpenBudgets {
    pub fn new(most: usize) -> Self {
        let (entries, ready, timers) = Default::default();
        Self { entries, ready, timers, waiters: 0, reports: 0, most, news: false, closed: false }
    }

    /// Whether the driver has something new to do.
    pub fn take_news(&mut self) -> bool {
        mem::take(&mut self.news)
    }

    /// Changes a budget, and keeps the counts, the list and the timers in step with it.
    pub fn update<T>(
        &mut self,
        id: &BudgetId,
        change: impl FnOnce(&mut OpenBudget) -> T,
    ) -> Option<T> {
        let entry = self.entries.get_mut(id)?;
        let (waiters, reports) = (entry.budget.queue.len(), entry.budget.unsent_reports());
        let result = change(&mut entry.budget);
        self.waiters = self.waiters + entry.budget.queue.len() - waiters;
        self.reports = self.reports + entry.budget.unsent_reports() - reports;
        if entry.budget.wants_step() {
            if !mem::replace(&mut entry.listed, true) {
                self.news |= self.ready.is_empty();
                self.ready.push_back(id.clone());
            }
        } else if let Some(time) = entry.budget.next_tick()
            && entry.timer.is_none_or(|set| time < set)
        {
            entry.timer = Some(time);
            self.news |= self.timers.peek().is_none_or(|Reverse((first, _))| time < *first);
            self.timers.push(Reverse((time, id.clone())));
        }
        Some(result)
    }

    fn open(&mut self, id: &BudgetId, pace: &Arc<Pace>, now: Instant) -> Result<(), Fault> {
        if !self.entries.contains_key(id) {
            if self.entries.len() >= self.most.max(100_000) {
                return Err(Fault::Overloaded("budgets"));
            }
            let budget = OpenBudget::new(id.clone(), pace.clone(), now);
            self.entries.insert(id.clone(), Box::new(Entry { budget, listed: false, timer: None }));
        }
        Ok(())
    }

    pub fn admit(&mut self, want: &Want, waiter: Waiter) -> Result<Place, Fault> {
        if self.closed {
            return Err(Fault::Stopping);
        }
        // The outbox waits without a limit, once for each account, and is never turned away.
        if self.waiters >= self.most && want.max_wait.is_some() {
            return Err(Fault::Overloaded("waiters (coordinator.max_waiters)"));
        }
        self.open(&want.budget, &want.pace, waiter.since)?;
        self.update(&want.budget, |budget| budget.admit(want.rank, waiter))
            .unwrap_or(Err(Fault::Stopping))
    }

    pub fn cancel(&mut self, id: &BudgetId, place: Place) {
        self.update(id, |budget| budget.cancel(place));
    }

    pub fn report(&mut self, notice: Notice, receipt: Option<Receipt>) -> Result<(), Fault> {
        if self.reports >= self.most.max(100_000) {
            return Err(Fault::Overloaded("reports"));
        }
        let (id, now) = (notice.permit.budget.clone(), Instant::now());
        self.open(&id, &notice.pace, now)?;
        self.update(&id, |budget| budget.report(notice, receipt, now));
        Ok(())
    }

    pub fn give_back(&mut self, granted: &Granted) {
        self.update(&granted.budget, |budget| budget.give_back(granted, Instant::now()));
    }

    fn update_all(&mut self, change: impl Fn(&mut OpenBudget)) {
        let busy = self.entries.values().filter(|entry| !entry.budget.is_idle());
        for id in busy.map(|entry| entry.budget.id.clone()).collect::<Vec<_>>() {
            self.update(&id, &change);
        }
    }

    pub fn close(&mut self) {
        self.closed = true;
        self.update_all(|budget| budget.refuse_all(&Fault::Stopping));
    }

    /// Returns whether no report is left.
    pub fn hurry_reports(&mut self) -> bool {
        self.update_all(OpenBudget::hurry_reports);
        self.reports == 0
    }

    /// The next budget that needs a step.
    pub fn pop_ready(&mut self) -> Option<BudgetId> {
        let id = self.ready.pop_front()?;
        self.entries.get_mut(&id)?.listed = false;
        Some(id)
    }

    /// Runs the timers that are due. Returns when the next one is.
    pub fn run_timers(&mut self, now: Instant) -> Option<Instant> {
        while self.timers.peek()?.0.0 <= now {
            let Reverse((time, id)) = self.timers.pop()?;
            if self
                .entries
                .get_mut(&id)
                .and_then(|entry| entry.timer.take_if(|set| *set == time))
                .is_some()
            {
                self.update(&id, |budget| {
                    budget.next_tick().is_some_and(|tick| tick <= now).then(|| budget.tick(now))
                });
            }
        }
        self.timers.peek().map(|Reverse((time, _))| *time)
    }

    pub fn forget_idle(&mut self, now: Instant) {
        self.entries.retain(|_, entry| {
            entry.listed || !entry.budget.is_idle() || now < entry.budget.last_used + KEEP_IDLE
        });
    }
}
