//! Why Redis did not do what was asked.

use redis::RedisError;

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
    #[error("this Redis could lose jobs, so it takes none: {0}")]
    NotDurable(String),
    #[error(
        "Redis holds data in format {0}, and this Ritmo reads only format {FORMAT}; upgrade Ritmo"
    )]
    NewerFormat(String),
    #[error("Redis refused a script: {0}")]
    Script(String),
}

/// The version of everything that Ritmo stores.
pub(crate) const FORMAT: &str = "1";

impl StoreError {
    pub(crate) fn unavailable(cause: impl ToString) -> Self {
        Self::Unavailable(cause.to_string())
    }

    pub(crate) fn malformed() -> Self {
        Self::Script("its reply is malformed".into())
    }
}

impl From<RedisError> for StoreError {
    fn from(error: RedisError) -> Self {
        match error.code() {
            Some("OOM") => Self::Full,
            Some("ERR" | "WRONGTYPE" | "NOPERM") => Self::Script(error.to_string()),
            _ => Self::unavailable(error),
        }
    }
}
