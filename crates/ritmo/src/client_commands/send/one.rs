//! One message, from the command line.

use std::{cell::Cell, error::Error as _, iter::successors, process::ExitCode};

use anyhow::{Result, bail};
use ritmo_api::documents::messages::{EnqueuedDocument, MessageDocument};
use ritmo_client::{Client, Error};
use ritmo_core::{bounds, message};
use ritmo_proto::{EnqueueRequest, Enqueued, Job, JobState, Message, Outcome};
use serde_json::json;
use tonic::{ConnectError, Status};

use super::{Send, interruptible, progress, warn_of_expiry, warn_of_no_coordinator};
use crate::client_commands::{jobs, output::Output, words};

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
    if message.key.is_empty() && !args.dry_run {
        message.key = ritmo_client::random_key();
    }
    let key = words::option("key", &message.key);
    let (messages, dry_run) = (vec![message], args.dry_run);
    let request = EnqueueRequest { account, batch, messages, dry_run, fingerprints: Vec::new() };
    if args.dry_run {
        return rehearse(&request, client, out).await;
    }

    let Enqueued { job_id, already_there } = enqueue(&request, &key, client).await?;
    let mut document = EnqueuedDocument { job_id: job_id.clone(), already_there, job: None };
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
        document.job = Some((&job).into());
        out.document(&document)?;
        conclude(&job, out)
    };
    interruptible(follow, || format!("Sending goes on. To cancel: ritmo jobs cancel {id}")).await
}

/// An answer can be lost after the write, and then only the same key keeps a repeat from doubling.
async fn enqueue(request: &EnqueueRequest, key_option: &str, client: &Client) -> Result<Enqueued> {
    let may_have_arrived = &Cell::new(false);
    let response = client.outbox(|mut outbox| async move {
        outbox.enqueue(request.clone()).await.inspect_err(|status| {
            may_have_arrived.set(may_have_arrived.get() || !never_connected(status));
        })
    });
    match response.await {
        Ok(response) => Ok(response.into_inner().jobs.pop().unwrap_or_default()),
        Err(Error::Unavailable(why)) if may_have_arrived.get() => bail!(
            "{why}. The message may be queued all the same. \
             To send it only once, repeat the command with {key_option}"
        ),
        Err(error) => Err(error.into()),
    }
}

fn never_connected(status: &Status) -> bool {
    successors(status.source(), |error| (*error).source()).any(|error| error.is::<ConnectError>())
}

async fn rehearse(request: &EnqueueRequest, client: &Client, out: &Output) -> Result<ExitCode> {
    let response = client.outbox(|mut outbox| async move { outbox.enqueue(request.clone()).await });
    let already_there = match response.await {
        Ok(response) => Some(response.get_ref().jobs.iter().any(|job| job.already_there)),
        Err(Error::Unavailable(why)) => {
            warn_of_no_coordinator(&why);
            None
        }
        Err(error) => return Err(error.into()),
    };
    let messages = Vec::from_iter(request.messages.iter().map(MessageDocument::from));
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
        _ if job.opted_out => bail!("cancelled: the recipient has opted out"),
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

#[cfg(test)]
mod tests {
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::{TcpListener, TcpSocket, TcpStream},
    };
    use tonic::transport::{Server, server::TcpIncoming};

    use super::*;

    const ACCOUNT: &str = "the-account";

    async fn failure(address: std::net::SocketAddr) -> String {
        let client = Client::new([format!("http://{address}")]).unwrap();
        let request = EnqueueRequest { account: ACCOUNT.into(), ..EnqueueRequest::default() };
        enqueue(&request, "--key k", &client).await.unwrap_err().to_string()
    }

    /// Lets health checks through, and cuts the connection once the enqueue has begun.
    async fn relay_until_the_call(mut caller: TcpStream, coordinator: std::net::SocketAddr) {
        let mut coordinator = TcpStream::connect(coordinator).await.unwrap();
        let ((mut asks, mut to_caller), (mut answers, mut onward)) =
            (caller.split(), coordinator.split());
        let forward = async {
            let mut bytes = [0; 4096];
            while let Ok(count @ 1..) = asks.read(&mut bytes).await
                && !String::from_utf8_lossy(&bytes[..count]).contains(ACCOUNT)
            {
                onward.write_all(&bytes[..count]).await.unwrap();
            }
        };
        tokio::select! {
            () = forward => {}
            _ = tokio::io::copy(&mut answers, &mut to_caller) => {}
        }
    }

    #[tokio::test]
    async fn a_call_that_loses_its_answer_gives_the_key_to_repeat_it_with() {
        let healthy = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
        let coordinator = healthy.local_addr().unwrap();
        let (_, health) = tonic_health::server::health_reporter();
        tokio::spawn(Server::builder().serve_with_incoming(health, healthy));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(async move {
            while let Ok((caller, _)) = listener.accept().await {
                tokio::spawn(relay_until_the_call(caller, coordinator));
            }
        });
        let error = failure(address).await;
        assert!(error.ends_with("repeat the command with --key k"), "{error}");
    }

    #[tokio::test]
    async fn a_call_that_never_connects_leaves_no_doubt() {
        let not_listening = TcpSocket::new_v4().unwrap();
        not_listening.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let error = failure(not_listening.local_addr().unwrap()).await;
        assert!(error.starts_with("no answer from") && !error.contains("--key"), "{error}");
    }
}
