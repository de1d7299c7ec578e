//! An account's durable queue of jobs. The scripts are in `lua/outbox`.
//!
//! Requests and replies travel as MessagePack, so the types here are also the scripts' layouts.

mod batches;
mod call;
mod edit;
mod enqueue;
mod events;
mod glance;
mod jobs;
mod lifetime;
mod old_history;
mod opt_outs;
mod receipts;
mod sieve;
mod step;
mod steps;
mod tally;
#[cfg(test)]
mod tests;
mod upgrade;
mod webhook;

use std::{fmt, str::FromStr, sync::LazyLock, time::Duration};

pub use batches::ParkedBatch;
pub(crate) use call::Outboxes;
pub use call::{News, Writes};
pub use edit::{Edit, Edited};
pub use enqueue::{Admission, Admit};
pub use events::{After, EventPage, FOLLOW_LASTS, Happenings, Position};
pub use glance::Glance;
pub use jobs::Pick;
use ritmo_core::{Invalid, bounds};
use serde::{Deserialize, Serialize};
pub use sieve::Sought;
pub use step::{
    Claim, Claimed, Dispatch, Dispatched, Dropped, Offer, OpenAttempt, Rank, Session, Settlement,
};
pub use tally::Tally;
pub use webhook::{Posted, Progress, Receiver, Turn, WEBHOOK_LEASE};

use crate::{
    Store, StoreError, keys,
    script::{Script, WhenFull},
};

/// The longest that a coordinator holds a claim before it hands it over or gives it back.
pub const LONGEST_AHEAD: Duration = Duration::from_secs(5);
/// The doubt at which an account halts. Each `unknown` job adds 1, and each sent one takes some off.
pub const DOUBT_TO_HALT: f64 = 3.0;
/// How long the other coordinators believe one's count of unanswered sends.
pub const UNANSWERED_LASTS: Duration = Duration::from_secs(3);
/// How long `ritmo status` believes what a coordinator said holds an account back.
pub const OBSTACLE_LASTS: Duration = Duration::from_secs(30);

static STEER: LazyLock<Script> =
    LazyLock::new(|| Script::new("steer", "outbox.scripts.steer", WhenFull::Runs));

/// An account's name and a job's number in it, as in `shop-1798876543210`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct JobId {
    pub account: String,
    pub number: u64,
}

impl FromStr for JobId {
    type Err = Invalid;

    fn from_str(id: &str) -> Result<Self, Invalid> {
        id.rsplit_once('-')
            .filter(|(account, _)| bounds::name("account", account).is_ok())
            .and_then(|(account, number)| {
                Some(Self { account: account.into(), number: number.parse().ok()? })
            })
            .ok_or_else(|| {
                Invalid::new("job_id", "is not the id of a job, such as shop-1798876543210")
            })
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.account, self.number)
    }
}

/// The outbox of one account.
#[derive(Clone)]
pub struct Outbox {
    store: Store,
    account: String,
    key: String,
}

impl Store {
    pub fn outbox(&self, account: &str) -> Outbox {
        Outbox { store: self.clone(), account: account.into(), key: keys::outbox(account) }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Steer {
    Hold,
    GoOn,
    Resume,
}

impl Outbox {
    pub fn account(&self) -> &str {
        &self.account
    }

    /// The id of the job that the scripts know by `number`.
    pub fn job_id(&self, number: &str) -> String {
        [&self.account, "-", number].concat()
    }

    /// Holds the jobs, as when Redis is found to have gone back in time.
    pub async fn hold(&self) -> Result<(), StoreError> {
        self.steer(Steer::Hold).await.map(drop)
    }

    /// Ends a hold. Returns whether there was one.
    pub async fn go_on(&self) -> Result<bool, StoreError> {
        self.steer(Steer::GoOn).await
    }

    /// Ends a hold and every halt.
    pub async fn resume(&self) -> Result<(), StoreError> {
        self.steer(Steer::Resume).await.map(drop)
    }

    async fn steer(&self, steer: Steer) -> Result<bool, StoreError> {
        let (was_held, written) = self.run(&STEER, &steer, &[]).await?;
        written.confirm().await?;
        Ok(was_held)
    }
}

/// A span of time, as the scripts count it: in whole milliseconds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "i64", into = "i64")]
pub struct Millis(pub Duration);

impl From<i64> for Millis {
    /// Redis's clock may have stepped back.
    fn from(millis: i64) -> Self {
        Self(Duration::from_millis(millis.try_into().unwrap_or_default()))
    }
}

impl From<Millis> for i64 {
    fn from(span: Millis) -> Self {
        span.0.as_millis().try_into().unwrap_or(Self::MAX)
    }
}
