//! Why a call gave no result.

use std::{error::Error as _, iter::successors, time::Duration};

use ritmo_core::Invalid;
use ritmo_proto::{Cause, Refusal};
use tonic::{Code, Status};
use tonic_types::StatusExt;

/// Why a call gave no result. An error never comes with a permit.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// No permit can be had within the wait. Safe to retry.
    #[error("no permit within the wait ({}); try again in {retry_after:.1?}", cause.word())]
    Refused { retry_after: Duration, cause: Cause },
    /// No coordinator could serve the call. Safe to retry.
    #[error("{0}")]
    Unavailable(String),
    /// The input is at fault.
    #[error(transparent)]
    Invalid(#[from] Invalid),
    /// Any other answer, such as a wrong API key or an unknown account, with its details.
    #[error("{}", .0.message())]
    Status(Status),
}

impl Error {
    /// The gRPC code that stands for this error.
    pub fn code(&self) -> Code {
        match self {
            Self::Refused { .. } => Code::ResourceExhausted,
            Self::Unavailable(_) => Code::Unavailable,
            Self::Invalid(_) => Code::InvalidArgument,
            Self::Status(status) => status.code(),
        }
    }

    /// Names the coordinator that could not be reached.
    pub(crate) fn at(url: &str, status: Status) -> Self {
        // Only a fault of the connection has a source, and its last one is the plain cause.
        match successors(status.source(), |error| (*error).source()).last() {
            Some(cause) => Self::Unavailable(format!("no answer from {url}: {cause}")),
            None => status.into(),
        }
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        if status.code() == Code::Unavailable || status.source().is_some() {
            return Self::Unavailable(status.message().into());
        }
        let faults = status.get_details_bad_request().map(|details| details.field_violations);
        match (status.code(), faults.as_deref()) {
            (Code::InvalidArgument, Some([fault])) => {
                Invalid::new(&fault.field, &fault.description).into()
            }
            // A server gives no words for a call that it does not know.
            (Code::Unimplemented, _) => Self::Status(Status::unimplemented(
                "the coordinator does not know this call; upgrade it to this release",
            )),
            _ => Self::Status(status),
        }
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match Code::from(refusal.code) {
            Code::ResourceExhausted => Self::Refused {
                retry_after: Duration::try_from_secs_f64(refusal.retry_seconds).unwrap_or_default(),
                cause: refusal.cause(),
            },
            Code::InvalidArgument => {
                let named = format!("{}: ", refusal.field);
                Invalid::new(refusal.field, refusal.message.trim_start_matches(&named)).into()
            }
            code => Status::new(code, refusal.message).into(),
        }
    }
}
