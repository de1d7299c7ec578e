//! The metrics of the paced send.

use prometheus_client::{
    metrics::{
        family::Family,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

type ByProvider = Family<[(&'static str, String); 1], Histogram, fn() -> Histogram>;

/// Shared by a process's worker and proxy, so that each metric is registered once.
#[derive(Debug, Clone)]
pub struct SendMetrics(ByProvider);

impl SendMetrics {
    pub fn new(registry: &mut Registry) -> Self {
        // From 5 ms to 82 s, which is past the default timeout.
        let seconds = ByProvider::new_with_constructor(|| {
            Histogram::new(exponential_buckets(0.005, 2.0, 15))
        });
        let help = "From writing a request to the head of its answer, or to giving up";
        registry.register("ritmo_send_seconds", help, seconds.clone());
        Self(seconds)
    }

    pub(crate) fn seconds(&self, provider: &str) -> Histogram {
        self.0.get_or_create(&[("provider", provider.into())]).clone()
    }
}
