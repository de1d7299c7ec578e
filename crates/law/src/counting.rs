//! When a request was counted.
//!
//! It arrived at some moment between its write and its answer. Usually it is taken to have arrived
//! within a *guard* of its write. A slow answer may mean that it was held up on its way, or only that
//! the provider had more work with it. Which of the two it means here is learned from what follows:
//! the *bar* for suspicion rises with each slow answer, and falls when a 429 or a header shows that
//! one was late.

use serde::{Deserialize, Serialize};

use crate::{Request, Rules, Tuning, latency::Usual, limiter::Arrival};

/// A late request is in the way of the one that takes its slot, a window later, and of few after that.
const WINDOWS_OF_DOUBT: f64 = 1.5;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Counting {
    /// What 429s have added to the guard, as a share of the window.
    added_guard: f32,
    /// The logarithm of the factor by which the bar has moved.
    bar_shift: f32,
    /// When the latest answer came, and the latest that ended a window of silence.
    last_answered: f64,
    silence_ended: f64,
    /// The slowest recent answer that was given the benefit of the doubt.
    doubted: Option<Noted>,
    /// Slots do not wait for answers while most take over half a window, nor until this time after
    /// one took a whole window for no fault of the network.
    are_most_slow: bool,
    impatient_until: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Noted {
    sent: f64,
    latency: f32,
}

impl Noted {
    fn of(request: &Request) -> Self {
        Self { sent: request.sent, latency: request.latency() as f32 }
    }
}

impl Counting {
    /// As a share of the window.
    pub fn guard(&self, tuning: &Tuning) -> f64 {
        tuning.guard + self.added_guard()
    }

    pub fn added_guard(&self) -> f64 {
        self.added_guard.into()
    }

    pub fn waits_for_answers(&self, now: f64) -> bool {
        !self.are_most_slow && self.impatient_until.is_none_or(|until| until <= now)
    }

    /// The moment by which the provider has counted the request.
    pub fn count(
        &mut self,
        Rules { plan, tuning }: Rules,
        request: &Request,
        guard: f64,
        usual: Option<Usual>,
        arrival: Arrival,
    ) -> f64 {
        let Some(usual) = usual.filter(|_| !plan.strict) else { return request.answered };
        self.added_guard *= 1.0 - 1.0 / tuning.guard_fades_in as f32;
        // A 429 costs a whole window of requests, so what one has shown is weighed by windows.
        let weight =
            if self.bar_shift < 0.0 { 1.0 / request.permit.held.max(1) as f32 } else { 1.0 };
        self.bar_shift *= 1.0 - weight / tuning.bar_fades_in as f32;
        let (latency, slowness) = (request.latency(), usual.slowness(request.latency()));
        let latest = (request.answered - usual.fastest).max(request.sent);
        // The steadier the provider's work is beside the guard, the more of a delay is the network's.
        let telling = (tuning.lean * guard / usual.spread).powi(2).min(1.0);
        let leaning = (telling * (latency - usual.median - usual.spread)).clamp(0.0, guard);
        // A quick answer shortens the guard, but only by what even a freak one would have taken.
        let surely_by = request.answered - (usual.fastest - usual.spread).max(0.0);
        let guarded = surely_by.clamp(request.sent, request.sent + guard + leaning);

        let is_of_a_stall = self.is_of_a_stall(tuning, request, usual);
        let is_late = match arrival {
            _ if is_of_a_stall => true,
            Arrival::Harmless => false,
            Arrival::Late => {
                self.lower_bar(tuning, slowness);
                true
            }
            Arrival::Unknown if slowness > self.bar(tuning) => {
                self.bar_shift += weight * tuning.bar_growth.ln_1p() as f32;
                true
            }
            Arrival::Unknown => {
                let slower = |other: Noted| f64::from(other.latency) > latency;
                if usual.is_slow(latency) && !self.recently_doubted(request).is_some_and(slower) {
                    self.doubted = Some(Noted::of(request));
                }
                false
            }
        };
        self.are_most_slow = usual.median > request.window / 2.0;
        if latency > request.window && !is_of_a_stall {
            self.impatient_until = Some(request.answered + tuning.memory * request.window);
        }
        if is_late { latest } else { guarded }
    }

    /// Takes the blame for a 429: the guard was too short, or a slow answer was late after all.
    pub fn blame(&mut self, tuning: &Tuning, refused: &Request, usual: Option<Usual>) {
        let grown = (self.guard(tuning) * (1.0 + tuning.guard_growth)).min(tuning.most_guard);
        self.added_guard = (grown - tuning.guard).max(0.0) as f32;
        if let Some((doubted, usual)) = self.recently_doubted(refused).zip(usual) {
            self.lower_bar(tuning, usual.slowness(doubted.latency.into()));
        }
        (self.doubted, self.impatient_until) = (None, None);
    }

    /// Undoes what 429s taught, once something else has explained them.
    pub fn forgive(&mut self) {
        (self.added_guard, self.bar_shift) = (0.0, self.bar_shift.max(0.0));
    }

    fn bar(&self, tuning: &Tuning) -> f64 {
        tuning.bar * f64::from(self.bar_shift.exp())
    }

    /// Puts the bar one step under an answer that is known to have been late.
    fn lower_bar(&mut self, tuning: &Tuning, slowness: f64) {
        let bar = slowness.min(self.bar(tuning)) / (1.0 + tuning.bar_growth);
        self.bar_shift = (bar.max(tuning.least_bar) / tuning.bar).ln() as f32;
    }

    /// In a stall nothing is answered, until all that was sent arrives together. A request that was
    /// alone makes its own silence, which shows nothing.
    fn is_of_a_stall(&mut self, tuning: &Tuning, request: &Request, usual: Usual) -> bool {
        let Request { permit, sent, answered, window, .. } = *request;
        let is_slow = usual.slowness(request.latency()) > tuning.stall;
        if is_slow && answered - self.last_answered.max(sent) > window {
            self.silence_ended = answered;
        }
        self.last_answered = self.last_answered.max(answered);
        is_slow && permit.held > permit.cost && sent < self.silence_ended
    }

    fn recently_doubted(&self, request: &Request) -> Option<Noted> {
        self.doubted.filter(|it| request.sent < it.sent + WINDOWS_OF_DOUBT * request.window)
    }
}
