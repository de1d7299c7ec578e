//! The commands that call a running fleet.

mod accounts;
mod batches;
mod budgets;
mod events;
mod export;
mod files;
mod jobs;
mod keys;
mod opt_outs;
mod output;
mod send;
mod status;
mod words;

use std::process::ExitCode;

use anyhow::{Result, anyhow};
use ritmo_client::{Client, Error};

use self::output::Output;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Queue one message, or a spreadsheet of them
    Send(Box<send::Send>),
    /// List, show, retry, cancel, resolve and export jobs
    #[command(subcommand)]
    Jobs(jobs::Jobs),
    /// Show what has happened to an account and its jobs
    Events(events::Events),
    /// Have an account's events posted to an address
    #[command(subcommand)]
    Webhooks(events::Webhooks),
    /// Show how each account is doing, and why its messages are late
    Status(status::Status),
    /// Stop all sending on an account's budget, fleet-wide, or one batch, until `resume`
    Pause(budgets::Pause),
    /// End a pause, and an account's halt or hold
    Resume(budgets::Resume),
    /// Cap an account's budget, fleet-wide, or clear the cap
    Limit(budgets::SetLimit),
    /// Add, list, rotate and remove accounts while Ritmo runs
    #[command(subcommand)]
    Accounts(accounts::AccountsCommand),
    /// Make, list and revoke API keys
    #[command(subcommand)]
    Keys(keys::KeysCommand),
    /// Show or set the hours in which an account's bulk messages, or one batch, may go
    Hours(batches::SetHours),
    /// Keep the list of people who get only urgent messages
    #[command(subcommand)]
    Optout(opt_outs::OptOuts),
}

pub async fn run(command: Command, client: &Client, json: bool) -> Result<ExitCode> {
    let out = Output::new(json);
    let result = match command {
        Command::Send(send) => send.run(client, &out).await,
        Command::Jobs(jobs) => jobs.run(client, &out).await,
        Command::Events(events) => events.run(client, &out).await,
        Command::Webhooks(webhooks) => webhooks.run(client, &out).await,
        Command::Status(status) => status.run(client, &out).await,
        Command::Pause(pause) => pause.run(client, &out).await,
        Command::Resume(resume) => resume.run(client, &out).await,
        Command::Limit(limit) => limit.run(client, &out).await,
        Command::Accounts(accounts) => accounts.run(client, &out).await,
        Command::Keys(keys) => keys.run(client, &out).await,
        Command::Hours(hours) => hours.run(client, &out).await,
        Command::Optout(opt_outs) => opt_outs.run(client, &out).await,
    };
    // An error can hold a name that someone else chose, such as a file's.
    result.map_err(|error| {
        let hint = match error.downcast_ref() {
            Some(Error::Unavailable(why)) if why.starts_with("no answer") => {
                ". Start Ritmo with `ritmo up`, or set coordinator.urls"
            }
            _ => "",
        };
        anyhow!("{}{hint}", words::inert(&format!("{error:#}")))
    })
}
