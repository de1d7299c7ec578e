//! The terms on which the ledger grants: limits, spacing and the room that is left.

use arrayvec::ArrayVec;
use ritmo_core::bounds;
use ritmo_proto::LimitSource;
use serde::{Deserialize, Serialize};

use crate::{Law, Quota, Rules, Tuning, limiter::keeps_order, millis};

/// What a budget was taught, or ordered, outlives a break in its traffic by this long.
const REMEMBERED_FOR: f64 = 5.0 * 60_000.0;

/// The plan, the provider and an operator can each name this many.
pub(crate) type LimitsInForce = ArrayVec<LimitInForce, { 3 * bounds::LIMITS }>;

#[derive(Debug, Clone, PartialEq)]
pub struct Terms {
    /// Never empty, and shortest window first.
    pub limits: LimitsInForce,
    /// The least time between permits of cost 1.
    pub gap: f64,
    pub room: Option<Room>,
    /// The law is worth storing until then, even if the budget is idle.
    pub keep_until: f64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct LimitInForce {
    pub quota: Quota,
    /// The part of it that we let ourselves use.
    pub own: u32,
    pub source: LimitSource,
}

impl LimitInForce {
    pub fn whole(quota: Quota, source: LimitSource) -> Self {
        Self { quota, own: quota.requests, source }
    }
}

/// Until a time, the provider has room only for permits that are numbered below `end`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Room {
    pub end: u64,
    pub until: f64,
    /// Whether those permits are spread over the time that is left.
    pub is_spread: bool,
}

impl Terms {
    /// The shortest window.
    pub fn window(&self) -> f64 {
        self.limits.first().map_or(0.0, |limit| limit.quota.window.into())
    }

    /// Whether the two differ by no more than the slow fading of what 429s taught.
    pub(crate) fn grants_like(&self, other: &Self) -> bool {
        let limit = |limit: &LimitInForce| (limit.quota, limit.own);
        let room = |room: Room| (room.end, room.is_spread);
        self.limits.iter().map(limit).eq(other.limits.iter().map(limit))
            && self.room.map(room) == other.room.map(room)
            && (self.gap / other.gap - 1.0).abs() < 0.001
    }

    /// The greatest cost that can ever fit.
    pub fn most_cost(&self) -> u32 {
        self.limits.iter().map(|limit| limit.quota.requests).min().unwrap_or(0)
    }
}

impl Law {
    pub fn terms(&self, Rules { plan, tuning }: Rules, now: f64) -> Terms {
        let mut limits = self.limits.in_force(plan, now);
        let planned_window = plan.limits.first().map_or(0.0, |limit| millis(limit.window()));
        let mut gap = 0.0;
        for (index, limit) in limits.iter_mut().enumerate() {
            let Quota { requests, window } = limit.quota;
            let (is_shortest, length) = (index == 0, f64::from(window));
            let ceiling =
                if is_shortest { self.refusals.ceiling(tuning, length, now) } else { u32::MAX };
            limit.own = self.sharing.own(tuning, requests, window, now).min(ceiling).max(1);
            // The plan's own window stays spaced, so that a cap on a shorter one cannot speed sending up.
            if is_shortest || length <= planned_window.round() {
                // In a shared fixed window we go early, while the other program has taken the least.
                let count = if self.limiter.is_sliding() {
                    limit.own
                } else {
                    requests.min(ceiling).max(1)
                };
                gap = f64::max(gap, self.spacing(tuning, count, now) * length / f64::from(count));
            }
        }
        let taught = [self.limits.surprised_at(plan), self.refusals.last_at()];
        let taught = taught.into_iter().flatten().chain(self.limits.is_capped().then_some(now));
        let keep_until = taught.map(|at| at + REMEMBERED_FOR).fold(0.0, f64::max);
        Terms { limits, gap, room: self.sharing.room(now), keep_until }
    }

    /// The gap, as a share of the limit's own.
    fn spacing(&self, tuning: &Tuning, count: u32, now: f64) -> f64 {
        let added = self.counting.added_guard();
        match self.refusals.even_margin(tuning, now) {
            Some(margin) => 1.0 + margin,
            None if self.limiter.is_fixed() && keeps_order(tuning, count.into()) => {
                1.0 - tuning.fixed_catch_up
            }
            None if self.limiter.is_fixed() => 1.0 - tuning.catch_up,
            // After a 429 the gaps even out, which is what a weighted counter needs.
            None => 1.0 - tuning.catch_up + (tuning.catch_up + added).min(tuning.evening * added),
        }
    }
}
