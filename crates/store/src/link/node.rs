//! The connections to one primary.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use deadpool_redis::{Connection, Manager, Pool};
use futures_util::future::BoxFuture;
use redis::{
    AsyncConnectionConfig, Cmd, ConnectionInfo, FromRedisValue, InfoDict, Msg, PushInfo, PushKind,
    RedisError, aio::MultiplexedConnection,
};
use tokio::sync::{Notify, broadcast};

use super::{Hint, health::Health};
use crate::{StoreError, error::FORMAT, keys, script::Script};

/// A Redis that takes longer than this is treated as away.
pub(super) const TIMEOUT: Duration = Duration::from_secs(2);
/// Connections for calls that block until a write is durable.
const POOL_SIZE: usize = 16;

pub(crate) struct Node {
    pub(super) info: ConnectionInfo,
    pool: Pool,
    /// Shared by every call that does not block, since a checkout costs a PING.
    pub(super) held: MultiplexedConnection,
    broken: AtomicBool,
    takes_functions: AtomicBool,
    alarm: Arc<Notify>,
}

async fn in_time<T>(call: BoxFuture<'_, Result<T, StoreError>>) -> Result<T, StoreError> {
    let late = |_| StoreError::unavailable(format!("no answer within {TIMEOUT:?}"));
    tokio::time::timeout(TIMEOUT, call).await.map_err(late)?
}

/// Redis has no code for this error, nor for a command that a host has taken out.
fn lacks_function(error: &RedisError) -> bool {
    let text = error.detail().unwrap_or_default().to_ascii_lowercase();
    text.contains("function not found") || text.contains("'fcall'")
}

impl Node {
    /// `alarm` is rung when the node turns out to be gone or demoted.
    pub(super) async fn connect(
        info: ConnectionInfo,
        hints: broadcast::Sender<Hint>,
        alarm: Arc<Notify>,
    ) -> Result<Self, StoreError> {
        let ring = alarm.clone();
        let on_push = move |push: PushInfo| {
            if push.kind == PushKind::Disconnection {
                ring.notify_one();
            } else if let Some(message) = Msg::from_push_info(push) {
                let _ = hints.send(match message.get_channel_name() {
                    keys::OUTBOX_CHANNEL => Hint::Outbox(message.get_payload().unwrap_or_default()),
                    _ => Hint::Registry,
                });
            }
            Ok::<(), ()>(())
        };
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(None)
            .set_response_timeout(None)
            .set_push_sender(on_push);
        let pool = Pool::builder(Manager::new_with_config(info.clone(), config)?)
            .max_size(POOL_SIZE)
            .build();
        let pool = pool.map_err(StoreError::unavailable)?;
        let held = in_time(Box::pin(async {
            let mut held = Connection::take(pool.get().await.map_err(StoreError::unavailable)?);
            held.subscribe(&[keys::OUTBOX_CHANNEL, keys::REGISTRY_CHANNEL])
                .await
                .map_err(StoreError::unavailable)?;
            Ok(held)
        }));
        Ok(Self {
            held: held.await?,
            info,
            pool,
            broken: AtomicBool::new(false),
            takes_functions: AtomicBool::new(true),
            alarm,
        })
    }

    pub(super) fn is_broken(&self) -> bool {
        self.broken.load(Ordering::Relaxed)
    }

    /// Has the primaries looked for again.
    pub(super) fn doubt(&self) {
        self.alarm.notify_one();
    }

    /// Gives up on the node if `call` shows it to be gone or demoted.
    async fn watched<T>(
        &self,
        call: BoxFuture<'_, Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        let result = in_time(call).await;
        if matches!(result, Err(StoreError::Unavailable(_))) {
            self.broken.store(true, Ordering::Relaxed);
            self.doubt();
        }
        result
    }

    pub(super) async fn check_out(&self) -> Result<Connection, StoreError> {
        in_time(Box::pin(async { self.pool.get().await.map_err(StoreError::unavailable) })).await
    }

    pub(super) async fn ask<T: FromRedisValue + Send>(
        &self,
        connection: &mut MultiplexedConnection,
        command: &Cmd,
    ) -> Result<T, StoreError> {
        self.watched(Box::pin(async { Ok(command.query_async(connection).await?) })).await
    }

    /// Runs `script` once. It is sent again only where Redis says that it did not have it.
    pub(super) async fn run<T: FromRedisValue + Send>(
        &self,
        connection: &mut MultiplexedConnection,
        script: &Script,
        call: impl Fn(&str, &str) -> Cmd + Send + Sync,
    ) -> Result<T, StoreError> {
        self.watched(Box::pin(async {
            if self.takes_functions.load(Ordering::Relaxed) {
                let library = &script.library;
                match call("FCALL", &library.function).query_async(connection).await {
                    Err(error) if lacks_function(&error) => {
                        // A Redis that is full, or whose ACL forbids functions, still runs scripts.
                        let mut load = redis::cmd("FUNCTION");
                        let loaded = load
                            .arg("LOAD")
                            .arg("REPLACE")
                            .arg(&library.text)
                            .exec_async(connection)
                            .await;
                        self.takes_functions.store(
                            loaded.is_ok() && error.code() != Some("NOPERM"),
                            Ordering::Relaxed,
                        );
                    }
                    result => return Ok(result?),
                }
            }
            match call("EVALSHA", &script.sha).query_async(connection).await {
                Err(error) if error.code() == Some("NOSCRIPT") => {
                    Ok(call("EVAL", &script.text).query_async(connection).await?)
                }
                result => Ok(result?),
            }
        }))
        .await
    }

    pub(super) async fn command<T: FromRedisValue + Send>(
        &self,
        command: &Cmd,
    ) -> Result<T, StoreError> {
        self.ask(&mut self.held.clone(), command).await
    }

    pub(super) async fn examine(&self, heirs: usize) -> Result<Health, StoreError> {
        let info: InfoDict = self.command(&redis::cmd("INFO")).await?;
        let fsync = match self
            .command::<HashMap<String, String>>(redis::cmd("CONFIG").arg("GET").arg("appendfsync"))
            .await
        {
            Err(StoreError::Script(_)) => None,
            answer => answer?.into_values().next(),
        };
        Health::new(&info, fsync.as_deref(), heirs)
    }

    /// Marks an empty Redis with our format, and refuses any other.
    pub(super) async fn check_format(&self) -> Result<(), StoreError> {
        match self.command::<Option<String>>(redis::cmd("GET").arg(keys::FORMAT)).await? {
            Some(stored) => crate::format::judge(&stored),
            None => {
                match self.command::<()>(redis::cmd("SETNX").arg(keys::FORMAT).arg(FORMAT)).await {
                    Err(StoreError::Full) => Ok(()),
                    result => result,
                }
            }
        }
    }
}
