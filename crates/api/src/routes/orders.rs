//! Pauses, resumes and caps budgets.

use axum::Json;
use ritmo_client::Client;
use ritmo_proto::{PauseRequest, ResumeRequest, SetLimitRequest, Target, target::Kind};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::Routes;
use crate::{
    calls,
    documents::budgets::{NewCap, Ordered, Released},
    input::{Body, Path},
    problem::Problem,
    relay::Relay,
};

type OrderResult = Result<Json<Ordered>, Problem>;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct BudgetPath {
    /// As `status` shows it, such as `PROVIDER:n:NAME`, or `PROVIDER:t:` and 32 hex digits.
    #[param(example = "zapster:anonymous")]
    id: String,
}

pub fn routes() -> Routes {
    Routes::default()
        .routes(routes!(pause_account))
        .routes(routes!(resume_account))
        .routes(routes!(limit_account))
        .routes(routes!(pause_budget))
        .routes(routes!(resume_budget))
        .routes(routes!(limit_budget))
        .routes(routes!(resume_held))
}

/// Stops all sending on an account's budget
#[utoipa::path(post, path = "/v1/accounts/{account}/pause", tag = "orders",
    params(("account" = String, Path)),
    responses((status = 200, body = Ordered, description = "The pause is durable.")))]
async fn pause_account(relay: Relay, Path(account): Path<String>) -> OrderResult {
    pause(&relay, Kind::Account(account)).await
}

/// Ends an account's pause, halts and hold
#[utoipa::path(post, path = "/v1/accounts/{account}/resume", tag = "orders",
    params(("account" = String, Path)),
    responses((status = 200, body = Ordered, description = "Sending goes on.")))]
async fn resume_account(relay: Relay, Path(account): Path<String>) -> OrderResult {
    resume(&relay, Kind::Account(account)).await
}

/// Sets or clears the cap on an account's budget
#[utoipa::path(put, path = "/v1/accounts/{account}/limit", tag = "orders",
    params(("account" = String, Path)), request_body = NewCap,
    responses((status = 200, body = Ordered, description = "The cap is durable.")))]
async fn limit_account(
    relay: Relay,
    Path(account): Path<String>,
    Body(cap): Body<NewCap>,
) -> OrderResult {
    limit(&relay, Kind::Account(account), cap).await
}

/// Stops all sending on a budget
#[utoipa::path(post, path = "/v1/budgets/{id}/pause", tag = "orders", params(BudgetPath),
    responses((status = 200, body = Ordered, description = "The pause is durable.")))]
async fn pause_budget(relay: Relay, Path(budget): Path<BudgetPath>) -> OrderResult {
    pause(&relay, Kind::BudgetId(budget.id)).await
}

/// Ends a budget's pause
#[utoipa::path(post, path = "/v1/budgets/{id}/resume", tag = "orders", params(BudgetPath),
    responses((status = 200, body = Ordered, description = "Sending goes on.")))]
async fn resume_budget(relay: Relay, Path(budget): Path<BudgetPath>) -> OrderResult {
    resume(&relay, Kind::BudgetId(budget.id)).await
}

/// Sets or clears the cap on a budget
#[utoipa::path(put, path = "/v1/budgets/{id}/limit", tag = "orders", params(BudgetPath),
    request_body = NewCap,
    responses((status = 200, body = Ordered, description = "The cap is durable.")))]
async fn limit_budget(
    relay: Relay,
    Path(budget): Path<BudgetPath>,
    Body(cap): Body<NewCap>,
) -> OrderResult {
    limit(&relay, Kind::BudgetId(budget.id), cap).await
}

/// Lets every account go on that is held since Redis went back in time
#[utoipa::path(post, path = "/v1/held/resume", tag = "orders",
    responses((status = 200, body = Released, description = "Pauses and halts stay.")))]
async fn resume_held(relay: Relay) -> Result<Json<Released>, Problem> {
    let request = ResumeRequest { held: true, ..ResumeRequest::default() };
    Ok(Json(Released { accounts: calls::resume(&relay, request).await?.accounts }))
}

fn target(kind: Kind) -> Option<Target> {
    Some(Target { kind: Some(kind) })
}

async fn pause(client: &Client, kind: Kind) -> OrderResult {
    let request = PauseRequest { target: target(kind) };
    Ok(Json((&calls::pause(client, request).await?.budget.unwrap_or_default()).into()))
}

async fn resume(client: &Client, kind: Kind) -> OrderResult {
    let request = ResumeRequest { target: target(kind), ..ResumeRequest::default() };
    Ok(Json((&calls::resume(client, request).await?.budget.unwrap_or_default()).into()))
}

async fn limit(client: &Client, kind: Kind, NewCap { limits }: NewCap) -> OrderResult {
    let request = SetLimitRequest { target: target(kind), limits };
    Ok(Json((&calls::set_limit(client, request).await?.budget.unwrap_or_default()).into()))
}
