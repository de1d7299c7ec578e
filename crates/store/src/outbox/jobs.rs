//! Reads, retries and cancels jobs.

use std::{
    sync::LazyLock,
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use futures_util::future::try_join_all;
use prost::Message as _;
use prost_types::Timestamp;
use ritmo_proto::{Attempt, Job, JobState, Message};
use serde::{Deserialize, Serialize};

use super::{Outbox, Writes};
use crate::{
    StoreError, keys,
    script::{Script, WhenFull},
};

/// The jobs that one call reads or changes.
pub(crate) const PAGE: usize = 50;

static READ: LazyLock<Script> =
    LazyLock::new(|| Script::new("read", "outbox.scripts.read", WhenFull::Runs));
static EDIT: LazyLock<Script> =
    LazyLock::new(|| Script::new("edit", "outbox.scripts.edit", WhenFull::Runs));

/// Which jobs of an account. An empty field matches all.
#[derive(Debug, Clone, Copy, Default)]
pub struct Pick<'a> {
    pub states: &'a [JobState],
    pub batch: &'a str,
    /// In plain form.
    pub to: &'a str,
}

/// One page of a [`Pick`]: the jobs among `ids`, or with none, those that follow `after`.
#[derive(Serialize)]
struct Selection<'a> {
    states: Vec<i32>,
    batch: &'a str,
    to: Option<String>,
    after: String,
    ids: Vec<String>,
}

impl<'a> Pick<'a> {
    fn page(&self, after: u64, numbers: &[u64]) -> Selection<'a> {
        let wanted = |state: &JobState| self.states.is_empty() || self.states.contains(state);
        let states = (1..).map_while(|state| JobState::try_from(state).ok()).filter(wanted);
        Selection {
            states: states.map(Into::into).collect(),
            batch: self.batch,
            to: (!self.to.is_empty()).then(|| keys::recipient(self.to)),
            after: after.to_string(),
            ids: numbers.iter().map(ToString::to_string).collect(),
        }
    }
}

/// What a person asks to be done with jobs.
#[derive(Debug, Clone, Copy, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Edit<'a> {
    Retry { by: &'a str, request_id: &'a str },
    Cancel,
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

#[derive(Deserialize)]
struct Page {
    jobs: Vec<StoredJob>,
    after: Option<u64>,
}

#[derive(Deserialize)]
struct StoredJob {
    id: String,
    batch: String,
    body: Bytes,
    state: i32,
    created: u64,
    updated: u64,
    spent: u32,
    attempts: Vec<StoredAttempt>,
}

#[derive(Deserialize)]
struct StoredAttempt {
    started: u64,
    ended: u64,
    worker: String,
    outcome: i32,
    status: u32,
    code: String,
    message_id: String,
    retried_by: String,
}

fn timestamp(epoch_millis: u64) -> Option<Timestamp> {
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

    async fn read(&self, selection: Selection<'_>) -> Result<(Vec<Job>, Option<u64>), StoreError> {
        let (Page { jobs, after }, _) = self.run(&READ, &selection, &[]).await?;
        let job = |it: StoredJob| {
            Ok(Job {
                id: self.job_id(&it.id),
                account: self.account.clone(),
                batch: it.batch,
                message: Some(Message::decode(it.body).map_err(|_| StoreError::malformed())?),
                state: it.state,
                created_at: timestamp(it.created),
                updated_at: timestamp(it.updated),
                attempts: it.attempts.into_iter().map(Into::into).collect(),
                attempts_spent: it.spent,
            })
        };
        Ok((jobs.into_iter().map(job).collect::<Result<_, StoreError>>()?, after))
    }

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
