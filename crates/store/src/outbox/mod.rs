//! An account's durable queue of jobs. Each method is one transition in `lua/outbox`.

mod dispatch;
mod enqueue;
mod read;
#[cfg(test)]
mod tests;

use std::{fmt, str::FromStr, time::Duration};

pub use dispatch::{Claim, Claimed, ClaimedJob, Halt, View};
pub use enqueue::{Admission, Admit};
pub use read::{Change, Pick, Tally};
use redis::{Cmd, FromRedisValue};
use ritmo_core::{Invalid, bounds};

use crate::{Store, StoreError, keys, link::Primary, script::Script};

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

impl Outbox {
    pub fn account(&self) -> &str {
        &self.account
    }

    fn job_id(&self, number: u64) -> String {
        JobId { account: self.account.clone(), number }.to_string()
    }

    async fn line(&self) -> Result<Primary, StoreError> {
        self.store.0.primary(&self.key).await
    }

    async fn run<T: FromRedisValue + Send>(
        &self,
        line: &Primary,
        script: &Script,
        fill: impl Fn(&mut Cmd) + Sync,
    ) -> Result<T, StoreError> {
        line.run(script, &[&self.key], |command| fill(command.arg(&self.account))).await
    }

    /// Runs one script, and returns once its writes are durable.
    async fn run_durably<T: FromRedisValue + Send>(
        &self,
        script: &Script,
        fill: impl Fn(&mut Cmd) + Sync,
    ) -> Result<T, StoreError> {
        self.store
            .0
            .on_primary(&self.key, |line| {
                let fill = &fill;
                async move {
                    let reply = self.run(&line, script, fill).await?;
                    line.confirm().await?;
                    Ok(reply)
                }
            })
            .await
    }
}

fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
