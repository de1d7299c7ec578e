//! Checks what a worker says it serves.

use std::{
    collections::HashSet,
    ops::RangeInclusive,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use ritmo_core::{Invalid, bounds};
use ritmo_proto::{Hello, SealedAccount, Serving};
use ritmo_store::registry::{Origin, Registration};

use super::worker::WorkerLink;
use crate::directory::Directory;

/// A lease outlasts the longest send by this, which covers the time that a claim is held before its
/// hand-over, and a move to another coordinator.
pub const LEASE_MARGIN: Duration = Duration::from_secs(15);
const LONGEST: Duration = Duration::from_secs(86_400);
const MOST_CAPACITY: u32 = 100_000;

/// One worker's service of one account.
pub struct Service {
    pub worker: Arc<WorkerLink>,
    pub registration: Registration,
    pub lease: Duration,
    pub bulk_gap: RangeInclusive<Duration>,
    /// For a stored account, what the worker is yet to be told of it.
    pub sealed: Mutex<Option<SealedAccount>>,
    pub(super) is_withdrawn: AtomicBool,
}

impl Service {
    /// Ends it while its stream goes on, as when a stored account is changed or removed.
    pub fn withdraw(&self) {
        self.is_withdrawn.store(true, Ordering::Relaxed);
    }

    /// Whether it takes no more assignments.
    pub fn is_leaving(&self) -> bool {
        self.is_withdrawn.load(Ordering::Relaxed) || self.worker.is_leaving()
    }

    pub fn token(&self) -> &str {
        &self.registration.token_fingerprint
    }
}

pub fn check(
    hello: &Hello,
    worker: &Arc<WorkerLink>,
    directory: &Directory,
) -> Result<Vec<Arc<Service>>, Invalid> {
    bounds::name("hello.worker", &hello.worker)?;
    if hello.capacity > MOST_CAPACITY {
        return Err(Invalid::new("hello.capacity", format!("is over {MOST_CAPACITY}")));
    }
    if hello.accounts.iter().map(|serving| &serving.account).collect::<HashSet<_>>().len()
        < hello.accounts.len()
    {
        return Err(Invalid::new("hello.accounts", "names an account twice"));
    }
    let check = |(place, serving): (usize, &Serving)| {
        let service = Registration::try_from(serving).and_then(|mut registration| {
            if directory.is_configured(&serving.account) {
                registration.origin = Origin::Config;
            }
            service(serving, registration, worker, directory)
        });
        service.map(Arc::new).map_err(|it| it.within(&format!("hello.accounts[{place}]")))
    };
    hello.accounts.iter().enumerate().map(check).collect()
}

pub(super) fn service(
    serving: &Serving,
    registration: Registration,
    worker: &Arc<WorkerLink>,
    directory: &Directory,
) -> Result<Service, Invalid> {
    let registration = directory.counted(registration)?;
    let least = bounds::seconds("bulk_gap_min_seconds", serving.bulk_gap_min_seconds, LONGEST)?;
    let most =
        bounds::seconds("bulk_gap_max_seconds", serving.bulk_gap_max_seconds, LONGEST)?.max(least);
    Ok(Service {
        worker: worker.clone(),
        registration,
        lease: bounds::seconds("timeout_seconds", serving.timeout_seconds, LONGEST)? + LEASE_MARGIN,
        bulk_gap: least..=most,
        sealed: Mutex::default(),
        is_withdrawn: AtomicBool::default(),
    })
}
