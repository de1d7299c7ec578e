//! Callers that queue messages as the docs advise: with keys, and again after UNAVAILABLE.

use std::time::Duration;

use futures_util::future::try_join_all;
use ritmo_client::{Client, Error};
use ritmo_proto::Message;
use ritmo_testkit::PATIENCE;
use tokio::{
    sync::watch,
    task::JoinHandle,
    time::{Instant, sleep, sleep_until},
};

use super::stage::{ACCOUNTS, Stage};
use crate::harness::message;

/// Few enough that messages to one person often wait for each other.
const PEOPLE: usize = 40;
const BATCH: usize = 3;
const RETRY: Duration = Duration::from_millis(50);

/// A message that Ritmo has promised to send. Its text is unique.
pub struct Acknowledged {
    pub job_id: String,
    pub text: String,
}

/// One caller for each account.
pub struct Load {
    allowed: watch::Sender<usize>,
    callers: Vec<JoinHandle<Vec<Acknowledged>>>,
}

impl Load {
    pub fn start(stage: &Stage, messages: usize, per_second: f64) -> Self {
        let allowed = watch::Sender::new(0);
        let pause = Duration::from_secs_f64((BATCH * ACCOUNTS.len()) as f64 / per_second);
        let start = |(first, account)| {
            let numbers = (first..messages).step_by(ACCOUNTS.len()).collect();
            let client = Client::new(stage.urls()).unwrap();
            tokio::spawn(call(client, account, numbers, allowed.subscribe(), pause))
        };
        Self { callers: ACCOUNTS.into_iter().enumerate().map(start).collect(), allowed }
    }

    /// Lets the callers go on to this many messages in all, so that the load lasts through the
    /// faults however long the recoveries take.
    pub fn allow(&self, messages: usize) {
        self.allowed.send_replace(messages);
    }

    pub async fn finish(self) -> Vec<Acknowledged> {
        self.allow(usize::MAX);
        try_join_all(self.callers).await.unwrap().into_iter().flatten().collect()
    }
}

/// Some answers are slow, so that sends are still out when their worker changes coordinator.
fn text(n: usize) -> String {
    format!("seq={n}{}", if n.is_multiple_of(7) { " #slow" } else { "" })
}

async fn call(
    client: Client,
    account: &'static str,
    numbers: Vec<usize>,
    mut allowed: watch::Receiver<usize>,
    pause: Duration,
) -> Vec<Acknowledged> {
    let mut acknowledged = Vec::new();
    for batch in numbers.chunks(BATCH) {
        allowed.wait_for(|allowed| *allowed > batch[0]).await.unwrap();
        let numbered = |n: &usize| Message {
            key: n.to_string(),
            ..message(n / ACCOUNTS.len() % PEOPLE, text(*n))
        };
        let messages: Vec<_> = batch.iter().map(numbered).collect();
        let start = Instant::now();
        let jobs = loop {
            match client.enqueue(account, "", messages.clone()).await {
                Err(Error::Unavailable(_)) if start.elapsed() < 2 * PATIENCE => sleep(RETRY).await,
                result => break result.unwrap(),
            }
        };
        let pairs = jobs.into_iter().zip(messages);
        acknowledged
            .extend(pairs.map(|(job, it)| Acknowledged { job_id: job.job_id, text: it.text }));
        sleep_until(start + pause).await;
    }
    acknowledged
}
