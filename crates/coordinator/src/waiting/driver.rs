//! Sends the budgets' steps to Redis, many to a call.

use std::{pin::pin, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use ritmo_core::BudgetId;
use ritmo_store::{
    Store,
    budget::{CALL_SIZE, Step},
};
use tokio::time::{Instant, sleep_until};

use super::{Shared, budgets::OpenBudgets};

/// With one call running and one on its way, Redis is never idle, and steps gather meanwhile.
const CALLS_IN_FLIGHT: usize = 2;
const TIDY_EVERY: Duration = Duration::from_secs(10);

#[derive(Default)]
struct Call {
    budgets: Vec<BudgetId>,
    steps: Vec<Step>,
}

pub(super) async fn run(shared: &Shared, store: &Store) {
    let caller = fastrand::i32(..);
    let mut calls = FuturesUnordered::new();
    let mut tidy_at = Instant::now() + TIDY_EVERY;
    let mut timer = pin!(sleep_until(tidy_at));
    loop {
        // On a Cluster, budgets lie in different slots and cannot share a call.
        let (call_size, most_calls) =
            if store.is_cluster() { (1, usize::MAX) } else { (CALL_SIZE, CALLS_IN_FLIGHT) };
        let now = Instant::now();
        let wake_at = {
            let mut budgets = shared.budgets.lock();
            if tidy_at <= now {
                budgets.forget_idle(now);
                tidy_at = now + TIDY_EVERY;
            }
            let next_timer = budgets.run_timers(now);
            while calls.len() < most_calls
                && let Some(call) = gather(&mut budgets, call_size, now)
            {
                calls.push(async move { (store.step(caller, &call.steps).await, call.budgets) });
            }
            budgets.take_news();
            next_timer.map_or(tidy_at, |time| time.min(tidy_at))
        };
        if wake_at != timer.deadline() {
            timer.as_mut().reset(wake_at);
        }
        tokio::select! {
            biased;
            Some((result, ids)) = calls.next() => {
                let (mut budgets, now) = (shared.budgets.lock(), Instant::now());
                for (index, id) in ids.iter().enumerate() {
                    let stepped = result.as_ref().map(|all| &all[index]);
                    budgets.update(id, |budget| budget.end_step(stepped, now));
                }
                shared.progress.notify_waiters();
            }
            () = shared.bell.notified() => {}
            () = &mut timer => {}
        }
    }
}

fn gather(budgets: &mut OpenBudgets, call_size: usize, now: Instant) -> Option<Call> {
    let (mut call, mut size) = (Call::default(), 0);
    while size < call_size
        && let Some(id) = budgets.pop_ready()
    {
        if let Some((step, its_size)) = budgets.update(&id, |budget| budget.start_step(now)) {
            size += its_size;
            call.steps.push(step);
            call.budgets.push(id);
        }
    }
    (size > 0).then_some(call)
}
