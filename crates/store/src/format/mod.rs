//! The version of everything that Ritmo stores, which Redis holds under `ritmo:format`.

mod one;

use std::{collections::BTreeSet, time::Duration};

use crate::{Store, StoreError, keys};

pub(crate) const CURRENT: &str = "2";
/// Keys that one SCAN looks at, which takes Redis a few milliseconds.
const KEYS_AT_ONCE: usize = 4000;
const RETRY_AFTER: Duration = Duration::from_millis(500);

/// Whether this Ritmo may work on data that is marked `stored`.
pub(crate) fn judge(stored: &str) -> Result<(), StoreError> {
    match stored {
        CURRENT => Ok(()),
        older if one::MARKS.contains(&older) => Err(StoreError::OlderFormat),
        other => Err(StoreError::NewerFormat(other.escape_debug().take(20).collect())),
    }
}

impl Store {
    /// Brings data of an older format up to date. Any number of processes may do so at once, and
    /// one that fails or is killed leaves the rest to the next.
    pub async fn upgrade(&self) -> Result<(), StoreError> {
        one::upgrade(&self.for_upgrade(), one::OLD_COORDINATORS_STOP_IN).await
    }

    /// Upgrades whenever that may be what keeps Redis unready, as at the start or after a restore.
    /// It begins `after` this long, and never returns.
    pub async fn keep_upgraded(&self, after: Duration) {
        let is_older =
            async || matches!(self.0.primary(keys::FORMAT).await, Err(StoreError::OlderFormat));
        if !after.is_zero() && is_older().await {
            tracing::info!(?after, "upgrade waits");
        }
        tokio::time::sleep(after).await;
        let mut last_fault = None;
        loop {
            self.until_ready_is(false).await;
            let fault = self.upgrade().await.err();
            // The link speaks for any other fault.
            let is_older = is_older().await;
            if let Some(error) = fault.as_ref().filter(|_| is_older && fault != last_fault) {
                tracing::warn!(%error, "upgrade interrupted; trying again");
            }
            last_fault = fault;
            tokio::time::sleep(RETRY_AFTER).await;
        }
    }

    /// The accounts that have an outbox, in this format or one that it has yet to be upgraded from.
    pub async fn outbox_names(&self) -> Result<BTreeSet<String>, StoreError> {
        let (mut names, prefixes) = (BTreeSet::new(), ["ritmo:outbox:", one::OUTBOXES]);
        for prefix in prefixes {
            let keys = self.keys_like(&format!("{prefix}{{*}}")).await?;
            names.extend(keys.iter().filter_map(|key| keys::name_in(key)));
        }
        Ok(names)
    }

    /// The keys that match a pattern, from every primary.
    async fn keys_like(&self, pattern: &str) -> Result<Vec<String>, StoreError> {
        let mut keys = BTreeSet::new();
        for primary in self.0.primaries().await? {
            let mut cursor = 0;
            loop {
                let mut scan = redis::cmd("SCAN");
                scan.arg(cursor).arg("MATCH").arg(pattern).arg("COUNT").arg(KEYS_AT_ONCE);
                let (next, page): (u64, Vec<String>) = primary.command(&scan).await?;
                keys.extend(page);
                cursor = next;
                if cursor == 0 {
                    break;
                }
            }
        }
        Ok(keys.into_iter().collect())
    }
}
