//! Ritmo's Redis connections, keys and Lua scripts.
//!
//! A decision that must be atomic is made in `lua/`. This crate packs its arguments, sends it to
//! the right primary, and waits for durability where a promise needs it.

mod config;
mod constants;
mod error;
mod format;
mod keys;
pub mod ledger;
mod link;
pub mod outbox;
pub mod registry;
mod replays;
mod script;
#[cfg(test)]
mod test_clock;
pub mod traffic;

use std::{sync::Arc, time::Duration};

pub use config::RedisConfig;
pub use error::StoreError;
pub use keys::FORMAT as FORMAT_KEY;
pub use link::Hint;
use link::Link;
use ritmo_proto::Finding;
use tokio::sync::broadcast;

/// A handle on Redis: single, under Sentinel, or a Cluster. Clones share their connections.
#[derive(Clone)]
pub struct Store(Link, Arc<outbox::Outboxes>);

impl Store {
    /// Checks the config. Connects on first use, and from then on reconnects by itself.
    pub fn new(config: &RedisConfig) -> Result<Self, StoreError> {
        Ok(Self(Link::new(config, None)?, Arc::default()))
    }

    /// For tests and simulations: scripts take the time from `clock`, in Unix milliseconds.
    pub fn with_clock(config: &RedisConfig, clock: fn() -> f64) -> Result<Self, StoreError> {
        Ok(Self(Link::new(config, Some(clock))?, Arc::default()))
    }

    /// The same connections, open to data in an older format.
    pub fn for_upgrade(&self) -> Self {
        Self(self.0.for_upgrade(), self.1.clone())
    }

    /// Says whether this Redis can keep the promises, and how to mend it if not.
    pub async fn check(&self) -> Vec<Finding> {
        self.0.check().await
    }

    /// Waits until a primary answers (`true`), or until none does (`false`).
    pub async fn until_ready_is(&self, ready: bool) {
        self.0.until_ready_is(ready).await;
    }

    /// What other coordinators have changed. Hints can get lost, so keep a timer behind them.
    pub fn hints(&self) -> broadcast::Receiver<Hint> {
        self.0.hints()
    }

    /// Has `observer` told the name, time and success of every script call. The first one set stays.
    pub fn observe(&self, observer: impl Fn(&'static str, Duration, bool) + Send + Sync + 'static) {
        self.0.observe(Box::new(observer));
    }
}
