use ritmo_proto::Message;
use serde_json::{Value, json};

use super::*;

fn provider(name: &str, config: Value) -> Result<Arc<Provider>, Invalid> {
    let config = serde_json::from_value(json!({ name: config })).unwrap();
    Providers::new(config)?.get(name).cloned()
}

fn instance(name: &str, config: Value) -> Instance {
    Instance::new(&provider(name, config).unwrap(), "i").unwrap()
}

fn body(instance: &Instance, to: &str, text: &str, media_url: &str, extra: &str) -> Value {
    let [to, text, media_url, extra_json] = [to, text, media_url, extra].map(String::from);
    let message = Message { to, text, media_url, extra_json, ..Default::default() };
    serde_json::from_slice(instance.send(&message).unwrap().body()).unwrap()
}

fn acme() -> Value {
    json!({
        "base_url": "https://acme.example/api/",
        "limits": ["1000/1d", "10/1s"],
        "auth_scheme": "Token",
        "send": {
            "path": "/{instance}/send",
            "text_body": r#"{"message":{"chatId":"{to}","text":"{text}"},"preview":false}"#,
            "person": "{id}@c.us",
        },
    })
}

#[test]
fn zapster_takes_a_caption_inside_media() {
    let zapster = instance("zapster", json!({}));
    let text = "\"{to}\" {media_url}\n";
    assert_eq!(body(&zapster, "55", text, "", ""), json!({ "recipient": "55", "text": text }));
    assert_eq!(
        body(&zapster, "group:12", "hi", "https://x/a", r#"{"media":{"fileName":"a.pdf"}}"#),
        json!({ "recipient": "group:12", "media": { "url": "https://x/a", "caption": "hi", "fileName": "a.pdf" } })
    );
}

#[test]
fn wappfy_sends_one_of_its_two_shapes_and_never_both() {
    let reference = instance("wappfy", json!({}));
    let guide = instance("wappfy", json!({ "body_shape": "guide" }));
    assert_eq!(
        body(&reference, "55", "hi", "", ""),
        json!({ "to": "55", "type": "text", "body": "hi" })
    );
    assert_eq!(
        body(&guide, "55", "hi", "", ""),
        json!({ "chat_id": "55@s.whatsapp.net", "type": "text", "text": "hi" })
    );
    assert_eq!(
        body(&reference, "group:12", "", "https://x/a.JPG?sig=b.pdf", ""),
        json!({ "to": "12@g.us", "type": "image", "media_url": "https://x/a.JPG?sig=b.pdf" })
    );
}

#[test]
fn extra_json_cannot_change_the_recipient_or_the_instance() {
    let extra = r#"{"recipient":"66","Recipient":"66","instance_id":"other","reply_to":"m"}"#;
    assert_eq!(
        body(&instance("zapster", json!({})), "55", "hi", "", extra),
        json!({ "recipient": "55", "text": "hi", "reply_to": "m" })
    );
    assert_eq!(
        body(
            &instance("wappfy", json!({})),
            "55",
            "",
            "",
            r#"{"to":{},"chat_id":"66","type":"poll"}"#
        ),
        json!({ "to": "55", "type": "poll" })
    );
    for extra in
        [r#"{"message":{"chatId":"66"}}"#, r#"{"message":null}"#, r#"{"MESSAGE":{"chatId":"66"}}"#]
    {
        assert_eq!(
            body(&instance("acme", acme()), "55", "hi", "", extra),
            json!({ "message": { "chatId": "55@c.us", "text": "hi" }, "preview": false })
        );
    }
}

#[test]
fn an_instance_id_stays_text_in_a_url_and_a_header() {
    let zapster = provider("zapster", json!({})).unwrap();
    let probe = Instance::new(&zapster, "../a b?c#é").unwrap().probe().unwrap();
    assert_eq!(probe.uri(), "/v1/wa/instances/..%2Fa%20b%3Fc%23%C3%A9");
    assert_eq!(probe.headers()["x-instance-id"].as_bytes(), "../a b?c#é".as_bytes());
    for id in ["", "..", "a\r\nx-other: 1"] {
        assert_eq!(Instance::new(&zapster, id).unwrap_err().field, "instance");
    }
}

#[test]
fn a_provider_can_come_wholly_from_config() {
    let acme = instance("acme", acme());
    let request = acme.send(&Message { to: "55".into(), ..Default::default() }).unwrap();
    assert_eq!(request.uri(), "/api/i/send");
    assert!(acme.probe().is_none());
    let provider = acme.provider();
    assert_eq!(provider.credential("t").unwrap().1, "Token t");
    assert_eq!(provider.plan.limits, ["10/1s", "1000/1d"].map(|limit| limit.parse().unwrap()));
    assert_eq!(provider.anonymous_plan, provider.plan);
}

#[test]
fn configured_limits_are_a_cap_and_built_in_ones_are_not() {
    let wappfy = provider("wappfy", json!({ "limits": ["50/1m"] })).unwrap();
    assert!(wappfy.plan.capped && !wappfy.anonymous_plan.capped);
    assert_eq!(wappfy.anonymous_plan.limits, ["20/1m".parse().unwrap()]);
}

#[test]
fn plain_http_is_for_loopback_unless_allowed() {
    let accepts =
        |url, allow| provider("zapster", json!({ "base_url": url, "allow_http": allow })).is_ok();
    for url in ["http://127.0.0.1:9", "http://[::1]:9/x", "http://LOCALHOST", "https://a.example"] {
        assert!(accepts(url, false), "{url}");
    }
    for url in ["http://a.example", "http://127.0.0.1.example", "http://localhost.example"] {
        assert!(!accepts(url, false) && accepts(url, true), "{url}");
    }
    for url in [
        "a.example",
        "ftp://a.example",
        "https://u:p@a.example",
        "https://a.example:99999",
        "https://a.example?x",
    ] {
        assert!(!accepts(url, true), "{url}");
    }
}

#[test]
fn a_fault_in_config_names_its_key() {
    for (key, value) in [
        ("limits", json!([])),
        ("burst", json!(0)),
        ("timeout", json!("1h")),
        ("throttle_statuses", json!([200])),
        ("auth_header", json!("a b")),
        ("body_shape", json!("guide")),
        ("send.path", json!("/{token}")),
        ("send.text_body", json!(r#"{"text":"{text}"}"#)),
        ("send.text_body", json!(r#"{"to":"+{to}","text":"{text}"}"#)),
        ("send.message_id", json!("id")),
    ] {
        let mut config = acme();
        *key.split('.').fold(&mut config, |table, part| &mut table[part]) = value;
        assert_eq!(provider("acme", config).unwrap_err().field, format!("providers.acme.{key}"));
    }
}

#[test]
fn a_callers_token_is_the_one_that_an_account_would_send() {
    for name in built_in::NAMES {
        let provider = provider(name, json!({})).unwrap();
        let shown = HeaderMap::from_iter([provider.credential("Bearers").unwrap()]);
        assert_eq!(provider.token(&shown), Some(&b"Bearers"[..]));
        for (value, token) in [("bearer  jwt", Some(&b"jwt"[..])), ("Bearer", None)] {
            let shown = HeaderMap::from_iter([(AUTHORIZATION, HeaderValue::from_static(value))]);
            assert_eq!(provider.token(&shown), token);
        }
    }
}

#[test]
fn a_probes_state_must_be_a_pointer() {
    let mut config = acme();
    config["probe"] = json!({ "path": "/state", "state": "connection" });
    assert_eq!(provider("acme", config).unwrap_err().field, "providers.acme.probe.state");
}

#[test]
fn a_caption_that_the_media_body_would_drop_stops_the_message() {
    let mut config = acme();
    config["send"]["media_body"] = json!(r#"{"to":"{to}","url":"{media_url}"}"#);
    let (instance, url) = (instance("acme", config), "https://a.example/a.png");
    assert_eq!(body(&instance, "1", "", url, "")["url"], url);
    let captioned = Message { text: "hi".into(), media_url: url.into(), ..Default::default() };
    assert_eq!(instance.send(&captioned).unwrap_err().field, "text");
}
