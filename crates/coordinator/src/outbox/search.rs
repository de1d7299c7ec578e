//! A filter that has been checked, with the accounts that it covers.

use ritmo_core::{Invalid, bounds, message};
use ritmo_proto::{Filter, JobState};
use ritmo_store::outbox::Pick;

use crate::{
    access::{AllowedAccount, Caller},
    fault::Fault,
};

pub struct Search {
    /// By name.
    pub accounts: Vec<AllowedAccount>,
    pub state: Option<JobState>,
    filter: Filter,
}

impl Search {
    pub async fn new(caller: &Caller, mut filter: Filter) -> Result<Self, Fault> {
        let accounts = caller.one_or_all(&filter.account).await?;
        let state = check(&mut filter).map_err(|invalid| invalid.within("filter"))?;
        Ok(Self { accounts, state: Some(state).filter(|it| *it != JobState::Unspecified), filter })
    }

    pub fn pick<'a>(&'a self, states: &'a [JobState]) -> Pick<'a> {
        let Filter { batch, to, key, message_id, since, until, .. } = &self.filter;
        Pick { states, batch, to, key, message_id, since: *since, until: *until }
    }
}

/// Also puts the recipient in plain form.
fn check(filter: &mut Filter) -> Result<JobState, Invalid> {
    bounds::label("batch", &filter.batch)?;
    message::at_most("key", &filter.key, bounds::KEY_BYTES)?;
    message::at_most("message_id", &filter.message_id, bounds::KEY_BYTES)?;
    if !filter.to.is_empty() {
        filter.to = message::recipient(&filter.to)?;
    }
    match (message::time("since", filter.since)?, message::time("until", filter.until)?) {
        (Some(since), Some(until)) if until <= since => {
            Err(Invalid::new("until", "must be after since"))
        }
        _ => JobState::try_from(filter.state).map_err(|_| Invalid::new("state", "is unknown")),
    }
}
