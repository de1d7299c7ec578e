//! Keeps a crowd of callers from getting more permits at once than the proxy can use in time.
//!
//! Thousands of free budgets grant in the same moment, and a permit lasts a fraction of a second.
//! Most would go stale in this process's own queue and be asked for again, all together and for
//! ever. So in a crowd a caller first only tries, a few callers at a time. One that is refused
//! waits as usual, since its budget spaces its grant.

use std::time::{Duration, Instant};

use ritmo_client::{Acquire, Error, Permit};
use tokio::{sync::Semaphore, time::timeout_at};

/// The proxy writes this many requests in a small part of the shortest permit's life.
const AT_ONCE: usize = 32;

pub(crate) struct CrowdGate {
    /// For callers that find no crowd, and need no try.
    direct: Semaphore,
    tries: Semaphore,
}

impl Default for CrowdGate {
    fn default() -> Self {
        Self { direct: Semaphore::new(AT_ONCE), tries: Semaphore::new(AT_ONCE) }
    }
}

impl CrowdGate {
    pub async fn acquire(&self, acquire: Acquire, give_up: Instant) -> Result<Permit, Error> {
        let left = || give_up.saturating_duration_since(Instant::now());
        let direct = self.direct.try_acquire();
        if direct.is_err()
            && let Ok(_turn) = timeout_at(give_up.into(), self.tries.acquire()).await
        {
            match acquire.clone().max_wait(Duration::ZERO).await {
                Err(Error::Refused { .. }) if !left().is_zero() => {}
                settled => return settled,
            }
        }
        acquire.max_wait(left()).await
    }
}
