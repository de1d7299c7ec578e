//! Checks what a worker says it serves.

use std::{collections::HashSet, ops::RangeInclusive, sync::Arc, time::Duration};

use ritmo_core::{BudgetId, Invalid, bounds};
use ritmo_proto::{Hello, Serving};
use ritmo_store::registry::Registration;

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
}

impl Service {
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
    let check = |(place, serving)| {
        let service = service(serving, worker, directory);
        service.map(Arc::new).map_err(|it| it.within(&format!("hello.accounts[{place}]")))
    };
    hello.accounts.iter().enumerate().map(check).collect()
}

fn service(
    serving: &Serving,
    worker: &Arc<WorkerLink>,
    directory: &Directory,
) -> Result<Service, Invalid> {
    let registration = Registration::try_from(serving)?;
    directory.pace(&BudgetId::anonymous(&serving.provider))?;
    let least = bounds::seconds("bulk_gap_min_seconds", serving.bulk_gap_min_seconds, LONGEST)?;
    let most =
        bounds::seconds("bulk_gap_max_seconds", serving.bulk_gap_max_seconds, LONGEST)?.max(least);
    Ok(Service {
        worker: worker.clone(),
        registration,
        lease: bounds::seconds("timeout_seconds", serving.timeout_seconds, LONGEST)? + LEASE_MARGIN,
        bulk_gap: least..=most,
    })
}
