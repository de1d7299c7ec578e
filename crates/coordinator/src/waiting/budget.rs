//! One budget at this coordinator: its waiters, its copy of the ledger, and when it next needs Redis.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use arrayvec::ArrayVec;
use ritmo_core::{BudgetId, Orders, Stamp};
use ritmo_law::End;
use ritmo_proto::Cause;
use ritmo_store::{
    StoreError,
    ledger::{Demand, Forecast, Grant, LedgerCopy, PermitReport, Receipt, StepCall, StepReplies},
    traffic::Traffic,
};
use tokio::time::Instant;

use super::{
    Granted, Pacing,
    queue::{Place, Queue, Waiter},
};
use crate::fault::Fault;

/// While Redis is away, reports are tried again this often.
const RETRY: Duration = Duration::from_millis(200);
/// A slot that is moving between shards is usually there within this.
const RETRY_MOVING: Duration = Duration::from_millis(50);

struct StepUnderWay {
    demands: ArrayVec<Demand, 3>,
    /// The arrival number of the last waiter who came in time for it.
    last_arrival: u64,
}

/// A waiter whose permit was granted ahead of its time.
struct Served {
    place: Place,
    waiter: Waiter,
    granted: Granted,
}

pub struct OpenBudget {
    pub id: BudgetId,
    pub(super) pacing: Arc<Pacing>,
    ledger: LedgerCopy,
    pub(super) queue: Queue,
    /// In the order of their times.
    served: VecDeque<Served>,
    pub(super) last_arrival: u64,
    /// Waiters up to this arrival number have had their wait estimated.
    pub(super) judged: u64,
    under_way: Option<Box<StepUnderWay>>,
    /// Whether it needs a step now. Otherwise the forecast and the ledger's copy say when.
    pub(super) is_due: bool,
    pub(super) forecast: Option<Forecast>,
    /// After a step that failed, the next leaves at this time, unless a caller wants one sooner.
    retry_at: Option<Instant>,
    /// The spacing and the greatest cost that fits, as of the last step.
    pub(super) gap: Duration,
    pub(super) most_cost: u32,
    pub last_step: Instant,
    /// Since the last slice was published.
    pub(super) traffic: Traffic,
}

impl OpenBudget {
    pub fn new(id: BudgetId, pacing: Arc<Pacing>, now: Instant) -> Self {
        Self {
            id,
            pacing,
            ledger: LedgerCopy::default(),
            queue: Queue::default(),
            served: VecDeque::new(),
            last_arrival: 0,
            judged: 0,
            under_way: None,
            is_due: false,
            forecast: None,
            retry_at: None,
            gap: Duration::ZERO,
            most_cost: u32::MAX,
            last_step: now,
            traffic: Traffic::default(),
        }
    }

    pub fn waiters(&self) -> usize {
        self.queue.len() + self.served.len()
    }

    pub fn unstored_reports(&self) -> usize {
        self.ledger.unstored_reports()
    }

    pub fn is_idle(&self) -> bool {
        self.waiters() + self.unstored_reports() == 0 && self.under_way.is_none() && !self.is_due
    }

    fn next_step(&self) -> Option<Instant> {
        let come_back = self.forecast.filter(|_| !self.queue.is_empty()).map(|it| it.come_back);
        self.retry_at.or(come_back.into_iter().chain(self.ledger.store_by()).min())
    }

    pub fn wants_step(&self, now: Instant) -> bool {
        self.under_way.is_none() && (self.is_due || self.next_step().is_some_and(|at| at <= now))
    }

    /// When time alone next changes anything. Nobody is refused for a deadline while a step that may
    /// serve it is coming.
    pub fn next_tick(&self, now: Instant) -> Option<Instant> {
        let release = self.served.front().map(|served| served.granted.at);
        if self.under_way.is_some() || self.wants_step(now) {
            return release;
        }
        let deadline = self.queue.first_deadline().map(|(deadline, _)| deadline);
        [release, deadline, self.next_step()].into_iter().flatten().min()
    }

    pub fn tick(&mut self, now: Instant) {
        while let Some(served) = self.served.pop_front_if(|served| served.granted.at <= now) {
            self.deliver(served, now);
        }
        if self.under_way.is_none() && !self.wants_step(now) {
            self.refuse_until(now, now);
        }
    }

    pub fn hurry_reports(&mut self) {
        self.is_due |= self.unstored_reports() > 0 && self.retry_at.is_none();
    }

    pub fn recheck(&mut self, now: Instant) {
        self.is_due |= self.ledger.has_recent_grant(now);
    }

    pub fn admit(&mut self, place: Place, waiter: Waiter) -> Result<(), Fault> {
        let is_behind = self.queue.first().is_some_and(|(best, _)| best <= place.0);
        match self.forecast {
            // Redis has been asked for those ahead, and its answer holds for this one too.
            Some(forecast)
                if is_behind && (forecast.cause == Cause::Budget || !waiter.gives_up_on_pause) =>
            {
                let ahead = self.queue.backlog_to(place.0);
                if let Some(fault) = self.hopeless(&waiter, place.0, ahead, waiter.since) {
                    self.pacing.meter.refused(&fault);
                    self.traffic.refused += 1;
                    return Err(fault);
                }
            }
            _ => self.is_due = true,
        }
        self.last_arrival = self.last_arrival.max(place.1);
        self.queue.insert(place, waiter);
        Ok(())
    }

    pub fn cancel(&mut self, place: Place, now: Instant) {
        // Other coordinators are deferring to the head of this rank, so tell them that it has gone.
        let was_head = self.queue.head(place.0).is_some_and(|(head, _)| head == place);
        if self.queue.remove(place).is_some() {
            self.is_due |= was_head;
        } else if let Some(index) = self.served.iter().position(|served| served.place == place)
            && let Some(served) = self.served.remove(index)
        {
            self.give_back(served.granted.stamp, now);
        }
    }

    pub fn report(&mut self, report: PermitReport, receipt: Option<Receipt>) {
        let now = report.received;
        self.traffic.throttled +=
            u32::from(matches!(&report.end, End::Answered(it) if it.throttled));
        // A caller who waits for its receipt should hear at once if Redis is still away.
        self.is_due |= self.retry_at.is_some() && receipt.is_some();
        self.ledger.report(self.pacing.rules(), report, receipt);
        if !self.served.is_empty() && self.ledger.knows_of_a_pause() {
            self.recall(now);
        }
    }

    pub fn give_back(&mut self, permit: Stamp, now: Instant) {
        let (end, written_ago, answered_ago) = (End::Unused, None, Duration::ZERO);
        let report = PermitReport { permit, end, written_ago, answered_ago, received: now };
        self.ledger.report(self.pacing.rules(), report, None);
    }

    /// Takes back the permits that were granted ahead. Their waiters keep their places.
    pub fn recall(&mut self, now: Instant) {
        while let Some(Served { place, waiter, granted }) = self.served.pop_back() {
            self.give_back(granted.stamp, now);
            self.queue.insert(place, waiter);
        }
    }

    pub fn start_step(&mut self, call: &mut StepCall, orders: &Orders) {
        let demands = self.queue.demands(call.started());
        self.ledger.start_step(call, (&self.id, orders), self.pacing.rules(), &demands);
        (self.is_due, self.retry_at, self.last_step) = (false, None, call.started());
        self.under_way = Some(Box::new(StepUnderWay { demands, last_arrival: self.last_arrival }));
    }

    /// `grants` is only space to work in.
    pub fn end_step(
        &mut self,
        step: (&StepCall, &mut StepReplies),
        grants: &mut Vec<Grant>,
        now: Instant,
    ) {
        let Some(under_way) = self.under_way.take() else { return };
        grants.clear();
        let forecast = match self.ledger.end_step(step, self.pacing.rules(), now, grants) {
            Ok(forecast) => forecast,
            Err(error) => return self.fail_step(error, now),
        };
        let terms = self.ledger.terms(self.pacing.rules(), now);
        (self.gap, self.most_cost) =
            (Duration::from_secs_f64(terms.gap / 1000.0), terms.most_cost());
        // A 429 may have come while the step was under way.
        let is_throttled = !grants.is_empty() && self.ledger.knows_of_a_pause();
        for grant in grants.iter() {
            match under_way.demands.get(grant.demand).filter(|_| !is_throttled) {
                Some(demand) => self.serve(demand, grant, now),
                None => self.give_back(grant.stamp, now),
            }
        }
        self.refuse_too_dear();
        self.forecast = forecast;
        match forecast {
            Some(forecast) if forecast.cause == Cause::Paused => self.recall(now),
            Some(_) => {}
            None => self.is_due |= !self.queue.is_empty(),
        }
        self.refuse_hopeless(under_way.last_arrival, now);
    }

    fn fail_step(&mut self, error: StoreError, now: Instant) {
        let is_moving = error == StoreError::Moving;
        if !is_moving {
            self.refuse_all(&Fault::Store(error));
        }
        let retry_at = now + if is_moving { RETRY_MOVING } else { RETRY };
        let has_work = !self.queue.is_empty() || self.unstored_reports() > 0;
        (self.is_due, self.forecast, self.retry_at) = (false, None, has_work.then_some(retry_at));
    }

    /// Gives a permit to the best waiter that it fits, now or at its time.
    fn serve(&mut self, demand: &Demand, grant: &Grant, now: Instant) {
        let head = self.queue.head(demand.rank).filter(|(_, waiter)| waiter.fits(demand));
        let Some((place, waiter)) =
            head.map(|(place, _)| place).and_then(|place| Some((place, self.queue.remove(place)?)))
        else {
            return self.give_back(grant.stamp, now);
        };
        let granted = Granted {
            budget: self.id.clone(),
            stamp: grant.stamp,
            scopes: Vec::new(),
            asked_at: waiter.since,
            at: grant.starts_at.unwrap_or(self.last_step),
            stale_at: grant.stale_at,
            cause: self.cause_since(waiter.since, grant.starts_at.is_some()),
            gap: self.gap,
        };
        let served = Served { place, waiter, granted };
        if served.granted.at <= now && self.served.is_empty() {
            self.deliver(served, now);
        } else {
            self.served.push_back(served);
        }
    }

    fn deliver(&mut self, Served { place, waiter, granted }: Served, now: Instant) {
        let stamp = granted.stamp;
        self.pacing.meter.granted(place.0, now.saturating_duration_since(waiter.since));
        self.traffic.permits += 1;
        if !waiter.reply.send(Ok(granted)) {
            self.give_back(stamp, now);
        }
    }
}
