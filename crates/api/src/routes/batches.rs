//! Pauses and resumes one batch, and sets sending hours.

use axum::Json;
use ritmo_campaign::batches;
use ritmo_client::Client;
use ritmo_core::hours::Hours;
use utoipa_axum::routes;

use super::Routes;
use crate::{
    documents::campaigns::{BatchDocument, HoursDocument, HoursInForce},
    input::{Body, Path},
    problem::Problem,
    relay::Relay,
};

type BatchPath = Path<(String, String)>;
type HoursResult = Result<Json<HoursInForce>, Problem>;

pub fn routes() -> Routes {
    Routes::default()
        .routes(routes!(pause_batch))
        .routes(routes!(resume_batch))
        .routes(routes!(set_batch_hours, clear_batch_hours))
        .routes(routes!(get_bulk_hours, set_bulk_hours, clear_bulk_hours))
}

/// Stops one batch, and nothing else of its account
#[utoipa::path(post, path = "/v1/accounts/{account}/batches/{batch}/pause", tag = "campaigns",
    params(("account" = String, Path), ("batch" = String, Path)),
    responses((status = 200, body = BatchDocument, description = "The pause is durable.")))]
async fn pause_batch(
    relay: Relay,
    Path((account, batch)): BatchPath,
) -> Result<Json<BatchDocument>, Problem> {
    Ok(Json((&batches::pause(&relay, &account, &batch).await?).into()))
}

/// Ends a batch's pause
#[utoipa::path(post, path = "/v1/accounts/{account}/batches/{batch}/resume", tag = "campaigns",
    params(("account" = String, Path), ("batch" = String, Path)),
    responses((status = 200, body = BatchDocument, description = "The batch goes on.")))]
async fn resume_batch(
    relay: Relay,
    Path((account, batch)): BatchPath,
) -> Result<Json<BatchDocument>, Problem> {
    Ok(Json((&batches::resume(&relay, &account, &batch).await?).into()))
}

/// Sets a batch's sending hours
#[utoipa::path(put, path = "/v1/accounts/{account}/batches/{batch}/hours", tag = "campaigns",
    params(("account" = String, Path), ("batch" = String, Path)), request_body = HoursDocument,
    responses((status = 200, body = HoursInForce, description = "They are durable.")))]
async fn set_batch_hours(
    relay: Relay,
    Path((account, batch)): BatchPath,
    Body(hours): Body<HoursDocument>,
) -> HoursResult {
    set(&relay, &account, &batch, Some(hours)).await
}

/// Clears a batch's sending hours
#[utoipa::path(delete, path = "/v1/accounts/{account}/batches/{batch}/hours", tag = "campaigns",
    params(("account" = String, Path), ("batch" = String, Path)),
    responses((status = 200, body = HoursInForce, description = "The account's hours hold again.")))]
async fn clear_batch_hours(relay: Relay, Path((account, batch)): BatchPath) -> HoursResult {
    set(&relay, &account, &batch, None).await
}

/// Gives the sending hours of an account's bulk messages
#[utoipa::path(get, path = "/v1/accounts/{account}/hours", tag = "campaigns",
    params(("account" = String, Path)),
    responses((status = 200, body = HoursInForce, description = "They are null if it has none.")))]
async fn get_bulk_hours(relay: Relay, Path(account): Path<String>) -> HoursResult {
    Ok(Json((&batches::get(&relay, &account, "").await?).into()))
}

/// Sets the sending hours of an account's bulk messages
#[utoipa::path(put, path = "/v1/accounts/{account}/hours", tag = "campaigns",
    params(("account" = String, Path)), request_body = HoursDocument,
    responses((status = 200, body = HoursInForce, description = "They are durable.")))]
async fn set_bulk_hours(
    relay: Relay,
    Path(account): Path<String>,
    Body(hours): Body<HoursDocument>,
) -> HoursResult {
    set(&relay, &account, "", Some(hours)).await
}

/// Clears the sending hours of an account's bulk messages
#[utoipa::path(delete, path = "/v1/accounts/{account}/hours", tag = "campaigns",
    params(("account" = String, Path)),
    responses((status = 200, body = HoursInForce, description = "They may go at any time.")))]
async fn clear_bulk_hours(relay: Relay, Path(account): Path<String>) -> HoursResult {
    set(&relay, &account, "", None).await
}

async fn set(
    client: &Client,
    account: &str,
    batch: &str,
    hours: Option<HoursDocument>,
) -> HoursResult {
    let hours = hours.map(|it| Hours::new(&it.range, &it.tz)).transpose()?;
    batches::set_hours(client, account, batch, hours.as_ref()).await?;
    Ok(Json((&batches::get(client, account, batch).await?).into()))
}
