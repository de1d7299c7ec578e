//! Ledgers: reports in, permits out.
//!
//! A budget's ledger is one key in Redis, which `lua/ledger` steps atomically. The law's state rides
//! in it as bytes. A coordinator keeps a [`LedgerCopy`] of each budget that it serves, and the steps of
//! many copies share one [`StepCall`].

mod call;
mod clock;
mod copy;
mod describe;
mod reports;
mod seed;
mod wire;

use std::time::Duration;

pub use call::{CALL_SIZE, Distance, StepCall, StepReplies};
pub use copy::LedgerCopy;
pub use reports::{PermitReport, Receipt};
use ritmo_core::Stamp;
use ritmo_proto::Cause;
pub use seed::{HeldSlots, LedgerSeed};
use tokio::time::Instant;
pub(crate) use wire::layouts;

/// The waiters at the head of one priority, all with the same cost and promise.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Demand {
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

/// One permit that a step granted.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Grant {
    /// The index of the [`Demand`] that it is for.
    pub demand: usize,
    pub stamp: Stamp,
    /// When it may first be used, if that is not at once.
    pub starts_at: Option<Instant>,
    pub stale_at: Instant,
}

/// When those who got no permit can expect one.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Forecast {
    /// No permit starts sooner.
    pub next_turn: Instant,
    /// When to ask again.
    pub come_back: Instant,
    pub cause: Cause,
    /// The cost waiting at other coordinators, by rank.
    pub elsewhere: [f32; 3],
}

fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1000.0
}

/// Zero for a negative time.
fn duration(millis: f64) -> Duration {
    Duration::from_nanos((millis * 1e6) as u64)
}
