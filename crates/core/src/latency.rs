//! What recent answers say about when a request reached the provider.

use std::{collections::VecDeque, time::Duration};

/// Enough for steady quartiles, and few enough to follow a change within half a minute.
const KEPT: usize = 64;

/// The latencies of a budget's latest answers.
#[derive(Debug, Clone, Default)]
pub struct History {
    by_age: VecDeque<u32>,
    sorted: Vec<u32>,
}

/// How one latency compares with the history.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// Too little history to tell.
    Unknown,
    Usual,
    /// Too slow for its headers to say which requests came before it, though not oddly so.
    Slow {
        fastest: Duration,
    },
    /// The request may have arrived late: as late as this long before its answer.
    OddlySlow {
        fastest: Duration,
    },
}

fn micros(latency: Duration) -> u32 {
    latency.as_micros().try_into().unwrap_or(u32::MAX)
}

impl History {
    pub fn record(&mut self, latency: Duration) {
        if self.by_age.len() == KEPT
            && let Some(oldest) = self.by_age.pop_front()
            && let Ok(place) = self.sorted.binary_search(&oldest)
        {
            self.sorted.remove(place);
        }
        let latency = micros(latency);
        self.by_age.push_back(latency);
        self.sorted.insert(self.sorted.partition_point(|other| *other < latency), latency);
    }

    /// Odd means past the median by three interquartile ranges.
    pub fn judge(&self, latency: Duration) -> Verdict {
        let Some([fastest, lower, median, upper]) = self.quartiles() else {
            return Verdict::Unknown;
        };
        // Few samples understate the range, and so does a very even link.
        let least_range = median * if self.sorted.len() < 16 { 0.5 } else { 0.15 };
        let (past, range) = (f64::from(micros(latency)) - median, (upper - lower).max(least_range));
        // The next answer may beat the fastest so far, and the fewer there were, the more likely so.
        let samples = self.sorted.len() as f64;
        let fastest = Duration::from_micros((fastest * samples / (samples + 4.0)) as u64);
        if past > 3.0 * range {
            Verdict::OddlySlow { fastest }
        } else if past > range {
            Verdict::Slow { fastest }
        } else {
            Verdict::Usual
        }
    }

    /// Whether answers take so long that waiting for them would waste the budget.
    pub fn is_slow_for(&self, window: Duration) -> bool {
        self.quartiles().is_some_and(|[_, _, median, _]| median > f64::from(micros(window / 2)))
    }

    fn quartiles(&self) -> Option<[f64; 4]> {
        let last = self.sorted.len().checked_sub(1).filter(|last| *last >= 2)?;
        Some([0, 1, 2, 3].map(|quarter| f64::from(self.sorted[last * quarter / 4])))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    #[test]
    fn only_an_answer_far_past_the_median_is_odd() {
        let mut history = History::default();
        assert_eq!(history.judge(MS), Verdict::Unknown);
        (0..40).for_each(|n| history.record(MS * (220 + 5 * n)));
        assert_eq!(history.judge(MS * 410), Verdict::Usual);
        assert_eq!(history.judge(MS * 610), Verdict::Slow { fastest: MS * 200 });
        assert_eq!(history.judge(MS * 620), Verdict::OddlySlow { fastest: MS * 200 });
    }

    #[test]
    fn old_answers_are_forgotten() {
        let mut history = History::default();
        (0..100).for_each(|_| history.record(MS * 900));
        assert!(history.is_slow_for(MS * 1000));
        (0..40).for_each(|_| history.record(MS * 20));
        assert!(!history.is_slow_for(MS * 1000));
    }
}
