//! A Redis, a sandbox, and the settings that join `ritmo` processes to them.

use std::{
    ops::{Deref, DerefMut},
    time::Duration,
};

use ritmo_proto::{CheckRequest, Severity};
use ritmo_sandbox::{Sandbox, Settings};
use ritmo_testkit::{RedisSet, Topology, eventually};

use super::{Launcher, Server};

/// The account that every fleet has: on Zapster, with [`TOKEN`] and the instance `shop-phone`.
pub const ACCOUNT: &str = "shop";
pub const TOKEN: &str = "shop-token";

pub struct Fleet {
    pub redis: RedisSet,
    pub sandbox: Sandbox,
    launcher: Launcher,
    urls: Vec<String>,
}

impl Fleet {
    /// On one durable Redis.
    pub fn new() -> Self {
        Self::on(RedisSet::start(Topology::Single))
    }

    /// No process runs yet. The limit is one that few tests feel.
    pub fn on(redis: impl Into<RedisSet>) -> Self {
        let (redis, sandbox) = (redis.into(), Sandbox::start(Settings::default()).unwrap());
        let mut launcher = Launcher::new(&sandbox);
        launcher.set("redis.url", redis.url());
        if let Some(ca_file) = redis.ca_file() {
            launcher.set("redis.ca_file", ca_file.display());
            if redis.topology == Topology::Sentinel {
                launcher.set("redis.sentinel_password", RedisSet::SENTINEL_PASSWORD);
            }
        }
        let mut fleet = Self { redis, sandbox, launcher, urls: Vec::new() };
        fleet.limit("500/1s").account(ACCOUNT, TOKEN);
        fleet
    }

    /// Sets the limit in the sandbox, and in the config of both providers.
    pub fn limit(&mut self, limit: &str) -> &mut Self {
        self.sandbox.change(|settings| settings.limit = Some(limit.parse().unwrap()));
        self.set("providers.zapster.limits", limit).set("providers.wappfy.limits", limit);
        self
    }

    /// Sets how long the sandbox takes to answer, such as `50ms` or `10ms..90ms`.
    pub fn latency(&mut self, latency: &str) -> &mut Self {
        self.sandbox.change(|settings| settings.latency = latency.parse().unwrap());
        self
    }

    /// Adds a Zapster account with the instance `NAME-phone`, and its token in the file `NAME.token`.
    pub fn account(&mut self, name: &str, token: &str) -> &mut Self {
        let file = self.write(&format!("{name}.token"), token);
        self.set(&format!("accounts.{name}.provider"), "zapster")
            .set(&format!("accounts.{name}.token_file"), file.display())
            .set(&format!("accounts.{name}.instance"), format!("{name}-phone"));
        self
    }

    /// Starts a coordinator, which the processes that start later will know.
    pub async fn coordinator(&mut self) -> Server {
        let server = Server::start(self, "coordinator").await;
        if matches!(self.redis.topology, Topology::Cluster | Topology::ReplicatedCluster) {
            // It is ready as soon as one shard answers.
            eventually("the coordinator reaches every shard", async || {
                let check = server.api().admin().check(CheckRequest {}).await.unwrap();
                check.into_inner().findings.iter().all(|it| it.severity() != Severity::Error)
            })
            .await;
        }
        self.urls.push(server.url());
        self.launcher.set("coordinator.urls", self.urls.join(","));
        server
    }

    pub async fn worker(&self) -> Server {
        Server::start(self, "worker").await
    }

    pub async fn proxy(&self) -> Server {
        Server::start(self, "proxy").await
    }

    /// A coordinator and a worker.
    pub async fn pair(&mut self) -> (Server, Server) {
        (self.coordinator().await, self.worker().await)
    }

    /// The texts that have reached a phone, in order.
    pub fn delivered(&self) -> Vec<String> {
        self.sandbox.deliveries().into_iter().map(|arrival| arrival.text).collect()
    }

    pub async fn await_deliveries(&self, count: usize) {
        let enough = async || self.sandbox.score().delivered >= count as u64;
        eventually(&format!("{count} messages are delivered"), enough).await;
    }

    /// Waits for `count` deliveries, and expects no more and no repeat among them.
    pub async fn expect_once_each(&self, count: usize) {
        self.await_deliveries(count).await;
        let score = self.sandbox.score();
        assert_eq!((score.delivered, score.duplicates), (count as u64, 0));
    }

    /// Expects no request to reach the provider for a while. A busy machine cannot fail this.
    pub async fn expect_silence(&self, span: Duration) {
        let before = self.sandbox.score().arrivals;
        tokio::time::sleep(span).await;
        assert_eq!(self.sandbox.score().arrivals, before, "a request reached the provider");
    }

    /// When each request reached the provider, in seconds.
    pub fn arrival_times(&self) -> Vec<f64> {
        self.sandbox.arrivals().iter().map(|arrival| arrival.at).collect()
    }
}

impl Deref for Fleet {
    type Target = Launcher;

    fn deref(&self) -> &Launcher {
        &self.launcher
    }
}

impl DerefMut for Fleet {
    fn deref_mut(&mut self) -> &mut Launcher {
        &mut self.launcher
    }
}

/// The most of these moments that any one window holds. All are in seconds.
pub fn most_in_window(mut moments: Vec<f64>, window: f64) -> usize {
    moments.sort_by(f64::total_cmp);
    let from = |(index, start): (usize, &f64)| {
        moments[index..].partition_point(|moment| moment - start < window)
    };
    moments.iter().enumerate().map(from).max().unwrap_or(0)
}
