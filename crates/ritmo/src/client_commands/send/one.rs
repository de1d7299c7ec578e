//! One message, from the command line.

use std::process::ExitCode;

use anyhow::{Result, bail};
use ritmo_client::{Client, Error};
use ritmo_core::{bounds, message};
use ritmo_proto::{EnqueueRequest, Enqueued, Job, JobState, Message, Outcome};
use serde_json::json;

use super::{Send, interruptible, progress, queue, warn_of_expiry, warn_of_no_coordinator};
use crate::client_commands::{jobs, json, output::Output, words};

pub async fn send(args: &Send, client: &Client, out: &Output) -> Result<ExitCode> {
    let given = |option: &Option<String>| option.clone().unwrap_or_default();
    let mut message = Message {
        to: ritmo_files::recipient(&given(&args.to), args.country.as_ref())?,
        text: given(&args.text),
        media_url: given(&args.media_url),
        priority: args.priority.unwrap_or_default().into(),
        key: given(&args.key),
        not_before: args.not_before,
        expires_at: args.expires_at,
        extra_json: given(&args.extra),
    };
    message::normalize(&mut message)?;
    let (account, batch) = (args.account.clone(), given(&args.batch));
    bounds::label("batch", &batch)?;
    warn_of_expiry(message.expires_at.map(|at| at.seconds));
    if args.dry_run {
        let request = EnqueueRequest { account, batch, messages: vec![message], dry_run: true };
        return dry_run(&request, client, out).await;
    }

    let Enqueued { job_id, already_there } =
        client.enqueue(account, batch, [message]).await?.pop().unwrap_or_default();
    let mut document = json!({ "job_id": job_id, "already_there": already_there });
    let id = words::argument(&job_id);
    let follow = async {
        if already_there {
            out.say(format!("Already there as {id}; nothing new was queued."))?;
        } else {
            out.say(format!("Queued {id}."))?;
        }
        if !args.wait {
            out.document(&document)?;
            progress::warn_of_obstacle(client, &args.account).await;
            return Ok(ExitCode::SUCCESS);
        }
        let job = progress::follow_job(client, &args.account, &job_id).await?;
        document["job"] = json::job(&job);
        out.document(&document)?;
        conclude(&job, out)
    };
    interruptible(follow, || format!("Sending goes on. To cancel: ritmo jobs cancel {id}")).await
}

async fn dry_run(request: &EnqueueRequest, client: &Client, out: &Output) -> Result<ExitCode> {
    let already_there = match queue::enqueue(client, request).await {
        Ok(jobs) => Some(jobs.iter().any(|job| job.already_there)),
        Err(Error::Unavailable(why)) => {
            warn_of_no_coordinator(&why);
            None
        }
        Err(error) => return Err(error.into()),
    };
    let messages = Vec::from_iter(request.messages.iter().map(json::message));
    let document = json!({ "dry_run": true, "messages": messages, "already_there": already_there });
    let verdict = match already_there {
        Some(true) => "Its key already has this job.",
        _ => "The message is sound.",
    };
    out.result(&document, format!("{verdict} Nothing was queued: this is a dry run."))?;
    Ok(ExitCode::SUCCESS)
}

fn conclude(job: &Job, out: &Output) -> Result<ExitCode> {
    let id = words::argument(&job.id);
    let answer = job.attempts.last().map(jobs::answer).unwrap_or_default();
    match job.state() {
        JobState::Sent => {}
        JobState::Failed => bail!("failed: the provider answered {answer}"),
        JobState::Unknown => bail!(
            "unknown ({answer}): it may have arrived. To send it again: ritmo jobs retry {id}"
        ),
        state => bail!("{}: it was not sent", state.word()),
    }
    let sent = job.attempts.iter().rfind(|attempt| attempt.outcome() == Outcome::Sent);
    out.say(match sent.map(|attempt| &attempt.message_id).filter(|id| !id.is_empty()) {
        Some(message_id) => format!("Sent, as the provider's {}.", words::inert(message_id)),
        None => "Sent.".into(),
    })?;
    Ok(ExitCode::SUCCESS)
}
