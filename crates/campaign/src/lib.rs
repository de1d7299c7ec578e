//! A campaign, from a person's file to its results. The CLI and the HTTP API both run this code.
//!
//! [`Campaign::read`] checks the file, [`Campaign::plan`] holds it against what the account has
//! queued before, and [`Campaign::queue`] stores it. [`export`] gives its rows back with their fate.

pub mod batches;
mod enqueue;
mod export;
mod forecast;
pub mod opt_outs;
mod repeats;
mod rows;

use std::{collections::HashSet, fs::File, io, path::PathBuf};

use ritmo_client::Client;
use ritmo_core::{Invalid, bounds, hours::Hours};
use ritmo_files::{Checked, Faults, Options, Summary};
use ritmo_proto::{AccountStatus, Counts, StatusRequest};

pub use crate::{enqueue::Queued, export::export, forecast::Forecast, repeats::Repeat};

#[derive(Debug, thiserror::Error)]
pub enum CampaignError {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error(transparent)]
    File(#[from] ritmo_files::Error),
    #[error(transparent)]
    Client(#[from] ritmo_client::Error),
    #[error(transparent)]
    Repeat(Repeat),
    #[error("the batch still has {0} queued jobs, all with another text or from another list")]
    OtherText(u64),
    #[error("the batch has no jobs: the name is wrong, or their retention has passed")]
    NoJobs,
}

impl From<io::Error> for CampaignError {
    fn from(error: io::Error) -> Self {
        Self::File(error.into())
    }
}

/// What a person asks to be done with a file.
#[derive(Debug, Default)]
pub struct Wishes {
    pub account: String,
    /// Names the batch, unless `batch` does.
    pub file_name: PathBuf,
    pub batch: Option<String>,
    /// Such as `08:00-20:00`, in the zone of `reading`.
    pub hours: Option<String>,
    /// Sends rows that have been queued before.
    pub again: bool,
    pub reading: Options,
}

/// A file that has passed its check, for one batch of an account.
pub struct Campaign {
    client: Client,
    pub account: String,
    pub batch: String,
    pub file: Checked,
    /// Tells this file's rows from those of other files in the batch.
    sheet: String,
    hours: Option<Hours>,
    again: bool,
    is_named: bool,
    /// Whether one text is given for all rows, so that mending it makes each a new message.
    has_one_text: bool,
    skip_invalid: bool,
    /// The fingerprints of the rows that the batch has had before.
    earlier: HashSet<u64>,
    /// How many of those still have their jobs.
    earlier_there: u64,
    /// The keys that belong to jobs with other content.
    conflicts: HashSet<String>,
}

/// What queueing a file will do.
pub struct Plan {
    pub account: AccountStatus,
    /// Rows that will get a job.
    pub new: u64,
    pub already_there: u64,
    /// Rows that the batch has had, and whose jobs have gone. They are left out.
    pub forgotten: Option<Repeat>,
    pub is_paused: bool,
    pub forecast: Forecast,
}

impl Campaign {
    /// Checks the whole file. It needs no coordinator.
    pub async fn read(client: &Client, file: File, wishes: Wishes) -> Result<Self, CampaignError> {
        let Wishes { account, file_name, batch, hours, again, mut reading } = wishes;
        // The extension changes when a sheet is saved in another form.
        let stem = file_name.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let (is_named, batch) = (batch.is_some(), batch.unwrap_or_else(|| stem.clone()));
        bounds::name("batch", &batch)?;
        let zone = reading.zone.as_ref().and_then(|zone| zone.iana_name());
        let no_zone = || Invalid::new("tz", "is needed with sending hours");
        let hours = hours.map(|range| Hours::new(&range, zone.ok_or_else(no_zone)?)).transpose()?;
        let extension = file_name.extension().unwrap_or_default().to_ascii_lowercase();
        reading.json_lines = extension == "jsonl" || extension == "ndjson";
        reading.batch.clone_from(&batch);
        let (skip_invalid, chosen) = (reading.skip_invalid, reading.sheet.is_some());
        let has_one_text = reading.text.is_some();
        let file = check(file, reading).await?;
        let tab = file.summary.sheet.as_ref().filter(|_| chosen);
        let mut sheet = tab.map_or(stem.clone(), |tab| format!("{tab} of {stem}"));
        sheet.retain(|it| !it.is_control());
        sheet.truncate(sheet.floor_char_boundary(bounds::NAME_BYTES));
        Ok(Self {
            client: client.clone(),
            account,
            batch,
            file,
            sheet,
            hours,
            again,
            is_named,
            has_one_text,
            skip_invalid,
            earlier: HashSet::new(),
            earlier_there: 0,
            conflicts: HashSet::new(),
        })
    }

    pub fn summary(&self) -> &Summary {
        &self.file.summary
    }

    /// Finds what is there already, and refuses a repeat. It changes nothing in the outbox.
    pub async fn plan(&mut self) -> Result<Plan, CampaignError> {
        let request = &StatusRequest { account: self.account.clone(), ..Default::default() };
        let status =
            self.client.admin(|mut admin| async move { admin.status(request.clone()).await });
        let account = status.await?.into_inner().accounts.pop().unwrap_or_default();
        let batch = batches::get(&self.client, &self.account, &self.batch).await?;
        self.check_admission().await?;
        // A new batch whose keys are all Ritmo's own can meet no stored job.
        let is_new = batch.counts == Some(Counts::default()) && self.summary().own_keys == 0;
        let (there, conflicts) = if is_new { Default::default() } else { self.rehearse().await? };
        self.leave_out(conflicts, there.len())?;
        let already_there = there.len() as u64;
        let queued = batch.counts.unwrap_or_default().queued;
        if self.has_one_text && !self.again && !self.is_named && queued > 0 && already_there == 0 {
            return Err(CampaignError::OtherText(queued));
        }
        // One of these may pass its retention before its turn comes, and must not be sent anew then.
        (self.earlier, self.earlier_there) = (there, already_there);
        let forgotten = if self.again { None } else { self.find_repeats().await? };
        let gone = forgotten.as_ref().map_or(0, |repeat| repeat.rows);
        let new = self.summary().messages - already_there - gone;
        if let Some(repeat) = forgotten.as_ref().filter(|_| new == 0) {
            return Err(CampaignError::Repeat(repeat.clone()));
        }
        let stored = batch.hours.or(batch.bulk_hours.filter(|_| self.summary().bulk > 0));
        let hours = self.hours.clone().or(stored.as_ref().map(Hours::try_from).transpose()?);
        let forecast = self.forecast(&account, new, hours).await?;
        Ok(Plan { account, new, already_there, forgotten, is_paused: batch.paused, forecast })
    }

    /// A row whose key is taken is one more row with a fault.
    fn leave_out(&mut self, conflicts: Faults, there: usize) -> Result<(), ritmo_files::Error> {
        let summary = &mut self.file.summary;
        summary.messages -= conflicts.count;
        let skippable = summary.messages > there as u64;
        if conflicts.count > 0 && !(self.skip_invalid && summary.messages > 0) {
            return Err(ritmo_files::Error::Rows { faults: conflicts, skippable });
        }
        summary.skipped.count += conflicts.count;
        summary.skipped.listed.extend(conflicts.listed);
        summary.skipped.listed.sort_by_key(|fault| fault.row);
        summary.skipped.listed.truncate(ritmo_files::LISTED_FAULTS);
        Ok(())
    }
}

/// Checks a file on a thread of its own.
async fn check(file: File, options: Options) -> Result<Checked, CampaignError> {
    let checked = tokio::task::spawn_blocking(move || ritmo_files::check(file, &options));
    Ok(checked.await.map_err(io::Error::from)??)
}
