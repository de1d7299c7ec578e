//! One budget at this coordinator: its waiters, its reports, and when it next needs Redis.

mod refusals;

use std::{mem, sync::Arc, time::Duration};

use ritmo_core::{BudgetId, latency::History};
use ritmo_store::{
    StoreError,
    budget::{Ask, Budget, CALL_SIZE, Fate, Forecast, Report, Step, Stepped},
};
use tokio::time::Instant;

use super::{
    Granted, Notice, Receipt,
    queue::{Place, Queue, Waiter},
};
use crate::{directory::Pace, fault::Fault};

/// While Redis is away, reports are tried again this often, for this long.
const RETRY: Duration = Duration::from_millis(200);
const RETRY_FOR: Duration = Duration::from_secs(30);
/// The longest that a plain report waits for a step that is coming anyway.
const MOST_DEFERRED: Duration = Duration::from_millis(600);

struct Unsent {
    report: Report,
    /// When it came in, and how old its answer was then.
    received: Instant,
    answered_ago: Duration,
    receipt: Option<Receipt>,
}

struct Flight {
    started: Instant,
    asks: Vec<Ask>,
    reports: Vec<Unsent>,
    /// The arrival number of the first waiter who came too late for this step.
    cutoff: u64,
}

pub struct OpenBudget {
    pub id: BudgetId,
    pub budget: Budget,
    pace: Arc<Pace>,
    pub queue: Queue,
    arrivals: u64,
    /// Waiters before this arrival number have had their wait estimated.
    judged: u64,
    reports: Vec<Unsent>,
    history: History,
    flight: Option<Flight>,
    /// Whether it needs a step now, and else when.
    due: bool,
    come_back: Option<Instant>,
    forecast: Option<(Instant, Forecast)>,
    most_cost: u32,
    window: Duration,
    /// The number of the last grant, for as long as its slot must still be held.
    seen: Option<(u64, Instant)>,
    pub last_used: Instant,
}

impl OpenBudget {
    pub fn new(id: BudgetId, pace: Arc<Pace>, now: Instant) -> Self {
        let budget = Budget::new(&id, pace.plan.clone());
        Self {
            window: budget.plan().limits.first().map_or(Duration::ZERO, |limit| limit.window()),
            id,
            budget,
            pace,
            queue: Queue::default(),
            arrivals: 0,
            judged: 0,
            reports: Vec::new(),
            history: History::default(),
            flight: None,
            due: false,
            come_back: None,
            forecast: None,
            most_cost: u32::MAX,
            seen: None,
            last_used: now,
        }
    }

    pub fn wants_step(&self) -> bool {
        self.due && self.flight.is_none()
    }

    /// When [`Self::tick`] has something to do.
    pub fn next_tick(&self) -> Option<Instant> {
        let deadline = self.queue.first_deadline().map(|(deadline, _)| deadline);
        self.come_back
            .into_iter()
            .chain(deadline)
            .min()
            .filter(|_| !self.due && self.flight.is_none())
    }

    pub fn unsent_reports(&self) -> usize {
        self.reports.len() + self.flight.as_ref().map_or(0, |flight| flight.reports.len())
    }

    pub fn is_idle(&self) -> bool {
        self.queue.is_empty() && self.reports.is_empty() && self.flight.is_none() && !self.due
    }

    pub fn hurry_reports(&mut self) {
        self.due |= !self.reports.is_empty();
    }

    pub fn admit(&mut self, rank: usize, waiter: Waiter) -> Result<Place, Fault> {
        let paused = self.forecast.is_some_and(|(_, it)| it.cause != ritmo_proto::Cause::Budget);
        self.due |= paused && waiter.gives_up_on_pause;
        if self.forecast.is_some() && self.queue.first().is_some_and(|(best, _)| best <= rank) {
            // Redis has been asked for those ahead, and its answer holds for this one too.
            if let Some(fault) =
                self.hopeless(&waiter, rank, self.queue.backlog_to(rank), waiter.since)
            {
                self.pace.meter.refused(&fault);
                return Err(fault);
            }
        } else {
            self.due = true;
        }
        let place = (rank, self.arrivals);
        self.arrivals += 1;
        self.queue.insert(place, waiter);
        Ok(place)
    }

    pub fn cancel(&mut self, place: Place) {
        // Other coordinators are deferring to the head of this rank, so tell them that it has gone.
        let was_head = self.queue.head(place.0).is_some_and(|(head, _)| head == place);
        self.due |= self.queue.remove(place).is_some() && was_head;
    }

    pub fn report(&mut self, notice: Notice, receipt: Option<Receipt>, now: Instant) {
        let Notice { permit, fate, latency, answered_ago, .. } = notice;
        let is_plain =
            matches!(&fate, Fate::Answered(lesson) if !lesson.throttled && lesson.wait.is_none());
        // Its slot is not free for a window yet, and with no rival nobody else would hear of it sooner.
        let slack =
            self.window.mul_f64(0.9).saturating_sub(answered_ago + latency.unwrap_or_default());
        let alone = self.forecast.is_some_and(|(_, forecast)| forecast.elsewhere == [0.0; 3]);
        let soon = self.come_back.is_some_and(|time| time <= now + slack.min(MOST_DEFERRED));
        self.due |= !(is_plain && alone && soon && receipt.is_none());
        let report = Report::new(permit.number, fate, latency, &mut self.history);
        self.reports.push(Unsent { report, received: now, answered_ago, receipt });
    }

    pub fn give_back(&mut self, granted: &Granted, now: Instant) {
        let (permit, pace, fate) = (granted.id(), self.pace.clone(), Fate::Unused);
        let notice = Notice { permit, pace, fate, latency: None, answered_ago: Duration::ZERO };
        self.report(notice, None, now);
    }

    pub fn tick(&mut self, now: Instant) {
        if self.come_back.is_some_and(|time| time <= now) || self.forecast.is_none() {
            self.due = true;
        } else {
            self.refuse_until(now, now);
        }
    }

    /// The step to send, and its size in the terms of [`CALL_SIZE`].
    pub fn start_step(&mut self, now: Instant) -> (Step, usize) {
        let later = self.reports.split_off(self.reports.len().min(CALL_SIZE));
        let reports = mem::replace(&mut self.reports, later);
        let asks = self.queue.asks(now);
        let aged = reports
            .iter()
            .map(|it| (&it.report, it.answered_ago + now.saturating_duration_since(it.received)));
        let seen = self.seen.filter(|(_, until)| now < *until).map(|(number, _)| number);
        let step =
            Step::new(&self.budget, self.history.is_slow_for(self.window), seen, aged, &asks);
        let size = 1 + reports.len();
        (self.due, self.come_back, self.last_used) = (!self.reports.is_empty(), None, now);
        self.flight = Some(Flight { started: now, asks, reports, cutoff: self.arrivals });
        (step, size)
    }

    pub fn end_step(&mut self, result: Result<&Stepped, &StoreError>, now: Instant) {
        let Some(mut flight) = self.flight.take() else { return };
        for receipt in flight.reports.iter_mut().filter_map(|unsent| unsent.receipt.take()) {
            let _ = receipt.send(result.map(|_| ()).map_err(Clone::clone));
        }
        let stepped = match result {
            Ok(stepped) => stepped,
            Err(error) => {
                self.refuse_all(&Fault::Store(error.clone()));
                flight.reports.retain(|unsent| now < unsent.received + RETRY_FOR);
                self.reports.splice(..0, flight.reports);
                self.come_back = (!self.reports.is_empty()).then(|| now + RETRY);
                self.due = self.reports.iter().any(|unsent| unsent.receipt.is_some());
                return;
            }
        };
        (self.most_cost, self.window) = (stepped.most, stepped.shortest_window);
        self.hand_out(&flight, stepped, now);
        self.forecast = stepped.forecast.map(|forecast| (now, forecast));
        match stepped.forecast {
            // More is free, for waiters unlike those who were served.
            Some(forecast) if forecast.come_back.is_zero() => self.due = true,
            Some(forecast) => {
                self.come_back = Some(now + forecast.come_back);
                self.judge(flight.cutoff, now);
                self.refuse_on_pause(forecast.cause, now);
                self.refuse_until(now + forecast.next_turn, now);
            }
            None => self.due |= !self.queue.is_empty(),
        }
    }

    fn hand_out(&mut self, flight: &Flight, stepped: &Stepped, now: Instant) {
        let mut first = stepped.next_number;
        for (ask, grant) in flight.asks.iter().zip(stepped.grants) {
            let mut left = grant.permits;
            let (at, stale_at, cost) = (flight.started, flight.started + grant.fresh, ask.cost);
            while left > 0 {
                let head = self.queue.head(ask.rank).filter(|(_, waiter)| waiter.fits(ask));
                let place = head.map(|(place, _)| place);
                let waiter = place.and_then(|place| self.queue.remove(place));
                let asked_at = waiter.as_ref().map_or(now, |waiter| waiter.since);
                let cause = self.cause_since(asked_at);
                let granted = Granted {
                    budget: self.id.clone(),
                    number: first,
                    gap: self.forecast.map_or(Duration::ZERO, |(_, forecast)| forecast.gap),
                    asked_at,
                    at,
                    stale_at,
                    cause,
                };
                (first, left) = (first + u64::from(cost), left - 1);
                let unwanted = match waiter {
                    Some(waiter) => {
                        self.pace.meter.granted(ask.rank, now.saturating_duration_since(asked_at));
                        waiter.reply.send(Ok(granted)).and_then(Result::ok)
                    }
                    None => Some(granted),
                };
                if let Some(granted) = unwanted {
                    self.give_back(&granted, now);
                }
            }
            // Redis passes over a request that can never fit, so it must not stay at the head.
            while let Some((place, _)) =
                self.queue.head(ask.rank).filter(|(_, it)| it.cost > stepped.most)
            {
                self.refuse(place, Fault::never_fits(stepped.most));
                self.due = true;
            }
        }
        if first > stepped.next_number {
            self.seen = Some((first, flight.started + self.window));
        }
    }
}
