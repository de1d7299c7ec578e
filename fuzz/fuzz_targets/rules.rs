//! A provider's table, a line of `---`, and an answer as a status and then a body. The shortcuts
//! that the proxy and the coordinator take must agree with reading the whole answer. The body is
//! also read as a webhook and as a caller's request, by that table's receipts and scopes.
#![no_main]

use http::HeaderMap;
use ritmo_core::{Providers, bounds, outcome::HttpAnswer};
use ritmo_proto::Outcome;

libfuzzer_sys::fuzz_target!(|input: &str| {
    let Some((table, answer)) = input.split_once("\n---\n") else { return };
    let Some((Ok(status), body)) = answer.split_at_checked(3).map(|it| (it.0.parse(), it.1)) else {
        return;
    };
    let Ok(config) = toml::from_str(table) else { return };
    let Ok(providers) = Providers::new([("acme".into(), config)].into()) else { return };
    let (provider, headers) = (providers.get("acme").unwrap(), &HeaderMap::new());
    let read = |body| provider.answers.read(HttpAnswer { status, headers, body });
    let (whole, bare) = (read(body.as_bytes()), read(b""));
    assert!(provider.answers.may_steer(status) || whole.outcome != Outcome::Throttled);
    assert!(provider.answers.needs_body(status) || whole.outcome == bare.outcome);
    assert!(provider.answers.needs_body(status) || whole.wait == bare.wait);
    for kept in [whole.code, whole.message_id] {
        assert!(kept.bytes().all(|byte| byte.is_ascii_graphic()), "{kept:?}");
    }
    assert!(provider.answers.may_steer(status) || whole.scope.is_empty());
    provider.token(body, headers);
    let json = serde_json::from_str(body).unwrap_or_default();
    for receipt in provider.receipts(&json) {
        assert!(receipt.message_id.len() <= bounds::KEY_BYTES);
    }
    for scope in &provider.scopes {
        provider.scope_key(scope, (body, headers, &json)).map(|key| scope.id(&key));
    }
});
