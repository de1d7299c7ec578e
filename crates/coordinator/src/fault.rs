//! Why a call is refused, and how that reads in gRPC.

use std::{collections::HashMap, time::Duration};

use ritmo_core::{Invalid, access::Denied};
use ritmo_proto::{Cause, Refusal};
use ritmo_store::StoreError;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

#[derive(Debug, Clone, thiserror::Error)]
pub enum Fault {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error(transparent)]
    Denied(#[from] Denied),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("no permit within the wait: {}; the next is at least {estimate:.1?} away", explain(*cause))]
    Wait { estimate: Duration, cause: Cause },
    #[error("this coordinator has reached its limit of {0}")]
    Overloaded(&'static str),
    #[error("the account's backlog is full at {0} queued jobs (outbox.max_backlog)")]
    BacklogFull(u64),
    #[error("{} key(s) already belong to a job with other content, so nothing was queued", .0.len())]
    Conflicts(Vec<usize>),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Taken(String),
    /// Something else must be done first, which the text names.
    #[error("{0}")]
    Unmet(String),
    #[error("no worker with the sealing key is connected to this coordinator")]
    NoWorkerHere,
    #[error("the worker has been silent for too long")]
    Silent,
    #[error("this coordinator is stopping")]
    Stopping,
}

pub fn explain(cause: Cause) -> &'static str {
    match cause {
        Cause::Throttled => "the provider asked for a pause",
        Cause::Paused => "an operator paused the budget",
        Cause::Scope => "one of the request's scopes is full or paused",
        Cause::Unspecified => "budget was free",
        _ => "the rate limit is in full use",
    }
}

impl Fault {
    /// What RetryInfo can hold, and more than any caller waits.
    const LONGEST_ESTIMATE: Duration = Duration::from_secs(365 * 86_400);

    pub fn wait(estimate: Duration, cause: Cause) -> Self {
        Self::Wait { estimate: estimate.min(Self::LONGEST_ESTIMATE), cause }
    }

    pub fn no_job() -> Self {
        Self::NotFound("no such job: the id is wrong, or its retention has passed".into())
    }

    pub fn never_fits(most: u32) -> Self {
        Invalid::new("cost", format!("can never fit: the limit is {most}")).into()
    }

    fn code(&self) -> Code {
        match self {
            Self::Invalid(_) => Code::InvalidArgument,
            Self::Denied(Denied::UnknownKey) => Code::Unauthenticated,
            Self::Denied(Denied::Lacks(_) | Denied::Confined | Denied::FleetOnly) => {
                Code::PermissionDenied
            }
            Self::Wait { .. } | Self::Overloaded(_) | Self::BacklogFull(_) => {
                Code::ResourceExhausted
            }
            Self::Store(StoreError::Full) => Code::ResourceExhausted,
            Self::Store(StoreError::NotDurable(_) | StoreError::NewerFormat(_)) => {
                Code::FailedPrecondition
            }
            Self::Store(StoreError::Script(_) | StoreError::Config { .. }) => Code::Internal,
            Self::Store(
                StoreError::Unavailable(_)
                | StoreError::Unconfirmed(_)
                | StoreError::Moving
                | StoreError::OlderFormat,
            )
            | Self::NoWorkerHere
            | Self::Silent
            | Self::Stopping => Code::Unavailable,
            Self::Unmet(_) => Code::FailedPrecondition,
            Self::Conflicts(_) | Self::Taken(_) => Code::AlreadyExists,
            Self::NotFound(_) => Code::NotFound,
        }
    }

    fn retry(&self) -> Option<(Duration, Cause)> {
        match *self {
            Self::Wait { estimate, cause } => Some((estimate, cause)),
            Self::Overloaded(_) => Some((Duration::from_secs(1), Cause::Budget)),
            _ => None,
        }
    }
}

impl From<Fault> for Status {
    fn from(fault: Fault) -> Self {
        let mut details = ErrorDetails::new();
        if let Some((estimate, cause)) = fault.retry() {
            details.set_retry_info(Some(estimate)).set_error_info(
                cause.as_str_name(),
                "ritmo",
                HashMap::new(),
            );
        }
        match &fault {
            Fault::Invalid(invalid) => {
                _ = details.add_bad_request_violation(&invalid.field, &invalid.problem)
            }
            // Details travel in a header, which clients cap at 8 KiB.
            Fault::Conflicts(places) => places.iter().take(50).for_each(|place| {
                details.add_bad_request_violation(
                    format!("messages[{place}].key"),
                    "belongs to other content",
                );
            }),
            Fault::Store(_) => {
                _ = details.set_error_info(Cause::Redis.as_str_name(), "ritmo", HashMap::new())
            }
            _ => {}
        }
        Self::with_error_details(fault.code(), fault.to_string(), details)
    }
}

impl From<Fault> for Refusal {
    fn from(fault: Fault) -> Self {
        let (retry, cause) = fault.retry().unwrap_or_default();
        let field = if let Fault::Invalid(invalid) = &fault {
            invalid.field.clone()
        } else {
            String::new()
        };
        Self {
            code: fault.code().into(),
            message: fault.to_string(),
            retry_seconds: retry.as_secs_f64(),
            cause: cause.into(),
            field,
        }
    }
}
