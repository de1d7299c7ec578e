use Outcome::*;
use serde_json::json;

use super::*;
use crate::{Providers, provider::Instance};

fn instance(provider: &str) -> Instance {
    Instance::new(Providers::new([].into()).unwrap().get(provider).unwrap(), "mine").unwrap()
}

/// The answers of a provider whose table holds this TOML.
fn answers(name: &str, table: &str) -> Result<Answers, Invalid> {
    let config = toml::from_str(&format!("limits = ['1/1s']\n{table}"));
    let config = config.map_err(|error| Invalid::new("toml", error.to_string()))?;
    Ok(Providers::new([(name.into(), config)].into())?.get(name)?.answers.clone())
}

fn read(answers: &Answers, status: u16, body: &str) -> Meaning {
    let answer = HttpAnswer { status, headers: &HeaderMap::new(), body: body.as_bytes() };
    Meaning { rule: None, is_guess: false, ..answers.read(answer) }
}

/// By the default rules alone.
fn judge(status: u16, body: &str) -> Meaning {
    read(&answers("acme", "").unwrap(), status, body)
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
        (403, "FORBIDDEN", "", Refused),
        (404, "NOT_FOUND", "", Refused),
        (402, "no_credit", "", BadAccount),
        (403, "blocked", "This phone number is banned", Refused),
        (400, "instance_not_found", "", BadAccount),
        (409, "PLAN_LIMIT_REACHED", "", BadAccount),
        (422, "INSTANCE_DISCONNECTED", "", BadAccount),
        (400, "phone_not_connected", "", BadAccount),
        (400, "VALIDATION_ERROR", "recipient must be a string", Refused),
        (400, "bad_request", "Your phone number is disconnected", Refused),
        (400, "bad_request", "Rate limit exceeded for this phone number", Refused),
        (400, "bad_request", "The sender phone number is not registered", Refused),
        (400, "phone_number_blocked", "This phone number is temporarily blocked", Refused),
        (503, "instance_not_connected", "", BadAccount),
        (404, "recipient_not_found", "", BadRecipient),
        (400, "recipient_offline", "", BadRecipient),
        (400, "VALIDATION_ERROR", "This number is not on WhatsApp", BadRecipient),
        (404, "message_not_found", "", Rejected),
        (400, "VALIDATION_ERROR", "bad text: 'your instance is not connected'", Refused),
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
fn words_anywhere_in_a_refusal_can_point_at_its_message_unless_others_point_away() {
    let answers = answers("acme", "").unwrap();
    for (status, body, is_guess) in [
        (400, r#"{"response":{"message":[{"exists":false}]}}"#, true),
        (403, r#"{"description":"Forbidden: bot was blocked by the user"}"#, true),
        (422, r#"{"detail":"Text is too long"}"#, true),
        (400, "Este NÚMERO não existe", true),
        (400, r#"{"error":{"type":"invalid_request_error"}}"#, false),
        (400, "{}", false),
        (404, "Not Found", false),
        (400, r#"{"error":{"code":130429}}"#, false),
        (403, r#"{"error":"Invalid API key"}"#, false),
        (400, r#"{"instance":{"exists":false}}"#, false),
        (400, r#"{"type":"invalid_request","error":"Rate limit reached"}"#, false),
    ] {
        let meaning =
            answers.read(HttpAnswer { status, headers: &HeaderMap::new(), body: body.as_bytes() });
        assert_eq!((meaning.outcome, meaning.is_guess), (Refused, is_guess), "{body}");
    }
}

#[test]
fn an_answer_is_in_doubt_without_its_body_if_that_could_tell_whether_it_was_delivered() {
    let own = "answers = [{ status = [200], pointer = '/error', means = 'rejected' }]";
    for (provider, table, status, is_in_doubt) in [
        ("acme", "", 200, false),
        ("acme", own, 200, true),
        ("acme", "", 400, false),
        ("evolution", "", 400, true),
        ("evolution", "", 404, false),
    ] {
        let answers = answers(provider, table).unwrap();
        assert_eq!(answers.is_in_doubt_without_body(status), is_in_doubt, "{provider} {status}");
    }
}

#[test]
fn retry_after_makes_throttling_of_a_403_or_503_only() {
    let headers = HeaderMap::from_iter([(http::header::RETRY_AFTER, 5.into())]);
    for (status, outcome) in [(403, Throttled), (503, Throttled), (500, Unknown), (200, Sent)] {
        let answer = HttpAnswer { status, headers: &headers, body: b"" };
        assert_eq!(instance("wappfy").provider().answers.read(answer).outcome, outcome);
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
        let verdict = of_probe(
            &instance(provider),
            HttpAnswer { status, headers: &HeaderMap::new(), body: &bytes },
        );
        assert_eq!(verdict.outcome, outcome, "{body}");
    }
}

#[test]
fn each_built_in_provider_reads_its_own_errors() {
    let meta =
        |code: u32| json!({ "error": { "message": "recipient phone number", "code": code } });
    let evolution = |message| json!({ "error": "Bad Request", "response": { "message": message } });
    for (provider, status, body, outcome) in [
        ("zapster", 403, json!({}), BadAccount),
        ("zapster", 400, json!({ "errors": [{ "messages": "Not on WhatsApp" }] }), BadRecipient),
        ("wappfy", 400, json!({ "error": { "code": "VALIDATION_ERROR" } }), Rejected),
        ("wappfy", 404, json!({ "error": { "code": "NOT_FOUND" } }), BadAccount),
        ("meta", 400, meta(130_429), Throttled),
        ("meta", 400, meta(131_056), Throttled),
        ("meta", 400, meta(190), BadToken),
        ("meta", 429, meta(131_048), BadAccount),
        ("meta", 500, meta(131_057), BadAccount),
        ("meta", 400, meta(131_026), BadRecipient),
        ("meta", 404, meta(132_001), Rejected),
        ("meta", 400, meta(139_999), Refused),
        ("meta", 500, meta(131_000), Unknown),
        ("evolution", 400, evolution(json!([{ "exists": false }])), BadRecipient),
        ("evolution", 400, evolution(json!(["Error: Connection Closed"])), BadAccount),
        ("evolution", 400, evolution(json!(["Error: Timed Out"])), Unknown),
        ("evolution", 400, evolution(json!([["requires property \"text\""]])), Rejected),
        ("waha", 422, json!({ "status": "STOPPED", "expected": ["WORKING"] }), BadAccount),
        ("waha", 500, json!({ "exception": { "message": "no LID found for 1" } }), BadRecipient),
        ("waha", 500, json!({ "request": { "body": { "text": "no LID found" } } }), Unknown),
    ] {
        let meaning = read(&answers(provider, "").unwrap(), status, &body.to_string());
        assert_eq!(meaning.outcome, outcome, "{provider}: {body}");
    }
}

#[test]
fn a_rule_can_find_a_refusal_in_a_200() {
    let table = r#"
        [[answers]]
        pointer = "/messages/0/status"
        equals = [1]
        means = "throttled"
        [[answers]]
        status = ["2xx"]
        unless = [{ pointer = "/messages/0/status", equals = ["0"] }]
        means = "rejected"
    "#;
    let answers = answers("acme", table).unwrap();
    for (status, outcome, code) in [
        (r#""0""#, Sent, ""),
        (r#""1""#, Throttled, "1"),
        ("1", Throttled, "1"),
        ("10", Rejected, "http_200"),
    ] {
        let body = format!("\u{feff}{{\"messages\":[{{\"status\":{status}}}]}}");
        assert_eq!(read(&answers, 200, &body), Meaning::new(outcome, code));
    }
    assert!(answers.needs_body(200) && answers.may_steer(200));
}

#[test]
fn without_a_rule_for_them_a_200_and_a_429_need_no_body() {
    for provider in ["acme", "zapster", "wappfy", "evolution", "waha"] {
        let answers = answers(provider, "").unwrap();
        assert!(!answers.needs_body(200) && !answers.may_steer(200) && !answers.needs_body(429));
    }
}

#[test]
fn configs_rules_come_first_and_can_read_a_header_or_a_page() {
    let table = r#"
        throttle_statuses = [403]
        answers = [
          { status = 429, field = "code", equals = ["INSUFFICIENT_QUOTA", 7], means = "bad_account" },
          { header = "X-Reason", starts_with = ["blocked"], means = "bad_recipient", code = "blocked" },
          { status = ["5xx"], contains = ["em manutenção"], means = "throttled", wait = "2m" },
        ]
    "#;
    let answers = answers("zapster", table).unwrap();
    let spent = r#"{"error":{"code":"insufficient_quota"}}"#;
    assert_eq!(read(&answers, 429, spent), Meaning::new(BadAccount, "insufficient_quota"));
    assert_eq!(read(&answers, 403, "").outcome, Throttled);
    assert_eq!(read(&answers, 429, r#"{"error":{"code":7.0}}"#), Meaning::new(BadAccount, "7"));
    for page in [
        "<h1>EM MANUTENÇÃO</h1>",
        "em manutenc\u{327}a\u{303}o",
        r#"{"a":"Em manuten\u00e7\u00e3o"}"#,
    ] {
        assert_eq!(read(&answers, 503, page).wait, Some(Duration::from_secs(120)));
    }
    let headers =
        &HeaderMap::from_iter([("x-reason".parse().unwrap(), "Blocked: 1".parse().unwrap())]);
    let meaning = answers.read(HttpAnswer { status: 403, headers, body: b"" });
    assert_eq!(
        (answers.rule(&meaning).unwrap().name.as_str(), &*meaning.code),
        ("answers[1]", "blocked")
    );
}

#[test]
fn a_wait_is_read_from_the_body_unless_it_is_junk() {
    for (unit, value, millis) in [
        ("s", "7", Some(7000)),
        ("s", r#""0.25""#, Some(250)),
        ("s", r#""30s""#, Some(30_000)),
        ("ms", "1500", Some(1500)),
        ("s", "-1", None),
        ("s", "1e300", None),
        ("s", r#""NaN""#, None),
        ("s", "{}", None),
    ] {
        let rule =
            format!("status = [429], means = 'throttled', wait = '/in', wait_unit = '{unit}'");
        let answers = answers("acme", &format!("answers = [{{ {rule} }}]")).unwrap();
        let meaning = read(&answers, 429, &format!(r#"{{"in":{value}}}"#));
        assert_eq!((meaning.outcome, meaning.wait), (Throttled, millis.map(Duration::from_millis)));
    }
}

#[test]
fn a_faulty_rule_is_named_with_its_key() {
    for (rule, key) in [
        ("means = 'sent'", "status"),
        ("status = [400]", "means"),
        ("status = [400], means = 'returned'", "means"),
        ("pointer = 'code', means = 'sent'", "pointer"),
        ("pointer = '/a', header = 'b', means = 'sent'", "pointer"),
        ("equals = [1], contains = ['a'], means = 'sent'", "equals"),
        ("contains = ['?!'], means = 'sent'", "contains"),
        ("equals = [], means = 'sent'", "equals"),
        ("status = [400], unless = [{}], means = 'sent'", "unless[0].status"),
        ("status = [400], means = 'rejected', wait = '1s'", "wait"),
        ("status = [400], means = 'throttled', wait = 'soon'", "wait"),
        ("status = [400], means = 'rejected', code = 'two words'", "code"),
    ] {
        let fault = answers("acme", &format!("answers = [{{ {rule} }}]")).unwrap_err();
        assert_eq!(fault.field, format!("providers.acme.answers[0].{key}"));
    }
}
