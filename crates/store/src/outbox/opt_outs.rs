//! An account's opt-out list. The claim consults it, in `lua/outbox/claims.lua`.

use std::sync::LazyLock;

use futures_util::future::try_join_all;
use ritmo_proto::{ListOptOutsResponse, OptOut};
use serde::{Deserialize, Serialize};

use super::{Outbox, Writes, jobs::timestamp};
use crate::{
    StoreError, keys,
    script::{Script, WhenFull},
};

/// Recipients in one script call.
const CHUNK: usize = 250;

static OPT_OUTS: LazyLock<Script> =
    LazyLock::new(|| Script::new("opt_outs", "outbox.scripts.opt_outs", WhenFull::Runs));

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum OptOutCall<'a> {
    Add { recipients: Vec<String>, plain: &'a [String] },
    Remove { recipients: Vec<String> },
    List { to: Option<String>, cursor: String },
}

#[derive(Deserialize)]
struct OptOutPage {
    entries: Vec<(String, u64)>,
    cursor: String,
    total: u64,
}

impl Outbox {
    /// Puts recipients in plain form on the list, or takes them off. Returns how many that changed.
    pub async fn opt_out(&self, recipients: &[String], listed: bool) -> Result<u64, StoreError> {
        let (mut changed, mut writes) = (0, Vec::new());
        for plain in recipients.chunks(CHUNK) {
            let recipients = plain.iter().map(|to| keys::recipient(to)).collect();
            let call = match listed {
                true => OptOutCall::Add { recipients, plain },
                false => OptOutCall::Remove { recipients },
            };
            let (count, written) = self.run::<u64>(&OPT_OUTS, &call, &[]).await?;
            changed += count;
            writes.push(written);
        }
        try_join_all(writes.into_iter().map(Writes::confirm)).await?;
        Ok(changed)
    }

    /// The page of the list at `cursor`, which starts from 0; or the entry of one recipient.
    pub async fn opt_outs(
        &self,
        to: Option<&str>,
        cursor: u64,
    ) -> Result<ListOptOutsResponse, StoreError> {
        let call = OptOutCall::List { to: to.map(keys::recipient), cursor: cursor.to_string() };
        let (OptOutPage { entries, cursor, total }, _) = self.run(&OPT_OUTS, &call, &[]).await?;
        let entry = |(to, since)| OptOut { to, since: timestamp(since) };
        Ok(ListOptOutsResponse {
            opt_outs: entries.into_iter().map(entry).collect(),
            next_page_token: if cursor == "0" { String::new() } else { cursor },
            total,
        })
    }
}
