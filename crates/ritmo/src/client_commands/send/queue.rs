//! Hands the rows of a checked file to the outbox, chunk by chunk and in order.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use anyhow::Result;
use ritmo_client::{Client, Error};
use ritmo_core::Invalid;
use ritmo_files::{Checked, Faults, Row};
use ritmo_proto::{EnqueueRequest, Enqueued, watch_response::Update};
use tonic::Code;
use tonic_types::StatusExt;

use super::progress;
use crate::client_commands::words;

/// How long a chunk is offered again, which is enough for Redis to fail over.
const PATIENCE: Duration = Duration::from_secs(30);

/// A batch of an account.
pub struct Queue<'a> {
    pub client: &'a Client,
    pub account: &'a str,
    pub batch: &'a str,
}

/// What became of a file's rows.
#[derive(Default)]
pub struct Tally {
    pub queued: u64,
    pub already_there: u64,
    pub conflicts: Faults,
}

impl Queue<'_> {
    /// The options of `ritmo jobs` that pick this batch.
    pub fn options(&self) -> String {
        format!("{} {}", words::option("account", self.account), words::option("batch", self.batch))
    }

    pub async fn has_jobs(&self) -> Result<bool> {
        let update = self.client.watch_batch(self.account, self.batch).next().await?;
        Ok(matches!(update, Some(Update::Counts(counts)) if progress::total(&counts) > 0))
    }

    /// Finds the rows that are already there or in conflict, and queues none.
    pub async fn rehearse(&self, file: &mut Checked) -> Result<Tally> {
        self.pass(file, true, |_, _| {}).await
    }

    /// Queues the rows, and tells `progress` how many are durable.
    pub async fn store(&self, file: &mut Checked, mut progress: impl FnMut(u64)) -> Result<Tally> {
        self.pass(file, false, |tally, _| progress(tally.queued + tally.already_there)).await
    }

    /// The ids of the jobs that the rows have.
    pub async fn job_ids(&self, file: &mut Checked) -> Result<Vec<String>> {
        let mut ids = Vec::new();
        self.pass(file, true, |_, jobs| {
            ids.extend(jobs.into_iter().filter(|job| job.already_there).map(|job| job.job_id));
        })
        .await?;
        Ok(ids)
    }

    /// Only one chunk is in flight at a time, or a later one could overtake it.
    async fn pass(
        &self,
        file: &mut Checked,
        dry_run: bool,
        mut each: impl FnMut(&Tally, Vec<Enqueued>),
    ) -> Result<Tally> {
        let mut tally = Tally::default();
        let mut chunks = file.chunks()?;
        let mut rows = chunks.read()?;
        while !rows.is_empty() {
            let next = tokio::task::spawn_blocking(|| chunks.read().map(|rows| (rows, chunks)));
            let jobs = self.chunk(rows, dry_run, &mut tally).await?;
            each(&tally, jobs);
            (rows, chunks) = next.await??;
        }
        Ok(tally)
    }

    async fn chunk(
        &self,
        rows: Vec<Row>,
        dry_run: bool,
        tally: &mut Tally,
    ) -> Result<Vec<Enqueued>> {
        let (mut numbers, messages): (Vec<_>, _) =
            rows.into_iter().map(|row| (row.number, row.message)).unzip();
        let (account, batch) = (self.account.into(), self.batch.into());
        let mut request = EnqueueRequest { account, batch, messages, dry_run };
        // One conflict refuses a whole request, so it is made again without those that it names.
        while !numbers.is_empty() {
            let error = match patiently(self.client, &request).await {
                Ok(jobs) => {
                    let already_there = jobs.iter().filter(|job| job.already_there).count() as u64;
                    tally.already_there += already_there;
                    tally.queued += jobs.len() as u64 - already_there;
                    return Ok(jobs);
                }
                Err(error) => error,
            };
            let conflicts = conflicts(&error, numbers.len()).ok_or(error)?;
            for (removed, index) in conflicts.into_iter().enumerate() {
                request.messages.remove(index - removed);
                let cause = Invalid::new("key", "belongs to a job with other content");
                tally.conflicts.add(numbers.remove(index - removed), cause);
            }
        }
        Ok(Vec::new())
    }
}

pub async fn enqueue(client: &Client, request: &EnqueueRequest) -> Result<Vec<Enqueued>, Error> {
    let response = client.outbox(|mut outbox| async move { outbox.enqueue(request.clone()).await });
    Ok(response.await?.into_inner().jobs)
}

/// Every row has a key, so a request is safe to repeat.
async fn patiently(client: &Client, request: &EnqueueRequest) -> Result<Vec<Enqueued>, Error> {
    let start = Instant::now();
    loop {
        match enqueue(client, request).await {
            Err(Error::Unavailable(_)) if start.elapsed() < PATIENCE => {
                tokio::time::sleep(progress::RETRY_AFTER).await;
            }
            result => return result,
        }
    }
}

/// The places, in order, of the messages whose keys the error says are taken.
fn conflicts(error: &Error, messages: usize) -> Option<BTreeSet<usize>> {
    let Error::Status(status) = error else { return None };
    let details =
        status.get_details_bad_request().filter(|_| status.code() == Code::AlreadyExists)?;
    let index = |field: &str| field.strip_prefix("messages[")?.split_once(']')?.0.parse().ok();
    let places = details.field_violations.iter().filter_map(|fault| index(&fault.field));
    Some(BTreeSet::from_iter(places.filter(|place| *place < messages)))
        .filter(|all| !all.is_empty())
}
