//! The connection to one run of one primary, which all calls share.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use redis::{
    Client, Cmd, ConnectionInfo, FromRedisValue, Msg, PushInfo, PushKind, RedisError, RedisResult,
    aio::MultiplexedConnection,
};
use ritmo_proto::Finding;
use tokio::{
    sync::{Mutex, SetOnce, watch},
    time::{Instant, sleep},
};

use super::{
    Hint, LinkState,
    barrier::Barrier,
    health::Health,
    info::{Identity, Info},
};
use crate::{StoreError, keys, script::Script};

/// A Redis that answers nothing for this long is away. One that is only slow keeps answering, so a
/// call has no deadline of its own.
pub(super) const SILENCE: Duration = Duration::from_secs(2);
/// The longest that anything waits for a Redis that is known to be slow.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);
/// Silence is counted in ticks, so that a stall of this process is not blamed on Redis.
const TICK: Duration = Duration::from_millis(250);
/// Redis runs all that it has read before it answers any, so further calls queue here. This many
/// keep a Redis that is 20 ms away busy.
const CALLS_IN_FLIGHT: usize = 1024;

pub(super) struct Node {
    pub shared: Arc<LinkState>,
    pub address: String,
    pub identity: Identity,
    pub health: watch::Sender<Health>,
    pub barrier: Barrier,
    connection: MultiplexedConnection,
    /// Why the connection was given up.
    ended: Arc<SetOnce<StoreError>>,
    open_calls: AtomicUsize,
    answered: AtomicBool,
    takes_functions: AtomicBool,
    /// When each function was last loaded, so that calls which all miss it load it once.
    loaded: Mutex<HashMap<&'static str, Instant>>,
}

/// Counts a call as open, until it ends or its caller leaves.
struct OpenCall<'a>(&'a AtomicUsize);

impl Drop for OpenCall<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

/// Redis has no code for this error, nor for a command that a host has taken out.
fn lacks_function(error: &RedisError) -> bool {
    let text = error.detail().unwrap_or_default().to_ascii_lowercase();
    text.contains("function not found") || text.contains("'fcall'")
}

impl Node {
    pub async fn connect(
        shared: Arc<LinkState>,
        server: &ConnectionInfo,
    ) -> Result<Self, StoreError> {
        let ended = Arc::new(SetOnce::new());
        let (end, hints, address) =
            (ended.clone(), shared.hints.clone(), server.addr().to_string());
        let closed = StoreError::unavailable(format!("{address}: the connection was closed"));
        let on_push = move |push: PushInfo| {
            if push.kind == PushKind::Disconnection {
                let _ = end.set(closed.clone());
            } else if let Some(message) = Msg::from_push_info(push) {
                let _ = hints.send(match message.get_channel_name() {
                    keys::OUTBOX_CHANNEL => Hint::Outbox(message.get_payload_bytes().to_vec()),
                    _ => Hint::Registry,
                });
            }
            Ok::<(), ()>(())
        };
        let (target, config) = shared.address.dial(server);
        let barrier = Barrier::new(target.clone(), config.clone())?;
        let config = config.set_push_sender(on_push).set_concurrency_limit(CALLS_IN_FLIGHT);
        let mut connection =
            Client::open(target)?.get_multiplexed_async_connection_with_config(&config).await?;
        connection.subscribe(&[keys::OUTBOX_CHANNEL, keys::REGISTRY_CHANNEL]).await?;
        let info: Info = redis::cmd("INFO").query_async(&mut connection).await?;
        Ok(Self {
            shared,
            address,
            identity: info.identity(),
            health: watch::Sender::default(),
            barrier,
            connection,
            ended,
            open_calls: AtomicUsize::new(0),
            answered: AtomicBool::new(false),
            takes_functions: AtomicBool::new(true),
            loaded: Mutex::default(),
        })
    }

    /// Gives the connection up, and fails every call on it.
    pub fn end(&self, cause: StoreError) {
        let _ = self.ended.set(cause.at(&self.address));
    }

    pub fn alive(&self) -> Result<(), StoreError> {
        self.ended.get().cloned().map_or(Ok(()), Err)
    }

    pub async fn until_ended(&self) -> StoreError {
        self.ended.wait().await.clone()
    }

    /// Returns once calls have waited in silence for as long as is `allowed`. That doubles for the
    /// next connection, so a Redis that is only overloaded gets its work done in the end.
    pub async fn until_silent(&self, allowed: &mut Duration) -> StoreError {
        let (mut silent, mut calm) = (Duration::ZERO, Duration::ZERO);
        while silent < *allowed {
            sleep(TICK).await;
            let is_waiting = self.open_calls.load(Relaxed) > 0;
            let is_silent = !self.answered.swap(false, Relaxed) && is_waiting;
            silent = if is_silent { silent + TICK } else { Duration::ZERO };
            calm = if silent < SILENCE / 2 { calm + TICK } else { Duration::ZERO };
            if calm >= PATIENCE {
                *allowed = SILENCE;
            }
        }
        *allowed = PATIENCE.min(2 * *allowed);
        StoreError::unavailable(format!("no answer within {silent:?}"))
    }

    /// The outer error says that the connection has ended, and the inner one is Redis's answer.
    async fn call<T: FromRedisValue>(&self, command: &Cmd) -> Result<RedisResult<T>, StoreError> {
        self.alive()?;
        self.open_calls.fetch_add(1, Relaxed);
        let (_open, mut connection) = (OpenCall(&self.open_calls), self.connection.clone());
        let answer = tokio::select! {
            biased;
            answer = command.query_async(&mut connection) => answer,
            cause = self.until_ended() => return Err(cause),
        };
        self.answered.store(true, Relaxed);
        match &answer {
            Err(error) if error.code() == Some("MOVED") => self.shared.alarm.notify_one(),
            Err(error) if error.is_io_error() || error.code() == Some("READONLY") => {
                self.end(StoreError::unavailable(error));
            }
            _ => {}
        }
        Ok(answer)
    }

    pub async fn command<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, StoreError> {
        Ok(self.call(command).await??)
    }

    /// Runs `script` once. It is sent again only where Redis says that it did not have it.
    /// `complete` adds all that follows the script's name.
    pub async fn run<T: FromRedisValue>(
        &self,
        script: &Script,
        complete: &(dyn Fn(&mut Cmd) + Sync),
    ) -> Result<T, StoreError> {
        let command = |verb: &str, subject: &str| {
            let mut command = redis::cmd(verb);
            complete(command.arg(subject));
            command
        };
        if self.takes_functions.load(Relaxed) {
            let (by_name, started) = (command("FCALL", &script.library.function), Instant::now());
            let mut answer = self.call(&by_name).await?;
            if answer.as_ref().is_err_and(lacks_function) && self.load(script, started).await? {
                answer = self.call(&by_name).await?;
            }
            match answer {
                // A Redis that is full, or that forbids functions, still runs scripts.
                Err(error) if lacks_function(&error) => self.takes_functions.store(false, Relaxed),
                answer => return Ok(answer?),
            }
        }
        match self.call(&command("EVALSHA", &script.sha)).await? {
            Err(error) if error.code() == Some("NOSCRIPT") => {
                self.command(&command("EVAL", &script.text)).await
            }
            answer => Ok(answer?),
        }
    }

    /// Loads a function, unless another call has since `missed_at`. Says whether Redis took it.
    async fn load(&self, script: &Script, missed_at: Instant) -> Result<bool, StoreError> {
        let mut loaded = self.loaded.lock().await;
        if loaded.get(script.name).is_none_or(|at| *at < missed_at) {
            let mut load = redis::cmd("FUNCTION");
            load.arg("LOAD").arg("REPLACE").arg(&script.library.text);
            if !self.takes_functions.load(Relaxed) || self.call::<()>(&load).await?.is_err() {
                return Ok(false);
            }
            loaded.insert(script.name, Instant::now());
        }
        Ok(true)
    }

    pub fn can_confirm(&self) -> Result<(), StoreError> {
        self.alive()?;
        let allow_job_loss = self.shared.config.allow_job_loss;
        self.health.borrow().admits_jobs(self.barrier.is_stalled(), allow_job_loss)
    }

    /// Whether its replicas have stopped confirming, as they do when one takes over from it.
    pub fn is_in_doubt(&self) -> bool {
        let durability = self.health.borrow().durability_if(self.barrier.is_stalled());
        matches!(durability, Err(StoreError::Unconfirmed(_)))
    }

    pub async fn confirm(&self) -> Result<(), StoreError> {
        tokio::select! {
            biased;
            result = self.barrier.pass(self.health.subscribe(), PATIENCE) => result,
            cause = self.until_ended() => Err(cause),
        }
    }

    pub fn findings(&self) -> Result<Vec<Finding>, StoreError> {
        self.alive()?;
        let allow_job_loss = self.shared.config.allow_job_loss;
        Ok(self.health.borrow().findings(&self.address, self.barrier.is_stalled(), allow_job_loss))
    }
}
