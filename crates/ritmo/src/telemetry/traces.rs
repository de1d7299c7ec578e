//! Exports spans over OTLP, as the standard `OTEL_*` variables say.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use anyhow::Result;
use hyper_rustls::HttpsConnectorBuilder;
use opentelemetry::{Key, KeyValue, trace::TracerProvider};
use opentelemetry_http::hyper::HyperClient;
use opentelemetry_otlp::{
    Protocol, RetryPolicy, WithExportConfig, WithHttpConfig, WithTonicConfig,
};
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    trace::{SdkTracerProvider, SpanData, SpanExporter},
};
use tokio::runtime::{self, Runtime};
use tonic::transport::ClientTlsConfig;
use tracing::Subscriber;
use tracing_subscriber::{Layer, registry::LookupSpan};

use super::variables::{self, get, otlp, says};
use crate::config::crypto;

/// How long a collector that has gone silent can hold up the exit.
const LAST_SPANS: Duration = Duration::from_millis(300);

pub struct Traces(SdkTracerProvider);

impl Traces {
    /// Tracing is off unless an endpoint is set.
    pub fn from_environment(service: String) -> Result<Option<Self>> {
        let off = says("OTEL_SDK_DISABLED", "true") || says("OTEL_TRACES_EXPORTER", "none");
        let Some(endpoint) = get(&otlp("ENDPOINT")).filter(|_| !off) else { return Ok(None) };
        variables::check()?;
        let exporter = Exporter::new(&endpoint)?;
        let provider = SdkTracerProvider::builder().with_resource(resource(service));
        let provider = provider.with_batch_exporter(exporter).build();
        // The coordinator records waits that are already over through the global tracer.
        opentelemetry::global::set_tracer_provider(provider.clone());
        Ok(Some(Self(provider)))
    }

    pub fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(&self) -> impl Layer<S> + use<S> {
        tracing_opentelemetry::layer()
            .with_tracer(self.0.tracer("ritmo"))
            .with_location(false)
            .with_threads(false)
            .with_target(false)
            .with_tracked_inactivity(false)
    }

    pub fn finish(self) {
        let set = get("OTEL_BSP_EXPORT_TIMEOUT").and_then(|millis| millis.parse::<u32>().ok());
        let patience = set.map_or(LAST_SPANS, |millis| Duration::from_millis(millis.into()));
        // The exporter has already logged why spans are lost.
        let _ = self.0.shutdown_with_timeout(patience);
    }
}

fn resource(service: String) -> Resource {
    let name = Resource::builder().build().get(&Key::new("service.name"));
    let named = name.is_some_and(|name| !name.as_str().starts_with("unknown_service"));
    let version = KeyValue::new("service.version", env!("CARGO_PKG_VERSION"));
    let resource = Resource::builder().with_attribute(version);
    if named { resource } else { resource.with_service_name(service) }.build()
}

/// Exports on a runtime of its own, so that it takes no time from the main thread and can still
/// send while that thread waits for it at exit.
#[derive(Debug)]
struct Exporter {
    otlp: opentelemetry_otlp::SpanExporter,
    runtime: Runtime,
    failing: AtomicBool,
}

impl Exporter {
    fn new(endpoint: &str) -> Result<Self> {
        let runtime =
            runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let entered = runtime.enter();
        let https = endpoint.starts_with("https:");
        let builder = opentelemetry_otlp::SpanExporter::builder();
        // With no retries, a collector that refuses connections holds up no exit.
        let otlp = if !says(&otlp("PROTOCOL"), "http/protobuf") {
            let mut grpc = builder.with_tonic().with_retry_policy(RetryPolicy::disabled());
            if https {
                grpc = grpc.with_tls_config(ClientTlsConfig::new().with_native_roots());
            }
            grpc.build()?
        } else {
            let mut http = builder.with_http().with_retry_policy(RetryPolicy::disabled());
            if https {
                let connector =
                    HttpsConnectorBuilder::new().with_provider_and_native_roots(crypto())?;
                let connector = connector.https_only().enable_http1().build();
                let timeout = opentelemetry_otlp::OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT;
                http = http.with_http_client(HyperClient::new(connector, timeout, None));
            }
            http.with_protocol(Protocol::HttpBinary).build()?
        };
        drop(entered);
        Ok(Self { otlp, runtime, failing: AtomicBool::new(false) })
    }
}

impl SpanExporter for Exporter {
    /// The SDK calls this on its own thread, which may block.
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let result = self.runtime.block_on(self.otlp.export(batch));
        match (&result, self.failing.swap(result.is_err(), Ordering::Relaxed)) {
            (Err(error), false) => tracing::warn!(%error, "the collector takes no spans"),
            (Ok(()), true) => tracing::info!("the collector takes spans again"),
            _ => {}
        }
        result
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.otlp.set_resource(resource);
    }
}
