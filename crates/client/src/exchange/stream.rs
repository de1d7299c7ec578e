//! What waits to go out on one stream.

use std::{
    collections::{HashMap, VecDeque},
    mem,
    net::SocketAddr,
    task::Waker,
    time::{Duration, Instant},
};

use ritmo_proto::{AcquireRequest, Ask, ExchangeRequest, ReportRequest};
use tokio::sync::oneshot;

use super::{Verdict, Want};
use crate::report::Fate;

/// The most asks in one message. Small enough for the coordinator to start on one while the next
/// is being written.
const BATCH: usize = 256;
/// The most headers in one message's reports, which keeps it inside gRPC's 4 MiB.
const BATCH_HEADERS: usize = 2048;
/// Reports get no answer, so those sent this shortly before a stream breaks are sent again.
const DOUBT: Duration = Duration::from_secs(5);
/// The most reports kept for that, since one that is lost only holds its slot for a few seconds.
/// An error may pause the whole fleet, so as many again are kept of those.
const DOUBTED: usize = 1024;

/// An ask that has no verdict yet.
pub(super) struct Open {
    pub(super) want: Want,
    pub(super) reply: oneshot::Sender<Verdict>,
    pub(super) lane: Option<u64>,
    /// When it went out on its lane. Its permit's age counts from here.
    pub(super) sent: Option<Instant>,
    /// How many times in a row it had to move soon after it was placed.
    pub(super) bounces: u32,
}

#[derive(Clone)]
pub(super) struct Report {
    pub(super) hash: u64,
    pub(super) permit_id: String,
    pub(super) fate: Fate,
}

pub(super) struct Lane {
    pub(super) address: SocketAddr,
    pub(super) opened: Instant,
    /// Asks that were placed here and have no verdict.
    pub(super) open: usize,
    /// It takes nothing new, and closes after its last verdict.
    pub(super) retired: bool,
    /// Those who wait for its end. They get a value only if it was clean.
    pub(super) flushers: Vec<oneshot::Sender<()>>,
    pub(super) asks: VecDeque<u64>,
    pub(super) cancels: Vec<u64>,
    pub(super) reports: VecDeque<Report>,
    doubted: VecDeque<(Instant, Report)>,
    pub(super) waker: Option<Waker>,
}

impl Lane {
    pub(super) fn new(address: SocketAddr) -> Self {
        Self {
            address,
            opened: Instant::now(),
            open: 0,
            retired: false,
            flushers: Vec::new(),
            asks: VecDeque::new(),
            cancels: Vec::new(),
            reports: VecDeque::new(),
            doubted: VecDeque::new(),
            waker: None,
        }
    }

    pub(super) fn wake(&mut self) {
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }

    /// Notes that one of its asks has a verdict, or has left.
    pub(super) fn release(&mut self) {
        self.open -= 1;
        if self.is_done() {
            self.wake();
        }
    }

    pub(super) fn is_done(&self) -> bool {
        self.retired && self.open == 0
    }

    /// The next message of lane `id`, if there is anything to say.
    pub(super) fn take(
        &mut self,
        id: u64,
        open: &mut HashMap<u64, Open>,
    ) -> Option<ExchangeRequest> {
        if self.asks.is_empty() && self.reports.is_empty() && self.cancels.is_empty() {
            return None;
        }
        let now = Instant::now();
        let count = self.asks.len().min(BATCH);
        let mut asks = Vec::with_capacity(count);
        asks.extend(self.asks.drain(..count).filter_map(|ask_id| {
            let ask = open.get_mut(&ask_id).filter(|ask| ask.lane == Some(id))?;
            ask.sent = Some(now);
            Some(ask.want.to_ask(ask_id, now))
        }));
        let reports = self.take_reports(now);
        Some(ExchangeRequest { asks, reports, cancels: mem::take(&mut self.cancels) })
    }

    fn take_reports(&mut self, now: Instant) -> Vec<ReportRequest> {
        self.forget_old(now);
        let mut requests = Vec::with_capacity(self.reports.len().min(BATCH));
        let mut headers = 0;
        while requests.len() < BATCH
            && headers < BATCH_HEADERS
            && let Some(report) = self.reports.pop_front()
        {
            let is_error = matches!(report.fate, Fate::Answered { status: 400.., .. });
            if self.doubted.len() < if is_error { 2 * DOUBTED } else { DOUBTED } {
                self.doubted.push_back((now, report.clone()));
            }
            let request = report.fate.into_request(report.permit_id, now);
            headers += request.headers.len();
            requests.push(request);
        }
        requests
    }

    fn forget_old(&mut self, now: Instant) {
        let old = self.doubted.partition_point(|(sent, _)| now.duration_since(*sent) > DOUBT);
        self.doubted.drain(..old);
    }

    /// The reports that the coordinator may not have read, now that the stream has broken.
    pub(super) fn into_unread(mut self) -> impl Iterator<Item = Report> {
        self.forget_old(Instant::now());
        self.doubted.into_iter().map(|(_, report)| report).chain(self.reports)
    }
}

impl Want {
    fn to_ask(&self, id: u64, now: Instant) -> Ask {
        let request = AcquireRequest {
            budget: Some(self.budget.to_proto()),
            priority: self.priority.into(),
            max_wait_seconds: Some(self.give_up.saturating_duration_since(now).as_secs_f64()),
            cost: self.cost,
            will_report: true,
        };
        Ask { id, request: Some(request), traceparent: self.traceparent.clone() }
    }
}
