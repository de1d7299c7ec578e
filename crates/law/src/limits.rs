//! Which limits apply: those of the plan, of the provider's headers, and of an operator's cap.

use arrayvec::ArrayVec;
use ritmo_core::{Limit, Orders, bounds, provider::Plan};
use ritmo_proto::LimitSource;
use serde::{Deserialize, Serialize};

use crate::{LimitInForce, terms::LimitsInForce};

/// A limit from headers lapses when no answer repeats it, so a wrong one cannot stop a budget for
/// longer than this.
const BELIEVED_FOR: f64 = 15.0 * 60_000.0;
/// No plan is this many times the usual one, so a header that says so must not open the budget.
const ABSURD_FACTOR: f64 = 1000.0;

/// A [`Limit`] in the form that is stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quota {
    pub requests: u32,
    /// In milliseconds.
    pub window: u32,
}

impl Quota {
    /// The time that each request takes of the window.
    fn gap(self) -> f64 {
        f64::from(self.window) / f64::from(self.requests)
    }
}

impl From<&Limit> for Quota {
    fn from(limit: &Limit) -> Self {
        Self { requests: limit.requests(), window: limit.window().as_millis() as u32 }
    }
}

type Quotas = ArrayVec<Quota, { bounds::LIMITS }>;

fn quotas(limits: &[Limit]) -> Quotas {
    limits.iter().take(bounds::LIMITS).map(Quota::from).collect()
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct KnownLimits {
    told: Quotas,
    told_at: f64,
    cap: Quotas,
    /// The version of the orders that the cap is from.
    cap_version: u64,
}

impl KnownLimits {
    /// Returns whether the provider had said something else before.
    pub fn learn(&mut self, limits: &[Limit], now: f64) -> bool {
        let before = std::mem::replace(&mut self.told, quotas(limits));
        self.told_at = now;
        !before.is_empty() && before != self.told
    }

    /// Returns whether there is anything new to store.
    pub fn obey(&mut self, orders: &Orders) -> bool {
        if orders.version <= self.cap_version || (orders.cap.is_empty() && self.cap.is_empty()) {
            return false;
        }
        (self.cap, self.cap_version) = (quotas(&orders.cap), orders.version);
        true
    }

    pub fn is_capped(&self) -> bool {
        !self.cap.is_empty()
    }

    /// When the provider last stated limits that are not the plan's.
    pub fn surprised_at(&self, plan: &Plan) -> Option<f64> {
        let as_planned = self.told.iter().copied().eq(plan.limits.iter().map(Quota::from));
        (!self.told.is_empty() && !as_planned).then_some(self.told_at)
    }

    pub fn are_told(&self, now: f64) -> bool {
        // No answer comes while a spent quota is waited out, so a plausible one lasts its window.
        let plausible = self.told.iter().filter(|quota| quota.gap() <= BELIEVED_FOR);
        let span = plausible.map(|quota| f64::from(quota.window)).fold(BELIEVED_FOR, f64::max);
        !self.told.is_empty() && now < self.told_at + span
    }

    /// Never empty, and shortest window first.
    pub fn in_force(&self, plan: &Plan, now: f64) -> LimitsInForce {
        let planned = quotas(&plan.limits);
        let mut limits = LimitsInForce::new();
        for quota in &self.cap {
            add(&mut limits, *quota, LimitSource::Operator);
        }
        for quota in planned.iter().filter(|_| plan.capped) {
            add(&mut limits, *quota, LimitSource::Config);
        }
        let least_gap = planned.iter().map(|it| it.gap()).fold(f64::MAX, f64::min) / ABSURD_FACTOR;
        let mut believed = false;
        for quota in if self.are_told(now) { &self.told[..] } else { &[] } {
            match limits.iter_mut().find(|limit| limit.quota.window == quota.window) {
                // A lower limit in the headers binds under any cap.
                Some(cap) if quota.requests < cap.quota.requests => {
                    *cap = LimitInForce::whole(*quota, LimitSource::Provider);
                }
                Some(_) => {}
                None if quota.gap() < least_gap => continue,
                None => add(&mut limits, *quota, LimitSource::Provider),
            }
            believed = true;
        }
        for quota in planned.iter().filter(|_| !believed) {
            add(&mut limits, *quota, LimitSource::BuiltIn);
        }
        limits.sort_unstable_by_key(|limit| limit.quota.window);
        limits
    }
}

/// Adds a limit, unless its window has one.
fn add(limits: &mut LimitsInForce, quota: Quota, source: LimitSource) {
    if limits.iter().all(|limit| limit.quota.window != quota.window) {
        limits.push(LimitInForce::whole(quota, source));
    }
}
