//! Decides which coordinator gets each ask and report, and moves them when one fails.

use std::{
    collections::{HashMap, VecDeque},
    mem,
    net::SocketAddr,
    sync::Weak,
    task::{Poll, Waker},
    time::Duration,
};

use ritmo_proto::{Answer, ExchangeRequest, answer};
use tokio::sync::{oneshot, watch};

use super::{
    Exchange, Grant, Verdict, Want,
    health::{Health, Member},
    lane::{Lane, Open, Report},
    stream,
};
use crate::{
    Error,
    report::{self, Fate},
};

/// The most reports held while no coordinator is reachable. The oldest go first.
const HELD_REPORTS: usize = 10_000;
/// An ask fails once this many streams in a row have broken under it within [`SOON`].
const BOUNCES: u32 = 5;
const SOON: Duration = Duration::from_secs(5);

pub(super) struct Router {
    exchange: Weak<Exchange>,
    pub(super) members: Vec<Member>,
    pub(super) ready: watch::Sender<bool>,
    /// Why the last coordinator that failed did so. `None` before the first look.
    pub(super) fault: Option<Error>,
    lanes: HashMap<u64, Lane>,
    open: HashMap<u64, Open>,
    held_asks: Vec<u64>,
    held_reports: VecDeque<Report>,
    last_id: u64,
}

impl Router {
    pub(super) fn new(exchange: Weak<Exchange>) -> Self {
        Self {
            exchange,
            members: Vec::new(),
            ready: watch::Sender::new(false),
            fault: None,
            lanes: HashMap::new(),
            open: HashMap::new(),
            held_asks: Vec::new(),
            held_reports: VecDeque::new(),
            last_id: 0,
        }
    }

    pub(super) fn ask(&mut self, want: Want, reply: oneshot::Sender<Verdict>) -> u64 {
        self.last_id += 1;
        let id = self.last_id;
        self.place(id, Open { want, reply, lane: None, sent: None, bounces: 0 }, None);
        id
    }

    pub(super) fn cancel(&mut self, id: u64) {
        if let Some(ask) = self.open.remove(&id)
            && let Some(lane) = ask.lane.and_then(|lane| self.lanes.get_mut(&lane))
        {
            lane.cancels.extend(ask.sent.map(|_| id));
            lane.release();
            lane.wake();
        }
    }

    /// The lane to the best coordinator for a budget, opened if need be.
    fn route(&mut self, hash: u64, avoid: Option<SocketAddr>) -> Option<(u64, &mut Lane)> {
        let member = (self.members.iter_mut())
            .filter(|member| Some(member.coordinator.address) != avoid)
            .max_by_key(|member| (member.health, member.weight(hash)))
            .filter(|member| matches!(member.health, Health::Serving | Health::NotServing))?;
        let id = match member.lane {
            Some(id) => id,
            None => {
                self.last_id += 1;
                self.lanes.insert(self.last_id, Lane::new(member.coordinator.address));
                stream::spawn(self.exchange.upgrade()?, member.coordinator.clone(), self.last_id);
                *member.lane.insert(self.last_id)
            }
        };
        let lane = self.lanes.get_mut(&id)?;
        lane.wake();
        Some((id, lane))
    }

    fn place(&mut self, id: u64, mut ask: Open, avoid: Option<SocketAddr>) {
        ask.sent = None;
        ask.lane = self.route(ask.want.hash, avoid).map(|(lane_id, lane)| {
            lane.asks.push_back(id);
            lane.open += 1;
            lane_id
        });
        if ask.lane.is_none() {
            let hope = self.members.iter().any(|member| member.health == Health::Unknown);
            match &self.fault {
                Some(fault) if !hope => return drop(ask.reply.send(Err(fault.clone()))),
                _ => self.held_asks.push(id),
            }
        }
        self.open.insert(id, ask);
    }

    pub(super) fn place_report(&mut self, report: Report) {
        if let Some((_, lane)) = self.route(report.hash, None) {
            return lane.reports.push_back(report);
        }
        if self.held_reports.len() == HELD_REPORTS {
            self.held_reports.pop_front();
        }
        self.held_reports.push_back(report);
    }

    /// Acts on a change in the members' health.
    pub(super) fn settle(&mut self) {
        let ready = self.members.iter().any(|member| member.health == Health::Serving);
        // A stream that merely ended is no reason to look unready while its coordinator is asked.
        if ready || self.members.iter().all(|member| member.health != Health::Unknown) {
            self.ready.send_if_modified(|was| mem::replace(was, ready) != ready);
        }
        for report in mem::take(&mut self.held_reports) {
            self.place_report(report);
        }
        for id in mem::take(&mut self.held_asks) {
            if let Some(ask) = self.open.remove(&id) {
                self.place(id, ask, None);
            }
        }
    }

    pub(super) fn poll_lane(&mut self, id: u64, waker: &Waker) -> Poll<Option<ExchangeRequest>> {
        let Some(lane) = self.lanes.get_mut(&id) else { return Poll::Ready(None) };
        let batch = lane.take(id, &mut self.open);
        if batch.is_some() || lane.is_done() {
            return Poll::Ready(batch);
        }
        lane.waker = Some(waker.clone());
        Poll::Pending
    }

    pub(super) fn answer(&mut self, lane_id: u64, Answer { id, verdict }: Answer) {
        let Some((lane, verdict)) = self.lanes.get_mut(&lane_id).zip(verdict) else { return };
        let (mut ask, sent) = match self.open.remove(&id) {
            Some(ask @ Open { lane: Some(on), sent: Some(sent), .. }) if on == lane_id => {
                (ask, sent)
            }
            // It was cancelled, or has moved, while this answer was on its way.
            moved => {
                self.open.extend(moved.map(|ask| (id, ask)));
                if let answer::Verdict::Permit(permit) = verdict {
                    self.place_report(Report {
                        hash: id,
                        permit_id: permit.id,
                        fate: Fate::Unused,
                    });
                }
                return;
            }
        };
        lane.release();
        let verdict = match verdict {
            answer::Verdict::Permit(permit) => {
                let (deadline, cause) = (report::deadline(sent, &permit), permit.cause());
                Ok(Grant { id: permit.id, deadline, cause })
            }
            answer::Verdict::Refusal(refusal) => Err(refusal.into()),
        };
        // This coordinator alone may be stopping, or cut off from Redis.
        let here = lane.address;
        let elsewhere = |member: &Member| {
            member.health == Health::Serving && member.coordinator.address != here
        };
        if matches!(verdict, Err(Error::Unavailable(_)))
            && ask.bounces < BOUNCES
            && self.members.iter().any(elsewhere)
        {
            ask.bounces += 1;
            return self.place(id, ask, Some(here));
        }
        let _ = ask.reply.send(verdict);
    }

    /// Sends nothing new down a lane. Its open asks keep their place among the waiters.
    pub(super) fn retire(&mut self, id: u64) {
        for member in self.members.iter_mut().filter(|member| member.lane == Some(id)) {
            member.lane = None;
        }
        if let Some(lane) = self.lanes.get_mut(&id) {
            lane.retired = true;
            lane.wake();
        }
    }

    /// Ends every lane now, moving its asks to a new one. Each receiver tells of a clean end.
    pub(super) fn close_lanes(&mut self) -> Vec<oneshot::Receiver<()>> {
        let ids: Vec<u64> = self.lanes.keys().copied().collect();
        ids.iter().for_each(|id| self.retire(*id));
        let mut ends = Vec::new();
        for id in ids {
            let asks = self.take_asks(id);
            if let Some(lane) = self.lanes.get_mut(&id) {
                let (flusher, end) = oneshot::channel();
                lane.flushers.push(flusher);
                ends.push(end);
                lane.cancels.extend(asks.iter().filter_map(|(id, ask)| ask.sent.map(|_| *id)));
                lane.open = 0;
            }
            asks.into_iter().for_each(|(id, ask)| self.place(id, ask, None));
        }
        ends
    }

    /// Whether reports wait for a coordinator that may yet turn out to be there.
    pub(super) fn holds_reports(&self) -> bool {
        !self.held_reports.is_empty()
            && self.members.iter().any(|member| member.health == Health::Unknown)
    }

    /// Moves what a lane still carried when its stream ended.
    pub(super) fn lane_ended(&mut self, id: u64, end: Result<(), Error>) {
        let Some(mut lane) = self.lanes.remove(&id) else { return };
        if end.is_ok() && lane.is_done() && lane.reports.is_empty() {
            return lane.flushers.drain(..).for_each(|flusher| _ = flusher.send(()));
        }
        let fault = end.err().unwrap_or(Error::Unavailable("the coordinator is stopping".into()));
        // Another coordinator would refuse a wrong API key all the same.
        let movable = matches!(fault, Error::Unavailable(_));
        for member in self.members.iter_mut().filter(|member| member.lane == Some(id)) {
            member.lane = None;
            if movable {
                member.doubt();
            }
        }
        let soon = lane.opened.elapsed() < SOON;
        if movable {
            lane.into_unread().for_each(|report| self.place_report(report));
        }
        for (id, mut ask) in self.take_asks(id) {
            ask.bounces = if soon { ask.bounces + 1 } else { 0 };
            if movable && ask.bounces <= BOUNCES {
                self.place(id, ask, None);
            } else {
                let _ = ask.reply.send(Err(fault.clone()));
            }
        }
    }

    /// Takes out the open asks of a lane, oldest first.
    fn take_asks(&mut self, lane: u64) -> Vec<(u64, Open)> {
        let mut asks: Vec<_> = self.open.extract_if(|_, ask| ask.lane == Some(lane)).collect();
        asks.sort_unstable_by_key(|(id, _)| *id);
        asks
    }
}
