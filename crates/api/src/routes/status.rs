//! Says how accounts, campaigns and Redis are doing.

use axum::Json;
use ritmo_proto::{CheckRequest, ListBatchesRequest, StatusRequest};
use utoipa_axum::routes;

use super::Routes;
use crate::{
    calls,
    documents::{
        batch_list::{BatchList, BatchQuery},
        status::{CheckDocument, StatusDocument, StatusQuery},
    },
    input::Query,
    problem::Problem,
    relay::Relay,
};

pub fn routes() -> Routes {
    Routes::default()
        .routes(routes!(get_status))
        .routes(routes!(list_batches))
        .routes(routes!(check_redis))
}

/// Says how each account is doing, and what holds it back
#[utoipa::path(get, path = "/v1/status", tag = "status", params(StatusQuery),
    responses((status = 200, body = StatusDocument, description = "How they are doing.")))]
async fn get_status(
    relay: Relay,
    Query(query): Query<StatusQuery>,
) -> Result<Json<StatusDocument>, Problem> {
    let request = StatusRequest::try_from(query)?;
    Ok(Json((&calls::status(&relay, request).await?).into()))
}

/// Lists the newest campaigns, and other batches that have hours
#[utoipa::path(get, path = "/v1/batches", tag = "campaigns", params(BatchQuery),
    responses((status = 200, body = BatchList, description = "How they stand.")))]
async fn list_batches(
    relay: Relay,
    Query(BatchQuery { account, limit }): Query<BatchQuery>,
) -> Result<Json<BatchList>, Problem> {
    let (account, limit) = (account.unwrap_or_default(), limit.unwrap_or_default().into());
    let request = ListBatchesRequest { account, limit };
    Ok(Json((&calls::list_batches(&relay, request).await?).into()))
}

/// Says whether Redis can keep the promises
#[utoipa::path(get, path = "/v1/check", tag = "status",
    responses((status = 200, body = CheckDocument, description = "What was found.")))]
async fn check_redis(relay: Relay) -> Result<Json<CheckDocument>, Problem> {
    Ok(Json(calls::check(&relay, CheckRequest {}).await?.findings.as_slice().into()))
}
