//! The coordinator's spans. Waits are recorded once they are over, so that a waiter holds no span.

use std::{
    ops::Range,
    time::{Duration, SystemTime},
};

use opentelemetry::{
    Context, KeyValue, global,
    trace::{Link, Span as _, SpanKind, TraceContextExt, Tracer},
};
use ritmo_core::trace;
use ritmo_proto::Cause;
use tokio::time::Instant;
use tonic::{Code, metadata::MetadataMap};
use tracing::{Span, field::Empty};

use crate::{fault::explain, waiting::Granted};

/// By their numbers. tonic has no names for them.
#[rustfmt::skip]
const CODE_NAMES: [&str; 17] = [
    "OK", "CANCELLED", "UNKNOWN", "INVALID_ARGUMENT", "DEADLINE_EXCEEDED", "NOT_FOUND",
    "ALREADY_EXISTS", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION", "ABORTED",
    "OUT_OF_RANGE", "UNIMPLEMENTED", "INTERNAL", "UNAVAILABLE", "DATA_LOSS", "UNAUTHENTICATED",
];
/// The codes that mark a server's span as failed. The others are its caller's concern.
const SERVER_FAULTS: [Code; 6] = [
    Code::Unknown,
    Code::DeadlineExceeded,
    Code::Unimplemented,
    Code::Internal,
    Code::Unavailable,
    Code::DataLoss,
];

/// The server span of a call, under its caller's, as OpenTelemetry's conventions 1.45 have it.
pub fn rpc(service: &str, method: &str, metadata: &MetadataMap) -> Span {
    let span = tracing::info_span!(
        "rpc",
        otel.name = format_args!("ritmo.v1.{service}/{method}"),
        otel.kind = "server",
        otel.status_code = Empty,
        rpc.system.name = "grpc",
        rpc.method = format_args!("ritmo.v1.{service}/{method}"),
        rpc.status_code = Empty,
        "error.type" = Empty,
    );
    if let Some(parent) = metadata.get(trace::HEADER).and_then(|value| value.to_str().ok()) {
        trace::set_parent(&span, parent);
    }
    span
}

/// Records how a call ended. One that is dropped first was cancelled, by its caller or its deadline.
pub struct RpcEnd<'a> {
    pub span: &'a Span,
    pub code: Code,
}

impl Drop for RpcEnd<'_> {
    fn drop(&mut self) {
        if self.span.is_disabled() {
            return;
        }
        let name = CODE_NAMES.get(self.code as usize).copied().unwrap_or("UNKNOWN");
        self.span.record("rpc.status_code", name);
        if SERVER_FAULTS.contains(&self.code) {
            self.span.record("error.type", name).record("otel.status_code", "ERROR");
        }
    }
}

/// The trace of each of `count` messages. One message continues its caller's trace. Each of many
/// starts its own, linked to the call, since nobody can read a trace of a whole campaign.
pub fn of_messages(call: &Span, count: usize) -> Vec<String> {
    let traceparent = trace::traceparent(call);
    if count == 1 || traceparent.is_empty() {
        return vec![traceparent];
    }
    let (tracer, call) = (global::tracer("ritmo"), remote(&traceparent));
    let own = |_| {
        let link = Link::with_context(call.span().span_context().clone());
        let span =
            tracer.span_builder("enqueue").with_kind(SpanKind::Producer).with_links(vec![link]);
        trace::format(span.start_with_context(&tracer, &Context::new()).span_context())
    };
    (0..count).map(own).collect()
}

fn remote(traceparent: &str) -> Context {
    trace::parse(traceparent)
        .map_or_else(Context::new, |parent| Context::new().with_remote_span_context(parent))
}

fn wall(time: Instant) -> SystemTime {
    SystemTime::now() - time.elapsed()
}

/// Records a span that lasted from `start` to `end`, and returns its context.
fn past(
    parent: &Context,
    name: String,
    start: SystemTime,
    end: SystemTime,
    attributes: Vec<KeyValue>,
) -> Context {
    let tracer = global::tracer("ritmo");
    let span = tracer.span_builder(name).with_start_time(start).with_attributes(attributes);
    let context = parent.with_span(span.start_with_context(&tracer, parent));
    context.span().end_with_timestamp(end);
    context
}

fn redis(parent: &Context, script: &'static str, start: SystemTime, end: SystemTime) {
    let attributes = vec![
        KeyValue::new("db.system.name", "redis"),
        KeyValue::new("db.stored_procedure.name", script),
    ];
    past(parent, format!("redis {script}"), start, end, attributes);
}

/// The wait for a permit from `start` on, and the call that granted it.
fn permit(parent: &Context, granted: &Granted, start: SystemTime, end: SystemTime) {
    let attributes = vec![
        KeyValue::new("ritmo.provider", granted.budget.provider().to_owned()),
        KeyValue::new(
            "ritmo.cause",
            if granted.cause == Cause::Unspecified { "none".into() } else { granted.cause.word() },
        ),
    ];
    let wait = past(
        parent,
        format!("wait for permit: {}", explain(granted.cause)),
        start,
        end,
        attributes,
    );
    redis(&wait, "grant", wall(granted.at).max(start).min(end), end);
}

pub fn waited_for_permit(traceparent: &str, granted: &Granted) {
    if !traceparent.is_empty() {
        permit(&remote(traceparent), granted, wall(granted.asked_at), SystemTime::now());
    }
}

/// A job's time in the queue, which ends with its claim and then the wait for its permit.
pub fn queued(
    traceparent: &str,
    job_id: &str,
    waited: Duration,
    claim: Range<Instant>,
    granted: &Granted,
) {
    if traceparent.is_empty() {
        return;
    }
    let (claim, durable, end) = (wall(claim.start), wall(claim.end), SystemTime::now());
    // Redis measured the wait at some moment of the claim. Taking the last keeps the span from
    // coming before the enqueue.
    let start = (durable - waited).min(claim);
    let attributes = vec![KeyValue::new("ritmo.job", job_id.to_owned())];
    let queued = past(&remote(traceparent), "queued".into(), start, end, attributes);
    redis(&queued, "claim", claim, durable);
    permit(&queued, granted, wall(granted.asked_at).max(start), end);
}

/// The pause that a 429 begins. Without a hint its length is decided in Redis, so it shows as a point.
pub fn throttled(traceparent: &str, wait: Option<Duration>) {
    if !traceparent.is_empty() {
        let (now, wait) = (SystemTime::now(), wait.unwrap_or_default());
        let attributes = vec![KeyValue::new("ritmo.retry_after_seconds", wait.as_secs_f64())];
        past(&remote(traceparent), "paused by 429".into(), now, now + wait, attributes);
    }
}
