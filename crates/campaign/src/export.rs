//! A batch's results: the person's own rows and columns, and what became of each row.

use std::{
    collections::HashMap,
    fs::File,
    hash::{BuildHasher, RandomState},
    io,
};

use jiff::tz::TimeZone;
use prost_types::Timestamp;
use ritmo_client::Client;
use ritmo_core::{bounds, file_rows::DERIVED_KEY};
use ritmo_files::{Form, Headings, ResultsWriter, Spool, fold};
use ritmo_proto::{
    Filter, Job, JobState, ListRequest, Outcome, ReadSheetRequest, SheetPart, SheetRow,
};

use crate::{CampaignError, batches, enqueue::patiently};

const COLUMNS: [&str; 10] = [
    "state",
    "detail",
    "queued_at",
    "sent_at",
    "delivered_at",
    "read_at",
    "undeliverable_at",
    "message_to",
    "message_text",
    "job_id",
];

/// A batch's jobs and rows, on disk.
struct Results {
    jobs: Spool<Job>,
    /// By the hash of its key: where a job is in `jobs`, and the first sheet that has a row for it.
    places: HashMap<u64, (u64, Option<usize>)>,
    hasher: RandomState,
    /// With their cells in the order of `headings`.
    rows: Spool<SheetRow>,
    headings: Headings,
}

/// Writes the results to `file`, with their times in `zone`. Returns how many rows they have.
pub async fn export(
    client: &Client,
    (account, batch): (&str, &str),
    file: File,
    form: Form,
    zone: TimeZone,
) -> Result<u64, CampaignError> {
    bounds::name("batch", batch)?;
    let sheets = batches::get(client, account, batch).await?.sheets;
    let (jobs, rows, (places, hasher, headings)) =
        (Spool::new(0)?, Spool::new(0)?, Default::default());
    let mut results = Results { jobs, places, hasher, rows, headings };
    let in_account = Filter { account: account.into(), ..Filter::default() };
    results.add_jobs(client, Filter { batch: batch.into(), ..in_account.clone() }).await?;
    for (number, sheet) in sheets.into_iter().enumerate() {
        let (account, batch) = (account.into(), batch.into());
        let mut request = ReadSheetRequest { account, batch, sheet, part_number: 0 };
        while let Some(part) = read_part(client, &request).await? {
            // A row's own key may have had its job in another batch.
            for row in
                part.rows.iter().filter(|it| !it.key.is_empty() && !it.key.starts_with(DERIVED_KEY))
            {
                if !results.places.contains_key(&results.hasher.hash_one(&row.key)) {
                    results
                        .add_jobs(client, Filter { key: row.key.clone(), ..in_account.clone() })
                        .await?;
                }
            }
            results.add_rows(number, part)?;
            request.part_number += 1;
        }
    }
    if results.places.is_empty() {
        return Err(CampaignError::NoJobs);
    }
    let written = tokio::task::spawn_blocking(move || results.write(file, form, &zone));
    Ok(written.await.map_err(io::Error::from)??)
}

async fn read_part(
    client: &Client,
    request: &ReadSheetRequest,
) -> Result<Option<SheetPart>, CampaignError> {
    let call = || client.campaigns(|mut api| async move { api.read_sheet(request.clone()).await });
    Ok(patiently(call).await?.into_inner().part)
}

fn key_of(job: &Job) -> &str {
    job.message.as_ref().map_or("", |message| &message.key)
}

impl Results {
    async fn add_jobs(&mut self, client: &Client, filter: Filter) -> Result<(), CampaignError> {
        let page_size = bounds::PAGE as u32;
        let mut request = ListRequest { filter: Some(filter), page_size, ..ListRequest::default() };
        loop {
            let asked = &request;
            let call = || client.outbox(|mut api| async move { api.list(asked.clone()).await });
            let page = patiently(call).await?.into_inner();
            for job in page.jobs {
                self.places
                    .insert(self.hasher.hash_one(key_of(&job)), (self.jobs.push(&job)?, None));
            }
            if page.next_page_token.is_empty() {
                return Ok(());
            }
            request.page_token = page.next_page_token;
        }
    }

    /// Leaves out the rows that an earlier sheet had, as when a file was sent again under a new name.
    fn add_rows(&mut self, sheet: usize, part: SheetPart) -> io::Result<()> {
        let columns = self.headings.merge(&part.headings);
        for row in part.rows {
            let place = self.places.get_mut(&self.hasher.hash_one(&row.key));
            if place.is_none_or(|(_, first)| *first.get_or_insert(sheet) == sheet) {
                self.rows
                    .push(&SheetRow { cells: Headings::arrange(&columns, row.cells), ..row })?;
            }
        }
        Ok(())
    }

    fn write(mut self, file: File, form: Form, zone: &TimeZone) -> io::Result<u64> {
        let width = self.headings.names.len();
        let mut writer = ResultsWriter::new(file, form, all_headings(self.headings.names))?;
        let mut write = |mut cells: Vec<String>, fate: [String; COLUMNS.len()]| {
            cells.resize(width, String::new());
            cells.extend(fate);
            writer.write(&cells)
        };
        let (mut rows, mut jobs) = (self.rows.chunks()?, self.jobs.chunks()?);
        while let Some(row) = rows.row()? {
            let place = self.places.get(&self.hasher.hash_one(&row.key));
            let fate = match place.map(|(place, _)| jobs.at(*place)).transpose()?.flatten() {
                Some(job) => fate(job, zone),
                None if row.key.is_empty() => without_job("skipped", row.fault),
                None => without_job("no_job", "not queued, or past the retention".into()),
            };
            write(row.cells, fate)?;
        }
        // These were queued through the API, or their rows have since left the file.
        let mut others =
            Vec::from_iter(self.places.values().filter(|it| it.1.is_none()).map(|it| it.0));
        others.sort_unstable();
        for place in others {
            write(Vec::new(), fate(jobs.at(place)?.unwrap_or_default(), zone))?;
        }
        writer.finish()
    }
}

/// Ritmo's columns give way to the person's own, where `State` may be a part of an address.
fn all_headings(mut own: Vec<String>) -> Vec<String> {
    let (taken, mut added) =
        (Vec::from_iter(own.iter().map(|it| fold(it))), COLUMNS.map(String::from));
    while added.iter().any(|name| taken.contains(&fold(name))) {
        added = added.map(|name| format!("ritmo_{name}"));
    }
    own.extend(added);
    own
}

fn without_job(state: &str, detail: String) -> [String; COLUMNS.len()] {
    let mut cells = [const { String::new() }; COLUMNS.len()];
    (cells[0], cells[1]) = (state.into(), detail);
    cells
}

/// In the order of [`COLUMNS`].
fn fate(job: Job, zone: &TimeZone) -> [String; COLUMNS.len()] {
    let time = |time: Option<Timestamp>| {
        let time = time.and_then(|time| jiff::Timestamp::from_second(time.seconds).ok());
        time.map(|it| it.to_zoned(zone.clone()).strftime("%F %T%:z").to_string())
            .unwrap_or_default()
    };
    let sent = job.attempts.iter().rfind(|attempt| attempt.outcome() == Outcome::Sent);
    let sent_at = sent.map_or(job.updated_at, |attempt| attempt.ended_at);
    let detail = match (job.state(), job.attempts.last()) {
        _ if job.opted_out => "opted out".into(),
        _ if job.undeliverable_at.is_some() => format!("undeliverable {}", job.undeliverable_code),
        (JobState::Failed | JobState::Unknown, Some(attempt)) => attempt.code.clone(),
        _ => String::new(),
    };
    let (state, message) = (job.state(), job.message.unwrap_or_default());
    [
        state.word(),
        detail.trim_end().into(),
        time(job.created_at),
        time(sent_at.filter(|_| state == JobState::Sent)),
        time(job.delivered_at),
        time(job.read_at),
        time(job.undeliverable_at),
        message.to,
        message.text,
        job.id,
    ]
}
