//! Logs, traces, and the endpoints for probes and Prometheus.

pub mod endpoints;
mod logs;
mod traces;
mod variables;

use anyhow::Result;
pub use logs::{LogFilter, LogFormat};
use tracing::{Level, Metadata, Subscriber};
use tracing_subscriber::{Layer, filter::filter_fn, layer::SubscriberExt};

use self::traces::Traces;
use crate::config::TelemetryConfig;

/// The process's logs and traces.
pub struct Telemetry(Option<Traces>);

impl Telemetry {
    pub fn start(config: &TelemetryConfig, service: String) -> Result<Self> {
        let traces = Traces::from_environment(service);
        let usable = traces.as_ref().ok().and_then(Option::as_ref);
        tracing::subscriber::set_global_default(subscriber(config, usable))?;
        // A platform sets these variables for every pod, and a message matters more than its trace.
        let off =
            |cause: &anyhow::Error| tracing::warn!(cause = format!("{cause:#}"), "tracing is off");
        Ok(Self(traces.inspect_err(off).unwrap_or_default()))
    }

    /// Gives the collector a moment to take the last spans.
    pub fn finish(self) {
        if let Some(traces) = self.0 {
            traces.finish();
        }
    }
}

fn subscriber(config: &TelemetryConfig, traces: Option<&Traces>) -> impl Subscriber + use<> {
    let (filter, tracing) = (config.log.clone(), traces.is_some());
    let logged = move |site: &Metadata| site.is_event() && filter.allows(site);
    let traced = move |site: &Metadata| tracing && *site.level() <= Level::INFO;
    let logs = tracing_subscriber::fmt::layer()
        .event_format(config.log_format)
        .with_writer(std::io::stderr)
        .log_internal_errors(false)
        .with_filter(filter_fn(logged.clone()));
    // Dependencies log headers, paths and Redis commands, so no setting may turn them on. Each call
    // site is judged once: with tracing off, a span costs one load.
    let wanted =
        move |site: &Metadata| site.target().starts_with("ritmo") && (logged(site) || traced(site));
    tracing_subscriber::registry()
        .with(logs)
        .with(traces.map(|traces| traces.layer().with_filter(filter_fn(traced))))
        .with(filter_fn(wanted))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn at_trace_level_dependencies_stay_silent_and_spans_stay_off() {
        let log = "trace,h2=trace".to_owned().try_into().unwrap();
        let config = TelemetryConfig { log, ..TelemetryConfig::default() };
        tracing::subscriber::with_default(subscriber(&config, None), || {
            assert!(tracing::event_enabled!(target: "ritmo_store", Level::TRACE));
            assert!(!tracing::event_enabled!(target: "h2", Level::ERROR));
            assert!(tracing::info_span!("queued").is_disabled());
        });
    }
}
