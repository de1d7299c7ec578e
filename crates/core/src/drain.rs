//! How long a backlog takes under a budget.

use ritmo_proto::{BudgetStatus, LimitStatus};

/// The seconds until the last of `queued` messages has gone.
///
/// The shortest limit sets `seconds_per_message`. A longer one, such as 1000/1d, matters only for
/// the whole windows that the backlog overflows.
pub fn seconds(budget: &BudgetStatus, queued: u64, seconds_per_message: f64) -> f64 {
    let Some(after_first) = queued.checked_sub(1) else { return 0.0 };
    let overflow = |limit: &LimitStatus| {
        (after_first.saturating_add(limit.used.into()) / own(limit)) as f64 * limit.window_seconds
    };
    let paced = queued as f64 * seconds_per_message;
    budget.throttled_seconds + budget.limits.iter().skip(1).map(overflow).fold(paced, f64::max)
}

/// The time between requests that a limit allows in the long run.
pub fn seconds_per_request(limit: &LimitStatus) -> f64 {
    limit.window_seconds / own(limit) as f64
}

/// The slots of a window that Ritmo may use.
pub fn own(limit: &LimitStatus) -> u64 {
    limit.requests.saturating_sub(limit.yielded).max(1).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_limit_counts_once_the_backlog_overflows_what_is_left_of_it() {
        let second = LimitStatus { requests: 2, window_seconds: 1.0, ..Default::default() };
        let day = LimitStatus {
            requests: 100,
            window_seconds: 86_400.0,
            used: 30,
            yielded: 10,
            ..second
        };
        let limits = vec![second, day];
        let budget = BudgetStatus { limits, throttled_seconds: 5.0, ..Default::default() };
        let expected = [0.0, 35.0, 86_405.0, 172_805.0];
        assert_eq!([0, 60, 61, 151].map(|queued| seconds(&budget, queued, 0.5)), expected);
    }
}
