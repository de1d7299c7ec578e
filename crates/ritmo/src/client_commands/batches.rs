//! `ritmo pause --batch`, `resume --batch` and `hours`.

use std::process::ExitCode;

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use ritmo_api::documents::campaigns::{BatchDocument, HoursInForce};
use ritmo_campaign::batches;
use ritmo_client::Client;
use ritmo_core::hours::Hours;
use ritmo_proto::{SendingHours, WaitingBatch};

use super::{output::Output, words};

#[derive(clap::Args)]
pub struct SetHours {
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    account: String,
    /// Such as 08:00-20:00; without it, the present hours are shown
    #[arg(value_name = "HOURS", requires = "tz")]
    range: Option<String>,
    /// Their zone, such as America/Sao_Paulo
    #[arg(long, value_name = "ZONE", requires = "range")]
    tz: Option<String>,
    /// Of this batch, in place of the account's bulk messages
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    batch: Option<String>,
    /// Remove the hours
    #[arg(long, conflicts_with = "range")]
    clear: bool,
}

impl SetHours {
    pub async fn run(self, client: &Client, out: &Output) -> Result<ExitCode> {
        let (account, batch) = (&self.account, &self.batch.unwrap_or_default());
        let hours =
            self.range.zip(self.tz).map(|(range, tz)| Hours::new(&range, &tz)).transpose()?;
        if hours.is_some() || self.clear {
            batches::set_hours(client, account, batch, hours.as_ref()).await?;
        }
        let status = batches::get(client, account, batch).await?;
        let when = |hours: &SendingHours| format!("only {} {}", hours.range, hours.zone);
        let in_bulk = status.bulk_hours.as_ref().map_or("at any time".into(), when);
        let (name, jobs) =
            (words::argument(batch), words::tally(&status.counts.unwrap_or_default()));
        let text = match &status.hours {
            _ if batch.is_empty() => {
                format!("Bulk messages of {} go {in_bulk}.", words::inert(account))
            }
            Some(own) => format!("Batch {name} ({jobs}) goes {}.", when(own)),
            None => format!(
                "Batch {name} ({jobs}) has no hours of its own. Bulk messages go {in_bulk}."
            ),
        };
        out.result(&HoursInForce::from(&status), text)?;
        Ok(ExitCode::SUCCESS)
    }
}

pub async fn pause(account: &str, batch: &str, client: &Client, out: &Output) -> Result<ExitCode> {
    let status = batches::pause(client, account, batch).await?;
    let jobs = words::tally(&status.counts.unwrap_or_default());
    let (name, resume) = (words::argument(batch), resume_command(account, batch));
    let text = format!("Paused batch {name} ({jobs}). Other messages go on. To go on: {resume}");
    out.result(&BatchDocument::from(&status), text)?;
    Ok(ExitCode::SUCCESS)
}

pub async fn resume(account: &str, batch: &str, client: &Client, out: &Output) -> Result<ExitCode> {
    let status = batches::resume(client, account, batch).await?;
    let jobs = words::tally(&status.counts.unwrap_or_default());
    out.result(
        &BatchDocument::from(&status),
        format!("Resumed batch {} ({jobs}).", words::argument(batch)),
    )?;
    Ok(ExitCode::SUCCESS)
}

pub fn resume_command(account: &str, batch: &str) -> String {
    format!("ritmo resume {} {}", words::argument(account), words::option("batch", batch))
}

/// What a batch waits for.
pub fn describe(account: &str, waiting: &WaitingBatch) -> String {
    let (name, jobs) = (words::argument(&waiting.batch), words::count(waiting.queued, "job"));
    let which = if waiting.batch.is_empty() {
        format!("{jobs} with no batch")
    } else {
        format!("batch {name} ({jobs})")
    };
    match waiting.opens_at {
        None => format!("{which} is paused; to go on: {}", resume_command(account, &waiting.batch)),
        opens_at => format!("{which} waits for its hours, until {}", words::time(opens_at)),
    }
}
