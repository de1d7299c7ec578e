//! The options that pick jobs.

use anyhow::{Result, ensure};
use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};
use prost_types::Timestamp;
use ritmo_api::documents::filters::past;
use ritmo_files::Country;
use ritmo_proto::{JobState, Selection};

use crate::client_commands::words;

/// An empty value is refused: `--batch "$UNSET"` would otherwise match every batch.
#[derive(clap::Args)]
pub struct Filter {
    /// Of this account
    #[arg(long, short, value_parser = NonEmptyStringValueParser::new())]
    account: Option<String>,
    /// In this state
    #[arg(long, ignore_case = true, value_parser = states())]
    state: Option<JobState>,
    /// With this label
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    batch: Option<String>,
    /// To this number or group
    #[arg(long, value_name = "RECIPIENT")]
    to: Option<String>,
    /// Where a number without a + is from: BR or 55
    #[arg(long)]
    country: Option<Country>,
    /// With this key
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    key: Option<String>,
    /// For which the provider gave this id
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    message_id: Option<String>,
    /// Queued at this time or later: 2027-03-04T09:00-03:00, or how long ago, as in 2d
    #[arg(long, value_name = "TIME", value_parser = past)]
    since: Option<Timestamp>,
    /// Queued before this time, written the same way
    #[arg(long, value_name = "TIME", value_parser = past)]
    until: Option<Timestamp>,
}

#[derive(clap::Args)]
pub struct Which {
    /// Jobs by id, instead of by filter
    #[arg(value_name = "ID", conflicts_with = "Filter")]
    ids: Vec<String>,
    #[command(flatten)]
    filter: Filter,
}

fn states() -> impl TypedValueParser<Value = JobState> {
    PossibleValuesParser::new(words::states(&Default::default()).map(|(state, _)| state))
        .try_map(|word| JobState::from_word(&word).ok_or("not a state"))
}

impl Filter {
    pub fn build(self) -> Result<ritmo_proto::Filter> {
        let to = self.to.map(|to| ritmo_files::recipient(&to, self.country.as_ref()));
        Ok(ritmo_proto::Filter {
            account: self.account.unwrap_or_default(),
            state: self.state.unwrap_or_default().into(),
            batch: self.batch.unwrap_or_default(),
            to: to.transpose()?.unwrap_or_default(),
            key: self.key.unwrap_or_default(),
            message_id: self.message_id.unwrap_or_default(),
            since: self.since,
            until: self.until,
        })
    }
}

impl Which {
    /// How many jobs are named by id, and the selection.
    pub fn build(mut self) -> Result<(u64, Option<Selection>)> {
        self.ids.sort();
        self.ids.dedup();
        let filter = Some(self.filter.build()?).filter(|filter| *filter != Default::default());
        ensure!(
            filter.is_some() || !self.ids.is_empty(),
            "name jobs by id, or with a filter such as --account, --state, --batch or --to"
        );
        Ok((self.ids.len() as u64, Some(Selection { job_ids: self.ids, filter })))
    }
}
