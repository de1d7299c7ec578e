//! Coordinators on virtual time. They run the real waiting code, and the real Lua on a real Redis.

use std::{cell::Cell, collections::BTreeMap, sync::Arc, time::Duration};

use ritmo_core::{BudgetId, Orders, PermitId, headers, provider::Plan};
use ritmo_law::{End, Reading, Tuning};
use ritmo_proto::BudgetStatus;
use ritmo_store::{RedisConfig, Store, StoreError, ledger::StepReplies};
use ritmo_testkit::Redis;
use tokio::{sync::mpsc, time::Instant};

use super::server::START;
use crate::{
    metrics::Meter,
    waiting::{
        Decision, Notice, Pacing, Reply, Ticket, Want,
        budgets::OpenBudgets,
        calls::{Calls, SentCall},
    },
};

/// Timers fire on the next whole millisecond, and then this much later.
const TIMER_LAG: f64 = 0.2;

thread_local! {
    static REDIS_TIME: Cell<f64> = const { Cell::new(START) };
}

pub fn millis(ms: f64) -> Duration {
    Duration::from_nanos((ms * 1e6) as u64)
}

pub fn store(redis: &Redis) -> Store {
    let config = RedisConfig { url: Some(redis.url().into()), ..Default::default() };
    Store::with_clock(&config, || REDIS_TIME.get()).unwrap()
}

/// Things to do at given milliseconds, first come first served.
pub struct Agenda<T>(BTreeMap<(u64, u64), T>, u64);

impl<T> Agenda<T> {
    pub fn new() -> Self {
        Self(BTreeMap::new(), 0)
    }

    pub fn add(&mut self, time: f64, item: T) {
        self.1 += 1;
        self.0.insert((time.to_bits(), self.1), item);
    }

    pub fn next_time(&self) -> f64 {
        self.0.first_key_value().map_or(f64::MAX, |((time, _), _)| f64::from_bits(*time))
    }

    pub fn take(&mut self) -> Option<T> {
        Some(self.0.pop_first()?.1)
    }
}

pub struct Replica {
    pub budgets: OpenBudgets,
    calls: Calls,
    /// Its copy of the operator's orders, for every budget.
    pub orders: Orders,
    pub is_frozen: bool,
}

pub struct Stage {
    pub store: Store,
    pub pacing: Arc<Pacing>,
    pub replicas: Vec<Replica>,
    /// In milliseconds.
    pub now: f64,
    /// The time to Redis, each way, and for which each call stalls there.
    pub redis: (f64, f64),
    /// How far Redis's clock is ahead.
    pub skew: f64,
    /// What calls get in place of running.
    pub trouble: Option<StoreError>,
    pub calls_made: u64,
    zero: Instant,
    busy_until: f64,
    /// A call on its way there, or with its replies on the way back.
    travelling: Agenda<(usize, SentCall, Option<StepReplies>)>,
    sender: mpsc::UnboundedSender<(u64, Decision)>,
    decisions: mpsc::UnboundedReceiver<(u64, Decision)>,
}

impl Stage {
    pub fn new(store: &Store, plan: Plan, tuning: Tuning, coordinators: usize) -> Self {
        let replica = |caller: usize| Replica {
            budgets: OpenBudgets::new(100_000),
            calls: Calls::new(caller as i32 + 1),
            orders: Orders::default(),
            is_frozen: false,
        };
        let (sender, decisions) = mpsc::unbounded_channel();
        Self {
            store: store.clone(),
            pacing: Arc::new(Pacing { tuning, ..Pacing::new(plan, Meter::unseen()) }),
            replicas: (0..coordinators).map(replica).collect(),
            now: 0.0,
            redis: (0.05, 0.0),
            skew: 0.0,
            trouble: None,
            calls_made: 0,
            zero: Instant::now(),
            busy_until: 0.0,
            travelling: Agenda::new(),
            sender,
            decisions,
        }
    }

    pub fn instant(&self) -> Instant {
        self.zero + millis(self.now)
    }

    pub fn time_of(&self, moment: Instant) -> f64 {
        (moment - self.zero).as_secs_f64() * 1000.0
    }

    pub fn want(&self, budget: &BudgetId) -> Want {
        Want::one(budget.clone(), self.pacing.clone())
    }

    /// The decision comes out of [`Self::run_until`] under `id`.
    pub fn ask(&mut self, replica: usize, id: u64, want: Want) -> Option<Ticket> {
        let (reply, now) = (Reply::Tagged(self.sender.clone(), id), self.instant());
        let asked = self.replicas[replica].budgets.ask(want, reply, now);
        asked.map_err(|fault| _ = self.sender.send((id, Err(fault)))).ok()
    }

    /// An answer with these headers, which came just now.
    pub fn answer<S: AsRef<str>>(&self, status: u16, lines: &[(&str, S)]) -> End {
        let now = std::time::UNIX_EPOCH + millis(START + self.now);
        let hints = headers::read(lines.iter().map(|(name, value)| (*name, value.as_ref())), now);
        End::Answered(Reading::new(&self.pacing.plan, status == 429, hints))
    }

    /// What `end` says is about the scope of this name, or else about the budget.
    pub fn report_on(
        &mut self,
        replica: usize,
        permit: PermitId,
        (end, scope): (End, &str),
        written: Option<f64>,
    ) {
        let (pace, now) = (self.pacing.clone(), self.instant());
        let written_ago = written.map(|written| millis(self.now - written));
        let notice = Notice::new(permit, pace, (end, scope), written_ago, Duration::ZERO);
        self.replicas[replica].budgets.report(notice, None, now).unwrap();
    }

    pub fn report(&mut self, replica: usize, permit: PermitId, end: End, written: Option<f64>) {
        self.report_on(replica, permit, (end, ""), written);
    }

    pub async fn describe(&self, budget: &BudgetId, orders: &Orders) -> BudgetStatus {
        REDIS_TIME.set(START + self.skew + self.now);
        self.store.describe(budget, self.pacing.rules(), orders).await.unwrap().0
    }

    /// Lets time pass until there is a decision, or else until `end`.
    pub async fn run_until(&mut self, end: f64) -> Option<(u64, Decision)> {
        loop {
            let wake_at = self.drive();
            if let Ok(decision) = self.decisions.try_recv() {
                return Some(decision);
            }
            let arrives_at = self.travelling.next_time();
            self.now = end.min(wake_at).min(arrives_at).max(self.now);
            if arrives_at <= self.now {
                self.arrive().await;
            } else if wake_at > end {
                return None;
            }
        }
    }

    /// Does what each driver would do now. Returns when the first wakes again.
    fn drive(&mut self) -> f64 {
        let (now, mut wake_at) = (self.instant(), None::<Instant>);
        for (index, it) in self.replicas.iter_mut().enumerate().filter(|(_, it)| !it.is_frozen) {
            it.budgets.run_timers(now);
            while let Some(sent) =
                it.calls.start(&mut it.budgets, false, |_| it.orders.clone(), now)
            {
                self.travelling.add(self.now + self.redis.0, (index, sent, None));
                self.calls_made += 1;
            }
            let times = [wake_at, it.budgets.next_timer(), it.calls.held_until(&it.budgets)];
            wake_at = times.into_iter().flatten().min();
        }
        wake_at.map_or(f64::MAX, |moment| self.time_of(moment).ceil() + TIMER_LAG)
    }

    async fn arrive(&mut self) {
        let now = self.instant();
        match self.travelling.take() {
            Some((index, sent, Some(replies))) => {
                let Replica { budgets, calls, .. } = &mut self.replicas[index];
                calls.end(budgets, sent, replies, now);
            }
            // Calls that arrive during a stall run together after it, and share the next.
            Some(call)
                if self.now < self.busy_until
                    && self.now > self.busy_until - self.redis.1 + 1e-6 =>
            {
                self.travelling.add(self.busy_until, call);
            }
            Some((index, sent, None)) => {
                REDIS_TIME.set(START + self.skew + self.now);
                let replies = match self.trouble.clone() {
                    Some(error) => StepReplies::failed(error),
                    None => self.store.step(&sent.call).await,
                };
                self.busy_until = self.now + self.redis.1;
                self.travelling.add(self.busy_until + self.redis.0, (index, sent, Some(replies)));
            }
            None => {}
        }
    }
}
