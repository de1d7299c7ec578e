//! Reads, follows, retries and cancels jobs.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use prost::Message as _;
use ritmo_core::{Invalid, bounds, message};
use ritmo_proto::{
    CancelRequest, CancelResponse, Filter, Job,
    JobState::{self, Cancelled, Failed, Queued, Sending, Unknown},
    ListRequest, ListResponse, RetryRequest, RetryResponse, Selection, WatchRequest, WatchResponse,
    watch_request::Subject,
    watch_response::Update,
};
use ritmo_store::outbox::{Edit, Edited, JobId, Outbox, Pick};

use crate::{
    access::{AllowedAccount, Caller},
    fault::Fault,
    streams::Sender,
};

const DEFAULT_PAGE: usize = 50;
/// Leaves room in a gRPC message for one more job of the largest size.
const PAGE_BYTES: usize = bounds::GRPC_BYTES * 3 / 4;
/// A watch looks soon at first, since most messages go at once, and then this often.
const WATCH_EVERY: Duration = Duration::from_millis(250);
/// A claim comes back within a few round trips. A job that takes longer is with a worker.
const LAST_LOOK_FOR_RECALLED: Duration = Duration::from_millis(500);

pub async fn get(caller: &Caller, id: &JobId) -> Result<Job, Fault> {
    let job = caller.allow(&id.account)?.outbox().get(id.number).await?;
    job.ok_or_else(|| {
        Fault::NotFound("no such job: the id is wrong, or its retention has passed".into())
    })
}

pub async fn watch(
    caller: Caller,
    request: WatchRequest,
    out: Sender<WatchResponse>,
) -> Result<(), Fault> {
    let subject = request.subject.ok_or_else(|| Invalid::new("subject", "set job_id or batch"))?;
    if let Subject::Batch(batch) = &subject {
        bounds::label("batch.name", &batch.name)?;
        caller.account(&batch.account).await?;
    }
    let (mut last, mut pause) = (None, Duration::from_millis(2));
    loop {
        let (open, update) = match &subject {
            Subject::JobId(id) => {
                let job = get(&caller, &id.parse()?).await?;
                (job.state().is_open(), Update::Job(job))
            }
            Subject::Batch(batch) => {
                let counts = caller.allow(&batch.account)?.outbox().counts(&batch.name).await?;
                (counts.queued + counts.sending > 0, Update::Counts(counts))
            }
        };
        if last.as_ref() != Some(&update) {
            out.send(WatchResponse { update: Some(last.insert(update).clone()) }).await?;
        }
        if !open {
            return Ok(());
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 3 / 2).min(WATCH_EVERY);
    }
}

/// A filter that has been checked.
struct Scope {
    accounts: Vec<AllowedAccount>,
    state: Option<JobState>,
    batch: String,
    to: String,
}

impl Scope {
    async fn new(caller: &Caller, filter: Filter) -> Result<Self, Fault> {
        let Filter { account, state, batch, to } = filter;
        bounds::label("filter.batch", &batch)?;
        let state =
            JobState::try_from(state).map_err(|_| Invalid::new("filter.state", "is unknown"))?;
        let to = if to.is_empty() {
            to
        } else {
            message::recipient(&to).map_err(|it| it.within("filter"))?
        };
        let accounts = if account.is_empty() {
            caller.accounts().await?
        } else {
            vec![caller.account(&account).await?]
        };
        Ok(Self {
            accounts,
            state: Some(state).filter(|state| *state != JobState::Unspecified),
            batch,
            to,
        })
    }

    fn pick<'a>(&'a self, states: &'a [JobState]) -> Pick<'a> {
        Pick { states, batch: &self.batch, to: &self.to }
    }
}

/// A page token is the id of the job to go on after.
pub async fn list(caller: Caller, request: ListRequest) -> Result<ListResponse, Fault> {
    let size = match request.page_size as usize {
        0 => DEFAULT_PAGE,
        size => size.min(bounds::PAGE),
    };
    let resume =
        (!request.page_token.is_empty()).then(|| request.page_token.parse::<JobId>()).transpose();
    let resume = resume.map_err(|_| Invalid::new("page_token", "is not one that List returned"))?;
    let scope = Scope::new(&caller, request.filter.unwrap_or_default()).await?;

    let (mut jobs, mut bytes) = (Vec::<Job>::new(), 0);
    for account in scope
        .accounts
        .iter()
        .filter(|it| resume.as_ref().is_none_or(|id| it.name() >= id.account.as_str()))
    {
        let outbox = account.outbox();
        let mut next = Some(
            resume.as_ref().filter(|id| id.account == account.name()).map_or(0, |id| id.number),
        );
        while let Some(after) = next {
            let found;
            (found, next) = outbox.list(scope.pick(scope.state.as_slice()), after).await?;
            for job in found {
                if let Some(last) = jobs.last().filter(|_| jobs.len() == size || bytes > PAGE_BYTES)
                {
                    return Ok(ListResponse { next_page_token: last.id.clone(), jobs });
                }
                bytes += job.encoded_len();
                jobs.push(job);
            }
        }
    }
    Ok(ListResponse { jobs, next_page_token: String::new() })
}

pub async fn retry(caller: Caller, request: RetryRequest) -> Result<RetryResponse, Fault> {
    bounds::label("by", &request.by)?;
    bounds::label("request_id", &request.request_id)?;
    let request_id =
        if request.request_id.is_empty() { ritmo_core::random_key() } else { request.request_id };
    let by = if request.by.is_empty() { "unnamed" } else { &request.by };
    let retry = Edit::Retry { by, request_id: &request_id };
    let changed = change(&caller, retry, request.jobs, &[Failed], &[Unknown, Cancelled]).await?;
    Ok(RetryResponse { changed })
}

pub async fn cancel(caller: Caller, request: CancelRequest) -> Result<CancelResponse, Fault> {
    let changed =
        change(&caller, Edit::Cancel, request.jobs, &[Queued, Sending], &[Failed, Unknown]).await?;
    Ok(CancelResponse { changed })
}

/// Jobs in the `usual` states are taken by any filter, and those in `if_named` only when asked for.
async fn change(
    caller: &Caller,
    change: Edit<'_>,
    selection: Option<Selection>,
    usual: &[JobState],
    if_named: &[JobState],
) -> Result<u64, Fault> {
    let Selection { job_ids, filter } = selection.unwrap_or_default();
    let (allowed, mut changed) = ([usual, if_named].concat(), 0);
    if !job_ids.is_empty() {
        for (account, numbers) in by_account(caller, &job_ids).await? {
            let pick = Pick { states: &allowed, ..Pick::default() };
            changed += edit(&caller.allow(&account)?.outbox(), change, pick, &numbers).await?;
        }
        return Ok(changed);
    }
    let filter = filter.filter(|filter| *filter != Filter::default());
    let scope =
        Scope::new(caller, filter.ok_or_else(|| Invalid::new("jobs", "give ids or a filter"))?)
            .await?;
    if scope.state.is_some_and(|state| !allowed.contains(&state)) {
        let words: Vec<_> = allowed.iter().map(|state| state.word()).collect();
        return Err(
            Invalid::new("filter.state", format!("must be one of: {}", words.join(", "))).into()
        );
    }
    let states = if scope.state.is_some() { scope.state.as_slice() } else { usual };
    for account in &scope.accounts {
        changed += edit(&account.outbox(), change, scope.pick(states), &[]).await?;
    }
    Ok(changed)
}

/// Counts, too, the jobs that were claimed ahead, and that are cancelled as their claims come back.
async fn edit(
    outbox: &Outbox,
    edit: Edit<'_>,
    pick: Pick<'_>,
    numbers: &[u64],
) -> Result<u64, Fault> {
    let Edited { mut changed, mut sending, .. } = outbox.edit(edit, pick, numbers).await?;
    let mut pause = Duration::from_millis(5);
    while !sending.is_empty() && pause < LAST_LOOK_FOR_RECALLED {
        tokio::time::sleep(pause).await;
        let jobs = outbox.get_many(&sending).await?;
        changed += jobs.iter().filter(|job| job.state() == Cancelled).count() as u64;
        let still = jobs.iter().filter(|job| job.state() == Sending);
        sending = still.filter_map(|job| Some(job.id.parse::<JobId>().ok()?.number)).collect();
        pause *= 3;
    }
    Ok(changed)
}

/// Checks that every job exists before any is changed.
async fn by_account(caller: &Caller, ids: &[String]) -> Result<BTreeMap<String, Vec<u64>>, Fault> {
    if ids.len() > bounds::PAGE {
        return Err(Invalid::new("job_ids", format!("takes at most {}", bounds::PAGE)).into());
    }
    let mut numbers = BTreeMap::<_, Vec<_>>::new();
    for id in ids.iter().map(|id| id.parse()).collect::<Result<BTreeSet<JobId>, _>>()? {
        get(caller, &id).await?;
        numbers.entry(id.account).or_default().push(id.number);
    }
    Ok(numbers)
}
