//! Zapster, whose headers are those of express-rate-limit.

use http::{HeaderValue, Method};
use serde_json::json;

use super::*;

pub struct Zapster;

impl Wire for Zapster {
    fn limit(&self, _: bool) -> Option<Limit> {
        limit(3, 1)
    }

    fn token<'a>(&self, request: &'a Parts) -> Option<&'a str> {
        bearer(request)
    }

    fn route<'a>(&self, request: &'a Parts, path: &[&'a str], body: &'a Value) -> Route<'a> {
        match (&request.method, path) {
            (&Method::POST, ["v1", "wa", "messages"]) => Route::Send(Posted {
                instance: header(request, "x-instance-id").or(body["instance_id"].as_str()),
                to: body["recipient"].as_str().map(Into::into),
                text: first(body, &["/text", "/media/caption", "/media/url"]),
                reference: None,
            }),
            (&Method::GET, ["v1", "wa", "instances"]) => Route::Instances,
            (&Method::GET, ["v1", "wa", "instances", instance]) => Route::Instance(instance),
            _ => Route::Unknown,
        }
    }

    fn accepted(&self, arrival: &Arrival) -> (u16, Value) {
        (200, json!({ "message_id": arrival.message_id }))
    }

    fn instance(&self, id: &str, connected: bool) -> Value {
        json!({ "id": id, "status": if connected { "connected" } else { "disconnected" } })
    }

    fn refusal(&self, trouble: Trouble, _: &Arrival) -> (u16, Value) {
        let (status, code, message) = trouble.in_plain_words();
        let error = match trouble {
            Trouble::Throttled(Standing { limit, .. }) => {
                let (requests, seconds) = (limit.requests(), whole_seconds(limit.window()));
                let text =
                    format!("You can only make {requests} requests every {seconds} seconds.");
                json!({ "code": "rate_limited", "messages": text })
            }
            _ => json!({ "code": code.to_lowercase(), "message": message }),
        };
        (status, json!({ "errors": [error] }))
    }

    fn write_headers(&self, standing: Standing, headers: &mut HeaderMap) {
        let Standing { limit, remaining, reset, throttled } = standing;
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
}
