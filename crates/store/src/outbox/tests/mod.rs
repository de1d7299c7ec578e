//! Drives the real Lua on a real Redis, with an injected clock.

mod attempts;
mod format;
mod queue;

use std::time::{Duration, UNIX_EPOCH};

use prost_types::Timestamp;
use ritmo_proto::{Job, JobState, Message, Outcome, Priority, WorkResult};
use ritmo_testkit::Redis;

use super::{Admission, Admit, Claim, Claimed, ClaimedJob, JobId, Outbox};
use crate::test_clock;

const SECOND: Duration = Duration::from_secs(1);
const CLAIM: Claim = Claim {
    id: "",
    worker: "worker",
    session: 1,
    token_fingerprint: "token",
    most: 1,
    lease: Duration::from_secs(75),
    bulk_gap: Duration::ZERO,
    retention: Duration::from_secs(7 * 86_400),
};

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

    async fn claim_as(&mut self, claim: Claim<'_>) -> Claimed {
        self.claims += 1;
        self.outbox.claim(Claim { id: &format!("claim{}", self.claims), ..claim }).await.unwrap()
    }

    async fn claim(&mut self) -> Option<ClaimedJob> {
        self.claim_as(CLAIM).await.jobs.pop()
    }

    async fn settle(&self, job: Option<&ClaimedJob>, outcome: Outcome) {
        let (attempt, job_id) =
            job.map(|job| (job.attempt.clone(), job.job_id.clone())).unwrap_or_default();
        let result = WorkResult {
            attempt,
            job_id,
            outcome: outcome.into(),
            token_fingerprint: "token".into(),
            ..Default::default()
        };
        self.outbox.settle(&[result]).await.unwrap();
    }

    /// Claims the next job and ends it. Returns its text.
    async fn send(&mut self, outcome: Outcome) -> Option<String> {
        let job = self.claim().await?;
        self.settle(Some(&job), outcome).await;
        Some(job.message.text)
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
        self.outbox.look(CLAIM.retention).await.unwrap();
        self.outbox.get(number(id)).await.unwrap().unwrap()
    }

    async fn state(&self, id: &str) -> JobState {
        self.job(id).await.state()
    }
}
