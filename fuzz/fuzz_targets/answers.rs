//! A provider's answer, as a status and then a body. At a built-in provider only a 2xx is sent.
#![no_main]

use std::sync::LazyLock;

use http::HeaderMap;
use ritmo_core::{
    Providers,
    outcome::{self, HttpAnswer},
    provider::{Instance, ProviderConfig},
};
use ritmo_proto::Outcome;

static INSTANCES: LazyLock<Vec<Instance>> = LazyLock::new(|| {
    let base_url = Some("http://127.0.0.1:9".into());
    let config = ProviderConfig { base_url, ..Default::default() };
    let built_in = Providers::new(Default::default()).unwrap();
    let all = built_in.iter().map(|provider| (provider.name.clone(), config.clone())).collect();
    let providers = Providers::new(all).unwrap();
    providers.iter().map(|provider| Instance::new(provider, "phone").unwrap()).collect()
});

libfuzzer_sys::fuzz_target!(|answer: &[u8]| {
    let Some((status, body)) = answer.split_at_checked(3) else { return };
    let Ok(status) = http::StatusCode::from_bytes(status) else { return };
    let answer = HttpAnswer { status: status.as_u16(), headers: &HeaderMap::new(), body };
    for instance in &*INSTANCES {
        let send = instance.provider().answers.read(answer);
        let probe = outcome::of_probe(instance, answer);
        assert_eq!(send.outcome == Outcome::Sent, status.is_success());
        assert!(probe.outcome != Outcome::Sent || status.is_success());
        // These reach logs and terminals.
        for kept in [send.code, send.message_id, probe.code] {
            assert!(kept.bytes().all(|byte| byte.is_ascii_graphic()), "{kept:?}");
        }
    }
});
