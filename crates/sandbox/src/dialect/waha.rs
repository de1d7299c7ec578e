//! WAHA with its WEBJS engine. It has no limiter, so a 429 stands for one that is put in front of it.

use http::Method;
use serde_json::json;

use super::*;

pub struct Waha;

impl Wire for Waha {
    fn limit(&self, _: bool) -> Option<Limit> {
        None
    }

    fn token<'a>(&self, request: &'a Parts) -> Option<&'a str> {
        header(request, "x-api-key")
    }

    fn route<'a>(&self, request: &'a Parts, path: &[&'a str], body: &'a Value) -> Route<'a> {
        let text = match (&request.method, path) {
            (&Method::POST, ["api", "sendText"]) => body["text"].as_str(),
            (&Method::POST, ["api", "sendImage" | "sendVideo" | "sendFile"]) => {
                first(body, &["/file/mimetype"]).and(first(body, &["/caption", "/file/url"]))
            }
            (&Method::GET, ["api", "sessions"]) => return Route::Instances,
            (&Method::GET, ["api", "sessions", name]) => return Route::Instance(name),
            _ => return Route::Unknown,
        };
        let to = body["chatId"].as_str().map(Into::into);
        Route::Send(Posted { instance: body["session"].as_str(), to, text, reference: None })
    }

    fn accepted(&self, Arrival { to, text, message_id, .. }: &Arrival) -> (u16, Value) {
        let serialized = format!("true_{to}_{message_id}");
        let id =
            json!({ "fromMe": true, "remote": to, "id": message_id, "_serialized": serialized });
        (201, json!({ "id": id, "ack": 0, "body": text, "to": to, "fromMe": true }))
    }

    fn instance(&self, id: &str, connected: bool) -> Value {
        json!({ "name": id, "status": if connected { "WORKING" } else { "SCAN_QR_CODE" } })
    }

    fn refusal(&self, trouble: Trouble, Arrival { instance, .. }: &Arrival) -> (u16, Value) {
        let plain =
            |status: u16, text: &str| (status, json!({ "statusCode": status, "message": text }));
        match trouble {
            Trouble::BadToken => plain(401, "Unauthorized"),
            Trouble::NoRoute => plain(404, "Cannot find this route"),
            Trouble::NoInstance => {
                plain(404, &format!("We didn't find a session with name '{instance}'."))
            }
            Trouble::Invalid => plain(422, "The method is not implemented by the engine."),
            Trouble::NotConnected => {
                let (error, status) = ("Session status is not as expected.", "SCAN_QR_CODE");
                (
                    422,
                    json!({ "error": error, "session": instance, "status": status, "expected": ["WORKING"] }),
                )
            }
            Trouble::DeadRecipient => {
                (500, json!({ "statusCode": 500, "exception": { "message": "No LID for user" } }))
            }
            Trouble::Throttled(_) | Trouble::ChatThrottled(_) => plain(429, "Too Many Requests"),
        }
    }
}
