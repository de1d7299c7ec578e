//! Files as the bodies of requests and answers.

use std::{fs::File, io, str::FromStr};

use axum::extract::Request;
use http::{StatusCode, header::CONTENT_TYPE};
use http_body_util::BodyExt;
use ritmo_campaign::CampaignError;
use ritmo_core::Invalid;
use ritmo_files::Error;
use tokio::{
    io::AsyncWriteExt,
    sync::{Semaphore, SemaphorePermit},
    time::timeout,
};
use tracing::Instrument;
use utoipa::{
    PartialSchema, ToSchema,
    openapi::{KnownFormat, ObjectBuilder, RefOr, Schema, SchemaFormat, Type},
};

use crate::{input::SILENCE, problem::Problem};

const MOST_BYTES: usize = 512 << 20;
/// The files that are on this process's disk at once.
static STORED: Semaphore = Semaphore::const_new(32);
/// The files that are read or written at once. A large one takes a few hundred MiB of memory.
static OPEN: Semaphore = Semaphore::const_new(2);

/// Describes a body that is a file.
pub struct FileBytes;

impl PartialSchema for FileBytes {
    fn schema() -> RefOr<Schema> {
        let binary = Some(SchemaFormat::KnownFormat(KnownFormat::Binary));
        ObjectBuilder::new().schema_type(Type::String).format(binary).into()
    }
}

impl ToSchema for FileBytes {}

/// Waits for a turn to work on a file.
pub async fn turn() -> Result<SemaphorePermit<'static>, Problem> {
    OPEN.acquire().await.map_err(|_| Problem::unavailable("this process is stopping"))
}

/// Does the work of a turn to its end, even if the caller leaves. So no file is left half queued for
/// that, and no turn ends while its memory is in use.
pub async fn finish<T: Send + 'static, E: Into<Problem> + Send + 'static>(
    turn: SemaphorePermit<'static>,
    work: impl Future<Output = Result<T, E>> + Send + 'static,
) -> Result<T, Problem> {
    let task = tokio::spawn(async move { (work.await, turn).0 }.in_current_span());
    task.await.map_err(io::Error::from)?.map_err(Into::into)
}

/// Copies a body to a temporary file, and waits for a turn. The caller's key must have been checked.
pub async fn receive(request: Request) -> Result<(File, SemaphorePermit<'static>), Problem> {
    if request
        .headers()
        .get(CONTENT_TYPE)
        .is_some_and(|it| it.as_bytes().starts_with(b"multipart/"))
    {
        let problem = "must be the file itself, as with curl's --data-binary, and not a form";
        return Err(Invalid::new("body", problem).into());
    }
    let mut body = request.into_body();
    let busy = |_| Problem::unavailable("too many uploads are under way");
    let _stored = STORED.try_acquire().map_err(busy)?;
    let (mut file, mut bytes) = (tokio::fs::File::from_std(tempfile::tempfile()?), 0);
    while let Some(frame) = timeout(SILENCE, body.frame()).await.map_err(|_| Problem::stalled())? {
        let frame = frame.map_err(|_| Invalid::new("body", "was cut short"))?;
        let data = frame.into_data().unwrap_or_default();
        bytes += data.len();
        if bytes > MOST_BYTES {
            return Err(Problem::too_large(MOST_BYTES));
        }
        file.write_all(&data).await?;
    }
    file.flush().await?;
    Ok((file.into_std().await, turn().await?))
}

/// Reads a parameter that may be left out.
pub fn parse<T: FromStr<Err: Into<String>>>(
    field: &str,
    given: Option<String>,
) -> Result<Option<T>, Invalid> {
    given.map(|text| text.parse().map_err(|problem| Invalid::new(field, problem))).transpose()
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        Self::unavailable(format!("a temporary file failed: {error}"))
    }
}

impl From<CampaignError> for Problem {
    fn from(error: CampaignError) -> Self {
        match error {
            CampaignError::Invalid(invalid) => invalid.into(),
            CampaignError::Client(error) => error.into(),
            CampaignError::File(Error::Io(error)) => error.into(),
            CampaignError::File(Error::File(problem)) => Invalid::new("body", problem).into(),
            CampaignError::File(Error::Rows { faults, skippable }) => {
                let mend = if skippable { "; skip_invalid=true leaves them out" } else { "" };
                let detail = format!("{} of the file's rows have a fault{mend}", faults.count);
                let mut problem = Self::new(StatusCode::BAD_REQUEST, "invalid_rows", detail);
                problem.rows = Some(Box::new((&faults).into()));
                problem
            }
            CampaignError::Repeat(repeat) => {
                let detail = format!("the file is a repeat: {repeat}; again=true sends them again");
                Self::new(StatusCode::CONFLICT, "repeat", detail)
            }
            CampaignError::OtherText(_) => {
                let detail = format!(
                    "{error}. Cancel them first, or send both with another batch or again=true"
                );
                Self::new(StatusCode::CONFLICT, "repeat", detail)
            }
            CampaignError::NoJobs => {
                Self::new(StatusCode::NOT_FOUND, "not_found", error.to_string())
            }
        }
    }
}
