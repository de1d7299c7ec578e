//! Telegram's Bot API, whose token is in the path and whose waits are in the body.

use http::Method;
use serde_json::json;

use super::*;

pub struct Telegram;

/// A bot has no instances, so this one stands for them.
const BOT: &str = "bot";

impl Wire for Telegram {
    fn limit(&self, _: bool) -> Option<Limit> {
        limit(30, 1)
    }

    fn chat_limit(&self, to: &str) -> Option<ChatLimit> {
        if to.starts_with(['-', '@']) { limit(20, 60) } else { limit(1, 1) }.map(ChatLimit::Window)
    }

    fn token<'a>(&self, request: &'a Parts) -> Option<&'a str> {
        request.uri.path().strip_prefix("/bot")?.split('/').next()
    }

    fn route<'a>(&self, request: &'a Parts, path: &[&'a str], body: &'a Value) -> Route<'a> {
        let text = match (&request.method, path) {
            (&Method::POST, [_, "sendMessage"]) => body["text"].as_str(),
            (&Method::POST, [_, "sendPhoto"]) => first(body, &["/caption", "/photo"]),
            (&Method::POST, [_, "sendDocument"]) => first(body, &["/caption", "/document"]),
            (_, [_, "getMe"]) => return Route::Instance(BOT),
            _ => return Route::Unknown,
        };
        let chat = &body["chat_id"];
        let to = chat.as_str().map(Into::into).or(chat.as_i64().map(|id| id.to_string()));
        Route::Send(Posted { instance: Some(BOT), to, text, reference: None })
    }

    fn message_id(&self, number: u64) -> String {
        number.to_string()
    }

    fn accepted(&self, arrival: &Arrival) -> (u16, Value) {
        let (id, chat) = (arrival.message_id.parse::<u64>().ok(), arrival.to.parse::<i64>().ok());
        (200, self.data(json!({ "message_id": id, "chat": { "id": chat }, "text": arrival.text })))
    }

    fn instance(&self, _: &str, _: bool) -> Value {
        json!({ "id": 1, "is_bot": true, "first_name": "Sandbox" })
    }

    fn data(&self, data: Value) -> Value {
        json!({ "ok": true, "result": data })
    }

    fn refusal(&self, trouble: Trouble, _: &Arrival) -> (u16, Value) {
        let (status, description) = match trouble {
            Trouble::BadToken | Trouble::NotConnected => (401, "Unauthorized"),
            Trouble::NoRoute | Trouble::NoInstance => (404, "Not Found"),
            Trouble::Invalid => (400, "Bad Request: message text is empty"),
            Trouble::DeadRecipient => (403, "Forbidden: bot was blocked by the user"),
            Trouble::Throttled(_) | Trouble::ChatThrottled(_) => (429, "Too Many Requests"),
        };
        let mut body = json!({ "ok": false, "error_code": status, "description": description });
        if let Trouble::Throttled(Standing { reset: wait, .. }) | Trouble::ChatThrottled(wait) =
            trouble
        {
            body["parameters"] = json!({ "retry_after": whole_seconds(wait) });
        }
        (status, body)
    }
}
