//! What waits to go out on one stream, and who waits for its answers.

use std::{
    collections::{BTreeMap, VecDeque},
    mem,
    sync::Arc,
    task::{Poll, Waker},
    time::{Duration, Instant},
};

use ritmo_proto::{AcquireRequest, Answer, Ask, ExchangeRequest, ReportRequest, answer::Verdict};
use tokio::sync::oneshot;
use tracing::Span;

use super::{ArrivedPermit, AskOptions, AskResult};
use crate::{
    coordinators::{FailedTry, Remote},
    report::{self, Fate},
    trace,
};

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

struct UnsentAsk {
    options: AskOptions,
    reply: oneshot::Sender<AskResult>,
}

struct SentAsk {
    /// Its permit's age counts from here.
    at: Instant,
    reply: oneshot::Sender<AskResult>,
}

#[derive(Clone)]
pub(super) struct PendingReport {
    pub(super) key: u64,
    permit_id: String,
    fate: Fate,
    traceparent: String,
}

impl PendingReport {
    /// Only an error carries the current span, since only its pause is drawn under that.
    pub(super) fn new(key: u64, permit_id: String, fate: Fate) -> Self {
        let traceparent =
            if fate.is_error() { trace::traceparent(&Span::current()) } else { String::new() };
        Self { key, permit_id, fate, traceparent }
    }
}

pub(super) struct OpenStream {
    pub(super) id: u64,
    remote: Arc<Remote>,
    /// It takes nothing new, and closes after its last answer.
    retired: bool,
    /// By their ids, which rise.
    unsent: VecDeque<(u64, UnsentAsk)>,
    sent: BTreeMap<u64, SentAsk>,
    cancels: Vec<u64>,
    reports: VecDeque<PendingReport>,
    doubted: VecDeque<(Instant, PendingReport)>,
    /// Those who wait for its end. They get a value only if it was clean.
    flushers: Vec<oneshot::Sender<()>>,
    waker: Option<Waker>,
}

impl OpenStream {
    pub(super) fn new(id: u64, remote: Arc<Remote>) -> Self {
        let (unsent, sent, cancels, reports, doubted, flushers, waker) = Default::default();
        Self {
            id,
            remote,
            retired: false,
            unsent,
            sent,
            cancels,
            reports,
            doubted,
            flushers,
            waker,
        }
    }

    pub(super) fn takes_work_for(&self, remote: &Arc<Remote>) -> bool {
        !self.retired && Arc::ptr_eq(&self.remote, remote)
    }

    pub(super) fn ask(&mut self, id: u64, options: AskOptions, reply: oneshot::Sender<AskResult>) {
        self.unsent.push_back((id, UnsentAsk { options, reply }));
        self.wake();
    }

    pub(super) fn report(&mut self, report: PendingReport) {
        self.reports.push_back(report);
        self.wake();
    }

    pub(super) fn cancel(&mut self, id: u64) {
        if self.sent.remove(&id).is_some() {
            self.cancels.push(id);
        } else if let Ok(index) = self.unsent.binary_search_by_key(&id, |(id, _)| *id) {
            self.unsent.remove(index);
        }
        self.wake();
    }

    /// Its open asks keep their place among the waiters.
    pub(super) fn retire(&mut self) {
        self.retired = true;
        self.wake();
    }

    /// Ends it once its reports are out. Its open asks lose their place, and are made again.
    pub(super) fn end(&mut self) -> oneshot::Receiver<()> {
        self.cancels.extend(mem::take(&mut self.sent).into_keys());
        self.unsent.clear();
        self.retire();
        let (flusher, ended) = oneshot::channel();
        self.flushers.push(flusher);
        ended
    }

    /// Whether it has nothing more to say or to hear.
    pub(super) fn is_spent(&self) -> bool {
        self.retired && self.sent.is_empty() && self.unsent.is_empty() && self.reports.is_empty()
    }

    pub(super) fn tell_flushers(self) {
        self.flushers.into_iter().for_each(|flusher| _ = flusher.send(()));
    }

    /// Fails its open asks, oldest first, and gives the reports that may not have been read.
    pub(super) fn fail(
        mut self,
        failed: &FailedTry,
    ) -> impl Iterator<Item = PendingReport> + use<> {
        self.forget_old(Instant::now());
        let sent = self.sent.into_values().map(|ask| ask.reply);
        for reply in sent.chain(self.unsent.into_iter().map(|(_, ask)| ask.reply)) {
            let _ = reply.send(Err(failed.clone()));
        }
        self.doubted.into_iter().map(|(_, report)| report).chain(self.reports)
    }

    /// Hands an answer to its caller. Gives the id of a permit whose ask was cancelled meanwhile.
    pub(super) fn answer(&mut self, Answer { id, verdict }: Answer) -> Option<String> {
        let (result, reply) = match (verdict?, self.sent.remove(&id)) {
            (Verdict::Permit(permit), Some(ask)) => {
                let (deadline, cause) = (report::deadline(ask.at, &permit), permit.cause());
                let (id, success_may_throttle) = (permit.id, permit.success_may_throttle);
                (Ok(ArrivedPermit { id, deadline, cause, success_may_throttle }), ask.reply)
            }
            (Verdict::Refusal(refusal), Some(ask)) => {
                (Err(FailedTry::Answered(refusal.into())), ask.reply)
            }
            (Verdict::Permit(permit), None) => return Some(permit.id),
            (Verdict::Refusal(_), None) => return None,
        };
        let _ = reply.send(result);
        if self.is_spent() {
            self.wake();
        }
        None
    }

    /// The next message, as soon as there is anything to say.
    pub(super) fn poll_next(&mut self, waker: &Waker) -> Poll<Option<ExchangeRequest>> {
        if self.unsent.is_empty() && self.reports.is_empty() && self.cancels.is_empty() {
            self.waker = Some(waker.clone());
            return if self.is_spent() { Poll::Ready(None) } else { Poll::Pending };
        }
        let now = Instant::now();
        let (asks, reports) = (self.take_asks(now), self.take_reports(now));
        Poll::Ready(Some(ExchangeRequest { asks, reports, cancels: mem::take(&mut self.cancels) }))
    }

    fn wake(&mut self) {
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }

    fn take_asks(&mut self, now: Instant) -> Vec<Ask> {
        let batch = self.unsent.drain(..self.unsent.len().min(BATCH));
        Vec::from_iter(batch.map(|(id, UnsentAsk { options, reply })| {
            self.sent.insert(id, SentAsk { at: now, reply });
            let request = AcquireRequest {
                budget: Some(options.budget.to_proto()),
                priority: options.priority.into(),
                max_wait_seconds: Some(
                    options.give_up.saturating_duration_since(now).as_secs_f64(),
                ),
                cost: options.cost,
                will_report: true,
                scopes: options.scopes.into_iter().collect(),
            };
            Ask { id, request: Some(request), traceparent: options.traceparent }
        }))
    }

    fn take_reports(&mut self, now: Instant) -> Vec<ReportRequest> {
        self.forget_old(now);
        let mut requests = Vec::with_capacity(self.reports.len().min(BATCH));
        let mut headers = 0;
        while requests.len() < BATCH
            && headers < BATCH_HEADERS
            && let Some(report) = self.reports.pop_front()
        {
            if self.doubted.len() < if report.fate.is_error() { 2 * DOUBTED } else { DOUBTED } {
                self.doubted.push_back((now, report.clone()));
            }
            let request = report.fate.into_request(report.permit_id, now);
            headers +=
                request.headers.len() + request.body.len().div_ceil(crate::report::HEADER_BYTES);
            requests.push(ReportRequest { traceparent: report.traceparent, ..request });
        }
        requests
    }

    fn forget_old(&mut self, now: Instant) {
        let old = self.doubted.partition_point(|(sent, _)| now.duration_since(*sent) > DOUBT);
        self.doubted.drain(..old);
    }
}
