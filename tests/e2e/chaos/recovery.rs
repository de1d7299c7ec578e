//! Restarts that must cost no job. Under `make chaos` each also prints how long sending took to
//! get back to its rate, which no test judges.

use std::time::{Duration, Instant};

use ritmo_proto::{CancelRequest, Filter, Selection};
use ritmo_testkit::{Redis, eventually};

use super::{
    option, setup,
    stage::{ACCOUNTS, Pace, Setup, Stage},
};
use crate::harness::messages;

const PER_SECOND: usize = 40;
/// A second with this many deliveries is at the rate.
const AT_RATE: usize = PER_SECOND * 85 / 100;

/// A stage that always has jobs to send, and a stopwatch on its deliveries.
struct Busy {
    stage: Stage,
    /// When the sandbox's clock read zero.
    origin: Instant,
    timed: bool,
    queued: usize,
    times: Vec<Duration>,
}

impl Busy {
    async fn start(setup: Setup) -> Self {
        let timed = option("CHAOS_TIMED", false);
        let pace = if timed { Pace::Usual } else { Pace::Loose };
        let stage = Stage::start(setup, PER_SECOND as f64, pace).await;
        crate::harness::get(&stage.fleet.sandbox.url()).await.unwrap();
        let origin = Instant::now() - Duration::from_secs_f64(stage.fleet.arrival_times()[0]);
        let mut busy = Self { stage, origin, timed, queued: 0, times: Vec::new() };
        busy.top_up().await;
        busy.recover(Instant::now()).await;
        busy.times.clear();
        busy
    }

    /// Keeps half a minute's jobs queued in each account.
    async fn top_up(&mut self) {
        let delivered = self.stage.fleet.sandbox.score().delivered as usize;
        let wanted = (delivered + 30 * PER_SECOND) / ACCOUNTS.len();
        for account in ACCOUNTS {
            let api = self.stage.coordinators[0].api();
            api.enqueue_when_available(account, messages(self.queued..wanted)).await;
        }
        self.queued = wanted;
    }

    /// Notes the time from `event` to the start of the first whole second at the rate. Untimed,
    /// it waits for as many deliveries, however slowly they come.
    async fn recover(&mut self, event: Instant) {
        let event = event.duration_since(self.origin).as_secs_f64();
        let mut start = None;
        eventually("sending is back to its rate", async || {
            tokio::time::sleep(Duration::from_millis(200)).await;
            let deliveries = self.stage.fleet.sandbox.deliveries().into_iter();
            let times: Vec<_> = deliveries.map(|it| it.at).filter(|at| *at >= event).collect();
            let at_rate = |run: &&[f64]| !self.timed || run[AT_RATE - 1] - run[0] < 1.0;
            start = times.windows(AT_RATE).find(at_rate).map(|run| run[0]);
            start.is_some()
        })
        .await;
        self.times.push(Duration::from_secs_f64(start.unwrap() - event));
    }

    /// Cancels the backlog, and expects every other job to be sent, and delivered once.
    async fn expect_no_harm(&self, event: &str) {
        if self.timed {
            println!("{:?}, back to rate after {event}: {:.2?}", self.stage.setup, self.times);
        }
        let (api, mut sent) = (self.stage.coordinators[0].api(), 0);
        for account in ACCOUNTS {
            let filter = Some(Filter { account: account.into(), ..Filter::default() });
            let cancel = CancelRequest { jobs: Some(Selection { filter, job_ids: Vec::new() }) };
            eventually("no job is left to send", async || {
                let cancelled = api.outbox().cancel(cancel.clone()).await;
                cancelled.is_ok_and(|answer| answer.into_inner().changed == 0)
            })
            .await;
            let counts = api.drained(account).await;
            assert_eq!(counts.sent + counts.cancelled, self.queued as u64, "{counts:?}");
            sent += counts.sent as usize;
        }
        self.stage.fleet.expect_once_each(sent).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rolling_restart_of_every_process_leaves_no_job_unknown() {
    let mut busy = Busy::start(setup()).await;
    for process in 0..6 {
        let Stage { coordinators, workers, .. } = &mut busy.stage;
        let server = coordinators.iter_mut().chain(workers).nth(process).unwrap();
        let event = Instant::now();
        server.stop().await;
        server.restart().await;
        busy.recover(event).await;
        busy.top_up().await;
    }
    busy.expect_no_harm("SIGTERM to each coordinator, then each worker").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn kill_9_of_any_coordinator_leaves_no_job_unknown() {
    let mut busy = Busy::start(setup()).await;
    for coordinator in 0..3 {
        let event = Instant::now();
        busy.stage.coordinators[coordinator].kill();
        busy.recover(event).await;
        busy.stage.coordinators[coordinator].restart().await;
        busy.top_up().await;
    }
    busy.expect_no_harm("kill -9 of each coordinator").await;
}

/// The outage is longer than a lease, and than a client library's first steps of backoff.
#[tokio::test(flavor = "multi_thread")]
async fn half_a_minute_without_redis_leaves_no_job_unknown() {
    let mut busy = Busy::start(setup()).await;
    let redis = &busy.stage.fleet.redis;
    redis.nodes.iter().for_each(Redis::kill);
    tokio::time::sleep(Duration::from_secs(30)).await;
    for coordinator in &busy.stage.coordinators {
        assert_eq!(coordinator.probe("/readyz").await, Some(false));
    }

    redis.nodes.iter().for_each(Redis::restart);
    busy.recover(Instant::now()).await;
    busy.stage.await_health().await;
    busy.expect_no_harm("the last Redis node was up again").await;
}

/// Scripts run all the while and leases run out, but no write is confirmed.
#[tokio::test(flavor = "multi_thread")]
async fn half_a_minute_without_replicas_leaves_no_job_unknown() {
    let setup = if setup() == Setup::Single { Setup::OneAddress } else { setup() };
    let mut busy = Busy::start(setup).await;
    let replicas: Vec<_> =
        busy.stage.fleet.redis.nodes.iter().filter(|it| !it.is_primary()).collect();
    replicas.iter().for_each(|replica| replica.freeze());
    tokio::time::sleep(Duration::from_secs(30)).await;

    replicas.iter().for_each(|replica| replica.thaw());
    busy.recover(Instant::now()).await;
    busy.stage.await_health().await;
    busy.expect_no_harm("the replicas answered again").await;
}
