//! Has workers serve the stored accounts that they can open, as those come, change and go.
//!
//! A worker's stream stays open through all of that, so the other accounts notice nothing. It learns
//! of an account, and gets its sealed token, with the first assignment for it.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use ritmo_proto::SealedAccount;
use ritmo_store::registry::{Opener, Registration};
use tokio::{sync::oneshot, time::timeout};

use super::{
    Event, Inbox,
    hello::{self, Service},
    worker::WorkerLink,
};
use crate::Coordinator;

/// A worker answers at once, unless its stream has ended.
const RESEAL_PATIENCE: Duration = Duration::from_secs(3);

/// This coordinator's streams whose workers hold a sealing key.
#[derive(Default)]
pub struct StoredStreams {
    streams: Mutex<Vec<Weak<StoredStream>>>,
    /// Every key that a worker has given this coordinator as its first.
    heard: Mutex<HashSet<String>>,
}

/// One stream's services of stored accounts.
pub struct StoredStream {
    worker: Arc<WorkerLink>,
    opener: Opener,
    services: Mutex<HashMap<String, (Inbox, Arc<Service>)>>,
    /// The tokens that the worker is yet to be asked to seal anew, and who waits for its answer.
    to_reseal: Mutex<Vec<SealedAccount>>,
    resealed: Mutex<Option<oneshot::Sender<Vec<SealedAccount>>>>,
}

impl StoredStreams {
    pub fn has_heard(&self, key: &str) -> bool {
        self.heard.lock().contains(key)
    }

    /// A stream whose worker has this first key.
    pub fn sealing_to(&self, key: &String) -> Option<Arc<StoredStream>> {
        self.all().into_iter().find(|stream| stream.opener.first_key() == Some(key))
    }

    /// Those that still take assignments.
    pub(super) fn all(&self) -> Vec<Arc<StoredStream>> {
        let mut streams = self.streams.lock();
        streams.retain(|stream| stream.upgrade().is_some_and(|it| !it.worker.is_leaving()));
        streams.iter().filter_map(Weak::upgrade).collect()
    }
}

impl StoredStream {
    /// Joins the dispatcher of every stored account that the worker can send for.
    pub(super) fn open(
        coordinator: &Coordinator,
        worker: Arc<WorkerLink>,
        opener: Opener,
    ) -> Arc<Self> {
        let (services, to_reseal, resealed) = Default::default();
        let stream = Arc::new(Self { worker, opener, services, to_reseal, resealed });
        if !stream.opener.sealing_keys.is_empty() {
            let all = &coordinator.stored_streams;
            all.heard.lock().extend(stream.opener.first_key().cloned());
            all.streams.lock().push(Arc::downgrade(&stream));
            coordinator.directory.accounts().iter().for_each(|it| stream.follow(coordinator, it));
        }
        stream
    }

    /// Makes its service of an account what the registry says now.
    pub(super) fn follow(&self, coordinator: &Coordinator, name: &str) {
        let wanted = self.service(coordinator, name);
        let mut services = self.services.lock();
        if services.get(name).map(|(_, it)| &it.registration)
            == wanted.as_ref().map(|it| &it.registration)
        {
            return;
        }
        if let Some((inbox, service)) = services.remove(name) {
            service.withdraw();
            inbox.send(Event::Left);
            self.worker.count_accounts(-1);
        }
        if let Some(service) = wanted.map(Arc::new) {
            let inbox = coordinator.dispatcher(name);
            self.worker.count_accounts(1);
            inbox.send(Event::Joined(service.clone(), self.worker.reserve(0)));
            services.insert(name.into(), (inbox, service));
        }
    }

    fn service(&self, coordinator: &Coordinator, name: &str) -> Option<Service> {
        let account = coordinator.directory.read().account(name)?.clone();
        self.opener.serves(name, &account)?.ok()?;
        let token = account.stored()?.token.clone();
        let (registration, mut serving) =
            Registration::of_stored(name, account.settings(), token).ok()?;
        serving.timeout_seconds = *self.opener.timeouts.get(&serving.provider)?;
        let service = hello::service(&serving, registration, &self.worker, &coordinator.directory);
        Some(Service { sealed: Mutex::new(account.sealed(name)), ..service.ok()? })
    }

    /// The worker takes no more assignments.
    pub(super) fn tell_dispatchers(&self) {
        self.services.lock().values().for_each(|(inbox, _)| inbox.send(Event::Left));
    }

    /// Has the worker seal tokens to its first key. One that it cannot open comes back unset.
    pub async fn reseal(&self, accounts: Vec<SealedAccount>) -> Option<Vec<SealedAccount>> {
        let (answer, answered) = oneshot::channel();
        (*self.to_reseal.lock(), *self.resealed.lock()) = (accounts, Some(answer));
        self.worker.bell.notify_one();
        timeout(RESEAL_PATIENCE, answered).await.ok()?.ok()
    }

    pub(super) fn take_to_reseal(&self) -> Vec<SealedAccount> {
        std::mem::take(&mut self.to_reseal.lock())
    }

    pub(super) fn hear_resealed(&self, accounts: Vec<SealedAccount>) {
        if let Some(answer) = self.resealed.lock().take_if(|_| !accounts.is_empty()) {
            let _ = answer.send(accounts);
        }
    }
}
