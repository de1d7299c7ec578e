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
    /// It has failed or unknown jobs, or its webhook is failing.
    pub needs_a_person: bool,
    /// Jobs that are queued or being sent.
    pub open: u64,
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
        // On a Cluster, accounts lie in different slots and cannot share a call.
        let (size, at_once) =
            if self.is_cluster() { (1, CALL_SIZE) } else { (CALL_SIZE, CALLS_IN_FLIGHT) };
        let calls = Vec::from_iter(outboxes.chunks(size).map(|some| async move {
            let glances = tokio::time::timeout(patience, self.glance_at(some, lately)).await;
            glances.ok().and_then(Result::ok).unwrap_or_else(|| vec![None; some.len()])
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
