use Outcome::*;
use serde_json::json;

use super::*;
use crate::Providers;

fn instance(provider: &str) -> Instance {
    Instance::new(Providers::new([].into()).unwrap().get(provider).unwrap(), "mine").unwrap()
}

fn judge(status: u16, body: &str) -> Meaning {
    of_send(&instance("zapster"), status, &HeaderMap::new(), body.as_bytes())
}

fn error(status: u16, code: &str, message: &str) -> Meaning {
    judge(status, &json!({ "errors": [{ "code": code, "message": message }] }).to_string())
}

#[test]
fn any_2xx_is_sent_whatever_its_body() {
    for (body, id) in [
        (r#"{"message_id":"3EB0","message_trace_id":"x"}"#, "3EB0"),
        (r#"{"message":"queued","jobId":42}"#, "42"),
        (r#"{"data":{"message_id":"m1","status":"sent"}}"#, "m1"),
        (r#"{"message_id":"\u001b[2J"}"#, ""),
        (r#"{"error":{"code":"instance_not_connected"}}"#, ""),
        ("<html>", ""),
        ("", ""),
    ] {
        assert_eq!(judge(202, body), Meaning { message_id: id.into(), ..Meaning::new(Sent, "") });
    }
}

#[test]
fn each_error_has_the_outcome_of_its_row() {
    for (status, code, message, outcome) in [
        (429, "rate_limited", "", Throttled),
        (401, "UNAUTHORIZED", "", BadToken),
        (403, "FORBIDDEN", "", BadAccount),
        (404, "NOT_FOUND", "", BadAccount),
        (400, "instance_not_found", "", BadAccount),
        (409, "PLAN_LIMIT_REACHED", "", BadAccount),
        (422, "INSTANCE_DISCONNECTED", "", BadAccount),
        (400, "phone_not_connected", "", BadAccount),
        (400, "VALIDATION_ERROR", "recipient must be a string", Rejected),
        (400, "bad_request", "Your phone number is disconnected", Rejected),
        (503, "instance_not_connected", "", BadAccount),
        (404, "recipient_not_found", "", BadRecipient),
        (400, "recipient_offline", "", BadRecipient),
        (400, "VALIDATION_ERROR", "This number is not on WhatsApp", BadRecipient),
        (404, "message_not_found", "", Rejected),
        (400, "VALIDATION_ERROR", "bad text: 'your instance is not connected'", Rejected),
        (500, "instance_disconnected", "Instance is not connected", Unknown),
        (503, "INTERNAL_ERROR", "", Unknown),
    ] {
        assert_eq!(error(status, code, message), Meaning::new(outcome, code));
    }
    assert_eq!(judge(504, "<h1>Gateway Timeout</h1>"), Meaning::new(Unknown, "http_504"));
    assert_eq!(judge(302, ""), Meaning::new(Unknown, "redirect"));
}

#[test]
fn free_text_can_say_that_the_instance_is_not_connected() {
    for message in ["The instance xy9 is not connected.", "Instância não está conectada"] {
        assert_eq!(error(400, "bad_request", message), Meaning::new(BadAccount, "not_connected"));
    }
}

#[test]
fn retry_after_makes_throttling_of_a_403_or_503_only() {
    let headers = HeaderMap::from_iter([(http::header::RETRY_AFTER, 5.into())]);
    for (status, outcome) in [(403, Throttled), (503, Throttled), (500, Unknown), (200, Sent)] {
        assert_eq!(of_send(&instance("wappfy"), status, &headers, b"").outcome, outcome);
    }
}

#[test]
fn a_code_cannot_carry_a_number_or_a_text() {
    for code in ["5511999999999", "bad_55-11-99999-9999", "Olá Maria", "a\nb", &"x".repeat(65)] {
        assert_eq!(error(400, code, "").code, "http_400");
    }
    assert_eq!(judge(400, r#"{"error":{"code":131026}}"#).code, "131026");
}

#[test]
fn a_probe_reads_the_state_of_its_own_instance() {
    let list = |id, state| json!({ "data": [{ "id": "other", "status": "failed" }, { "id": id, "status": state }] });
    for (provider, status, body, outcome) in [
        ("zapster", 200, json!({ "status": "connected" }), Sent),
        ("zapster", 200, json!({ "status": "offline" }), BadAccount),
        ("zapster", 200, json!("anything"), Sent),
        ("zapster", 404, json!({}), BadAccount),
        ("zapster", 401, json!({}), BadToken),
        ("wappfy", 200, list("mine", "connected"), Sent),
        ("wappfy", 200, list("mine", "scan_qr"), BadAccount),
        ("wappfy", 200, list("another", "disconnected"), Sent),
    ] {
        let bytes = body.to_string().into_bytes();
        let verdict = of_probe(&instance(provider), status, &HeaderMap::new(), &bytes);
        assert_eq!(verdict.outcome, outcome, "{body}");
    }
}
