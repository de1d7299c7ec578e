//! Retries, cancels and resolves jobs.

use std::sync::LazyLock;

use futures_util::future::try_join_all;
use prost_types::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Outbox, Pick, Writes,
    jobs::{PAGE, Selection},
};
use crate::{
    StoreError,
    script::{Script, WhenFull},
};

static EDIT: LazyLock<Script> =
    LazyLock::new(|| Script::new("edit", "outbox.scripts.edit", WhenFull::Runs));

/// What a person asks to be done with jobs.
#[derive(Debug, Clone, Copy, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Edit<'a> {
    Retry {
        by: &'a str,
        request_id: &'a str,
        #[serde(serialize_with = "as_epoch_millis")]
        expires: Option<Timestamp>,
    },
    Cancel,
    Resolve {
        by: &'a str,
        sent: bool,
    },
}

#[derive(Serialize)]
struct PageEdit<'a> {
    edit: Edit<'a>,
    pick: Selection<'a>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
pub struct Edited {
    pub changed: u64,
    /// Jobs that were being sent, and so are cancelled only if they come back unsent.
    pub sending: Vec<u64>,
    after: Option<u64>,
}

impl Outbox {
    /// Changes the picked jobs durably: those among `numbers`, or all if there are none.
    pub async fn edit(
        &self,
        edit: Edit<'_>,
        pick: Pick<'_>,
        numbers: &[u64],
    ) -> Result<Edited, StoreError> {
        // A cancel is worth trying even on a Redis that may not keep it.
        if matches!(edit, Edit::Retry { .. }) {
            self.can_confirm().await?;
        }
        let (mut chunks, mut writes) = (numbers.chunks(PAGE), Vec::new());
        let mut all = Edited { after: numbers.is_empty().then_some(0), ..Edited::default() };
        while let Some(pick) = chunks
            .next()
            .map(|chunk| pick.page(0, chunk))
            .or_else(|| Some(pick.page(all.after?, &[])))
        {
            let (page, written): (Edited, _) =
                self.run(&EDIT, &PageEdit { edit, pick }, &[]).await?;
            (all.after, all.changed) = (page.after, all.changed + page.changed);
            all.sending.extend(page.sending);
            writes.push(written);
        }
        try_join_all(writes.into_iter().map(Writes::confirm)).await?;
        Ok(all)
    }
}

fn as_epoch_millis<S: serde::Serializer>(
    time: &Option<Timestamp>,
    to: S,
) -> Result<S::Ok, S::Error> {
    time.map(super::enqueue::epoch_millis).serialize(to)
}
