//! Passes a request on to the coordinators, under its caller's key.

use std::ops::Deref;

use axum::extract::FromRequestParts;
use http::{HeaderMap, StatusCode, header::AUTHORIZATION, request::Parts};
use ritmo_client::Client;

use crate::{
    Shared,
    guard::{self, Entry},
    problem::Problem,
};

/// A client that shows the request's key, and never this process's own.
pub struct Relay(Client);

impl FromRequestParts<Shared> for Relay {
    type Rejection = Problem;

    async fn from_request_parts(head: &mut Parts, shared: &Shared) -> Result<Self, Problem> {
        guard::check_origin(&head.headers)?;
        let key = head.headers.get(AUTHORIZATION).and_then(|value| {
            let (scheme, key) = value.to_str().ok()?.split_once(' ')?;
            scheme.eq_ignore_ascii_case("bearer").then(|| key.trim())
        });
        Self::showing(key, shared, &head.headers)
    }
}

impl Relay {
    /// The API's key comes from `Authorization` alone, and the console's from its cookie alone.
    pub fn showing(
        key: Option<&str>,
        shared: &Shared,
        headers: &HeaderMap,
    ) -> Result<Self, Problem> {
        let is_required = guard::needs_key(shared.entry, headers);
        if is_required && key.is_none() {
            let detail = match shared.entry {
                Entry::Key => "show an API key, as in `Authorization: Bearer KEY`",
                _ => "Host is not localhost or a loopback address, so an API key is needed",
            };
            return Err(Problem::new(StatusCode::UNAUTHORIZED, "bad_key", detail));
        }
        Ok(Self(shared.client.on_behalf_of(key, is_required)?))
    }
}

impl Deref for Relay {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.0
    }
}
