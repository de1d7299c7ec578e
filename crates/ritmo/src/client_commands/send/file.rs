//! A file of messages: check it whole, say what will happen, queue it, and perhaps wait.

use std::{cell::Cell, fs::File, io, path::Path, process::ExitCode};

use anyhow::{Context, Result, bail, ensure};
use ritmo_api::documents::{jobs::CountsDocument, messages::MessageDocument};
use ritmo_client::{Client, Error};
use ritmo_core::bounds;
use ritmo_files::{Checked, Options, Row};
use ritmo_proto::Counts;
use serde_json::{Value, json};

use super::{
    Send, faults,
    forecast::{expected_seconds, forecast, remark_on},
    interruptible,
    progress::{self, Progress},
    queue::{Queue, Tally},
    warn_of_expiry, warn_of_no_coordinator,
};
use crate::client_commands::{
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
    warn_of_expiry(checked.summary.first_end);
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

/// A dry run's result. As JSON, that is every message as it would be queued.
fn show(checked: &mut Checked, document: &Value, out: &Output) -> Result<ExitCode> {
    let mut chunks = checked.chunks()?;
    let mut rows = chunks.read()?;
    if out.json {
        let mut list = out.list("messages");
        while !rows.is_empty() && !out.is_closed() {
            list.extend(rows.iter().map(|row| MessageDocument::from(&row.message)))?;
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
        format!("stopped with at least {} of {count} queued; run it again for the rest", done.get())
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
    document["counts"] = json!(CountsDocument::from(&counts));
    out.result(&document, format!("Finished: {}.", words::tally(&counts)))?;
    conclude(queue, &counts, count)
}

fn conclude(queue: &Queue, counts: &Counts, count: u64) -> Result<ExitCode> {
    let kept = progress::total(counts);
    let unsent =
        words::states(counts).into_iter().find(|(state, jobs)| *state != "sent" && *jobs > 0);
    if let Some((state, _)) = unsent {
        let (unsent, options) = (kept - counts.sent, queue.options());
        bail!("{unsent} of {count} not sent; see: ritmo jobs list {options} --state {state}");
    }
    ensure!(
        kept == count,
        "{} of {count} ended too long ago to say how (outbox.retention)",
        count - kept
    );
    Ok(ExitCode::SUCCESS)
}

fn farewell(queue: &Queue, done: u64, count: u64) -> String {
    let cancel = format!("Sending goes on. To cancel: ritmo jobs cancel {}", queue.options());
    if done == count {
        return cancel;
    }
    format!("Stopped with at least {done} of {count} queued; run it again for the rest.\n{cancel}")
}
