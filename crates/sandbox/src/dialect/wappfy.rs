//! Wappfy, which takes both of its documented bodies and sends no `Retry-After`.

use std::time::{SystemTime, UNIX_EPOCH};

use http::Method;
use serde_json::json;

use super::*;

pub struct Wappfy;

impl Wire for Wappfy {
    fn limit(&self, has_token: bool) -> Option<Limit> {
        limit(if has_token { 100 } else { 20 }, 60)
    }

    fn token<'a>(&self, request: &'a Parts) -> Option<&'a str> {
        header(request, "x-api-key")
    }

    fn route<'a>(&self, request: &'a Parts, path: &[&'a str], body: &'a Value) -> Route<'a> {
        match (&request.method, path) {
            (&Method::POST, ["api", "instances", id, "messages", "send"]) => Route::Send(Posted {
                instance: Some(id),
                to: first(body, &["/type"]).and(first(body, &["/to", "/chat_id"])).map(Into::into),
                text: first(body, &["/body", "/text", "/caption", "/media_url"]),
                reference: None,
            }),
            (&Method::GET, ["api", "instances"]) => Route::Instances,
            (&Method::GET, ["api", "instances", instance]) => Route::Instance(instance),
            _ => Route::Unknown,
        }
    }

    fn message_id(&self, number: u64) -> String {
        number.to_string()
    }

    fn accepted(&self, arrival: &Arrival) -> (u16, Value) {
        (200, json!({ "message": "Message queued for delivery", "jobId": arrival.message_id }))
    }

    fn instance(&self, id: &str, connected: bool) -> Value {
        zapster::Zapster.instance(id, connected)
    }

    fn data(&self, data: Value) -> Value {
        json!({ "success": true, "data": data })
    }

    fn refusal(&self, trouble: Trouble, _: &Arrival) -> (u16, Value) {
        let (status, code, message) = trouble.in_plain_words();
        (status, json!({ "success": false, "error": { "code": code, "message": message } }))
    }

    fn write_headers(&self, standing: Standing, headers: &mut HeaderMap) {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        headers.insert("x-ratelimit-limit", standing.limit.requests().into());
        headers.insert("x-ratelimit-remaining", standing.remaining.into());
        headers.insert("x-ratelimit-reset", whole_seconds(now + standing.reset).into());
    }
}
