//! Sends that await their answer, and results on their way to Redis.

use std::{collections::HashMap, sync::Arc, time::Duration};

use ritmo_proto::{Outcome, WorkResult};
use ritmo_store::outbox::{Millis, Settlement};
use tokio::time::Instant;

use super::Dispatcher;
use crate::{
    dispatch::worker::{Reservation, WorkerLink},
    waiting::Granted,
};

/// How long the permit of a worker that has gone may yet turn out unused. By then the ledger has
/// given up on its report, and its slot is about to be free anyway.
const ORPHANS_KEPT: Duration = Duration::from_secs(10);

/// The end of an attempt, until Redis has it durably.
pub(super) struct Ended {
    pub settlement: Settlement,
    /// The worker that reported it, and waits to hear that it is taken.
    pub worker: Option<Arc<WorkerLink>>,
    /// Keeps the worker from stopping before a job that it never got is back in the queue.
    pub reservation: Option<Reservation>,
}

impl Ended {
    pub fn unsent(settlement: Settlement, reservation: Reservation) -> Self {
        Self { settlement, worker: None, reservation: Some(reservation) }
    }
}

struct Handed {
    worker: Arc<WorkerLink>,
    at: Instant,
    /// `None` for a send that another stream began.
    permit: Option<Granted>,
}

/// The account's sends at this coordinator's workers, by attempt.
#[derive(Default)]
pub(super) struct Unanswered {
    sends: HashMap<String, Handed>,
    /// How many each worker has. An account has few workers.
    by_worker: Vec<(Arc<WorkerLink>, usize)>,
    /// The permits of sends whose stream has ended, and when it did.
    orphans: HashMap<String, (Granted, Instant)>,
}

impl Unanswered {
    pub fn len(&self) -> usize {
        self.sends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.sends.is_empty()
    }

    pub fn at(&self, worker: &Arc<WorkerLink>) -> usize {
        self.by_worker.iter().find(|(it, _)| Arc::ptr_eq(it, worker)).map_or(0, |(_, count)| *count)
    }

    pub fn add(
        &mut self,
        attempt: String,
        worker: Arc<WorkerLink>,
        permit: Option<Granted>,
        at: Instant,
    ) {
        self.remove(&attempt);
        match self.by_worker.iter_mut().find(|(it, _)| Arc::ptr_eq(it, &worker)) {
            Some((_, count)) => *count += 1,
            None => self.by_worker.push((worker.clone(), 1)),
        }
        self.sends.insert(attempt, Handed { worker, at, permit });
    }

    fn remove(&mut self, attempt: &str) -> Option<Handed> {
        let handed = self.sends.remove(attempt)?;
        let counts = self.by_worker.iter_mut().filter(|(it, _)| Arc::ptr_eq(it, &handed.worker));
        counts.for_each(|(_, count)| *count -= 1);
        Some(handed)
    }

    /// The sends of a worker that has gone must not hold the others back. If it is alive, its next
    /// stream has them counted again.
    pub fn forget_closed(&mut self, now: Instant) {
        self.orphans.retain(|_, (_, since)| now < *since + ORPHANS_KEPT);
        self.by_worker.retain(|(worker, _)| !worker.is_closed());
        for (attempt, handed) in self.sends.extract_if(|_, handed| handed.worker.is_closed()) {
            self.orphans.extend(handed.permit.map(|permit| (attempt, (permit, now))));
        }
    }
}

impl Dispatcher {
    pub(super) fn is_at_bound(&self) -> bool {
        let unanswered = self.unanswered.len() + self.view.unanswered_elsewhere;
        self.lead.gap.is_some_and(|gap| unanswered >= self.bound.most(gap, self.view.doubt))
    }

    pub(super) fn take_result(
        &mut self,
        worker: Arc<WorkerLink>,
        result: WorkResult,
        own_wait: Option<Duration>,
        now: Instant,
    ) {
        let handed = self.unanswered.remove(&result.attempt);
        let since_write = result.report.as_ref().and_then(|report| report.written_seconds_ago);
        let latency = handed.and_then(|handed| match handed.permit {
            Some(_) => Some(now.saturating_duration_since(handed.at)),
            None => Duration::try_from_secs_f64(since_write?).ok(),
        });
        match (result.outcome(), latency) {
            (Outcome::Sent, Some(latency)) => self.bound.note_answer(latency, self.lead.gap),
            // The claims that are held would only be refused too, and would overtake this job.
            (Outcome::Throttled | Outcome::BadToken | Outcome::BadAccount, _) => self.recall_all(),
            _ => {}
        }
        let settlement = Settlement { deferred: own_wait.map(Millis), ..Settlement::of(result) };
        self.ended.push_back(Ended { settlement, worker: Some(worker), reservation: None });
    }

    pub(super) fn give_back_permits_of(&mut self, lost: &[String]) {
        for attempt in lost {
            let open = self.unanswered.remove(attempt).and_then(|handed| handed.permit);
            let orphan = self.unanswered.orphans.remove(attempt).map(|(permit, _)| permit);
            open.or(orphan).iter().for_each(|permit| self.permits.give_back(permit));
        }
    }

    /// `outcomes` are those that the outbox gave, which may differ from the worker's.
    pub(super) fn count_attempts(&self, ended: &[Ended], outcomes: &[i32]) {
        let new =
            ended.iter().zip(outcomes).filter(|(it, given)| **given > 0 && it.worker.is_some());
        for (Ended { settlement: Settlement { job, code, .. }, .. }, outcome) in new {
            let outcome = Outcome::try_from(*outcome).unwrap_or_default();
            self.coordinator.metrics.attempt(self.outbox.account(), outcome);
            if !matches!(outcome, Outcome::Sent | Outcome::Returned | Outcome::Throttled) {
                let job = self.outbox.job_id(job);
                tracing::warn!(job, outcome = outcome.word(), code, "attempt failed");
            }
        }
    }

    pub(super) fn tell_workers(&self, durable: Vec<Ended>) {
        let mark = self.outbox.mark();
        for Ended { settlement, worker, .. } in durable {
            worker
                .iter()
                .for_each(|it| it.take(settlement.attempt.clone(), self.outbox.account(), mark));
        }
    }
}
