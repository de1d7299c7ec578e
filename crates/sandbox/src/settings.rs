//! How the sandbox behaves.

use std::{str::FromStr, time::Duration};

use ritmo_core::Limit;
use serde::Deserialize;

use crate::{Dialect, ReceiptAddress};

#[derive(Debug, Clone)]
pub struct Settings {
    /// Plays this provider on every path, rather than choosing by the path.
    pub only: Option<Dialect>,
    /// The limit of each token, or on Meta of each number. Without one, each provider's own.
    pub limit: Option<Limit>,
    /// Replaces the limit that Meta and Telegram have for each chat.
    pub chat_limit: Option<Limit>,
    /// The way to the provider: it passes before a request is counted.
    pub transit: Delay,
    /// From counting a request to answering it.
    pub latency: Delay,
    /// Whether answers carry rate-limit headers.
    pub headers: bool,
    /// What `#slow` adds to the latency.
    pub slow: Duration,
    /// About how much memory the log may take before it forgets its oldest arrivals.
    pub log_bytes: usize,
    /// Where it posts the provider's webhooks.
    pub receipts: Vec<ReceiptAddress>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            only: None,
            limit: None,
            chat_limit: None,
            transit: Delay::default(),
            latency: Delay::default(),
            headers: true,
            slow: Duration::from_secs(3),
            log_bytes: 256 << 20,
            receipts: Vec::new(),
        }
    }
}

/// A delay drawn evenly from a range, written `20ms` or `100ms..300ms`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Delay {
    least: Duration,
    spread: Duration,
}

impl Delay {
    pub fn fixed(delay: Duration) -> Self {
        Self::between(delay, delay)
    }

    pub fn between(one: Duration, other: Duration) -> Self {
        Self { least: one.min(other), spread: one.abs_diff(other) }
    }

    pub(crate) fn draw(self) -> Duration {
        self.least.saturating_add(self.spread.mul_f64(fastrand::f64()))
    }
}

impl FromStr for Delay {
    type Err = humantime::DurationError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (least, most) = text.split_once("..").unwrap_or((text, text));
        Ok(Self::between(humantime::parse_duration(least)?, humantime::parse_duration(most)?))
    }
}

impl TryFrom<String> for Delay {
    type Error = humantime::DurationError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}
