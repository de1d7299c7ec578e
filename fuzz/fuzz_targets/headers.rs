//! Rate-limit headers, one `name: value` to a line.
#![no_main]

use std::time::{Duration, UNIX_EPOCH};

use ritmo_core::{Limit, headers};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let now = UNIX_EPOCH + Duration::from_secs(1_800_000_000);
    let all = || text.lines().filter_map(|line| line.split_once(':'));
    let hints = headers::read(all(), now);
    assert_eq!(Limit::ordered(hints.policies.clone()).as_ref(), Ok(&hints.policies));
    // A report carries only the headers that are read, so no other may matter.
    assert_eq!(headers::read(all().filter(|(name, _)| headers::is_read(name)), now), hints);
});
