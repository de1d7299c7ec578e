//! Decides whether to claim, for which worker, and how much. What is claimable is the outbox's to say.

use std::{sync::Arc, time::Duration};

use ritmo_core::BudgetId;
use ritmo_proto::{Cause, Priority};
use ritmo_store::outbox::{Claim, Millis, Offer, Rank};
use tokio::time::Instant;

use super::Dispatcher;
use crate::dispatch::{hello::Service, worker::Reservation};

/// Jobs in one claim, which keeps its script to a few milliseconds.
const MOST_CLAIMED: usize = 100;

/// A claim that is on its way to Redis.
pub(super) struct Claiming {
    pub service: Arc<Service>,
    pub budget: BudgetId,
    pub places: Reservation,
}

impl Dispatcher {
    pub(super) fn offer_for(&self, service: &Service) -> Option<&Offer> {
        self.view.offers.get(service.token())
    }

    /// The best rank that any of its workers could claim.
    pub(super) fn best_offer(&self) -> Option<Rank> {
        self.services.iter().filter_map(|service| self.offer_for(service)?.rank).min()
    }

    /// The budget that a worker sends from, unless it must not send or an operator has paused that.
    pub(super) fn open_budget(&self, service: &Service) -> Option<BudgetId> {
        let directory = &self.coordinator.directory;
        directory.budget_for(&service.registration).filter(|it| !directory.orders(it).paused)
    }

    /// The rank to claim for a worker. With `on_chance`, a step is going anyway and may find new jobs.
    fn rank_for(&self, service: &Service, on_chance: bool) -> Option<Rank> {
        let offer = self.offer_for(service);
        let by_chance = on_chance && !self.view.held && offer.is_none_or(|it| it.halt.is_none());
        let rank =
            offer.and_then(|it| it.rank).or(by_chance.then(|| Rank(Priority::Bulk.rank())))?;
        self.scout.as_ref().is_none_or(|scout| rank < scout.rank).then_some(rank)
    }

    /// How many more claims of this rank are due. Worse ones that are held do not count, so that an
    /// urgent job never waits for them.
    fn claims_due(&self, rank: Rank, now: Instant) -> usize {
        let held = self.claims.values().filter(|claim| claim.job.rank <= rank).count();
        self.lead.claims(now).saturating_sub(held).min(MOST_CLAIMED)
    }

    fn places_at(&self, service: &Arc<Service>) -> usize {
        let claimed = self.claims.values().filter(|claim| Arc::ptr_eq(&claim.service, service));
        claimed.count() + self.unanswered.at(&service.worker)
    }

    pub(super) fn next_claim(
        &mut self,
        on_chance: bool,
        now: Instant,
    ) -> Option<(Claim, Claiming)> {
        let mut obstacle = None;
        let candidates = self.services.iter().filter_map(|service| {
            let rank = self.rank_for(service, on_chance)?;
            let due = Some(self.claims_due(rank, now)).filter(|due| *due > 0)?;
            let budget = self.open_budget(service)?;
            let room = service.worker.room(self.places_at(service), now);
            let is_halted = self.offer_for(service).is_some_and(|offer| offer.halt.is_some());
            if !is_halted && self.is_at_bound() {
                obstacle = Some(Cause::Unanswered);
            } else if room == 0 {
                obstacle = Some(Cause::WorkersFull);
            } else {
                return Some((room, service, rank, due.min(room), budget));
            }
            None
        });
        let best = candidates.max_by_key(|(room, ..)| (*room, fastrand::u8(..)));
        let Some((_, service, rank, most, budget)) = best else {
            self.note_obstacle(obstacle.filter(|_| self.best_offer().is_some()), now);
            return None;
        };
        let (service, places) = (service.clone(), service.worker.reserve(most));
        let (least, longest) = (*service.bulk_gap.start(), *service.bulk_gap.end());
        let bulk_gap: Duration = least + (longest - least).mul_f64(fastrand::f64());
        let claim = Claim {
            id: format!("{:016x}", fastrand::u64(..)),
            worker: service.worker.name.clone(),
            session: service.worker.session,
            token: service.token().into(),
            most: places.places(),
            rank,
            lease: Millis(service.lease),
            bulk_gap: Millis(bulk_gap),
        };
        Some((claim, Claiming { service, budget, places }))
    }

    fn note_obstacle(&mut self, cause: Option<Cause>, now: Instant) {
        if cause == Some(Cause::WorkersFull) {
            self.wait_for_room();
        }
        let since =
            self.obstacle.filter(|(noted, _)| Some(*noted) == cause).map(|(_, since)| since);
        self.obstacle = cause.map(|cause| (cause, since.unwrap_or(now)));
    }

    pub(super) fn wait_for_room(&mut self) {
        if !std::mem::replace(&mut self.awaits_room, true) {
            self.services.iter().for_each(|it| it.worker.wait_for_room(self.inbox.clone()));
        }
    }
}
