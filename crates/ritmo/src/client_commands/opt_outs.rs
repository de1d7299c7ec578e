//! `ritmo optout`.

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use ritmo_api::documents::{
    campaigns::{Imported, OptOutDocument},
    jobs::Changed,
};
use ritmo_campaign::opt_outs;
use ritmo_client::Client;
use ritmo_files::{Country, Options};
use ritmo_proto::{ListOptOutsRequest, OptOut};
use serde_json::json;

use super::{
    files,
    output::{Output, warn},
    words::{self, Table},
};

#[derive(clap::Subcommand)]
pub enum OptOuts {
    /// Stop normal and bulk messages to these people, those that are queued included
    Add(People),
    /// Add the numbers of a workbook, a CSV file or a plain list
    Import {
        #[command(flatten)]
        list: OptOutsOf,
        /// The file, or - for standard input
        file: PathBuf,
        /// The heading of the numbers, if it is not a usual one
        #[arg(long, value_name = "HEADING")]
        to_column: Option<String>,
        /// The sheet of a workbook
        #[arg(long, value_name = "NAME")]
        sheet: Option<String>,
        /// Leave out the rows that have a fault, and add the rest
        #[arg(long)]
        skip_invalid: bool,
    },
    /// List who has opted out
    List {
        #[command(flatten)]
        list: OptOutsOf,
        /// Only this person
        #[arg(long, value_name = "RECIPIENT")]
        to: Option<String>,
    },
    /// Let these people be messaged again
    Remove(People),
}

#[derive(clap::Args)]
pub struct OptOutsOf {
    /// The account whose list it is
    #[arg(long, short, value_parser = NonEmptyStringValueParser::new())]
    account: String,
    /// Where numbers without a + are from: BR or 55
    #[arg(long)]
    country: Option<Country>,
}

#[derive(clap::Args)]
pub struct People {
    #[command(flatten)]
    list: OptOutsOf,
    #[arg(value_name = "NUMBER", required = true)]
    recipients: Vec<String>,
}

impl OptOuts {
    pub async fn run(self, client: &Client, out: &Output) -> Result<ExitCode> {
        let added = |changed, count: u64| match count - changed {
            0 => format!("Added {changed} to the opt-out list."),
            there => format!("Added {changed} to the opt-out list; {there} already there."),
        };
        match self {
            Self::Add(People { list, recipients }) => {
                let plain = opt_outs::plain(&recipients, list.country.as_ref())?;
                let changed = opt_outs::add(client, &list.account, &plain).await?;
                out.result(&Changed { changed }, added(changed, plain.len() as u64))?;
            }
            Self::Remove(People { list, recipients }) => {
                let plain = opt_outs::plain(&recipients, list.country.as_ref())?;
                let changed = opt_outs::remove(client, &list.account, &plain).await?;
                let text = format!("Removed {changed} of {} from the opt-out list.", plain.len());
                out.result(&Changed { changed }, text)?;
            }
            Self::Import {
                list: OptOutsOf { account, country },
                file,
                to_column,
                sheet,
                skip_invalid,
            } => {
                let options =
                    Options { country, to_column, sheet, skip_invalid, ..Options::default() };
                let imported =
                    opt_outs::import(client, &account, files::open(&file)?.0, options).await;
                let (summary, changed) =
                    imported.map_err(|error| files::refuse(error, &file, "added", out))?;
                files::tell_what_is_left_out(&summary);
                out.result(&Imported::new(&summary, changed), added(changed, summary.messages))?;
            }
            Self::List { list: OptOutsOf { account, country }, to } => {
                let to = to.map(|to| ritmo_files::recipient(&to, country.as_ref())).transpose()?;
                let (to, page_token) = (to.unwrap_or_default(), String::new());
                list(ListOptOutsRequest { account, to, page_token }, client, out).await?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

async fn list(mut request: ListOptOutsRequest, client: &Client, out: &Output) -> Result<()> {
    let (mut documents, mut table) = (out.list("opt_outs"), Table::default());
    let mut head = Some(["TO", "SINCE"].map(String::from));
    loop {
        let page = opt_outs::page(client, &request).await?;
        if out.json {
            documents.extend(page.opt_outs.iter().map(OptOutDocument::from))?;
        } else if !page.opt_outs.is_empty() {
            let rows =
                page.opt_outs.into_iter().map(|OptOut { to, since }| [to, words::time(since)]);
            out.write(&table.lines(head.take().into_iter().chain(rows)))?;
        }
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() || out.is_closed() {
            if out.json {
                documents.end(&json!({ "total": page.total, "next_page_token": "" }))?;
            } else if head.is_some() {
                warn(if request.to.is_empty() {
                    "Nobody has opted out."
                } else {
                    "Not on the list."
                });
            }
            return Ok(());
        }
    }
}
