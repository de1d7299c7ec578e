//! How long a permit may be written, and when it counts if nothing is heard of it.
//!
//! A permit is never fresh for longer than it is counted. While its slot waits for a report that
//! says when it was written, a late write does no harm, and it stays fresh for long. Otherwise it is
//! counted from its grant, and must be written promptly.

use ritmo_core::provider::SCOPE_HELD_FOR;
use serde::{Deserialize, Serialize};

use crate::{Request, Rules, Tuning, millis};

/// In strict pacing a silent holder's slot waits this long, which outlasts any common HTTP timeout.
const STRICT_PATIENCE: f64 = 120_000.0;

/// Both count from the grant, in milliseconds.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Freshness {
    /// The request must be written within this.
    pub fresh: f64,
    /// Unless a report says otherwise, it is counted after this.
    pub patience: f64,
}

/// What is known of the holders of a budget's permits.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Holders {
    /// Until then, some reports come without the time of their write.
    untimed_until: Option<f64>,
    /// How long holders have lately needed, going by permits that went stale on them.
    lag: f32,
}

impl Holders {
    pub fn note_answer(&mut self, tuning: &Tuning, request: &Request, is_timed: bool) {
        if !is_timed {
            self.untimed_until = Some(request.answered + tuning.memory * request.window);
        }
        self.lag *= 1.0 - 1.0 / tuning.lag_fades_in as f32;
    }

    /// A permit came back unused at this age. If holders are too far away or too busy for a short
    /// freshness, it grows until they can use their permits.
    pub fn note_unused(&mut self, Rules { tuning, .. }: Rules, age: f64) {
        if age >= tuning.least_fresh {
            let doubled = 2.0 * f64::from(self.lag).max(tuning.least_fresh);
            self.lag = self.lag.max(doubled.min(2.0 * age).min(tuning.most_fresh) as f32);
        }
    }

    /// How long a permit that is counted from its grant stays fresh.
    pub fn short_freshness(&self, tuning: &Tuning, window: f64, guard: f64) -> f64 {
        guard
            .max(f64::from(self.lag).min(window / 2.0))
            .max(tuning.least_fresh)
            .min(tuning.most_fresh)
    }

    pub fn freshness(
        &self,
        Rules { plan, tuning }: Rules,
        (window, guard): (f64, f64),
        waits_for_answers: bool,
        will_report: bool,
        now: f64,
    ) -> Freshness {
        let within = |time: f64| time.max(tuning.least_fresh).min(tuning.most_fresh);
        let (long, short) = (within(window / 2.0), self.short_freshness(tuning, window, guard));
        let (fresh, patience) = match () {
            // Nothing will correct it, so it gets a second guard's worth of time to be written.
            () if !will_report => (within(2.0 * guard), within(2.0 * guard)),
            () if plan.strict => (long, STRICT_PATIENCE),
            () if !waits_for_answers => (short, short.max(guard)),
            () if self.untimed_until.is_some_and(|until| now < until) => (short, tuning.patience),
            () => (long, tuning.patience),
        };
        // A scope's permit is held while its request waits for the budget's.
        let held = if plan.is_scope { millis(SCOPE_HELD_FOR) } else { 0.0 };
        Freshness { fresh: held + fresh, patience: held + patience }
    }
}
