//! Changes and reads an account's opt-out list.

use std::fs::File;

use ritmo_client::{Client, Error};
use ritmo_core::{Invalid, bounds};
use ritmo_files::{Country, Options, Summary};
use ritmo_proto::{
    AddOptOutsRequest, ListOptOutsRequest, ListOptOutsResponse, RemoveOptOutsRequest,
};

use crate::{CampaignError, check, enqueue::patiently, rows::ReadAhead};

/// The plain forms of recipients as people type them.
pub fn plain(written: &[String], country: Option<&Country>) -> Result<Vec<String>, Invalid> {
    let one = |(place, to): (usize, &String)| {
        let fault = |it: Invalid| Invalid::new(format!("recipients[{place}]"), it.problem);
        ritmo_files::recipient(to, country).map_err(fault)
    };
    written.iter().enumerate().map(one).collect()
}

/// Returns how many of the recipients were not on the list before.
pub async fn add(client: &Client, account: &str, recipients: &[String]) -> Result<u64, Error> {
    let mut changed = 0;
    for page in recipients.chunks(bounds::PAGE) {
        let request = &AddOptOutsRequest { account: account.into(), recipients: page.into() };
        let added =
            client.campaigns(|mut api| async move { api.add_opt_outs(request.clone()).await });
        changed += added.await?.into_inner().changed;
    }
    Ok(changed)
}

/// Returns how many of the recipients were on the list.
pub async fn remove(client: &Client, account: &str, recipients: &[String]) -> Result<u64, Error> {
    let mut changed = 0;
    for page in recipients.chunks(bounds::PAGE) {
        let request = &RemoveOptOutsRequest { account: account.into(), recipients: page.into() };
        let removed =
            client.campaigns(|mut api| async move { api.remove_opt_outs(request.clone()).await });
        changed += removed.await?.into_inner().changed;
    }
    Ok(changed)
}

/// Adds the recipients of a file. Returns what it held, and how many were not on the list before.
pub async fn import(
    client: &Client,
    account: &str,
    file: File,
    options: Options,
) -> Result<(Summary, u64), CampaignError> {
    let mut file = check(file, Options { only_recipients: true, ..options }).await?;
    let (mut rows, mut changed) = (ReadAhead::new(&mut file.rows)?, 0);
    while let Some(chunk) = rows.next().await? {
        let recipients = Vec::from_iter(chunk.into_iter().map(|row| row.message.to));
        changed += patiently(|| add(client, account, &recipients)).await?;
    }
    Ok((file.summary, changed))
}

pub async fn page(
    client: &Client,
    request: &ListOptOutsRequest,
) -> Result<ListOptOutsResponse, Error> {
    let page = client.campaigns(|mut api| async move { api.list_opt_outs(request.clone()).await });
    Ok(page.await?.into_inner())
}
