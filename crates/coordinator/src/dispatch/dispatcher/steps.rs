//! The steps that a dispatcher takes in Redis, one at a time, and their confirmations, which overlap.

use std::{collections::HashSet, mem, sync::Arc, time::Duration};

use ritmo_proto::Cause;
use ritmo_store::{
    StoreError,
    outbox::{
        Dispatch, Dispatched, Dropped, Millis, OBSTACLE_LASTS, OpenAttempt, Session, Settlement,
        UNANSWERED_LASTS, Writes,
    },
};
use tokio::time::Instant;

use super::{Dispatcher, RETRY, View, claiming::Claiming, results::Ended};
use crate::dispatch::{hello::Service, worker::Reservation};

/// Results in one step, which keeps its script to a few milliseconds.
const MOST_RESULTS: usize = 100;
/// Hints can get lost, so even an idle account is looked at this often, or up to twice as seldom.
const LOOK_AT_LEAST: Duration = Duration::from_secs(120);
/// An obstacle that passes sooner than this is not worth a step of its own.
const TELL_AFTER: Duration = Duration::from_secs(1);

pub(super) struct Stepping {
    started: Instant,
    ended: Vec<Ended>,
    joined: Vec<(Arc<Service>, Option<Reservation>)>,
    claiming: Option<Claiming>,
    /// What it claims is to go back at once.
    pub is_recalled: bool,
}

/// What a step has written that counts only once it is durable.
pub struct Unconfirmed {
    written_at: Instant,
    ended: Vec<Ended>,
    dropped: Vec<Dropped>,
    claims: Vec<u64>,
}

pub type StepReply = Result<(Dispatched, Writes), StoreError>;

impl Dispatcher {
    /// When a step is due even with no result to store and no job to claim.
    pub(super) fn next_look(&self) -> Instant {
        let shares_bound = !self.unanswered.is_empty() || self.is_at_bound();
        let share_at = shares_bound.then(|| self.stepped_at + UNANSWERED_LASTS / 3);
        let tell_at = self.obstacle.map(|(cause, since)| match self.told {
            (told, at) if told == cause => at + OBSTACLE_LASTS * 2 / 3,
            _ => since + TELL_AFTER,
        });
        share_at.into_iter().chain(tell_at).fold(self.look_at, Ord::min)
    }

    pub(super) fn next_step(&mut self, now: Instant) -> Option<Dispatch> {
        if self.stepping.is_some() || self.retry_at.is_some_and(|at| now < at) {
            return None;
        }
        let has_news = self.gap_began
            || !(self.ended.is_empty() && self.dropped.is_empty() && self.joined.is_empty());
        let is_retry = self.retry_at.take().is_some();
        let is_due = has_news || is_retry || self.look_at <= now;
        let waited_for = self.obstacle;
        let claim = if is_retry { None } else { self.next_claim(is_due, now) };
        if claim.is_none() && !is_due && now < self.next_look() {
            return None;
        }
        let obstacle = match claim {
            Some(_) => {
                self.obstacle.take().or(waited_for).map(|it| it.0).or(Some(Cause::Unspecified))
            }
            None => self.obstacle.map(|it| it.0),
        };
        self.told = obstacle.map_or(self.told, |cause| (cause, now));
        let (claim, claiming) = claim.unzip();
        let mut ended = Vec::from_iter(self.ended.drain(..self.ended.len().min(MOST_RESULTS)));
        let joined = mem::take(&mut self.joined);
        let session = |(it, _): &(Arc<Service>, _)| Session {
            worker: it.worker.name.clone(),
            number: it.worker.session,
        };
        let tokens = HashSet::<&str>::from_iter(self.services.iter().map(|it| it.token()));
        let step = Dispatch {
            retention: Millis(self.coordinator.retention),
            lead: Millis(self.lead.time()),
            results: ended.iter_mut().map(|it| mem::take(&mut it.settlement)).collect(),
            dropped: mem::take(&mut self.dropped),
            sessions: joined.iter().map(session).collect(),
            gap_began: mem::take(&mut self.gap_began),
            claim,
            tokens: tokens.into_iter().map(Into::into).collect(),
            unanswered: self.unanswered.len(),
            obstacle: obstacle.map(Into::into),
        };
        self.look_at = now + LOOK_AT_LEAST.mul_f64(1.0 + fastrand::f64());
        self.stepping =
            Some(Stepping { started: now, ended, joined, claiming, is_recalled: false });
        Some(step)
    }

    /// Takes the reply to a step. What it returns must be followed by [`Self::confirmed`].
    pub fn stepped(
        &mut self,
        mut step: Dispatch,
        reply: StepReply,
        now: Instant,
    ) -> Option<(Unconfirmed, Writes)> {
        let Stepping { started, mut ended, joined, claiming, is_recalled } =
            self.stepping.take()?;
        for (ended, settlement) in ended.iter_mut().zip(step.results.drain(..)) {
            // From here on it is this coordinator's to finish, whether or not the worker stays.
            (ended.settlement, ended.reservation) = (settlement, None);
        }
        self.stepped_at = now;
        let is_refused = claiming.is_some() && step.claim.is_none();
        let (mut reply, written) = match reply {
            Ok(reply) => reply,
            Err(error) => {
                self.note_failure(&error, step.claim.is_some());
                let lost =
                    step.claim.map(|it| Dropped { id: it.id, worker: it.worker, token: it.token });
                step.dropped.extend(lost);
                self.joined.splice(..0, joined.into_iter().map(|(service, _)| (service, None)));
                self.gap_began |= step.gap_began;
                self.tell_again(ended, step.dropped, now);
                return None;
            }
        };
        self.lead.note_step(now.saturating_duration_since(started));
        self.count_attempts(&ended, &reply.ended);
        for ((service, _), open) in joined.iter().zip(reply.open.drain(..)) {
            self.account_for(service, open, now);
        }
        self.see(step.tokens, &mut reply, now);
        let claims = claiming.map_or_else(Vec::new, |claiming| {
            self.hold(claiming, reply.claimed, is_recalled, started..now)
        });
        if is_refused {
            self.retry_at = Some(now + RETRY);
        }
        if step.claim.is_some() || !self.failed_to_claim || self.best_offer().is_none() {
            self.inbox.failure.lock().take();
        }
        let must_last = !(ended.is_empty() && step.dropped.is_empty() && claims.is_empty());
        let unconfirmed = Unconfirmed { written_at: now, ended, dropped: step.dropped, claims };
        must_last.then_some((unconfirmed, written))
    }

    pub fn confirmed(&mut self, it: Unconfirmed, result: Result<(), StoreError>, now: Instant) {
        match result {
            Ok(()) => {
                self.lead.note_barrier(now.saturating_duration_since(it.written_at), now);
                self.make_durable(&it.claims, now);
                self.tell_workers(it.ended);
            }
            Err(_) => {
                self.recall(|claim| it.claims.contains(&claim.number));
                self.tell_again(it.ended, it.dropped, now);
            }
        }
    }

    /// Keeps what Redis may not have, for a later step.
    fn tell_again(&mut self, ended: Vec<Ended>, dropped: Vec<Dropped>, now: Instant) {
        // A worker whose stream has ended gives its results to another coordinator.
        let is_ours = |it: &Ended| it.worker.as_ref().is_none_or(|worker| !worker.is_closed());
        ended.into_iter().rev().filter(is_ours).for_each(|it| self.ended.push_front(it));
        self.dropped.extend(dropped);
        self.ended.iter_mut().for_each(|it| it.reservation = None);
        self.retry_at = Some(now + RETRY);
    }

    /// Keeps for `status` a fault that is this account's alone. The store's link tells of the rest.
    fn note_failure(&mut self, error: &StoreError, was_claiming: bool) {
        if let StoreError::Script(_) = error {
            self.failed_to_claim = was_claiming;
            if self.inbox.failure.lock().replace(error.to_string()).is_none() {
                tracing::warn!(account = self.outbox.account(), %error, "dispatch stalled");
            }
        }
    }

    /// Sorts out the attempts that a worker's earlier streams left open.
    fn account_for(&mut self, service: &Arc<Service>, open: Vec<OpenAttempt>, now: Instant) {
        let worker = &service.worker;
        for open in open {
            if !worker.held_at_hello.contains(&open.attempt) {
                let settlement = Settlement::lost(open, service.token());
                self.ended.push_back(Ended::unsent(settlement, worker.reserve(0)));
            } else if worker.carries(&open.attempt) && !worker.is_closed() {
                self.unanswered.add(open.attempt, worker.clone(), None, now);
            }
        }
    }

    fn see(&mut self, tokens: Vec<String>, reply: &mut Dispatched, now: Instant) {
        let waits = reply.offers.iter().filter_map(|offer| offer.wait).chain([reply.next_upkeep]);
        self.look_at =
            waits.map(|wait| now + wait.0.min(LOOK_AT_LEAST * 2)).fold(self.look_at, Ord::min);
        let Dispatched { held, doubt, unanswered_elsewhere, .. } = *reply;
        let offers = tokens.into_iter().zip(reply.offers.drain(..)).collect();
        let old = mem::replace(&mut self.view, View { offers, held, doubt, unanswered_elsewhere });

        let account = self.outbox.account();
        let halt = |view: &View| view.offers.values().find_map(|offer| offer.halt.clone());
        match (halt(&old), halt(&self.view)) {
            (None, Some(reason)) => tracing::warn!(account, reason, "account halted"),
            (Some(_), None) => tracing::info!(account, "account resumed"),
            _ => {}
        }
        if held && !old.held {
            tracing::warn!(account, "jobs held: Redis has gone back in time");
        }
        let halted = self.view.offers.iter().filter(|(_, offer)| offer.halt.is_some());
        let halted = Vec::from_iter(halted.map(|(token, _)| token.clone()));
        if held || !halted.is_empty() {
            let is_halted = |token: &str| halted.iter().any(|it| it == token);
            self.recall(|claim| held || !claim.is_try && is_halted(claim.service.token()));
        }
    }
}
