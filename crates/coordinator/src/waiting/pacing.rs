//! How a kind of budget is paced and measured, and the scopes inside it.

use std::sync::Arc;

use ritmo_core::{
    Provider,
    provider::{Plan, Scope},
};
use ritmo_law::{Rules, Tuning};

use super::ScopeWant;
use crate::metrics::Meter;

pub struct Pacing {
    pub plan: Plan,
    pub(super) tuning: Tuning,
    pub meter: Meter,
    /// In the order of the provider's.
    pub scopes: Vec<PacedScope>,
    /// Whether the provider has a rule by which a 2xx is throttled.
    pub success_may_throttle: bool,
}

pub struct PacedScope {
    pub scope: Scope,
    pub pace: Arc<Pacing>,
    /// Whether all of an account's messages have the same key in it.
    pub is_of_all_messages: bool,
}

impl Pacing {
    pub fn new(plan: Plan, meter: Meter) -> Self {
        Self {
            plan,
            tuning: Tuning::DEFAULT,
            meter,
            scopes: Vec::new(),
            success_may_throttle: false,
        }
    }

    pub fn with_scopes_of(self, provider: &Provider) -> Self {
        let mut is_of_all = provider.scopes_of_all_messages().into_iter();
        let paced = |scope: &Scope| PacedScope {
            scope: scope.clone(),
            // A request is counted once, in its budget.
            pace: Arc::new(Self::new(scope.plan.clone(), Meter::unseen())),
            is_of_all_messages: is_of_all.next().unwrap_or_default(),
        };
        Self { scopes: provider.scopes.iter().map(paced).collect(), ..self }
    }

    pub fn rules(&self) -> Rules<'_> {
        Rules { plan: &self.plan, tuning: &self.tuning }
    }

    pub fn scope(&self, name: &str) -> Option<&PacedScope> {
        self.scopes.iter().find(|it| *it.scope.name == *name)
    }
}

impl PacedScope {
    pub fn want(&self, key: &str, may_wait: bool) -> ScopeWant {
        ScopeWant { id: self.scope.id(key), pace: self.pace.clone(), may_wait }
    }
}
