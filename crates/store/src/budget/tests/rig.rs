//! One budget, as one coordinator sees it.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use ritmo_core::{BudgetId, headers, latency::History, lesson::Lesson, provider::Plan};
use ritmo_proto::BudgetStatus;
use ritmo_testkit::Redis;

use crate::{
    Store,
    budget::{Ask, Budget, Fate, Order, PackedPlan, Report, Step, Stepped},
    test_clock,
};

pub type Headers = Vec<(&'static str, String)>;

pub fn millis(ms: f64) -> Duration {
    Duration::from_secs_f64(ms.max(0.0) / 1000.0)
}

pub fn in_millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1000.0
}

/// A built-in plan with these limits.
pub fn plan(limits: &str) -> Plan {
    let limits = limits.split(' ').map(|limit| limit.parse().unwrap()).collect();
    Plan { limits, capped: false, burst: 1, strict: false, throttle_statuses: vec![429] }
}

pub fn bursting(limits: &str, burst: u32) -> Plan {
    Plan { burst, ..plan(limits) }
}

/// One waiter of normal priority who will report.
pub const ONE: Ask =
    Ask { rank: 1, permits: 1, cost: 1, will_report: true, backlog: 1, ages: [Duration::ZERO; 2] };

#[derive(Clone)]
pub struct Rig {
    store: Store,
    budget: Budget,
    caller: i32,
    history: History,
    pub seen: Option<u64>,
}

/// A budget on a Redis of its own.
pub fn rig(plan: Plan) -> (Redis, Rig) {
    let redis = Redis::with(&[]);
    let rig = Rig::new(&test_clock::store(&redis), "budget", plan);
    (redis, rig)
}

impl Rig {
    pub fn new(store: &Store, name: &str, plan: Plan) -> Self {
        test_clock::set(0.0);
        let budget =
            Budget::new(&BudgetId::named("test", name).unwrap(), Arc::new(PackedPlan::new(plan)));
        Self { store: store.clone(), budget, caller: 1, history: History::default(), seen: None }
    }

    /// The same budget at another coordinator.
    pub fn rival(&self) -> Self {
        Self { caller: self.caller + 1, ..self.clone() }
    }

    /// The report of an answer that comes now.
    pub fn answer(
        &mut self,
        number: u64,
        latency: f64,
        status: u16,
        lines: &[(&str, String)],
    ) -> Report {
        let now = SystemTime::UNIX_EPOCH + millis(test_clock::epoch_millis());
        let hints = headers::read(lines.iter().map(|(name, value)| (*name, value.as_str())), now);
        let fate = Fate::Answered(Lesson::new(self.budget.plan(), status, hints));
        Report::new(number, fate, Some(millis(latency)), &mut self.history)
    }

    pub async fn step(&self, reports: &[Report], asks: &[Ask]) -> Stepped {
        let slow = self.history.is_slow_for(self.budget.plan().limits[0].window());
        let reports = reports.iter().map(|report| (report, Duration::ZERO));
        let step = Step::new(&self.budget, slow, self.seen, reports, asks);
        self.store.step(self.caller, &[step]).await.unwrap().remove(0)
    }

    /// Reports an answer that came at once.
    pub async fn tell(&mut self, number: u64, status: u16, lines: &[(&str, &str)]) {
        let lines: Vec<_> = lines.iter().map(|(name, value)| (*name, value.to_string())).collect();
        let report = self.answer(number, 0.0, status, &lines);
        self.step(&[report], &[]).await;
    }

    /// Waits for a permit, moving the clock as told. Returns its number.
    pub async fn wait(&self, ask: Ask) -> u64 {
        loop {
            let stepped = self.step(&[], &[ask]).await;
            match stepped.forecast.filter(|_| stepped.grants[0].permits == 0) {
                Some(forecast) => {
                    test_clock::set(test_clock::now() + in_millis(forecast.come_back) + 0.01)
                }
                None => return stepped.next_number,
            }
        }
    }

    /// Sends `count` requests that are answered at once. Returns when each went.
    pub async fn send(&mut self, count: usize) -> Vec<f64> {
        let mut times = Vec::new();
        for _ in 0..count {
            let number = self.wait(ONE).await;
            times.push(test_clock::now());
            self.tell(number, 200, &[]).await;
        }
        times
    }

    pub async fn order(&self, order: Order) -> BudgetStatus {
        self.store.order(&self.budget, &order).await.unwrap().0
    }
}

/// The most of `times` that lie within any span shorter than `window`.
pub fn most_within(times: &[f64], window: f64) -> usize {
    (0..times.len())
        .map(|from| times[from..].partition_point(|time| *time < times[from] + window))
        .max()
        .unwrap_or(0)
}
