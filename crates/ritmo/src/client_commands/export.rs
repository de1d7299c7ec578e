//! `ritmo jobs export`.

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, bail, ensure};
use clap::builder::NonEmptyStringValueParser;
use jiff::tz::TimeZone;
use ritmo_client::Client;
use ritmo_files::Form;
use serde_json::json;

use super::{output::Output, words};

#[derive(clap::Args)]
pub struct Export {
    /// Of this account
    #[arg(long, short, value_parser = NonEmptyStringValueParser::new())]
    account: String,
    /// Of this batch
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    batch: String,
    /// The file to write, ending in .xlsx or .csv
    #[arg(value_name = "OUT")]
    path: PathBuf,
    /// The zone of its times [default: this machine's]
    #[arg(long, value_name = "ZONE", value_parser = ritmo_core::hours::zone)]
    tz: Option<TimeZone>,
    /// Replace the file even if its name is that of the batch, as the campaign's own list has
    #[arg(long)]
    force: bool,
}

impl Export {
    pub async fn run(self, client: &Client, out: &Output) -> Result<ExitCode> {
        let Self { account, batch, path, tz, force } = self;
        let name = || path.display().to_string();
        let form = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("xlsx") => Form::Xlsx,
            Some("csv") => Form::Csv,
            _ => bail!("{} must end in .xlsx or .csv", name()),
        };
        ensure!(
            force || !path.exists() || path.file_stem() != Some(batch.as_ref()),
            "{} may be the campaign's own list; choose another name, or pass --force",
            name()
        );
        // A file that is there stays as it is until the new one is whole.
        let folder = std::path::absolute(&path)?.parent().map(PathBuf::from).unwrap_or_default();
        let draft = tempfile::NamedTempFile::new_in(folder).with_context(name)?;
        let zone = tz.unwrap_or_else(TimeZone::system);
        let rows =
            ritmo_campaign::export(client, (&account, &batch), draft.reopen()?, form, zone).await?;
        draft.persist(&path).with_context(name)?;
        let text = format!("Wrote {} to {}.", words::count(rows, "row"), words::inert(&name()));
        out.result(&json!({ "rows": rows, "file": name() }), text)?;
        Ok(ExitCode::SUCCESS)
    }
}
