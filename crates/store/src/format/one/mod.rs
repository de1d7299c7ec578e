//! Upgrades format 1, which Ritmo 0.1.0 wrote: its registry and its budgets. Each outbox upgrades
//! itself when it is first used.
//!
//! The mark `ritmo:format` says how far the upgrade is. Every stage can be done again, and by several
//! processes at once, and no coordinator serves before the last has ended.

mod accounts;
mod budget;
#[cfg(test)]
mod tests;

use std::{sync::LazyLock, time::Duration};

use accounts::OldRegistry;
use budget::OldBudget;
use futures_util::future::try_join_all;
use ritmo_core::BudgetId;
use serde::Deserialize;

use super::CURRENT;
use crate::{
    Store, StoreError, keys,
    link::Primary,
    registry::{Draft, EDITS_AT_ONCE, Record, Registry, Write},
    script::{Script, WhenFull},
};

static ADVANCE: LazyLock<Script> =
    LazyLock::new(|| Script::new("format_advance", "format.advance", WhenFull::Runs));

/// Untouched. Coordinators of 0.1.0 work only under this mark.
const OLD: &str = "1";
/// The old keys are being read into new ones.
const COPYING: &str = "2-copying";
/// The old keys are being deleted.
const CLEARING: &str = "2-clearing";
pub(super) const MARKS: [&str; 3] = [OLD, COPYING, CLEARING];

/// A coordinator of 0.1.0 reads the mark every second, and gives up on a call after two.
pub(super) const OLD_COORDINATORS_STOP_IN: Duration = Duration::from_secs(3);

const BUDGETS: &str = "ritmo:v1:budget:";
pub(super) const OUTBOXES: &str = "ritmo:v1:outbox:";
const REGISTRY: &str = "ritmo:v1:{registry}:";
const REGISTRY_KEYS: [&str; 6] = ["accounts", "aliases", "users", "version", "streams", "serving"];
/// Fields that one HSCAN reads, which takes Redis about a millisecond.
const FIELDS_AT_ONCE: usize = 1000;

/// `store` must be open to the older format.
pub(super) async fn upgrade(store: &Store, stop_in: Duration) -> Result<(), StoreError> {
    let mut budgets = None;
    while let Some(mark) = mark(store).await?.filter(|mark| MARKS.contains(&mark.as_str())) {
        // Taken first, so that their barriers vouch for all of the stage, or fail.
        let primaries = store.0.primaries().await?;
        let next = match mark.as_str() {
            OLD => {
                // 0.1.0 takes jobs on some set-ups that this release refuses, and could not go on.
                if let Err(refusal) = primaries.iter().try_for_each(Primary::can_confirm)
                    && has_taken_jobs(store).await?
                {
                    return Err(refusal);
                }
                COPYING
            }
            COPYING => {
                tracing::info!("upgrading the data from format 1");
                tokio::time::sleep(stop_in).await;
                copy(store, budgets.insert(budget_keys(store).await?)).await?;
                CLEARING
            }
            _ => {
                let known = budgets.take();
                clear(store, if let Some(keys) = known { keys } else { budget_keys(store).await? })
                    .await?;
                CURRENT
            }
        };
        // Before the first stage, this keeps 0.1.0 at work while the upgrade could not end.
        try_join_all(primaries.iter().map(Primary::confirm)).await?;
        let primary = store.0.primary(keys::FORMAT).await?;
        let fill = |command: &mut redis::Cmd| _ = command.arg(&mark).arg(next);
        primary.run::<()>(&ADVANCE, &[keys::FORMAT], fill).await?;
        primary.confirm().await?;
    }
    Ok(())
}

async fn mark(store: &Store) -> Result<Option<String>, StoreError> {
    store.0.primary(keys::FORMAT).await?.command(redis::cmd("GET").arg(keys::FORMAT)).await
}

async fn has_taken_jobs(store: &Store) -> Result<bool, StoreError> {
    #[derive(Deserialize)]
    struct OldOutbox {
        last_id: u64,
    }
    for (account, _) in hash(store, "accounts").await? {
        let packed = get(store, &keys::tagged(OUTBOXES, &account)).await?.unwrap_or_default();
        if rmp_serde::from_slice(&packed).is_ok_and(|it: OldOutbox| it.last_id > 0) {
            return Ok(true);
        }
    }
    Ok(false)
}

async fn get(store: &Store, key: &str) -> Result<Option<Vec<u8>>, StoreError> {
    store.0.primary(key).await?.command(redis::cmd("GET").arg(key)).await
}

async fn budget_keys(store: &Store) -> Result<Vec<String>, StoreError> {
    store.keys_like(&format!("{BUDGETS}*")).await
}

async fn copy(store: &Store, budget_keys: &[String]) -> Result<(), StoreError> {
    let old = OldRegistry::new(hash(store, "accounts").await?, hash(store, "aliases").await?);
    let mut records = old.records();
    for batch in budget_keys.chunks(EDITS_AT_ONCE) {
        let budgets = try_join_all(batch.iter().map(|key| read_budget(store, key))).await?;
        // What is left of a budget whose token has been counted elsewhere since was not in force.
        let budgets = budgets.into_iter().flatten().filter(|(id, _)| old.resolve(id) == id);
        let budgets: Vec<_> = budgets.collect();
        try_join_all(budgets.iter().map(|(id, budget)| store.seed_ledger(id, &budget.ledger)))
            .await?;
        let restrained = budgets.into_iter().filter(|(_, budget)| !budget.restraint.is_empty());
        records.extend(restrained.map(|(id, budget)| Record::Budget(id, Some(budget.restraint))));
    }

    let registry = Registry::new(store.clone());
    for batch in records.chunks(EDITS_AT_ONCE) {
        let edit = |draft: &mut Draft| batch.iter().for_each(|record| draft.put(record.clone()));
        loop {
            // If another process has ended this stage, an operator may have given orders since. Any
            // such order is either in the copy before the mark is read, or makes the write fail.
            registry.refresh().await?;
            if mark(store).await?.as_deref() != Some(COPYING) {
                return Ok(());
            }
            if registry.try_edit(Write::Plainly, edit).await? {
                break;
            }
        }
    }
    Ok(())
}

async fn read_budget(
    store: &Store,
    key: &str,
) -> Result<Option<(BudgetId, OldBudget)>, StoreError> {
    let Some(packed) = get(store, key).await? else { return Ok(None) };
    let id = keys::name_in(key).and_then(|id| id.parse().ok());
    let read = id.zip(OldBudget::read(&packed));
    if read.is_none() {
        tracing::warn!(key, "a damaged budget of format 1 is left out");
    }
    Ok(read)
}

async fn hash(store: &Store, name: &str) -> Result<Vec<(String, String)>, StoreError> {
    let key = format!("{REGISTRY}{name}");
    let (primary, mut cursor, mut fields) = (store.0.primary(&key).await?, 0, Vec::new());
    loop {
        let mut scan = redis::cmd("HSCAN");
        scan.arg(&key).arg(cursor).arg("COUNT").arg(FIELDS_AT_ONCE);
        let (next, page): (u64, Vec<(String, String)>) = primary.command(&scan).await?;
        fields.extend(page);
        cursor = next;
        if cursor == 0 {
            return Ok(fields);
        }
    }
}

async fn clear(store: &Store, mut keys: Vec<String>) -> Result<(), StoreError> {
    keys.extend(REGISTRY_KEYS.map(|name| format!("{REGISTRY}{name}")));
    let unlink = async |key: &String| {
        store.0.primary(key).await?.command::<()>(redis::cmd("UNLINK").arg(key)).await
    };
    for batch in keys.chunks(EDITS_AT_ONCE) {
        try_join_all(batch.iter().map(unlink)).await?;
    }
    Ok(())
}
