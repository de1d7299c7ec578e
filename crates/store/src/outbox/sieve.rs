//! Tells which of many outboxes are worth reading for a search, and which first.

use std::{collections::HashMap, sync::LazyLock};

use super::{Outbox, Pick};
use crate::{
    Store, StoreError,
    script::{Script, WhenFull},
};

/// So few are as quickly read.
const FEW: usize = 4;
/// For an outbox that only a read can tell about. That read then meets whatever the fault is.
const ANY_TIME: Option<u64> = Some(u64::MAX);

static SIEVE: LazyLock<Script> =
    LazyLock::new(|| Script::new("sieve", "outbox.scripts.sieve", WhenFull::Runs));

#[derive(Debug, Clone, Copy)]
pub enum Sought<'a> {
    /// By when they were queued.
    Jobs(Pick<'a>),
    /// Those of [`Outbox::batches`], by their start.
    Batches,
}

impl Store {
    /// For each outbox a time, in epoch milliseconds, that nothing sought in it is newer than. `None`
    /// means that it has nothing of the kind; a time is no promise that it has.
    pub async fn sieve(&self, outboxes: &[Outbox], sought: Sought<'_>) -> Vec<Option<u64>> {
        let request = match sought {
            Sought::Jobs(pick) => {
                HashMap::from([("jobs", Pick { since: None, until: None, ..pick }.newest(None, 1))])
            }
            Sought::Batches => HashMap::new(),
        };
        match &rmp_serde::to_vec_named(&request) {
            Ok(request) if outboxes.len() > FEW => {
                let call = |some| async move { self.sieve_some(some, request).await.ok() };
                self.in_shared_calls(outboxes, ANY_TIME, call).await
            }
            _ => vec![ANY_TIME; outboxes.len()],
        }
    }

    async fn sieve_some(
        &self,
        outboxes: &[Outbox],
        request: &[u8],
    ) -> Result<Vec<Option<u64>>, StoreError> {
        let keys = Vec::from_iter(outboxes.iter().map(|outbox| outbox.key.as_str()));
        let primary = self.0.primary(keys.first().unwrap_or(&"")).await?;
        let times: Vec<i64> =
            primary.run(&SIEVE, &keys, |command| _ = command.arg(request)).await?;
        Ok(times.into_iter().map(|time| time.try_into().ok()).collect())
    }
}
