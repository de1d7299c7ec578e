//! A provider's answer, as a status and then a body. Whatever the body, only a 2xx is sent.
#![no_main]

use std::sync::LazyLock;

use http::HeaderMap;
use ritmo_core::{Providers, outcome, provider::Instance};
use ritmo_proto::Outcome;

static INSTANCES: LazyLock<Vec<Instance>> = LazyLock::new(|| {
    let providers = Providers::new(Default::default()).unwrap();
    providers.iter().map(|provider| Instance::new(provider, "phone").unwrap()).collect()
});

libfuzzer_sys::fuzz_target!(|answer: &[u8]| {
    let Some((status, body)) = answer.split_at_checked(3) else { return };
    let Ok(status) = http::StatusCode::from_bytes(status) else { return };
    for instance in &*INSTANCES {
        let send = outcome::of_send(instance, status.as_u16(), &HeaderMap::new(), body);
        let probe = outcome::of_probe(instance, status.as_u16(), &HeaderMap::new(), body);
        assert_eq!(send.outcome == Outcome::Sent, status.is_success());
        assert!(probe.outcome != Outcome::Sent || status.is_success());
        // These reach logs and terminals.
        for kept in [send.code, send.message_id, probe.code] {
            assert!(kept.bytes().all(|byte| byte.is_ascii_graphic()), "{kept:?}");
        }
    }
});
