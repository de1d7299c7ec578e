//! What a report tells each of its permit's ledgers.

use std::{mem, sync::Arc, time::Duration};

use ritmo_core::{BudgetId, PermitId, ScopeId, Stamp};
use ritmo_law::{End, Reading};

use super::Pacing;

/// A report for the ledger that its answer is about.
pub struct Notice {
    pub(super) budget: BudgetId,
    pub(super) stamp: Stamp,
    pub(super) pace: Arc<Pacing>,
    pub end: End,
    pub(super) written_ago: Option<Duration>,
    pub(super) answered_ago: Duration,
    /// The permit's other ledgers hear only when the request ended.
    pub(super) others: Vec<Notice>,
}

impl Notice {
    /// An answer is about the scope that it names, if the permit has that one, or else about the budget.
    pub fn new(
        permit: PermitId,
        pace: Arc<Pacing>,
        (end, about): (End, &str),
        written_ago: Option<Duration>,
        answered_ago: Duration,
    ) -> Self {
        let PermitId { budget, stamp, scopes } = permit;
        let plain = || match end {
            End::Answered(_) => End::Answered(Reading::default()),
            ref unanswered => unanswered.clone(),
        };
        let of_scope = |(scope, stamp): &(ScopeId, Stamp)| {
            Some(Self {
                budget: scope.within(&budget),
                stamp: *stamp,
                pace: pace.scope(scope.name())?.pace.clone(),
                end: if scope.name() == about { end.clone() } else { plain() },
                // Its grant may have come seconds before the write, so it cannot stand in for that.
                written_ago: written_ago.or(Some(answered_ago)),
                answered_ago,
                others: Vec::new(),
            })
        };
        let is_known = |(scope, _): &&(ScopeId, Stamp)| pace.scope(scope.name()).is_some();
        let named = scopes.iter().filter(is_known).position(|(scope, _)| scope.name() == about);
        let mut others = Vec::from_iter(scopes.iter().filter_map(of_scope));
        let end = if named.is_some() { plain() } else { end };
        let mut notice =
            Self { budget, stamp, pace, end, written_ago, answered_ago, others: Vec::new() };
        if let Some(scope) = named.and_then(|at| others.get_mut(at)) {
            mem::swap(&mut notice, scope);
        }
        Self { others, ..notice }
    }

    /// Keeps a throttle from the budget, and returns the wait that it asked for. A scope still hears of its own.
    pub fn take_throttle(&mut self) -> Option<Duration> {
        match &mut self.end {
            End::Answered(it) if it.throttled && !self.pace.plan.is_scope => mem::take(it).wait,
            _ => None,
        }
    }
}
