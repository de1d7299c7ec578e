//! Removes an account, and with a purge all that Redis holds for it.
//!
//! The registry is changed first, so that no new job or send comes in behind the rest. The record
//! goes last, so that a purge which is cut short can be asked for again.

use std::time::Duration;

use ritmo_proto::{
    JobState::{Queued, Sending},
    RemoveAccountRequest, RemoveAccountResponse,
};
use ritmo_store::{
    outbox::{Edit, Pick},
    registry::Origin,
};

use super::leave_to_config;
use crate::{access::Caller, fault::Fault};

/// Time for the other coordinators to hear of the removal, and to give back the jobs that they hold.
const SETTLE: Duration = Duration::from_millis(250);

pub async fn remove(
    caller: Caller,
    request: RemoveAccountRequest,
) -> Result<RemoveAccountResponse, Fault> {
    let RemoveAccountRequest { account: name, cancel, purge } = request;
    let (coordinator, outbox) = (caller.fleet()?, caller.allow(&name)?.outbox());
    let (directory, workers) = (&coordinator.directory, caller.workers().await?);
    let account = directory.account(&name).await?;
    leave_to_config(coordinator, &name, &workers)?;
    let counts = outbox.counts("").await?;
    let open = counts.queued + counts.sending;
    if open > 0 && !(cancel || purge || account.is_removed()) {
        return Err(Fault::Unmet(format!(
            "the account `{name}` has {open} job(s) still to send. Wait for them, or say what \
             becomes of them: --cancel keeps them to be read, and --purge deletes all its data"
        )));
    }

    let purge = purge || account.origin == Origin::Purging;
    let (provider, left) =
        (account.budget.provider(), if purge { Origin::Purging } else { Origin::Removed });
    let revoked_keys =
        directory.decide(|draft| draft.remove_account(&name, provider, left.clone())).await?;
    tokio::time::sleep(SETTLE).await;
    let mut cancelled = 0;
    if purge {
        outbox.purge().await?;
        directory.decide(|draft| draft.forget_account(&name)).await?;
    } else {
        let open = Pick { states: &[Queued, Sending], ..Pick::default() };
        cancelled = outbox.edit(Edit::Cancel, open, &[]).await?.changed;
        // Whoever gets the name next must not have their messages posted to this customer.
        outbox.remove_webhook().await?;
    }
    tracing::info!(account = name, purge, by = caller.rights().name, "account removed");
    Ok(RemoveAccountResponse { cancelled, revoked_keys })
}
