//! Meta's Cloud API. Copies of its table of errors disagree on whether a throttle is a 400 or a
//! 429, so this gives the 400, which only the body explains.

use http::Method;
use serde_json::json;

use super::*;

pub struct Meta;

impl Wire for Meta {
    fn limit(&self, _: bool) -> Option<Limit> {
        limit(80, 1)
    }

    fn counts_instances(&self) -> bool {
        true
    }

    fn chat_limit(&self, _: &str) -> Option<ChatLimit> {
        Some(ChatLimit::Pair)
    }

    fn token<'a>(&self, request: &'a Parts) -> Option<&'a str> {
        bearer(request)
    }

    fn route<'a>(&self, request: &'a Parts, path: &[&'a str], body: &'a Value) -> Route<'a> {
        let content = &body[body["type"].as_str().unwrap_or("text")];
        let to = first(body, &["/to", "/recipient"]);
        match (&request.method, path) {
            (&Method::POST, [_, instance, "messages"]) => Route::Send(Posted {
                instance: Some(*instance).filter(|_| body["messaging_product"] == "whatsapp"),
                to: to.map(|to| to.trim_start_matches('+').into()),
                text: first(content, &["/body", "/caption", "/link", "/name", "/body/text"]),
                reference: body["biz_opaque_callback_data"].as_str(),
            }),
            (&Method::GET, [_, instance]) => Route::Instance(instance),
            _ => Route::Unknown,
        }
    }

    fn message_id(&self, number: u64) -> String {
        format!("wamid.HBgN{number:024X}")
    }

    fn accepted(&self, Arrival { to, message_id, .. }: &Arrival) -> (u16, Value) {
        let (contacts, messages) =
            ([json!({ "input": to, "wa_id": to })], [json!({ "id": message_id })]);
        (
            200,
            json!({ "messaging_product": "whatsapp", "contacts": contacts, "messages": messages }),
        )
    }

    /// A number that is not registered still reads as usual.
    fn instance(&self, id: &str, _: bool) -> Value {
        json!({ "id": id, "verified_name": "Sandbox", "quality_rating": "GREEN" })
    }

    fn refusal(&self, trouble: Trouble, _: &Arrival) -> (u16, Value) {
        let (status, code, title) = match trouble {
            Trouble::BadToken => (401, 190, "Invalid OAuth access token"),
            Trouble::NoRoute => (400, 2500, "Unknown path components"),
            Trouble::NoInstance => (400, 100, "The object with this ID does not exist"),
            Trouble::Invalid => (400, 131_009, "Parameter value is not valid"),
            Trouble::NotConnected => (400, 133_010, "Account not registered"),
            Trouble::DeadRecipient => (400, 131_026, "Message undeliverable"),
            Trouble::Throttled(_) => (400, 130_429, "Rate limit hit"),
            Trouble::ChatThrottled(_) => (400, 131_056, "Pair rate limit hit"),
        };
        let mut error = json!({
            "message": format!("(#{code}) {title}"),
            "type": "OAuthException",
            "code": code,
            "error_data": { "messaging_product": "whatsapp", "details": title },
            "fbtrace_id": format!("A{:X}", fastrand::u64(..)),
        });
        if matches!(trouble, Trouble::NoInstance) {
            error["error_subcode"] = 33.into();
        }
        (status, json!({ "error": error }))
    }
}
