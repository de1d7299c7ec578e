//! The law: what a provider's answers teach about its rate limit.
//!
//! A provider counts a request when it arrives, which Ritmo never sees. The law takes each
//! [`Report`], and advises the ledger in Redis on when that request's slot is free ([`Advice`]) and
//! on the limits and spacing to grant by ([`Terms`]). `docs/pacing.md` describes it for users.
//!
//! It has no I/O and no clock. Times are milliseconds on the ledger's clock, and come as arguments.

mod counting;
mod freshness;
mod latency;
mod limiter;
mod limits;
mod promptness;
mod reading;
mod refusals;
mod sharing;
mod terms;
#[cfg(test)]
mod tests;
mod tuning;

use counting::Counting;
pub use freshness::Freshness;
use freshness::Holders;
use latency::{Latencies, Usual};
use limiter::{Limiter, Position};
use limits::KnownLimits;
pub use limits::Quota;
use promptness::Promptness;
pub use reading::{Reading, Remaining};
use refusals::{Blame, Refusals};
use ritmo_core::{Orders, Stamp, provider::Plan};
use serde::{Deserialize, Serialize};
use sharing::Sharing;
pub use terms::{LimitInForce, Room, Terms};
pub use tuning::Tuning;

/// The first byte of a stored law. A law of another version is not read, and is learned anew.
const VERSION: u8 = 1;

/// What does not change between the answers of a budget.
#[derive(Debug, Clone, Copy)]
pub struct Rules<'a> {
    pub plan: &'a Plan,
    pub tuning: &'a Tuning,
}

/// What became of a permit.
#[derive(Debug, Clone, PartialEq)]
pub enum End {
    Unused,
    NoAnswer,
    Answered(Reading),
}

#[derive(Debug, Clone, Copy)]
pub struct Report<'a> {
    pub permit: Stamp,
    pub end: &'a End,
    /// When the request was written, if the holder knows.
    pub written: Option<f64>,
    /// When the answer came, or the holder gave up.
    pub ended: f64,
}

/// What the ledger should do about one report, whatever else it has heard.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Advice {
    /// By when the provider has counted the request. `None` if there was no request.
    pub counted_by: Option<f64>,
    /// No permit should be granted before this.
    pub pause_until: Option<f64>,
    /// Whether the [`Terms`] have changed, so that the ledger should hear of it at once.
    pub changes_terms: bool,
    /// The shortest window, for which the slot stays held. Zero if there was no answer.
    pub window: f64,
}

/// An answered request, as the parts of the law see it.
#[derive(Debug, Clone, Copy)]
struct Request {
    permit: Stamp,
    /// Its write, or else its grant.
    sent: f64,
    answered: f64,
    refused: bool,
    /// The budget's shortest window.
    window: f64,
}

impl Request {
    fn latency(&self) -> f64 {
        self.answered - self.sent
    }
}

/// All that one budget has learned.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Law {
    limits: KnownLimits,
    latencies: Latencies,
    counting: Counting,
    holders: Holders,
    promptness: Promptness,
    limiter: Limiter,
    sharing: Sharing,
    refusals: Refusals,
    /// The newest permit that was answered, and when it was granted. Older answers carry older news.
    newest: (u64, u64),
}

impl Law {
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes.strip_prefix(&[VERSION])?).ok()
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        out.push(VERSION);
        // Writing to a vector cannot fail.
        *out = postcard::to_extend(self, std::mem::take(out)).unwrap_or_default();
    }

    /// A law that starts out with limits that the provider's headers gave earlier.
    pub fn knowing(limits: &[ritmo_core::Limit], now: f64) -> Self {
        let mut law = Self::default();
        law.limits.learn(limits, now);
        law
    }

    /// Takes an operator's cap, unless it knows a newer one. Returns whether that needs storing.
    pub fn obey(&mut self, orders: &Orders) -> bool {
        self.limits.obey(orders)
    }

    pub fn learn(&mut self, rules: Rules, report: &Report) -> Advice {
        let Report { permit, written, ended, .. } = *report;
        let granted = permit.granted as f64;
        let reading = match report.end {
            End::Answered(reading) => reading,
            End::NoAnswer => return Advice { counted_by: Some(ended), ..Advice::default() },
            End::Unused => {
                self.holders.note_unused(rules, ended - granted);
                return Advice::default();
            }
        };
        let is_newest = (permit.granted, permit.number) > (self.newest.1, self.newest.0);
        let (before, was_told) = (self.terms(rules, ended), self.limits.are_told(ended));
        let told = reading.limits.as_deref().filter(|_| is_newest);
        let limits_changed = told.is_some_and(|told| self.limits.learn(told, ended));
        if limits_changed {
            (self.limiter, self.sharing, self.refusals) = Default::default();
        }
        let terms = self.terms(rules, ended);
        let request = Request {
            permit,
            sent: written.unwrap_or(granted).min(ended),
            answered: ended,
            refused: reading.throttled,
            window: terms.window(),
        };

        let usual = self.latencies.summary(rules.tuning);
        let position = reading.remaining.and_then(|it| Position::of(&request, it, &terms));
        let arrival = self.limiter.judge(rules.tuning, &request, position, usual);
        let mut guard = self.counting.guard(rules.tuning) * request.window;
        if written.is_none() {
            guard = guard.max(self.holders.short_freshness(rules.tuning, request.window, guard));
        }
        let mut counted_by = self.counting.count(rules, &request, guard, usual, arrival);
        if let Some(usual) =
            usual.filter(|_| written.is_none() && self.promptness.is_lacking(ended))
        {
            counted_by = counted_by.max(ended - usual.fastest);
        }
        if !request.refused {
            // A refusal skips the provider's work, so it would pass for the fastest answer.
            self.latencies.record(request.latency());
            self.holders.note_answer(rules.tuning, &request, written.is_some());
        }

        let in_order = usual.is_none_or(|usual| !usual.is_slow(request.latency()));
        if let Some(usual) = usual.filter(|_| !in_order) {
            self.sharing.note_straggler(request.sent, ended - usual.fastest);
        }
        let was_shared = self.sharing.is_shared(ended);
        if is_newest {
            self.newest = (permit.number, permit.granted);
            if let Some(position) = position {
                let step = self.limiter.follow(&request, position, in_order, counted_by);
                self.sharing.observe(rules.tuning, &request, position, step, &self.limiter);
            } else if let Some(remaining) = reading.remaining {
                self.sharing.take_at_its_word(&request, remaining);
            }
        }
        let is_shared = self.sharing.is_shared(ended);
        if is_shared && !was_shared {
            // The 429s that led up to this were not our fault after all.
            self.counting.forgive();
            self.refusals.forgive();
        }

        let mut wait = reading.wait.map(millis);
        if !request.refused {
            self.refusals.note_success(rules.tuning, &request);
        } else {
            if self.refusals.begins_episode(&request, terms.gap) && !limits_changed && !is_shared {
                self.blame(rules.tuning, &request, written.is_some(), terms.limits[0].own, usual);
            }
            wait = Some(self.refusals.pause(&request, wait, terms.gap));
        }
        Advice {
            counted_by: Some(counted_by),
            pause_until: wait.map(|wait| ended + wait),
            // A limit that the provider has stated binds under a higher cap, even if it is the plan's.
            changes_terms: !self.terms(rules, ended).grants_like(&before)
                || was_told != self.limits.are_told(ended),
            window: request.window,
        }
    }

    /// Looks for the cause of a 429 that neither the headers nor another program explain.
    fn blame(
        &mut self,
        tuning: &Tuning,
        refused: &Request,
        is_timed: bool,
        own: u32,
        usual: Option<Usual>,
    ) {
        if !is_timed && self.promptness.takes_blame(tuning, refused) {
            self.counting.forgive();
            return self.refusals.forgive();
        }
        let is_told = self.limits.are_told(refused.answered);
        match self.refusals.blame(tuning, refused, own, is_told, &self.limiter) {
            Blame::Jitter => self.counting.blame(tuning, refused, usual),
            Blame::Gaps => self.promptness.clear(),
            Blame::LowerLimit => {
                self.counting.forgive();
                self.promptness.clear();
            }
        }
    }

    /// How long a permit granted now may be written, and when it counts if nothing is heard of it.
    pub fn freshness(&self, rules: Rules, window: f64, will_report: bool, now: f64) -> Freshness {
        let guard = self.counting.guard(rules.tuning) * window;
        let waits = self.counting.waits_for_answers(now) || self.promptness.is_lacking(now);
        self.holders.freshness(rules, (window, guard), waits, will_report, now)
    }
}

fn millis(duration: std::time::Duration) -> f64 {
    duration.as_secs_f64() * 1000.0
}
