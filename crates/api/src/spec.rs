//! The OpenAPI document, which is made from the routes themselves.

use http::Method;
use utoipa::{
    OpenApi,
    openapi::{
        self, Content, PathItem, Ref, ResponseBuilder,
        path::Operation,
        security::{Http, HttpAuthScheme, SecurityScheme},
    },
};

use crate::{
    problem::{self, Problem},
    routes,
};

#[derive(OpenApi)]
#[openapi(
    info(title = "Ritmo", description = "Queues WhatsApp messages, and steers their sending."),
    components(schemas(Problem)),
    security(("key" = []))
)]
struct Frame;

/// What `/openapi.json` serves.
pub fn openapi() -> openapi::OpenApi {
    let mut spec = Frame::openapi().merge_from(routes::all().into_openapi());
    let key = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    spec.components.get_or_insert_default().add_security_scheme("key", key);
    let errors = [
        ("4XX", "The request is refused, and the problem says why."),
        ("5XX", "Ritmo cannot serve the request now."),
    ];
    for path in spec.paths.paths.values_mut() {
        for (_, operation) in operations(path) {
            for (statuses, description) in errors {
                let content = Content::new(Some(Ref::from_schema_name("Problem")));
                let response = ResponseBuilder::new()
                    .description(description)
                    .content(problem::MEDIA_TYPE, content);
                operation.responses.responses.insert(statuses.into(), response.into());
            }
        }
    }
    spec
}

pub fn operations(path: &mut PathItem) -> impl Iterator<Item = (Method, &mut Operation)> {
    let all = [
        (Method::GET, &mut path.get),
        (Method::POST, &mut path.post),
        (Method::PUT, &mut path.put),
        (Method::PATCH, &mut path.patch),
        (Method::DELETE, &mut path.delete),
    ];
    all.into_iter().filter_map(|(method, operation)| Some((method, operation.as_mut()?)))
}
