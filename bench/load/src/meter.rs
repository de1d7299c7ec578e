//! Counts and times the operations that end within the measured span.

use std::{
    cell::RefCell,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tokio::time::sleep;

#[derive(Default)]
pub struct LoadMeter(RefCell<Vec<Sample>>);

struct Sample {
    ended: Instant,
    took: Duration,
}

impl LoadMeter {
    pub fn record(&self, began: Instant, ended: Instant) {
        self.0.borrow_mut().push(Sample { ended, took: ended - began });
    }

    /// The warm-up also lasts until `least` operations have ended.
    pub async fn measure(
        &self,
        warm_up: Duration,
        least: usize,
        length: Duration,
    ) -> Result<Value> {
        sleep(warm_up).await;
        while self.0.borrow().len() < least {
            sleep(Duration::from_millis(10)).await;
        }
        let skipped = self.0.borrow().len();
        println!("start");
        let began = Instant::now();
        sleep(length).await;
        let seconds = began.elapsed().as_secs_f64();
        println!("end");

        let all = self.0.take();
        let samples = &all[skipped..];
        ensure!(samples.len() > 1, "too few operations ended within the run");
        let (early, late) = samples.split_at(samples.len() / 2);
        Ok(json!({
            "count": samples.len(),
            "per_second": samples.len() as f64 / seconds,
            "p50_us": percentile(samples, 50),
            "p99_us": percentile(samples, 99),
            "max_us": percentile(samples, 100),
            "early_p99_us": percentile(early, 99),
            "late_p99_us": percentile(late, 99),
            "most_in_a_second": most_in_a_second(&all),
        }))
    }
}

fn percentile(samples: &[Sample], percent: usize) -> f64 {
    let mut times: Vec<_> = samples.iter().map(|sample| sample.took).collect();
    let place = (samples.len() * percent / 100).min(samples.len() - 1);
    times.select_nth_unstable(place).1.as_secs_f64() * 1e6
}

/// The fullest sliding second. The samples are in the order in which they ended.
fn most_in_a_second(samples: &[Sample]) -> usize {
    let from = |first: usize| {
        let end = samples[first].ended + Duration::from_secs(1);
        samples[first..].partition_point(|sample| sample.ended < end)
    };
    (0..samples.len()).map(from).max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fullest_second_may_straddle_two_whole_ones() {
        let zero = Instant::now();
        let samples = [0, 900, 950, 1100, 1899, 1900]
            .map(|ms| Sample { ended: zero + Duration::from_millis(ms), took: Duration::ZERO });
        assert_eq!(most_in_a_second(&samples), 4);
    }
}
