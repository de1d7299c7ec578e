//! A coordinator's copy of one ledger: its law, its clock, and the reports on their way to it.

use std::time::Duration;

use ritmo_core::{BudgetId, Orders, Stamp};
use ritmo_law::{Advice, End, Law, Rules, Terms};
use ritmo_proto::Cause;
use tokio::time::Instant;

use super::{
    Demand, Forecast, Grant, PermitReport, Receipt, StepCall, StepReplies,
    call::LedgerReply,
    clock::LedgerClock,
    duration, millis,
    reports::{self, Reports},
    wire::{self, AskRecord, GrantRecord, Packed, StepRecord},
};
use crate::StoreError;

/// A slot is held for a window from its grant anyway, so a plain report may wait for most of that.
const DEFERRED_SHARE: f64 = 0.8;
/// But no longer than this, since a crash loses it.
const LONGEST_DEFERRED: Duration = Duration::from_secs(5);
/// The error in a ledger's clock that pacing absorbs, as a share of the window: under half the guard.
const CLOCK_TOLERANCE: f64 = 0.02;

#[derive(Default)]
pub struct LedgerCopy {
    law: Law,
    /// The version of the stored law that `law` grew from, and whether it has grown.
    version: f64,
    is_changed: bool,
    /// Whether others may need what it has learned. While a budget has slack and all goes as planned,
    /// that is only its usual latency, and storing it would be a sixth of Redis's work.
    is_worth_storing: bool,
    /// `None` before the first reply.
    clock: Option<LedgerClock>,
    reports: Reports,
    /// When the reports, or what they taught, must leave.
    store_by: Option<Instant>,
    /// Whether other coordinators were at work on this budget at the last step.
    is_contested: bool,
    seen: Option<LastGrant>,
    under_way: Option<UnderWay>,
}

/// Each step names it, so that the ledger notices if it has lost it.
#[derive(Clone, Copy)]
struct LastGrant {
    /// The number after it.
    end: u64,
    primary: u32,
    held_until: Instant,
}

#[derive(Clone, Copy)]
struct UnderWay {
    carries_law: bool,
    window: f64,
    /// By demand: the cost, and the freshness of its permits.
    demands: [(u32, f32); 3],
}

impl LedgerCopy {
    pub fn unstored_reports(&self) -> usize {
        self.reports.len()
    }

    /// When a step should leave for the sake of the reports.
    pub fn store_by(&self) -> Option<Instant> {
        self.store_by
    }

    /// Whether a report that the ledger has yet to hear of asks for a pause.
    pub fn knows_of_a_pause(&self) -> bool {
        self.reports.pause_until().is_some()
    }

    /// Whether the ledger must still be holding the slot of a grant that it made here.
    pub fn has_recent_grant(&self, now: Instant) -> bool {
        self.seen.is_some_and(|seen| now < seen.held_until)
    }

    pub fn terms(&self, rules: Rules, now: Instant) -> Terms {
        self.law.terms(rules, self.time_at(now))
    }

    fn time_at(&self, now: Instant) -> f64 {
        self.clock.map_or(0.0, |clock| clock.time_at(now))
    }

    fn store_no_later_than(&mut self, time: Instant) {
        self.store_by = Some(self.store_by.map_or(time, |other| other.min(time)));
    }

    /// Learns a report. A plain one changes nothing for now, and can ride with a later step, so its
    /// receipt is given at once.
    pub fn report(&mut self, rules: Rules, report: PermitReport, mut receipt: Option<Receipt>) {
        let (now, mut advice) = (report.received, Advice::default());
        let mut store_by = now;
        let is_from_elsewhere = self.seen.is_none_or(|seen| report.permit.end() > seen.end);
        self.is_worth_storing |= is_from_elsewhere;
        if let Some(clock) = &self.clock {
            advice = reports::learn(&mut self.law, rules, clock, &report);
            self.is_changed = true;
            self.is_worth_storing |= advice.changes_terms;
            let makes_room = report.end == End::Unused || rules.plan.in_flight.most > 0;
            if !advice.changes_terms && advice.pause_until.is_none() && !makes_room {
                receipt.take().map(|receipt| receipt.send(Ok(())));
                let by = report.permit.granted as f64 + DEFERRED_SHARE * advice.window;
                let slack = duration(by - clock.time_at(now)).min(LONGEST_DEFERRED);
                store_by += if self.is_contested { Duration::ZERO } else { slack };
            }
        }
        self.store_no_later_than(store_by);
        self.reports.push(report, advice, receipt);
    }

    /// Adds this budget's step to a call. `demands` come best priority first.
    pub fn start_step(
        &mut self,
        call: &mut StepCall,
        (id, orders): (&BudgetId, &Orders),
        rules: Rules,
        demands: &[Demand],
    ) {
        self.add_step(call, id, orders, rules, Some(demands));
    }

    /// With no `demands`, the step describes the ledger.
    pub(super) fn add_step(
        &mut self,
        call: &mut StepCall,
        id: &BudgetId,
        orders: &Orders,
        rules: Rules,
        demands: Option<&[Demand]>,
    ) {
        let (describes, now) = (demands.is_none(), self.time_at(call.started));
        // Reports cannot be read without the ledger's clock and law, so a first step only fetches
        // those. It asks for nothing, since one of the reports may be a 429.
        let only_fetches = self.clock.is_none() && self.reports.len() > 0;
        let demands = demands.filter(|_| !only_fetches).unwrap_or_default();
        self.obey(orders);
        let terms = self.law.terms(rules, now);
        self.is_worth_storing |= terms.keep_until > now || terms.room.is_some();

        let mut scratch = std::mem::take(&mut call.scratch);
        scratch.clear();
        wire::put_terms(&terms, rules.plan.burst, rules.plan.in_flight, &mut scratch);
        let law_from = scratch.len();
        let carries_law = self.is_changed && self.is_worth_storing;
        if carries_law {
            (self.is_changed, self.is_worth_storing) = (false, false);
            self.law.encode(&mut scratch);
        }
        let wait = self.reports.pause_until().map_or(0.0, |until| until - now);
        let settled = (!only_fetches).then(|| self.reports.start_step()).into_iter().flatten();
        let seen = self.seen.filter(|seen| call.started < seen.held_until);
        let step = StepRecord {
            version: self.version,
            seen: seen.map_or(0.0, |seen| seen.end as f64),
            seen_at: seen.map_or(0, |seen| seen.primary),
            orders: orders.version as f64,
            paused: orders.paused.into(),
            describes: describes.into(),
            wait: wait as f32,
            keep_until: terms.keep_until,
            terms: &scratch[..law_from],
            law: &scratch[law_from..],
            reports: settled.clone().count() as u16,
            asks: demands.len() as u8,
        };
        let mut under_way =
            UnderWay { carries_law, window: terms.window(), demands: [(0, 0.0); 3] };
        call.add(id, step.reports.into(), |out| {
            step.put(out);
            settled.for_each(|report| report.put(out));
            for (demand, noted) in demands.iter().zip(&mut under_way.demands) {
                let freshness = self.law.freshness(rules, terms.window(), demand.will_report, now);
                *noted = (demand.cost, freshness.fresh as f32);
                ask(demand, freshness.patience).put(out);
            }
        });
        (call.scratch, self.under_way, self.store_by) = (scratch, Some(under_way), None);
    }

    /// Takes this budget's reply, and adds its permits to `grants`.
    pub fn end_step(
        &mut self,
        (call, replies): (&StepCall, &mut StepReplies),
        rules: Rules,
        now: Instant,
        grants: &mut Vec<Grant>,
    ) -> Result<Option<Forecast>, StoreError> {
        let under_way = self.under_way.ok_or_else(StoreError::malformed)?;
        let (primary, held_until) = (replies.primary, call.started + duration(under_way.window));
        let (mut reply, clock) = self.take_reply(call, replies, rules, now)?;
        while let Some(run) = GrantRecord::take(&mut reply.grants) {
            let demand = usize::from(run.ask).wrapping_sub(1);
            let &(cost, fresh) = under_way.demands.get(demand).ok_or_else(StoreError::malformed)?;
            let start = reply.end.now + f64::from(run.starts_in);
            let starts_at = (run.starts_in > 0.0).then(|| clock.not_before(start));
            let stale_at = clock.not_after(run.granted + f64::from(fresh));
            let (first, granted) = (run.number as u64, run.granted.ceil() as u64);
            for before in (0..u64::from(run.permits)).map(|index| index * u64::from(cost)) {
                let held = (run.held + before as f64 + f64::from(cost)) as u32;
                let stamp = Stamp { number: first + before, cost, granted, held };
                grants.push(Grant { demand, stamp, starts_at, stale_at });
                self.seen = Some(LastGrant { end: stamp.end(), primary, held_until });
            }
        }
        Ok(reply.forecast.map(|it| {
            let at = |delay: f32| clock.not_before(reply.end.now + f64::from(delay));
            let elsewhere = [it.urgent_elsewhere, it.normal_elsewhere, it.bulk_elsewhere];
            self.is_worth_storing = true;
            self.is_contested |= elsewhere != [0.0; 3];
            let early = clock
                .not_before(reply.end.now + f64::from(it.come_back) - millis(call.distance.lead()));
            let cause = Cause::try_from(i32::from(it.cause)).unwrap_or_default();
            Forecast { next_turn: at(it.next_turn), come_back: early, cause, elsewhere }
        }))
    }

    /// Brings the copy up to date with a reply.
    pub(super) fn take_reply<'a>(
        &mut self,
        call: &StepCall,
        replies: &'a mut StepReplies,
        rules: Rules,
        now: Instant,
    ) -> Result<(LedgerReply<'a>, LedgerClock), StoreError> {
        let UnderWay { carries_law, window, .. } =
            self.under_way.take().ok_or_else(StoreError::malformed)?;
        let reply = replies.next().inspect_err(|error| {
            self.reports.fail_step(error, now);
            self.is_changed |= carries_law;
            self.is_worth_storing |= carries_law;
            self.store_by = (self.reports.len() > 0).then_some(now);
        })?;
        let (end, was_first) = (reply.end, self.clock.is_none());
        let tolerance = if rules.plan.strict { 0.0 } else { CLOCK_TOLERANCE * window };
        let clock =
            LedgerClock::after_reply(self.clock, end.now, now - call.started, now, tolerance);
        let was_current = end.was_current == 1;
        let newer = Law::decode(end.law);
        let is_expected = was_current && end.version == self.version + f64::from(carries_law);
        (self.clock, self.version, self.is_contested) = (Some(clock), end.version, newer.is_some());
        self.reports.end_step(was_current);

        if was_first || newer.is_some() {
            if let Some(newer) = newer {
                (self.law, self.is_changed) = (newer, false);
            }
            if self.reports.len() > 0 {
                (self.is_changed, self.is_worth_storing) = (true, true);
                let is_urgent = self.reports.learn_again(&mut self.law, rules, &clock);
                let slack = duration(window / 2.0).min(LONGEST_DEFERRED);
                self.store_no_later_than(if is_urgent { now } else { now + slack });
            }
        } else if !is_expected {
            // The ledger has started anew, and what this copy knows is still true.
            self.is_changed |= !(was_current && carries_law) && self.law != Law::default();
        }
        if self.store_by.is_none() && self.reports.len() > 0 {
            self.store_by = Some(now);
        }
        Ok((reply, clock))
    }

    /// Returns whether the ledger lacks anything that this copy knows.
    pub(super) fn obey(&mut self, orders: &Orders) -> bool {
        if self.law.obey(orders) {
            (self.is_changed, self.is_worth_storing) = (true, true);
        }
        self.is_changed
    }
}

fn ask(demand: &Demand, patience: f64) -> AskRecord {
    let [age, next_age] = demand.ages.map(|age| millis(age) as f32);
    AskRecord {
        rank: demand.rank as u8 + 1,
        permits: demand.permits,
        cost: demand.cost,
        will_report: demand.will_report.into(),
        patience: patience as f32,
        backlog: demand.backlog,
        age,
        next_age,
    }
}
