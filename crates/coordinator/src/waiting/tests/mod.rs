//! Waiting, the ledger and the law together, on virtual time.

mod faults;
mod flights;
mod headers;
mod orders;
mod reports;
mod scopes;
mod slots;
mod turns;

use std::{
    ops::{Deref, DerefMut},
    time::Duration,
};

use ritmo_core::{BudgetId, Orders, provider::Plan};
use ritmo_law::Tuning;
use ritmo_proto::{BudgetStatus, Cause};
use ritmo_testkit::Redis;

use super::{
    Decision, Granted, Want,
    simulation::{
        stage::{Stage, store},
        world::plan,
    },
};
use crate::fault::Fault;

const KEY: &str = "ritmo:ledger:{test:n:budget}";
/// Longer than any test waits.
const FOR_EVER: f64 = 1e8;

fn bursting(limits: &str, burst: u32) -> Plan {
    Plan { burst, ..plan(limits) }
}

/// One budget at three coordinators, on a Redis of its own.
struct Rig {
    stage: Stage,
    server: Redis,
    budget: BudgetId,
}

impl Deref for Rig {
    type Target = Stage;

    fn deref(&self) -> &Stage {
        &self.stage
    }
}

impl DerefMut for Rig {
    fn deref_mut(&mut self) -> &mut Stage {
        &mut self.stage
    }
}

impl Rig {
    fn new(plan: Plan) -> Self {
        let server = Redis::with(&[]);
        let stage = Stage::new(&store(&server), plan, Tuning::DEFAULT, 3);
        Self { stage, server, budget: BudgetId::named("test", "budget").unwrap() }
    }

    fn one(&self) -> Want {
        self.want(&self.budget)
    }

    fn trying(&self) -> Want {
        Want { max_wait: Some(Duration::ZERO), ..self.one() }
    }

    async fn next(&mut self) -> (u64, Decision) {
        self.run_until(FOR_EVER).await.expect("nobody got an answer")
    }

    async fn decide(&mut self, replica: usize, want: Want) -> Decision {
        self.ask(replica, 0, want);
        self.next().await.1
    }

    async fn take(&mut self) -> Granted {
        self.decide(0, self.one()).await.unwrap()
    }

    /// Why a try at this coordinator is refused, and the estimate in milliseconds.
    async fn refusal(&mut self, replica: usize) -> (Cause, f64) {
        match self.decide(replica, self.trying()).await {
            Err(Fault::Wait { estimate, cause }) => (cause, estimate.as_secs_f64() * 1000.0),
            other => panic!("{other:?}"),
        }
    }

    /// Lets time pass in which nobody is answered.
    async fn pass(&mut self, millis: f64) {
        let end = self.now + millis;
        let decision = self.run_until(end).await;
        assert!(decision.is_none(), "{decision:?} at {}", self.now);
    }

    /// Reports a request that was written and answered just now.
    async fn tell_at(
        &mut self,
        replica: usize,
        permit: &Granted,
        status: u16,
        lines: &[(&str, &str)],
    ) {
        let (end, now) = (self.answer(status, lines), self.now);
        self.report(replica, permit.id(), end, Some(now));
        self.pass(0.5).await;
    }

    async fn tell(&mut self, permit: &Granted, status: u16, lines: &[(&str, &str)]) {
        self.tell_at(0, permit, status, lines).await;
    }

    /// Sends one request, which is answered at once. Returns when.
    async fn exchange(&mut self, status: u16, lines: &[(&str, &str)]) -> f64 {
        let (permit, now) = (self.take().await, self.now);
        self.tell(&permit, status, lines).await;
        now
    }

    async fn send(&mut self, count: usize) -> Vec<f64> {
        let mut times = Vec::new();
        for _ in 0..count {
            times.push(self.exchange(200, &[]).await);
        }
        times
    }

    async fn status(&self) -> BudgetStatus {
        self.describe(&self.budget, &Orders::default()).await
    }

    fn stored_bytes(&self) -> usize {
        self.server.query(&["STRLEN", KEY]).unwrap()
    }

    fn seconds_to_live(&self) -> i64 {
        self.server.query(&["TTL", KEY]).unwrap()
    }
}

/// The most of `times` that lie within any span shorter than `window`.
fn most_within(times: &[f64], window: f64) -> usize {
    let from = |first: usize| times[first..].partition_point(|time| *time < times[first] + window);
    (0..times.len()).map(from).max().unwrap_or(0)
}

#[track_caller]
fn assert_near(actual: f64, expected: f64) {
    assert!((actual - expected).abs() < 5.0, "{actual} is not near {expected}");
}
