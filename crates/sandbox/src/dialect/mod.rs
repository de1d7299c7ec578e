//! What each provider looks like on the wire.

mod evolution;
mod meta;
mod telegram;
mod waha;
mod wappfy;
mod zapster;

use std::{str::FromStr, time::Duration};

use http::{HeaderMap, request::Parts};
use ritmo_core::Limit;
use serde::Serialize;
use serde_json::Value;

use crate::{Arrival, window::Standing};

/// One of the providers that the sandbox plays.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Dialect {
    Zapster,
    Wappfy,
    Meta,
    Evolution,
    Waha,
    Telegram,
}

/// What a request asks for.
pub(crate) enum Route<'a> {
    Send(Posted<'a>),
    Instances,
    Instance(&'a str),
    Unknown,
}

/// The parts of a send. It is malformed if it lacks one of the first three.
#[derive(Default)]
pub(crate) struct Posted<'a> {
    pub instance: Option<&'a str>,
    pub to: Option<String>,
    pub text: Option<&'a str>,
    pub reference: Option<&'a str>,
}

/// Why a request is refused.
#[derive(Clone, Copy)]
pub(crate) enum Trouble {
    BadToken,
    NoRoute,
    NoInstance,
    Invalid,
    NotConnected,
    DeadRecipient,
    Throttled(Standing),
    /// With the time until that chat has room.
    ChatThrottled(Duration),
}

/// How many messages one chat may get.
pub(crate) enum ChatLimit {
    Window(Limit),
    /// Meta's: see [`Pairs`](crate::window::Pairs).
    Pair,
}

pub(crate) trait Wire {
    /// Its own limit, if it has a limiter.
    fn limit(&self, has_token: bool) -> Option<Limit>;

    /// Whether the limit is that of each instance, and not of each token.
    fn counts_instances(&self) -> bool {
        false
    }

    fn chat_limit(&self, _to: &str) -> Option<ChatLimit> {
        None
    }

    fn token<'a>(&self, request: &'a Parts) -> Option<&'a str>;

    fn route<'a>(&self, request: &'a Parts, path: &[&'a str], body: &'a Value) -> Route<'a>;

    /// Writes a message's number as its id.
    fn message_id(&self, number: u64) -> String {
        format!("3EB0{number:018X}")
    }

    fn accepted(&self, arrival: &Arrival) -> (u16, Value);

    fn instance(&self, id: &str, connected: bool) -> Value;

    /// Wraps one instance, or a list of them.
    fn data(&self, data: Value) -> Value {
        data
    }

    fn refusal(&self, trouble: Trouble, arrival: &Arrival) -> (u16, Value);

    fn write_headers(&self, _standing: Standing, _headers: &mut HeaderMap) {}
}

impl Dialect {
    pub(crate) fn of(path: &[&str]) -> Self {
        match path {
            ["api", "instances", ..] => Self::Wappfy,
            ["api", ..] => Self::Waha,
            ["message" | "instance", ..] => Self::Evolution,
            [bot, ..] if bot.starts_with("bot") => Self::Telegram,
            [version, ..] if version.starts_with('v') && version.contains('.') => Self::Meta,
            _ => Self::Zapster,
        }
    }

    pub(crate) fn wire(self) -> &'static dyn Wire {
        match self {
            Self::Zapster => &zapster::Zapster,
            Self::Wappfy => &wappfy::Wappfy,
            Self::Meta => &meta::Meta,
            Self::Evolution => &evolution::Evolution,
            Self::Waha => &waha::Waha,
            Self::Telegram => &telegram::Telegram,
        }
    }
}

impl FromStr for Dialect {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "zapster" => Ok(Self::Zapster),
            "wappfy" => Ok(Self::Wappfy),
            "meta" => Ok(Self::Meta),
            "evolution" => Ok(Self::Evolution),
            "waha" => Ok(Self::Waha),
            "telegram" => Ok(Self::Telegram),
            _ => Err("the sandbox plays zapster, wappfy, meta, evolution, waha or telegram"),
        }
    }
}

impl Trouble {
    /// The status, code and text at Zapster and Wappfy. All but the 401, 404 and 429 are guesses.
    fn in_plain_words(self) -> (u16, &'static str, &'static str) {
        match self {
            Self::BadToken => (401, "UNAUTHORIZED", "The token is not valid"),
            Self::NoRoute => (404, "NOT_FOUND", "No such route"),
            Self::NoInstance => (404, "INSTANCE_NOT_FOUND", "No such instance"),
            Self::Invalid => (400, "VALIDATION_ERROR", "Not a valid message"),
            Self::NotConnected => (400, "INSTANCE_NOT_CONNECTED", "The instance is not connected"),
            Self::DeadRecipient => (400, "BAD_REQUEST", "Could not send"),
            Self::Throttled(_) | Self::ChatThrottled(_) => {
                (429, "RATE_LIMIT_EXCEEDED", "Too many requests, please try again later")
            }
        }
    }
}

fn limit(requests: u64, seconds: u64) -> Option<Limit> {
    Limit::new(requests, Duration::from_secs(seconds)).ok()
}

fn header<'a>(request: &'a Parts, name: &str) -> Option<&'a str> {
    request.headers.get(name)?.to_str().ok()
}

fn bearer(request: &Parts) -> Option<&str> {
    header(request, "authorization")?.strip_prefix("Bearer ")
}

/// The first text at one of these pointers.
fn first<'a>(body: &'a Value, pointers: &[&str]) -> Option<&'a str> {
    pointers.iter().find_map(|pointer| body.pointer(pointer)?.as_str())
}

fn whole_seconds(duration: Duration) -> u64 {
    duration.as_secs_f64().ceil() as u64
}
