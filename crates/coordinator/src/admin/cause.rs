//! Names what holds an account's jobs back, and how fast they really go.

use std::time::Duration;

use ritmo_core::drain;
use ritmo_proto::{BudgetStatus, Cause, LimitStatus};
use ritmo_store::outbox::Tally;

/// A rate is believed once it has been measured for this long.
const MEASURED_FOR: Duration = Duration::from_secs(2);
/// An account that gets this share of its limit is held back by the limit, whatever else is slow.
const FULL_USE: f64 = 0.8;
/// Below this share, with as much of the budget free, something else holds it back.
const LOW_USE: f64 = 0.5;

pub struct Situation<'a> {
    pub budget: &'a BudgetStatus,
    pub tally: &'a Tally,
    /// The time between messages that the limits allow.
    pub allowed_seconds: f64,
    pub has_worker: bool,
    pub has_redis_problem: bool,
}

impl Situation<'_> {
    /// The account is halted if no worker's token can send. A halt that only lacks a job for its trial is over.
    pub fn halt_reason(&self) -> Option<&str> {
        let Tally { offers, due, .. } = self.tally;
        let offer = offers.first().filter(|_| offers.iter().all(|offer| offer.halt.is_some()))?;
        offer.halt.as_deref().filter(|_| !offer.trial || *due != [0; 3])
    }

    /// The time that each message has been taking while others waited.
    pub fn measured_seconds(&self) -> Option<f64> {
        let (sent, span) = self.tally.sent_in_backlog;
        (span.0 >= MEASURED_FOR).then(|| span.0.as_secs_f64() / sent as f64)
    }

    pub fn cause(&self) -> Cause {
        let (budget, tally, counts) = (self.budget, self.tally, self.tally.counts());
        let is_claimable = tally.offers.iter().any(|offer| offer.rank.is_some());
        let obstacle = Cause::try_from(tally.obstacle).unwrap_or_default();
        let is_timed = tally.offers.iter().any(|offer| offer.wait.is_some());
        let sustained = budget.limits.iter().map(drain::seconds_per_request);
        let allowed_seconds = sustained.fold(self.allowed_seconds, f64::max);
        let use_ratio = self.measured_seconds().map_or(0.0, |it| allowed_seconds / it);
        let is_full = |it: &LimitStatus| u64::from(it.used) >= drain::own(it);
        let is_free = |it: &LimitStatus| f64::from(it.used) < LOW_USE * drain::own(it) as f64;
        // Within its first window, even a budget that is in full use has slots free.
        let window = budget.limits.first().map_or(0.0, |limit| limit.window_seconds);
        let has_waited = tally.oldest_wait.0.as_secs_f64() > window + MEASURED_FOR.as_secs_f64();
        let is_slow = has_waited && use_ratio < LOW_USE;
        let leaves_budget = is_slow && budget.limits.iter().all(is_free);
        match () {
            () if tally.held => Cause::Held,
            () if budget.paused => Cause::Paused,
            () if !self.has_worker => Cause::NoWorker,
            () if self.halt_reason().is_some() => Cause::Halted,
            () if budget.throttled_seconds > 0.0 => Cause::Throttled,
            () if counts.queued == 0 => Cause::Unspecified,
            () if self.has_redis_problem => Cause::Redis,
            () if !is_claimable && (counts.sending == 0 || is_timed) => Cause::Scheduled,
            () if use_ratio >= FULL_USE => Cause::Budget,
            () if obstacle != Cause::Unspecified => obstacle,
            // Each waits behind an earlier message to the same person.
            () if is_slow && !is_claimable && !budget.limits.iter().any(is_full) => {
                Cause::Unanswered
            }
            // With no rate to go by, the account may have been resumed a moment ago.
            () if leaves_budget && self.measured_seconds().is_some() => Cause::Redis,
            () => Cause::Budget,
        }
    }
}

#[cfg(test)]
mod tests {
    use ritmo_store::outbox::{Millis, Offer, Rank};

    use super::*;

    /// A backlog of a minute at 80/1s, of which `sent` went in the last ten seconds.
    fn cause(sent: u64, used: u32, obstacle: Cause, rank: Option<Rank>) -> Cause {
        let limit = LimitStatus { requests: 80, window_seconds: 1.0, used, ..Default::default() };
        let tally = Tally {
            states: [500, 1, 0, 0, 0, 0, 0],
            oldest_wait: Millis(Duration::from_secs(60)),
            sent_in_backlog: (sent, Millis(Duration::from_secs(10))),
            offers: vec![Offer { rank, ..Offer::default() }],
            obstacle: obstacle.into(),
            ..Tally::default()
        };
        let budget = &BudgetStatus { limits: vec![limit], ..Default::default() };
        let (has_worker, has_redis_problem) = (true, false);
        Situation {
            budget,
            tally: &tally,
            allowed_seconds: 1.0 / 80.0,
            has_worker,
            has_redis_problem,
        }
        .cause()
    }

    #[test]
    fn the_budget_is_blamed_only_when_it_is_in_use() {
        let (none, jobs) = (Cause::Unspecified, Some(Rank(1)));
        assert_eq!(cause(780, 80, none, jobs), Cause::Budget);
        assert_eq!(cause(780, 80, Cause::WorkersFull, jobs), Cause::Budget);
        assert_eq!(cause(80, 80, none, jobs), Cause::Budget, "the proxy takes the rest");
        assert_eq!(cause(80, 8, none, jobs), Cause::Redis);
        assert_eq!(cause(80, 8, Cause::WorkersFull, jobs), Cause::WorkersFull);
        assert_eq!(cause(1, 80, Cause::Unanswered, jobs), Cause::Unanswered);
        assert_eq!(cause(10, 1, none, None), Cause::Unanswered);
    }
}
