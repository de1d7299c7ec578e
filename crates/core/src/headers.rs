//! Reads the rate-limit headers of an answer.

use std::time::{Duration, SystemTime};

use crate::Limit;

/// What an answer's headers say. Durations count from the answer. Malformed values are left out.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Hints {
    pub retry_after: Option<Duration>,
    /// The request count of the limit that `remaining` and `reset` speak of.
    pub limit: Option<u64>,
    pub remaining: Option<u64>,
    pub reset: Option<Duration>,
    /// The limits that came with a window.
    pub policies: Vec<Limit>,
}

/// Reads the headers. `now` stands in for a missing `Date`.
pub fn read<'a>(_: impl IntoIterator<Item = (&'a str, &'a str)>, _now: SystemTime) -> Hints {
    Hints::default()
}

/// Whether [`read`] looks at this header, given in any letter case.
pub fn is_read(_name: &str) -> bool {
    true
}
