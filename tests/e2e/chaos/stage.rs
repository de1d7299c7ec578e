//! A fleet in which every process can be hit, and every connection passes a link.

use std::time::{Duration, Instant};

use ritmo_core::Limit;
use ritmo_proto::{Cause, Job, ListRequest, ResumeRequest, Target, target::Kind};
use ritmo_testkit::{Link, PATIENCE, RedisSet, Topology};

use crate::harness::{Fleet, Server};

/// These names fall on all three shards of a Cluster.
pub const ACCOUNTS: [&str; 4] = ["shop", "clinic", "school", "bank"];
/// The provider's timeout, in seconds.
pub const TIMEOUT: u64 = 3;
/// There and back.
const FAR: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    /// A one-second window and no burst, as on Zapster.
    Usual,
    /// A long window, whose permits stay fresh on a busy machine, and several jobs to a claim.
    Loose,
}

/// The Redis that a run is on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Setup {
    Single,
    Sentinel,
    Cluster,
    OneAddress,
    /// A Cluster behind a plain URL, in which half of Redis's faults move a slot.
    Resharding,
    /// As `OneAddress`, and [`FAR`] away.
    Far,
}

impl Setup {
    fn start(self) -> Fleet {
        let topology = match self {
            Self::Single => Topology::Single,
            Self::Sentinel => Topology::Sentinel,
            Self::Cluster | Self::Resharding => Topology::ReplicatedCluster,
            Self::OneAddress | Self::Far => Topology::OneAddress,
        };
        let mut fleet = Fleet::on(RedisSet::builder(topology).linked().start());
        let plain_url = fleet.redis.plain_url();
        match (self, &fleet.redis.front) {
            (Self::Far, Some(front)) => front.set_round_trip(FAR),
            (Self::Resharding, _) => _ = fleet.set("redis.url", plain_url),
            _ => {}
        }
        fleet
    }
}

pub struct Stage {
    pub setup: Setup,
    /// Of each account.
    pub limit: Limit,
    pub coordinators: Vec<Server>,
    /// One before each coordinator.
    pub links: Vec<Link>,
    /// Named `w0`, `w1` and so on.
    pub workers: Vec<Server>,
    pub provider_link: Link,
    pub fleet: Fleet,
}

impl Stage {
    /// The limits of all accounts come to `per_second`.
    pub async fn start(setup: Setup, per_second: f64, pace: Pace) -> Self {
        let (window, burst) = if pace == Pace::Usual { (1.0, 1) } else { (8.0, 10) };
        let limit = format!("{}/{window}s", (window * per_second / ACCOUNTS.len() as f64).ceil());
        let mut fleet = setup.start();
        fleet.sandbox.change(|settings| settings.slow = Duration::from_millis(1200));
        let provider_link = Link::to(fleet.sandbox.address());
        fleet
            .limit(&limit)
            .latency("50ms..150ms")
            .set("providers.zapster.base_url", format!("http://{}", provider_link.address()))
            .set("providers.zapster.burst", burst)
            .set("providers.zapster.timeout", format!("{TIMEOUT}s"));
        for account in ACCOUNTS {
            fleet.account(account, &format!("{account}-token"));
        }
        let (coordinators, links, workers) = Default::default();
        let mut stage = Self {
            setup,
            limit: limit.parse().unwrap(),
            coordinators,
            links,
            workers,
            provider_link,
            fleet,
        };
        for _ in 0..3 {
            let coordinator = stage.fleet.coordinator().await;
            stage.links.push(Link::to(coordinator.address()));
            stage.coordinators.push(coordinator);
        }
        let urls = stage.urls().join(",");
        stage.fleet.set("coordinator.urls", urls);
        for worker in 0..3 {
            let launcher = stage.fleet.with("worker.name", format!("w{worker}"));
            stage.workers.push(Server::start(&launcher, "worker").await);
        }
        stage
    }

    /// Where clients reach the coordinators.
    pub fn urls(&self) -> Vec<String> {
        self.links.iter().map(|link| format!("http://{}", link.address())).collect()
    }

    /// Waits until Redis is whole and every process is ready.
    pub async fn await_health(&self) {
        self.fleet.redis.await_health();
        self.fleet.redis.await_replication();
        for server in self.coordinators.iter().chain(&self.workers) {
            server.await_ready(true).await;
        }
    }

    /// Ends halts as an operator would, so that the next fault strikes a fleet that is sending.
    /// No fault here loses a confirmed write, so none may make an account look as if it had.
    pub async fn end_halts(&self) {
        let api = self.coordinators[0].api();
        for account in ACCOUNTS {
            let cause = api.try_status(account).await.map(|status| status.cause()).ok();
            assert_ne!(cause, Some(Cause::Held), "{account} is held");
            if cause == Some(Cause::Halted) {
                let target = Some(Target { kind: Some(Kind::Account(account.into())) });
                let _ = api.admin().resume(ResumeRequest { target, held: false }).await;
            }
        }
    }

    /// Every job, once all are settled or they have stopped settling.
    pub async fn final_jobs(&self) -> Vec<Job> {
        let api = self.coordinators[0].api();
        for account in ACCOUNTS {
            let (mut fewest, mut since) = (u64::MAX, Instant::now());
            while fewest > 0 && since.elapsed() < PATIENCE {
                self.end_halts().await;
                let counts = api.try_status(account).await.ok().and_then(|status| status.counts);
                let open = counts.map_or(u64::MAX, |counts| counts.queued + counts.sending);
                if open < fewest {
                    (fewest, since) = (open, Instant::now());
                }
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
        let (mut jobs, mut request) =
            (Vec::new(), ListRequest { page_size: 1000, ..Default::default() });
        loop {
            let page = api.outbox().list(request.clone()).await.unwrap().into_inner();
            jobs.extend(page.jobs);
            if page.next_page_token.is_empty() {
                return jobs;
            }
            request.page_token = page.next_page_token;
        }
    }
}
