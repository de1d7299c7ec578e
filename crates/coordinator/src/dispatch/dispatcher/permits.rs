//! The claims that a dispatcher holds, their permits, and the hand-over of both.

use std::{ops::Range, sync::Arc};

use prost::Message as _;
use ritmo_core::BudgetId;
use ritmo_proto::{Assignment, Cause, Message, Permit};
use ritmo_store::outbox::{Claimed, LONGEST_AHEAD, Rank, Settlement};
use tokio::time::Instant;

use super::{Dispatcher, claiming::Claiming, results::Ended};
use crate::{
    dispatch::{
        hello::{LEASE_MARGIN, Service},
        worker::Reservation,
    },
    fault::Fault,
    trace,
    waiting::{Decision, Granted, Ticket, Want},
};

/// The most asks that one account has open. They can all be granted at once, and must then not
/// queue at a worker for long.
const MOST_ASKS: usize = 256;

pub(super) struct HeldClaim {
    pub number: u64,
    pub job: Claimed,
    pub service: Arc<Service>,
    /// It is the probe or the trial of a halted account.
    pub is_try: bool,
    pub budget: BudgetId,
    pub place: Reservation,
    /// From the start of its step to the reply, and when it became durable.
    step: Range<Instant>,
    durable_at: Option<Instant>,
    ticket: Option<Ticket>,
}

impl HeldClaim {
    /// When it may ask for its permit, once it is durable.
    fn ready_at(&self) -> Option<Instant> {
        Some(self.durable_at?.max(self.step.end + self.job.wait.unwrap_or_default().0))
    }

    /// When it goes back, if it has got no permit.
    fn deadline(&self) -> Option<Instant> {
        Some((self.ready_at()? + LONGEST_AHEAD).min(self.step.end + LEASE_MARGIN))
    }
}

impl Dispatcher {
    /// Keeps what a step has claimed. Returns the numbers of the claims.
    pub(super) fn hold(
        &mut self,
        Claiming { service, budget, mut places }: Claiming,
        claimed: Vec<Claimed>,
        is_recalled: bool,
        step: Range<Instant>,
    ) -> Vec<u64> {
        let is_try = self.offer_for(&service).is_some_and(|offer| offer.halt.is_some());
        let numbers = Vec::from_iter(claimed.iter().map(|_| self.new_number()));
        for (job, &number) in claimed.into_iter().zip(&numbers) {
            let (service, budget, step) = (service.clone(), budget.clone(), step.clone());
            let (place, durable_at, ticket) = (places.split(), None, None);
            let claim =
                HeldClaim { number, job, service, is_try, budget, place, step, durable_at, ticket };
            self.claims.insert(number, claim);
        }
        if is_recalled || service.is_leaving() {
            self.recall(|claim| numbers.contains(&claim.number));
        }
        numbers
    }

    pub(super) fn make_durable(&mut self, numbers: &[u64], now: Instant) {
        for number in numbers {
            self.claims.entry(*number).and_modify(|claim| claim.durable_at = Some(now));
        }
    }

    pub(super) fn new_number(&mut self) -> u64 {
        self.next_number += 1;
        self.next_number
    }

    /// Gives claims back unspent.
    pub(super) fn recall(&mut self, which: impl Fn(&HeldClaim) -> bool) {
        let recalled = Vec::from_iter(self.claims.extract_if(.., |_, claim| which(claim)));
        recalled.into_iter().for_each(|(_, claim)| self.give_back_claim(claim));
    }

    pub(super) fn recall_all(&mut self) {
        self.stepping.iter_mut().for_each(|step| step.is_recalled = true);
        self.recall(|_| true);
    }

    fn give_back_claim(&mut self, claim: HeldClaim) {
        claim.ticket.iter().for_each(|ticket| self.permits.cancel(ticket));
        let settlement = Settlement::recalled(claim.job, claim.service.token());
        self.ended.push_back(Ended::unsent(settlement, claim.place));
    }

    /// Follows a change in the registry, such as a pause, a cap or a move to another budget.
    pub(super) fn reconsider(&mut self) {
        let has_moved =
            |it: &&HeldClaim| self.open_budget(&it.service).as_ref() != Some(&it.budget);
        let moved = Vec::from_iter(self.claims.values().filter(has_moved).map(|it| it.number));
        self.recall(|claim| moved.contains(&claim.number));
        // Only a wait longer than a claim may be held is worth cutting short.
        if self.lead.gap.is_some_and(|gap| gap > LONGEST_AHEAD) {
            self.lead.forget_turn();
        }
    }

    pub(super) fn want(&self, budget: &BudgetId, rank: Rank) -> Result<Want, Fault> {
        let pace = self.coordinator.directory.pace(budget)?.clone();
        Ok(Want { rank: rank.0, ..Want::one(budget.clone(), pace) })
    }

    /// Hands a claim over on the scout's permit if that is all it needs, or else asks.
    fn ask(&mut self, number: u64, now: Instant) -> Result<(), Fault> {
        let Some(claim) = self.claims.get(&number) else { return Ok(()) };
        let (want, scopes) = (self.want(&claim.budget, claim.job.rank)?, self.scopes_of(claim));
        let spare = self.spare.take_if(|spare| spare.budget == claim.budget);
        if spare.is_some() {
            self.look_at = now;
        }
        match spare {
            Some(spare) if scopes.is_empty() => self.decided(number, Ok(spare), now),
            spare => {
                let want =
                    Want { gives_up_on_pause: true, scopes, spare: spare.map(Box::new), ..want };
                let ticket = self.permits.ask(number, want)?;
                self.claims.entry(number).and_modify(|claim| claim.ticket = Some(ticket));
            }
        }
        Ok(())
    }

    pub(super) fn ask_for_permits(&mut self, now: Instant) {
        let is_overdue = |it: &&HeldClaim| it.deadline().is_some_and(|deadline| deadline <= now);
        for number in Vec::from_iter(self.claims.values().filter(is_overdue).map(|it| it.number)) {
            self.give_up(number, now);
        }
        self.tend_scout(now);

        let open = self.claims.values().filter(|claim| claim.ticket.is_some()).count();
        let unasked = self
            .claims
            .values()
            .filter(|it| it.ticket.is_none() && it.ready_at().is_some_and(|at| at <= now));
        let mut unasked = Vec::from_iter(unasked.map(|claim| (claim.job.rank, claim.number)));
        unasked.sort_unstable();
        for (place, (rank, number)) in unasked.into_iter().enumerate() {
            let Some(claim) = self.claims.get(&number) else { continue };
            if (open + place >= MOST_ASKS && rank > Rank(0))
                || (!claim.is_try && self.is_at_bound())
            {
                continue;
            }
            if !claim.service.worker.keeps_up(now) {
                self.wait_for_room();
            } else if self.ask(number, now).is_err() {
                self.give_up(number, now);
            }
        }
    }

    /// Gives back a claim whose permit is not near, and leaves a scout if it was waiting for one.
    fn give_up(&mut self, number: u64, now: Instant) {
        let Some(claim) = self.claims.remove(&number) else { return };
        self.send_scout(claim.job.rank, &claim.budget, now);
        self.give_back_claim(claim);
    }

    /// When a claim, the scout or its permit next needs attention.
    pub(super) fn next_deadline(&self, now: Instant) -> Option<Instant> {
        let next = |it: &HeldClaim| it.ready_at().filter(|at| *at > now).or(it.deadline());
        let claims = self.claims.values().filter_map(next).min();
        claims.into_iter().chain(self.scout_deadline()).min().map(|deadline| deadline.max(now))
    }

    /// Takes the end of an ask.
    pub fn decided(&mut self, id: u64, decision: Decision, now: Instant) {
        let unused = match decision {
            decision if self.is_scout(id) => self.scouted(decision, now),
            Ok(granted) => self.hand_over(id, granted, now),
            Err(Fault::Wait { estimate, cause: Cause::Scope }) => {
                self.defer(id, estimate, now);
                None
            }
            Err(_) => {
                self.give_up(id, now);
                None
            }
        };
        unused.iter().for_each(|granted| self.permits.give_back(granted));
    }

    /// Returns the permit if it cannot be used.
    fn hand_over(&mut self, number: u64, granted: Granted, now: Instant) -> Option<Granted> {
        self.lead.gap = Some(granted.gap);
        let Some(mut claim) = self.claims.remove(&number) else { return Some(granted) };
        claim.ticket = None;
        let worker = claim.service.worker.clone();
        // A permit that goes stale when its job expires keeps a late login code from being written.
        let expires_at = claim.job.expires_in.and_then(|left| claim.step.start.checked_add(left.0));
        let stale_at = expires_at.map_or(granted.stale_at, |it| it.min(granted.stale_at));
        let is_late =
            claim.deadline().is_none_or(|it| it < now) || expires_at.is_some_and(|it| it <= now);
        if is_late || claim.service.is_leaving() {
            self.give_back_claim(claim);
            return Some(granted);
        }
        let Ok(message) = claim.job.body.clone().map(Message::decode).transpose() else {
            let settlement = Settlement::unreadable(claim.job, claim.service.token());
            self.ended.push_back(Ended::unsent(settlement, claim.place));
            return Some(granted);
        };
        let is_blocked = stale_at <= now || (!claim.is_try && self.is_at_bound());
        let Some(waited) = worker.clock_at(granted.at).filter(|_| !is_blocked) else {
            self.claims.insert(number, claim);
            return Some(granted);
        };

        let job = claim.job;
        let job_id = message.as_ref().map(|_| self.outbox.job_id(&job.job)).unwrap_or_default();
        let claimed = claim.step.start..claim.durable_at.unwrap_or(now);
        trace::queued(&job.traceparent, &job_id, job.waited.0, claimed, &granted);
        let assignment = Assignment {
            attempt: job.attempt.clone(),
            account: self.outbox.account().to_owned(),
            job_id,
            message,
            permit: Some(Permit {
                id: granted.id().to_string(),
                waited_seconds: waited.as_secs_f64(),
                fresh_seconds: stale_at.saturating_duration_since(granted.at).as_secs_f64(),
                cause: granted.cause.into(),
                ..Permit::default()
            }),
            traceparent: job.traceparent,
            stored: claim.service.sealed.lock().as_mut().map(std::mem::take),
        };
        if job.throttled_alone {
            worker.note_throttled_alone(job.attempt.clone());
        }
        claim.place.assign(assignment, self.outbox.mark());
        self.gap_began |= job.starts_gap;
        self.lead.note_permit(granted.gap, granted.cause != Cause::Unspecified, now);
        // A probe is no send, and one that hangs must not keep the account from sending later.
        if !job.job.is_empty() {
            self.unanswered.add(job.attempt, worker, Some(granted), now);
        }
        None
    }
}
