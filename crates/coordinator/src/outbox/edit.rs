//! Retries, cancels and resolves jobs.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use ritmo_core::{Invalid, bounds, message};
use ritmo_proto::{
    CancelRequest, CancelResponse, Filter,
    JobState::{self, Cancelled, Expired, Failed, Queued, Sending, Sent, Unknown},
    ResolveRequest, ResolveResponse, RetryRequest, RetryResponse, Selection,
};
use ritmo_store::outbox::{Edit, Edited, JobId, Pick};

use super::{list::get, search::Search};
use crate::{
    access::{AllowedAccount, Caller},
    fault::Fault,
};

/// A claim comes back within a few round trips. A job that takes longer is with a worker.
const LAST_LOOK_FOR_RECALLED: Duration = Duration::from_millis(500);

pub async fn retry(caller: Caller, request: RetryRequest) -> Result<RetryResponse, Fault> {
    message::time("expires_at", request.expires_at)?;
    bounds::label("request_id", &request.request_id)?;
    let request_id =
        if request.request_id.is_empty() { ritmo_core::random_key() } else { request.request_id };
    let retry = Edit::Retry {
        by: person(&request.by)?,
        request_id: &request_id,
        expires: request.expires_at,
    };
    let changed =
        change(&caller, retry, request.jobs, &[Failed], &[Unknown, Cancelled, Expired]).await?;
    Ok(RetryResponse { changed })
}

pub async fn cancel(caller: Caller, request: CancelRequest) -> Result<CancelResponse, Fault> {
    let changed =
        change(&caller, Edit::Cancel, request.jobs, &[Queued, Sending], &[Failed, Unknown]).await?;
    Ok(CancelResponse { changed })
}

pub async fn resolve(caller: Caller, request: ResolveRequest) -> Result<ResolveResponse, Fault> {
    if ![Sent, Failed].contains(&request.state()) {
        return Err(Invalid::new("state", "must be sent or failed").into());
    }
    let resolve = Edit::Resolve { by: person(&request.by)?, sent: request.state() == Sent };
    Ok(ResolveResponse { changed: change(&caller, resolve, request.jobs, &[Unknown], &[]).await? })
}

fn person(by: &str) -> Result<&str, Invalid> {
    bounds::label("by", by).map(|()| if by.is_empty() { "unnamed" } else { by })
}

/// Jobs in the `usual` states are taken by any filter, and those in `if_named` only when asked for.
async fn change(
    caller: &Caller,
    change: Edit<'_>,
    selection: Option<Selection>,
    usual: &[JobState],
    if_named: &[JobState],
) -> Result<u64, Fault> {
    let Selection { job_ids, filter } = selection.unwrap_or_default();
    let (allowed, mut changed) = ([usual, if_named].concat(), 0);
    if !job_ids.is_empty() {
        for (account, numbers) in by_account(caller, &job_ids).await? {
            let (account, pick) =
                (caller.allow(&account)?, Pick { states: &allowed, ..Pick::default() });
            admit(&account, change).await?;
            changed += edit(&account, change, pick, &numbers).await?;
        }
        return Ok(changed);
    }
    let filter = filter.filter(|filter| *filter != Filter::default());
    let search =
        Search::new(caller, filter.ok_or_else(|| Invalid::new("jobs", "give ids or a filter"))?)
            .await?;
    if search.state.is_some_and(|state| !allowed.contains(&state)) {
        let words: Vec<_> = allowed.iter().map(|state| state.word()).collect();
        return Err(
            Invalid::new("filter.state", format!("must be one of: {}", words.join(", "))).into()
        );
    }
    let states = if search.state.is_some() { search.state.as_slice() } else { usual };
    for account in &search.accounts {
        match admit(account, change).await {
            // A filter that spans accounts passes over those that take no messages.
            Err(Fault::NotFound(_)) if search.accounts.len() > 1 => continue,
            admitted => admitted?,
        }
        changed += edit(account, change, search.pick(states), &[]).await?;
    }
    Ok(changed)
}

/// A retry queues jobs, which only an account that takes messages may have.
async fn admit(account: &AllowedAccount, edit: Edit<'_>) -> Result<(), Fault> {
    if let Edit::Retry { .. } = edit { account.admit_messages().await } else { Ok(()) }
}

/// Counts, too, the jobs that were claimed ahead, and that are cancelled as their claims come back.
async fn edit(
    account: &AllowedAccount,
    edit: Edit<'_>,
    pick: Pick<'_>,
    numbers: &[u64],
) -> Result<u64, Fault> {
    let outbox = account.outbox();
    let Edited { mut changed, mut sending, .. } = outbox.edit(edit, pick, numbers).await?;
    let mut pause = Duration::from_millis(5);
    while !sending.is_empty() && pause < LAST_LOOK_FOR_RECALLED {
        tokio::time::sleep(pause).await;
        let jobs = outbox.get_many(&sending).await?;
        changed += jobs.iter().filter(|job| job.state() == Cancelled).count() as u64;
        let still = jobs.iter().filter(|job| job.state() == Sending);
        sending = still.filter_map(|job| Some(job.id.parse::<JobId>().ok()?.number)).collect();
        pause *= 3;
    }
    Ok(changed)
}

/// Checks that every job exists before any is changed.
async fn by_account(caller: &Caller, ids: &[String]) -> Result<BTreeMap<String, Vec<u64>>, Fault> {
    if ids.len() > bounds::PAGE {
        return Err(Invalid::new("job_ids", format!("takes at most {}", bounds::PAGE)).into());
    }
    let mut numbers = BTreeMap::<_, Vec<_>>::new();
    for id in ids.iter().map(|id| id.parse()).collect::<Result<BTreeSet<JobId>, _>>()? {
        get(caller, &id).await?;
        numbers.entry(id.account).or_default().push(id.number);
    }
    Ok(numbers)
}
