//! Finds the busiest and the most throttled budgets of the fleet.
//!
//! A permit only adds one to a counter in its coordinator. Every few seconds each coordinator hands
//! Redis the counts of its leading budgets, and whoever is asked adds up the last minute of those.
//! The same counts, with those of every account's budget, make the [history](super::history).

use std::{cmp::Reverse, collections::HashMap, time::Duration};

use futures_util::{StreamExt, TryStreamExt, stream};
use ritmo_core::BudgetId;
use ritmo_proto::{BudgetStatus, BudgetTraffic};
use ritmo_store::{
    outbox::Millis,
    traffic::{Slice, Traffic},
};
use tokio::time::{Instant, sleep};

use super::status::{AT_ONCE, RATE_OVER};
use crate::{Coordinator, fault::Fault};

pub(super) const SLICE: Duration = Duration::from_secs(2);
/// A slice holds this many of the busiest budgets, and as many of the most throttled.
const LEADERS: usize = 100;
/// The accounts that are named with a budget.
const SPENDERS: usize = 10;

impl Coordinator {
    /// It never returns. A coordinator with no traffic, in a fleet with no pause, writes nothing.
    pub(crate) async fn publish_traffic(&self) {
        let (coordinator, mut began) = (fastrand::u64(..), Instant::now());
        for number in 0.. {
            sleep(SLICE).await;
            let span = Millis(std::mem::replace(&mut began, Instant::now()).elapsed());
            self.history.forget_if_unused();
            let mut budgets = self.waiting.take_traffic();
            let others = keep_leaders(&mut budgets);
            let mut slice = Slice { coordinator, number, span, budgets };
            if !slice.budgets.is_empty() {
                let _ = self.store.add_slice(&slice).await;
            }
            self.complete_history(&mut slice.budgets, others);
            if !slice.budgets.is_empty() {
                let _ = self.store.add_to_history(&(&slice).into()).await;
            }
        }
    }

    /// The proxy's tokens have no bound, so of the `others` only the accounts' are kept. A paused
    /// budget may have nobody waiting for it, since dispatchers do not ask.
    fn complete_history(
        &self,
        budgets: &mut Vec<(BudgetId, Traffic)>,
        others: Vec<(BudgetId, Traffic)>,
    ) {
        let registry = self.directory.read();
        budgets.extend(others.into_iter().filter(|(id, _)| registry.spenders(id).next().is_some()));
        let mut paused = registry.paused();
        budgets.iter_mut().for_each(|(id, traffic)| traffic.paused = paused.remove(&*id));
        let silent = Traffic { paused: true, ..Traffic::default() };
        budgets.extend(paused.into_iter().map(|id| (id, silent)));
    }
}

/// Returns the others.
fn keep_leaders(all: &mut Vec<(BudgetId, Traffic)>) -> Vec<(BudgetId, Traffic)> {
    if all.len() <= 2 * LEADERS {
        return Vec::new();
    }
    all.select_nth_unstable_by_key(LEADERS, |(_, it)| {
        Reverse((it.throttled, it.refused, it.waiters))
    });
    all[LEADERS..].select_nth_unstable_by_key(LEADERS, |(_, it)| Reverse(it.permits));
    all.split_off(2 * LEADERS)
}

/// Up to `most` budgets, the most throttled first. The busiest have half the places.
pub async fn of_fleet(coordinator: &Coordinator, most: u32) -> Result<Vec<BudgetTraffic>, Fault> {
    let mut all = Vec::from_iter(add_up(&coordinator.store.slices().await?));
    rank(&mut all, if most == 0 { LEADERS } else { LEADERS.min(most as usize) });
    let complete = async |(id, traffic): (BudgetId, BudgetTraffic)| {
        let directory = &coordinator.directory;
        let budget = match directory.describe(&id).await {
            // Only other coordinators have its provider in their config.
            Err(Fault::Invalid(_)) => BudgetStatus { id: id.to_string(), ..Default::default() },
            described => described?.0,
        };
        let accounts = directory.read().spenders(&id).take(SPENDERS).cloned().collect();
        Ok(BudgetTraffic { budget: Some(budget), accounts, ..traffic })
    };
    stream::iter(all).map(complete).buffered(AT_ONCE).try_collect().await
}

fn rank(all: &mut Vec<(BudgetId, BudgetTraffic)>, most: usize) {
    let by_trouble = |(id, it): &(BudgetId, BudgetTraffic)| {
        (Reverse((it.throttled, it.refused, it.waiters, it.permits)), id.clone())
    };
    all.sort_unstable_by_key(by_trouble);
    if all.len() > most {
        all[most.div_ceil(2)..].sort_by_key(|(_, it)| Reverse(it.permits));
        all.truncate(most);
        all.sort_unstable_by_key(by_trouble);
    }
}

fn add_up(slices: &[(Slice, Duration)]) -> HashMap<BudgetId, BudgetTraffic> {
    let latest =
        HashMap::<_, _>::from_iter(slices.iter().map(|(it, _)| (it.coordinator, it.number)));
    // The newest seconds are left out of the rate, since their slices have yet to come.
    let (newest, oldest) = (SLICE, SLICE + RATE_OVER);
    let mut sums = HashMap::<_, BudgetTraffic>::new();
    for (slice, age) in slices {
        let within = (*age + slice.span.0).min(oldest).saturating_sub(newest.max(*age));
        let weight = within.div_duration_f64(slice.span.0.max(SLICE)) / RATE_OVER.as_secs_f64();
        let is_current = *age < SLICE.mul_f64(1.5) && latest[&slice.coordinator] == slice.number;
        for (id, traffic) in &slice.budgets {
            let sum = sums.entry(id.clone()).or_default();
            sum.permits_per_second += weight * f64::from(traffic.permits);
            sum.permits += u64::from(traffic.permits);
            sum.throttled += u64::from(traffic.throttled);
            sum.refused += u64::from(traffic.refused);
            sum.waiters += if is_current { u64::from(traffic.waiters) } else { 0 };
        }
    }
    sums
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(number: u32) -> BudgetId {
        BudgetId::named("zapster", &number.to_string()).unwrap()
    }

    #[test]
    fn the_rates_of_coordinators_add_up_however_their_slices_fall() {
        let traffic = Traffic { permits: 6, throttled: 1, waiters: 5, ..Traffic::default() };
        let slices = [(1, 300), (2, 1700)].into_iter().flat_map(|(coordinator, offset)| {
            (0..20).map(move |number| {
                let (span, budgets) = (Millis(SLICE), vec![(id(0), traffic)]);
                let age = SLICE * (19 - number) + Duration::from_millis(offset);
                (Slice { coordinator, number: number.into(), span, budgets }, age)
            })
        });
        let sum = &add_up(&Vec::from_iter(slices))[&id(0)];
        assert!((sum.permits_per_second - 6.0).abs() < 1e-9, "{sum:?}");
        assert_eq!((sum.permits, sum.throttled, sum.waiters), (240, 40, 10));
    }

    #[test]
    fn a_crowd_of_one_kind_does_not_hide_the_leader_of_the_other() {
        let traffic = |number| match number {
            500 => Traffic { permits: 9000, ..Traffic::default() },
            _ => Traffic { permits: 1, throttled: number, ..Traffic::default() },
        };
        let mut budgets = (0..1000).map(|number| (id(number), traffic(number))).collect();
        keep_leaders(&mut budgets);
        let slice = Slice { coordinator: 1, number: 0, span: Millis(SLICE), budgets };
        let mut all = Vec::from_iter(add_up(&[(slice, Duration::ZERO)]));
        rank(&mut all, 3);
        assert_eq!(Vec::from_iter(all.into_iter().map(|(id, _)| id)), [999, 998, 500].map(id));
    }
}
