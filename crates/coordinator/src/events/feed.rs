//! Follows one account's events for all of this coordinator's watchers and followers.
//!
//! It reads when a hint comes, so Redis works for events, and not for those who wait for them.

use std::{
    collections::{BTreeSet, HashMap},
    mem,
    sync::Arc,
    time::Duration,
};

use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use ritmo_proto::watch_response::Update;
use ritmo_store::{
    StoreError,
    outbox::{After, EventPage, FOLLOW_LASTS, Outbox, Position},
};
use tokio::{
    sync::{OnceCell, broadcast, oneshot, watch},
    time::{Instant, sleep, sleep_until, timeout_at},
};

use super::tasks::Mailbox;
use crate::{access::AllowedAccount, fault::Fault};

/// What happens within this time is read in one go.
const BETWEEN_READS: Duration = Duration::from_millis(10);
/// How often it forgets the topics whose watchers have gone.
const SWEEP_EVERY: Duration = Duration::from_secs(10);
/// A follower that falls further behind than this many reads catches up by itself.
const STRETCHES_KEPT: usize = 512;
/// The batches that are counted at once.
const COUNTED_AT_ONCE: usize = 16;
/// The time between two sends to an account's streams. A send takes about a tenth of it.
const BETWEEN_SENDS: Duration = Duration::from_micros(200);

/// What a watch follows: a job by its number, or a batch.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Topic {
    Job(u64),
    Batch(String),
}

/// A topic as it was last read.
pub type Latest = Result<Update, Fault>;
type Reply<T> = oneshot::Sender<Result<(T, Pacer), Fault>>;

pub enum Call {
    Watch(Topic, Reply<watch::Receiver<Latest>>),
    Follow(Reply<broadcast::Receiver<Arc<Stretch>>>),
    /// There are new events.
    Look,
    /// Events may have come unheard, or been taken back.
    Restart,
}

/// The events that one read has found. Followers that are up to date share its page.
pub struct Stretch {
    pub from: Position,
    pub to: Position,
    pub page: OnceCell<Result<EventPage, StoreError>>,
}

/// Spreads the sends to a crowd of streams, which would otherwise hold up the coordinator's thread.
#[derive(Clone)]
pub struct Pacer(Arc<Mutex<Instant>>);

impl Pacer {
    pub async fn turn(&self) {
        let now = Instant::now();
        let turn = {
            let mut next = self.0.lock();
            let turn = now.max(*next);
            *next = turn + BETWEEN_SENDS;
            turn
        };
        if turn > now {
            sleep_until(turn).await;
        }
    }
}

impl AllowedAccount {
    /// The topic as it is now, and then after each of its events.
    pub async fn watch(&self, topic: Topic) -> Result<(watch::Receiver<Latest>, Pacer), Fault> {
        self.ask_feed(|reply| Call::Watch(topic, reply)).await
    }

    /// Tells of all events from now on.
    pub async fn stretches(&self) -> Result<(broadcast::Receiver<Arc<Stretch>>, Pacer), Fault> {
        self.ask_feed(Call::Follow).await
    }

    async fn ask_feed<T>(&self, call: impl FnOnce(Reply<T>) -> Call) -> Result<(T, Pacer), Fault> {
        let ((reply, replied), coordinator) = (oneshot::channel(), self.coordinator());
        let start = |mailbox| Feed::new(self.outbox()).run(mailbox);
        coordinator.readers.feeds.tell(self.name(), call(reply), &coordinator.stopping, start);
        replied.await.map_err(|_| Fault::Stopping)?
    }
}

struct Feed {
    outbox: Outbox,
    /// How far it has read.
    position: Option<Position>,
    topics: HashMap<Topic, watch::Sender<Latest>>,
    stretches: broadcast::Sender<Arc<Stretch>>,
    pacer: Pacer,
}

impl Feed {
    fn new(outbox: Outbox) -> Self {
        let (stretches, topics) = (broadcast::Sender::new(STRETCHES_KEPT), HashMap::new());
        Self {
            outbox,
            position: None,
            topics,
            stretches,
            pacer: Pacer(Mutex::new(Instant::now()).into()),
        }
    }

    async fn run(mut self, mut mailbox: Mailbox<Call>) {
        let mut calls = Vec::new();
        let (mut sweep_at, mut restart_at) = (Instant::now() + SWEEP_EVERY, next_restart());
        loop {
            if calls.is_empty() {
                let _ =
                    timeout_at(sweep_at, mailbox.messages.recv_many(&mut calls, usize::MAX)).await;
            }
            calls.extend(std::iter::from_fn(|| mailbox.messages.try_recv().ok()));
            let now = Instant::now();
            if now >= sweep_at {
                self.topics.retain(|_, watchers| !watchers.is_closed());
                sweep_at = now + SWEEP_EVERY;
            }
            if now >= restart_at {
                calls.push(Call::Restart);
                restart_at = next_restart();
            }
            let more = !calls.is_empty() && self.serve(mem::take(&mut calls)).await;
            if more {
                calls.push(Call::Look);
            } else if self.topics.is_empty() && self.stretches.receiver_count() == 0 {
                if mailbox.close() {
                    return;
                }
            } else {
                sleep(BETWEEN_READS).await;
            }
        }
    }

    /// Returns whether more events wait to be read.
    async fn serve(&mut self, calls: Vec<Call>) -> bool {
        let (mut stale, mut must_look) = (BTreeSet::new(), false);
        for call in &calls {
            match call {
                Call::Watch(topic, _) => _ = stale.insert(topic.clone()),
                Call::Follow(_) => {}
                Call::Look => must_look = true,
                Call::Restart => {
                    self.position = None;
                    stale.extend(self.topics.keys().cloned());
                }
            }
        }
        let read = async {
            let more = (must_look || self.position.is_none()) && self.look(&mut stale).await?;
            self.refresh(&stale).await.map(|()| more)
        };
        let result = read.await.map_err(Fault::from);
        for call in calls {
            let pacer = result.clone().map(|_| self.pacer.clone());
            match call {
                Call::Watch(topic, reply) => {
                    let latest = self.topics.get(&topic).map(watch::Sender::subscribe);
                    let _ =
                        reply.send(pacer.and_then(|it| Ok((latest.ok_or(Fault::Stopping)?, it))));
                }
                Call::Follow(reply) => {
                    _ = reply.send(pacer.map(|it| (self.stretches.subscribe(), it)))
                }
                Call::Look | Call::Restart => {}
            }
        }
        for topic in &stale {
            let has_ended =
                |it: &watch::Sender<Latest>| !it.borrow().as_ref().is_ok_and(Update::is_open);
            if self.topics.get(topic).is_some_and(has_ended) {
                self.topics.remove(topic);
            }
        }
        result.unwrap_or_else(|fault| {
            self.topics.values().for_each(|watchers| _ = watchers.send(Err(fault.clone())));
            *self = Self::new(self.outbox.clone());
            false
        })
    }

    /// Reads on, and adds the topics that events have touched. Returns whether there are more.
    async fn look(&mut self, stale: &mut BTreeSet<Topic>) -> Result<bool, StoreError> {
        let found = self.outbox.follow(self.position.map_or(After::Now, After::Position)).await?;
        let batches = found.batches.iter().cloned().map(Topic::Batch);
        let touched = found.jobs().map(Topic::Job).chain(batches);
        stale.extend(touched.filter(|topic| self.topics.contains_key(topic)));
        let from = self.position.replace(found.next);
        if from != self.position {
            let (from, to) = (from.unwrap_or(found.next), found.next);
            let _ = self.stretches.send(Stretch { from, to, page: OnceCell::new() }.into());
        }
        Ok(found.more)
    }

    /// Reads each topic once, however many watch it.
    async fn refresh(&mut self, stale: &BTreeSet<Topic>) -> Result<(), StoreError> {
        let (mut numbers, mut batches) = (Vec::new(), Vec::new());
        for topic in stale {
            match topic {
                Topic::Job(number) => numbers.push(*number),
                Topic::Batch(name) => batches.push(name.clone()),
            }
        }
        let outbox = self.outbox.clone();
        let jobs = outbox.get_many(&numbers).await?.into_iter();
        let mut jobs: HashMap<_, _> = jobs.map(|job| (job.id.clone(), job)).collect();
        for number in numbers {
            let job = jobs.remove(&outbox.job_id(&number.to_string()));
            self.publish(Topic::Job(number), job.map(Update::Job).ok_or_else(Fault::no_job));
        }
        let count = |name: String| {
            let outbox = outbox.clone();
            async move { outbox.counts(&name).await.map(|counts| (name, counts)) }
        };
        let mut counted = stream::iter(batches).map(count).buffer_unordered(COUNTED_AT_ONCE);
        while let Some((name, counts)) = counted.try_next().await? {
            self.publish(Topic::Batch(name), Ok(Update::Counts(counts)));
        }
        Ok(())
    }

    fn publish(&mut self, topic: Topic, latest: Latest) {
        match self.topics.get(&topic) {
            Some(watchers) if watchers.borrow().as_ref().ok() == latest.as_ref().ok() => {}
            Some(watchers) => _ = watchers.send_replace(latest),
            None => _ = self.topics.insert(topic, watch::Sender::new(latest)),
        }
    }
}

/// The timer behind the hints, which also renews the ask for them before that lapses.
fn next_restart() -> Instant {
    Instant::now() + FOLLOW_LASTS.mul_f64(0.4 + 0.4 * fastrand::f64())
}
