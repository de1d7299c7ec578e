//! Refuses a query or a body where an operation takes none. `pause?batch=march` must not pause the
//! whole account.

use std::{collections::HashMap, sync::LazyLock};

use axum::extract::Request;
use http::Method;
use hyper::body::Body as _;
use ritmo_core::Invalid;
use utoipa::openapi::path::ParameterIn;

use crate::spec;

/// Many clients send this with every POST.
const NO_MEMBERS: u64 = "{}".len() as u64;

struct Takes {
    method: Method,
    query: bool,
    body: bool,
}

static OPERATIONS: LazyLock<HashMap<String, Vec<Takes>>> = LazyLock::new(|| {
    let routes = spec::openapi().paths.paths.into_iter().map(|(route, mut path)| {
        let takes = spec::operations(&mut path).map(|(method, operation)| Takes {
            method,
            query: operation
                .parameters
                .iter()
                .flatten()
                .any(|it| it.parameter_in == ParameterIn::Query),
            body: operation.request_body.is_some(),
        });
        (route, takes.collect())
    });
    // A provider may add what it likes to its webhooks.
    routes.filter(|(route, _)| !route.starts_with("/v1/receipts/")).collect()
});

pub fn refuse(route: &str, request: &Request) -> Result<(), Invalid> {
    let mut operations = OPERATIONS.get(route).into_iter().flatten();
    let Some(takes) = operations.find(|it| it.method == request.method()) else { return Ok(()) };
    let query = request.uri().query().filter(|_| !takes.query).unwrap_or_default();
    if let Some((name, _)) = form_urlencoded::parse(query.as_bytes()).next() {
        return Err(Invalid::new(name, "is not a known field; this route takes no query"));
    }
    if !takes.body && request.body().size_hint().lower() > NO_MEMBERS {
        return Err(Invalid::new("body", "is not taken by this route"));
    }
    Ok(())
}
