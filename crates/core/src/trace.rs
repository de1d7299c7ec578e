//! Carries W3C trace context between `tracing` spans and `traceparent` strings.

use opentelemetry::{
    Context,
    trace::{SpanContext, SpanId, TraceContextExt, TraceFlags, TraceId, TraceState},
};
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// The name of the HTTP header, and of the gRPC metadata key.
pub const HEADER: &str = "traceparent";

/// The `traceparent` of a span. It is empty when tracing is off.
pub fn traceparent(span: &Span) -> String {
    if span.is_disabled() {
        return String::new();
    }
    format(span.context().span().span_context())
}

/// Continues a trace in a span that has not been entered. A malformed `traceparent` is ignored.
pub fn set_parent(span: &Span, traceparent: &str) {
    if let Some(parent) = parse(traceparent) {
        // This fails only when tracing is off.
        let _ = span.set_parent(Context::new().with_remote_span_context(parent));
    }
}

/// Writes a `traceparent`, or nothing for an invalid context.
pub fn format(context: &SpanContext) -> String {
    if !context.is_valid() {
        return String::new();
    }
    format!("00-{}-{}-{:02x}", context.trace_id(), context.span_id(), context.trace_flags())
}

/// Reads a `traceparent`.
pub fn parse(traceparent: &str) -> Option<SpanContext> {
    let mut parts = traceparent.split('-');
    let mut hex = |digits: usize| {
        parts.next().filter(|part| {
            part.len() == digits && part.bytes().all(|byte| byte.is_ascii_hexdigit())
        })
    };
    let (version, trace, span, flags) = (hex(2)?, hex(32)?, hex(16)?, hex(2)?);
    let context = SpanContext::new(
        TraceId::from_hex(trace).ok()?,
        SpanId::from_hex(span).ok()?,
        TraceFlags::new(u8::from_str_radix(flags, 16).ok()?) & TraceFlags::SAMPLED,
        true,
        TraceState::NONE,
    );
    (version != "ff" && context.is_valid()).then_some(context)
}

#[cfg(test)]
mod tests {
    use super::*;

    const EXAMPLE: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

    #[test]
    fn a_traceparent_survives_a_round_trip() {
        assert_eq!(format(&parse(EXAMPLE).unwrap()), EXAMPLE);
    }

    #[test]
    fn a_malformed_traceparent_is_no_parent() {
        let zero = EXAMPLE.replace("b7ad6b7169203331", "0000000000000000");
        for text in ["", "junk", &EXAMPLE[..54], &EXAMPLE.replacen("00", "ff", 1), &zero] {
            assert!(parse(text).is_none(), "{text}");
        }
    }
}
