//! A file of messages: check it whole, say what will happen, queue it, and perhaps wait.

use std::{cell::Cell, fs::File, io, path::Path, process::ExitCode, time::Duration};

use anyhow::{Context, Result, ensure};
use ritmo_client::{Client, Error};
use ritmo_core::bounds;
use ritmo_files::{Checked, Options, Row, Summary};
use ritmo_proto::AccountStatus;
use serde_json::{Value, json};

use super::{
    Send, after, faults, interruptible,
    progress::{self, Progress},
    queue::{Queue, Tally},
    warn_of_no_coordinator,
};
use crate::client_commands::{
    json,
    output::{Output, warn},
    status, words,
};

pub async fn send(args: &Send, path: &Path, client: &Client, out: &Output) -> Result<ExitCode> {
    let name = || path.display().to_string();
    let (file, default_batch) = open(path).with_context(name)?;
    let batch = args.batch.clone().unwrap_or(default_batch);
    bounds::name("--batch", &batch)?;
    let mut checked = match ritmo_files::check(file, &options(args, path, &batch)) {
        Err(ritmo_files::Error::Rows(found)) => return faults::refuse(&found, out),
        result => result.with_context(name)?,
    };
    remark_on(&checked.summary);

    let queue = Queue { client, account: &args.account, batch: &batch };
    let status = match status::fetch(client, &args.account).await {
        Err(Error::Unavailable(why)) if args.dry_run => {
            warn_of_no_coordinator(&why);
            None
        }
        result => result?.pop(),
    };
    // A new batch whose keys are all Ritmo's own can meet no stored job.
    let mut stored = Tally::default();
    if status.is_some() && (checked.summary.own_keys > 0 || queue.has_jobs().await?) {
        stored = queue.rehearse(&mut checked).await?;
    }
    if stored.conflicts.count > 0 {
        return faults::refuse(&stored.conflicts, out);
    }

    let count = checked.summary.messages;
    let new = count - stored.already_there;
    let seconds = status.as_ref().map(|status| expected_seconds(&checked.summary, new, status));
    out.say(forecast(&queue, count, new, seconds))?;
    if let Some(obstacle) = status.as_ref().and_then(status::obstacle) {
        warn(format!("{}: {obstacle}", words::inert(&args.account)));
    }
    let mut document = json!({
        "account": args.account,
        "batch": batch,
        "count": count,
        "expected_seconds": seconds,
    });
    if args.dry_run {
        document["dry_run"] = json!(true);
        document["already_there"] = json!(status.map(|_| stored.already_there));
        return show(&mut checked, &document, out);
    }

    let done = Cell::new(0);
    let work = deliver(&queue, &mut checked, &done, args.wait, document, out);
    interruptible(work, || farewell(&queue, done.get(), count)).await
}

/// The file, and the name of its batch. That leaves out the extension, which changes when a sheet
/// is saved in another form.
fn open(path: &Path) -> io::Result<(File, String)> {
    let pipe = |copy| (copy, "stdin".to_owned());
    if path == Path::new("-") {
        return ritmo_files::seekable(io::stdin()).map(pipe);
    }
    let file = File::open(path)?;
    if !file.metadata()?.is_file() {
        return ritmo_files::seekable(file).map(pipe);
    }
    Ok((file, path.file_stem().unwrap_or_default().to_string_lossy().into()))
}

fn options(args: &Send, path: &Path, batch: &str) -> Options {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    Options {
        batch: batch.into(),
        to_column: args.to_column.clone(),
        text_column: args.text_column.clone(),
        country: args.country.clone(),
        encoding: args.encoding,
        json_lines: extension == "jsonl" || extension == "ndjson",
        priority: args.priority,
        not_before: args.not_before,
        expires_at: args.expires_at,
    }
}

/// What is no fault, but may not be what was meant.
fn remark_on(summary: &Summary) {
    if !summary.encoding.starts_with("UTF") {
        warn(format!("Read as {}.", summary.encoding));
    }
    if !summary.ignored_headings.is_empty() {
        let headings = summary.ignored_headings.iter().map(|name| words::excerpt(name, 40));
        warn(format!("Ignored columns: {}.", words::inert(&Vec::from_iter(headings).join(", "))));
    }
    if summary.repeats > 0 {
        let rows = words::count(summary.repeats, "row");
        warn(format!("{rows} the same as an earlier one: each is a message of its own."));
    }
    if summary.merged > 0 {
        let rows = words::count(summary.merged, "row");
        warn(format!("{rows} the same as an earlier one, key and all: left out."));
    }
}

/// Batches take turns, so the whole backlog may be ahead of this one's last message.
fn expected_seconds(summary: &Summary, new: u64, status: &AccountStatus) -> f64 {
    let bulk = new as f64 * summary.bulk as f64 / summary.messages as f64;
    let own = (new as f64 * status.seconds_per_message).max(bulk * status.bulk_gap_seconds);
    let backlog = status.counts.unwrap_or_default().queued + new;
    // A limit such as 1000/1d adds a whole window each time the backlog fills it.
    let windows = status.budget.iter().flat_map(|budget| &budget.limits).map(|limit| {
        (backlog.saturating_sub(1) / u64::from(limit.requests.max(1))) as f64 * limit.window_seconds
    });
    let now = jiff::Timestamp::now().as_second();
    let until = |start: i64| (start - now).max(0) as f64;
    let scheduled = (until(summary.first_start) + own).max(until(summary.last_start));
    windows.fold(scheduled.max(status.drain_seconds + own), f64::max)
}

fn forecast(queue: &Queue, count: u64, new: u64, seconds: Option<f64>) -> String {
    let (account, batch) = (words::inert(queue.account), words::argument(queue.batch));
    let mut text = format!("{} for {account}, in batch {batch}", words::count(count, "message"));
    if new < count {
        text += &format!("; {new} new");
    }
    if let Some(seconds) = seconds.filter(|_| new > 0) {
        let end = words::time(Duration::try_from_secs_f64(seconds).ok().and_then(after));
        text += &format!(".\nExpected to finish in {}, at {end}", words::duration(seconds));
    }
    text + "."
}

/// A dry run's result. As JSON, that is every message as it would be queued.
fn show(checked: &mut Checked, document: &Value, out: &Output) -> Result<ExitCode> {
    let mut chunks = checked.chunks()?;
    let mut rows = chunks.read()?;
    if out.json {
        let mut list = out.list("messages");
        while !rows.is_empty() && !out.is_closed() {
            list.extend(rows.iter().map(|row| json::message(&row.message)))?;
            rows = chunks.read()?;
        }
        list.end(document)?;
    } else {
        let sample = rows.into_iter().take(3).map(|Row { number, message }| {
            [format!("  row {number}"), message.to, words::excerpt(&message.text, 50)]
        });
        out.write(&words::Table::default().lines(sample))?;
        out.say("Every row is sound. Nothing was queued: this is a dry run.")?;
    }
    Ok(ExitCode::SUCCESS)
}

async fn deliver(
    queue: &Queue<'_>,
    checked: &mut Checked,
    done: &Cell<u64>,
    wait: bool,
    mut document: Value,
    out: &Output,
) -> Result<ExitCode> {
    let count = checked.summary.messages;
    let mut progress = Progress::new(count);
    let tally = queue.store(checked, |rows| {
        done.set(rows);
        progress.show(rows, "queueing".into());
    });
    let tally = tally.await.with_context(|| {
        format!("stopped after {} of {count}; run it again to queue only the rest", done.get())
    })?;
    drop(progress);
    let Tally { queued, already_there, .. } = tally;
    document["queued"] = json!(queued);
    document["already_there"] = json!(already_there);
    out.say(match (queued, already_there) {
        (_, 0) => format!("Queued {queued}."),
        (0, _) if checked.summary.own_keys == 0 => {
            format!("Queued 0; {already_there} already there. A new --batch name sends them anew.")
        }
        _ => format!("Queued {queued}; {already_there} already there."),
    })?;
    // Someone else took a key between the rehearsal and now.
    faults::print(&tally.conflicts);
    ensure!(tally.conflicts.count == 0, "the rows above were not queued");
    if !wait {
        out.document(&document)?;
        return Ok(ExitCode::SUCCESS);
    }

    let mut counts = progress::follow_batch(queue).await?;
    // The batch may hold jobs that are not this file's, and its own keys may be in another batch.
    if progress::total(&counts) != count || (checked.summary.own_keys > 0 && already_there > 0) {
        counts = progress::follow_jobs(queue.client, queue.job_ids(checked).await?).await?;
    }
    document["counts"] = json::counts(&counts);
    out.result(&document, format!("Finished: {}.", words::tally(&counts)))?;
    ensure!(
        counts.sent == count,
        "{} of {count} not sent; see: ritmo jobs list {} --state {}",
        count - counts.sent,
        queue.options(),
        words::states(&counts)[1..].iter().find(|(_, jobs)| *jobs > 0).map_or("sent", |s| s.0)
    );
    Ok(ExitCode::SUCCESS)
}

fn farewell(queue: &Queue, done: u64, count: u64) -> String {
    let cancel = format!("Sending goes on. To cancel: ritmo jobs cancel {}", queue.options());
    if done == count {
        return cancel;
    }
    format!("Stopped after {done} of {count}; run it again to queue only the rest.\n{cancel}")
}
