//! An account's webhook: its receiver, how far that has come, and whose turn it is to post.

use std::{sync::LazyLock, time::Duration};

use prost_types::Timestamp;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use super::{After, Millis, Outbox, Position, jobs::timestamp};
use crate::{
    StoreError,
    script::{Script, WhenFull},
};

/// How long a turn lasts, and so how long a coordinator that dies holds the others up.
pub const WEBHOOK_LEASE: Duration = Duration::from_secs(30);

static WEBHOOK: LazyLock<Script> =
    LazyLock::new(|| Script::new("webhook", "outbox.scripts.webhook", WhenFull::Runs));

#[derive(Deserialize)]
pub struct Receiver {
    pub url: String,
    pub secret: SecretString,
    /// The secret before, for a day after it was replaced.
    pub old_secret: Option<SecretString>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
pub struct Progress {
    /// The receiver has taken every event up to this one.
    pub taken: Position,
    pub pending: u64,
    /// Why the last try failed.
    pub problem: Option<String>,
    failing_since: Option<u64>,
}

impl Progress {
    pub fn failing_since(&self) -> Option<Timestamp> {
        self.failing_since.and_then(timestamp)
    }
}

/// What came of a turn.
#[derive(Debug, Clone, Default)]
pub struct Posted {
    /// The receiver has now taken every event up to this one.
    pub taken: Option<Position>,
    /// Why it has not taken the next.
    pub problem: Option<String>,
}

pub enum Turn {
    /// This coordinator may post, for [`WEBHOOK_LEASE`].
    Given(Receiver, Progress),
    /// Another has the turn, or a backoff is under way.
    Wait(Duration),
    /// There is no webhook, or no event waits.
    Idle,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum WebhookRequest<'a> {
    Get,
    Set {
        url: &'a str,
        secret: Option<&'a str>,
        random_secret: &'a str,
        after: Option<Position>,
        from_now: bool,
    },
    Remove,
    Turn {
        holder: &'a str,
        taken: Option<Position>,
        problem: Option<&'a str>,
        /// The share of the backoff to wait.
        jitter: f64,
    },
}

#[derive(Deserialize)]
struct WebhookReply {
    receiver: Option<Receiver>,
    progress: Option<Progress>,
    wait: Millis,
}

impl Outbox {
    pub async fn webhook(&self) -> Result<Option<(Receiver, Progress)>, StoreError> {
        let (reply, _): (WebhookReply, _) = self.run(&WEBHOOK, &WebhookRequest::Get, &[]).await?;
        Ok(reply.receiver.zip(reply.progress))
    }

    /// With no `secret`, a webhook keeps its own, and a new one takes `random_secret`. With
    /// [`After::Start`], a webhook goes on where it was, and a new one starts now.
    pub async fn set_webhook(
        &self,
        url: &str,
        secret: Option<&str>,
        random_secret: &str,
        after: After,
    ) -> Result<(Receiver, Progress), StoreError> {
        let from_now = after == After::Now;
        let after = if let After::Position(position) = after { Some(position) } else { None };
        let request = WebhookRequest::Set { url, secret, random_secret, after, from_now };
        self.change_webhook(request).await?.ok_or_else(StoreError::malformed)
    }

    /// Returns whether there was one.
    pub async fn remove_webhook(&self) -> Result<bool, StoreError> {
        Ok(self.change_webhook(WebhookRequest::Remove).await?.is_some())
    }

    async fn change_webhook(
        &self,
        request: WebhookRequest<'_>,
    ) -> Result<Option<(Receiver, Progress)>, StoreError> {
        let (reply, written): (WebhookReply, _) = self.run(&WEBHOOK, &request, &[]).await?;
        written.confirm().await?;
        Ok(reply.receiver.zip(reply.progress))
    }

    /// Ends this coordinator's last turn, if it has one, and asks for the next. Nothing here needs to
    /// be durable: what a failover takes back is posted again.
    pub async fn webhook_turn(&self, last: Posted) -> Result<Turn, StoreError> {
        let request = WebhookRequest::Turn {
            holder: &self.store.1.caller,
            taken: last.taken,
            problem: last.problem.as_deref(),
            jitter: 1.0 - fastrand::f64() / 4.0,
        };
        let (reply, _): (WebhookReply, _) = self.run(&WEBHOOK, &request, &[]).await?;
        Ok(match reply.receiver.zip(reply.progress) {
            Some((receiver, progress)) => Turn::Given(receiver, progress),
            None if reply.wait.0.is_zero() => Turn::Idle,
            None => Turn::Wait(reply.wait.0),
        })
    }
}
