//! Errors, as `application/problem+json` (RFC 9457).

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use http::{
    HeaderValue, StatusCode,
    header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE},
};
use ritmo_client::Error;
use ritmo_core::Invalid;
use ritmo_proto::Cause;
use serde::Serialize;
use tonic::{Code, Status};
use tonic_types::StatusExt;
use utoipa::ToSchema;

use crate::documents::campaigns::FaultsDocument;

pub const MEDIA_TYPE: &str = "application/problem+json";

/// Why a request was refused. It never repeats a token, a number or a text.
#[derive(Debug, Serialize, ToSchema)]
pub struct Problem {
    /// The name of the HTTP status.
    title: &'static str,
    /// The HTTP status.
    status: u16,
    /// The kind of fault, for programs, such as `invalid` or `not_found`.
    code: &'static str,
    /// The cause, for people.
    pub detail: String,
    /// The fields at fault.
    pub errors: Vec<FieldFault>,
    /// The rows at fault, if the body is a file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows: Option<Box<FaultsDocument>>,
}

/// A fault in one field of the input.
#[derive(Debug, Serialize, ToSchema)]
pub struct FieldFault {
    /// Such as `messages[2].to`.
    pub field: String,
    /// What is wrong with it.
    problem: String,
}

impl Problem {
    pub fn new(status: StatusCode, code: &'static str, detail: impl Into<String>) -> Self {
        let title = status.canonical_reason().unwrap_or_default();
        Self {
            title,
            status: status.as_u16(),
            code,
            detail: with_fields(&detail.into()),
            errors: Vec::new(),
            rows: None,
        }
    }

    pub fn status(&self) -> StatusCode {
        StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }

    pub fn unavailable(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", detail)
    }

    pub fn stalled() -> Self {
        Self::new(StatusCode::REQUEST_TIMEOUT, "stalled", "the body has stalled")
    }

    pub fn too_large(bytes: usize) -> Self {
        let detail = format!("the request is larger than {} MiB", bytes >> 20);
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", detail)
    }

    /// Drops the start of each field's name, where gRPC nests what HTTP does not.
    pub fn unnested(mut self, parent: &str) -> Self {
        let fields = self.errors.iter_mut().map(|fault| &mut fault.field);
        for text in fields.chain([&mut self.detail]).filter(|text| text.starts_with(parent)) {
            text.replace_range(..parent.len(), "");
        }
        self
    }
}

/// Messages that the CLI shares name its flags. Here `--to-column` is the field `to_column`.
pub fn with_fields(message: &str) -> String {
    let mut parts = message.split(" --");
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let end = part.find(|c: char| !c.is_ascii_lowercase() && c != '-').unwrap_or(part.len());
        let (field, rest) = (part[..end].replace('-', "_"), &part[end..]);
        text += &match rest.strip_prefix(' ') {
            _ if field.is_empty() => format!(" --{rest}"),
            Some(value) if text.ends_with("as in") => format!(" {field}={value}"),
            _ => format!(" `{field}`{rest}"),
        };
    }
    text
}

impl From<Invalid> for Problem {
    fn from(invalid: Invalid) -> Self {
        let problem = Self::new(StatusCode::BAD_REQUEST, "invalid", invalid.to_string());
        Self {
            errors: vec![FieldFault {
                field: invalid.field,
                problem: with_fields(&invalid.problem),
            }],
            ..problem
        }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(invalid) => invalid.into(),
            Error::Status(status) => status.into(),
            other => Status::new(other.code(), other.to_string()).into(),
        }
    }
}

impl From<Status> for Problem {
    fn from(answer: Status) -> Self {
        let is_redis = answer
            .get_details_error_info()
            .is_some_and(|it| it.reason == Cause::Redis.as_str_name());
        let (status, code) = match answer.code() {
            Code::Unavailable | Code::DeadlineExceeded | Code::Cancelled => {
                (StatusCode::SERVICE_UNAVAILABLE, "unavailable")
            }
            // It is no conflict, which a caller would take to mean that its message is there.
            Code::FailedPrecondition | Code::ResourceExhausted if is_redis => {
                (StatusCode::SERVICE_UNAVAILABLE, "unavailable")
            }
            Code::InvalidArgument | Code::OutOfRange => (StatusCode::BAD_REQUEST, "invalid"),
            Code::Unauthenticated => (StatusCode::UNAUTHORIZED, "bad_key"),
            Code::PermissionDenied => (StatusCode::FORBIDDEN, "forbidden"),
            Code::NotFound => (StatusCode::NOT_FOUND, "not_found"),
            Code::AlreadyExists | Code::FailedPrecondition | Code::Aborted => {
                (StatusCode::CONFLICT, "conflict")
            }
            Code::ResourceExhausted => (StatusCode::TOO_MANY_REQUESTS, "full"),
            _ => (StatusCode::INTERNAL_SERVER_ERROR, "internal"),
        };
        let faults =
            answer.get_details_bad_request().into_iter().flat_map(|it| it.field_violations);
        let errors =
            faults.map(|it| FieldFault { field: it.field, problem: with_fields(&it.description) });
        Self { errors: errors.collect(), ..Self::new(status, code, answer.message()) }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = self.status();
        let mut response = (status, [(CONTENT_TYPE, MEDIA_TYPE)], Json(self)).into_response();
        let hint = match status {
            StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, "Bearer")),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                Some((RETRY_AFTER, "1"))
            }
            _ => None,
        };
        response.headers_mut().extend(hint.map(|(name, it)| (name, HeaderValue::from_static(it))));
        response
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_become_fields() {
        for (shared, own) in [
            ("pass --country, as in --country BR", "pass `country`, as in country=BR"),
            ("with --to-column and --text-column", "with `to_column` and `text_column`"),
            (r#"the headings "--a" -- é"#, r#"the headings "--a" -- é"#),
        ] {
            assert_eq!(with_fields(shared), own);
        }
    }
}
