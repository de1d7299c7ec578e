//! An account's opt-out list.

use axum::Json;
use ritmo_campaign::{batches, opt_outs};
use ritmo_core::Invalid;
use ritmo_files::{Country, Options};
use ritmo_proto::ListOptOutsRequest;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::Routes;
use crate::{
    documents::{
        campaigns::{Imported, OptOutList},
        jobs::Changed,
    },
    input::{Body, Path, Query},
    problem::Problem,
    relay::Relay,
    upload::{self, FileBytes, parse},
};

pub fn routes() -> Routes {
    Routes::default()
        .routes(routes!(list_opt_outs, add_opt_outs))
        .routes(routes!(remove_opt_outs))
        .routes(routes!(import_opt_outs))
}

/// Some people.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Recipients {
    #[schema(min_items = 1, examples(json!(["+55 11 99999-9999"])))]
    recipients: Vec<String>,
    /// Where numbers without a + are from: `BR` or `55`.
    country: Option<String>,
}

impl Recipients {
    fn plain(self) -> Result<Vec<String>, Invalid> {
        let country: Option<Country> = parse("country", self.country)?;
        if self.recipients.is_empty() {
            return Err(Invalid::new("recipients", "is empty"));
        }
        opt_outs::plain(&self.recipients, country.as_ref())
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct OptOutQuery {
    /// Only this recipient.
    to: Option<String>,
    /// Where a number without a + is from.
    country: Option<String>,
    /// `next_page_token` of the page before.
    page_token: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct ImportQuery {
    /// Where numbers without a + are from: `BR` or `55`.
    country: Option<String>,
    /// The heading of the numbers, if it is not a usual one.
    to_column: Option<String>,
    /// The sheet of a workbook.
    sheet: Option<String>,
    /// Leaves out the rows that have a fault, and adds the rest.
    skip_invalid: Option<bool>,
}

/// Reads a page of the opt-out list
#[utoipa::path(get, path = "/v1/accounts/{account}/optouts", tag = "campaigns",
    params(("account" = String, Path), OptOutQuery),
    responses((status = 200, body = OptOutList, description = "Who has opted out.")))]
async fn list_opt_outs(
    relay: Relay,
    Path(account): Path<String>,
    Query(query): Query<OptOutQuery>,
) -> Result<Json<OptOutList>, Problem> {
    let country: Option<Country> = parse("country", query.country)?;
    let to = query.to.map(|to| ritmo_files::recipient(&to, country.as_ref())).transpose()?;
    let (to, page_token) = (to.unwrap_or_default(), query.page_token.unwrap_or_default());
    Ok(Json(opt_outs::page(&relay, &ListOptOutsRequest { account, to, page_token }).await?.into()))
}

/// Stops normal and bulk messages to some people, those that are queued included
#[utoipa::path(post, path = "/v1/accounts/{account}/optouts", tag = "campaigns",
    params(("account" = String, Path)), request_body = Recipients,
    responses((status = 200, body = Changed, description = "How many were not on the list before.")))]
async fn add_opt_outs(
    relay: Relay,
    Path(account): Path<String>,
    Body(people): Body<Recipients>,
) -> Result<Json<Changed>, Problem> {
    Ok(Json(Changed { changed: opt_outs::add(&relay, &account, &people.plain()?).await? }))
}

/// Takes some people off the opt-out list
#[utoipa::path(post, path = "/v1/accounts/{account}/optouts/remove", tag = "campaigns",
    params(("account" = String, Path)), request_body = Recipients,
    responses((status = 200, body = Changed, description = "How many were on the list.")))]
async fn remove_opt_outs(
    relay: Relay,
    Path(account): Path<String>,
    Body(people): Body<Recipients>,
) -> Result<Json<Changed>, Problem> {
    Ok(Json(Changed { changed: opt_outs::remove(&relay, &account, &people.plain()?).await? }))
}

/// Adds the numbers of a file to the opt-out list
///
/// The body is a workbook, a CSV file, or one number on each line.
#[utoipa::path(post, path = "/v1/accounts/{account}/optouts/import", tag = "campaigns",
    params(("account" = String, Path), ImportQuery),
    request_body(content = FileBytes, content_type = "application/octet-stream"),
    responses((status = 200, body = Imported, description = "They are on the list.")))]
async fn import_opt_outs(
    relay: Relay,
    Path(account): Path<String>,
    Query(query): Query<ImportQuery>,
    request: axum::extract::Request,
) -> Result<Json<Imported>, Problem> {
    batches::get(&relay, &account, "").await?;
    let options = Options {
        country: parse("country", query.country)?,
        to_column: query.to_column,
        sheet: query.sheet,
        skip_invalid: query.skip_invalid.unwrap_or_default(),
        ..Options::default()
    };
    let (file, turn) = upload::receive(request).await?;
    let import = async move { opt_outs::import(&relay, &account, file, options).await };
    let (summary, changed) = upload::finish(turn, import).await?;
    Ok(Json(Imported::new(&summary, changed)))
}
