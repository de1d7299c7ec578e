//! A quick look at many outboxes, which share script calls.

use std::{sync::LazyLock, time::Duration};

use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};

use super::{Millis, Outbox};
use crate::{
    Store, StoreError,
    script::{Script, WhenFull},
};

/// The outboxes in one call, which keeps it to a millisecond or two.
const CALL_SIZE: usize = 100;
/// More would only queue inside Redis, ahead of the calls for permits.
const CALLS_IN_FLIGHT: usize = 4;

static GLANCE: LazyLock<Script> =
    LazyLock::new(|| Script::new("glance", "outbox.scripts.glance", WhenFull::Runs));

#[derive(Serialize)]
struct GlanceRequest<'a> {
    lately: Millis,
    tokens: &'a [String],
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
pub struct Glance {
    /// It is held, or halted for every token.
    pub is_stopped: bool,
    pub has_jobs: bool,
    pub has_failing_webhook: bool,
    /// Jobs that are queued or being sent.
    pub open: u64,
    pub failed: u64,
    pub unknown: u64,
    pub has_sent_lately: bool,
}

impl Store {
    /// Takes each outbox with the tokens of its workers, and answers in the same order. An outbox
    /// that Redis does not answer for within `patience` gives `None`.
    pub async fn glance(
        &self,
        outboxes: &[(Outbox, &[String])],
        lately: Duration,
        patience: Duration,
    ) -> Vec<Option<Glance>> {
        let call = |some| async move {
            tokio::time::timeout(patience, self.glance_at(some, lately)).await.ok()?.ok()
        };
        self.in_shared_calls(outboxes, None, call).await
    }

    /// Makes `call` for some outboxes at a time. Each outbox of a call that fails gives `unanswered`.
    pub(super) async fn in_shared_calls<'a, T, R: Clone, F: Future<Output = Option<Vec<R>>>>(
        &self,
        outboxes: &'a [T],
        unanswered: R,
        call: impl Fn(&'a [T]) -> F,
    ) -> Vec<R> {
        // On a Cluster, accounts lie in different slots and cannot share a call.
        let (size, at_once) =
            if self.is_cluster() { (1, CALL_SIZE) } else { (CALL_SIZE, CALLS_IN_FLIGHT) };
        let calls = Vec::from_iter(outboxes.chunks(size).map(|some| {
            let (answers, count, unanswered) = (call(some), some.len(), unanswered.clone());
            async move { answers.await.unwrap_or_else(|| vec![unanswered; count]) }
        }));
        stream::iter(calls).buffered(at_once).concat().await
    }

    async fn glance_at(
        &self,
        outboxes: &[(Outbox, &[String])],
        lately: Duration,
    ) -> Result<Vec<Option<Glance>>, StoreError> {
        let (mut keys, mut requests) = (Vec::new(), Vec::new());
        for (outbox, tokens) in outboxes {
            keys.push(outbox.key.as_str());
            requests
                .push(outbox.request(&GlanceRequest { lately: Millis(lately), tokens }, false)?);
        }
        let primary = self.0.primary(keys.first().unwrap_or(&"")).await?;
        let fill =
            |command: &mut redis::Cmd| requests.iter().for_each(|it| _ = command.arg(&it[..]));
        let replies: Vec<Vec<u8>> = primary.run(&GLANCE, &keys, fill).await?;
        Ok(replies.iter().map(|reply| Some(super::call::read(reply).ok()??.0)).collect())
    }
}
