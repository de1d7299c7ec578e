//! Brings jobs, permits and workers together: claim ahead, permit last.
//!
//! Each account has a dispatcher. It claims jobs for workers a little before their turn, so that the
//! wait for Redis to make a claim durable is over when the permit comes, and hands over both at once.

mod bound;
mod dispatcher;
mod hello;
mod lead;
mod stored;
mod stream;
mod task;
#[cfg(test)]
mod tests;
mod worker;

use std::{collections::HashMap, sync::Arc, time::Duration};

use dispatcher::Event;
use parking_lot::Mutex;
use ritmo_store::{Store, outbox::News, registry::Touched};
pub use stored::StoredStreams;
pub use stream::serve;
use tokio::sync::mpsc;

use crate::Coordinator;

/// The registry changes in bursts, as when a fleet starts, and a look may wake every dispatcher.
const CHANGES_GATHER: Duration = Duration::from_millis(50);

/// The way to an account's dispatcher.
#[derive(Clone)]
pub struct Inbox {
    events: mpsc::UnboundedSender<Event>,
    /// The script error that stops it, if any.
    failure: Arc<Mutex<Option<String>>>,
}

impl Inbox {
    fn new() -> (Self, mpsc::UnboundedReceiver<Event>) {
        let (events, received) = mpsc::unbounded_channel();
        (Self { events, failure: Arc::default() }, received)
    }

    fn send(&self, event: Event) {
        // A dispatcher ends only when the coordinator stops, or when its account is gone.
        let _ = self.events.send(event);
    }

    /// Has the dispatcher look at the outbox again.
    fn nudge(&self) {
        self.send(Event::Look);
    }

    fn pass_on(&self, news: News, store: &Store) {
        if news.recall {
            self.send(Event::Recall);
        }
        if !store.has_caused(&news) {
            self.nudge();
        }
        if !news.lost.is_empty() {
            self.send(Event::Lost(news.lost));
        }
    }

    pub fn failure(&self) -> Option<String> {
        self.failure.lock().clone()
    }
}

#[derive(Default)]
pub struct Dispatchers(Mutex<HashMap<String, Inbox>>);

impl Coordinator {
    /// The dispatcher of this account, which starts on first use.
    pub(crate) fn dispatcher(&self, account: &str) -> Inbox {
        let mut dispatchers = self.dispatchers.0.lock();
        if let Some(inbox) = dispatchers.get(account) {
            return inbox.clone();
        }
        let (inbox, events) = Inbox::new();
        dispatchers.insert(account.to_owned(), inbox.clone());
        let task = task::run(self.clone(), self.store.outbox(account), inbox.clone(), events);
        tokio::spawn(self.stopping.clone().run_until_cancelled_owned(task));
        inbox
    }

    /// Lets the dispatcher of an account that has been purged end. Returns whether it is to.
    fn retire_dispatcher(&self, account: &str, events: &mpsc::UnboundedReceiver<Event>) -> bool {
        let mut dispatchers = self.dispatchers.0.lock();
        let is_gone =
            events.is_empty() && self.directory.is_loaded() && !self.directory.knows(account);
        is_gone && dispatchers.remove(account).is_some()
    }

    /// Passes on what a script has said about an outbox.
    pub(crate) fn hear_of_outbox(&self, hint: &[u8]) {
        if let Some(news) = self.store.news(hint) {
            self.hear_of_events(&news);
            if news.jobs {
                self.dispatcher(&news.account).pass_on(news, &self.store);
            }
        }
    }

    /// After hints may have been lost.
    pub(crate) fn nudge_dispatchers(&self) {
        self.dispatchers.0.lock().values().for_each(Inbox::nudge);
    }

    /// Has dispatchers and streams follow accounts, orders and keys as they change. It never returns.
    pub(crate) async fn follow_registry(&self) {
        let mut changes = self.directory.changes();
        loop {
            let Touched { mut accounts, keys, everything } = self.directory.take_touched();
            if keys {
                self.keyring.end_revoked_streams();
            }
            for stream in self.stored_streams.all() {
                accounts.iter().for_each(|account| stream.follow(self, account));
            }
            for purged in accounts.iter().filter(|account| !self.directory.knows(account)) {
                self.store.outbox(purged).forget_mark();
                self.metrics.forget(purged);
                self.restart_feed(purged);
            }
            if everything {
                accounts.extend(self.directory.accounts());
            }
            // Every account has a dispatcher, workers or not, since that also does its upkeep.
            accounts.iter().for_each(|account| self.dispatcher(account).send(Event::Reconsider));
            tokio::time::sleep(CHANGES_GATHER).await;
            if changes.changed().await.is_err() {
                std::future::pending().await
            }
        }
    }
}
