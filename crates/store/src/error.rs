//! Why Redis did not do what was asked.

use redis::RedisError;

use crate::format::CURRENT;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    #[error("redis.{key}: {problem}")]
    Config { key: &'static str, problem: String },
    /// The call may or may not have run.
    #[error("Redis is unavailable: {0}")]
    Unavailable(String),
    #[error(
        "Redis is at its maxmemory, so it takes no new jobs; those already queued still go out"
    )]
    Full,
    #[error("this Redis could lose jobs, so none is taken or sent: {0}")]
    NotDurable(String),
    #[error("Redis cannot confirm writes, so no job is taken or sent: {0}")]
    Unconfirmed(String),
    /// The call did not run.
    #[error("Redis is moving this data to another shard; try again")]
    Moving,
    #[error(
        "Redis holds data in format 1, which a coordinator of this version upgrades as it starts"
    )]
    OlderFormat,
    #[error(
        "Redis holds data in format {0}, and this Ritmo reads only format {CURRENT}; upgrade Ritmo"
    )]
    NewerFormat(String),
    #[error("Redis refused a script: {0}")]
    Script(String),
}

impl StoreError {
    pub(crate) fn unavailable(cause: impl ToString) -> Self {
        Self::Unavailable(cause.to_string())
    }

    /// Names the server, where the cause lies with it as a whole.
    pub(crate) fn at(self, address: impl ToString) -> Self {
        let prefix = address.to_string() + ": ";
        match self {
            Self::Unavailable(cause) | Self::Script(cause) => {
                Self::Unavailable(prefix.clone() + cause.strip_prefix(&prefix).unwrap_or(&cause))
            }
            other => other,
        }
    }

    pub(crate) fn malformed() -> Self {
        Self::Script("its reply is malformed".into())
    }
}

impl From<RedisError> for StoreError {
    fn from(error: RedisError) -> Self {
        match error.code() {
            Some("OOM") => Self::Full,
            Some("ASK" | "MOVED" | "TRYAGAIN") => Self::Moving,
            Some("MISCONF") => Self::Unavailable(format!(
                "it cannot write to its disk; if the disk is full, make space there ({error})"
            )),
            None
            | Some(
                "BUSY" | "CLUSTERDOWN" | "LOADING" | "MASTERDOWN" | "NOAUTH" | "NOREPLICAS"
                | "READONLY" | "UNBLOCKED" | "WRONGPASS",
            ) => Self::unavailable(error),
            // A script may give its error any code.
            Some(_) => Self::Script(error.to_string()),
        }
    }
}
