//! Checks what a worker says it serves.

use std::{collections::HashSet, ops::RangeInclusive, time::Duration};

use ritmo_core::{BudgetId, Invalid, bounds};
use ritmo_proto::{Hello, Serving};
use ritmo_store::registry::Registration;

use crate::directory::Directory;

/// A lease outlasts the longest send by this, which leaves time to move to another coordinator.
const LEASE_MARGIN: Duration = Duration::from_secs(15);
const LONGEST: Duration = Duration::from_secs(86_400);
const MOST_CAPACITY: u32 = 100_000;

/// The terms on which a worker serves one account.
pub struct Terms {
    pub registration: Registration,
    pub token_fingerprint: String,
    pub lease: Duration,
    pub bulk_gap: RangeInclusive<Duration>,
}

pub fn check(hello: &Hello, directory: &Directory) -> Result<Vec<Terms>, Invalid> {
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
        terms(serving, directory).map_err(|it| it.within(&format!("hello.accounts[{place}]")))
    };
    hello.accounts.iter().enumerate().map(check).collect()
}

fn terms(serving: &Serving, directory: &Directory) -> Result<Terms, Invalid> {
    let registration = Registration::try_from(serving)?;
    directory.pace(&BudgetId::anonymous(&serving.provider))?;
    let least = bounds::seconds("bulk_gap_min_seconds", serving.bulk_gap_min_seconds, LONGEST)?;
    let most =
        bounds::seconds("bulk_gap_max_seconds", serving.bulk_gap_max_seconds, LONGEST)?.max(least);
    Ok(Terms {
        registration,
        token_fingerprint: serving.token_fingerprint.clone(),
        lease: bounds::seconds("timeout_seconds", serving.timeout_seconds, LONGEST)? + LEASE_MARGIN,
        bulk_gap: least..=most,
    })
}
