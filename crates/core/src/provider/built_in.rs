//! Zapster and Wappfy, written as the config that would define them.

use super::{BodyShape, ProbeConfig, ProviderConfig, SendConfig};
use crate::{Invalid, Limit};

pub(super) const NAMES: [&str; 2] = ["zapster", "wappfy"];

/// What a provider of this name has before config is laid over it.
pub(super) fn config(name: &str, shape: Option<BodyShape>) -> Result<ProviderConfig, Invalid> {
    match (name, shape) {
        ("wappfy", _) => Ok(wappfy(shape.unwrap_or(BodyShape::Reference))),
        (_, Some(_)) => Err(Invalid::new("body_shape", "is only for wappfy")),
        ("zapster", None) => Ok(zapster()),
        (_, None) => Ok(ProviderConfig {
            throttled_body: text(r#"{"error":{"code":"rate_limited","message":"{message}"}}"#),
            ..Default::default()
        }),
    }
}

fn text(text: &str) -> Option<String> {
    Some(text.into())
}

fn zapster() -> ProviderConfig {
    ProviderConfig {
        base_url: text("https://api.zapsterapi.com"),
        limits: Some(vec![Limit::built_in(3, 1)]),
        throttled_body: text(r#"{"errors":[{"code":"rate_limited","messages":"{message}"}]}"#),
        send: Some(SendConfig {
            path: "/v1/wa/messages".into(),
            headers: [("x-instance-id".into(), "{instance}".into())].into(),
            text_body: r#"{"recipient":"{to}","text":"{text}"}"#.into(),
            media_body: text(
                r#"{"recipient":"{to}","media":{"url":"{media_url}","caption":"{text}"}}"#,
            ),
            group: text("group:{id}"),
            reserved: vec!["instance_id".into()],
            ..Default::default()
        }),
        probe: Some(ProbeConfig {
            path: "/v1/wa/instances/{instance}".into(),
            ..Default::default()
        }),
        ..Default::default()
    }
}

fn wappfy(shape: BodyShape) -> ProviderConfig {
    let (to, body, person, others) = match shape {
        BodyShape::Reference => ("to", "body", "{id}", "chat_id"),
        BodyShape::Guide => ("chat_id", "text", "{id}@s.whatsapp.net", "to"),
    };
    let text_body = serde_json::json!({ to: "{to}", "type": "text", body: "{text}" });
    let media_body = serde_json::json!({
        to: "{to}", "type": "{media_type}", "media_url": "{media_url}", "caption": "{text}",
    });
    ProviderConfig {
        base_url: text("https://api.wappfy.io"),
        limits: Some(vec![Limit::built_in(100, 60)]),
        anonymous_limits: Some(vec![Limit::built_in(20, 60)]),
        auth_header: text("x-api-key"),
        throttled_body: text(
            r#"{"success":false,"error":{"code":"RATE_LIMIT_EXCEEDED","message":"{message}"}}"#,
        ),
        send: Some(SendConfig {
            path: "/api/instances/{instance}/messages/send".into(),
            text_body: text_body.to_string(),
            media_body: Some(media_body.to_string()),
            person: text(person),
            reserved: vec![others.into()],
            ..Default::default()
        }),
        probe: Some(ProbeConfig {
            path: "/api/instances".into(),
            not_connected: ["created", "starting", "scan_qr", "failed"].map(String::from).into(),
            ..Default::default()
        }),
        ..Default::default()
    }
}
