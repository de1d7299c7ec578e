//! The beginning of an outbox, and its end.

use std::sync::LazyLock;

use super::Outbox;
use crate::{
    StoreError,
    script::{Script, WhenFull},
};

static BEGIN: LazyLock<Script> =
    LazyLock::new(|| Script::new("begin", "outbox.scripts.begin", WhenFull::IsRefused));

/// Keys that one SCAN looks at, which takes Redis well under a millisecond.
const KEYS_AT_ONCE: usize = 500;

impl Outbox {
    /// Makes a new outbox that is not held for the marks of an earlier account of its name.
    pub async fn begin(&self) -> Result<(), StoreError> {
        // The account's record is written next, and the wait for that is enough.
        self.run::<bool>(&BEGIN, &(), &[]).await.map(drop)
    }

    /// Deletes every key of the outbox, durably. It looks at all the keys of the outbox's primary.
    pub async fn purge(&self) -> Result<(), StoreError> {
        // An upgrade leaves a key of format 1 behind for a day, in the same slot.
        let name = self.key.trim_start_matches("ritmo:");
        let starts = ["ritmo:", "ritmo:v1:"].map(|format| format!("{format}{name}"));
        let is_own = |key: &Vec<u8>| starts.iter().any(|start| key.starts_with(start.as_bytes()));
        let special = |c: char| matches!(c, '*' | '?' | '[' | ']' | '\\').then_some('\\');
        let name = String::from_iter(name.chars().flat_map(|c| special(c).into_iter().chain([c])));
        let pattern = format!("ritmo:*{name}*");
        loop {
            // Any script upgrades an older format, and is refused while the slot is on two nodes.
            self.counts("").await?;
            let primary = self.store.0.primary(&self.key).await?;
            // With the record gone first, no script acts on what is left of the rest.
            primary.command::<()>(redis::cmd("UNLINK").arg(&self.key)).await?;
            let mut cursor = 0;
            loop {
                let mut scan = redis::cmd("SCAN");
                scan.arg(cursor).arg("MATCH").arg(&pattern).arg("COUNT").arg(KEYS_AT_ONCE);
                let (next, mut keys): (u64, Vec<Vec<u8>>) = primary.command(&scan).await?;
                keys.retain(is_own);
                if !keys.is_empty() {
                    primary.command::<()>(redis::cmd("UNLINK").arg(keys)).await?;
                }
                cursor = next;
                if cursor == 0 {
                    break;
                }
            }
            // A write that was already on its way has brought the record back, with other keys.
            if !primary.command::<bool>(redis::cmd("EXISTS").arg(&self.key)).await? {
                return primary.confirm().await.map(drop);
            }
        }
    }
}
