//! When the next script call may leave, and what goes into it.

use std::time::Duration;

use ritmo_core::{BudgetId, Orders};
use ritmo_store::ledger::{CALL_SIZE, Distance, Grant, StepCall, StepReplies};
use tokio::time::Instant;

use super::budgets::OpenBudgets;

/// With one call running and one on its way a near Redis is never idle, and steps gather meanwhile.
const BACK_TO_BACK: usize = 2;
/// If those take longer than this, Redis is far or stalling, and a further call leaves this often.
const GATHER: Duration = Duration::from_millis(2);
/// The most that is under way at once. It keeps a far Redis busy, and an overloaded one's queue to
/// some tens of milliseconds, so that permits are still fresh when they arrive.
const MOST_UNDER_WAY: usize = 16 * CALL_SIZE;

/// A call that has left.
pub struct SentCall {
    pub call: StepCall,
    budgets: Vec<usize>,
}

pub struct Calls {
    /// Tells this coordinator from the others.
    caller: i32,
    distance: Distance,
    under_way: usize,
    size_under_way: usize,
    last_left: Option<Instant>,
    grants: Vec<Grant>,
}

impl Calls {
    pub fn new(caller: i32) -> Self {
        let (distance, grants) = Default::default();
        Self { caller, distance, under_way: 0, size_under_way: 0, last_left: None, grants }
    }

    /// When a call that is being held back may leave, unless a reply lets it go sooner.
    pub fn held_until(&self, budgets: &OpenBudgets) -> Option<Instant> {
        let is_held = budgets.has_ready() && self.size_under_way < MOST_UNDER_WAY;
        self.last_left.filter(|_| is_held).map(|left| left + GATHER)
    }

    /// On a Cluster, budgets lie in different slots and cannot share a call. Nor is any held back
    /// there, or one shard that hangs would stop the budgets of the rest.
    pub fn start(
        &mut self,
        budgets: &mut OpenBudgets,
        is_cluster: bool,
        orders: impl Fn(&BudgetId) -> Orders,
        now: Instant,
    ) -> Option<SentCall> {
        let is_time = self.under_way < BACK_TO_BACK
            || self.held_until(budgets).is_some_and(|until| until <= now);
        if !budgets.has_ready() || !(is_cluster || is_time) {
            return None;
        }
        let mut sent =
            SentCall { call: StepCall::new(self.caller, self.distance, now), budgets: Vec::new() };
        while sent.call.size() < if is_cluster { 1 } else { CALL_SIZE }
            && let Some(key) = budgets.pop_ready()
        {
            budgets
                .update(key, now, |budget| budget.start_step(&mut sent.call, &orders(&budget.id)));
            sent.budgets.push(key);
        }
        self.under_way += 1;
        self.size_under_way += sent.call.size();
        self.last_left = Some(now);
        Some(sent)
    }

    pub fn end(
        &mut self,
        budgets: &mut OpenBudgets,
        sent: SentCall,
        mut replies: StepReplies,
        now: Instant,
    ) {
        self.under_way -= 1;
        self.size_under_way -= sent.call.size();
        if replies.came() {
            self.distance.note(now - sent.call.started());
        }
        for key in sent.budgets {
            let step = (&sent.call, &mut replies);
            budgets.update(key, now, |budget| budget.end_step(step, &mut self.grants, now));
        }
    }
}
