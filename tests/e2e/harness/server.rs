//! A coordinator, worker or proxy that keeps its ports through a restart.

use std::{net::SocketAddr, ops::Deref};

use ritmo_testkit::{Port, eventually};

use super::{Api, Console, HttpApi, Launcher, Running, get};

pub struct Server {
    running: Running,
    /// What the next [`Self::restart`] runs with.
    pub launcher: Launcher,
    role: &'static str,
    port: Port,
    http_api: Port,
    telemetry: Port,
}

impl Server {
    /// Starts `ritmo ROLE` without waiting for it.
    pub fn spawn(launcher: &Launcher, role: &'static str) -> Self {
        let [port, http_api, telemetry] = [(); 3].map(|()| Port::reserve());
        let mut launcher = launcher.with("telemetry.listen", telemetry.address());
        if role != "worker" {
            launcher.set(&format!("{role}.listen"), port.address());
        }
        if role == "proxy" {
            launcher.set("api.listen", http_api.address());
        }
        Self { running: launcher.spawn(&[role]), launcher, role, port, http_api, telemetry }
    }

    /// Starts `ritmo ROLE`, and waits until it is ready.
    pub async fn start(launcher: &Launcher, role: &'static str) -> Self {
        let server = Self::spawn(launcher, role);
        server.await_ready(true).await;
        server
    }

    /// Kills it if it still runs, and starts it again without waiting.
    pub fn respawn(&mut self) {
        self.kill();
        self.running = self.launcher.spawn(&[self.role]);
    }

    /// Kills it if it still runs, starts it again, and waits until it is ready.
    pub async fn restart(&mut self) {
        self.respawn();
        self.await_ready(true).await;
    }

    /// Where a coordinator or a proxy listens.
    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address())
    }

    /// A new connection to a coordinator.
    pub fn api(&self) -> Api {
        Api::new(self.url())
    }

    /// The HTTP API beside a proxy.
    pub fn http_api(&self) -> HttpApi {
        HttpApi::new(format!("http://{}", self.http_api.address()))
    }

    pub fn console(&self) -> Console {
        Console(self.http_api())
    }

    pub fn telemetry_url(&self, path: &str) -> String {
        format!("http://{}{path}", self.telemetry.address())
    }

    /// Whether `/healthz` or `/readyz` answers 200, or `None` if nothing answers.
    pub async fn probe(&self, path: &str) -> Option<bool> {
        get(&self.telemetry_url(path)).await.ok().map(|answer| answer.status() == 200)
    }

    pub async fn await_ready(&self, ready: bool) {
        eventually(&format!("the {}'s readiness is {ready}", self.role), async || {
            assert_eq!(self.status(), None, "the {} has ended", self.role);
            self.probe("/readyz").await == Some(ready)
        })
        .await;
    }

    /// Waits until so many callers wait at a coordinator.
    pub async fn await_waiters(&self, count: usize) {
        let reached = async || self.metric("ritmo_waiters", "").await == count as f64;
        eventually(&format!("{count} callers wait"), reached).await;
    }

    pub async fn metrics(&self) -> String {
        get(&self.telemetry_url("/metrics")).await.unwrap().into_body()
    }

    /// The sum of a metric's series whose labels hold `label`, such as `outcome="sent"`.
    pub async fn metric(&self, name: &str, label: &str) -> f64 {
        let value = |line: &str| {
            let (labels, value) = line.strip_prefix(name)?.rsplit_once(' ')?;
            let wanted = (labels.is_empty() || labels.starts_with('{')) && labels.contains(label);
            value.parse::<f64>().ok().filter(|_| wanted)
        };
        self.metrics().await.lines().filter_map(value).sum()
    }
}

impl Deref for Server {
    type Target = Running;

    fn deref(&self) -> &Running {
        &self.running
    }
}
