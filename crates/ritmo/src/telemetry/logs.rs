//! One line for each event, as text or as flat JSON, with the id of its trace.

use std::{
    fmt,
    io::{IsTerminal, stderr},
};

use opentelemetry::{Context, trace::TraceContextExt};
use serde::{Deserialize, Serializer};
use serde_json::Value;
use tracing::{
    Event, Level, Metadata, Subscriber,
    field::{Field, Visit},
    level_filters::LevelFilter,
};
use tracing_subscriber::{
    filter::Targets,
    fmt::{FmtContext, FormatEvent, FormatFields, format::Writer},
    registry::LookupSpan,
};

/// A level, and perhaps other levels for some modules: `info,ritmo_store=debug`.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct LogFilter(Targets);

impl LogFilter {
    pub fn level(level: Level) -> Self {
        Self(Targets::new().with_default(level))
    }

    pub fn allows(&self, site: &Metadata) -> bool {
        self.0.would_enable(site.target(), site.level())
    }
}

impl Default for LogFilter {
    fn default() -> Self {
        Self::level(Level::INFO)
    }
}

impl TryFrom<String> for LogFilter {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        // `Targets` would read a misspelt level as a module's name, and log nothing.
        text.split(',').try_fold(Self::default(), |Self(targets), part| {
            let (module, level) = part.split_once('=').unwrap_or(("", part));
            // `LevelFilter` reads an empty word as `error`.
            let level = Some(level.trim()).filter(|level| !level.is_empty());
            let level: LevelFilter = level.and_then(|level| level.parse().ok()).ok_or(
                "must be off, error, warn, info, debug or trace, or a list such as info,ritmo_store=debug",
            )?;
            Ok(Self(match module.trim() {
                "" => targets.with_default(level),
                module => targets.with_target(module, level),
            }))
        })
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    Text,
    Json,
}

impl Default for LogFormat {
    fn default() -> Self {
        if stderr().is_terminal() { Self::Text } else { Self::Json }
    }
}

impl<S, N> FormatEvent<S, N> for LogFormat
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(&self, _: &FmtContext<S, N>, mut out: Writer, event: &Event) -> fmt::Result {
        let time = humantime::format_rfc3339_millis(std::time::SystemTime::now()).to_string();
        let level = event.metadata().level().as_str();
        let mut fields = LogFields::default();
        event.record(&mut fields);
        let LogFields { message, mut rest } = fields;
        let span = Context::map_current(|context| context.span().span_context().clone());
        if span.is_valid() {
            rest.push(("trace_id", span.trace_id().to_string().into()));
            rest.push(("span_id", span.span_id().to_string().into()));
        }
        match self {
            Self::Text => {
                write!(out, "{time} {level:5} {}", message.replace(char::is_control, " "))?;
                rest.iter().try_for_each(|(name, value)| match value.as_str() {
                    Some(word) if word.bytes().all(|byte| byte.is_ascii_graphic()) => {
                        write!(out, " {name}={word}")
                    }
                    Some(text) => write!(out, " {name}={text:?}"),
                    None => write!(out, " {name}={value}"),
                })?;
                writeln!(out)
            }
            Self::Json => {
                let target = event.metadata().target();
                let first = [
                    ("timestamp", &*time),
                    ("level", level),
                    ("message", &message),
                    ("target", target),
                ];
                let all = first.map(|(name, text)| (name, text.into())).into_iter().chain(rest);
                let mut line = Vec::new();
                serde_json::Serializer::new(&mut line).collect_map(all).map_err(|_| fmt::Error)?;
                writeln!(out, "{}", String::from_utf8_lossy(&line))
            }
        }
    }
}

#[derive(Default)]
struct LogFields {
    message: String,
    rest: Vec<(&'static str, Value)>,
}

macro_rules! record_as_json {
    ($($method:ident $type:ty),*) => {$(
        fn $method(&mut self, field: &Field, value: $type) {
            self.rest.push((field.name(), value.into()));
        }
    )*};
}

impl Visit for LogFields {
    record_as_json!(record_bool bool, record_i64 i64, record_u64 u64, record_f64 f64);

    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "message" => self.message = value.into(),
            name => self.rest.push((name, value.into())),
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}
