//! What a coordinator knows of a ledger's clock.
//!
//! A step runs at some moment between its leaving and its reply, so each reply bounds the clock from
//! both sides, and the quickest replies bound it best.

use std::time::Duration;

use tokio::time::Instant;

use super::{duration, millis};

/// Two clocks may run apart by this share: the most at which NTP slews one.
const DRIFT: f64 = 0.0005;

#[derive(Debug, Clone, Copy)]
pub(super) struct LedgerClock {
    /// At this moment the ledger's clock read from `least` to `most`.
    at: Instant,
    least: f64,
    most: f64,
    /// How far each bound is moved towards the other when it is used.
    trust: f64,
}

impl LedgerClock {
    /// `tolerance` is the error that pacing can absorb. Within it the two ways are taken to be equally
    /// long, so that a far Redis costs no budget.
    pub fn after_reply(
        known: Option<Self>,
        read: f64,
        round_trip: Duration,
        now: Instant,
        tolerance: f64,
    ) -> Self {
        let (mut least, mut most) = (read, read + millis(round_trip));
        if let Some(known) = known {
            let elapsed = known.since(now);
            let (low, high) =
                (known.least + elapsed * (1.0 - DRIFT), known.most + elapsed * (1.0 + DRIFT));
            // If the two disagree, the clock has jumped or is another server's.
            if low <= most && least <= high {
                (least, most) = (least.max(low), most.min(high));
            }
        }
        Self { at: now, least, most, trust: tolerance.min((most - least) / 2.0) }
    }

    fn since(&self, moment: Instant) -> f64 {
        match moment.checked_duration_since(self.at) {
            Some(later) => millis(later),
            None => -millis(self.at - moment),
        }
    }

    /// The ledger's time at `moment`, or a little more.
    pub fn time_at(&self, moment: Instant) -> f64 {
        self.most - self.trust + self.since(moment)
    }

    /// A moment by which the ledger's clock has reached `time`. It is never before the last reply.
    pub fn not_before(&self, time: f64) -> Instant {
        self.at + duration(time - self.least - self.trust)
    }

    /// A moment at which the ledger's clock has not passed `time`. It is never before the last reply.
    pub fn not_after(&self, time: f64) -> Instant {
        self.at + duration(time - self.most + self.trust)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    #[test]
    fn a_stalled_reply_does_not_blur_the_clock_and_a_jump_resets_it() {
        let start = Instant::now();
        let quick = LedgerClock::after_reply(None, 5000.0, 2 * MS, start, 0.0);
        let stalled =
            LedgerClock::after_reply(Some(quick), 5200.0, 900 * MS, start + 1000 * MS, 0.0);
        assert_eq!(stalled.time_at(start + 1000 * MS).round(), 6003.0);
        assert_eq!((stalled.not_before(6100.0) - start).as_millis(), 1100);

        let jumped =
            LedgerClock::after_reply(Some(stalled), 90_000.0, 2 * MS, start + 1100 * MS, 0.0);
        assert_eq!(jumped.time_at(start + 1100 * MS), 90_002.0);
    }
}
