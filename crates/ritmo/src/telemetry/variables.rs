//! Reads the standard `OTEL_*` variables, and finds the values that Ritmo does not support.
//!
//! For most of those the SDK falls back in silence, as to keeping every span.

use std::ops::RangeInclusive;

use anyhow::{Result, ensure};

const SAMPLERS: &[&str] = &[
    "always_on",
    "always_off",
    "traceidratio",
    "parentbased_always_on",
    "parentbased_always_off",
    "parentbased_traceidratio",
];
/// The SDK allocates its whole queue at the start.
const SPANS: RangeInclusive<u32> = 1..=1_000_000;
const MILLISECONDS: RangeInclusive<u32> = 1..=u32::MAX;

/// An empty variable counts as unset.
pub fn get(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The name under which an exporter's setting is read. The one for traces alone comes first.
pub fn otlp(setting: &str) -> String {
    let own = format!("OTEL_EXPORTER_OTLP_TRACES_{setting}");
    if get(&own).is_some() { own } else { format!("OTEL_EXPORTER_OTLP_{setting}") }
}

pub fn says(name: &str, word: &str) -> bool {
    get(name).is_some_and(|value| value.eq_ignore_ascii_case(word))
}

/// Names the first variable whose value is not supported.
pub fn check() -> Result<()> {
    let must = |name: &str, what: &str, fits: &dyn Fn(&str) -> bool| {
        ensure!(get(name).is_none_or(|value| fits(&value)), "{name} must {what}");
        Ok(())
    };
    let one_of = |name: &str, words: &[&str]| {
        must(name, &format!("be {}", words.join(" or ")), &|value| words.contains(&value))
    };
    let holds = |name, word: &str| {
        let lists = |list: &str| list.split(',').any(|one| one.trim().eq_ignore_ascii_case(word));
        must(name, &format!("include {word}"), &lists)
    };
    let within = |name, range: RangeInclusive<u32>| {
        let what = format!("be a whole number from {} to {}", range.start(), range.end());
        must(name, &what, &|value| value.parse().is_ok_and(|number| range.contains(&number)))
    };
    holds("OTEL_TRACES_EXPORTER", "otlp")?;
    holds("OTEL_PROPAGATORS", "tracecontext")?;
    let is_url = |url: &str| url.starts_with("http://") || url.starts_with("https://");
    must(&otlp("ENDPOINT"), "start with http:// or https://", &is_url)?;
    one_of(&otlp("PROTOCOL"), &["grpc", "http/protobuf"])?;
    one_of(&otlp("COMPRESSION"), &["none"])?;
    one_of("OTEL_TRACES_SAMPLER", SAMPLERS)?;
    if get("OTEL_TRACES_SAMPLER").is_some_and(|sampler| sampler.ends_with("ratio")) {
        let is_share = |share: &str| share.parse().is_ok_and(|it: f64| (0.0..=1.0).contains(&it));
        must("OTEL_TRACES_SAMPLER_ARG", "be a number from 0 to 1", &is_share)?;
    }
    within("OTEL_BSP_MAX_QUEUE_SIZE", SPANS)?;
    within("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", SPANS)?;
    within("OTEL_BSP_SCHEDULE_DELAY", MILLISECONDS)
}
