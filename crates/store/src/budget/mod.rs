//! Budgets: reports in, permits out.

#[cfg(test)]
mod tests;
mod wire;

use std::{sync::Arc, time::Duration};

use ritmo_core::{
    BudgetId, Limit,
    latency::{History, Verdict},
    lesson::Lesson,
    provider::Plan,
};
use ritmo_proto::{BudgetStatus, Cause};
pub use wire::PackedPlan;

use crate::{Store, StoreError, keys, script};

/// The most that one script call should carry, counting each budget and each report as one.
/// It keeps a call to a few milliseconds.
pub const CALL_SIZE: usize = 256;

/// A budget's key, with the plan that paces it.
#[derive(Debug, Clone)]
pub struct Budget {
    key: Arc<str>,
    plan: Arc<PackedPlan>,
}

impl Budget {
    pub fn new(id: &BudgetId, plan: Arc<PackedPlan>) -> Self {
        Self { key: keys::budget(id).into(), plan }
    }

    pub fn plan(&self) -> &Plan {
        self.plan.plan()
    }
}

/// What became of a permit.
#[derive(Debug, Clone, PartialEq)]
pub enum Fate {
    Unused,
    NoAnswer,
    Answered(Lesson),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Report {
    pub number: u64,
    pub fate: Fate,
    /// From the write to the answer, if the holder said when it wrote.
    pub latency: Option<Duration>,
    /// How `latency` compares with earlier ones.
    pub verdict: Verdict,
}

impl Report {
    /// Judges the latency against `history`, and then adds it there.
    pub fn new(number: u64, fate: Fate, latency: Option<Duration>, history: &mut History) -> Self {
        let mut verdict = Verdict::Unknown;
        if let (Fate::Answered(lesson), Some(latency)) = (&fate, latency) {
            verdict = history.judge(latency);
            // A refusal skips the provider's work, so it would pass for the fastest answer.
            if !lesson.throttled {
                history.record(latency);
            }
        }
        Self { number, fate, latency, verdict }
    }
}

/// The waiters at the head of one priority, all with the same cost and promise.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Ask {
    /// `Priority::rank`.
    pub rank: usize,
    pub permits: u16,
    pub cost: u32,
    pub will_report: bool,
    /// The cost of all of this priority who go on waiting if refused.
    pub backlog: u32,
    /// How long the first and the second have waited.
    pub ages: [Duration; 2],
}

/// One budget's part in a script call.
pub struct Step {
    key: Arc<str>,
    asks: usize,
    packed: Vec<u8>,
}

impl Step {
    /// `reports` come with how long ago each was answered, and `asks` best priority first.
    /// `seen` is the number after a permit granted within the last window, which shows a lost state.
    pub fn new<'a>(
        budget: &Budget,
        slow: bool,
        seen: Option<u64>,
        reports: impl ExactSizeIterator<Item = (&'a Report, Duration)>,
        asks: &[Ask],
    ) -> Self {
        let packed = wire::step(&budget.plan, slow, seen, None, reports, asks);
        Self { key: budget.key.clone(), asks: asks.len(), packed }
    }
}

/// The permits granted to one [`Ask`].
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Grant {
    pub permits: u16,
    pub fresh: Duration,
}

/// When those who got no permit can expect one.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Forecast {
    /// No permit comes sooner.
    pub next_turn: Duration,
    /// When to ask again.
    pub come_back: Duration,
    /// The least time between permits of cost 1.
    pub gap: Duration,
    pub cause: Cause,
    /// The cost waiting at other coordinators, by rank.
    pub elsewhere: [f64; 3],
}

#[derive(Debug, Clone, PartialEq)]
pub struct Stepped {
    /// The number of the first permit granted. Each takes as many numbers as it costs.
    pub next_number: u64,
    /// The greatest cost that can ever fit.
    pub most: u32,
    pub shortest_window: Duration,
    /// In the order of the asks.
    pub grants: [Grant; 3],
    pub forecast: Option<Forecast>,
}

/// What an operator can do to a budget.
#[derive(Debug, Clone, PartialEq)]
pub enum Order {
    Look,
    Pause,
    Resume,
    /// No limits clears the cap.
    Cap(Vec<Limit>),
}

/// A budget's status, and the least time between its permits.
pub type Described = (BudgetStatus, Duration);

impl Store {
    /// On a Cluster, a script call can step only one budget.
    pub fn is_cluster(&self) -> bool {
        self.0.is_cluster()
    }

    /// Steps budgets, each at most once. `caller` tells coordinators apart.
    ///
    /// A call is never repeated. If its reply is lost, so are its permits, which is the safe side.
    pub async fn step(&self, caller: i32, steps: &[Step]) -> Result<Vec<Stepped>, StoreError> {
        let Some(first) = steps.first() else { return Ok(Vec::new()) };
        let fill = |command: &mut redis::Cmd| {
            steps.iter().for_each(|step| _ = command.arg(&step.packed[..]));
            command.arg(caller);
        };
        let keys: Vec<&str> = steps.iter().map(|step| &*step.key).collect();
        let replies: Vec<Vec<u8>> =
            self.0.primary(&first.key).await?.run(&script::STEP, &keys, fill).await?;
        let stepped =
            steps.iter().zip(&replies).map(|(step, reply)| wire::stepped(reply, step.asks).ok());
        stepped
            .collect::<Option<Vec<_>>>()
            .filter(|all| all.len() == steps.len())
            .ok_or_else(StoreError::malformed)
    }

    /// Carries out an operator's order durably, and describes the budget.
    pub async fn order(&self, budget: &Budget, order: &Order) -> Result<Described, StoreError> {
        let primary = self.0.primary(&budget.key).await?;
        let packed = wire::step(&budget.plan, false, None, Some(order), std::iter::empty(), &[]);
        let fill = |command: &mut redis::Cmd| _ = command.arg(&packed[..]).arg(0);
        let (reply,): (Vec<u8>,) = primary.run(&script::STEP, &[&*budget.key], fill).await?;
        if *order != Order::Look {
            primary.confirm().await?;
        }
        wire::described(&reply).map_err(|_| StoreError::malformed())
    }
}
