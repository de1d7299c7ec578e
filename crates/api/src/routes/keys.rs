//! Makes, lists and revokes API keys.

use axum::Json;
use http::StatusCode;
use ritmo_proto::{AddKeyRequest, ListKeysRequest, RemoveKeyRequest, VerifyKeyRequest};
use utoipa_axum::routes;

use super::Routes;
use crate::{
    calls,
    documents::keys::{AddedKey, KeyDocument, KeyList, NewKey, RevokedKey},
    input::{Body, Path},
    problem::Problem,
    relay::Relay,
};

pub fn routes() -> Routes {
    Routes::default()
        .routes(routes!(add_key, list_keys))
        .routes(routes!(remove_key))
        .routes(routes!(own_key))
}

/// Makes a key
///
/// The first key of a fleet that has none must be an admin's, and closes it to callers without one.
#[utoipa::path(post, path = "/v1/keys", tag = "keys", request_body = NewKey,
    responses((status = 201, body = AddedKey, description = "The key, which is shown only now.")))]
async fn add_key(
    relay: Relay,
    Body(new): Body<NewKey>,
) -> Result<(StatusCode, Json<AddedKey>), Problem> {
    let request = AddKeyRequest { key: Some(new.try_into()?) };
    Ok((StatusCode::CREATED, Json(calls::add_key(&relay, request).await?.into())))
}

/// Lists the keys, without their secrets
#[utoipa::path(get, path = "/v1/keys", tag = "keys",
    responses((status = 200, body = KeyList, description = "Stored keys, and those in the config.")))]
async fn list_keys(relay: Relay) -> Result<Json<KeyList>, Problem> {
    Ok(Json(calls::list_keys(&relay, ListKeysRequest {}).await?.into()))
}

/// Revokes a stored key
///
/// A key in the config, or the last admin key, gives 409.
#[utoipa::path(delete, path = "/v1/keys/{name}", tag = "keys", params(("name" = String, Path)),
    responses((status = 200, body = RevokedKey, description = "Its open streams have ended too.")))]
async fn remove_key(relay: Relay, Path(name): Path<String>) -> Result<Json<RevokedKey>, Problem> {
    let request = RemoveKeyRequest { name: name.clone() };
    calls::remove_key(&relay, request).await?;
    Ok(Json(RevokedKey { revoked: name }))
}

/// Describes the key that the request shows
#[utoipa::path(get, path = "/v1/key", tag = "keys",
    responses((status = 200, body = KeyDocument, description = "What the key may do.")))]
async fn own_key(relay: Relay) -> Result<Json<KeyDocument>, Problem> {
    let own = calls::verify_key(&relay, VerifyKeyRequest::default()).await?;
    Ok(Json(own.key.unwrap_or_default().into()))
}
