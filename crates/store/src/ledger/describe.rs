//! Describes a ledger, and makes an operator's orders bind in it.

use std::time::Duration;

use ritmo_core::{BudgetId, Orders};
use ritmo_law::{LimitInForce, Rules};
use ritmo_proto::{BudgetStatus, LimitStatus};
use tokio::time::{Instant, sleep};

use super::{Distance, LedgerCopy, StepCall, duration};
use crate::{Store, StoreError};

/// A new cap is stored with the law, so it may have to wait for a gap between other coordinators'
/// steps, or for its slot to finish moving. They hear of the cap too, so this is ample.
const MOST_TRIES: u32 = 100;
const WHILE_MOVING: Duration = Duration::from_millis(50);

impl Store {
    /// A budget's status, and the least time between its permits. Once this returns, `orders` or
    /// newer ones bind every coordinator.
    pub async fn describe(
        &self,
        id: &BudgetId,
        rules: Rules<'_>,
        orders: &Orders,
    ) -> Result<(BudgetStatus, Duration), StoreError> {
        let mut copy = LedgerCopy::default();
        for _ in 0..MOST_TRIES {
            let mut call = StepCall::new(0, Distance::default(), Instant::now());
            copy.add_step(&mut call, id, orders, rules, None);
            let mut replies = self.step(&call).await;
            let reply = match copy.take_reply(&call, &mut replies, rules, Instant::now()) {
                Err(StoreError::Moving) => {
                    sleep(WHILE_MOVING).await;
                    continue;
                }
                reply => reply?.0,
            };
            if copy.obey(orders) {
                continue;
            }
            let (description, uses) = reply.description.ok_or_else(StoreError::malformed)?;
            let terms = copy.terms(rules, Instant::now());
            let status = |limit: &LimitInForce| {
                let (requests, window) = (limit.quota.requests, limit.quota.window);
                // A window that the ledger has yet to hear of will inherit from the longest.
                let used = uses.iter().find(|it| it.window == window).or(uses.last());
                LimitStatus {
                    requests,
                    window_seconds: f64::from(window) / 1000.0,
                    source: limit.source.into(),
                    used: used.map_or(0, |it| it.used as u32),
                    yielded: requests.saturating_sub(limit.own),
                }
            };
            let status = BudgetStatus {
                id: id.to_string(),
                paused: description.paused == 1,
                throttled_seconds: f64::from(description.throttled) / 1000.0,
                limits: terms.limits.iter().map(status).collect(),
                history: None,
            };
            return Ok((status, duration(terms.gap)));
        }
        Err(StoreError::unavailable("the budget is too busy or is being moved; try again"))
    }
}
