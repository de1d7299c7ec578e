//! Another program that spends the same token, and the room to leave it.
//!
//! It shows in two ways: the provider's count rises by more than we sent, or it is above the number
//! of slots that we held. Our own requests look the same when they swap places, so swaps cancel each
//! other, and a slow answer takes back the signs that it may have caused.

use serde::{Deserialize, Serialize};

use crate::{
    Remaining, Request, Room, Tuning,
    limiter::{Limiter, Move, Position},
    millis,
};

/// `Reset` is rounded up to whole seconds, so one this near says nothing.
const NEAREST_RESET: f64 = 1500.0;
/// Over a long window, another program is forgotten after two windows, or else after this.
const LONGEST_MEMORY: f64 = 120_000.0;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sharing {
    /// Counted requests that were not ours, and the time watched for them. Both fade.
    others: f32,
    watched: f32,
    /// Signs of others before this time may be a straggler of ours.
    calm_after: Option<f64>,
    shared: Option<Shared>,
    room: Option<Room>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Shared {
    /// When the request that gave the first sign was sent.
    since: f64,
    until: f64,
    /// The window of the limit that is shared, and the requests that others take of it.
    window: u32,
    theirs: f32,
}

impl Sharing {
    pub fn is_shared(&self, now: f64) -> bool {
        self.shared.is_some_and(|shared| now < shared.until)
    }

    /// How much of a limit is ours to use.
    pub fn own(&self, tuning: &Tuning, requests: u32, window: u32, now: f64) -> u32 {
        let shared = self.shared.filter(|it| now < it.until && it.window == window);
        let Some(theirs) = shared.map(|it| f64::from(it.theirs)) else { return requests };
        // A count of random requests swings by its square root. On a low limit each slot is dear, so
        // the margin is never more than half of their rate.
        let left = (theirs + theirs.sqrt().min(theirs / 2.0)).max(1.0) as u32;
        requests.saturating_sub(left).max((tuning.least_share * f64::from(requests)).ceil() as u32)
    }

    pub fn room(&self, now: f64) -> Option<Room> {
        self.room.filter(|room| now < room.until)
    }

    /// A request of ours may have been counted at any time in this span.
    pub fn note_straggler(&mut self, from: f64, to: f64) {
        self.calm_after = Some(self.calm_after.map_or(to, |calm| calm.max(to)));
        if self.shared.take_if(|shared| (from..to).contains(&shared.since)).is_some() {
            (self.others, self.room) = (0.0, None);
        }
    }

    /// Of a quota whose window is unknown, the provider's word is all that there is.
    pub fn take_at_its_word(&mut self, request: &Request, remaining: Remaining) {
        if let Some(reset) = remaining.reset.map(millis).filter(|reset| *reset > NEAREST_RESET) {
            let end = request.permit.end() + u64::from(remaining.requests);
            self.room = Some(Room { end, until: request.answered + reset, is_spread: true });
        }
    }

    pub fn observe(
        &mut self,
        tuning: &Tuning,
        request: &Request,
        position: Position,
        step: Option<Move>,
        limiter: &Limiter,
    ) {
        let Position { count, limit, window, .. } = position;
        let now = request.answered;
        let memory = (tuning.memory * window).min(LONGEST_MEMORY).max(2.0 * window);
        self.shared.take_if(|shared| shared.until <= now);
        // How many places a request can move by ordinary jitter.
        let swaps = (tuning.swap_span * window.min(2500.0) * limit / window).floor();
        let is_calm = |sent: f64| self.calm_after.is_none_or(|calm| sent > calm);
        let is_shortest = window == request.window;

        let above_ours = count.min(limit) - f64::from(request.permit.held) - swaps;
        let above_ours = if is_shortest && is_calm(request.sent) { above_ours } else { 0.0 };
        let mut rose = false;
        // A swap adds as much as it later takes away, and one across a window's edge is a jump.
        let step =
            step.filter(|it| it.extra >= -2.0 * swaps && (swaps == 0.0 || it.extra < limit / 2.0));
        if let Some(Move { extra, elapsed }) = step
            && (swaps > 0.0 || is_calm(request.sent - elapsed))
        {
            let fade = (-elapsed / memory).exp();
            let others = (f64::from(self.others) * fade + extra).max(-swaps);
            (self.others, self.watched) =
                (others as f32, (f64::from(self.watched) * fade + elapsed) as f32);
            rose = extra > 0.0 && others > 2.0 * swaps + tuning.sign;
        }
        if rose || above_ours > 0.0 {
            let fresh = Shared { since: request.sent, until: now, window: 0, theirs: 0.0 };
            let shared = self.shared.get_or_insert(fresh);
            // One high count in a fixed window may be a single burst, or our own from before a restart.
            let lasts = if rose || limiter.is_sliding() { memory } else { 2.0 * window };
            shared.until = shared.until.max(now + lasts);
        }

        // The added time keeps two early signs from looking like a flood.
        let rate = f64::from(self.others.max(0.0)) / (f64::from(self.watched) + tuning.prior_watch);
        let (left, until) = ((limit - count).max(0.0), limiter.window_end(position));
        let room = |left: f64, is_spread| {
            Some(Room { end: request.permit.end() + left.max(0.0) as u64, until, is_spread })
        };
        self.room = match &mut self.shared {
            // While we are alone, our own slots are more exact than the headers. But those of a
            // longer window may have been lost, or spent before Ritmo came.
            None if is_shortest || limiter.is_sliding() => None,
            None => room(left, false),
            Some(shared) if limiter.is_sliding() => {
                // A sliding window shows their count itself. Follow it up at once, and down slowly.
                let faded = f64::from(shared.theirs) * (1.0 - window / limit / memory * 4.0);
                (shared.window, shared.theirs) = (window as u32, faded.max(above_ours) as f32);
                None
            }
            Some(shared) if window >= tuning.long_window => {
                shared.window = 0;
                let expected = rate * (until - request.sent).max(0.0);
                let theirs = (expected + if expected > 0.0 { tuning.margin } else { 0.0 }).floor();
                room((left - theirs).max((tuning.least_share * left).floor() - 1.0), true)
            }
            Some(shared) => {
                (shared.window, shared.theirs) = (window as u32, (rate * window) as f32);
                let expected = rate * left * window / limit;
                room(left - (expected + expected.sqrt()).floor(), false)
            }
        };
    }
}
