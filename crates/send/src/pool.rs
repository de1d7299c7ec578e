//! The idle connections to one provider.
//!
//! On a far link a handshake outlasts a permit, and an idle connection is trusted for only a few
//! seconds. A sender whose permits come further apart than that would never get through, so after
//! a permit is lost to a handshake the pool keeps one connection fresh until the next request.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use tokio::time::{Instant, sleep};

use crate::{Connection, Connector};
use parking_lot::Mutex;

/// How often expired connections are closed.
const SWEEP: Duration = Duration::from_secs(1);
/// How long before the last connection expires a warm pool opens the next: a sweep and a handshake.
const RENEW_AHEAD: Duration = Duration::from_millis(2500);
/// How long a connection is kept warm for a request that does not come.
const WARM: Duration = Duration::from_secs(150);

pub(crate) struct Pool {
    connector: Connector,
    state: Mutex<IdleConnections>,
}

#[derive(Default)]
struct IdleConnections {
    /// Each with the moment at which it expires. The newest is last.
    idle: Vec<(Connection, Instant)>,
    warm_until: Option<Instant>,
    tended: bool,
}

impl Pool {
    pub fn new(connector: Connector) -> Arc<Self> {
        Arc::new(Self { connector, state: Mutex::default() })
    }

    /// The newest idle connection, which is the least likely to be closing, or else a new one.
    pub async fn get(&self) -> Result<Connection, &'static str> {
        loop {
            let Some((mut connection, expires)) = self.state.lock().idle.pop() else { break };
            if Instant::now() < expires && connection.is_usable() {
                return Ok(connection);
            }
        }
        // Boxed, since a handshake's state would swell every send's future.
        Box::pin(self.connector.connect()).await
    }

    pub fn put(self: &Arc<Self>, connection: Connection) {
        let expires = Instant::now() + connection.idle_life();
        let mut state = self.state.lock();
        state.idle.push((connection, expires));
        if !std::mem::replace(&mut state.tended, true) {
            tokio::spawn(tend(Arc::downgrade(self)));
        }
    }

    /// Takes back a connection that came too late for its permit.
    pub fn keep_warm(self: &Arc<Self>, connection: Connection) {
        self.state.lock().warm_until = Some(Instant::now() + WARM);
        self.put(connection);
    }

    /// A request got through, so no connection need be kept warm.
    pub fn note_use(&self) {
        self.state.lock().warm_until = None;
    }
}

/// Runs only while the pool holds a connection or is kept warm.
async fn tend(pool: Weak<Pool>) {
    loop {
        sleep(SWEEP).await;
        let Some(pool) = pool.upgrade() else { return };
        let renew = {
            let (mut state, now) = (pool.state.lock(), Instant::now());
            state.idle.retain_mut(|(connection, expires)| now < *expires && connection.is_usable());
            let warm = state.warm_until.is_some_and(|until| now < until);
            state.tended = warm || !state.idle.is_empty();
            if !state.tended {
                return;
            }
            warm && state.idle.iter().all(|(_, expires)| *expires < now + RENEW_AHEAD)
        };
        if renew {
            match pool.connector.connect().await {
                Ok(connection) => pool.put(connection),
                Err(_) => pool.state.lock().warm_until = None,
            }
        }
    }
}
