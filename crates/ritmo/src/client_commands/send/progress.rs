//! Follows jobs to their end, through outages, and shows how far they are.

use std::{
    convert::Infallible,
    time::{Duration, Instant},
};

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use ritmo_client::{Client, Error, Watch};
use ritmo_proto::{Counts, Job, JobState, watch_response::Update};

use crate::client_commands::{batches, output::warn, status, words};

/// The pause before an unavailable fleet is asked again.
const RETRY_AFTER: Duration = Duration::from_millis(250);
/// The time between lines of progress in a log, and between looks for an obstacle.
const INTERVAL: Duration = Duration::from_secs(5);
/// Jobs that are followed at once.
const WATCHES: usize = 32;

/// A bar in a terminal, and a line now and then anywhere else.
pub struct Progress {
    bar: ProgressBar,
    last_line: Instant,
}

impl Progress {
    pub fn new(total: u64) -> Self {
        let style = ProgressStyle::with_template("{bar:24} {pos}/{len}  {wide_msg}");
        let bar = ProgressBar::new(total)
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
            .with_finish(ProgressFinish::AndClear);
        Self { bar, last_line: Instant::now() }
    }

    pub fn show(&mut self, done: u64, state: String) {
        if self.bar.is_hidden() && self.last_line.elapsed() >= INTERVAL {
            self.last_line = Instant::now();
            warn(format!("{done}/{}  {state}", self.bar.length().unwrap_or_default()));
        }
        self.bar.set_position(done);
        self.bar.set_message(state);
    }
}

pub fn total(counts: &Counts) -> u64 {
    words::states(counts).into_iter().map(|(_, jobs)| jobs).sum()
}

/// Waits until no job of a batch is queued or sending.
pub async fn follow_batch(client: &Client, account: &str, batch: &str) -> Result<Counts> {
    let mut progress = Progress::new(0);
    let bar = progress.bar.clone();
    let mut last = Counts::default();
    let watch = follow(client.watch_batch(account, batch), |update| {
        if let Update::Counts(counts) = update {
            progress.bar.set_length(total(&counts));
            progress.show(total(&counts) - counts.queued - counts.sending, words::tally(&counts));
            last = counts;
        }
    });
    tokio::select! {
        result = watch => result?,
        never = explain_delays(client, account, batch, &bar) => match never {},
    }
    Ok(last)
}

/// Waits until a job is neither queued nor sending.
pub async fn follow_job(client: &Client, account: &str, id: &str) -> Result<Job> {
    let bar = ProgressBar::hidden();
    tokio::select! {
        job = finished(client, id.into()) => job,
        never = explain_delays(client, account, "", &bar) => match never {},
    }
}

/// Waits for each of these jobs, and counts how they ended, and the cancelled ones that opted out.
pub async fn follow_jobs(client: &Client, ids: Vec<String>) -> Result<(Counts, u64)> {
    let mut jobs = stream::iter(ids).map(|id| finished(client, id)).buffer_unordered(WATCHES);
    let (mut counts, mut opted_out) = (Counts::default(), 0);
    while let Some(job) = jobs.try_next().await? {
        opted_out += u64::from(job.opted_out && job.state() == JobState::Cancelled);
        *match job.state() {
            JobState::Sent => &mut counts.sent,
            JobState::Failed => &mut counts.failed,
            JobState::Cancelled => &mut counts.cancelled,
            JobState::Expired => &mut counts.expired,
            _ => &mut counts.unknown,
        } += 1;
    }
    Ok((counts, opted_out))
}

async fn finished(client: &Client, id: String) -> Result<Job> {
    let mut last = Job::default();
    follow(client.watch_job(id), |update| {
        if let Update::Job(job) = update {
            last = job;
        }
    })
    .await?;
    Ok(last)
}

async fn follow(mut watch: Watch, mut each: impl FnMut(Update)) -> Result<()> {
    loop {
        match watch.next().await {
            Ok(Some(update)) => each(update),
            Ok(None) => return Ok(()),
            Err(Error::Unavailable(_)) => tokio::time::sleep(RETRY_AFTER).await,
            Err(error) => return Err(error.into()),
        }
    }
}

/// Says once if the account cannot send now.
pub async fn warn_of_obstacle(client: &Client, account: &str) {
    obstacle(client, account, "").await.inspect(|obstacle| warn(obstacle));
}

/// Names each obstacle as it comes up, so that a wait is never a mystery.
async fn explain_delays(
    client: &Client,
    account: &str,
    batch: &str,
    bar: &ProgressBar,
) -> Infallible {
    let mut known = None;
    loop {
        let now = obstacle(client, account, batch).await;
        if let Some(new) = now.as_ref().filter(|_| now != known) {
            bar.suspend(|| warn(new));
        }
        known = now;
        tokio::time::sleep(INTERVAL).await;
    }
}

async fn obstacle(client: &Client, account: &str, batch: &str) -> Option<String> {
    let obstacle = match status::fetch(client, account).await {
        Ok(accounts) => {
            let waiting = accounts.first()?.waiting_batches.iter().find(|it| it.batch == batch);
            status::obstacle(accounts.first()?)
                .or(waiting.map(|it| batches::describe(account, it)))?
        }
        Err(error) => words::inert(&error.to_string()),
    };
    Some(format!("{}: {obstacle}", words::inert(account)))
}
