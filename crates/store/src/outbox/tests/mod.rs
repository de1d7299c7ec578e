//! Drives the real Lua on a real Redis, with an injected clock.

mod attempts;
mod blame;
mod campaigns;
mod events;
mod format;
mod halts;
mod marks;
mod provider;
mod queue;
mod receipts;
mod search;
mod throttles;

use std::time::{Duration, UNIX_EPOCH};

use prost::Message as _;
use prost_types::Timestamp;
use ritmo_proto::{Job, JobState, Message, Outcome, Priority};
use ritmo_testkit::Redis;

use super::*;
use crate::test_clock;

const SECOND: Duration = Duration::from_secs(1);
const RETENTION: Duration = Duration::from_secs(7 * 86_400);

/// The terms of a claim for one job of any priority.
fn one() -> Claim {
    Claim {
        id: String::new(),
        worker: "worker".into(),
        session: 1,
        token: "token".into(),
        most: 1,
        rank: Rank(Priority::Bulk.rank()),
        lease: Millis(75 * SECOND),
        bulk_gap: Millis::default(),
    }
}

fn up_to(most: usize) -> Claim {
    Claim { most, ..one() }
}

fn text(claimed: &Claimed) -> String {
    Message::decode(claimed.body.clone().unwrap()).unwrap().text
}

/// One message for each of these people, whose text is their number.
fn numbered(people: std::ops::Range<u32>) -> Vec<Message> {
    people.map(|n| message(&n.to_string(), &n.to_string())).collect()
}

struct Shop {
    redis: Redis,
    outbox: Outbox,
    claims: u32,
}

fn wait(seconds: f64) {
    test_clock::set(test_clock::now() + 1000.0 * seconds);
}

fn second(seconds: u64) -> Option<Timestamp> {
    Some((UNIX_EPOCH + Duration::from_millis(test_clock::START as u64 + 1000 * seconds)).into())
}

/// Its text is also its key.
fn message(to: &str, text: &str) -> Message {
    Message { to: to.into(), text: text.into(), key: text.into(), ..Message::default() }
}

fn bulk(to: &str, text: &str) -> Message {
    Message { priority: Priority::Bulk.into(), ..message(to, text) }
}

fn ending(claimed: &Claimed, outcome: Outcome, message_id: &str) -> Settlement {
    let (job, attempt, token) = (claimed.job.clone(), claimed.attempt.clone(), "token".into());
    let (outcome, message_id) = (outcome.into(), message_id.into());
    Settlement { job, attempt, outcome, message_id, token, ..Settlement::default() }
}

fn number(job_id: &str) -> u64 {
    job_id.parse::<JobId>().unwrap().number
}

impl Shop {
    fn new() -> Self {
        Self::on(Redis::with(&[]))
    }

    fn on(redis: Redis) -> Self {
        test_clock::set(0.0);
        Self { outbox: test_clock::store(&redis).outbox("shop"), redis, claims: 0 }
    }

    async fn admit(&self, batch: &str, messages: &[Message]) -> Admission {
        self.outbox
            .enqueue(messages, Admit { batch, max_backlog: 100_000, ..Admit::default() })
            .await
            .unwrap()
    }

    async fn enqueue(&self, batch: &str, messages: &[Message]) -> Vec<String> {
        let Admission::Queued(jobs) = self.admit(batch, messages).await else {
            panic!("not queued")
        };
        jobs.into_iter().map(|job| job.job_id).collect()
    }

    async fn try_step(&self, step: Dispatch) -> Result<Dispatched, StoreError> {
        let tokens = vec!["token".into()];
        let mut step = Dispatch { retention: Millis(RETENTION), tokens, ..step };
        let (reply, written) = self.outbox.dispatch(&mut step).await?;
        written.confirm().await.map(|()| reply)
    }

    async fn step(&self, step: Dispatch) -> Dispatched {
        self.try_step(step).await.unwrap()
    }

    async fn look(&self) -> Dispatched {
        self.step(Dispatch::default()).await
    }

    async fn halt(&self) -> Option<String> {
        self.look().await.offers.remove(0).halt
    }

    /// Jobs, or one probe.
    async fn claim_as(&mut self, claim: Claim) -> Vec<Claimed> {
        self.claims += 1;
        let claim = Some(Claim { id: format!("claim{}", self.claims), ..claim });
        self.step(Dispatch { claim, ..Dispatch::default() }).await.claimed
    }

    async fn claim(&mut self) -> Option<Claimed> {
        self.claim_as(one()).await.pop()
    }

    async fn store(&self, results: Vec<Settlement>) {
        self.step(Dispatch { results, ..Dispatch::default() }).await;
    }

    async fn settle(&self, claimed: &Claimed, outcome: Outcome) {
        self.store(vec![ending(claimed, outcome, "")]).await;
    }

    /// Claims the next job and ends it. Returns its text.
    async fn send(&mut self, outcome: Outcome) -> Option<String> {
        let job = self.claim().await?;
        self.settle(&job, outcome).await;
        Some(text(&job))
    }

    async fn edit(&self, edit: Edit<'_>, pick: Pick<'_>, ids: &[String]) -> u64 {
        let numbers = Vec::from_iter(ids.iter().map(|id| number(id)));
        self.outbox.edit(edit, pick, &numbers).await.unwrap().changed
    }

    /// The texts of all that can be sent now, in order.
    async fn drain(&mut self) -> Vec<String> {
        let mut texts = Vec::new();
        while let Some(text) = self.send(Outcome::Sent).await {
            texts.push(text);
        }
        texts
    }

    async fn job(&self, id: &str) -> Job {
        self.look().await;
        self.outbox.get(number(id)).await.unwrap().unwrap()
    }

    async fn state(&self, id: &str) -> JobState {
        self.job(id).await.state()
    }
}
