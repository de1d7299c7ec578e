//! What every call of an outbox's script shares. `lua/outbox/script.lua` is its other half.

use std::collections::HashMap;

use parking_lot::Mutex;
use ritmo_proto::Mark;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Outbox, steps::Steps};
use crate::{Store, StoreError, link::Primary, script::Script};

/// What the outboxes of one store share.
pub(crate) struct Outboxes {
    /// Tells this store from those of other coordinators.
    pub(super) caller: String,
    /// By account, the newest mark that is known to have been durable.
    marks: Mutex<HashMap<String, Mark>>,
    pub(super) steps: Steps,
    /// One call at a time leaves Redis free for the accounts that have been upgraded.
    pub(super) upgrading: tokio::sync::Mutex<()>,
}

impl Default for Outboxes {
    fn default() -> Self {
        let (marks, steps, upgrading) = Default::default();
        Self { caller: format!("{:x}", fastrand::u64(..)), marks, steps, upgrading }
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(remote = "Mark")]
struct MarkLayout {
    sends: u64,
    changes: u64,
}

#[derive(Serialize)]
struct ScriptRequest<'a, B> {
    account: &'a str,
    caller: &'a str,
    #[serde(with = "MarkLayout")]
    mark: Mark,
    body: &'a B,
}

#[derive(Deserialize)]
struct ScriptReply<B> {
    body: Option<B>,
    #[serde(default, with = "MarkLayout")]
    mark: Mark,
    error: Option<String>,
    #[serde(default)]
    needs_upgrade: bool,
}

/// What a script has told every coordinator about an outbox.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
pub struct News {
    pub account: String,
    caller: String,
    /// A job that is claimed has been cancelled, so claims that are held must go back.
    pub recall: bool,
    /// Attempts that never reached their worker, whose permits are unused.
    pub lost: Vec<String>,
    /// Dispatchers should look again.
    pub jobs: bool,
    /// There are new events, and some coordinator follows them.
    pub events: bool,
    /// Events wait for the webhook, and no coordinator has the turn.
    pub webhook: bool,
}

impl Store {
    /// Reads the payload of a [`crate::Hint::Outbox`].
    pub fn news(&self, hint: &[u8]) -> Option<News> {
        rmp_serde::from_slice(hint).ok()
    }

    /// Whether it came of this store's own dispatch, whose reply has said the same.
    pub fn has_caused(&self, news: &News) -> bool {
        news.caller == self.1.caller
    }
}

/// Writes that Redis has made, and that count only once they are confirmed.
#[must_use]
pub struct Writes {
    outbox: Outbox,
    primary: Primary,
    mark: Mark,
}

impl Writes {
    pub async fn confirm(self) -> Result<(), StoreError> {
        if self.primary.confirm().await? {
            self.outbox.remember(self.mark);
        }
        Ok(())
    }
}

impl Outbox {
    /// The newest mark that is known to have been durable.
    pub fn mark(&self) -> Mark {
        self.store.1.marks.lock().get(&self.account).copied().unwrap_or_default()
    }

    /// From now on, an outbox that is behind `mark` is held.
    pub fn remember(&self, mark: Mark) {
        let mut marks = self.store.1.marks.lock();
        match marks.get_mut(&self.account) {
            Some(known) => *known = known.join(mark),
            None => _ = marks.insert(self.account.clone(), mark),
        }
    }

    /// For an account that has been purged.
    pub fn forget_mark(&self) {
        self.store.1.marks.lock().remove(&self.account);
    }

    /// Why Redis could not confirm an enqueue or a claim now, if it could not.
    pub async fn can_confirm(&self) -> Result<(), StoreError> {
        self.store.0.primary(&self.key).await?.can_confirm()
    }

    /// A caller who does not `sign` the request hears of its changes as the other coordinators do.
    pub(super) fn request(&self, body: &impl Serialize, sign: bool) -> Result<Vec<u8>, StoreError> {
        let caller = if sign { &self.store.1.caller } else { "" };
        let request = ScriptRequest { account: &self.account, caller, mark: self.mark(), body };
        rmp_serde::to_vec_named(&request).map_err(|error| StoreError::Script(error.to_string()))
    }

    /// Reads a reply. After `None` the script has done nothing, and is to be called again.
    pub(super) async fn open<B: DeserializeOwned>(
        &self,
        reply: &[u8],
        primary: Primary,
    ) -> Result<Option<(B, Writes)>, StoreError> {
        let Some((body, mark)) = read(reply)? else { return self.upgrade().await.map(|()| None) };
        Ok(Some((body, Writes { outbox: self.clone(), primary, mark })))
    }

    /// Runs a script on this outbox alone. `bytes` follow the request as further arguments.
    pub(super) async fn run<B: DeserializeOwned>(
        &self,
        script: &Script,
        body: &impl Serialize,
        bytes: &[&[u8]],
    ) -> Result<(B, Writes), StoreError> {
        loop {
            let (reply, primary) = self.send(script, &self.request(body, false)?, bytes).await?;
            if let Some(opened) = self.open(&reply, primary).await? {
                return Ok(opened);
            }
        }
    }

    pub(super) async fn send(
        &self,
        script: &Script,
        request: &[u8],
        bytes: &[&[u8]],
    ) -> Result<(Vec<u8>, Primary), StoreError> {
        let fill = |command: &mut redis::Cmd| _ = command.arg(request).arg(bytes);
        let call = async |primary: Primary| {
            let (reply,): (Vec<u8>,) = primary.run(script, &[&self.key], fill).await?;
            Ok((reply, primary))
        };
        self.store.0.on_primary(&self.key, |primary| call(primary)).await
    }
}

pub(super) fn read<B: DeserializeOwned>(reply: &[u8]) -> Result<Option<(B, Mark)>, StoreError> {
    match rmp_serde::from_slice(reply) {
        Ok(ScriptReply { error: Some(error), .. }) => Err(StoreError::Script(error)),
        Ok(ScriptReply { needs_upgrade: true, .. }) => Ok(None),
        Ok(ScriptReply { body: Some(body), mark, .. }) => Ok(Some((body, mark))),
        _ => Err(StoreError::malformed()),
    }
}
