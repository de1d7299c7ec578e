//! Stores providers' receipts. `lua/outbox/receipts.lua` says what they do to a job.

use std::{ops::RangeInclusive, sync::LazyLock, time::SystemTime};

use futures_util::future::try_join_all;
use prost::Message as _;
use prost_types::Timestamp;
use ritmo_core::message;
use ritmo_proto::{Message, Outcome, Receipt, ReceiptKind};
use serde::{Deserialize, Serialize};

use super::{
    JobId, Outbox, Pick, Writes,
    enqueue::epoch_millis,
    jobs::{PAGE, StoredAttempt, StoredJob},
};
use crate::{
    StoreError,
    script::{Script, WhenFull},
};

/// How far a provider's clock may be behind Redis's, in milliseconds. Many give whole seconds.
const CLOCK_SLACK: u64 = 5_000;
/// How long after an attempt has ended a provider may still send its message.
const SENDS_WITHIN: u64 = 300_000;
/// A receipt's job is looked for among so many pages of its recipient's newest jobs.
const PAGES_SEARCHED: usize = 20;

/// An attempt holds no longer message id or code.
const LONGEST_WORD: usize = u8::MAX as usize;

static RECEIPTS: LazyLock<Script> =
    LazyLock::new(|| Script::new("receipts", "outbox.scripts.receipts", WhenFull::Runs));

/// What receipts say of one message. Times are Unix milliseconds.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Facts {
    pub sent: Option<u64>,
    pub delivered: Option<u64>,
    pub read: Option<u64>,
    pub undeliverable: Option<u64>,
    pub code: Option<String>,
    /// A receipt named the attempt by its reference.
    exact: Option<bool>,
}

#[derive(Clone, Serialize)]
struct AboutMessage<'a> {
    message_id: &'a str,
    /// The attempt that the receipt names, or else the only one that fits it.
    job: Option<String>,
    attempt: Option<String>,
    facts: Facts,
    #[serde(skip)]
    receipt: &'a Receipt,
}

#[derive(Serialize)]
struct AboutConnection {
    connected: bool,
    time: u64,
}

#[derive(Serialize)]
struct Received<'a> {
    connection: &'a [AboutConnection],
    messages: &'a [AboutMessage<'a>],
}

/// A time that is missing, or that no clock could give, counts as now.
fn millis(time: Option<Timestamp>) -> u64 {
    let time = time.filter(|time| message::time("time", Some(*time)).is_ok());
    epoch_millis(time.unwrap_or_else(|| SystemTime::now().into())).unsigned_abs()
}

fn word(text: &str) -> Option<&str> {
    (1..=LONGEST_WORD).contains(&text.len()).then_some(text)
}

/// When the message of an attempt may have left the provider, unless it cannot have.
fn sending_time(attempt: &StoredAttempt) -> Option<RangeInclusive<u64>> {
    let from = attempt.started.saturating_sub(CLOCK_SLACK);
    match Outcome::try_from(attempt.outcome).ok()? {
        Outcome::Unspecified => Some(from..=u64::MAX),
        Outcome::Sent | Outcome::Unknown => Some(from..=attempt.ended + SENDS_WITHIN),
        _ => None,
    }
}

impl Outbox {
    /// Stores receipts durably. They may come in any order, again, and before their send's result.
    pub async fn record(&self, receipts: &[Receipt]) -> Result<(), StoreError> {
        let mut writes = Vec::new();
        for chunk in receipts.chunks(PAGE) {
            let connection = Vec::from_iter(chunk.iter().filter_map(about_connection));
            let messages = Vec::from_iter(chunk.iter().filter_map(|it| self.about_message(it)));
            let known = self.receive(&connection, &messages, &mut writes).await?;
            let mut guessed = Vec::new();
            for (message, _) in messages.into_iter().zip(known).filter(|(_, known)| !known) {
                if let Some((job, attempt)) = self.only_candidate(message.receipt).await? {
                    guessed.push(AboutMessage {
                        job: Some(job),
                        attempt: Some(attempt),
                        ..message
                    });
                }
            }
            if !guessed.is_empty() {
                self.receive(&[], &guessed, &mut writes).await?;
            }
        }
        try_join_all(writes.into_iter().map(Writes::confirm)).await.map(drop)
    }

    async fn receive(
        &self,
        connection: &[AboutConnection],
        messages: &[AboutMessage<'_>],
        writes: &mut Vec<Writes>,
    ) -> Result<Vec<bool>, StoreError> {
        let (known, written) = self.run(&RECEIPTS, &Received { connection, messages }, &[]).await?;
        writes.push(written);
        Ok(known)
    }

    fn about_message<'a>(&self, receipt: &'a Receipt) -> Option<AboutMessage<'a>> {
        let (time, mut facts) = (Some(millis(receipt.time)), Facts::default());
        match receipt.kind() {
            ReceiptKind::Sent => facts.sent = time,
            ReceiptKind::Delivered => facts.delivered = time,
            ReceiptKind::Read => facts.read = time,
            ReceiptKind::Undeliverable => {
                facts.undeliverable = time;
                facts.code = word(&receipt.code).map(Into::into);
            }
            _ => return None,
        }
        let named = receipt.reference.rsplit_once('/').and_then(|(job, attempt)| {
            let job = job.parse::<JobId>().ok().filter(|job| job.account == self.account)?;
            Some((job.number.to_string(), attempt.to_owned()))
        });
        facts.exact = named.is_some().then_some(true);
        let (job, attempt) = named.unzip();
        Some(AboutMessage { message_id: word(&receipt.message_id)?, job, attempt, facts, receipt })
    }

    /// The job and the attempt that a receipt is about, if just one fits its recipient, text and time.
    async fn only_candidate(
        &self,
        receipt: &Receipt,
    ) -> Result<Option<(String, String)>, StoreError> {
        let has_time = receipt.sent_at.is_some() || receipt.kind() == ReceiptKind::Sent;
        let can_tell = has_time && receipt.reference.is_empty() && !receipt.text.is_empty();
        let Some(to) = message::recipient(&receipt.to).ok().filter(|_| can_tell) else {
            return Ok(None);
        };
        let sent = millis(receipt.sent_at.or(receipt.time));
        let pick = Pick { to: &to, ..Pick::default() };
        let has_text = |job: &&StoredJob| {
            Message::decode(job.body.clone()).is_ok_and(|it| it.text.trim() == receipt.text.trim())
        };
        let (mut candidates, mut after) = (Vec::new(), None);
        for _ in 0..PAGES_SEARCHED {
            let mut selection = pick.newest(after, PAGE);
            selection.changed_since = Some(sent.saturating_sub(SENDS_WITHIN));
            let page = self.read_stored(selection).await?;
            for job in page.jobs.iter().filter(has_text) {
                // A sent job that has receipts has them under another id. One that has none may be
                // this message, at a provider whose receipts use other ids than its answers.
                let is_other = |it: &StoredAttempt| {
                    it.outcome == i32::from(Outcome::Sent) && job.receipts.is_some()
                };
                let fits = |it: &&StoredAttempt| {
                    !is_other(it) && sending_time(it).is_some_and(|span| span.contains(&sent))
                };
                let fitting = job.attempts.iter().filter(fits);
                candidates.extend(fitting.map(|it| (job.id.clone(), it.id.clone())));
            }
            after = page.after;
            if after.is_none() || candidates.len() > 1 {
                break;
            }
        }
        Ok(candidates.pop().filter(|_| candidates.is_empty()))
    }
}

fn about_connection(receipt: &Receipt) -> Option<AboutConnection> {
    let connected = receipt.kind() == ReceiptKind::Connected;
    let time = millis(receipt.time);
    (connected || receipt.kind() == ReceiptKind::Disconnected)
        .then_some(AboutConnection { connected, time })
}
