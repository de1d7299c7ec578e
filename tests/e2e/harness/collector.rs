//! An OTLP collector that keeps every span.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use opentelemetry_proto::tonic::{
    collector::trace::v1::{
        ExportTraceServiceRequest, ExportTraceServiceResponse,
        trace_service_server::{TraceService, TraceServiceServer},
    },
    common::v1::{KeyValue, any_value::Value},
    trace::v1::{ResourceSpans, Span},
};
use tonic::{
    Request, Response, Status,
    transport::{Server, server::TcpIncoming},
};

use super::Launcher;

/// Lasts as long as the test's runtime.
#[derive(Clone, Default)]
pub struct Collector(Arc<Mutex<Vec<ResourceSpans>>>);

impl Collector {
    /// Starts one, to which the launcher's later processes send their spans.
    pub fn attach(launcher: &mut Launcher) -> Self {
        let incoming = TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let url = format!("http://{}", incoming.local_addr().unwrap());
        launcher.env("OTEL_EXPORTER_OTLP_ENDPOINT", url).env("OTEL_BSP_SCHEDULE_DELAY", 100);
        // By default an exit waits so briefly that a busy machine loses its last spans.
        launcher.env("OTEL_BSP_EXPORT_TIMEOUT", 60_000);
        let collector = Self::default();
        let service = TraceServiceServer::new(collector.clone());
        tokio::spawn(Server::builder().serve_with_incoming(service, incoming));
        collector
    }

    /// Each span with the name of its service.
    pub fn spans(&self) -> Vec<(String, Span)> {
        let mut spans = Vec::new();
        for batch in self.0.lock().unwrap().iter() {
            let mut attributes = batch.resource.iter().flat_map(|resource| &resource.attributes);
            let name = attributes.find(|attribute| attribute.key == "service.name").unwrap();
            let Some(Value::StringValue(service)) = &name.value.as_ref().unwrap().value else {
                panic!("the service's name is not text");
            };
            let own = batch.scope_spans.iter().flat_map(|scope| &scope.spans);
            spans.extend(own.map(|span| (service.clone(), span.clone())));
        }
        spans
    }

    /// The text attributes of each span of this name, in the order of their ends.
    pub fn attributes(&self, name: &str) -> Vec<BTreeMap<String, String>> {
        let text = |attribute: KeyValue| match attribute.value?.value? {
            Value::StringValue(text) => Some((attribute.key, text)),
            _ => None,
        };
        let named = self.spans().into_iter().filter(|(_, span)| span.name == name);
        named.map(|(_, span)| span.attributes.into_iter().filter_map(text).collect()).collect()
    }

    /// All that was received: resources, attributes, events and statuses.
    pub fn dump(&self) -> String {
        format!("{:?}", self.0.lock().unwrap())
    }
}

#[tonic::async_trait]
impl TraceService for Collector {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        self.0.lock().unwrap().extend(request.into_inner().resource_spans);
        Ok(Response::new(ExportTraceServiceResponse::default()))
    }
}
