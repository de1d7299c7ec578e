//! A limit prints as text that reads back the same.
#![no_main]

use ritmo_core::Limit;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(limit) = text.parse::<Limit>() {
        assert!(limit.rate().is_finite() && limit.rate() > 0.0);
        assert_eq!(limit.to_string().parse(), Ok(limit));
    }
});
