//! Takes the providers' webhooks. They can set no header, so their key stands in the path.

use axum::{
    Json,
    extract::{Request, State},
};
use http::StatusCode;
use prost::Message as _;
use ritmo_client::Client;
use ritmo_core::{Invalid, bounds};
use ritmo_proto::{Receipt, RecordRequest};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::Routes;
use crate::{
    Shared,
    input::{self, Path, Query},
    problem::Problem,
};

pub fn routes() -> Routes {
    Routes::default().routes(routes!(take_receipts, verify_receipts))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct ReceiptsPath {
    /// The account that the webhooks are about.
    account: String,
    /// An API key with the role `receipts`.
    secret: String,
}

/// What was read from a webhook.
#[derive(Serialize, ToSchema)]
struct Taken {
    /// How many receipts it held. One about anything else holds none.
    receipts: usize,
}

/// Takes a webhook of the account's provider
///
/// It answers once the receipts are durable. They may come in any order, and more than once.
#[utoipa::path(post, path = "/v1/receipts/{account}/{secret}", tag = "receipts", params(ReceiptsPath),
    security(()), request_body(content = serde_json::Value, description = "As the provider sends it."),
    responses((status = 200, body = Taken, description = "The webhook has been read.")))]
async fn take_receipts(
    State(shared): State<Shared>,
    Path(path): Path<ReceiptsPath>,
    request: Request,
) -> Result<Json<Taken>, Problem> {
    let client = path.client(&shared)?;
    let provider = path.record(&client, &[]).await?;
    let Some(provider) = shared.providers.get(&provider).ok().filter(|it| it.has_receipts()) else {
        let detail = format!("this process's config has no [[providers.{provider}.receipts]]");
        return Err(Problem::new(StatusCode::CONFLICT, "conflict", detail));
    };
    let body = input::bytes(request.into_body(), bounds::GRPC_BYTES).await?;
    let receipts = provider.receipts(&input::json(&body)?);
    // Ids and texts are bounded, so that even the largest receipt leaves room in a call.
    let (mut count, mut bytes) = (0, 0);
    let fits = |one: &Receipt, _: &Receipt| {
        (count, bytes) = (count + 1, bytes + one.encoded_len());
        let is_full = count == bounds::PAGE || bytes > bounds::GRPC_BYTES / 2;
        if is_full {
            (count, bytes) = (0, 0);
        }
        !is_full
    };
    for some in Vec::from_iter(receipts.chunk_by(fits)) {
        path.record(&client, some).await?;
    }
    Ok(Json(Taken { receipts: receipts.len() }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Handshake {
    /// The text to give back.
    #[serde(rename = "hub.challenge")]
    #[param(min_length = 1)]
    challenge: String,
}

/// Answers Meta's check of a webhook's address
///
/// The secret in the path is what is checked, so any `hub.verify_token` will do.
#[utoipa::path(get, path = "/v1/receipts/{account}/{secret}", tag = "receipts",
    params(ReceiptsPath, Handshake), security(()),
    responses((status = 200, body = String, content_type = "text/plain", description = "The challenge.")))]
async fn verify_receipts(
    State(shared): State<Shared>,
    Path(path): Path<ReceiptsPath>,
    handshake: Result<Query<Handshake>, Problem>,
) -> Result<String, Problem> {
    path.record(&path.client(&shared)?, &[]).await?;
    Ok(handshake?.0.challenge)
}

impl ReceiptsPath {
    /// The address is open to the internet, so its key is checked even by a fleet that has none.
    fn client(&self, shared: &Shared) -> Result<Client, Problem> {
        let client = shared.client.on_behalf_of(Some(&self.secret), true);
        Ok(client.map_err(|_| Invalid::new("secret", "is not an API key"))?)
    }

    /// Returns the account's provider.
    async fn record(&self, client: &Client, receipts: &[Receipt]) -> Result<String, Problem> {
        let response = client.receipts(|mut service| {
            let request =
                RecordRequest { account: self.account.clone(), receipts: receipts.into() };
            async move { service.record(request).await }
        });
        Ok(response.await?.into_inner().provider)
    }
}
