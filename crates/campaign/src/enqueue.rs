//! Hands the rows of a checked file to the outbox, chunk by chunk and in order.

use std::{
    collections::{BTreeSet, HashSet},
    time::{Duration, Instant},
};

use ritmo_client::Error;
use ritmo_core::Invalid;
use ritmo_files::{Fault, Faults, Row};
use ritmo_proto::{EnqueueRequest, Enqueued, SaveSheetRequest, SheetPart};
use tonic::Code;
use tonic_types::StatusExt;

use crate::{Campaign, CampaignError, batches, rows::ReadAhead};

/// How long a chunk is offered again, which is enough for Redis to fail over.
const PATIENCE: Duration = Duration::from_secs(30);
const PROGRESS_EVERY: u64 = 100;
const RETRY_AFTER: Duration = Duration::from_millis(250);

/// What became of a file's rows.
#[derive(Default)]
pub struct Queued {
    pub queued: u64,
    pub already_there: u64,
    /// Rows whose keys someone else has taken since the plan.
    pub conflicts: Faults,
}

fn conflict() -> Invalid {
    Invalid::new("key", "belongs to a job with other content")
}

impl Campaign {
    /// Queues what [`Self::plan`] found to be new, and tells `progress` how many rows are durable.
    pub async fn queue(&mut self, mut progress: impl FnMut(u64)) -> Result<Queued, CampaignError> {
        if let Some(hours) = &self.hours {
            batches::set_hours(&self.client, &self.account, &self.batch, Some(hours)).await?;
        }
        self.save_sheet().await?;
        let (mut queued, mut already_there) = (0, self.earlier_there);
        let conflicts = self.pass(false, |_, job| {
            *if job.already_there { &mut already_there } else { &mut queued } += 1;
            if (queued + already_there).is_multiple_of(PROGRESS_EVERY) {
                progress(queued + already_there);
            }
        });
        let conflicts = conflicts.await?;
        progress(queued + already_there);
        Ok(Queued { queued, already_there, conflicts })
    }

    /// The ids of the jobs that the rows have.
    pub async fn job_ids(&mut self) -> Result<Vec<String>, CampaignError> {
        let mut ids = Vec::new();
        self.pass(true, |_, job| ids.extend(job.already_there.then_some(job.job_id))).await?;
        Ok(ids)
    }

    /// Fails if the account takes no messages, as when it has been removed.
    pub(crate) async fn check_admission(&self) -> Result<(), Error> {
        let account = self.account.clone();
        let request = &EnqueueRequest { account, dry_run: true, ..EnqueueRequest::default() };
        let call = self.client.outbox(|mut api| async move { api.enqueue(request.clone()).await });
        call.await.map(drop)
    }

    /// The fingerprints of the rows that are already there, and the rows that are in conflict.
    pub(crate) async fn rehearse(&mut self) -> Result<(HashSet<u64>, Faults), CampaignError> {
        let mut there = HashSet::new();
        let conflicts = self.pass(true, |row, job| there.extend(job.already_there.then_some(row)));
        let conflicts = conflicts.await?;
        Ok((there, conflicts))
    }

    async fn save_sheet(&mut self) -> Result<(), CampaignError> {
        let (mut chunks, mut part_number) = (ReadAhead::new(&mut self.file.sheet)?, 0);
        while let Some(mut rows) = chunks.next().await? {
            for row in rows.iter_mut().filter(|row| self.conflicts.contains(&row.key)) {
                (row.key, row.fault) = (String::new(), conflict().to_string());
            }
            let request = &SaveSheetRequest {
                account: self.account.clone(),
                batch: self.batch.clone(),
                sheet: self.sheet.clone(),
                part_number,
                part: Some(SheetPart { headings: self.file.headings.names.clone(), rows }),
            };
            let client = &self.client;
            patiently(|| {
                client.campaigns(|mut api| async move { api.save_sheet(request.clone()).await })
            })
            .await?;
            part_number += 1;
        }
        Ok(())
    }

    /// Gives `each` the fingerprint and the job of every row that is in no conflict, and returns the
    /// new conflicts. Only one chunk is in flight at a time, or a later one could overtake it.
    async fn pass(
        &mut self,
        dry_run: bool,
        mut each: impl FnMut(u64, Enqueued),
    ) -> Result<Faults, CampaignError> {
        let (mut chunks, mut conflicts) = (ReadAhead::new(&mut self.file.rows)?, Faults::default());
        while let Some(mut rows) = chunks.next().await? {
            rows.retain(|row| {
                !self.conflicts.contains(&row.message.key)
                    && (dry_run || !self.earlier.contains(&row.fingerprint))
            });
            let jobs = self.chunk(rows, dry_run, &mut conflicts).await?;
            jobs.into_iter().for_each(|(fingerprint, job)| each(fingerprint, job));
        }
        Ok(conflicts)
    }

    async fn chunk(
        &mut self,
        rows: Vec<Row>,
        dry_run: bool,
        conflicts: &mut Faults,
    ) -> Result<Vec<(u64, Enqueued)>, Error> {
        let parts = rows.into_iter().map(|row| (row.number, row.message, row.fingerprint));
        let (mut numbers, messages, fingerprints): (Vec<_>, _, _) = parts.collect();
        let (account, batch) = (self.account.clone(), self.batch.clone());
        let mut request = EnqueueRequest { account, batch, messages, dry_run, fingerprints };
        // One conflict refuses a whole request, so it is made again without those that it names.
        while !numbers.is_empty() {
            let (client, asked) = (&self.client, &request);
            let call = || client.outbox(|mut api| async move { api.enqueue(asked.clone()).await });
            let error = match patiently(call).await {
                Ok(response) => {
                    let jobs = response.into_inner().jobs;
                    return Ok(request.fingerprints.into_iter().zip(jobs).collect());
                }
                Err(error) => error,
            };
            let places = places_in_conflict(&error, numbers.len()).ok_or(error)?;
            for (removed, place) in places.into_iter().enumerate() {
                request.fingerprints.remove(place - removed);
                self.conflicts.insert(request.messages.remove(place - removed).key);
                let row = numbers.remove(place - removed);
                conflicts.add(Fault { row, column: None, cause: conflict() });
            }
        }
        Ok(Vec::new())
    }
}

/// For a call that is safe to repeat.
pub(crate) async fn patiently<T, F>(call: impl Fn() -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    let start = Instant::now();
    loop {
        match call().await {
            Err(Error::Unavailable(_)) if start.elapsed() < PATIENCE => {}
            result => return result,
        }
        tokio::time::sleep(RETRY_AFTER).await;
    }
}

/// The places, in order, of the messages whose keys the error says are taken.
fn places_in_conflict(error: &Error, messages: usize) -> Option<BTreeSet<usize>> {
    let Error::Status(status) = error else { return None };
    let details =
        status.get_details_bad_request().filter(|_| status.code() == Code::AlreadyExists)?;
    let index = |field: &str| field.strip_prefix("messages[")?.split_once(']')?.0.parse().ok();
    let places = details.field_violations.iter().filter_map(|fault| index(&fault.field));
    Some(BTreeSet::from_iter(places.filter(|place| *place < messages)))
        .filter(|all| !all.is_empty())
}
