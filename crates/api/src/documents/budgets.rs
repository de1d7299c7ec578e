//! Budgets, and an operator's orders for them.

use std::time::Duration;

use ritmo_core::Limit;
use ritmo_proto::{BudgetStatus, BudgetTraffic, History, HistoryPoint, LimitStatus};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::values::{LimitSourceWord, Moment};

/// How a budget is doing.
#[derive(Serialize, ToSchema)]
#[schema(as = Budget)]
pub struct BudgetDocument {
    /// The provider, and the budget's name or the start of its token's SHA-256.
    id: String,
    /// Shortest window first.
    limits: Vec<LimitDocument>,
    /// An operator has paused it.
    paused: bool,
    /// What is left of a pause that the provider caused.
    throttled_seconds: f64,
    /// Only in a status that asks for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    history: Option<HistoryDocument>,
}

impl From<&BudgetStatus> for BudgetDocument {
    fn from(budget: &BudgetStatus) -> Self {
        Self {
            id: budget.id.clone(),
            limits: budget.limits.iter().map(LimitDocument::from).collect(),
            paused: budget.paused,
            throttled_seconds: budget.throttled_seconds,
            history: budget.history.as_ref().map(HistoryDocument::from),
        }
    }
}

/// A budget's last five minutes, on all coordinators together.
#[derive(Serialize, ToSchema)]
#[schema(as = History)]
struct HistoryDocument {
    /// When the last point ends, which is a few seconds ago.
    ends_at: Option<Moment>,
    /// The length of each point.
    step_seconds: f64,
    /// Oldest first, with none left out.
    points: Vec<PointDocument>,
}

/// What a budget did for a few seconds.
#[derive(Serialize, ToSchema)]
#[schema(as = HistoryPoint)]
struct PointDocument {
    permits_per_second: f64,
    /// Answers that throttled, such as a 429.
    throttled: u32,
    /// Requests were seen waiting out a pause that the provider caused.
    throttled_wait: bool,
    /// An operator had paused it.
    paused: bool,
}

impl From<&History> for HistoryDocument {
    fn from(history: &History) -> Self {
        let point = |&HistoryPoint { permits_per_second, throttled, throttled_wait, paused }| {
            PointDocument { permits_per_second, throttled, throttled_wait, paused }
        };
        Self {
            ends_at: history.ends_at.map(Moment),
            step_seconds: history.step_seconds,
            points: history.points.iter().map(point).collect(),
        }
    }
}

/// What a budget has been doing on all coordinators, as of a few seconds ago.
#[derive(Serialize, ToSchema)]
#[schema(as = BudgetTraffic)]
pub struct TrafficDocument {
    budget: Option<BudgetDocument>,
    /// Up to 10 accounts that spend it. A token that only the proxy sees has none.
    accounts: Vec<String>,
    /// Over 10 seconds.
    permits_per_second: f64,
    /// Permits granted in the last minute.
    permits: u64,
    /// Answers that throttled, such as a 429, in the last minute.
    throttled: u64,
    /// Asks that got no permit in the last minute.
    refused: u64,
    /// Callers that wait for a permit.
    waiters: u64,
}

impl From<&BudgetTraffic> for TrafficDocument {
    fn from(traffic: &BudgetTraffic) -> Self {
        Self {
            budget: traffic.budget.as_ref().map(BudgetDocument::from),
            accounts: traffic.accounts.clone(),
            permits_per_second: traffic.permits_per_second,
            permits: traffic.permits,
            throttled: traffic.throttled,
            refused: traffic.refused,
            waiters: traffic.waiters,
        }
    }
}

/// One limit of a budget.
#[derive(Serialize, ToSchema)]
#[schema(as = Limit)]
pub struct LimitDocument {
    /// Such as `3/1s`.
    limit: String,
    requests: u32,
    window_seconds: f64,
    source: LimitSourceWord,
    /// Slots that are held now.
    used: u32,
    /// Slots that Ritmo leaves alone, for another program or after repeated 429s.
    yielded: u32,
}

impl From<&LimitStatus> for LimitDocument {
    fn from(status: &LimitStatus) -> Self {
        Self {
            limit: limit(status),
            requests: status.requests,
            window_seconds: status.window_seconds,
            source: LimitSourceWord(status.source()),
            used: status.used,
            yielded: status.yielded,
        }
    }
}

/// `3/1s`.
pub fn limit(limit: &LimitStatus) -> String {
    let window = Duration::from_millis((limit.window_seconds * 1e3).round() as u64);
    match Limit::new(limit.requests.into(), window) {
        Ok(limit) => limit.to_string(),
        Err(_) => format!("{}/{}s", limit.requests, limit.window_seconds),
    }
}

/// An operator's cap.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewCap {
    /// Up to four. A lower limit from the provider still binds. An empty list clears the cap.
    #[schema(max_items = 4, examples(json!(["5/1s", "1000/1h"])))]
    pub limits: Vec<String>,
}

/// The answer to a pause, a resume or a cap.
#[derive(Serialize, ToSchema)]
pub struct Ordered {
    /// The budget afterwards.
    budget: BudgetDocument,
}

impl From<&BudgetStatus> for Ordered {
    fn from(budget: &BudgetStatus) -> Self {
        Self { budget: budget.into() }
    }
}

/// The end of all holds.
#[derive(Serialize, ToSchema)]
pub struct Released {
    /// The accounts that were held.
    pub accounts: Vec<String>,
}
