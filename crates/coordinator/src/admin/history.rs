//! Each budget's last five minutes, for a chart.
//!
//! A coordinator that is asked copies the fleet's [slices](super::traffic), and from then on reads
//! only the new ones, however many callers and budgets there are.

use std::{
    collections::VecDeque,
    time::{Duration, SystemTime},
};

use ritmo_proto::{BudgetStatus, History, HistoryPoint};
use ritmo_store::{
    Store,
    traffic::{BudgetDigest, HISTORY_KEPT, PackedSlice, SlicesRead},
};
use tokio::{sync::Mutex, time::Instant};

use super::traffic::SLICE;

const POINTS: usize = 60;
const STEP_MILLIS: f64 = 5000.0;
/// Every slice of a moment has reached Redis this long after it.
const LAG: Duration = SLICE.saturating_add(Duration::from_millis(250));
const READ_EVERY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct HistoryCopy(Mutex<Copied>);

/// Times are Redis's, in epoch milliseconds.
#[derive(Default)]
struct Copied {
    read_at: Option<Instant>,
    /// As of the last read, unless that failed.
    now: Option<f64>,
    /// Oldest first, each with the time of its end.
    slices: VecDeque<(PackedSlice, f64)>,
}

impl HistoryCopy {
    /// Gives each budget its history, unless Redis does not answer for that. It may lie on a shard
    /// that is away, and the rest of a status is then worth more than ever.
    pub async fn fill(&self, store: &Store, budgets: Vec<&mut BudgetStatus>) {
        let mut copied = self.0.lock().await;
        if copied.read_at.is_none_or(|at| at.elapsed() >= READ_EVERY) {
            let newest = copied.slices.back().map_or(0.0, |(_, ended)| *ended);
            match store.history(newest).await {
                Ok(read) => copied.add(read),
                // Callers that have waited for this read do not each wait for one of their own.
                Err(_) => (copied.read_at, copied.now) = (Some(Instant::now()), None),
            }
        }
        for budget in budgets {
            let id = budget.id.parse().ok();
            budget.history = id.and_then(|id| copied.of(BudgetDigest::of(&id)));
        }
    }

    /// Frees the copy once all of it is too old to show.
    pub fn forget_if_unused(&self) {
        if let Ok(mut copied) = self.0.try_lock()
            && copied.read_at.is_some_and(|at| at.elapsed() > HISTORY_KEPT)
        {
            *copied = Copied::default();
        }
    }
}

impl Copied {
    fn add(&mut self, SlicesRead { now, slices }: SlicesRead<PackedSlice>) {
        (self.read_at, self.now) = (Some(Instant::now()), Some(now));
        self.slices.extend(slices);
        self.slices.retain(|(_, ended)| (now - ended).abs() < millis(HISTORY_KEPT));
    }

    /// Points end at whole steps of the clock, so that a chart keeps its shape as it moves on.
    fn of(&self, budget: BudgetDigest) -> Option<History> {
        let end = ((self.now? - millis(LAG)) / STEP_MILLIS).floor() * STEP_MILLIS;
        let in_steps = |time: f64| POINTS as f64 + (time - end) / STEP_MILLIS;
        let mut points = vec![HistoryPoint::default(); POINTS];
        for (slice, ended) in &self.slices {
            let Some(traffic) = slice.of(budget) else { continue };
            let span = millis(slice.span.0).max(1.0);
            let (from, to) = (in_steps(ended - span), in_steps(*ended));
            let per_second = 1000.0 * f64::from(traffic.permits) / span;
            let touched = points.iter_mut().zip(0..).take(to.ceil() as usize).skip(from as usize);
            for (point, place) in touched {
                let (start, end) = (f64::from(place), f64::from(place + 1));
                point.permits_per_second += per_second * (to.min(end) - from.max(start));
                if to <= end {
                    point.throttled = point.throttled.saturating_add(traffic.throttled);
                    point.throttled_wait |= traffic.throttled_wait;
                    point.paused |= traffic.paused;
                }
            }
        }
        let ends_at = SystemTime::UNIX_EPOCH + Duration::from_millis(end as u64);
        Some(History { ends_at: Some(ends_at.into()), step_seconds: STEP_MILLIS / 1000.0, points })
    }
}

fn millis(span: Duration) -> f64 {
    span.as_secs_f64() * 1000.0
}

#[cfg(test)]
mod tests {
    use ritmo_core::BudgetId;
    use ritmo_store::{
        outbox::Millis,
        traffic::{Slice, Traffic},
    };

    use super::*;

    const NOW: f64 = 1_800_000_003_000.0;

    /// Each slice is given with the milliseconds since its end.
    fn history(slices: impl Iterator<Item = (Traffic, u32)>) -> History {
        let id = BudgetId::named("zapster", "shop").unwrap();
        let slices = slices.map(|(traffic, age)| {
            let budgets = vec![(id.clone(), traffic)];
            let slice = Slice { coordinator: 0, number: 0, span: Millis(SLICE), budgets };
            (PackedSlice::from(&slice), NOW - f64::from(age))
        });
        let mut copied = Copied::default();
        copied.add(SlicesRead { now: NOW, slices: slices.collect() });
        copied.of(BudgetDigest::of(&id)).unwrap()
    }

    #[test]
    fn a_steady_rate_is_level_from_end_to_end_however_the_slices_of_coordinators_fall() {
        let of = |permits, offset: u32| {
            (0..160_u32)
                .map(move |n| (Traffic { permits, ..Traffic::default() }, offset + 2000 * n))
        };
        let History { points, ends_at, .. } = history(of(4, 300).chain(of(2, 1999)));
        assert_eq!((points.len(), ends_at.unwrap().seconds), (60, 1_800_000_000));
        assert!(points.iter().all(|it| (it.permits_per_second - 3.0).abs() < 1e-6), "{points:?}");
    }

    #[test]
    fn a_slice_across_two_points_shares_its_permits_and_counts_its_429s_once() {
        let traffic = Traffic { permits: 20, throttled: 3, paused: true, ..Traffic::default() };
        let points =
            history([(traffic, 7500), (traffic, 400), (traffic, 304_000)].into_iter()).points;
        let marks = |it: &HistoryPoint| (it.permits_per_second.round(), it.throttled, it.paused);
        let expected = [(0.0, 0, false), (3.0, 0, false), (1.0, 3, true)];
        assert_eq!(Vec::from_iter(points[57..].iter().map(marks)), expected);
        assert!(points[..57].iter().all(|it| *it == HistoryPoint::default()));
    }
}
