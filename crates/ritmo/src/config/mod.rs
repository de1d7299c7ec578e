//! The settings of every command, as `docs/configuration.md` describes them.

mod access;
mod listen;
mod page_url;
mod sources;
#[cfg(test)]
mod tests;
mod typed;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;
use page_url::PageUrl;
use ritmo_core::{Invalid, Providers, access::Keys, bounds, provider::ProviderConfig};
use ritmo_store::{RedisConfig, Store, StoreError};
use ritmo_worker::AccountConfig;
use serde::Deserialize;

pub use self::{
    access::{AuthConfig, ClientConfig, TlsConfig, crypto},
    listen::{Listen, Listener},
    sources::{Origins, Variables, variables},
};
use crate::telemetry::{LogFilter, LogFormat};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub redis: RedisConfig,
    pub coordinator: CoordinatorConfig,
    pub client: ClientConfig,
    pub auth: AuthConfig,
    pub outbox: OutboxConfig,
    pub worker: WorkerConfig,
    pub proxy: ProxyConfig,
    pub api: ApiConfig,
    pub telemetry: TelemetryConfig,
    pub shutdown: ShutdownConfig,
    pub providers: BTreeMap<String, ProviderConfig>,
    pub accounts: BTreeMap<String, AccountConfig>,
    /// Keys that only this process holds. They do not close a fleet that has no others.
    #[serde(skip)]
    pub own_keys: Keys,
    #[serde(skip)]
    pub origins: Origins,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CoordinatorConfig {
    pub listen: Listen,
    pub urls: Option<Vec<String>>,
    pub max_waiters: usize,
    #[serde(with = "humantime_serde")]
    pub upgrade_after: Duration,
    pub tls: Option<TlsConfig>,
}

impl Default for CoordinatorConfig {
    fn default() -> Self {
        Self {
            listen: Listen::loopback(7420),
            urls: None,
            max_waiters: 500_000,
            upgrade_after: Duration::ZERO,
            tls: None,
        }
    }
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OutboxConfig {
    #[serde(with = "humantime_serde")]
    pub retention: Duration,
    pub max_backlog: u64,
}

impl Default for OutboxConfig {
    fn default() -> Self {
        Self { retention: 7 * DAY, max_backlog: 10_000_000 }
    }
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WorkerConfig {
    pub capacity: u32,
    pub name: String,
    pub sealing_key_files: Vec<PathBuf>,
}

impl Default for WorkerConfig {
    fn default() -> Self {
        let name = rustix::system::uname().nodename().to_string_lossy().into();
        Self { capacity: 4096, name, sealing_key_files: Vec::new() }
    }
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProxyConfig {
    pub listen: Listen,
    #[serde(with = "humantime_serde")]
    pub max_wait: Duration,
    pub tls: Option<TlsConfig>,
}

impl Default for ProxyConfig {
    fn default() -> Self {
        // Under the 30 s after which many HTTP clients give up.
        Self { listen: Listen::loopback(7421), max_wait: Duration::from_secs(25), tls: None }
    }
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ApiConfig {
    pub listen: Listen,
    pub jaeger_url: Option<PageUrl>,
    pub tls: Option<TlsConfig>,
}

impl Default for ApiConfig {
    fn default() -> Self {
        Self { listen: Listen::loopback(7424), jaeger_url: None, tls: None }
    }
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TelemetryConfig {
    pub listen: Listen,
    pub log: LogFilter,
    pub log_format: LogFormat,
}

impl Default for TelemetryConfig {
    fn default() -> Self {
        let (log, log_format) = Default::default();
        Self { listen: Listen::loopback(7422), log, log_format }
    }
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ShutdownConfig {
    #[serde(with = "humantime_serde")]
    pub deadline: Duration,
}

impl Default for ShutdownConfig {
    fn default() -> Self {
        // Longer than a send may take by default.
        Self { deadline: Duration::from_secs(70) }
    }
}

const SECOND: Duration = Duration::from_secs(1);
const DAY: Duration = Duration::from_secs(86_400);

impl Config {
    /// Whether a worker would have anything to send for.
    pub fn has_work(&self) -> bool {
        !(self.accounts.is_empty() && self.worker.sealing_key_files.is_empty())
    }

    /// Reads the file, if any, with the variables laid over it. It opens no file that a key names.
    pub fn load(file: Option<&Path>, variables: &Variables) -> Result<Self> {
        let (tree, origins) = sources::merge(file, variables)?;
        let config: Self = typed::read(tree).map_err(|fault| origins.blame(fault))?;
        config.validate().map_err(|fault| origins.blame(fault))?;
        Ok(Self { origins, ..config })
    }

    /// The defaults, logging only from this level up.
    pub fn logging(level: tracing::Level) -> Self {
        let log = LogFilter::level(level);
        Self { telemetry: TelemetryConfig { log, ..Default::default() }, ..Self::default() }
    }

    /// Adds to a fault the place where its key was set.
    pub fn blame(&self, fault: Invalid) -> anyhow::Error {
        self.origins.blame(fault)
    }

    pub fn providers(&self) -> Result<Providers, Invalid> {
        Providers::new(self.providers.clone())
    }

    fn validate(&self) -> Result<(), Invalid> {
        let providers = self.providers()?;
        for (name, account) in &self.accounts {
            let key = format!("accounts.{name}");
            bounds::name(&key, name)?;
            providers.get(&account.provider).map_err(|fault| fault.within(&key))?;
        }
        bounds::name("worker.name", &self.worker.name)?;
        for (key, count, most) in [
            ("coordinator.max_waiters", self.coordinator.max_waiters as u64, 100_000_000),
            ("outbox.max_backlog", self.outbox.max_backlog, 1_000_000_000),
            ("worker.capacity", self.worker.capacity.into(), 10_000),
        ] {
            if !(1..=most).contains(&count) {
                return Err(Invalid::new(key, format!("must be from 1 to {most}")));
            }
        }
        for (key, duration, range, words) in [
            ("outbox.retention", self.outbox.retention, SECOND..=3650 * DAY, "1s to 3650d"),
            (
                "proxy.max_wait",
                self.proxy.max_wait,
                Duration::ZERO..=bounds::LONGEST_WAIT,
                "0s to 1h",
            ),
            ("shutdown.deadline", self.shutdown.deadline, Duration::ZERO..=DAY, "0s to 1d"),
        ] {
            if !range.contains(&duration) {
                return Err(Invalid::new(key, format!("must be from {words}")));
            }
        }
        Ok(())
    }
}

/// Checks `[redis]`, without connecting.
pub fn store(redis: &RedisConfig) -> Result<Store, Invalid> {
    Store::new(redis).map_err(|error| match error {
        StoreError::Config { key, problem } => Invalid::new(key, problem).within("redis"),
        other => Invalid::new("redis", other.to_string()),
    })
}
