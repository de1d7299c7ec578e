//! Reads one job, or a page of them.

use std::{
    cmp::{Ordering, Reverse},
    collections::{BinaryHeap, VecDeque},
    time::{Duration, SystemTime},
};

use futures_util::{StreamExt, TryStreamExt, stream};
use prost::Message as _;
use ritmo_core::{Invalid, bounds};
use ritmo_proto::{Job, ListRequest, ListResponse};
use ritmo_store::{
    StoreError,
    outbox::{JobId, Outbox, Pick},
};

use super::search::Search;
use crate::{access::Caller, fault::Fault};

const DEFAULT_PAGE: usize = 50;
/// The accounts that are read at once.
const AT_ONCE: usize = 16;

pub async fn get(caller: &Caller, id: &JobId) -> Result<Job, Fault> {
    caller.allow(&id.account)?.outbox().get(id.number).await?.ok_or_else(Fault::no_job)
}

pub async fn list(caller: Caller, request: ListRequest) -> Result<ListResponse, Fault> {
    let size = match request.page_size as usize {
        0 => DEFAULT_PAGE,
        size => size.min(bounds::PAGE),
    };
    let search = Search::new(&caller, request.filter.unwrap_or_default()).await?;
    let token = Some(request.page_token).filter(|token| !token.is_empty());
    let resume = token.map(|token| Bookmark::read(&token)).transpose()?;
    let mut page = Page { jobs: Vec::new(), size, bytes: 0 };
    let more = if request.newest_first {
        newest_first(&search, resume, &mut page).await?
    } else {
        oldest_first(&search, resume.map(|it| it.job), &mut page).await?
    };
    let next_page_token =
        page.jobs.last().filter(|_| more).map(Bookmark::write).unwrap_or_default();
    Ok(ListResponse { jobs: page.jobs, next_page_token })
}

/// What a page token holds: the job to go on after, and when that was queued.
struct Bookmark {
    job: JobId,
    queued: SystemTime,
}

impl Bookmark {
    fn write(job: &Job) -> String {
        let queued = queued(job).duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        format!("{}-{}", queued.as_millis(), job.id)
    }

    fn read(token: &str) -> Result<Self, Invalid> {
        let read = || {
            let (millis, job) = token.split_once('-')?;
            let queued =
                SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(millis.parse().ok()?));
            Some(Self { job: job.parse().ok()?, queued: queued? })
        };
        read().ok_or_else(|| Invalid::new("page_token", "is not one that List returned"))
    }
}

fn queued(job: &Job) -> SystemTime {
    job.created_at.and_then(|time| time.try_into().ok()).unwrap_or(SystemTime::UNIX_EPOCH)
}

struct Page {
    jobs: Vec<Job>,
    size: usize,
    bytes: usize,
}

impl Page {
    /// Returns whether there was room.
    fn add(&mut self, job: Job) -> bool {
        let has_room = self.jobs.len() < self.size && self.bytes <= bounds::PAGE_BYTES;
        if has_room {
            self.bytes += job.encoded_len();
            self.jobs.push(job);
        }
        has_room
    }
}

/// Returns whether more follow.
async fn oldest_first(
    search: &Search,
    resume: Option<JobId>,
    page: &mut Page,
) -> Result<bool, StoreError> {
    for account in &search.accounts {
        let mut next = match &resume {
            Some(id) if account.name() < id.account.as_str() => None,
            Some(id) if account.name() == id.account => Some(id.number),
            _ => Some(0),
        };
        while let Some(after) = next {
            let found;
            (found, next) =
                account.outbox().list(search.pick(search.state.as_slice()), after).await?;
            if !found.into_iter().all(|job| page.add(job)) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// One account's jobs, newest first. It reads few at first, since most accounts of many add none.
struct Source<'a> {
    outbox: Outbox,
    pick: Pick<'a>,
    jobs: VecDeque<Job>,
    below: Option<u64>,
    is_done: bool,
    most: usize,
}

impl Source<'_> {
    /// When its next job was queued.
    async fn peek(&mut self) -> Result<Option<SystemTime>, StoreError> {
        while self.jobs.is_empty() && !self.is_done {
            let (found, below) = self.outbox.list_newest(self.pick, self.below, self.most).await?;
            (self.jobs, self.below, self.is_done) = (found.into(), below, below.is_none());
            self.most = self.most.saturating_mul(4);
        }
        Ok(self.jobs.front().map(queued))
    }
}

/// Merges the accounts' jobs by time. Of two at one time, the first account's goes first.
async fn newest_first(
    search: &Search,
    resume: Option<Bookmark>,
    page: &mut Page,
) -> Result<bool, StoreError> {
    let most = 1 + page.size / search.accounts.len().max(1);
    let mut sources = Vec::new();
    for account in &search.accounts {
        let (mut pick, mut below) = (search.pick(search.state.as_slice()), None);
        if let Some(Bookmark { job, queued }) = &resume {
            match account.name().cmp(&job.account) {
                Ordering::Less => pick.until = Some((*queued).into()),
                Ordering::Equal => below = Some(job.number),
                Ordering::Greater => pick.until = Some((*queued + Duration::from_millis(1)).into()),
            }
        }
        let (outbox, jobs) = (account.outbox(), VecDeque::new());
        sources.push(Source { outbox, pick, jobs, below, is_done: false, most });
    }
    let firsts = Vec::from_iter(sources.iter_mut().map(Source::peek));
    let firsts: Vec<_> = stream::iter(firsts).buffered(AT_ONCE).try_collect().await?;
    let heads = firsts.into_iter().zip(0..).filter_map(|(time, at)| Some((time?, Reverse(at))));
    let mut heads: BinaryHeap<(SystemTime, Reverse<usize>)> = heads.collect();
    while let Some((_, Reverse(at))) = heads.pop() {
        if !sources[at].jobs.pop_front().is_none_or(|job| page.add(job)) {
            return Ok(true);
        }
        heads.extend(sources[at].peek().await?.map(|time| (time, Reverse(at))));
    }
    Ok(false)
}
