//! Waits for a permit that may be long in coming, while the jobs stay queued.

use std::sync::Arc;

use ritmo_core::BudgetId;
use ritmo_store::outbox::Rank;
use tokio::time::Instant;

use super::{Dispatcher, RETRY};
use crate::{
    dispatch::hello::Service,
    waiting::{Decision, Granted, Ticket},
};

/// An ask with no claim behind it. It keeps the account's place among the budget's waiters.
pub(super) struct Scout {
    pub rank: Rank,
    budget: BudgetId,
    /// Its number and ticket, or when to ask again after an error.
    ask: Result<(u64, Ticket), Instant>,
}

/// A spare permit is kept while it has at least half of its freshness for the way to the provider.
fn keep_until(spare: &Granted) -> Instant {
    spare.at + spare.stale_at.saturating_duration_since(spare.at) / 2
}

impl Dispatcher {
    /// Leaves a scout, unless one of as good a rank is out.
    pub(super) fn send_scout(&mut self, rank: Rank, budget: &BudgetId, now: Instant) {
        if self.scout.as_ref().is_none_or(|scout| rank < scout.rank) {
            self.dismiss_scout();
            self.scout = Some(Scout { rank, budget: budget.clone(), ask: Err(now) });
        }
    }

    fn dismiss_scout(&mut self) {
        if let Some(Scout { ask: Ok((_, ticket)), .. }) = self.scout.take() {
            self.permits.cancel(&ticket);
        }
    }

    pub(super) fn tend_scout(&mut self, now: Instant) {
        if let Some(spare) = self.spare.take_if(|spare| keep_until(spare) <= now) {
            self.permits.give_back(&spare);
        }
        let Some(scout) = &self.scout else { return };
        // Until its step is over, a claim that was given back shows in no offer.
        let is_settled = self.stepping.is_none() && self.ended.is_empty();
        let serves = |it: &Arc<Service>| self.open_budget(it).as_ref() == Some(&scout.budget);
        if !self.services.iter().any(serves) || (is_settled && self.best_offer().is_none()) {
            self.dismiss_scout();
        } else if scout.ask.as_ref().is_err_and(|at| *at <= now) {
            let (budget, rank, id) = (scout.budget.clone(), scout.rank, self.new_number());
            let ticket = self.want(&budget, rank).and_then(|want| self.permits.ask(id, want));
            let ask = ticket.map(|it| (id, it)).map_err(|_| now + RETRY);
            self.scout = Some(Scout { rank, budget, ask });
        }
    }

    /// When the scout or its permit next needs attention.
    pub(super) fn scout_deadline(&self) -> Option<Instant> {
        let retry_at = self.scout.as_ref().and_then(|scout| scout.ask.as_ref().err().copied());
        retry_at.into_iter().chain(self.spare.as_ref().map(keep_until)).min()
    }

    pub(super) fn is_scout(&self, id: u64) -> bool {
        self.scout.as_ref().is_some_and(|it| it.ask.as_ref().is_ok_and(|(asked, _)| *asked == id))
    }

    /// Keeps the scout's permit as the spare. Returns the one that it replaces.
    pub(super) fn scouted(&mut self, decision: Decision, now: Instant) -> Option<Granted> {
        let Ok(granted) = decision else {
            self.scout.iter_mut().for_each(|scout| scout.ask = Err(now + RETRY));
            return None;
        };
        self.scout = None;
        self.lead.forget_turn();
        self.spare.replace(granted)
    }
}
