//! How a provider's budgets are told apart and paced.

use std::time::Duration;

use serde::Deserialize;

use crate::{Invalid, Limit};

/// When a request counts as having reached the provider.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Pacing {
    /// At its answer, or a guard after it was written, whichever is first.
    #[default]
    Guarded,
    /// Only at its answer.
    Strict,
}

/// What the provider counts requests by.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum BudgetPer {
    #[default]
    Token,
    /// Each instance of a token by itself.
    Instance,
}

/// A cap on the requests that await their answers.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct InFlight {
    /// 0 for no cap.
    pub most: u16,
    /// After this long a request has ended, whether or not it was reported.
    pub longest: Duration,
}

/// How the budgets of one provider are paced, or one kind of scope within them.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Plan {
    /// Where a budget starts. Never empty, and shortest window first.
    pub limits: Vec<Limit>,
    /// Whether the limits came from config, so that headers cannot raise them.
    pub capped: bool,
    /// How many permits may go without spacing.
    pub burst: u32,
    pub strict: bool,
    pub in_flight: InFlight,
    pub is_scope: bool,
}

impl Plan {
    /// A fault in the limits is blamed on `field`.
    pub fn new(field: &str, limits: Vec<Limit>, burst: u32) -> Result<Self, Invalid> {
        if limits.is_empty() {
            return Err(Invalid::new(field, r#"needs a limit, such as ["10/1s"]"#));
        }
        if burst == 0 {
            return Err(Invalid::new("burst", "must be at least 1"));
        }
        let limits = Limit::ordered(limits).map_err(|fault| Invalid::new(field, fault.problem))?;
        let in_flight = InFlight::default();
        Ok(Self { limits, capped: false, burst, strict: false, in_flight, is_scope: false })
    }
}
