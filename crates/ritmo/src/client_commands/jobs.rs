//! `ritmo jobs list`, `show`, `retry`, `cancel` and `resolve`.

mod filter;
mod view;

use std::{env, process::ExitCode};

use anyhow::{Result, ensure};
use ritmo_api::documents::jobs::{Changed, JobDocument};
use ritmo_client::Client;
use ritmo_core::bounds;
use ritmo_proto::{CancelRequest, GetRequest, JobState, ListRequest, ResolveRequest, RetryRequest};
use serde_json::json;

pub use self::view::answer;
use self::{
    filter::{Filter, Which},
    view::{HEAD, details, row},
};
use super::{
    output::{Output, warn},
    words::{self, Table},
};

#[derive(clap::Subcommand)]
pub enum Jobs {
    /// List jobs, newest first
    List {
        #[command(flatten)]
        filter: Filter,
        /// The most jobs to list
        #[arg(long, short = 'n', default_value_t = 50, value_parser = clap::value_parser!(u64).range(1..))]
        limit: u64,
        /// List every job that matches
        #[arg(long, conflicts_with = "limit")]
        all: bool,
        /// List by account, and then oldest first
        #[arg(long)]
        oldest_first: bool,
    },
    /// Show one job with its attempts
    Show { id: String },
    /// Queue failed jobs again, or unknown, cancelled and expired ones by id or --state. An unknown job may
    /// have arrived already
    Retry {
        #[command(flatten)]
        which: Which,
        /// Who asks, kept with the next attempt [default: your user name]
        #[arg(long, value_name = "NAME")]
        by: Option<String>,
        /// A new expiry: 2027-03-04T09:00-03:00, or 2h from now [default for an expired job: none]
        #[arg(long, value_name = "TIME", value_parser = super::send::time)]
        expires_at: Option<prost_types::Timestamp>,
    },
    /// Cancel queued jobs, or failed and unknown ones by id or --state
    Cancel(Which),
    /// Write a batch's own rows and columns, with what became of each row, as .xlsx or CSV
    Export(super::export::Export),
    /// Record whether unknown jobs were sent. It sends nothing
    Resolve {
        #[command(flatten)]
        which: Which,
        /// They went out, and become `sent`
        #[arg(long, required_unless_present = "not_sent", conflicts_with = "not_sent")]
        sent: bool,
        /// They did not, and become `failed`
        #[arg(long)]
        not_sent: bool,
        /// Who says so, kept with the jobs [default: your user name]
        #[arg(long, value_name = "NAME")]
        by: Option<String>,
    },
}

impl Jobs {
    pub async fn run(self, client: &Client, out: &Output) -> Result<ExitCode> {
        match self {
            Self::List { filter, limit, all, oldest_first } => {
                let (filter, newest_first) = (Some(filter.build()?), !oldest_first);
                let request = ListRequest { filter, newest_first, ..ListRequest::default() };
                list(request, if all { u64::MAX } else { limit }, client, out).await?;
            }
            Self::Show { id } => {
                let request = &GetRequest { job_id: id };
                let response =
                    client.outbox(|mut api| async move { api.get(request.clone()).await });
                let job = response.await?.into_inner().job.unwrap_or_default();
                out.result(&JobDocument::from(&job), details(&job).trim_end())?;
            }
            Self::Retry { which, by, expires_at } => {
                let (asked, jobs) = which.build()?;
                let filter = jobs.as_ref().and_then(|jobs| jobs.filter.clone());
                let request_id = ritmo_client::random_key();
                let request =
                    &RetryRequest { jobs, by: by.unwrap_or_else(user), request_id, expires_at };
                let response =
                    client.outbox(|mut api| async move { api.retry(request.clone()).await });
                let changed = response.await?.into_inner().changed;
                let code = report(
                    changed,
                    asked,
                    ["retried", "failed, unknown, cancelled or expired"],
                    out,
                );
                if let Some(filter) = filter.filter(|all| all.state() == JobState::Unspecified) {
                    warn_of_unknown(filter, client).await;
                }
                return code;
            }
            Self::Export(export) => return export.run(client, out).await,
            Self::Cancel(which) => {
                let (asked, jobs) = which.build()?;
                let request = &CancelRequest { jobs };
                let response =
                    client.outbox(|mut api| async move { api.cancel(request.clone()).await });
                let changed = response.await?.into_inner().changed;
                return report(changed, asked, ["cancelled", "queued, failed or unknown"], out);
            }
            Self::Resolve { which, not_sent, by, .. } => {
                let (asked, jobs) = which.build()?;
                let state = if not_sent { JobState::Failed } else { JobState::Sent }.into();
                let request = &ResolveRequest { jobs, state, by: by.unwrap_or_else(user) };
                let response =
                    client.outbox(|mut api| async move { api.resolve(request.clone()).await });
                let changed = response.await?.into_inner().changed;
                return report(changed, asked, ["resolved", "unknown"], out);
            }
        }
        Ok(ExitCode::SUCCESS)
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
        "{} left unchanged; only {states} jobs can be {done}",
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

async fn list(mut request: ListRequest, most: u64, client: &Client, out: &Output) -> Result<()> {
    let (mut documents, mut table) = (out.list("jobs"), Table::default());
    let mut head = Some(HEAD.map(String::from));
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
