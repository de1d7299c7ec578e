//! Moves an outbox from format 1, a few jobs a call. See `lua/outbox/scripts/upgrade.lua`.

use std::{collections::HashMap, sync::LazyLock};

use bytes::Bytes;
use prost::Message as _;
use ritmo_core::message;
use ritmo_proto::Message;
use serde::Deserialize;

use super::{Outbox, call::read};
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
    /// Jobs that were not moved yet: the digest that format 1 has for each recipient, and the message.
    unidentified: Vec<(String, Bytes)>,
}

impl Outbox {
    pub(super) async fn upgrade(&self) -> Result<(), StoreError> {
        while !self.upgrade_some().await? {}
        Ok(())
    }

    /// Returns whether the outbox is done.
    pub(super) async fn upgrade_some(&self) -> Result<bool, StoreError> {
        let _turn = self.store.1.upgrading.lock().await;
        let mut identities = HashMap::new();
        loop {
            let (reply, _) = self.send(&UPGRADE, &self.request(&identities, false)?, &[]).await?;
            let (Upgraded { done, unidentified }, _) = read(&reply)?.unwrap_or_default();
            if unidentified.is_empty() {
                return Ok(done);
            }
            // Format 1 hashed a recipient as it was written, so one person could have two lines.
            for (old, body) in unidentified {
                let identity = Message::decode(body).map(|it| message::identity_of_written(&it.to));
                let new = identity.map_or(old.clone(), |identity| keys::recipient(&identity));
                identities.insert(old, new);
            }
        }
    }
}
