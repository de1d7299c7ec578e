//! `ritmo accounts`.

use std::{env, path::PathBuf, process::ExitCode};

use anyhow::{Result, anyhow, bail, ensure};
use ritmo_api::documents::accounts::{AccountDocument, AccountPage, Removed, Resealed};
use ritmo_client::Client;
use ritmo_core::bounds;
use ritmo_proto::{
    AccountRecord, AccountSettings, ListAccountsRequest, ListAccountsResponse, PutAccountResponse,
    RemoveAccountRequest, ResealTokensRequest,
};
use ritmo_worker::read_secret_file;
use secrecy::{ExposeSecret, SecretString};

use super::{
    output::Output,
    words::{self, Table},
};

/// How many accounts an error names.
const NAMES_SHOWN: usize = 5;

#[derive(clap::Subcommand)]
pub enum AccountsCommand {
    /// Store an account, which then takes messages at once
    Add {
        name: String,
        /// zapster, wappfy, meta, evolution, waha, or another provider of the fleet's config
        #[arg(long)]
        provider: String,
        /// The WhatsApp instance that sends
        #[arg(long, default_value = "", hide_default_value = true)]
        instance: String,
        #[command(flatten)]
        token: TokenArgs,
        /// A name that joins tokens which the provider counts together
        #[arg(long, value_name = "NAME")]
        budget: Option<String>,
        /// A random gap between bulk messages, such as 30s..60s
        #[arg(long, value_name = "RANGE")]
        bulk_gap: Option<String>,
        /// Replace the stored account of this name, if there is one, and keep its jobs
        #[arg(long)]
        replace: bool,
        /// Bring back an account that was removed without --purge, with its jobs and opt-outs
        #[arg(long)]
        revive: bool,
    },
    /// List the accounts, without their tokens
    List,
    /// Give a stored account a new token
    Rotate {
        name: String,
        #[command(flatten)]
        token: TokenArgs,
    },
    /// Remove an account, and revoke the stored keys that are for it alone
    Remove {
        name: String,
        /// Cancel its queued jobs, which can then still be read
        #[arg(long)]
        cancel: bool,
        /// Delete all that Redis holds for it, its jobs too
        #[arg(long, conflicts_with = "cancel")]
        purge: bool,
    },
    /// Seal every stored token to the workers' first sealing key, so that older keys can go
    Reseal,
}

/// A token is never an argument, which other users of the machine could read.
#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct TokenArgs {
    /// The environment variable that holds the token
    #[arg(long, value_name = "VAR")]
    token_env: Option<String>,
    /// The file that holds the token, such as /dev/stdin
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
}

impl TokenArgs {
    fn read(&self) -> Result<SecretString> {
        match &self.token_file {
            Some(file) => read_secret_file(file, 2 * bounds::TOKEN_BYTES as u64)
                .map(SecretString::from)
                .map_err(|problem| anyhow!("--token-file {problem}")),
            None => token_in(self.token_env.as_deref().unwrap_or_default()),
        }
    }
}

/// The name is not repeated: `--token-env $TOKEN` is an easy slip.
pub(super) fn token_in(variable: &str) -> Result<SecretString> {
    let token = env::var(variable).unwrap_or_default();
    ensure!(!token.trim().is_empty(), "--token-env names a variable that is unset or empty");
    Ok(token.trim().into())
}

impl AccountsCommand {
    pub async fn run(self, client: &Client, out: &Output) -> Result<ExitCode> {
        match self {
            Self::Add { name, provider, instance, token, budget, bulk_gap, replace, revive } => {
                let [budget, bulk_gap] = [budget, bulk_gap].map(Option::unwrap_or_default);
                let settings = AccountSettings { provider, instance, budget, bulk_gap };
                let token = token.read()?;
                let put = match replace {
                    _ if revive => {
                        client.revive_account(&name, settings, token.expose_secret()).await?
                    }
                    true => client.put_account(&name, settings, token.expose_secret()).await?,
                    false => client.add_account(&name, settings, token.expose_secret()).await?,
                };
                show(if put.created { "Added" } else { "Replaced" }, put, out)?;
            }
            Self::List => list(client, out).await?,
            Self::Rotate { name, token } => {
                let put = client.rotate_token(&name, token.read()?.expose_secret()).await?;
                show("Replaced the token of", put, out)?;
            }
            Self::Remove { name, cancel, purge } => {
                remove(RemoveAccountRequest { account: name, cancel, purge }, client, out).await?;
            }
            Self::Reseal => reseal(client, out).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn show(done: &str, put: PutAccountResponse, out: &Output) -> Result<()> {
    let account = put.account.unwrap_or_default();
    let text = format!("{done} {}.", words::inert(&account.account));
    Ok(out.result(&AccountDocument::from(account), text)?)
}

async fn list(client: &Client, out: &Output) -> Result<()> {
    let (mut all, mut request) = (ListAccountsResponse::default(), ListAccountsRequest::default());
    loop {
        let asked = &request;
        let page = client.accounts(|mut it| async move { it.list_accounts(asked.clone()).await });
        let page = page.await?.into_inner();
        all.accounts.extend(page.accounts);
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            break;
        }
    }
    let row = |record: &AccountRecord| {
        let settings = record.settings.clone().unwrap_or_default();
        let from = match record {
            AccountRecord { stored: true, .. } => "stored",
            AccountRecord { abandoned: true, .. } => "abandoned",
            _ => "config",
        };
        [record.account.clone(), from.into(), settings.provider, settings.instance]
    };
    let head = ["ACCOUNT", "FROM", "PROVIDER", "INSTANCE"].map(String::from);
    let text = match all.accounts.is_empty() {
        true => "No accounts. Add one with `ritmo accounts add`.".into(),
        false => Table::default().lines([head].into_iter().chain(all.accounts.iter().map(row))),
    };
    Ok(out.result(&AccountPage::from(all), text.trim_end())?)
}

async fn remove(request: RemoveAccountRequest, client: &Client, out: &Output) -> Result<()> {
    let request = &request;
    let removed = client.accounts(|mut it| async move { it.remove_account(request.clone()).await });
    let removed = removed.await?.into_inner();
    let name = words::inert(&request.account);
    let mut text = match request.purge {
        true => format!("Removed {name}, and deleted its jobs."),
        false => format!("Removed {name}. Its jobs can be read until you remove it with --purge."),
    };
    if removed.cancelled > 0 {
        text += &format!("\nCancelled {}.", words::count(removed.cancelled, "job"));
    }
    if !removed.revoked_keys.is_empty() {
        text += &format!("\nRevoked its keys: {}.", words::inert(&removed.revoked_keys.join(", ")));
    }
    Ok(out.result(&Removed::from(removed), text)?)
}

async fn reseal(client: &Client, out: &Output) -> Result<()> {
    let done =
        client.accounts(|mut it| async move { it.reseal_tokens(ResealTokensRequest {}).await });
    let done = done.await?.into_inner();
    let (tokens, left) = (words::count(done.resealed, "token"), done.left.clone());
    let rest = if left.is_empty() { " The workers need only their first key now." } else { "" };
    out.result(&Resealed::from(done), format!("Sealed {tokens} anew.{rest}"))?;
    if !left.is_empty() {
        let named = words::inert(&left[..left.len().min(NAMES_SHOWN)].join(", "));
        let more = if left.len() > NAMES_SHOWN { " and more, which --json lists" } else { "" };
        bail!(
            "the worker cannot open {}: {named}{more}. Put the old sealing key back below the new \
             one, restart the workers, and run this again. If that key is lost, \
             `ritmo accounts rotate` replaces each token",
            words::count(left.len() as u64, "token")
        );
    }
    Ok(())
}
