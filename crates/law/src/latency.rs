//! How long a budget's answers usually take.

use serde::{Deserialize, Serialize};

use crate::Tuning;

/// Enough for steady quartiles, and few enough to follow a change within seconds.
const KEPT: usize = 32;
/// A latency is kept as one byte on a log scale, which then reaches a minute in steps of 4%.
const STEPS_PER_DOUBLING: f32 = 16.0;

/// The latencies of the latest answers, newest first.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Latencies {
    steps: [u8; KEPT],
    count: u8,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Usual {
    /// No answer is expected to be faster.
    pub fastest: f64,
    pub median: f64,
    /// The interquartile range.
    pub spread: f64,
}

impl Usual {
    /// By how many spreads a latency is past the median.
    pub fn slowness(&self, latency: f64) -> f64 {
        (latency - self.median) / self.spread
    }

    /// Whether a request may have arrived after others that were sent later.
    pub fn is_slow(&self, latency: f64) -> bool {
        self.slowness(latency) > 1.0
    }
}

impl Latencies {
    pub fn record(&mut self, latency: f64) {
        self.steps.copy_within(..KEPT - 1, 1);
        self.steps[0] = ((latency as f32 + 1.0).log2() * STEPS_PER_DOUBLING) as u8;
        self.count = self.count.saturating_add(1).min(KEPT as u8);
    }

    /// `None` before the first answer.
    pub fn summary(&self, tuning: &Tuning) -> Option<Usual> {
        let mut steps = self.steps;
        let steps = steps.get_mut(..self.count.into()).filter(|steps| !steps.is_empty())?;
        steps.sort_unstable();
        let last = steps.len() - 1;
        let [fastest, lower, median, upper] = [0, 1, 2, 3].map(|quarter| {
            f64::from((f32::from(steps[last * quarter / 4]) / STEPS_PER_DOUBLING).exp2() - 1.0)
        });
        // The fewer answers there were, the more they understate the spread, and the likelier the
        // next one is to beat the fastest.
        let doubt = 1.0 + tuning.few_answers / steps.len() as f64;
        let spread = (upper - lower).max(tuning.least_spread * median * doubt).max(1.0);
        Some(Usual { fastest: fastest / doubt, median, spread })
    }
}
