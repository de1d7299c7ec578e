//! Finds and reads jobs.

use std::{
    sync::LazyLock,
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use prost::Message as _;
use prost_types::Timestamp;
use ritmo_core::trace;
use ritmo_proto::{Attempt, Job, JobState, Message};
use serde::{Deserialize, Serialize};

use super::{Outbox, enqueue::epoch_millis, receipts::Facts};
use crate::{
    StoreError, keys,
    script::{Script, WhenFull},
};

/// The jobs that one call reads or changes.
pub(super) const PAGE: usize = 50;

static READ: LazyLock<Script> =
    LazyLock::new(|| Script::new("read", "outbox.scripts.read", WhenFull::Runs));

/// Which jobs of an account. An empty field matches all.
#[derive(Debug, Clone, Copy, Default)]
pub struct Pick<'a> {
    pub states: &'a [JobState],
    pub batch: &'a str,
    /// In plain form.
    pub to: &'a str,
    pub key: &'a str,
    pub message_id: &'a str,
    /// Queued at this time or later.
    pub since: Option<Timestamp>,
    /// Queued before this time.
    pub until: Option<Timestamp>,
}

/// One page of a [`Pick`]: the jobs among `ids`, or with none, those that follow `after`.
#[derive(Serialize)]
pub(super) struct Selection<'a> {
    states: Vec<i32>,
    batch: &'a str,
    to: Option<String>,
    key: Option<&'a str>,
    message_id: Option<&'a str>,
    since: Option<i64>,
    before: Option<i64>,
    /// Only jobs whose state has changed since this time.
    pub changed_since: Option<u64>,
    newest_first: bool,
    after: Option<String>,
    ids: Vec<String>,
    most: usize,
}

impl<'a> Pick<'a> {
    pub(super) fn page(&self, after: u64, numbers: &[u64]) -> Selection<'a> {
        let wanted = |state: &JobState| self.states.is_empty() || self.states.contains(state);
        let states = (1..).map_while(|state| JobState::try_from(state).ok()).filter(wanted);
        Selection {
            states: states.map(Into::into).collect(),
            batch: self.batch,
            to: (!self.to.is_empty()).then(|| keys::recipient(self.to)),
            key: Some(self.key).filter(|key| !key.is_empty()),
            message_id: Some(self.message_id).filter(|id| !id.is_empty()),
            since: self.since.map(epoch_millis),
            before: self.until.map(epoch_millis),
            changed_since: None,
            newest_first: false,
            after: (after > 0).then(|| after.to_string()),
            ids: numbers.iter().map(ToString::to_string).collect(),
            most: PAGE,
        }
    }

    pub(super) fn newest(&self, below: Option<u64>, most: usize) -> Selection<'a> {
        let (after, most) = (below.map(|number| number.to_string()), most.clamp(1, PAGE));
        Selection { newest_first: true, after, most, ..self.page(0, &[]) }
    }
}

#[derive(Deserialize)]
pub(super) struct Page {
    pub jobs: Vec<StoredJob>,
    pub after: Option<u64>,
}

#[derive(Deserialize)]
pub(super) struct StoredJob {
    pub id: String,
    batch: String,
    pub body: Bytes,
    state: i32,
    created: u64,
    updated: u64,
    spent: u32,
    expires: u64,
    trace: String,
    opted_out: bool,
    pub attempts: Vec<StoredAttempt>,
    pub receipts: Option<Facts>,
    resolved_by: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct StoredAttempt {
    pub id: String,
    pub started: u64,
    pub ended: u64,
    worker: String,
    pub outcome: i32,
    status: u32,
    code: String,
    message_id: String,
    retried_by: String,
}

pub(super) fn timestamp(epoch_millis: u64) -> Option<Timestamp> {
    (epoch_millis > 0)
        .then(|| (SystemTime::UNIX_EPOCH + Duration::from_millis(epoch_millis)).into())
}

impl From<StoredAttempt> for Attempt {
    fn from(it: StoredAttempt) -> Self {
        Self {
            started_at: timestamp(it.started),
            ended_at: timestamp(it.ended),
            worker: it.worker,
            outcome: it.outcome,
            status: it.status,
            code: it.code,
            message_id: it.message_id,
            retried_by: it.retried_by,
        }
    }
}

impl Outbox {
    /// Some of the picked jobs whose numbers are above `after`, oldest first, and where to go on.
    pub async fn list(
        &self,
        pick: Pick<'_>,
        after: u64,
    ) -> Result<(Vec<Job>, Option<u64>), StoreError> {
        self.read(pick.page(after, &[])).await
    }

    /// Up to `most` of the picked jobs whose numbers are below `below`, newest first, and where to go on.
    pub async fn list_newest(
        &self,
        pick: Pick<'_>,
        below: Option<u64>,
        most: usize,
    ) -> Result<(Vec<Job>, Option<u64>), StoreError> {
        self.read(pick.newest(below, most)).await
    }

    pub async fn get(&self, number: u64) -> Result<Option<Job>, StoreError> {
        Ok(self.get_many(&[number]).await?.pop())
    }

    /// Those of these jobs that exist. `numbers` must be in rising order.
    pub async fn get_many(&self, mut numbers: &[u64]) -> Result<Vec<Job>, StoreError> {
        let mut jobs = Vec::new();
        while !numbers.is_empty() {
            let page = &numbers[..numbers.len().min(PAGE)];
            let (found, cut_short) = self.read(Pick::default().page(0, page)).await?;
            let read = cut_short.map_or(page.len(), |last| page.partition_point(|it| *it <= last));
            numbers = &numbers[read.max(1)..];
            jobs.extend(found);
        }
        Ok(jobs)
    }

    pub(super) async fn read_stored(&self, selection: Selection<'_>) -> Result<Page, StoreError> {
        Ok(self.run(&READ, &selection, &[]).await?.0)
    }

    async fn read(&self, selection: Selection<'_>) -> Result<(Vec<Job>, Option<u64>), StoreError> {
        let Page { jobs, after } = self.read_stored(selection).await?;
        let job = |it: StoredJob| {
            let receipts = it.receipts.unwrap_or_default();
            let mut message = Message::decode(it.body).map_err(|_| StoreError::malformed())?;
            // A retry can change it, and never rewrites the message.
            if message.expires_at.map_or(0, super::enqueue::epoch_millis) != it.expires as i64 {
                message.expires_at = timestamp(it.expires);
            }
            let trace = trace::parse(&it.trace).filter(|context| context.is_sampled());
            Ok(Job {
                id: self.job_id(&it.id),
                account: self.account.clone(),
                batch: it.batch,
                message: Some(message),
                state: it.state,
                created_at: timestamp(it.created),
                updated_at: timestamp(it.updated),
                attempts: it.attempts.into_iter().map(Into::into).collect(),
                attempts_spent: it.spent,
                opted_out: it.opted_out,
                delivered_at: receipts.delivered.and_then(timestamp),
                read_at: receipts.read.and_then(timestamp),
                undeliverable_at: receipts.undeliverable.and_then(timestamp),
                undeliverable_code: receipts.code.unwrap_or_default(),
                resolved_by: it.resolved_by.unwrap_or_default(),
                trace_id: trace.map(|it| it.trace_id().to_string()).unwrap_or_default(),
            })
        };
        Ok((jobs.into_iter().map(job).collect::<Result<_, StoreError>>()?, after))
    }
}
