//! What callers hold: one primary, on one connection.

use std::{sync::Arc, time::Instant};

use redis::{Cmd, FromRedisValue};

use super::node::Node;
use crate::{StoreError, keys, script::Script};

/// One run of one server. Once its connection is lost every call fails, so get a new one from the
/// link for each piece of work.
#[derive(Clone)]
pub(crate) struct Primary {
    node: Arc<Node>,
    in_cluster: bool,
    /// Whether writes could be made durable when this was handed out.
    was_durable: bool,
}

impl Primary {
    pub(super) fn new(node: Arc<Node>, in_cluster: bool) -> Result<Self, StoreError> {
        node.alive()?;
        let was_durable = node.health.borrow().durability.is_ok();
        Ok(Self { node, in_cluster, was_durable })
    }

    /// Stands for this run of this server, alike at every coordinator.
    pub fn number(&self) -> u32 {
        self.node.identity.number()
    }

    /// Runs `script` at most once. `fill` adds its arguments.
    pub async fn run<T: FromRedisValue + Send>(
        &self,
        script: &Script,
        keys: &[impl AsRef<str> + Sync],
        fill: impl Fn(&mut Cmd) + Sync,
    ) -> Result<T, StoreError> {
        let shared = &self.node.shared;
        // Scripts use keys that they do not declare, so half a slot would mislead them. A node
        // that is giving a slot away refuses any call that declares a key which it lacks.
        let absent = keys.first().filter(|_| self.in_cluster).map(|key| keys::absent(key.as_ref()));
        let complete = |command: &mut Cmd| {
            command.arg(keys.len() + usize::from(absent.is_some()));
            keys.iter().for_each(|key| _ = command.arg(key.as_ref()));
            fill(command.arg(&absent));
            match shared.clock {
                Some(clock) => command.arg(clock()),
                None => command.arg(""),
            };
        };
        let started = Instant::now();
        let result = self.node.run(script, &complete).await;
        if let Some(observer) = shared.observer.get() {
            observer(script.name, started.elapsed(), result.is_ok());
        }
        result
    }

    pub async fn command<T: FromRedisValue + Send>(&self, command: &Cmd) -> Result<T, StoreError> {
        self.node.command(command).await
    }

    /// The one rule for an enqueue and a claim, asked before either writes. Its error names the mend.
    pub fn can_confirm(&self) -> Result<(), StoreError> {
        self.node.can_confirm()
    }

    /// Waits until every write whose reply came through this primary is durable.
    ///
    /// Returns `false` on a Redis that is not set up to keep them. Only `redis.allow_job_loss`
    /// lets such a Redis pass [`Self::can_confirm`].
    pub async fn confirm(&self) -> Result<bool, StoreError> {
        match self.node.confirm().await {
            Ok(()) => Ok(self.node.health.borrow().eviction.is_none()),
            Err(StoreError::NotDurable(_))
                if !self.was_durable || self.node.shared.config.allow_job_loss =>
            {
                Ok(false)
            }
            Err(error) => Err(error),
        }
    }
}
