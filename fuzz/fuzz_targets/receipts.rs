//! A webhook's body, read as that of each provider. Whatever it holds, each receipt can be stored.
#![no_main]

use std::sync::LazyLock;

use ritmo_core::{Providers, bounds};
use ritmo_proto::ReceiptKind;

static PROVIDERS: LazyLock<Providers> =
    LazyLock::new(|| Providers::new(Default::default()).unwrap());

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let Ok(webhook) = serde_json::from_slice(body) else { return };
    for receipt in PROVIDERS.iter().flat_map(|provider| provider.receipts(&webhook)) {
        let is_of_the_instance =
            matches!(receipt.kind(), ReceiptKind::Connected | ReceiptKind::Disconnected);
        assert_ne!(receipt.kind(), ReceiptKind::Unspecified);
        assert_eq!(receipt.message_id.is_empty(), is_of_the_instance);
        assert!(receipt.message_id.len() <= bounds::KEY_BYTES);
        for time in [receipt.time, receipt.sent_at].into_iter().flatten() {
            assert!(time.seconds > 0 && (0..1_000_000_000).contains(&time.nanos), "{time:?}");
        }
    }
});
