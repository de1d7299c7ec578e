//! What an answer says about the limit, once absurd values are taken out.

use std::time::Duration;

use ritmo_core::{Limit, bounds, headers::Hints, provider::Plan};

/// No provider means a wait longer than this, so such a value is junk.
const LONGEST_BELIEVED: Duration = Duration::from_secs(86_400);
/// A longer wait is cut to this, unless a configured window is longer. If the provider meant it,
/// it says so again, at the price of one 429.
const LONGEST_OBEYED: Duration = Duration::from_secs(15 * 60);
/// `Reset` and `Date` are each rounded to whole seconds.
const ROUNDING: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Reading {
    pub throttled: bool,
    /// How long the provider asks everyone to wait.
    pub wait: Option<Duration>,
    /// The provider's limits. Empty means that it has one whose window we cannot tell.
    pub limits: Option<Vec<Limit>>,
    pub remaining: Option<Remaining>,
}

/// What the provider says is left of one limit.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Remaining {
    /// The limit in question, if we can tell which.
    pub limit: Option<Limit>,
    pub requests: u32,
    pub reset: Option<Duration>,
}

impl Reading {
    pub fn new(plan: &Plan, throttled: bool, hints: Hints) -> Self {
        let longest = plan.limits.iter().map(|limit| limit.window()).fold(LONGEST_OBEYED, Ord::max);
        let believed = |time: &Duration| *time <= LONGEST_BELIEVED.max(longest);

        let mut policies = hints.policies;
        policies.retain(|limit| believed(&limit.window()));
        policies.sort_by_key(|limit| (limit.window(), limit.requests()));
        policies.dedup_by_key(|limit| limit.window());
        policies.truncate(bounds::LIMITS);

        let reset = hints.reset.filter(believed);
        let known = if policies.is_empty() { &plan.limits } else { &policies };
        let limit = match hints.limit {
            Some(requests) => window_of(requests, reset, known),
            None => policies.first().copied().filter(|_| policies.len() == 1),
        };
        let reset = reset.map(|reset| limit.map_or(reset, |it| reset.min(it.window() + ROUNDING)));
        // On a 429, `Reset` says when room returns only if this limit is the one that ran out.
        let exhausted = throttled && hints.remaining.is_none_or(|remaining| remaining == 0);
        let wait = hints.retry_after.filter(believed).or(reset.filter(|_| exhausted));

        let remaining = hints.remaining.map(|remaining| {
            let most = limit.map_or(u32::MAX, Limit::requests);
            // With no window to check it against, a far reset is believed only a piece at a time.
            let piece = reset.map(|reset| if limit.is_some() { reset } else { reset.min(longest) });
            let share = piece
                .zip(reset)
                .map_or(1.0, |(piece, reset)| piece.div_duration_f64(reset).min(1.0));
            let requests = (remaining.min(most.into()) as f64 * share).ceil() as u32;
            Remaining { limit, requests, reset: piece }
        });
        let limits = if !policies.is_empty() {
            Some(policies)
        } else {
            hints.limit.filter(|requests| *requests > 0).map(|_| with_limit(plan, limit))
        };
        Self { throttled, wait: wait.map(|wait| wait.min(longest)), limits, remaining }
    }
}

/// Finds the window of a bare request count: the known limit with that count, or else the shortest
/// one that `reset` fits into.
fn window_of(requests: u64, reset: Option<Duration>, known: &[Limit]) -> Option<Limit> {
    let fits = |limit: &&Limit| reset.is_none_or(|reset| reset <= limit.window() + ROUNDING);
    let same = known.iter().find(|limit| u64::from(limit.requests()) == requests);
    Limit::new(requests, same.or_else(|| known.iter().find(fits))?.window()).ok()
}

/// The plan's limits with one of them replaced. A cap is left out, as it binds anyway.
fn with_limit(plan: &Plan, told: Option<Limit>) -> Vec<Limit> {
    let Some(told) = told else { return Vec::new() };
    let kept = |limit: &Limit| {
        if limit.window() == told.window() { Some(told) } else { (!plan.capped).then_some(*limit) }
    };
    plan.limits.iter().filter_map(kept).collect()
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;
    use ritmo_core::{Providers, headers};

    fn reading(provider: &str, status: u16, lines: &[(&str, &str)]) -> Reading {
        let providers = Providers::new(Default::default()).unwrap();
        let hints = headers::read(lines.iter().copied(), SystemTime::now());
        Reading::new(&providers.get(provider).unwrap().plan, status == 429, hints)
    }

    #[test]
    fn a_bare_limit_takes_the_window_that_its_reset_fits() {
        let lines = [("x-ratelimit-limit", "200"), ("x-ratelimit-reset", "45")];
        assert_eq!(reading("wappfy", 200, &lines).limits, Some(vec!["200/1m".parse().unwrap()]));
        assert_eq!(reading("zapster", 200, &lines).limits, Some(vec![]));
    }

    #[test]
    fn retry_after_outranks_reset() {
        let lines = [("x-ratelimit-reset", "45"), ("retry-after", "7")];
        assert_eq!(reading("wappfy", 429, &lines).wait, Some(Duration::from_secs(7)));
        assert_eq!(reading("wappfy", 429, &lines[..1]).wait, Some(Duration::from_secs(45)));
        assert_eq!(reading("wappfy", 200, &lines[..1]).wait, None);
    }

    #[test]
    fn a_long_wait_is_cut_and_an_absurd_one_ignored() {
        assert_eq!(reading("zapster", 429, &[("retry-after", "7200")]).wait, Some(LONGEST_OBEYED));
        assert_eq!(reading("zapster", 429, &[("retry-after", "94608000")]).wait, None);
    }

    #[test]
    fn a_limit_of_zero_teaches_nothing() {
        assert_eq!(reading("zapster", 200, &[("ratelimit-limit", "0")]), Reading::default());
    }
}
