//! Runs the open budgets on the real clock and the real Redis.

use std::{pin::pin, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use ritmo_core::{BudgetId, Orders};
use ritmo_store::Store;
use tokio::time::{Instant, sleep_until};

use super::{Shared, calls::Calls};

const TIDY_EVERY: Duration = Duration::from_secs(10);

pub(super) async fn run(shared: &Shared, store: &Store, orders: impl Fn(&BudgetId) -> Orders) {
    let (mut calls, mut under_way) = (Calls::new(fastrand::i32(..)), FuturesUnordered::new());
    let mut tidy_at = Instant::now() + TIDY_EVERY;
    let mut timer = pin!(sleep_until(tidy_at));
    loop {
        let now = Instant::now();
        let wake_at = {
            let mut budgets = shared.budgets.lock();
            if tidy_at <= now {
                budgets.forget_idle(now);
                tidy_at = now + TIDY_EVERY;
            }
            budgets.run_timers(now);
            while let Some(sent) = calls.start(&mut budgets, store.is_cluster(), &orders, now) {
                under_way.push(async move { (store.step(&sent.call).await, sent) });
            }
            budgets.take_news();
            [budgets.next_timer(), calls.held_until(&budgets)]
                .into_iter()
                .flatten()
                .fold(tidy_at, Ord::min)
        };
        if wake_at != timer.deadline() {
            timer.as_mut().reset(wake_at);
        }
        tokio::select! {
            biased;
            Some((replies, sent)) = under_way.next() => {
                calls.end(&mut shared.budgets.lock(), sent, replies, Instant::now());
                shared.progress.notify_waiters();
            }
            () = shared.bell.notified() => {}
            () = &mut timer => {}
        }
    }
}
