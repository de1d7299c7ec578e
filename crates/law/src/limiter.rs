//! Which kind of limiter this is, going by how `Remaining` moves.
//!
//! A fixed window comes back whole, and only the request that opens it decides when it ends. A
//! sliding one gives back a little at a time, and every request matters.

use serde::{Deserialize, Serialize};

use crate::{Remaining, Request, Terms, Tuning, latency::Usual, millis};

/// This many falls in a row that are not those of a fixed window show a sliding one. Fewer can come
/// from another program opening the window.
const FALLS_OF_SLIDING: u8 = 4;

/// Whether the gap of a limit is over the guard. If not, requests swap places all the time.
pub(crate) fn keeps_order(tuning: &Tuning, requests: f64) -> bool {
    tuning.guard * requests < 1.0
}

/// A request's place in the provider's count.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Position {
    /// How many requests were counted, with this one. A refused request is one over the limit.
    pub count: f64,
    pub limit: f64,
    pub window: f64,
    /// When the provider says that the window ends.
    pub reset: Option<f64>,
}

impl Position {
    /// `None` if `remaining` is not of a limit in force.
    pub fn of(request: &Request, remaining: Remaining, terms: &Terms) -> Option<Self> {
        let limit = remaining.limit?;
        let window = millis(limit.window());
        terms.limits.iter().find(|it| f64::from(it.quota.window) == window.round())?;
        let over = u32::from(request.refused && remaining.requests == 0);
        Some(Self {
            count: f64::from(limit.requests().saturating_sub(remaining.requests) + over),
            limit: limit.requests().into(),
            window: window.round(),
            reset: remaining.reset.map(|reset| request.answered + millis(reset)),
        })
    }
}

/// What the headers show of when a request arrived.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Arrival {
    Unknown,
    /// However late it was, it stayed in a fixed window that an earlier request had opened.
    Harmless,
    /// It was counted after a later request, or in a later window than it was meant for.
    Late,
}

/// How the provider's count moved between two answers.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Move {
    /// By how much more it rose than we sent. It is negative if room came back.
    pub extra: f64,
    /// The time between the two requests.
    pub elapsed: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Counted {
    /// The number after its permit's.
    end: u64,
    sent: f64,
    count: u32,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Limiter {
    /// The answer that the next one is compared with.
    last: Option<Counted>,
    /// Our last request that surely opened a fixed window.
    opener: Option<Counted>,
    /// The present window opened no later than this.
    opened_by: f64,
    /// Whether that opener came a whole limit of requests after the one before.
    is_regular: bool,
    /// Falls in a row that were not those of a fixed window.
    falls: u8,
}

impl Limiter {
    pub fn is_sliding(&self) -> bool {
        self.falls >= FALLS_OF_SLIDING
    }

    pub fn is_fixed(&self) -> bool {
        self.opener.is_some() && !self.is_sliding()
    }

    /// The latest time at which the present window can end, if it is a fixed one.
    pub fn window_end(&self, position: Position) -> f64 {
        (self.opened_by + position.window).min(position.reset.unwrap_or(f64::MAX))
    }

    pub fn judge(
        &self,
        tuning: &Tuning,
        request: &Request,
        position: Option<Position>,
        usual: Option<Usual>,
    ) -> Arrival {
        let (Some(position), Some(opener), Some(usual)) = (position, self.opener, usual) else {
            return Arrival::Unknown;
        };
        let Position { count, limit, window, .. } = position;
        let place = request.permit.end() as f64 - opener.end as f64;
        let is_near = (request.sent - opener.sent).abs() < 1.5 * window && place.abs() <= limit;
        if self.is_sliding() || window != request.window || !is_near {
            return Arrival::Unknown;
        }
        let (expected, latest) = (place.rem_euclid(limit) + 1.0, request.answered - usual.fastest);
        let may_have_slipped = place < 0.0 || latest >= opener.sent + window;
        let keeps_order = keeps_order(tuning, limit) && self.is_regular;
        let had_time = usual.is_slow(request.latency()) && latest - request.sent > window / limit;
        match () {
            () if count > 1.0
                && place > 0.0
                && place < limit
                && (!may_have_slipped || count == expected) =>
            {
                Arrival::Harmless
            }
            () if keeps_order && had_time && count != expected && may_have_slipped => Arrival::Late,
            () => Arrival::Unknown,
        }
    }

    /// Takes the newest answer. One that may be out of order is compared with nothing.
    pub fn follow(
        &mut self,
        request: &Request,
        position: Position,
        in_order: bool,
        counted_by: f64,
    ) -> Option<Move> {
        let Position { count, window, .. } = position;
        let this = Counted { end: request.permit.end(), sent: request.sent, count: count as u32 };
        if count <= 1.0 || request.sent >= self.opened_by + window {
            self.opened_by = counted_by;
        }
        if !in_order {
            return None;
        }
        let last = self.last.replace(this)?;
        let (sent, elapsed) = (this.end as f64 - last.end as f64, (this.sent - last.sent).max(0.0));
        let extra = count - f64::from(last.count) - sent;
        // A sliding window would still have counted the request before.
        let came_back_whole = count <= sent || count + 1.0 < f64::from(last.count) / 2.0;
        if extra < 0.0 && elapsed < 0.9 * window {
            if came_back_whole {
                (self.falls, self.opened_by) = (0, counted_by);
            }
            // A bucket that is nearly full looks whole too, but its count never gets high.
            if came_back_whole && f64::from(last.count) > position.limit / 2.0 {
                let end = (this.end + 1).saturating_sub(this.count.into());
                let apart = |last: Counted| end.wrapping_sub(last.end) % position.limit as u64;
                self.is_regular = self.opener.is_none_or(|last| apart(last) == 0)
                    && f64::from(last.count) >= position.limit;
                self.opener = Some(Counted { end, ..this });
            } else if !came_back_whole && !request.refused {
                self.falls = self.falls.saturating_add(1);
            }
        }
        (elapsed < window).then_some(Move { extra, elapsed })
    }
}
