//! The API's Prometheus metric.

use http::StatusCode;
use prometheus_client::{
    metrics::{counter::Counter, family::Family},
    registry::Registry,
};

#[derive(Clone, Default)]
pub struct RequestCounts(Family<[(&'static str, String); 2], Counter>);

impl RequestCounts {
    pub fn new(registry: &mut Registry) -> Self {
        let counts = Self::default();
        registry.register("ritmo_api_requests", "Requests to the HTTP API", counts.0.clone());
        counts
    }

    /// `route` is the pattern, since a path may hold a secret.
    pub(crate) fn add(&self, route: &str, status: StatusCode) {
        self.0.get_or_create(&[("route", route.into()), ("status", status.as_str().into())]).inc();
    }
}
