//! `ritmo send`.

mod file;
mod forecast;
mod one;
mod progress;

use std::{
    path::PathBuf,
    process::ExitCode,
    time::{Duration, SystemTime},
};

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use jiff::tz::TimeZone;
use prost_types::Timestamp;
use ritmo_client::Client;
use ritmo_files::{Country, Encoding, Locale};
use ritmo_proto::Priority;

use super::output::{Output, warn};

const ONE: &str = "One message";
const FILE: &str = "A file of messages";
/// What a shell reports for a command that Ctrl-C ended.
const INTERRUPTED: u8 = 130;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true).args(["to", "file"]))]
pub struct Send {
    /// The account that sends
    #[arg(long, short, value_parser = NonEmptyStringValueParser::new())]
    account: String,
    /// The text, or the caption of the media. For a file, {Column} stands for each row's cell
    #[arg(long, allow_hyphen_values = true)]
    text: Option<String>,
    /// A picture, video, sound or document for the provider to fetch
    #[arg(long, value_name = "URL")]
    media_url: Option<String>,
    /// urgent, normal or bulk [default: normal; for a file, bulk]
    #[arg(long, short, value_parser = ritmo_files::priority)]
    priority: Option<Priority>,
    /// A label for the jobs [default for a file: its name, without the extension]
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    batch: Option<String>,
    /// Not before this time: 2027-03-04T09:00-03:00, or 2h from now
    #[arg(long, value_name = "TIME", value_parser = time)]
    not_before: Option<Timestamp>,
    /// Not after this time, written the same way
    #[arg(long, value_name = "TIME", value_parser = time)]
    expires_at: Option<Timestamp>,
    /// Where numbers without a + are from: BR or 55
    #[arg(long)]
    country: Option<Country>,
    /// Wait for the outcome, and fail unless everything was sent, but for a file's opt-outs
    #[arg(long, short)]
    wait: bool,
    /// Check everything and queue nothing; needs no coordinator
    #[arg(long, conflicts_with = "wait")]
    dry_run: bool,

    /// A number with its country code, or group:ID
    #[arg(long, value_name = "RECIPIENT", help_heading = ONE)]
    to: Option<String>,
    /// One key gives one job, so the command is safe to repeat
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    #[arg(conflicts_with = "file", help_heading = ONE)]
    key: Option<String>,
    /// A JSON object of the provider's own fields, such as buttons
    #[arg(long, value_name = "JSON", conflicts_with = "file", help_heading = ONE)]
    extra: Option<String>,

    /// A workbook (.xlsx, .xls, .ods), CSV or JSONL, or - for standard input. Safe to repeat
    #[arg(long, short, help_heading = FILE)]
    file: Option<PathBuf>,
    /// The heading that stands for `to`
    #[arg(long, value_name = "HEADING", conflicts_with = "to", help_heading = FILE)]
    to_column: Option<String>,
    /// The heading that stands for `text`
    #[arg(long, value_name = "HEADING", conflicts_with_all = ["to", "text"], help_heading = FILE)]
    text_column: Option<String>,
    /// The sheet of a workbook [default: the only one that has a header]
    #[arg(long, value_name = "NAME", conflicts_with = "to", help_heading = FILE)]
    sheet: Option<String>,
    /// How a workbook's amounts and dates are seen, such as pt-BR [default: as in --country]
    #[arg(long, conflicts_with = "to", help_heading = FILE)]
    locale: Option<Locale>,
    /// Leave out the rows that have a fault, and queue the rest
    #[arg(long, conflicts_with = "to", help_heading = FILE)]
    skip_invalid: bool,
    /// Send only in these hours of each day, such as 08:00-20:00
    #[arg(long, requires = "tz", conflicts_with = "to", help_heading = FILE)]
    hours: Option<String>,
    /// The zone of --hours, and of times in the file that have none, such as America/Sao_Paulo
    #[arg(long, value_name = "ZONE", value_parser = ritmo_core::hours::zone)]
    #[arg(conflicts_with = "to", help_heading = FILE)]
    tz: Option<TimeZone>,
    /// Send rows that have been queued before, under another name or past the retention
    #[arg(long, conflicts_with = "to", help_heading = FILE)]
    again: bool,
    /// The file's encoding, such as windows-1252 [default: detected]
    #[arg(long, value_parser = ritmo_files::encoding, conflicts_with = "to", help_heading = FILE)]
    encoding: Option<&'static Encoding>,
}

impl Send {
    pub async fn run(self, client: &Client, out: &Output) -> Result<ExitCode> {
        match &self.file {
            Some(path) => file::send(&self, path, client, out).await,
            None => one::send(&self, client, out).await,
        }
    }
}

pub fn time(text: &str) -> Result<Timestamp, &'static str> {
    match humantime::parse_duration(text) {
        Ok(wait) => after(wait).ok_or("is too far away"),
        Err(_) => ritmo_files::time(text),
    }
}

fn after(wait: Duration) -> Option<Timestamp> {
    SystemTime::now().checked_add(wait).map(Timestamp::from)
}

/// Runs `work` unless Ctrl-C comes first, which ends the command and not the sending.
async fn interruptible(
    work: impl Future<Output = Result<ExitCode>>,
    farewell: impl FnOnce() -> String,
) -> Result<ExitCode> {
    tokio::select! {
        // The signal is caught from its first poll, which must come before any work.
        biased;
        Ok(()) = tokio::signal::ctrl_c() => {}
        result = work => return result,
    }
    warn(format!("\n{}", farewell()));
    Ok(ExitCode::from(INTERRUPTED))
}

/// It is no fault, or a file could not be run again once its first row has expired.
fn warn_of_expiry(seconds: Option<i64>) {
    if seconds.is_some_and(|end| end < jiff::Timestamp::now().as_second()) {
        warn("An expires_at has already passed, so its message will not be sent.");
    }
}

fn warn_of_no_coordinator(why: &str) {
    warn(format!("The account and the keys were not checked: {}", super::words::inert(why)));
}
