//! `ritmo status`: how each account is doing, and why its messages are late.

mod traffic;

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
    time::{Duration, SystemTime},
};

use anyhow::Result;
use ritmo_api::documents::status::StatusDocument;
use ritmo_client::{Client, Error};
use ritmo_proto::{AccountStatus, AccountTotals, Cause, StatusRequest, StatusResponse};
use serde_json::json;

use super::{
    batches,
    output::Output,
    words::{self, Table},
};

const SCREENFUL: u32 = 20;
const REFRESH: Duration = Duration::from_secs(1);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[J";

#[derive(clap::Args)]
pub struct Status {
    /// Only this account
    #[arg(long, short)]
    account: Option<String>,
    /// Show the most throttled and the busiest budgets of the fleet, the proxy's too
    #[arg(long, conflicts_with_all = ["account", "all"])]
    budgets: bool,
    /// The most to list, those with a problem first [default: 20; with --json, every account]
    #[arg(long, short = 'n', conflicts_with = "account", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
    /// List every account
    #[arg(long, conflicts_with_all = ["account", "limit"])]
    all: bool,
    /// Refresh every second; with --json, print one document a line
    #[arg(long, short)]
    watch: bool,
}

impl Status {
    pub async fn run(self, client: &Client, out: &Output) -> Result<ExitCode> {
        let usual = if self.all || out.json { u32::MAX } else { SCREENFUL };
        let (account, limit) = (self.account.unwrap_or_default(), self.limit.unwrap_or(usual));
        let request = StatusRequest { account, limit, budgets: self.budgets, ..Default::default() };
        loop {
            let (document, mut text) = match ask(client, &request).await {
                Ok(status) => {
                    let text = if self.budgets {
                        traffic::table(&status.budgets)
                    } else {
                        overview(&status)
                    };
                    (json!(StatusDocument::from(&status)), text)
                }
                // An outage is what someone who watches wants to see the end of.
                Err(Error::Unavailable(why)) if self.watch => {
                    (json!({ "error": why }), words::inert(&why))
                }
                Err(error) => return Err(error.into()),
            };
            if self.watch {
                let clear = if io::stdout().is_terminal() { CLEAR_SCREEN } else { "" };
                text = format!("{clear}{}\n{text}\n", words::time(Some(SystemTime::now().into())));
            }
            out.result(&document, text)?;
            if !self.watch || out.is_closed() {
                return Ok(ExitCode::SUCCESS);
            }
            tokio::time::sleep(REFRESH).await;
        }
    }
}

/// The status of one account.
pub async fn fetch(client: &Client, account: &str) -> Result<Vec<AccountStatus>, Error> {
    let request = StatusRequest { account: account.into(), ..StatusRequest::default() };
    Ok(ask(client, &request).await?.accounts)
}

async fn ask(client: &Client, request: &StatusRequest) -> Result<StatusResponse, Error> {
    let response = client.admin(|mut admin| async move { admin.status(request.clone()).await });
    Ok(response.await?.into_inner())
}

/// What stops an account from sending at all, and the way out.
pub fn obstacle(status: &AccountStatus) -> Option<String> {
    let resume = format!("ritmo resume {}", words::argument(&status.account));
    if status.cause() == Cause::Held {
        Some(format!(
            "held: Redis has gone back in time, so some queued jobs may have been sent, and newer \
             ones lost. Cancel those that have gone out, and then: {resume}"
        ))
    } else if status.budget.as_ref().is_some_and(|budget| budget.paused) {
        Some(format!("paused by an operator; to go on: {resume}"))
    } else if !status.halt_reason.is_empty() {
        let reason = words::inert(&status.halt_reason);
        Some(format!("halted: {reason}. Ritmo keeps trying by itself; to try now: {resume}"))
    } else if matches!(status.cause(), Cause::Redis | Cause::NoWorker)
        && !status.problems.is_empty()
    {
        Some(words::inert(&status.problems.join("; ")))
    } else if status.cause() == Cause::NoWorker {
        Some("no worker serves it; start `ritmo worker` with the account in its config, or with the sealing key if it is stored".into())
    } else {
        None
    }
}

fn overview(StatusResponse { accounts, totals, .. }: &StatusResponse) -> String {
    if accounts.is_empty() {
        return "No accounts. Add one with `ritmo accounts add` to send through the outbox.\n\
                To see the proxy's traffic: ritmo status --budgets"
            .into();
    }
    let head = ["ACCOUNT", "RATE", "LIMIT", "QUEUED", "OLDEST", "DRAIN", "SENT", "CAUSE"];
    let rows = [head.map(String::from)].into_iter().chain(accounts.iter().map(row));
    let mut text = Table::default().lines(rows);
    for status in accounts {
        for remark in remarks(status) {
            text += &format!("\n{}: {remark}", words::inert(&status.account));
        }
    }
    let unlisted = totals.and_then(|totals| unlisted(totals, accounts.len() as u32));
    [text.trim_end().into()].into_iter().chain(unlisted).collect::<Vec<_>>().join("\n\n")
}

/// Sums up the accounts that the list has no room for.
fn unlisted(totals: AccountTotals, mut listed: u32) -> Option<String> {
    let kinds =
        [(totals.with_a_problem, "with a problem"), (totals.busy, "busy"), (totals.idle, "idle")];
    let left = kinds.into_iter().filter_map(|(all, kind)| {
        let left = all.saturating_sub(listed);
        listed = listed.saturating_sub(all);
        (left > 0).then(|| format!("{left} {kind}"))
    });
    let left = Vec::from_iter(left).join(", ");
    (!left.is_empty()).then(|| format!("Not listed: {left}. For more, add --limit N or --all."))
}

fn row(status: &AccountStatus) -> [String; 8] {
    let counts = status.counts.unwrap_or_default();
    let is_waiting =
        matches!(status.cause(), Cause::Throttled | Cause::Unanswered | Cause::WorkersFull);
    let stands_still = is_waiting && status.sent_per_second == 0.0;
    let when = |known: bool, text: String| if known { text } else { "-".into() };
    [
        status.account.clone(),
        format!("{:.1}/s", status.sent_per_second),
        status.budget.as_ref().map(words::limits).unwrap_or_default(),
        when(status.counts.is_some(), counts.queued.to_string()),
        when(status.oldest_wait_seconds > 0.0, words::duration(status.oldest_wait_seconds)),
        when(
            counts.queued > 0 && obstacle(status).is_none() && !stands_still,
            words::duration(status.drain_seconds),
        ),
        when(status.counts.is_some(), counts.sent.to_string()),
        when(status.cause() != Cause::Unspecified, words::spaced(status.cause().word())),
    ]
}

fn remarks(status: &AccountStatus) -> Vec<String> {
    let mut remarks = Vec::from_iter(obstacle(status));
    let told = remarks.concat();
    let problems = status.problems.iter().map(|problem| words::inert(problem));
    remarks.extend(problems.filter(|problem| !told.contains(problem)));
    remarks.extend(status.waiting_batches.iter().map(|it| batches::describe(&status.account, it)));
    let budget = status.budget.clone().unwrap_or_default();
    if budget.throttled_seconds > 0.0 {
        let left = words::duration(budget.throttled_seconds);
        remarks.push(format!("the provider asked for a wait; {left} of it is left"));
    }
    for limit in budget.limits.iter().filter(|limit| limit.yielded > 0) {
        let (yielded, limit) = (limit.yielded, words::limit(limit));
        remarks
            .push(format!("leaving {yielded} of {limit} free, for another program or after 429s"));
    }
    match status.cause() {
        Cause::Budget => remarks.push("its limit is in full use; urgent messages go first".into()),
        Cause::Scheduled if !status.waiting_batches.is_empty() => {}
        Cause::Scheduled if status.bulk_gap_seconds > 0.0 => {
            let gap = words::duration(status.bulk_gap_seconds);
            remarks.push(format!("waiting for bulk_gap (about {gap}), not_before or a backoff"));
        }
        Cause::Scheduled => remarks.push("waiting for not_before or a backoff".into()),
        Cause::Redis if status.problems.is_empty() => {
            remarks.push("Redis or the coordinators cannot keep up with its limit".into());
        }
        Cause::WorkersFull => {
            remarks.push("its workers are full; add one, or raise worker.capacity".into());
        }
        Cause::Unanswered => {
            remarks.push("the provider has yet to answer its earlier sends".into())
        }
        _ => {}
    }
    let counts = status.counts.unwrap_or_default();
    let account = words::option("account", &status.account);
    for (state, jobs) in [("failed", counts.failed), ("unknown", counts.unknown)] {
        if jobs > 0 {
            let jobs = words::count(jobs, &format!("{state} job"));
            remarks.push(format!("{jobs} to look at: ritmo jobs list {account} --state {state}"));
        }
    }
    remarks
}
