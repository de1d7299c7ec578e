//! Stores, reads and removes accounts.

use axum::Json;
use http::StatusCode;
use ritmo_core::Invalid;
use ritmo_proto::{
    AccountSettings, ListAccountsRequest, RemoveAccountRequest, ResealTokensRequest,
};
use utoipa_axum::routes;

use super::Routes;
use crate::{
    calls,
    documents::accounts::{
        AccountDocument, AccountPage, AccountQuery, NewAccount, RemovalQuery, Removed, Resealed,
    },
    input::{Body, Path, Query},
    problem::Problem,
    relay::Relay,
};

pub fn routes() -> Routes {
    Routes::default()
        .routes(routes!(list_accounts))
        .routes(routes!(put_account, get_account, remove_account))
        .routes(routes!(reseal_tokens))
}

/// Lists accounts, a page at a time
#[utoipa::path(get, path = "/v1/accounts", tag = "accounts", params(AccountQuery),
    responses((status = 200, body = AccountPage, description = "One page.")))]
async fn list_accounts(
    relay: Relay,
    Query(query): Query<AccountQuery>,
) -> Result<Json<AccountPage>, Problem> {
    let request = ListAccountsRequest {
        page_size: crate::input::page_size(query.limit)?,
        page_token: query.page_token.unwrap_or_default(),
    };
    Ok(Json(calls::list_accounts(&relay, request).await?.into()))
}

/// Stores an account, or replaces a stored one
///
/// Its jobs and orders stay. An account that a config names gives 409, and so does the name of a
/// removed one until it is purged or revived.
#[utoipa::path(put, path = "/v1/accounts/{account}", tag = "accounts",
    params(("account" = String, Path)), request_body = NewAccount,
    responses((status = 201, body = AccountDocument, description = "It is new, and takes messages."),
        (status = 200, body = AccountDocument, description = "It has been replaced.")))]
async fn put_account(
    relay: Relay,
    Path(account): Path<String>,
    Body(new): Body<NewAccount>,
) -> Result<(StatusCode, Json<AccountDocument>), Problem> {
    let NewAccount { provider, instance, token, budget, bulk_gap, revive } = new;
    let revive = revive == Some(true);
    let put = match (provider, [instance, budget, bulk_gap]) {
        (None, [None, None, None]) if !revive => relay.rotate_token(&account, &token).await?,
        (None, _) => return Err(Invalid::new("provider", "is missing").into()),
        (Some(provider), rest) => {
            let [instance, budget, bulk_gap] = rest.map(Option::unwrap_or_default);
            let settings = AccountSettings { provider, instance, budget, bulk_gap };
            match revive {
                true => relay.revive_account(&account, settings, &token).await?,
                false => relay.put_account(&account, settings, &token).await?,
            }
        }
    };
    let status = if put.created { StatusCode::CREATED } else { StatusCode::OK };
    Ok((status, Json(put.account.unwrap_or_default().into())))
}

/// Reads an account, without its token
#[utoipa::path(get, path = "/v1/accounts/{account}", tag = "accounts",
    params(("account" = String, Path)),
    responses((status = 200, body = AccountDocument, description = "The account.")))]
async fn get_account(
    relay: Relay,
    Path(account): Path<String>,
) -> Result<Json<AccountDocument>, Problem> {
    Ok(Json(relay.account(&account).await?.into()))
}

/// Removes an account
///
/// One with jobs still to send gives 409, unless `cancel` or `purge` says what becomes of them.
#[utoipa::path(delete, path = "/v1/accounts/{account}", tag = "accounts",
    params(("account" = String, Path), RemovalQuery),
    responses((status = 200, body = Removed, description = "It takes no message any more.")))]
async fn remove_account(
    relay: Relay,
    Path(account): Path<String>,
    Query(RemovalQuery { cancel, purge }): Query<RemovalQuery>,
) -> Result<Json<Removed>, Problem> {
    let request = RemoveAccountRequest { account, cancel, purge };
    Ok(Json(calls::remove_account(&relay, request).await?.into()))
}

/// Seals every stored token to the workers' first sealing key
#[utoipa::path(post, path = "/v1/tokens/reseal", tag = "accounts",
    responses((status = 200, body = Resealed, description = "With none left, older keys may go.")))]
async fn reseal_tokens(relay: Relay) -> Result<Json<Resealed>, Problem> {
    let done =
        relay.accounts(|mut it| async move { it.reseal_tokens(ResealTokensRequest {}).await });
    Ok(Json(done.await?.into_inner().into()))
}
