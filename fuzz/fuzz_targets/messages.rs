//! A message, one field to a line. What the CLI accepts, a coordinator accepts unchanged.
#![no_main]

use std::sync::LazyLock;

use ritmo_core::message;
use ritmo_files::Country;
use ritmo_proto::Message;

static BRAZIL: LazyLock<Country> = LazyLock::new(|| "BR".parse().unwrap());

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut lines = text.lines();
    let mut field = || lines.next().unwrap_or_default().to_owned();
    let mut message = Message {
        to: field(),
        text: field(),
        media_url: field(),
        extra_json: field(),
        not_before: ritmo_files::time(&field()).ok(),
        ..Message::default()
    };
    for country in [None, Some(&*BRAZIL)] {
        if let Ok(plain) = ritmo_files::recipient(&message.to, country) {
            assert_eq!(message::recipient(&plain), Ok(plain));
        }
    }
    let written = message.to.clone();
    if message::normalize(&mut message).is_ok() {
        assert!(message.to.bytes().all(|byte| byte.is_ascii_graphic()));
        assert_eq!(message::identity_of_written(&written), message::identity(&message.to));
        let mut again = message.clone();
        assert!(message::normalize(&mut again).is_ok() && again == message);
    }
});
