//! Reads, retries, cancels and resolves jobs.

use axum::{Json, extract::State};
use http::{HeaderMap, StatusCode};
use ritmo_campaign::batches;
use ritmo_client::Client;
use ritmo_core::random_key;
use ritmo_proto::{
    CancelRequest, GetRequest, Job, JobState, ListRequest, ResolveRequest, RetryRequest, Selection,
    watch_response::Update,
};
use utoipa_axum::routes;

use super::{
    Routes,
    wait::{self, WaitQuery},
};
use crate::{
    Shared, calls,
    documents::{
        campaigns::BatchDocument,
        filters::{JobQuery, JobSelection},
        jobs::{Changed, JobDocument, JobPage, Resolution, RetryQuery},
    },
    input::{self, Body, Path, Query},
    problem::Problem,
    relay::Relay,
};

pub fn routes() -> Routes {
    Routes::default()
        .routes(routes!(list_jobs))
        .routes(routes!(get_job))
        .routes(routes!(get_batch))
        .routes(routes!(retry_job))
        .routes(routes!(cancel_job))
        .routes(routes!(resolve_job))
        .routes(routes!(retry_jobs))
        .routes(routes!(cancel_jobs))
}

/// Lists jobs, newest first, a page at a time
#[utoipa::path(get, path = "/v1/jobs", tag = "jobs", params(JobQuery),
    responses((status = 200, body = JobPage, description = "One page.")))]
async fn list_jobs(relay: Relay, Query(query): Query<JobQuery>) -> Result<Json<JobPage>, Problem> {
    let request = ListRequest::try_from(query)?;
    Ok(Json((&calls::list(&relay, request).await?).into()))
}

/// Reads one job, with its attempts
#[utoipa::path(get, path = "/v1/jobs/{id}", tag = "jobs", params(("id" = String, Path), WaitQuery),
    responses((status = 200, body = JobDocument, description = "The job as it is now.")))]
async fn get_job(
    relay: Relay,
    State(shared): State<Shared>,
    Path(id): Path<String>,
    Query(wait): Query<WaitQuery>,
) -> Result<Json<JobDocument>, Problem> {
    if let deadline @ Some(_) = wait.deadline()?
        && let Some(Update::Job(job)) =
            wait::latest(relay.watch_job(&id), deadline, &shared).await?
    {
        return Ok(Json((&job).into()));
    }
    Ok(Json((&job(&relay, id).await?).into()))
}

/// Counts the jobs of a batch, and gives its pause and hours
#[utoipa::path(get, path = "/v1/accounts/{account}/batches/{batch}", tag = "jobs",
    params(("account" = String, Path), ("batch" = String, Path), WaitQuery),
    responses((status = 200, body = BatchDocument, description = "How it stands.")))]
async fn get_batch(
    relay: Relay,
    State(shared): State<Shared>,
    Path((account, batch)): Path<(String, String)>,
    Query(wait): Query<WaitQuery>,
) -> Result<Json<BatchDocument>, Problem> {
    match wait::latest(relay.watch_batch(&account, &batch), wait.deadline()?, &shared).await? {
        Some(Update::Counts(_)) => {
            Ok(Json((&batches::get(&relay, &account, &batch).await?).into()))
        }
        _ => Err(Problem::unavailable("the coordinator gave no counts")),
    }
}

/// Queues a failed, unknown, cancelled or expired job again
///
/// An unknown job may have arrived already. A job that has been sent gives 409.
#[utoipa::path(post, path = "/v1/jobs/{id}/retry", tag = "jobs",
    params(("id" = String, Path), RetryQuery, ("Idempotency-Key" = Option<String>, Header,
        nullable = false, min_length = 1, max_length = 200,
        description = "A repeat with the same key leaves the job alone.")),
    responses((status = 200, body = Changed, description = "The job has been queued again.")))]
async fn retry_job(
    relay: Relay,
    Path(id): Path<String>,
    Query(query): Query<RetryQuery>,
    headers: HeaderMap,
) -> Result<Json<Changed>, Problem> {
    let changed = retry(&relay, only(&id), query, &headers).await?;
    // A repeat may find the job sent, or failed once more, by the attempt that it asked for.
    let is_repeat = |job: &Job| {
        headers.contains_key(input::IDEMPOTENCY_KEY)
            && job.attempts.iter().any(|attempt| !attempt.retried_by.is_empty())
    };
    confirm(&relay, id, changed, |job| job.state().is_open() || is_repeat(job)).await
}

/// Cancels a queued, failed or unknown job
///
/// A job that is with a worker, has been sent or has expired gives 409.
#[utoipa::path(post, path = "/v1/jobs/{id}/cancel", tag = "jobs", params(("id" = String, Path)),
    responses((status = 200, body = Changed, description = "The job is cancelled.")))]
async fn cancel_job(relay: Relay, Path(id): Path<String>) -> Result<Json<Changed>, Problem> {
    let changed = cancel(&relay, only(&id)).await?;
    confirm(&relay, id, changed, |job| job.state() == JobState::Cancelled).await
}

/// Records whether an unknown job was sent
///
/// It sends nothing. A job that has ended otherwise gives 409.
#[utoipa::path(post, path = "/v1/jobs/{id}/resolve", tag = "jobs", params(("id" = String, Path)),
    request_body = Resolution,
    responses((status = 200, body = Changed, description = "The job is sent, or failed.")))]
async fn resolve_job(
    relay: Relay,
    Path(id): Path<String>,
    Body(Resolution { sent, by }): Body<Resolution>,
) -> Result<Json<Changed>, Problem> {
    let (state, by) =
        (if sent { JobState::Sent } else { JobState::Failed }, by.unwrap_or_default());
    let request = ResolveRequest { jobs: Some(only(&id)), state: state.into(), by };
    let changed = calls::resolve(&relay, request).await?.changed;
    confirm(&relay, id, changed, |job| job.state() == state).await
}

/// Queues failed jobs again
///
/// Unknown jobs, which may have arrived, and cancelled and expired ones are taken only by id or by
/// `state`.
#[utoipa::path(post, path = "/v1/jobs/retry", tag = "jobs", request_body = JobSelection,
    params(RetryQuery, ("Idempotency-Key" = Option<String>, Header,
        nullable = false, min_length = 1, max_length = 200,
        description = "A repeat with the same key leaves alone the jobs that it has retried.")),
    responses((status = 200, body = Changed, description = "How many were queued again.")))]
async fn retry_jobs(
    relay: Relay,
    Query(query): Query<RetryQuery>,
    headers: HeaderMap,
    Body(jobs): Body<JobSelection>,
) -> Result<Json<Changed>, Problem> {
    Ok(Json(Changed { changed: retry(&relay, jobs.try_into()?, query, &headers).await? }))
}

/// Cancels queued jobs
///
/// Failed and unknown jobs are taken only by id or by `state`.
#[utoipa::path(post, path = "/v1/jobs/cancel", tag = "jobs", request_body = JobSelection,
    responses((status = 200, body = Changed, description = "How many were cancelled.")))]
async fn cancel_jobs(
    relay: Relay,
    Body(jobs): Body<JobSelection>,
) -> Result<Json<Changed>, Problem> {
    Ok(Json(Changed { changed: cancel(&relay, jobs.try_into()?).await? }))
}

fn only(id: &str) -> Selection {
    Selection { job_ids: vec![id.into()], filter: None }
}

async fn job(client: &Client, job_id: String) -> Result<Job, Problem> {
    let request = GetRequest { job_id };
    Ok(calls::get(client, request).await?.job.unwrap_or_default())
}

async fn retry(
    client: &Client,
    jobs: Selection,
    query: RetryQuery,
    headers: &HeaderMap,
) -> Result<u64, Problem> {
    let request_id = input::idempotency_key(headers)?.map_or_else(random_key, String::from);
    let (by, expires_at) = (query.by.unwrap_or_default(), query.expires_at.map(|time| time.0));
    let request = RetryRequest { jobs: Some(jobs), by, request_id, expires_at };
    Ok(calls::retry(client, request).await?.changed)
}

async fn cancel(client: &Client, jobs: Selection) -> Result<u64, Problem> {
    let request = CancelRequest { jobs: Some(jobs) };
    Ok(calls::cancel(client, request).await?.changed)
}

/// A job that stayed as it was is a conflict, unless it is already as the caller wants it.
async fn confirm(
    client: &Client,
    id: String,
    changed: u64,
    is_as_wanted: impl FnOnce(&Job) -> bool,
) -> Result<Json<Changed>, Problem> {
    if changed == 0
        && let job = job(client, id).await?
        && !is_as_wanted(&job)
    {
        let detail = format!("the job's state is {}, so it stays as it is", job.state().word());
        return Err(Problem::new(StatusCode::CONFLICT, "conflict", detail));
    }
    Ok(Json(Changed { changed }))
}
