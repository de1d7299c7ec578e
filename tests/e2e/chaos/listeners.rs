//! A webhook's receiver and a reader of events, each of which must hear of every job's end.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use ritmo_client::{Client, Error};
use ritmo_proto::Job;
use ritmo_store::outbox::WEBHOOK_LEASE;
use ritmo_testkit::PATIENCE;
use tokio::{task::JoinSet, time::sleep};

use super::stage::{ACCOUNTS, Stage};
use crate::harness::Receiver;

/// The reader starts afresh from its cursor after this many events, as a program that restarts does.
const RESTART_EVERY: usize = 25;
const RETRY: Duration = Duration::from_millis(50);

/// Jobs' ids, each with a state in which it has ended.
pub type Ends = HashSet<(String, String)>;

pub fn end_of(job: &Job) -> (String, String) {
    (job.id.clone(), job.state().word())
}

pub struct Listeners {
    receiver: Receiver,
    read: Arc<Mutex<Ends>>,
    _readers: JoinSet<()>,
}

impl Listeners {
    pub async fn start(stage: &Stage) -> Self {
        let (receiver, read, mut readers) =
            (Receiver::start().await, Arc::default(), JoinSet::new());
        for account in ACCOUNTS {
            receiver.subscribe(&stage.coordinators[0].api(), account).await;
            readers.spawn(read_on(Client::new(stage.urls()).unwrap(), account, Arc::clone(&read)));
        }
        Self { receiver, read, _readers: readers }
    }

    /// What the receiver and the reader have heard, once both have heard of these jobs or it is too late.
    pub async fn heard(&self, jobs: &[Job]) -> [Ends; 2] {
        let deadline = Instant::now() + WEBHOOK_LEASE + PATIENCE;
        loop {
            let posted = self.receiver.taken().into_iter().filter_map(|event| {
                let state = event["type"].as_str()?.strip_prefix("job.")?;
                Some((event["data"]["job_id"].as_str()?.to_owned(), state.to_owned()))
            });
            let heard = [posted.collect(), self.read.lock().unwrap().clone()];
            let has_all = |ends: &Ends| jobs.iter().all(|job| ends.contains(&end_of(job)));
            if heard.iter().all(has_all) || Instant::now() > deadline {
                return heard;
            }
            sleep(10 * RETRY).await;
        }
    }
}

async fn read_on(client: Client, account: &'static str, ends: Arc<Mutex<Ends>>) {
    let mut cursor = String::new();
    loop {
        let mut events = client.follow(account, &cursor);
        for _ in 0..RESTART_EVERY {
            match events.next().await {
                Ok(event) => {
                    let state = event.r#type().word().replace("job_", "");
                    ends.lock().unwrap().insert((event.job_id, state));
                    cursor = event.cursor;
                }
                Err(Error::Unavailable(_)) => sleep(RETRY).await,
                Err(error) => panic!("the reader of {account} was refused: {error}"),
            }
        }
    }
}
