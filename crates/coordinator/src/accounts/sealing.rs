//! Which key tokens are sealed to, and their move to a new one.

use std::collections::BTreeSet;

use ritmo_proto::{ResealTokensResponse, SealedAccount};
use ritmo_store::registry::{Opener, Workers};

use crate::{Coordinator, fault::Fault};

/// Tokens that a worker seals anew at once, which holds up its sends for a few milliseconds.
const RESEALED_AT_ONCE: usize = 16;

/// The first sealing key of each worker.
fn first_keys(workers: &Workers) -> Result<BTreeSet<&String>, Fault> {
    let keys = BTreeSet::from_iter(workers.openers().filter_map(Opener::first_key));
    if keys.is_empty() {
        let problem = "no running worker holds a sealing key; start one with \
                       worker.sealing_key_files set, or use `ritmo up`";
        return Err(Fault::Unmet(problem.into()));
    }
    Ok(keys)
}

/// Of the keys in use, the one that most workers can open, as they may be midway through a rotation.
/// It must have come from a worker itself, so that an edit in Redis cannot put another in its place.
pub async fn key(coordinator: &Coordinator) -> Result<String, Fault> {
    let workers = coordinator.directory.workers().await?;
    let holders =
        |key: &&String| workers.openers().filter(|it| it.sealing_keys.contains(key)).count();
    let heard =
        first_keys(&workers)?.into_iter().filter(|key| coordinator.stored_streams.has_heard(key));
    heard.max_by_key(holders).cloned().ok_or(Fault::NoWorkerHere)
}

pub async fn reseal(coordinator: &Coordinator) -> Result<ResealTokensResponse, Fault> {
    let directory = &coordinator.directory;
    let workers = directory.workers().await?;
    let [key] = Vec::from_iter(first_keys(&workers)?)[..] else {
        let problem =
            "the workers do not all have the same first sealing key; restart the rest first";
        return Err(Fault::Unmet(problem.into()));
    };
    directory.refresh().await?;
    let behind = || {
        let contents = directory.read();
        let sealed =
            contents.account_names().filter_map(|name| contents.account(name)?.sealed(name));
        let is_behind =
            |it: &SealedAccount| it.token.as_ref().is_some_and(|it| it.sealing_key != *key);
        Vec::from_iter(sealed.filter(is_behind))
    };
    let mut resealed = 0;
    for accounts in behind().chunks(RESEALED_AT_ONCE) {
        let stream = coordinator.stored_streams.sealing_to(key).ok_or(Fault::NoWorkerHere)?;
        let answers = stream.reseal(accounts.to_vec()).await.ok_or(Fault::NoWorkerHere)?;
        let taken = directory.decide(|draft| {
            let is_taken = |it: &&SealedAccount| {
                it.token
                    .as_ref()
                    .is_some_and(|token| draft.reseal(&it.account, &it.provider, token))
            };
            answers.iter().filter(is_taken).count() as u64
        });
        resealed += taken.await?;
    }
    tracing::info!(resealed, "tokens sealed anew");
    Ok(ResealTokensResponse { resealed, left: behind().into_iter().map(|it| it.account).collect() })
}
