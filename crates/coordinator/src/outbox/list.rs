//! Reads one job, or a page of them.

use std::{
    cmp::{Ordering, Reverse},
    collections::{BinaryHeap, HashMap, VecDeque},
    time::{Duration, SystemTime},
};

use futures_util::future::try_join_all;
use prost::Message as _;
use ritmo_core::{Invalid, bounds};
use ritmo_proto::{Job, ListRequest, ListResponse};
use ritmo_store::{
    StoreError,
    outbox::{JobId, Outbox, Pick, Sought},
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
        format!("{}-{}", queued_millis(job), job.id)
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

fn queued_millis(job: &Job) -> u64 {
    job.created_at.map_or(0, |time| 1000 * time.seconds as u64 + time.nanos as u64 / 1_000_000)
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

/// A source's place in the merge: a time in epoch milliseconds that its next job is no newer than.
type Head = (u64, Reverse<usize>);

impl Source<'_> {
    /// Leaves out jobs that have come since the sieve, whose place in the merge has passed.
    async fn read(&mut self, (newest, _): Head) -> Result<(), StoreError> {
        while self.jobs.is_empty() && !self.is_done {
            let (found, below) = self.outbox.list_newest(self.pick, self.below, self.most).await?;
            (self.jobs, self.below, self.is_done) = (found.into(), below, below.is_none());
            self.jobs.retain(|job| queued_millis(job) <= newest);
            self.most = self.most.saturating_mul(4);
        }
        Ok(())
    }

    /// Its head, given the one before. It has none once it has run out.
    fn head(&self, (before, place): Head) -> Option<Head> {
        let next = self.jobs.front().map(queued_millis);
        Some((next.or((!self.is_done).then_some(before))?, place))
    }
}

fn source<'a>(
    search: &'a Search,
    outbox: Outbox,
    resume: Option<&Bookmark>,
    most: usize,
) -> Source<'a> {
    let (mut pick, mut below) = (search.pick(search.state.as_slice()), None);
    if let Some(Bookmark { job, queued }) = resume {
        match outbox.account().cmp(&job.account) {
            Ordering::Less => pick.until = Some((*queued).into()),
            Ordering::Equal => below = Some(job.number),
            Ordering::Greater => pick.until = Some((*queued + Duration::from_millis(1)).into()),
        }
    }
    Source { outbox, pick, jobs: VecDeque::new(), below, is_done: false, most }
}

/// Merges the accounts' jobs by time. Of two at one time, the first account's goes first. An account
/// is read only once it may hold the next job.
async fn newest_first(
    search: &Search,
    resume: Option<Bookmark>,
    page: &mut Page,
) -> Result<bool, StoreError> {
    let Some(first) = search.accounts.first() else { return Ok(false) };
    let outboxes = Vec::from_iter(search.accounts.iter().map(|account| account.outbox()));
    let sought = Sought::Jobs(search.pick(search.state.as_slice()));
    let newest = first.coordinator().store.sieve(&outboxes, sought).await;
    let heads = newest.into_iter().zip(0..).filter_map(|(time, at)| Some((time?, Reverse(at))));
    let mut heads: BinaryHeap<Head> = heads.collect();
    let most = 1 + page.size / heads.len().max(1);
    let mut opened = HashMap::<usize, Source>::new();
    while let Some(&head @ (_, Reverse(at))) = heads.peek() {
        if let Some(source) = opened.get_mut(&at)
            && let Some(job) = source.jobs.pop_front()
        {
            if !page.add(job) {
                return Ok(true);
            }
            heads.pop();
            heads.extend(source.head(head));
            continue;
        }
        let mut unread = Vec::new();
        while let Some(&head @ (_, Reverse(at))) = heads.peek()
            && opened.get(&at).is_none_or(|source| source.jobs.is_empty())
            && unread.len() < AT_ONCE
        {
            let new = || source(search, outboxes[at].clone(), resume.as_ref(), most);
            unread.push((head, opened.remove(&at).unwrap_or_else(new)));
            heads.pop();
        }
        try_join_all(unread.iter_mut().map(|(head, source)| source.read(*head))).await?;
        for (head @ (_, Reverse(at)), source) in unread {
            heads.extend(source.head(head));
            opened.insert(at, source);
        }
    }
    Ok(false)
}
