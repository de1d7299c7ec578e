//! `ritmo keys`.

use std::process::ExitCode;

use anyhow::Result;
use ritmo_api::documents::keys::{AddedKey, KeyList, RevokedKey};
use ritmo_client::Client;
use ritmo_core::access::Role;
use ritmo_proto::{AddKeyRequest, ApiKey, ListKeysRequest, RemoveKeyRequest};

use super::{
    output::{Output, warn},
    words::{self, Table},
};

#[derive(clap::Subcommand)]
pub enum KeysCommand {
    /// Make a key, and print it this once
    Add {
        name: String,
        /// permits, enqueue, read, receipts, worker, metrics or admin; may be repeated
        #[arg(long = "role", value_name = "ROLE", required = true, value_delimiter = ',')]
        roles: Vec<Role>,
        /// Confine the key to this account; may be repeated
        #[arg(long = "account", short, value_name = "ACCOUNT")]
        accounts: Vec<String>,
    },
    /// List the keys, without their secrets
    List,
    /// Revoke a key, and end the streams that were opened with it
    Remove { name: String },
}

impl KeysCommand {
    pub async fn run(self, client: &Client, out: &Output) -> Result<ExitCode> {
        match self {
            Self::Add { name, roles, accounts } => {
                let roles = roles.iter().map(Role::to_string).collect();
                add(ApiKey { name, roles, accounts, in_config: false }, client, out).await?;
            }
            Self::List => list(client, out).await?,
            Self::Remove { name } => {
                let request = &RemoveKeyRequest { name: name.clone() };
                client
                    .keys(|mut keys| async move { keys.remove_key(request.clone()).await })
                    .await?;
                let text = format!("Revoked the key {}.", words::inert(&name));
                out.result(&RevokedKey { revoked: name }, text)?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Standard output gets the key alone, so that it can go straight into a file or a variable.
async fn add(key: ApiKey, client: &Client, out: &Output) -> Result<()> {
    let request = &AddKeyRequest { key: Some(key) };
    let added = client.keys(|mut keys| async move { keys.add_key(request.clone()).await });
    let added = added.await?.into_inner();
    let (secret, is_first) = (added.secret.clone(), added.is_first);
    out.result(&AddedKey::from(added), secret)?;
    warn("Keep this key now: Ritmo stores only its hash, and cannot show it again.");
    if is_first {
        warn(
            "It is the fleet's first key, so every call needs one from now on. For these commands, \
             put it in RITMO_CLIENT__API_KEY.",
        );
    }
    Ok(())
}

async fn list(client: &Client, out: &Output) -> Result<()> {
    let list = client.keys(|mut keys| async move { keys.list_keys(ListKeysRequest {}).await });
    let list = list.await?.into_inner();
    let row = |key: &ApiKey| {
        let from = if key.in_config { "config" } else { "stored" };
        let accounts =
            if key.accounts.is_empty() { "(all)".into() } else { key.accounts.join(", ") };
        [key.name.clone(), from.into(), key.roles.join(","), accounts]
    };
    let head = ["KEY", "FROM", "ROLES", "ACCOUNTS"].map(String::from);
    let text = match list.keys.is_empty() {
        true => "No keys, so whoever can connect may do everything.".into(),
        false => Table::default().lines([head].into_iter().chain(list.keys.iter().map(row))),
    };
    Ok(out.result(&KeyList::from(list), text.trim_end())?)
}
