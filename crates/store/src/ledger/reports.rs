//! The reports that a coordinator holds until their ledger has all that they teach.
//!
//! Each is learned at once, on this coordinator's copy of the law. If that copy turns out to be stale,
//! its slot and its pause count all the same, and it is learned again on the newer law.

use std::time::Duration;

use ritmo_core::Stamp;
use ritmo_law::{Advice, End, Law, Report, Rules};
use tokio::{sync::oneshot, time::Instant};

use super::{CALL_SIZE, clock::LedgerClock, wire::ReportRecord};
use crate::StoreError;

/// Where coordinators keep overtaking each other, reports are plenty, so one is given up after this
/// many tries to store what it taught.
const MOST_TRIES: u8 = 3;
/// While Redis is away, a report is kept for this long.
const KEPT_FOR: Duration = Duration::from_secs(30);

/// Told when the ledger has a report.
pub type Receipt = oneshot::Sender<Result<(), StoreError>>;

#[derive(Debug, Clone, PartialEq)]
pub struct PermitReport {
    pub permit: Stamp,
    pub end: End,
    /// How long before `received` the request was written, if the holder knows, and was answered.
    pub written_ago: Option<Duration>,
    pub answered_ago: Duration,
    pub received: Instant,
}

struct Unstored {
    report: PermitReport,
    advice: Advice,
    /// The steps that have carried it.
    tries: u8,
    receipt: Option<Receipt>,
}

#[derive(Default)]
pub(super) struct Reports {
    /// Oldest first. The first `under_way` are in a step.
    list: Vec<Unstored>,
    under_way: usize,
}

pub(super) fn learn(law: &mut Law, rules: Rules, clock: &LedgerClock, it: &PermitReport) -> Advice {
    let before = |ago: Duration| clock.time_at(it.received) - super::millis(ago);
    let (written, ended) = (it.written_ago.map(before), before(it.answered_ago));
    law.learn(rules, &Report { permit: it.permit, end: &it.end, written, ended })
}

impl Reports {
    pub fn len(&self) -> usize {
        self.list.len()
    }

    pub fn push(&mut self, report: PermitReport, advice: Advice, receipt: Option<Receipt>) {
        if self.list.capacity() == 0 {
            self.list.reserve_exact(1);
        }
        self.list.push(Unstored { report, advice, tries: 0, receipt });
    }

    /// Returns whether any of them must reach the ledger at once.
    pub fn learn_again(&mut self, law: &mut Law, rules: Rules, clock: &LedgerClock) -> bool {
        let mut is_urgent = false;
        for it in &mut self.list {
            it.advice = learn(law, rules, clock, &it.report);
            is_urgent |= it.tries == 0 || it.advice.changes_terms || it.receipt.is_some();
        }
        is_urgent
    }

    /// The end of the longest pause that the ledger has not heard of.
    pub fn pause_until(&self) -> Option<f64> {
        let unsent = self.list.iter().filter(|it| it.tries == 0);
        unsent.filter_map(|it| it.advice.pause_until).reduce(f64::max)
    }

    /// Puts the oldest into a step. Returns the slots that they settle.
    pub fn start_step(&mut self) -> impl Iterator<Item = ReportRecord> + Clone {
        self.under_way = self.list.len().min(CALL_SIZE);
        self.list[..self.under_way].iter().filter(|it| it.tries == 0).map(|it| ReportRecord {
            number: it.report.permit.number as f64,
            counted_by: it.advice.counted_by.unwrap_or(0.0),
        })
    }

    /// `was_current` says whether the step's law was stored.
    pub fn end_step(&mut self, was_current: bool) {
        let carried = ..std::mem::take(&mut self.under_way);
        self.list[carried].iter_mut().for_each(|it| it.tries += 1);
        for done in self.list.extract_if(carried, |it| was_current || it.tries >= MOST_TRIES) {
            done.receipt.map(|receipt| receipt.send(Ok(())));
        }
        if self.list.is_empty() {
            self.list = Vec::new();
        }
    }

    pub fn fail_step(&mut self, error: &StoreError, now: Instant) {
        self.under_way = 0;
        for it in self.list.iter_mut().filter(|_| *error != StoreError::Moving) {
            it.receipt.take().map(|receipt| receipt.send(Err(error.clone())));
        }
        for late in self.list.extract_if(.., |it| it.report.received + KEPT_FOR <= now) {
            late.receipt.map(|receipt| receipt.send(Err(error.clone())));
        }
    }
}
