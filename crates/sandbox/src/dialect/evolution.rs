//! Evolution API 2. It has no limiter, so a 429 stands for one that is put in front of it.

use http::{Method, StatusCode};
use serde_json::json;

use super::*;

pub struct Evolution;

impl Wire for Evolution {
    fn limit(&self, _: bool) -> Option<Limit> {
        None
    }

    fn token<'a>(&self, request: &'a Parts) -> Option<&'a str> {
        header(request, "apikey")
    }

    fn route<'a>(&self, request: &'a Parts, path: &[&'a str], body: &'a Value) -> Route<'a> {
        let (instance, text) = match (&request.method, path) {
            (&Method::POST, ["message", "sendText", id]) => (id, body["text"].as_str()),
            (&Method::POST, ["message", "sendMedia", id]) => {
                (id, first(body, &["/mediatype"]).and(first(body, &["/caption", "/media"])))
            }
            (&Method::GET, ["instance", "connectionState", id]) => return Route::Instance(id),
            _ => return Route::Unknown,
        };
        let to = body["number"].as_str().map(Into::into);
        Route::Send(Posted { instance: Some(instance), to, text, reference: None })
    }

    fn accepted(&self, arrival: &Arrival) -> (u16, Value) {
        let key = json!({ "remoteJid": arrival.jid(), "fromMe": true, "id": arrival.message_id });
        (
            201,
            json!({ "key": key, "status": "PENDING", "message": { "conversation": arrival.text } }),
        )
    }

    fn instance(&self, id: &str, connected: bool) -> Value {
        json!({ "instance": { "instanceName": id, "state": if connected { "open" } else { "close" } } })
    }

    fn refusal(&self, trouble: Trouble, arrival: &Arrival) -> (u16, Value) {
        let Arrival { to, instance, .. } = arrival;
        let (status, message) = match trouble {
            Trouble::BadToken => (401, json!("Unauthorized")),
            Trouble::NoRoute => (404, json!(["Cannot find this route"])),
            Trouble::NoInstance => {
                (404, json!([format!("The {instance:?} instance does not exist")]))
            }
            Trouble::Invalid => (400, json!([["instance requires property \"text\""]])),
            Trouble::NotConnected => (500, json!("Connection Closed")),
            Trouble::DeadRecipient => {
                (400, json!([{ "exists": false, "jid": arrival.jid(), "number": to }]))
            }
            Trouble::Throttled(_) | Trouble::ChatThrottled(_) => (429, json!("Too Many Requests")),
        };
        let error = StatusCode::from_u16(status).ok().and_then(|it| it.canonical_reason());
        (status, json!({ "status": status, "error": error, "response": { "message": message } }))
    }
}
