//! One barrier for each primary, which all calls that wait for durability share.
//!
//! Replication and the append-only file keep writes in order. So one small write, and one `WAIT` or
//! `WAITAOF` for it, cover every write that was answered before. Both block their connection, so
//! each round of the barrier takes one from a pool. Rounds overlap, or a call that just missed one
//! would wait for two.

use std::{
    collections::BTreeMap,
    sync::{
        LazyLock,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use deadpool_redis::{Connection, Manager, Pool};
use futures_util::{StreamExt, stream::FuturesUnordered};
use redis::{AsyncConnectionConfig, Cmd, ConnectionInfo, FromRedisValue, Value};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, sleep_until, timeout},
};

use super::{
    health::{Durability, Health, stalled},
    info::{Identity, Info},
    node::{PATIENCE, SILENCE},
};
use crate::{
    StoreError,
    script::{Script, WhenFull},
};

static WRITE: LazyLock<Script> =
    LazyLock::new(|| Script::new("barrier", "link.barrier", WhenFull::Runs));

const MOST_ROUNDS: usize = 16;
/// The least time between the starts of rounds that overlap. An fsync comes once a second, and that
/// second must not use up the pool.
const BETWEEN_FSYNC_ROUNDS: Duration = Duration::from_millis(100);
const BETWEEN_REPLICA_ROUNDS: Duration = Duration::from_millis(5);
const AFTER_FAILURE: Duration = Duration::from_millis(50);
/// A checkout costs a round trip, so connections go back to the pool only after a lull.
const LULL: Duration = Duration::from_secs(1);

pub(super) struct Barrier {
    pool: Pool,
    /// Calls are numbered, and a round covers all that had come when it started.
    asked: AtomicU64,
    passed: watch::Sender<u64>,
    bell: Notify,
    /// A call has waited in vain, and no round has passed since.
    stalled: AtomicBool,
}

/// Why a round proved nothing.
enum Miss {
    OtherPrimary,
    Failed(StoreError),
}

impl<E: Into<StoreError>> From<E> for Miss {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

/// The barrier's write, which also tries what Ritmo's scripts need of Redis.
pub(super) fn write(key: &str, durability: Durability) -> Cmd {
    let reach = if durability == Durability::LateFsync { "aof" } else { "replicas" };
    redis::cmd("EVAL").arg(&WRITE.text).arg(1).arg(key).arg(reach).arg("").take()
}

impl Barrier {
    pub fn new(server: ConnectionInfo, config: AsyncConnectionConfig) -> Result<Self, StoreError> {
        let pool = Pool::builder(Manager::new_with_config(server, config)?).max_size(MOST_ROUNDS);
        Ok(Self {
            pool: pool.build().map_err(StoreError::unavailable)?,
            asked: AtomicU64::new(0),
            passed: watch::Sender::new(0),
            bell: Notify::new(),
            stalled: AtomicBool::new(false),
        })
    }

    pub fn is_stalled(&self) -> bool {
        self.stalled.load(SeqCst)
    }

    /// Waits for a round that starts after now, if the primary needs one. Rounds go on after a call
    /// has given up, which is how a stall is found to be over.
    pub async fn pass(
        &self,
        mut health: watch::Receiver<Health>,
        patience: Duration,
    ) -> Result<(), StoreError> {
        let durability = health.borrow().durability.clone()?;
        if durability == Durability::Fsync {
            return Ok(());
        }
        let (number, mut passed) = (self.asked.fetch_add(1, SeqCst) + 1, self.passed.subscribe());
        self.bell.notify_one();
        let needs_round = |health: &Health| health.durability.as_ref().is_ok_and(Durability::waits);
        tokio::select! {
            biased;
            _ = passed.wait_for(|passed| *passed >= number) => Ok(()),
            Ok(health) = health.wait_for(|health| !needs_round(health)) => {
                health.durability.clone().map(drop)
            }
            () = sleep(patience) => {
                self.stalled.store(true, SeqCst);
                Err(stalled(durability))
            }
        }
    }

    /// Runs rounds as calls ask for them. Returns only if another primary answers one.
    pub async fn run(&self, health: watch::Receiver<Health>, identity: &Identity) -> StoreError {
        loop {
            let durability = health.borrow().durability.clone();
            let mut changes = health.clone();
            let rounds = async {
                match durability {
                    Ok(durability) if durability.waits() => {
                        self.run_rounds(durability, &health, identity).await;
                    }
                    _ => std::future::pending().await,
                }
            };
            tokio::select! {
                () = rounds => return StoreError::unavailable("another primary has taken its place"),
                _ = changes.wait_for(|health| health.durability != durability) => {}
            }
            // The rounds that were cut short still block their connections.
            self.close_idle();
        }
    }

    async fn run_rounds(
        &self,
        durability: Durability,
        health: &watch::Receiver<Health>,
        identity: &Identity,
    ) {
        let (mut rounds, mut spare) = (FuturesUnordered::new(), Vec::new());
        // When the rounds began that would still pass someone, by the last call that each covers.
        let mut open = BTreeMap::<u64, Instant>::new();
        let (mut not_before, mut failures, mut is_failing) = (Instant::now(), 0, false);
        loop {
            let (asked, passed) = (self.asked.load(SeqCst), *self.passed.borrow());
            let is_overdue = open.contains_key(&asked);
            let start_at = match (open.first_key_value(), open.last_key_value()) {
                // Its connection alone may have gone silent, so another round joins it.
                (_, Some((_, newest))) if is_overdue => *newest + SILENCE,
                (Some((_, oldest)), Some((_, newest))) => {
                    *newest + spacing(durability, *newest - *oldest)
                }
                _ => not_before,
            };
            let start_at = start_at.max(not_before);
            let is_wanted = asked > passed && rounds.len() < MOST_ROUNDS;
            if is_wanted && start_at <= Instant::now() {
                if is_overdue {
                    spare.clear();
                    self.close_idle();
                }
                // A failure may mean that the key's slot is being moved.
                let key = health.borrow().barrier_key(failures);
                let round = self.round(spare.pop(), key, durability, identity);
                rounds.push(async move { (asked, round.await) });
                open.insert(asked, Instant::now());
                continue;
            }
            tokio::select! {
                biased;
                Some((covered, result)) = rounds.next() => match result {
                    Ok(connection) => {
                        is_failing = false;
                        spare.push(connection);
                        open.retain(|last, _| *last > covered);
                        self.stalled.store(false, SeqCst);
                        self.passed.send_replace(covered.max(passed));
                    }
                    Err(Miss::OtherPrimary) => return,
                    Err(Miss::Failed(error)) => {
                        if !std::mem::replace(&mut is_failing, true) {
                            tracing::warn!(%error, "barrier failed");
                        }
                        open.remove(&covered);
                        (not_before, failures) = (Instant::now() + AFTER_FAILURE, failures + 1);
                    }
                },
                () = self.bell.notified(), if !is_wanted || is_overdue => {}
                () = sleep_until(start_at), if is_wanted => {}
                () = sleep(LULL), if !spare.is_empty() => spare.clear(),
            }
        }
    }

    fn close_idle(&self) {
        let _ = self.pool.retain(|_, _| false);
    }

    /// Returns its connection, for the next round.
    async fn round(
        &self,
        spare: Option<Connection>,
        key: String,
        durability: Durability,
        identity: &Identity,
    ) -> Result<Connection, Miss> {
        let mut connection = match spare {
            Some(connection) => connection,
            None => timeout(PATIENCE, self.pool.get())
                .await
                .map_err(StoreError::unavailable)?
                .map_err(StoreError::unavailable)?,
        };
        let proof = timeout(PATIENCE + SILENCE, prove(&mut connection, &key, durability, identity));
        match proof.await.unwrap_or_else(|_| Err(stalled(durability).into())) {
            Ok(()) => Ok(connection),
            Err(miss) => {
                drop(Connection::take(connection));
                Err(miss)
            }
        }
    }
}

/// The time from one round to the next, when those that are open began over `span`. It grows with
/// the span, so that the pool lasts through a slow replica's answer.
fn spacing(durability: Durability, span: Duration) -> Duration {
    match durability {
        Durability::LateFsync => BETWEEN_FSYNC_ROUNDS,
        _ => BETWEEN_REPLICA_ROUNDS.max(span / 2),
    }
}

/// Writes, waits for that write, and makes sure of who has confirmed it, in one round trip.
async fn prove(
    connection: &mut Connection,
    key: &str,
    durability: Durability,
    identity: &Identity,
) -> Result<(), Miss> {
    fn read<T: FromRedisValue>(value: Value) -> Result<T, StoreError> {
        redis::from_redis_value(value.extract_error()?).map_err(|_| StoreError::malformed())
    }
    let info = |section: &str| redis::cmd("INFO").arg(section).take();
    let (wait, wanted) = durability.wait_command(PATIENCE);
    let mut commands = redis::pipe();
    commands.ignore_errors().add_command(info("replication")).add_command(write(key, durability));
    commands.add_command(wait).add_command(info("server")).add_command(info("replication"));
    let replies: Vec<Value> = commands.query_async(connection).await?;
    let [before, written, waited, server, after] =
        replies.try_into().map_err(|_| StoreError::malformed())?;

    let mut after = Info::parse(&(read::<String>(server)? + "\n" + &read::<String>(after)?));
    if !after.is_still(identity) {
        return Err(Miss::OtherPrimary);
    }
    read::<()>(written)?;
    // WAIT gives one count. WAITAOF gives two, the local one first.
    let waited = waited.extract_error()?;
    let count = waited.as_sequence().map_or(Some(&waited), <[_]>::first);
    if !matches!(count, Some(Value::Int(count)) if *count >= wanted as i64) {
        return Err(stalled(durability).into());
    }

    // WAIT also counts a backup that confirms as a replica does.
    let offset = read::<Info>(before)?.number("master_repl_offset").unwrap_or_default();
    let has_backup = after.followers().iter().any(|it| !it.is_replica && it.offset > 0);
    let copies = |info: &Info| {
        info.followers().iter().filter(|it| it.is_replica && it.offset >= offset).count()
    };
    while durability != Durability::LateFsync && has_backup && copies(&after) < wanted {
        sleep(BETWEEN_REPLICA_ROUNDS).await;
        after = info("replication").query_async(connection).await?;
    }
    Ok(())
}
