//! Moves an outbox from format 1, a few jobs a call. See `lua/outbox/scripts/upgrade.lua`.

use std::{collections::HashMap, sync::LazyLock, time::Duration};

use bytes::Bytes;
use prost::Message as _;
use ritmo_core::message;
use ritmo_proto::Message;
use serde::{Deserialize, Serialize};

use super::{Millis, Outbox, batches::history_lasts, call::read, old_history::OldHistory};
use crate::{
    StoreError, keys,
    script::{Script, WhenFull},
};

static UPGRADE: LazyLock<Script> =
    LazyLock::new(|| Script::new("upgrade", "outbox.scripts.upgrade", WhenFull::Runs));

#[derive(Default, Deserialize)]
#[serde(default)]
struct Upgraded {
    done: bool,
    unidentified: Vec<OldJob>,
}

/// A job that was not moved yet.
#[derive(Deserialize)]
struct OldJob {
    id: u64,
    batch: String,
    created: u64,
    /// The digest that format 1 has for its recipient.
    to: String,
    body: Bytes,
}

/// What only Rust can work out about those jobs.
#[derive(Serialize)]
struct Identified {
    identities: HashMap<String, String>,
    history: OldHistory,
    history_lasts: Millis,
}

impl Outbox {
    pub(super) async fn upgrade(&self) -> Result<(), StoreError> {
        while !self.upgrade_some().await? {}
        Ok(())
    }

    /// Returns whether the outbox is done.
    pub(super) async fn upgrade_some(&self) -> Result<bool, StoreError> {
        let _turn = self.store.1.upgrading.lock().await;
        let (identities, history) = Default::default();
        let mut known =
            Identified { identities, history, history_lasts: history_lasts(Duration::ZERO) };
        loop {
            let (reply, _) = self.send(&UPGRADE, &self.request(&known, false)?, &[]).await?;
            let (Upgraded { done, unidentified }, _) = read(&reply)?.unwrap_or_default();
            if unidentified.is_empty() {
                return Ok(done);
            }
            // Format 1 hashed a recipient as it was written, so one person could have two lines.
            for OldJob { id, batch, created, to, body } in unidentified {
                let message = Message::decode(body).ok();
                let identity = message.as_ref().map(|it| message::identity_of_written(&it.to));
                let new = identity.map_or(to.clone(), |identity| keys::recipient(&identity));
                known.identities.insert(to, new);
                known.history.add(batch, id, created, message.unwrap_or_default());
            }
        }
    }
}
