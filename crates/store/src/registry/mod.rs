//! What the whole fleet must know: accounts, the budgets that tokens are counted in, an operator's
//! orders, API keys, and live workers.
//!
//! Each coordinator reads from a copy, which it keeps up from a log of changes, and which goes on
//! serving while Redis's is out of reach. A change is decided in Rust on that copy, and Redis takes
//! it only if nothing else has changed meanwhile.

mod contents;
mod draft;
mod presence;
mod records;
mod registration;
mod stored;
mod sync;
#[cfg(test)]
mod tests;
mod touched;
mod workers;

use std::sync::Arc;

pub use contents::Contents;
pub use draft::Draft;
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
pub use presence::Presence;
pub use records::{Account, Order, Origin, StoredKey};
pub(crate) use records::{Record, Restraint};
pub use registration::Registration;
use ritmo_core::BudgetId;
pub use stored::{Opener, Stored};
pub(crate) use sync::{EDITS_AT_ONCE, Write};
use tokio::sync::watch;
pub use touched::Touched;
pub use workers::{AccountWorkers, Workers};

use crate::{Store, StoreError, keys};

/// One process's copy of the registry. Clones share it.
#[derive(Clone)]
pub struct Registry(Arc<LocalCopy>);

struct LocalCopy {
    store: Store,
    contents: RwLock<Contents>,
    /// How many times the copy has changed; 0 until it has been read.
    changes: watch::Sender<u64>,
    touched: Mutex<Touched>,
    turn: sync::Turn,
    hellos: Mutex<workers::Hellos>,
}

impl Registry {
    pub fn new(store: Store) -> Self {
        Self(Arc::new(LocalCopy {
            store,
            contents: RwLock::default(),
            changes: watch::Sender::new(0),
            touched: Mutex::default(),
            turn: sync::Turn::default(),
            hellos: Mutex::default(),
        }))
    }

    /// The copy as it is now, which is empty until it is [loaded](Self::loaded).
    pub fn read(&self) -> RwLockReadGuard<'_, Contents> {
        self.0.contents.read()
    }

    /// Ticks whenever the copy changes.
    pub fn changes(&self) -> watch::Receiver<u64> {
        self.0.changes.subscribe()
    }

    /// What the changes since the last call bear on.
    pub fn take_touched(&self) -> Touched {
        std::mem::take(&mut self.0.touched.lock())
    }

    /// Reads the registry unless there is a copy. A token's budget cannot be told before.
    pub async fn loaded(&self) -> Result<(), StoreError> {
        if self.is_loaded() { Ok(()) } else { self.refresh().await }
    }

    pub fn is_loaded(&self) -> bool {
        *self.0.changes.borrow() > 0
    }

    /// Stores an order on an account's record, durably. `unserved` stands in for a missing record.
    pub async fn order_account(
        &self,
        name: &str,
        unserved: &Account,
        order: &Order,
    ) -> Result<(), StoreError> {
        self.decide(|draft| draft.order_account(name, unserved, order)).await
    }

    /// Stores an order on the record of the budget that `id` is counted in, durably.
    pub async fn order_budget(&self, id: &BudgetId, order: &Order) -> Result<(), StoreError> {
        self.decide(|draft| draft.order_budget(id, order)).await
    }

    /// Makes the changes of `edit` durable. It is run again until it has seen the registry as it is.
    pub async fn decide<T>(&self, edit: impl Fn(&mut Draft) -> T) -> Result<T, StoreError> {
        let try_it = async |_| {
            let mut decision = None;
            let is_written = self.try_edit(Write::Durably, |it| decision = Some(edit(it))).await?;
            Ok(decision.filter(|_| is_written))
        };
        loop {
            if let Some(decision) =
                self.0.store.0.on_primary(keys::REGISTRY_RECORDS, &try_it).await?
            {
                return Ok(decision);
            }
        }
    }
}
