//! Stores workers' results, those of one account together.

use std::{mem, sync::Arc, time::Duration};

use ritmo_core::{Invalid, bounds};
use ritmo_proto::{Outcome, WorkResult};
use ritmo_store::outbox::JobId;

use super::{Account, crew::Worker};
use crate::{Coordinator, fault::Fault, permits::terms};

const RETRY: Duration = Duration::from_millis(200);
/// More than workers can have under way for one account.
const MOST_WAITING: usize = 200_000;

#[derive(Default)]
pub struct Backlog {
    waiting: Vec<(Arc<Worker>, WorkResult)>,
    being_stored: bool,
}

pub fn take(
    coordinator: &Coordinator,
    worker: &Arc<Worker>,
    mut result: WorkResult,
) -> Result<(), Fault> {
    check(&mut result).map_err(|invalid| invalid.within("results"))?;
    // A malformed report must not keep the job's result from being stored.
    if let Some(Ok(notice)) = result
        .report
        .as_ref()
        .map(|it| terms::notice(&coordinator.directory, it, &result.traceparent))
    {
        let _ = coordinator.waiting.report(notice, None);
    }
    let account = coordinator.dispatcher(&result.account);
    let mut backlog = account.results.lock();
    if backlog.waiting.len() >= MOST_WAITING {
        return Err(Fault::Overloaded("results"));
    }
    backlog.waiting.push((worker.clone(), result));
    if !mem::replace(&mut backlog.being_stored, true) {
        tokio::spawn(store(coordinator.clone(), account.clone()));
    }
    Ok(())
}

fn check(result: &mut WorkResult) -> Result<(), Invalid> {
    bounds::name("account", &result.account)?;
    bounds::name("attempt", &result.attempt)?;
    bounds::name("token_fingerprint", &result.token_fingerprint)?;
    if result.outcome() == Outcome::Unspecified {
        return Err(Invalid::new("outcome", "is missing"));
    }
    if !result.job_id.is_empty() && result.job_id.parse::<JobId>()?.account != result.account {
        return Err(Invalid::new("job_id", "is of another account"));
    }
    // These come from the provider, whose oddities must not stop a result.
    for text in [&mut result.code, &mut result.message_id] {
        text.truncate(text.floor_char_boundary(bounds::NAME_BYTES));
    }
    Ok(())
}

async fn store(coordinator: Coordinator, account: Arc<Account>) {
    loop {
        let (workers, results): (Vec<_>, Vec<_>) = {
            let mut backlog = account.results.lock();
            backlog.being_stored = !backlog.waiting.is_empty();
            if !backlog.being_stored {
                return;
            }
            mem::take(&mut backlog.waiting).into_iter().unzip()
        };
        match account.outbox.settle(&results).await {
            Ok(fresh) => {
                for ((worker, result), fresh) in workers.into_iter().zip(results).zip(fresh) {
                    if fresh {
                        note(&coordinator, &result);
                    }
                    worker.taken(result.attempt);
                }
            }
            Err(error) => {
                tracing::debug!(%error, "results not stored");
                // A worker whose stream has ended gives its results to another coordinator.
                let again =
                    workers.into_iter().zip(results).filter(|(worker, _)| !worker.is_closed());
                account.results.lock().waiting.splice(..0, again);
                tokio::time::sleep(RETRY).await;
            }
        }
    }
}

fn note(coordinator: &Coordinator, result: &WorkResult) {
    let outcome = result.outcome();
    coordinator.metrics.attempt(&result.account, outcome);
    if !matches!(outcome, Outcome::Sent | Outcome::Returned | Outcome::Throttled) {
        tracing::warn!(
            job = result.job_id,
            outcome = outcome.word(),
            code = result.code,
            "attempt failed"
        );
    }
}
