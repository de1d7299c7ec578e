//! The ways to pick jobs.

use std::time::SystemTime;

use prost_types::Timestamp;
use ritmo_core::Invalid;
use ritmo_files::Country;
use ritmo_proto::{Filter, ListRequest, Selection};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::values::StateWord;
use crate::input;

/// Reads a time with its zone, or how long ago it was, as in `2d`.
pub fn past(text: &str) -> Result<Timestamp, &'static str> {
    let Ok(ago) = humantime::parse_duration(text) else { return ritmo_files::time(text) };
    let time = SystemTime::now().checked_sub(ago).unwrap_or(SystemTime::UNIX_EPOCH);
    Ok(time.max(SystemTime::UNIX_EPOCH).into())
}

/// Defines a struct with the filter's fields beside its own. `serde(flatten)` would let unknown ones in.
macro_rules! with_filter {
    ($(#[$($attribute:tt)*])* struct $name:ident { $($own:tt)* }) => {
        $(#[$($attribute)*])*
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        pub(crate) struct $name {
            /// Of this account.
            account: Option<String>,
            /// In this state.
            state: Option<StateWord>,
            /// With this label.
            batch: Option<String>,
            /// To this number or group.
            to: Option<String>,
            /// Where a number without a + is from: `BR` or `55`.
            country: Option<String>,
            /// With this key.
            key: Option<String>,
            /// For which the provider gave this message id.
            message_id: Option<String>,
            /// Queued at this time or later: a time with its zone, or how long ago, as in `2d`.
            since: Option<String>,
            /// Queued before this time, written the same way.
            until: Option<String>,
            $($own)*
        }

        impl $name {
            fn filter(&self) -> Result<Filter, Invalid> {
                Ok(Filter {
                    account: text("account", &self.account)?,
                    state: self.state.map_or(0, |word| word.0.into()),
                    batch: text("batch", &self.batch)?,
                    to: recipient(&self.to, &self.country)?,
                    key: text("key", &self.key)?,
                    message_id: text("message_id", &self.message_id)?,
                    since: time("since", &self.since)?,
                    until: time("until", &self.until)?,
                })
            }
        }
    };
}

/// An empty value is refused, since it would match every job.
fn text(field: &str, value: &Option<String>) -> Result<String, Invalid> {
    match value.as_deref() {
        Some("") => Err(Invalid::new(field, "is empty")),
        value => Ok(value.unwrap_or_default().into()),
    }
}

fn time(field: &str, value: &Option<String>) -> Result<Option<Timestamp>, Invalid> {
    value.as_deref().map(past).transpose().map_err(|problem| Invalid::new(field, problem))
}

fn recipient(to: &Option<String>, country: &Option<String>) -> Result<String, Invalid> {
    let country = country.as_deref().map(str::parse::<Country>).transpose();
    let country = country.map_err(|problem| Invalid::new("country", problem))?;
    to.as_ref().map_or(Ok(String::new()), |to| ritmo_files::recipient(to, country.as_ref()))
}

with_filter! {
    #[derive(IntoParams)]
    #[into_params(parameter_in = Query)]
    struct JobQuery {
        /// Lists by account, and then oldest first. The default is newest first.
        oldest_first: Option<bool>,
        /// The most jobs on the page. The default is 50.
        #[param(minimum = 1, maximum = 1000)]
        limit: Option<u32>,
        /// The `next_page_token` of the page before.
        page_token: Option<String>,
    }
}

impl TryFrom<JobQuery> for ListRequest {
    type Error = Invalid;

    fn try_from(query: JobQuery) -> Result<Self, Invalid> {
        Ok(Self {
            filter: Some(query.filter()?),
            page_size: input::page_size(query.limit)?,
            page_token: query.page_token.unwrap_or_default(),
            newest_first: query.oldest_first != Some(true),
        })
    }
}

with_filter! {
    /// Jobs by id, or else by a filter of at least one field.
    #[derive(ToSchema)]
    struct JobSelection {
        /// Up to 1,000. An unknown id changes nothing.
        ids: Option<Vec<String>>,
    }
}

impl TryFrom<JobSelection> for Selection {
    type Error = Invalid;

    fn try_from(mut jobs: JobSelection) -> Result<Self, Invalid> {
        match (jobs.ids.take(), jobs.filter()?) {
            (None, filter) => Ok(Self { job_ids: Vec::new(), filter: Some(filter) }),
            (Some(job_ids), filter) if filter == Filter::default() => {
                Ok(Self { job_ids, filter: None })
            }
            _ => Err(Invalid::new("ids", "cannot be given together with a filter")),
        }
    }
}
