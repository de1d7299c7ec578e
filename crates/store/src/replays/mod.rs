//! What proxies note of their sends, so that any of them knows a caller's retry.

#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, sync::LazyLock};

use futures_util::future::join_all;
use ritmo_core::bounds;
use ritmo_proto::{ReplayResult, ReplayStep, ReplayVerb};

use crate::{
    Store, StoreError, keys,
    script::{Script, WhenFull},
};

/// A full Redis must still pace, and these records go within minutes.
static STEP: LazyLock<Script> =
    LazyLock::new(|| Script::new("replay_step", "replays.step", WhenFull::Runs));
/// A key's record stays for a day, so a full Redis takes no new one.
static CLAIM_KEY: LazyLock<Script> =
    LazyLock::new(|| Script::new("replay_claim_key", "replays.step", WhenFull::IsRefused));

/// How long a send without a key can be retried. It covers the backoff of common job queues.
const LIFE_MS: u64 = 10 * 60 * 1000;
const KEY_LIFE_MS: u64 = 24 * 60 * 60 * 1000;
/// Identical sends that one record holds, which bounds a step's work.
const SENDS: u64 = 64;
/// What one token's keys may take in a day.
const ROOM_BYTES: u64 = 256 << 20;
/// About what Redis spends on a key's record, beside its answer.
const RECORD_BYTES: u64 = 512;

/// The script's `constants.replays`.
pub(crate) fn bounds() -> [(&'static str, u64); 6] {
    [
        ("LEASE", bounds::REPLAY_LEASE.as_millis() as u64),
        ("LIFE", LIFE_MS),
        ("KEY_LIFE", KEY_LIFE_MS),
        ("SENDS", SENDS),
        ("ROOM_BYTES", ROOM_BYTES),
        ("RECORD_BYTES", RECORD_BYTES),
    ]
}

impl Store {
    /// Takes the steps in as few script calls as Redis allows. A shard that is away fails only its own.
    pub async fn step_replays(&self, steps: &[ReplayStep]) -> Vec<ReplayResult> {
        let (is_cluster, mut calls) = (self.0.is_cluster(), BTreeMap::<_, Vec<_>>::new());
        for (place, step) in steps.iter().enumerate() {
            let claims_key = step.verb() == ReplayVerb::Claim && !step.content.is_empty();
            calls.entry((claims_key, is_cluster.then_some(&step.token))).or_default().push(place);
        }
        let calls = calls.into_iter().map(|((claims_key, _), places)| async move {
            let script = if claims_key { &CLAIM_KEY } else { &STEP };
            let steps = Vec::from_iter(places.iter().map(|place| &steps[*place]));
            (self.run_replay_steps(script, &steps).await, places)
        });
        let mut results = vec![ReplayResult::default(); steps.len()];
        for (found, places) in join_all(calls).await {
            match found {
                Ok(found) => places.iter().zip(found).for_each(|(place, (finding, answer))| {
                    results[*place] = ReplayResult { finding, answer, fault: String::new() };
                }),
                Err(error) => places.iter().for_each(|at| results[*at].fault = error.to_string()),
            }
        }
        results
    }

    async fn run_replay_steps(
        &self,
        script: &Script,
        steps: &[&ReplayStep],
    ) -> Result<Vec<(i32, Vec<u8>)>, StoreError> {
        let keys = &Vec::from_iter(steps.iter().map(|step| keys::replay(&step.token, &step.name)));
        let fill = &|command: &mut redis::Cmd| {
            for step in steps {
                command.arg(step.verb).arg(step.holder).arg(&step.content[..]);
                command.arg(step.age_seconds * 1000.0).arg(&step.answer[..]);
            }
        };
        let run =
            |primary: crate::link::Primary| async move { primary.run(script, keys, fill).await };
        self.0.on_primary(&keys[0], run).await
    }
}
