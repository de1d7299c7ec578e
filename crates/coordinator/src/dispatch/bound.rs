//! The bound on an account's unanswered sends.
//!
//! When a provider hangs, each send that is unanswered becomes an `unknown` job and fills a place at
//! a worker. So an account may have only as many as it needs when the provider is well.

use std::time::Duration;

use ritmo_store::outbox::DOUBT_TO_HALT;

/// The latency that is assumed until an answer has come: that of a provider on another continent.
const FIRST_LATENCY: Duration = Duration::from_millis(250);
/// Permits and results come in clumps, by up to this much on a busy machine.
const CLUMPING: Duration = Duration::from_millis(50);
/// The mean latency is taken over this many answers, or over those of [`MEAN_OVER`] if they are more.
/// A few very slow answers hold many places, so the mean must span enough of them.
const MEAN_OF: f64 = 32.0;
const MEAN_OVER: Duration = Duration::from_secs(10);
/// On a slow limit, this many very slow answers can be outstanding without stopping the rest.
const SPARE: f64 = 3.0;

#[derive(Debug, Default)]
pub struct Bound {
    mean_seconds: f64,
    answers: f64,
}

impl Bound {
    /// `gap` is the time between the account's permits.
    pub fn note_answer(&mut self, latency: Duration, gap: Option<Duration>) {
        let span = gap.map_or(0.0, |gap| MEAN_OVER.div_duration_f64(gap));
        self.answers = (self.answers + 1.0).min(span.max(MEAN_OF));
        self.mean_seconds += (latency.as_secs_f64() - self.mean_seconds) / self.answers;
    }

    /// By Little's law the mean number in flight is the rate times the latency. Twice its root covers
    /// the swings around that. As `doubt` grows towards a halt, the bound shrinks to one.
    pub fn most(&self, gap: Duration, doubt: f64) -> usize {
        let latency =
            if self.answers > 0.0 { self.mean_seconds } else { FIRST_LATENCY.as_secs_f64() };
        let usual = (latency + CLUMPING.as_secs_f64()) / gap.as_secs_f64().max(1e-9);
        let trust = 1.0 - doubt / DOUBT_TO_HALT;
        (((usual + 2.0 * usual.sqrt() + SPARE) * trust) as usize).max(1)
    }
}
