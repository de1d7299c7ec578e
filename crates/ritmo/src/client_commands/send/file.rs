//! A file of messages: check it whole, say what will happen, queue it, and perhaps wait.

use std::{cell::Cell, path::Path, process::ExitCode};

use anyhow::{Context, Result, anyhow, bail, ensure};
use ritmo_api::documents::{
    campaigns::CampaignDocument, jobs::CountsDocument, messages::MessageDocument,
};
use ritmo_campaign::{Campaign, CampaignError, Plan, Queued, Wishes};
use ritmo_client::{Client, Error};
use ritmo_files::Options;
use ritmo_proto::Counts;
use serde_json::json;

use super::{
    Send, forecast, interruptible,
    progress::{self, Progress},
    warn_of_expiry, warn_of_no_coordinator,
};
use crate::client_commands::{files, output::Output, words};

pub async fn send(args: &Send, path: &Path, client: &Client, out: &Output) -> Result<ExitCode> {
    let (reading, (file, file_name)) = (options(args)?, files::open(path)?);
    let (account, batch, hours) = (args.account.clone(), args.batch.clone(), args.hours.clone());
    let wishes = Wishes { account, file_name, batch, hours, again: args.again, reading };
    let refuse = |error| files::refuse(error, path, "queued", out);
    let mut campaign = Campaign::read(client, file, wishes).await.map_err(refuse)?;
    let summary = campaign.summary();
    forecast::remark_on(summary);
    // Only a text that stands in the file as it will be sent needs no showing.
    if args.dry_run || args.text.is_some() || summary.has_placeholders || summary.sheet.is_some() {
        forecast::preview(summary, out)?;
    }
    let plan = match campaign.plan().await {
        Err(CampaignError::Client(Error::Unavailable(why))) if args.dry_run => {
            warn_of_no_coordinator(&why);
            None
        }
        result => Some(result.map_err(refuse)?),
    };
    files::tell_what_is_left_out(campaign.summary());
    out.say(forecast::forecast(&campaign, plan.as_ref()))?;
    plan.iter().for_each(|plan| forecast::warn_of(&campaign, plan));
    warn_of_expiry(campaign.summary().first_end);
    let Some(plan) = plan.as_ref().filter(|_| !args.dry_run) else {
        return show(&mut campaign, plan.as_ref(), out);
    };

    let (done, count, batch) =
        (Cell::new(0), plan.new + plan.already_there, batch_options(&campaign));
    let work = deliver(client, &mut campaign, plan, &done, args.wait, out);
    interruptible(work, || farewell(&batch, done.get(), count)).await
}

fn options(args: &Send) -> Result<Options> {
    let text = args.text.as_deref().map(str::parse).transpose();
    Ok(Options {
        to_column: args.to_column.clone(),
        text_column: args.text_column.clone(),
        text: text.map_err(|problem| anyhow!("--text {problem}"))?,
        media_url: args.media_url.clone(),
        skip_invalid: args.skip_invalid,
        sheet: args.sheet.clone(),
        locale: args.locale,
        zone: args.tz.clone(),
        country: args.country.clone(),
        encoding: args.encoding,
        priority: args.priority,
        not_before: args.not_before,
        expires_at: args.expires_at,
        ..Options::default()
    })
}

/// The options of `ritmo jobs` that pick the batch.
fn batch_options(campaign: &Campaign) -> String {
    format!(
        "{} {}",
        words::option("account", &campaign.account),
        words::option("batch", &campaign.batch)
    )
}

/// A dry run's result. As JSON, that is every message as it would be queued.
fn show(campaign: &mut Campaign, plan: Option<&Plan>, out: &Output) -> Result<ExitCode> {
    if !out.json {
        let verdict =
            if campaign.summary().skipped.count == 0 { "Every row is sound. " } else { "" };
        out.say(format!("{verdict}Nothing was queued: this is a dry run."))?;
        return Ok(ExitCode::SUCCESS);
    }
    let (mut chunks, mut list) = (campaign.file.rows.chunks()?, out.list("messages"));
    let mut rows = chunks.read()?;
    while !rows.is_empty() && !out.is_closed() {
        list.extend(rows.iter().map(|row| MessageDocument::from(&row.message)))?;
        rows = chunks.read()?;
    }
    list.end(&json!(CampaignDocument::new(campaign, plan, None)))?;
    Ok(ExitCode::SUCCESS)
}

async fn deliver(
    client: &Client,
    campaign: &mut Campaign,
    plan: &Plan,
    done: &Cell<u64>,
    wait: bool,
    out: &Output,
) -> Result<ExitCode> {
    let (count, own_keys) = (plan.new + plan.already_there, campaign.summary().own_keys);
    let mut progress = Progress::new(count);
    let stored = campaign.queue(|rows| {
        done.set(rows);
        progress.show(rows, "queueing".into());
    });
    let stored = stored.await.with_context(|| {
        format!("stopped with at least {} of {count} queued; run it again for the rest", done.get())
    })?;
    drop(progress);
    let Queued { queued, already_there, conflicts } = &stored;
    out.say(match (queued, already_there) {
        (_, 0) => format!("Queued {queued}."),
        (0, _) if own_keys == 0 => {
            format!("Queued 0; {already_there} already there. A new --batch name sends them anew.")
        }
        _ => format!("Queued {queued}; {already_there} already there."),
    })?;
    files::print_faults(conflicts);
    ensure!(conflicts.count == 0, "the rows above were not queued");
    let mut document = json!(CampaignDocument::new(campaign, Some(plan), Some(&stored)));
    if !wait {
        out.document(&document)?;
        return Ok(ExitCode::SUCCESS);
    }

    let mut counts = progress::follow_batch(client, &campaign.account, &campaign.batch).await?;
    // The batch may hold jobs that are not this file's, and its own keys may be in another batch.
    let is_the_file = progress::total(&counts) == count && (own_keys == 0 || *already_there == 0);
    let mut opted_out = 0;
    // Only a job itself tells why it was cancelled.
    if !is_the_file || counts.cancelled > 0 {
        (counts, opted_out) = progress::follow_jobs(client, campaign.job_ids().await?).await?;
    }
    document["counts"] = json!(CountsDocument::from(&counts));
    document["opted_out"] = json!(opted_out);
    // To leave out someone who has opted out is what was asked for, and no failure.
    counts.cancelled -= opted_out;
    let spared = if opted_out > 0 { format!(", {opted_out} opted out") } else { String::new() };
    out.result(&document, format!("Finished: {}{spared}.", words::tally(&counts)))?;
    conclude(&batch_options(campaign), &counts, count.saturating_sub(opted_out))
}

fn conclude(batch: &str, counts: &Counts, count: u64) -> Result<ExitCode> {
    let kept = progress::total(counts);
    let unsent =
        words::states(counts).into_iter().find(|(state, jobs)| *state != "sent" && *jobs > 0);
    if let Some((state, _)) = unsent {
        let unsent = kept - counts.sent;
        bail!("{unsent} of {count} not sent; see: ritmo jobs list {batch} --state {state}");
    }
    ensure!(
        kept >= count,
        "{} of {count} ended too long ago to say how (outbox.retention)",
        count - kept
    );
    Ok(ExitCode::SUCCESS)
}

fn farewell(batch: &str, done: u64, count: u64) -> String {
    let cancel = format!("Sending goes on. To cancel: ritmo jobs cancel {batch}");
    if done == count {
        return cancel;
    }
    format!("Stopped with at least {done} of {count} queued; run it again for the rest.\n{cancel}")
}
