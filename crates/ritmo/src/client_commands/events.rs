//! `ritmo events`, and `ritmo webhooks set`, `show` and `remove`.

use std::{env, process::ExitCode, time::Duration};

use anyhow::{Context, Result};
use clap::builder::NonEmptyStringValueParser;
use ritmo_api::documents::events::{EventDocument, WebhookDocument, WebhookRemoved};
use ritmo_client::{Client, Error};
use ritmo_proto::{
    Event, GetWebhookRequest, ReadRequest, RemoveWebhookRequest, SetWebhookRequest, Webhook,
};
use serde_json::json;

use super::{
    output::{Output, warn},
    words::{self, Table},
};

/// The pause before an unavailable fleet is asked again.
const RETRY_AFTER: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Events {
    /// Whose events
    #[arg(long, short)]
    account: String,
    /// Start after this cursor, or `now` [default: at the oldest event]
    #[arg(long, value_name = "CURSOR", value_parser = NonEmptyStringValueParser::new())]
    after: Option<String>,
    /// Go on to show new events as they come
    #[arg(long, short)]
    follow: bool,
}

#[derive(clap::Subcommand)]
pub enum Webhooks {
    /// Have an account's events posted to an address, and print the secret that signs them
    Set {
        account: String,
        url: String,
        /// Sign with the secret in this variable [default: the present one, or a random one]
        #[arg(long, value_name = "VAR")]
        secret_env: Option<String>,
        /// Post the events after this cursor, or `now` [default: go on, or for a new webhook `now`]
        #[arg(long, value_name = "CURSOR", value_parser = NonEmptyStringValueParser::new())]
        after: Option<String>,
        /// Allow a plain http URL that is not on loopback
        #[arg(long)]
        allow_http: bool,
    },
    /// Show how an account's webhook is doing
    Show { account: String },
    /// Stop posting an account's events
    Remove { account: String },
}

impl Events {
    pub async fn run(self, client: &Client, out: &Output) -> Result<ExitCode> {
        let (account, after) = (self.account, self.after.unwrap_or_default());
        if self.follow {
            follow(client.follow(account, after), out).await?;
        } else {
            list(ReadRequest { account, after, page_size: 0 }, client, out).await?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

async fn list(mut request: ReadRequest, client: &Client, out: &Output) -> Result<()> {
    let (mut documents, mut table) = (out.list("events"), Table::default());
    loop {
        let asked = &request;
        let page = client.events(|mut api| async move { api.read(asked.clone()).await });
        let page = page.await?.into_inner();
        if out.json {
            documents.extend(page.events.iter().map(EventDocument::from))?;
        } else {
            out.write_unwrapped(&table.lines(page.events.iter().map(row)))?;
        }
        request.after = page.cursor;
        if !page.more || out.is_closed() {
            break;
        }
    }
    if out.json {
        documents.end(&json!({ "cursor": request.after, "more": false }))?;
    } else {
        warn(format!("For later events, add --after {}", request.after));
    }
    Ok(())
}

async fn follow(mut events: ritmo_client::Follow, out: &Output) -> Result<()> {
    events.open().await?;
    let mut table = Table::default();
    while !out.is_closed() {
        match events.next().await {
            Ok(event) if out.json => out.document(&EventDocument::from(&event))?,
            Ok(event) => out.write_unwrapped(&table.lines([row(&event)]))?,
            Err(Error::Unavailable(_)) => tokio::time::sleep(RETRY_AFTER).await,
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

fn row(event: &Event) -> [String; 3] {
    if event.missed > 0 {
        warn(format!("Missed {}, past the retention.", words::count(event.missed, "event")));
    }
    let about = [&*event.job_id, &event.reason].concat();
    [words::time(event.timestamp), format!("{:17}", EventDocument::from(event).r#type), about]
}

impl Webhooks {
    pub async fn run(self, client: &Client, out: &Output) -> Result<ExitCode> {
        match self {
            Self::Set { account, url, secret_env, after, allow_http } => {
                let read = |name: String| {
                    let secret = env::var(&name).ok().filter(|secret| !secret.trim().is_empty());
                    secret.with_context(|| format!("--secret-env: {name} is not set"))
                };
                let secret = secret_env.map(read).transpose()?.unwrap_or_default();
                let (is_given, after) = (!secret.is_empty(), after.unwrap_or_default());
                let request = &SetWebhookRequest { account, url, secret, after, allow_http };
                let set =
                    client.events(|mut api| async move { api.set_webhook(request.clone()).await });
                let set = set.await?.into_inner();
                let secret = if is_given { "" } else { &set.secret };
                let text = details(set.webhook.clone().unwrap_or_default(), secret);
                out.result(&WebhookDocument::from(set), text.trim_end())?;
            }
            Self::Show { account } => {
                let request = &GetWebhookRequest { account };
                let got =
                    client.events(|mut api| async move { api.get_webhook(request.clone()).await });
                let webhook = got.await?.into_inner().webhook.unwrap_or_default();
                out.result(
                    &WebhookDocument::from(webhook.clone()),
                    details(webhook, "").trim_end(),
                )?;
            }
            Self::Remove { account } => {
                let request = &RemoveWebhookRequest { account };
                let gone = client
                    .events(|mut api| async move { api.remove_webhook(request.clone()).await });
                let removed = gone.await?.into_inner().removed;
                let text = if removed { "Removed the webhook." } else { "There was no webhook." };
                out.result(&WebhookRemoved { removed }, text)?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn details(webhook: Webhook, secret: &str) -> String {
    words::fields([
        ("account", webhook.account),
        ("url", webhook.url),
        ("secret", secret.into()),
        ("cursor", webhook.cursor),
        ("pending", words::count(webhook.pending, "event")),
        ("problem", webhook.problem),
        ("failing since", words::time(webhook.failing_since)),
    ])
}
