//! What each provider looks like on the wire.

use std::{
    str::FromStr,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use http::{HeaderMap, HeaderValue, Method, request::Parts};
use ritmo_core::Limit;
use serde::Serialize;
use serde_json::{Value, json};

use crate::window::Standing;

/// One of the two providers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Dialect {
    Zapster,
    Wappfy,
}

/// What a request asks for.
pub(crate) enum Route<'a> {
    Send { instance: Option<&'a str>, to: Option<&'a str>, text: Option<&'a str> },
    Instances,
    Instance(&'a str),
    Unknown,
}

impl Dialect {
    pub(crate) fn of(path: &str) -> Self {
        if path.starts_with("/api/") { Self::Wappfy } else { Self::Zapster }
    }

    pub(crate) fn limit(self, has_token: bool) -> Option<Limit> {
        let (requests, seconds) = match self {
            Self::Zapster => (3, 1),
            Self::Wappfy if has_token => (100, 60),
            Self::Wappfy => (20, 60),
        };
        Limit::new(requests, Duration::from_secs(seconds)).ok()
    }

    pub(crate) fn token(self, headers: &HeaderMap) -> Option<&str> {
        match self {
            Self::Zapster => header(headers, "authorization")?.strip_prefix("Bearer "),
            Self::Wappfy => header(headers, "x-api-key"),
        }
    }

    pub(crate) fn route<'a>(self, request: &'a Parts, body: &'a Value) -> Route<'a> {
        let first = |fields: &[&str]| fields.iter().find_map(|field| body.pointer(field)?.as_str());
        let path = request.uri.path().split('/').skip(1).collect::<Vec<_>>();
        match (self, &request.method, path.as_slice()) {
            (Self::Zapster, &Method::POST, ["v1", "wa", "messages"]) => Route::Send {
                instance: header(&request.headers, "x-instance-id")
                    .or_else(|| first(&["/instance_id"])),
                to: body["recipient"].as_str(),
                text: first(&["/text", "/media/caption", "/media/url"]),
            },
            (Self::Wappfy, &Method::POST, ["api", "instances", instance, "messages", "send"]) => {
                Route::Send {
                    instance: Some(instance),
                    to: first(&["/type"]).and(first(&["/to", "/chat_id"])),
                    text: first(&["/body", "/text", "/caption", "/media_url"]),
                }
            }
            (Self::Zapster, &Method::GET, ["v1", "wa", "instances", rest @ ..])
            | (Self::Wappfy, &Method::GET, ["api", "instances", rest @ ..]) => match rest {
                [] => Route::Instances,
                [instance] => Route::Instance(instance),
                _ => Route::Unknown,
            },
            _ => Route::Unknown,
        }
    }

    pub(crate) fn accepted(self, number: u64) -> Value {
        match self {
            Self::Zapster => json!({ "message_id": format!("3EB0{number:018X}") }),
            Self::Wappfy => {
                json!({ "message": "Message queued for delivery", "jobId": number.to_string() })
            }
        }
    }

    pub(crate) fn data(self, data: Value) -> Value {
        match self {
            Self::Zapster => data,
            Self::Wappfy => json!({ "success": true, "data": data }),
        }
    }

    pub(crate) fn error(self, code: &str, message: &str) -> Value {
        match self {
            Self::Zapster => {
                json!({ "errors": [{ "code": code.to_lowercase(), "message": message }] })
            }
            Self::Wappfy => {
                json!({ "success": false, "error": { "code": code, "message": message } })
            }
        }
    }

    pub(crate) fn throttled(self, limit: Limit) -> Value {
        match self {
            Self::Zapster => {
                let (requests, seconds) = (limit.requests(), whole_seconds(limit.window()));
                let text =
                    format!("You can only make {requests} requests every {seconds} seconds.");
                json!({ "errors": [{ "code": "rate_limited", "messages": text }] })
            }
            Self::Wappfy => {
                self.error("RATE_LIMIT_EXCEEDED", "Too many requests, please try again later")
            }
        }
    }

    pub(crate) fn write_headers(self, standing: Standing, headers: &mut HeaderMap) {
        let Standing { limit, remaining, reset, throttled } = standing;
        match self {
            Self::Zapster => {
                let policy = format!("{};w={}", limit.requests(), whole_seconds(limit.window()));
                if let Ok(policy) = HeaderValue::try_from(policy) {
                    headers.insert("ratelimit-policy", policy);
                }
                headers.insert("ratelimit-limit", limit.requests().into());
                headers.insert("ratelimit-remaining", remaining.into());
                headers.insert("ratelimit-reset", whole_seconds(reset).into());
                if throttled {
                    headers.insert("retry-after", whole_seconds(reset).into());
                }
            }
            Self::Wappfy => {
                let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
                headers.insert("x-ratelimit-limit", limit.requests().into());
                headers.insert("x-ratelimit-remaining", remaining.into());
                headers.insert("x-ratelimit-reset", whole_seconds(now + reset).into());
            }
        }
    }
}

impl FromStr for Dialect {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "zapster" => Ok(Self::Zapster),
            "wappfy" => Ok(Self::Wappfy),
            _ => Err("the sandbox plays zapster or wappfy"),
        }
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn whole_seconds(duration: Duration) -> u64 {
    duration.as_secs_f64().ceil() as u64
}
