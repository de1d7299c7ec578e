//! Builds the parts of a process from its config, and ends them in order.

use std::net::SocketAddr;

use anyhow::{Result, anyhow};
use prometheus_client::registry::Registry;
use ritmo_api::{ApiSettings, RequestCounts};
use ritmo_client::Client;
use ritmo_coordinator::{Coordinator, Settings};
use ritmo_core::{
    Invalid, Providers,
    access::{KeyHash, Keys, Rights, Role},
    random_secret,
};
use ritmo_proxy::{KeyCheck, Proxy, ProxySettings};
use ritmo_send::SendMetrics;
use ritmo_store::RedisConfig;
use ritmo_worker::{Worker, WorkerSettings};
use secrecy::{ExposeSecret, SecretString};
use tokio::{
    net::{TcpListener, TcpSocket},
    sync::watch,
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;

use crate::{
    config::{Config, Listen, Listener, store},
    sealing_key,
    telemetry::endpoints::{Endpoints, MetricsCheck},
};

/// What one process serves, besides its telemetry.
#[derive(Clone, Copy, Default)]
pub struct Parts {
    pub coordinator: bool,
    pub worker: bool,
    /// The proxy, and the HTTP API beside it.
    pub proxy: bool,
}

/// Tasks that drain together.
#[derive(Default)]
struct Stage {
    tasks: JoinSet<Result<()>>,
    stop: CancellationToken,
}

impl Stage {
    async fn drain(&mut self) {
        self.stop.cancel();
        while self.tasks.join_next().await.is_some() {}
    }
}

/// The parts of one process, while they serve.
#[derive(Default)]
pub struct Running {
    /// The worker, the proxy and the API. They need a coordinator to hand their last results to.
    senders: Stage,
    coordinator: Stage,
    client: Option<Client>,
    ready: Vec<(&'static str, watch::Receiver<bool>)>,
    /// Where this process's own coordinator listens.
    pub coordinator_url: Option<String>,
    /// Where its HTTP API does.
    pub api_url: Option<String>,
}

impl Running {
    /// No part runs, and no port is announced, unless all of them can.
    pub fn start(config: &Config, parts: Parts, redis: &RedisConfig) -> Result<Self> {
        Self::build(config, parts, redis).map_err(|fault| config.blame(fault))
    }

    fn build(config: &Config, parts: Parts, redis: &RedisConfig) -> Result<Self, Invalid> {
        let (providers, keys) = (config.providers()?, config.auth.read()?);
        let mut running = Self::default();
        let mut registry = Registry::default();
        let mut ports = Ports::default();

        // With it the parts of one process call each other. No other process knows it.
        let own_key = parts.coordinator.then(|| random_secret("")).transpose()?;
        let mut coordinator = None;
        if let Some(own_key) = &own_key {
            let mut own_keys = config.own_keys.clone();
            let rights = Rights::new("own", &[Role::Worker, Role::Permits], None)?;
            own_keys.insert(KeyHash::of(own_key.expose_secret()), rights);
            let settings = settings(config, &providers, keys.clone(), own_keys)?;
            let (listener, address) = ports.bind(config.coordinator_listener())?;
            let built = Coordinator::new(store(redis)?, settings, &mut registry);
            running.ready.push(("coordinator", built.ready()));
            running.coordinator_url =
                Some(Listen(address).local_url(config.coordinator.tls.is_some()));
            let (served, stop) = (built.clone(), running.coordinator.stop.clone());
            running.coordinator.tasks.spawn(async move { Ok(served.serve(listener, stop).await?) });
            coordinator = Some(built);
        }

        if parts.worker || parts.proxy {
            let client = running.connect(config, parts, own_key)?;
            let metrics = SendMetrics::new(&mut registry);
            if parts.worker {
                let (name, capacity) = (config.worker.name.clone(), config.worker.capacity);
                let sealing_keys = sealing_key::read(&config.worker.sealing_key_files)?;
                let (accounts, settings) =
                    (config.accounts.clone(), WorkerSettings { name, capacity, sealing_keys });
                let worker = Worker::new(client.clone(), &providers, accounts, settings, &metrics)?;
                let stop = running.senders.stop.clone();
                running.add_sender("worker", worker.ready(), async move { worker.run(stop).await });
            }
            if parts.proxy {
                let tls = config.proxy_listener().http_tls()?;
                let keys = KeyCheck::new(keys.clone(), client.clone(), parts.coordinator);
                let settings = ProxySettings { keys, tls, max_wait: config.proxy.max_wait };
                let proxy =
                    Proxy::new(client.clone(), &providers, settings, &metrics, &mut registry)?;
                let (listener, _) = ports.bind(config.proxy_listener())?;
                let stop = running.senders.stop.clone();
                running.add_sender("proxy", proxy.ready(), async move {
                    proxy.serve(listener, stop).await
                });
                let settings = ApiSettings {
                    entry: config.api_entry(),
                    providers: providers.clone(),
                    jaeger_url: config.api.jaeger_url.clone().map(|url| url.0),
                    tls: config.api_listener().http_tls()?,
                };
                let (listener, address) = ports.bind(config.api_listener())?;
                running.api_url = Some(Listen(address).local_url(config.api.tls.is_some()));
                let api = ritmo_api::serve(
                    client.clone(),
                    settings,
                    RequestCounts::new(&mut registry),
                    listener,
                    running.senders.stop.clone(),
                );
                running.add_sender("api", client.ready(), api);
            }
            running.client = Some(client);
        }

        let telemetry = config.telemetry_listener();
        let check = match (&coordinator, &running.client) {
            _ if telemetry.is_loopback() => None,
            (Some(coordinator), _) => Some(MetricsCheck::Coordinator(coordinator.clone())),
            (None, Some(client)) => {
                Some(MetricsCheck::Keys(KeyCheck::new(keys, client.clone(), true)))
            }
            (None, None) => return Err(Invalid::new("telemetry", "has no part to serve")),
        };
        let endpoints = Endpoints {
            registry,
            check,
            coordinator,
            parts: running.ready.clone(),
            draining: running.senders.stop.clone(),
        };
        tokio::spawn(endpoints.serve(ports.bind(telemetry)?.0));
        for (service, address) in ports.0 {
            tracing::info!(service, %address, "listening");
        }
        Ok(running)
    }

    /// The client of the worker and the proxy. Beside a coordinator, they call that one.
    fn connect(
        &self,
        config: &Config,
        parts: Parts,
        own_key: Option<SecretString>,
    ) -> Result<Client, Invalid> {
        // A certificate holds the name that `coordinator.urls` gives, and seldom an address.
        let by_name = config.coordinator.tls.is_some() && config.coordinator.urls.is_some();
        match &self.coordinator_url {
            Some(url) if !by_name => config.client_of(std::slice::from_ref(url), own_key),
            _ => {
                let roles = [(parts.worker, Role::Worker), (parts.proxy, Role::Permits)];
                let mut roles = Vec::from_iter(roles.iter().filter(|r| r.0).map(|r| r.1));
                let key = match own_key {
                    Some(own) => Some(config.fleet_key(&roles, own)?),
                    None => {
                        roles.push(Role::Admin);
                        config.client_key(&roles)?
                    }
                };
                config.client_of(&config.coordinator_urls()?, key)
            }
        }
    }

    fn add_sender(
        &mut self,
        name: &'static str,
        ready: watch::Receiver<bool>,
        serve: impl Future<Output = ()> + Send + 'static,
    ) {
        self.ready.push((name, ready));
        self.senders.tasks.spawn(async move {
            serve.await;
            Ok(())
        });
    }

    /// Waits until every part has been ready.
    pub fn ready(&self) -> impl Future<Output = ()> + use<> {
        let parts = self.ready.clone();
        async {
            for (_, mut ready) in parts {
                if ready.wait_for(|ready| *ready).await.is_err() {
                    std::future::pending().await
                }
            }
        }
    }

    /// Waits for a part to end without being told to.
    pub async fn failure(&mut self) -> anyhow::Error {
        let ended = tokio::select! {
            Some(ended) = self.senders.tasks.join_next() => ended,
            Some(ended) = self.coordinator.tasks.join_next() => ended,
            else => Ok(Ok(())),
        };
        let cause = ended.map_or_else(|panic| Some(panic.into()), Result::err);
        cause.unwrap_or_else(|| anyhow!("it gave no reason")).context("a part of the process ended")
    }

    pub async fn drain(&mut self) {
        self.senders.drain().await;
        if let Some(client) = self.client.take() {
            client.flush().await;
        }
        self.coordinator.drain().await;
    }
}

fn settings(
    config: &Config,
    providers: &Providers,
    keys: Keys,
    own_keys: Keys,
) -> Result<Settings, Invalid> {
    let tls = config.coordinator.tls.as_ref().map(|tls| tls.for_grpc()).transpose();
    let accounts = config.accounts.iter();
    Ok(Settings {
        providers: providers.clone(),
        accounts: accounts
            .map(|(name, account)| (name.clone(), account.provider.clone()))
            .collect(),
        keys,
        own_keys,
        tls: tls.map_err(|fault| fault.within("coordinator.tls"))?,
        retention: config.outbox.retention,
        max_backlog: config.outbox.max_backlog,
        upgrade_after: config.coordinator.upgrade_after,
        max_waiters: config.coordinator.max_waiters,
        event_json: ritmo_api::documents::events::event_json,
    })
}

/// The ports that have been bound.
#[derive(Default)]
struct Ports(Vec<(&'static str, SocketAddr)>);

impl Ports {
    fn bind(&mut self, listener: Listener) -> Result<(TcpListener, SocketAddr), Invalid> {
        listener.guard()?;
        let address = listener.address;
        let bind = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            let bound = socket.local_addr()?;
            // With the default backlog of 128, a fleet that connects at once waits on lost SYNs.
            std::io::Result::Ok((socket.listen(4096)?, bound))
        };
        let (socket, bound) = bind()
            .map_err(|error| listener.fault(format!("cannot listen on {address}: {error}")))?;
        if let Some(exposure) = listener.exposure() {
            tracing::warn!("{exposure}");
        }
        self.0.push((listener.service, bound));
        Ok((socket, bound))
    }
}
