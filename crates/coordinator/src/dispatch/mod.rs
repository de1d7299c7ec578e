//! Brings jobs, permits and workers together.
//!
//! Each account has a dispatcher, which waits for a permit only while it has a claimable job and a
//! free worker. Each Work stream gives a seat at the dispatchers of the accounts that it serves.

mod crew;
mod dispatcher;
mod hello;
mod results;
mod stream;

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use crew::Seat;
use parking_lot::Mutex;
use ritmo_store::outbox::Outbox;
pub use stream::serve;
use tokio::sync::Notify;

use crate::Coordinator;

/// One account at this coordinator.
pub struct Account {
    outbox: Outbox,
    seats: Mutex<Vec<Arc<Seat>>>,
    results: Mutex<results::Backlog>,
    /// Whether the dispatcher's view of the outbox is out of date.
    stale: AtomicBool,
    bell: Notify,
}

impl Account {
    /// Has the dispatcher look at the outbox again.
    pub fn nudge(&self) {
        self.stale.store(true, Ordering::Relaxed);
        self.bell.notify_one();
    }
}

#[derive(Default)]
pub struct Accounts(Mutex<HashMap<String, Arc<Account>>>);

impl Coordinator {
    /// The account of this name, whose dispatcher starts on first use.
    pub(crate) fn dispatcher(&self, name: &str) -> Arc<Account> {
        let mut accounts = self.accounts.0.lock();
        if let Some(account) = accounts.get(name) {
            return account.clone();
        }
        let account = Arc::new(Account {
            outbox: self.store.outbox(name),
            seats: Mutex::default(),
            results: Mutex::default(),
            stale: AtomicBool::new(true),
            bell: Notify::new(),
        });
        accounts.insert(name.to_owned(), account.clone());
        tokio::spawn(
            self.stopping
                .clone()
                .run_until_cancelled_owned(dispatcher::run(self.clone(), account.clone())),
        );
        account
    }
}
