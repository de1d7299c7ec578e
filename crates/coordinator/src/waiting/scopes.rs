//! Asks that need a slot in one or more scopes as well as in their budget.
//!
//! Each scope has a ledger of its own. An ask takes its scopes' permits first and the budget's last,
//! and keeps its place of arrival in every queue. It waits for a scope only with empty hands, so a
//! full scope holds back no request of another.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use ritmo_core::{ScopeId, provider::SCOPE_HELD_FOR};
use ritmo_proto::Cause;
use tokio::{sync::mpsc, time::Instant};

use super::{Decision, Granted, Pacing, Reply, Ticket, Want, budgets::OpenBudgets};
use crate::fault::Fault;

#[derive(Clone)]
pub struct ScopeWant {
    pub id: ScopeId,
    pub pace: Arc<Pacing>,
    /// Otherwise the ask is refused if the scope has no room now.
    pub may_wait: bool,
}

struct ScopedAsk {
    want: Want,
    reply: Reply,
    asked_at: Instant,
    /// One for each scope, and then the budget's.
    permits: Vec<Option<Granted>>,
    /// Which of those it is asking for, and its place in that queue.
    asking: Option<(usize, Ticket)>,
}

impl ScopedAsk {
    fn time_left(&self, now: Instant) -> Option<Duration> {
        self.want.max_wait.map(|wait| (self.asked_at + wait).saturating_duration_since(now))
    }

    fn holds_any(&self) -> bool {
        self.permits.iter().any(Option::is_some)
    }

    fn want_of(&self, index: usize, now: Instant) -> Want {
        let Want { ref budget, ref pace, rank, cost, .. } = self.want;
        let whole = Want { rank, cost, ..Want::one(budget.clone(), pace.clone()) };
        let max_wait = self.time_left(now);
        match self.want.scopes.get(index) {
            None => Want { max_wait, gives_up_on_pause: self.want.gives_up_on_pause, ..whole },
            Some(scope) => {
                let waits = scope.may_wait && !self.holds_any();
                let max_wait = if waits { max_wait } else { Some(Duration::ZERO) };
                Want {
                    budget: scope.id.within(budget),
                    pace: scope.pace.clone(),
                    max_wait,
                    ..whole
                }
            }
        }
    }

    /// The budget's permit with those of the scopes, once it has them all.
    fn join_permits(&mut self) -> Option<Granted> {
        let mut granted = self.permits.pop()??;
        granted.asked_at = self.asked_at;
        for (scope, permit) in self.want.scopes.iter().zip(self.permits.drain(..).flatten()) {
            granted.stale_at = granted.stale_at.min(permit.stale_at);
            if granted.cause == Cause::Unspecified && permit.cause != Cause::Unspecified {
                granted.cause = Cause::Scope;
            }
            granted.scopes.push((scope.id.clone(), permit.stamp));
        }
        Some(granted)
    }
}

pub(super) struct ScopedAsks {
    /// By their number in order of arrival.
    open: HashMap<u64, ScopedAsk>,
    /// When an ask has held a scope's permit for as long as it may.
    lapses: VecDeque<(Instant, u64)>,
    replies: mpsc::UnboundedSender<(u64, Decision)>,
    decisions: mpsc::UnboundedReceiver<(u64, Decision)>,
}

impl Default for ScopedAsks {
    fn default() -> Self {
        let (replies, decisions) = mpsc::unbounded_channel();
        Self { open: HashMap::new(), lapses: VecDeque::new(), replies, decisions }
    }
}

impl ScopedAsks {
    pub fn next_lapse(&self) -> Option<Instant> {
        self.lapses.front().map(|(at, _)| *at)
    }
}

impl OpenBudgets {
    pub(super) fn ask_in_scopes(
        &mut self,
        mut want: Want,
        reply: Reply,
        number: u64,
        now: Instant,
    ) {
        let spare = want.spare.take().map(|spare| *spare);
        let permits = want.scopes.iter().map(|_| None).chain([spare]).collect();
        self.go_on(number, ScopedAsk { want, reply, asked_at: now, permits, asking: None }, now);
    }

    pub(super) fn cancel_in_scopes(&mut self, number: u64, now: Instant) {
        let Some(mut ask) = self.scoped.open.remove(&number) else { return };
        ask.asking.iter().for_each(|(_, ticket)| self.cancel(ticket, now));
        self.give_back_all(&mut ask, now);
    }

    /// Moves on the asks that have been granted or refused one of their permits.
    pub(super) fn advance_scoped_asks(&mut self, now: Instant) {
        while let Ok((number, decision)) = self.scoped.decisions.try_recv() {
            let ask = self.scoped.open.remove(&number);
            match (ask.and_then(|mut ask| Some((ask.asking.take()?.0, ask))), decision) {
                (Some((index, mut ask)), Ok(granted)) => {
                    if index < ask.want.scopes.len() {
                        self.scoped.lapses.push_back((now + SCOPE_HELD_FOR, number));
                    }
                    ask.permits[index] = Some(granted);
                    self.go_on(number, ask, now);
                }
                (Some((index, ask)), Err(fault)) => self.refused(number, ask, index, fault, now),
                (None, Ok(granted)) => self.give_back(&granted, now),
                (None, Err(_)) => {}
            }
        }
        // A bulk request far back in the budget's queue must not keep an urgent one out of its scope.
        while let Some((_, number)) = self.scoped.lapses.pop_front_if(|(at, _)| *at <= now) {
            let Some(ask) = self.scoped.open.get_mut(&number) else { continue };
            let has_lapsed = |permit: &mut Granted| permit.at + SCOPE_HELD_FOR <= now;
            let held = ask.permits.iter_mut().filter_map(|permit| permit.take_if(has_lapsed));
            held.collect::<Vec<_>>().iter().for_each(|permit| self.give_back(permit, now));
        }
    }

    fn go_on(&mut self, number: u64, mut ask: ScopedAsk, now: Instant) {
        if let Some(missing) = ask.permits.iter().position(Option::is_none) {
            self.ask_for(number, ask, missing, now);
        } else if let Some(granted) = ask.join_permits() {
            let id = granted.id();
            if !ask.reply.send(Ok(granted)) {
                self.free(&id, now);
            }
        }
    }

    fn ask_for(&mut self, number: u64, mut ask: ScopedAsk, index: usize, now: Instant) {
        let reply = Reply::Tagged(self.scoped.replies.clone(), number);
        match self.join_queue(&ask.want_of(index, now), reply, number, now) {
            Ok(ticket) => {
                ask.asking = Some((index, ticket));
                self.scoped.open.insert(number, ask);
            }
            Err(fault) => self.refused(number, ask, index, fault, now),
        }
    }

    fn refused(
        &mut self,
        number: u64,
        mut ask: ScopedAsk,
        index: usize,
        fault: Fault,
        now: Instant,
    ) {
        let has_only_tried = ask.holds_any() && ask.time_left(now) != Some(Duration::ZERO);
        self.give_back_all(&mut ask, now);
        let fault = match (ask.want.scopes.get(index), fault) {
            (Some(scope), Fault::Wait { .. }) if scope.may_wait && has_only_tried => {
                return self.ask_for(number, ask, index, now);
            }
            (Some(_), Fault::Wait { estimate, .. }) => Fault::wait(estimate, Cause::Scope),
            (_, fault) => fault,
        };
        ask.reply.send(Err(fault));
    }

    fn give_back_all(&mut self, ask: &mut ScopedAsk, now: Instant) {
        for permit in ask.permits.iter_mut().filter_map(Option::take) {
            self.give_back(&permit, now);
        }
    }
}
