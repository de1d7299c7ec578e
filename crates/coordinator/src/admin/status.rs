//! Answers "why are messages late?".

use std::time::Duration;

use futures_util::{StreamExt, stream};
use ritmo_core::drain;
use ritmo_proto::{AccountStatus, AccountTotals, Cause, Counts, Priority};
use ritmo_store::{
    StoreError,
    registry::{AccountWorkers, Workers},
};
use tokio::time::timeout;

use super::{cause::Situation, ranking, reuse};
use crate::{
    access::{AllowedAccount, Caller},
    fault::Fault,
};

pub const RATE_OVER: Duration = Duration::from_secs(10);
/// The accounts that are asked about at once.
pub const AT_ONCE: usize = 64;
/// How long the others wait for one account, whose jobs may be being moved or upgraded.
pub const PATIENCE: Duration = Duration::from_secs(3);

pub async fn of_one(caller: &Caller, name: &str) -> Result<AccountStatus, Fault> {
    let account = caller.allow(name)?;
    caller.budgets_loaded().await?;
    of_account(&account, &caller.workers().await).await
}

/// The first `limit` accounts by rank, and the totals; or with no limit, all by name.
pub async fn of_all(
    caller: &Caller,
    limit: u32,
    reuses_ranking: bool,
) -> Result<(Vec<AccountStatus>, Option<AccountTotals>), Fault> {
    caller.budgets_loaded().await?;
    // On a Cluster the registry's shard may be away alone, and then the last copy will do.
    let workers = caller.workers().await;
    let ranking = match limit {
        0 => None,
        _ if reuses_ranking => Some(reuse::ranking(caller).await?),
        _ => Some(ranking::rank(caller.accounts().await?, &workers).await),
    };
    let accounts = match &ranking {
        None => caller.accounts().await?,
        Some(ranking) => {
            let allowed = ranking.names.iter().filter_map(|name| caller.allow(name).ok());
            // One may have been purged since it was ranked.
            let known = allowed.filter(|it| it.coordinator().directory.knows(it.name()));
            known.take(limit as usize).collect()
        }
    };
    let totals = ranking.map(|it| it.totals);
    let ask = async |account: AllowedAccount| {
        let late = StoreError::Unavailable("no answer in time for this account".into());
        let status = timeout(PATIENCE, of_account(&account, &workers)).await;
        let is_kept = account.coordinator().directory.is_kept(account.name());
        let status = status.unwrap_or(Err(late.into()));
        (status.map_err(|fault| (account.name().to_owned(), fault)), is_kept)
    };
    let answers: Vec<_> = stream::iter(accounts).map(ask).buffered(AT_ONCE).collect().await;
    if let (Err(error), false) = (&workers, answers.iter().any(|(status, _)| status.is_ok())) {
        return Err(error.clone().into());
    }
    let statuses =
        answers.into_iter().map(|(it, is_kept)| (it.unwrap_or_else(unanswered), is_kept));
    // An account that has been taken out of use stays in view until its last job has gone.
    let is_in_use = |(status, is_kept): &(AccountStatus, bool)| {
        let is_empty = status.counts == Some(Counts::default()) && status.problems.is_empty();
        status.workers > 0 || !is_empty || *is_kept
    };
    Ok((statuses.filter(is_in_use).map(|(status, _)| status).collect(), totals))
}

/// With no worker, what any token could claim still says whether the whole account is halted.
pub fn tokens_or_any(workers: &AccountWorkers) -> &[String] {
    static ANY: [String; 1] = [String::new()];
    if workers.tokens.is_empty() { &ANY } else { &workers.tokens }
}

fn unanswered((account, fault): (String, Fault)) -> AccountStatus {
    let (cause, problems) = (Cause::Redis.into(), vec![fault.to_string()]);
    AccountStatus { account, cause, problems, ..AccountStatus::default() }
}

async fn of_account(
    allowed: &AllowedAccount,
    all_workers: &Result<Workers, StoreError>,
) -> Result<AccountStatus, Fault> {
    let (coordinator, name) = (allowed.coordinator(), allowed.name());
    let account = coordinator.directory.account(name).await?;
    let workers = all_workers.as_ref().map(|all| all.of(name)).unwrap_or_default();
    let outbox = allowed.outbox();
    let tally = outbox.tally(RATE_OVER, tokens_or_any(&workers)).await?;
    let (budget, gap) = match coordinator.directory.describe(&account.budget).await {
        // Its provider has been taken out of the config, but its jobs are still there.
        Err(Fault::Invalid(_)) => Default::default(),
        described => described?,
    };
    let refusal = outbox.can_confirm().await.err().map(|error| error.to_string());
    let redis_problem = refusal.or_else(|| coordinator.dispatcher(name).failure());
    let situation = Situation {
        budget: &budget,
        tally: &tally,
        allowed_seconds: budget
            .limits
            .first()
            .map_or(0.0, drain::seconds_per_request)
            .max(gap.as_secs_f64()),
        // An account that has been removed misses no worker, unless a job of its has been retried.
        has_worker: !workers.tokens.is_empty()
            || all_workers.is_err()
            || (account.is_removed() && tally.counts().queued == 0),
        has_redis_problem: redis_problem.is_some(),
    };
    let (cause, halt_reason) =
        (situation.cause(), situation.halt_reason().unwrap_or_default().into());

    let bulk_gap_seconds = account.mean_bulk_gap.as_secs_f64();
    let paused: u64 =
        tally.waiting.iter().filter(|it| it.opens.is_none()).map(|it| it.queued).sum();
    let in_gaps = bulk_gap_seconds * tally.due[Priority::Bulk.rank()].saturating_sub(paused) as f64;
    let backlog = tally.counts().queued.saturating_sub(paused);
    let is_flowing =
        [Cause::Budget, Cause::Redis, Cause::WorkersFull, Cause::Unanswered].contains(&cause);
    let measured = situation.measured_seconds().filter(|_| is_flowing && in_gaps == 0.0);
    let seconds_per_message = situation.allowed_seconds.max(measured.unwrap_or_default());
    let unlisted =
        all_workers.as_ref().err().map(|error| format!("its workers are unknown: {error}"));
    let problems = redis_problem.into_iter().chain(unlisted);
    let problems = problems.chain(tally.webhook.as_ref().and_then(crate::events::webhook_problem));
    Ok(AccountStatus {
        account: name.into(),
        provider: account.budget.provider().to_owned(),
        counts: Some(tally.counts()),
        sent_per_second: tally.sent_lately as f64 / RATE_OVER.as_secs_f64(),
        oldest_wait_seconds: tally.oldest_wait.0.as_secs_f64(),
        drain_seconds: drain::seconds(&budget, backlog, seconds_per_message).max(in_gaps),
        cause: cause.into(),
        halt_reason,
        waiting_batches: tally.waiting.iter().map(Into::into).collect(),
        workers: workers.tokens.len() as u32,
        seconds_per_message,
        bulk_gap_seconds,
        problems: problems.chain(workers.refused).chain(workers.without_token).collect(),
        budget: Some(budget),
    })
}
