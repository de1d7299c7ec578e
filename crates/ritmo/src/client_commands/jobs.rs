//! `ritmo jobs list`, `show`, `retry` and `cancel`.

use std::{env, process::ExitCode};

use anyhow::{Result, ensure};
use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};
use ritmo_api::documents::jobs::{Changed, JobDocument};
use ritmo_client::Client;
use ritmo_core::{bounds, message};
use ritmo_proto::{
    Attempt, CancelRequest, GetRequest, Job, JobState, ListRequest, Outcome, Priority,
    RetryRequest, Selection,
};
use serde_json::json;

use super::{
    output::{Output, warn},
    words::{self, Table},
};

#[derive(clap::Subcommand)]
pub enum Jobs {
    /// List jobs, by account and then oldest first
    List {
        #[command(flatten)]
        filter: Filter,
        /// The most jobs to list
        #[arg(long, short = 'n', default_value_t = 50, value_parser = clap::value_parser!(u64).range(1..))]
        limit: u64,
        /// List every job that matches
        #[arg(long, conflicts_with = "limit")]
        all: bool,
    },
    /// Show one job with its attempts
    Show { id: String },
    /// Queue failed jobs again, or unknown and cancelled ones by id or --state. An unknown job may
    /// have arrived already
    Retry {
        #[command(flatten)]
        which: Which,
        /// Who asks, kept with the next attempt [default: your user name]
        #[arg(long, value_name = "NAME")]
        by: Option<String>,
    },
    /// Cancel queued jobs, or failed and unknown ones by id or --state
    Cancel(Which),
}

/// An empty value is refused: `--batch "$UNSET"` would otherwise match every batch.
#[derive(clap::Args)]
pub struct Filter {
    /// Of this account
    #[arg(long, short, value_parser = NonEmptyStringValueParser::new())]
    account: Option<String>,
    /// In this state
    #[arg(long, ignore_case = true, value_parser = states())]
    state: Option<JobState>,
    /// With this label
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    batch: Option<String>,
    /// To this number, with its country code, or group
    #[arg(long, value_name = "RECIPIENT")]
    to: Option<String>,
}

#[derive(clap::Args)]
pub struct Which {
    /// Jobs by id, instead of by filter
    #[arg(value_name = "ID", conflicts_with = "Filter")]
    ids: Vec<String>,
    #[command(flatten)]
    filter: Filter,
}

fn states() -> impl TypedValueParser<Value = JobState> {
    PossibleValuesParser::new(words::states(&Default::default()).map(|(state, _)| state))
        .try_map(|word| JobState::from_word(&word).ok_or("not a state"))
}

impl Jobs {
    pub async fn run(self, client: &Client, out: &Output) -> Result<ExitCode> {
        match self {
            Self::List { filter, limit, all } => {
                list(filter.build()?, if all { u64::MAX } else { limit }, client, out).await?;
            }
            Self::Show { id } => {
                let request = &GetRequest { job_id: id };
                let response =
                    client.outbox(|mut api| async move { api.get(request.clone()).await });
                let job = response.await?.into_inner().job.unwrap_or_default();
                out.result(&JobDocument::from(&job), details(&job).trim_end())?;
            }
            Self::Retry { which, by } => {
                let (asked, jobs) = which.build()?;
                let filter = jobs.as_ref().and_then(|jobs| jobs.filter.clone());
                let request_id = ritmo_client::random_key();
                let request = &RetryRequest { jobs, by: by.unwrap_or_else(user), request_id };
                let response =
                    client.outbox(|mut api| async move { api.retry(request.clone()).await });
                let changed = response.await?.into_inner().changed;
                let code = report(changed, asked, ["retried", "failed, unknown or cancelled"], out);
                if let Some(filter) = filter.filter(|all| all.state() == JobState::Unspecified) {
                    warn_of_unknown(filter, client).await;
                }
                return code;
            }
            Self::Cancel(which) => {
                let (asked, jobs) = which.build()?;
                let request = &CancelRequest { jobs };
                let response =
                    client.outbox(|mut api| async move { api.cancel(request.clone()).await });
                let changed = response.await?.into_inner().changed;
                return report(changed, asked, ["cancelled", "queued, failed or unknown"], out);
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Filter {
    fn build(self) -> Result<ritmo_proto::Filter> {
        Ok(ritmo_proto::Filter {
            account: self.account.unwrap_or_default(),
            state: self.state.unwrap_or_default().into(),
            batch: self.batch.unwrap_or_default(),
            to: self.to.as_deref().map(message::recipient).transpose()?.unwrap_or_default(),
        })
    }
}

impl Which {
    /// How many jobs are named by id, and the selection.
    fn build(mut self) -> Result<(u64, Option<Selection>)> {
        self.ids.sort();
        self.ids.dedup();
        let filter = Some(self.filter.build()?).filter(|filter| *filter != Default::default());
        ensure!(
            filter.is_some() || !self.ids.is_empty(),
            "name jobs by id, or with --account, --state, --batch or --to"
        );
        Ok((self.ids.len() as u64, Some(Selection { job_ids: self.ids, filter })))
    }
}

fn user() -> String {
    let name = ["USER", "LOGNAME"].into_iter().find_map(|variable| env::var(variable).ok());
    name.unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()))
}

/// Fails if a job that was named by id stayed as it was.
fn report(changed: u64, asked: u64, [done, states]: [&str; 2], out: &Output) -> Result<ExitCode> {
    let text = format!("{} {done}.", words::count(changed, "job"));
    out.result(&Changed { changed }, text)?;
    if changed == 0 && asked == 0 {
        warn(format!("No job that can be {done} matches; `ritmo jobs list` shows what there is."));
    }
    ensure!(
        changed >= asked,
        "{} left unchanged; only a {states} job can be {done}",
        words::count(asked - changed, "job")
    );
    Ok(ExitCode::SUCCESS)
}

/// A filter with no state leaves unknown jobs alone. The retry is done, so a fault here is none.
async fn warn_of_unknown(mut filter: ritmo_proto::Filter, client: &Client) {
    filter.set_state(JobState::Unknown);
    let page_size = bounds::PAGE as u32;
    let request = &ListRequest { filter: Some(filter), page_size, ..ListRequest::default() };
    let page = client.outbox(|mut api| async move { api.list(request.clone()).await }).await;
    let page = page.map(tonic::Response::into_inner).unwrap_or_default();
    if !page.jobs.is_empty() {
        let jobs = words::count(page.jobs.len() as u64, "unknown job");
        let more = if page.next_page_token.is_empty() { "" } else { " or more" };
        warn(format!(
            "Left {jobs}{more}, which may have arrived. To retry those too, add --state unknown."
        ));
    }
}

async fn list(filter: ritmo_proto::Filter, most: u64, client: &Client, out: &Output) -> Result<()> {
    let mut request = ListRequest { filter: Some(filter), ..ListRequest::default() };
    let (mut documents, mut table) = (out.list("jobs"), Table::default());
    let mut head = Some(["ID", "STATE", "TO", "BATCH", "CODE", "TEXT"].map(String::from));
    let mut left = most;
    let more = loop {
        // One job past the limit shows whether there are more; a page token does not.
        request.page_size = left.saturating_add(1).min(bounds::PAGE as u64) as u32;
        let asked = &request;
        let page = client.outbox(|mut api| async move { api.list(asked.clone()).await });
        let mut page = page.await?.into_inner();
        let more = page.jobs.len() as u64 > left;
        page.jobs.truncate(left.min(page.jobs.len() as u64) as usize);
        left -= page.jobs.len() as u64;
        if out.json {
            documents.extend(page.jobs.iter().map(JobDocument::from))?;
        } else if !page.jobs.is_empty() {
            out.write_unwrapped(
                &table.lines(head.take().into_iter().chain(page.jobs.into_iter().map(row))),
            )?;
        }
        if more || page.next_page_token.is_empty() || out.is_closed() {
            break more;
        }
        request.page_token = page.next_page_token;
    };
    if out.json {
        documents.end(&json!({ "more": more }))?;
    } else if left == most {
        warn("No job matches.");
    } else if more {
        warn(format!("These are the first {most}. For more, add --limit N or --all."));
    }
    Ok(())
}

fn row(job: Job) -> [String; 6] {
    let state = job.state().word();
    let code = job.attempts.last().map(answer).unwrap_or_default();
    let message = job.message.unwrap_or_default();
    let content = [&message.text, &message.media_url, &message.extra_json];
    let content = content.into_iter().find(|part| !part.is_empty());
    let content = content.map(|text| words::excerpt(text, 60)).unwrap_or_default();
    [job.id, state, message.to, job.batch, code, content]
}

/// `400 invalid_recipient`.
pub fn answer(attempt: &Attempt) -> String {
    match attempt.status {
        0 => attempt.code.clone(),
        status if attempt.code == format!("http_{status}") => status.to_string(),
        status => format!("{status} {}", attempt.code).trim_end().into(),
    }
}

fn details(job: &Job) -> String {
    let message = job.message.clone().unwrap_or_default();
    let fields = [
        ("id", job.id.clone()),
        ("state", job.state().word()),
        ("account", job.account.clone()),
        ("batch", job.batch.clone()),
        ("priority", Priority::ALL[message.priority().rank()].word()),
        ("key", message.key),
        ("created", words::time(job.created_at)),
        ("updated", words::time(job.updated_at)),
        ("not before", words::time(message.not_before)),
        ("expires", words::time(message.expires_at)),
        ("to", message.to),
        ("text", message.text),
        ("media", message.media_url),
        ("extra", message.extra_json),
    ];
    let given = fields.into_iter().filter(|(_, value)| !value.is_empty());
    let mut text = Table::default().lines(given.map(|(name, value)| [name.into(), value]));
    if !job.attempts.is_empty() {
        let head = ["ATTEMPTED", "WORKER", "OUTCOME", "CODE", "MESSAGE ID", "RETRIED BY"];
        let rows = [head.map(String::from)].into_iter().chain(job.attempts.iter().map(attempt));
        text += &format!("\n{}", Table::default().lines(rows));
    }
    if job.state() == JobState::Unknown {
        let id = words::argument(&job.id);
        text +=
            &format!("\nIt may have arrived. To send it again all the same: ritmo jobs retry {id}");
    }
    text
}

fn attempt(attempt: &Attempt) -> [String; 6] {
    let outcome = match attempt.outcome() {
        Outcome::Unspecified => "under way".into(),
        outcome => words::spaced(outcome.word()),
    };
    [
        words::time(attempt.started_at),
        attempt.worker.clone(),
        outcome,
        answer(attempt),
        attempt.message_id.clone(),
        attempt.retried_by.clone(),
    ]
}
