use http::{HeaderValue, Request, header::AUTHORIZATION};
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
    serde_json::from_slice(instance.send(&message, "job/1").unwrap().body()).unwrap()
}

fn shown(provider: &Provider, token: &str, target: &str) -> Request<()> {
    let mut request = Request::get(target).body(()).unwrap();
    provider.credential(token).unwrap().show(&mut request);
    request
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
    let request = acme.send(&Message { to: "55".into(), ..Default::default() }, "").unwrap();
    assert_eq!(request.uri(), "/api/i/send");
    assert!(acme.probe().is_none());
    let provider = acme.provider();
    assert_eq!(shown(provider, "t", "/").headers()[AUTHORIZATION], "Token t");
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
        ("send.path", json!("/{key}")),
        ("send.text_body", json!(r#"{"text":"{text}"}"#)),
        ("send.text_body", json!(r#"{"to":"+{to}","text":"{text}"}"#)),
        ("base_url", json!("https://acme.example/bot{token}")),
        ("token_path", json!("/bot")),
        ("send.headers", json!({ "x-key": "{token}" })),
        ("send.image.path", json!("photos")),
        ("send.message_id", json!("id")),
    ] {
        let mut config = acme();
        *key.split('.').fold(&mut config, |table, part| &mut table[part]) = value;
        assert_eq!(provider("acme", config).unwrap_err().field, format!("providers.acme.{key}"));
    }
}

#[test]
fn a_callers_token_is_the_one_that_an_account_would_send() {
    for (name, _) in built_in::FILES {
        let provider = provider(name, json!({})).unwrap();
        let request = shown(&provider, "Bearers", "/");
        assert_eq!(provider.token("/", request.headers()).as_deref(), Some(&b"Bearers"[..]));
        for (value, token) in [("bearer  jwt", Some(&b"jwt"[..])), ("Bearer", None)] {
            let shown = HeaderMap::from_iter([(AUTHORIZATION, HeaderValue::from_static(value))]);
            assert_eq!(provider.token("/", &shown).as_deref(), token);
        }
    }
}

#[test]
fn a_token_in_a_path_stays_text_and_is_found_on_any_route() {
    let (token, escaped, none) = ("1:a/b?c#d", "1:a%2Fb%3Fc%23d", HeaderMap::new());
    for (path, other_route, no_token) in [
        ("/bot{token}/sendMessage", "/bot{token}/getUpdates?offset=1", "/file/a"),
        ("/instances/{instance}/token/{token}/text", "/instances/x/token/{token}", "/a/b/c/d/e"),
        ("/v2/chat?to=x&key={token}", "/v3/me?key={token}&page=2", "/v2/chat?monkey=1"),
    ] {
        let mut config = acme();
        (config["send"]["path"], config["auth_scheme"]) = (json!(path), json!(null));
        let instance = instance("acme", config);
        let (provider, mut request) =
            (instance.provider(), instance.send(&Message::default(), "").unwrap());
        provider.credential(token).unwrap().show(&mut request);
        let route = path.replace("{instance}", "i").replace("{token}", escaped);
        assert_eq!(request.uri().to_string(), format!("/api{route}"));
        assert!(!request.headers().contains_key(AUTHORIZATION) && instance.route(false) == path);
        for route in [route, other_route.replace("{token}", escaped)] {
            assert_eq!(provider.token(&route, &none).as_deref(), Some(token.as_bytes()), "{route}");
        }
        assert_eq!(provider.token(no_token, &none), None);
    }
}

#[test]
fn the_instance_and_the_recipient_of_each_built_in_send_are_found_again() {
    for (name, _) in built_in::FILES {
        let instance = instance(name, json!({ "base_url": "http://127.0.0.1:9" }));
        for (to, identity) in [("553188880001", "5531988880001"), ("1234@lid", "1234@lid")] {
            let message = Message { to: to.into(), text: "hi".into(), ..Default::default() };
            let (head, body) = instance.send(&message, "").unwrap().into_parts();
            let (provider, body) = (instance.provider(), serde_json::from_slice(&body).unwrap());
            let route = head.uri.to_string().replace("v25.0", "v21.0");
            assert_eq!(provider.instance_in(&route, &head.headers, &body).as_deref(), Some("i"));
            let found = provider.recipient_in(&body).unwrap();
            assert_eq!(crate::message::identity_of_written(&found), identity, "{name}");
        }
    }
}

#[test]
fn a_group_is_in_one_scope_whether_a_job_or_a_caller_names_it() {
    let mut config = acme();
    config["send"]["group"] = "-{id}".into();
    config["scopes"] = json!({ "chat": { "key": "recipient" } });
    let acme = provider("acme", config).unwrap();
    let of_job = |to: &str| {
        let keys = acme.scope_keys_of("i", &Message { to: to.into(), ..Default::default() });
        acme.scopes[0].id(keys[0].as_ref().unwrap())
    };
    for key in ["-100123", "id:-100123", "group:100123"] {
        assert_eq!(acme.scopes[0].id(key), of_job("group:100123"), "{key}");
    }
    assert!(
        of_job("id:-100123") == of_job("group:100123")
            && of_job("id:100123") != of_job("group:100123")
    );
}

#[test]
fn meta_takes_text_media_and_templates() {
    let meta = instance("meta", json!({}));
    let template = json!({ "name": "reminder", "language": { "code": "pt_BR" } });
    let extra =
        json!({ "type": "template", "template": template, "biz_opaque_callback_data": "x" });
    for (text, url, extra, kind, content) in [
        ("hi", "", String::new(), "text", json!({ "body": "hi" })),
        ("", "", extra.to_string(), "template", template),
        ("", "https://x/a.ogg", String::new(), "audio", json!({ "link": "https://x/a.ogg" })),
        (
            "",
            "https://x/7",
            r#"{"type":"image"}"#.into(),
            "image",
            json!({ "link": "https://x/7" }),
        ),
        (
            "hi",
            "https://x/a%20b.pdf?s=1",
            String::new(),
            "document",
            json!({ "link": "https://x/a%20b.pdf?s=1", "caption": "hi", "filename": "a b.pdf" }),
        ),
    ] {
        let expected = json!({
            "messaging_product": "whatsapp", "to": "+55", "biz_opaque_callback_data": "job/1",
            "type": kind, kind: content,
        });
        assert_eq!(body(&meta, "55", text, url, &extra), expected);
    }
    let to_id = body(&meta, "id:US.1349", "hi", "", r#"{"to":"66"}"#);
    assert_eq!((to_id.get("to"), &to_id["recipient"]), (None, &json!("US.1349")));
}

#[test]
fn waha_has_a_route_for_each_media_type() {
    let waha = instance("waha", json!({ "base_url": "http://127.0.0.1:9" }));
    for (file, route, mime_type) in [
        ("a.png", "/api/sendImage", "image/png"),
        ("a.mp4", "/api/sendVideo", "video/mp4"),
        ("a.pdf", "/api/sendFile", "application/pdf"),
    ] {
        let media_url = format!("https://x/{file}");
        let file = json!({ "url": media_url, "mimetype": mime_type, "filename": file });
        let expected = json!({ "session": "i", "chatId": "1@lid", "file": file });
        assert_eq!(body(&waha, "1@lid", "", &media_url, ""), expected);
        assert_eq!(
            waha.send(&Message { media_url, ..Default::default() }, "").unwrap().uri(),
            route
        );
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
    assert_eq!(instance.send(&captioned, "").unwrap_err().field, "text");
}
