//! Restarts that must cost no job. Each also prints how long sending took to get back to its
//! rate, which `make chaos` shows and no test judges.

use std::time::{Duration, Instant};

use ritmo_proto::JobState;
use ritmo_testkit::{Redis, eventually};

use super::{
    stage::{ACCOUNTS, Stage},
    topology,
};
use crate::harness::messages;

const PER_SECOND: usize = 40;
/// A second with this many deliveries is at the rate. The guard takes part of the rest.
const AT_RATE: usize = PER_SECOND * 85 / 100;

/// A stage with a backlog in every account, and a stopwatch on its deliveries.
struct Busy {
    stage: Stage,
    /// When the sandbox's clock read zero.
    origin: Instant,
}

impl Busy {
    async fn start() -> Self {
        let stage = Stage::start(topology(), PER_SECOND as f64).await;
        for account in ACCOUNTS {
            stage.coordinators[0].api().try_enqueue(account, "", messages(0..1000)).await.unwrap();
        }
        crate::harness::get(&stage.fleet.sandbox.url()).await.unwrap();
        let now = stage.fleet.arrival_times().pop().unwrap();
        let busy = Self { stage, origin: Instant::now() - Duration::from_secs_f64(now) };
        busy.back_to_rate(Instant::now()).await;
        busy
    }

    /// The time from `event` to the start of the first whole second at the rate.
    async fn back_to_rate(&self, event: Instant) -> Duration {
        let event = event.duration_since(self.origin).as_secs_f64();
        let mut start = None;
        eventually("sending is back to its rate", async || {
            let deliveries = self.stage.fleet.sandbox.deliveries();
            let times: Vec<_> =
                deliveries.iter().map(|it| it.at).filter(|at| *at >= event).collect();
            start = times
                .windows(AT_RATE)
                .find(|run| run[AT_RATE - 1] - run[0] < 1.0)
                .map(|run| run[0]);
            start.is_some()
        })
        .await;
        Duration::from_secs_f64(start.unwrap() - event)
    }

    /// Stops the sending, and expects each delivery to be a job that is sent.
    async fn expect_no_harm(&self, event: &str, times: &[Duration]) {
        println!("{:?}, back to rate after {event}: {times:.2?}", topology());
        let api = self.stage.coordinators[0].api();
        for account in ACCOUNTS {
            let filter =
                Some(ritmo_proto::Filter { account: account.into(), ..Default::default() });
            let jobs = Some(ritmo_proto::Selection { filter, job_ids: Vec::new() });
            eventually("no job is left to send", async || {
                api.outbox()
                    .cancel(ritmo_proto::CancelRequest { jobs: jobs.clone() })
                    .await
                    .unwrap();
                let counts = api.try_status(account).await.unwrap().counts.unwrap();
                counts.queued + counts.sending == 0
            })
            .await;
        }
        let mut jobs = self.stage.final_jobs().await;
        assert_eq!(jobs.len(), ACCOUNTS.len() * 1000);
        jobs.retain(|job| job.state() != JobState::Cancelled);
        assert_eq!(jobs.iter().find(|job| job.state() != JobState::Sent), None);
        self.stage.fleet.expect_once_each(jobs.len()).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rolling_restart_of_every_process_leaves_no_job_unknown() {
    let (mut busy, mut times) = (Busy::start().await, Vec::new());
    for process in 0..6 {
        let Stage { coordinators, workers, .. } = &mut busy.stage;
        let server = coordinators.iter_mut().chain(workers).nth(process).unwrap();
        let event = Instant::now();
        server.stop().await;
        server.restart().await;
        times.push(busy.back_to_rate(event).await);
    }
    busy.expect_no_harm("SIGTERM to each coordinator, then each worker", &times).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn kill_9_of_any_coordinator_leaves_no_job_unknown() {
    let (mut busy, mut times) = (Busy::start().await, Vec::new());
    for coordinator in 0..3 {
        let event = Instant::now();
        busy.stage.coordinators[coordinator].kill();
        times.push(busy.back_to_rate(event).await);
        busy.stage.coordinators[coordinator].restart().await;
    }
    busy.expect_no_harm("kill -9 of each coordinator", &times).await;
}

/// The outage is longer than a lease, and than a client library's first steps of backoff.
#[tokio::test(flavor = "multi_thread")]
async fn half_a_minute_without_redis_leaves_no_job_unknown() {
    let busy = Busy::start().await;
    let redis = &busy.stage.fleet.redis;
    redis.nodes.iter().for_each(Redis::kill);
    tokio::time::sleep(Duration::from_secs(30)).await;
    for coordinator in &busy.stage.coordinators {
        assert_eq!(coordinator.probe("/readyz").await, Some(false));
    }

    redis.nodes.iter().for_each(Redis::restart);
    redis.await_health();
    let time = busy.back_to_rate(Instant::now()).await;
    busy.expect_no_harm("Redis returned", &[time]).await;
}
