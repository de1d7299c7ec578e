//! Keeps the copy in step with Redis, and writes changes.

use std::{
    collections::HashMap,
    sync::{
        LazyLock,
        atomic::{AtomicU64, Ordering},
    },
};

use super::{Contents, Draft, Record, Registry};
use crate::{
    StoreError, keys,
    link::Primary,
    script::{Script, WhenFull},
};

/// Accounts or budgets in one write, which keeps it to a few milliseconds.
pub(crate) const EDITS_AT_ONCE: usize = 250;

static CHANGES: LazyLock<Script> =
    LazyLock::new(|| Script::new("registry_changes", "registry.changes", WhenFull::Runs));
static PAGE: LazyLock<Script> =
    LazyLock::new(|| Script::new("registry_page", "registry.page", WhenFull::Runs));
static WRITE: LazyLock<Script> =
    LazyLock::new(|| Script::new("registry_write", "registry.write", WhenFull::Runs));

/// The terms of a write.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Write {
    /// Not awaited until it is durable, since whoever misses it later writes it again.
    Plainly,
    /// Written and confirmed even if it changes nothing, as it may repeat an unconfirmed write.
    Durably,
    /// Only if no worker has joined since there had been this many joins.
    UnlessJoinedSince(u64),
}

/// Lets one call at a time change the copy.
#[derive(Default)]
pub(super) struct Turn {
    refreshes_begun: AtomicU64,
    /// The number and the outcome of the last refresh that ended.
    last_refresh: tokio::sync::Mutex<Option<(u64, Result<(), StoreError>)>>,
}

impl Registry {
    /// Brings the copy up to date. Callers that wait together share one reading.
    pub async fn refresh(&self) -> Result<(), StoreError> {
        let turn = &self.0.turn;
        let begun_before = turn.refreshes_begun.load(Ordering::Relaxed);
        let mut last = turn.last_refresh.lock().await;
        if let Some((_, outcome)) = last.as_ref().filter(|(number, _)| *number > begun_before) {
            return outcome.clone();
        }
        let number = turn.refreshes_begun.fetch_add(1, Ordering::Relaxed) + 1;
        let outcome = async { self.catch_up(&self.primary().await?).await }.await;
        *last = Some((number, outcome.clone()));
        outcome
    }

    /// Writes what `edit` changes. If Redis has moved on, it returns false with the copy refreshed.
    pub(crate) async fn try_edit(
        &self,
        terms: Write,
        edit: impl FnOnce(&mut Draft),
    ) -> Result<bool, StoreError> {
        let turn = self.0.turn.last_refresh.lock().await;
        let primary = self.primary().await?;
        if !self.is_loaded() {
            self.catch_up(&primary).await?;
        }
        let records = self.0.contents.write().draft(edit);
        if records.is_empty() && terms != Write::Durably {
            return Ok(true);
        }
        let seen = self.read().version;
        let Some(version) = write(&primary, terms, [seen, seen], &records).await? else {
            return self.catch_up(&primary).await.map(|()| false);
        };
        self.apply(version, records);
        drop(turn);
        if terms == Write::Durably {
            primary.confirm().await?;
        }
        Ok(true)
    }

    pub(super) async fn primary(&self) -> Result<Primary, StoreError> {
        self.0.store.0.primary(keys::REGISTRY_RECORDS).await
    }

    fn apply(&self, version: u64, records: Vec<Record>) {
        {
            let (mut contents, mut touched) = (self.0.contents.write(), self.0.touched.lock());
            records.iter().for_each(|record| touched.note(record, &contents));
            contents.apply(version, records);
        }
        self.0.changes.send_modify(|count| *count += 1);
    }

    async fn catch_up(&self, primary: &Primary) -> Result<(), StoreError> {
        loop {
            let known = self.read().version;
            let (newest, changes) = changes_since(primary, known).await?;
            if newest == known && self.is_loaded() {
                return Ok(());
            }
            if changes.is_empty() {
                self.reload(primary, known).await?;
            }
            changes.into_iter().for_each(|(version, records)| self.apply(version, records));
            if self.read().version == newest {
                return Ok(());
            }
        }
    }

    /// Replaces the copy with one that is read afresh, unless the registry changes too much meanwhile.
    async fn reload(&self, primary: &Primary, known: u64) -> Result<(), StoreError> {
        let mut contents = Contents::default();
        (contents.version, _) = changes_since(primary, 0).await?;
        if contents.version < known {
            // Redis has lost writes. Ledgers keep the orders of the greatest version that they have
            // seen, so what is left must be given a greater one.
            return write(primary, Write::Plainly, [contents.version, known], &[]).await.map(drop);
        }
        let mut cursor = 0;
        loop {
            let fill = |command: &mut redis::Cmd| _ = command.arg(cursor);
            let (next, page): (u64, HashMap<String, String>) =
                primary.run(&PAGE, &[keys::REGISTRY_RECORDS], fill).await?;
            for (field, text) in page {
                match serde_json::from_str(&text) {
                    Ok(record) => _ = contents.put(record),
                    Err(_) => tracing::error!(field, "damaged record in the registry"),
                }
            }
            cursor = next;
            if cursor == 0 {
                break;
            }
        }
        // The pages are of different moments, which the changes since the first make good.
        loop {
            let (newest, changes) = changes_since(primary, contents.version).await?;
            if newest == contents.version {
                let mut copy = self.0.contents.write();
                self.0.touched.lock().note_reload(&copy, &contents);
                *copy = contents;
                self.0.changes.send_modify(|count| *count += 1);
                return Ok(());
            }
            if changes.is_empty() {
                return Ok(());
            }
            changes.into_iter().for_each(|(version, records)| contents.apply(version, records));
        }
    }
}

impl Contents {
    fn apply(&mut self, version: u64, records: Vec<Record>) {
        self.version = version;
        records.into_iter().for_each(|record| _ = self.put(record));
    }
}

/// The registry's version, and the next changes after `known` if the log holds them.
async fn changes_since(
    primary: &Primary,
    known: u64,
) -> Result<(u64, Vec<(u64, Vec<Record>)>), StoreError> {
    let fill = |command: &mut redis::Cmd| _ = command.arg(known);
    let (newest, entries): (u64, Vec<String>) =
        primary.run(&CHANGES, &[keys::REGISTRY_LOG], fill).await?;
    let read = |entry: &String| {
        let (version, records) = entry.split_once(' ')?;
        version.parse().ok().zip(serde_json::from_str(records).ok())
    };
    // A damaged entry ends the log's use, and the records are read afresh.
    Ok((newest, entries.iter().map_while(read).collect()))
}

/// Writes if the registry is at `seen`, and returns a version above `floor`.
async fn write(
    primary: &Primary,
    terms: Write,
    [seen, floor]: [u64; 2],
    records: &[Record],
) -> Result<Option<u64>, StoreError> {
    let texts: Result<Vec<_>, _> = records.iter().map(serde_json::to_string).collect();
    let texts = texts.map_err(|error| StoreError::Script(error.to_string()))?;
    let fill = |command: &mut redis::Cmd| {
        command.arg(keys::REGISTRY_CHANNEL).arg(seen).arg(floor);
        match terms {
            Write::UnlessJoinedSince(joins) => command.arg(joins),
            Write::Plainly | Write::Durably => command.arg(""),
        };
        for (record, text) in records.iter().zip(&texts) {
            let (field, exists) = record.field();
            command.arg(field).arg(text).arg(exists);
        }
    };
    let keys = [keys::REGISTRY_RECORDS, keys::REGISTRY_LOG, keys::PRESENCE[0]];
    primary.run(&WRITE, &keys, fill).await
}
