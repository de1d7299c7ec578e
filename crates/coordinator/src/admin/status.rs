//! Answers "why are messages late?".

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use ritmo_core::drain;
use ritmo_proto::{AccountStatus, BudgetStatus, Cause, Counts, LimitStatus, Priority};
use ritmo_store::{
    budget::Order,
    outbox::{Halt, Tally},
};

use crate::{Coordinator, fault::Fault};

const RATE_OVER: Duration = Duration::from_secs(10);
const AT_ONCE: usize = 32;

pub async fn of_accounts(
    coordinator: &Coordinator,
    only: Option<String>,
) -> Result<Vec<AccountStatus>, Fault> {
    coordinator.directory.refresh().await?;
    let workers = coordinator.directory.workers().await?;
    let names = only.clone().map_or_else(|| coordinator.directory.accounts(), |name| vec![name]);
    let statuses = stream::iter(names).map(|name| {
        let tokens = workers.of(&name).tokens;
        of_account(coordinator, name, tokens)
    });
    let mut statuses: Vec<_> = statuses.buffered(AT_ONCE).try_collect().await?;
    // An account that has been taken out of use stays in view until its last job has gone.
    statuses.retain(|status| {
        let in_use = status.workers > 0 || status.counts != Some(Counts::default());
        in_use || only.is_some() || coordinator.directory.is_configured(&status.account)
    });
    Ok(statuses)
}

/// `tokens` has the token fingerprint of each live worker.
async fn of_account(
    coordinator: &Coordinator,
    name: String,
    tokens: Vec<String>,
) -> Result<AccountStatus, Fault> {
    let tokens = &tokens[..];
    let account = coordinator.directory.account(&name).await?;
    let tally = coordinator.store.outbox(&name).tally("", RATE_OVER).await?;
    let (budget, gap) = match coordinator.directory.order(&account.budget, &Order::Look).await {
        // Its provider has been taken out of the config, but its jobs are still there.
        Err(Fault::Invalid(_)) => Default::default(),
        described => described?,
    };
    let halt = halt(&tally, tokens);
    let seconds_per_message =
        budget.limits.first().map_or(0.0, seconds_per_request).max(gap.as_secs_f64());
    let bulk_gap_seconds = account.mean_bulk_gap.as_secs_f64();
    let in_gaps = bulk_gap_seconds * tally.due[Priority::Bulk.rank()] as f64;
    Ok(AccountStatus {
        account: name,
        provider: account.budget.provider().to_owned(),
        counts: Some(tally.counts),
        sent_per_second: tally.sent_lately as f64 / RATE_OVER.as_secs_f64(),
        oldest_wait_seconds: tally.oldest_wait.as_secs_f64(),
        drain_seconds: drain::seconds(&budget, tally.counts.queued, seconds_per_message)
            .max(in_gaps),
        cause: cause(&budget, &tally, halt.is_some(), tokens).into(),
        halt_reason: halt.map(|halt| halt.reason.clone()).unwrap_or_default(),
        workers: tokens.len() as u32,
        seconds_per_message,
        bulk_gap_seconds,
        budget: Some(budget),
    })
}

/// The account is halted if no worker's token can send. A halt that only lacks a job for its trial is over.
fn halt<'a>(tally: &'a Tally, tokens: &[String]) -> Option<&'a Halt> {
    let halts: Option<Vec<_>> = tokens.iter().map(|token| tally.view.halt_for(token)).collect();
    let halt = halts?.first().copied().or(tally.view.halts.first())?;
    Some(halt).filter(|halt| !halt.trial || tally.due != [0; 3])
}

fn seconds_per_request(limit: &LimitStatus) -> f64 {
    limit.window_seconds / drain::own(limit) as f64
}

fn cause(budget: &BudgetStatus, tally: &Tally, halted: bool, tokens: &[String]) -> Cause {
    let [urgent, normal, bulk] = tally.view.ready;
    let claimable = urgent + normal > 0 || (bulk > 0 && tally.view.bulk_wait.is_zero());
    match () {
        () if budget.paused => Cause::Paused,
        () if tokens.is_empty() => Cause::NoWorker,
        () if halted => Cause::Halted,
        () if budget.throttled_seconds > 0.0 => Cause::Throttled,
        () if tally.counts.queued == 0 => Cause::Unspecified,
        () if claimable || tally.counts.sending > 0 => Cause::Budget,
        () => Cause::Scheduled,
    }
}
