//! The `[redis]` table, and the addresses that its URL names.

use std::{net::SocketAddr, path::PathBuf};

use redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, ConnectionInfo, IntoConnectionInfo,
    ProtocolVersion, RedisFuture, TlsCertificates,
    io::{AsyncDNSResolver, tcp::TcpSettings},
};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use tokio::{net::lookup_host, sync::watch};

use crate::StoreError;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RedisConfig {
    /// `redis://`, `rediss://` or `unix://`; or, with hosts joined by commas,
    /// `redis+sentinel://…/MASTER` or `redis+cluster://…`, each also as `rediss+`.
    pub url: Option<SecretString>,
    /// Overrides the password in the URL.
    pub password: Option<SecretString>,
    pub sentinel_password: Option<SecretString>,
    /// Trusted for TLS instead of the system's roots.
    pub ca_file: Option<PathBuf>,
    /// Takes jobs even on a Redis that could lose them.
    pub allow_job_loss: bool,
    /// How many replicas must confirm a job write, in place of what Ritmo finds.
    pub replicas: Option<usize>,
    /// The name that every server's certificate must have, in place of its host's.
    pub tls_server_name: Option<String>,
    /// Why Redis is away, where Ritmo itself runs it and so may know.
    #[serde(skip)]
    pub why_away: Option<watch::Receiver<Option<String>>>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Topology {
    Single,
    Sentinel { master: String },
    Cluster,
}

/// Where to start looking for primaries, and how to log in to them.
pub(crate) struct Address {
    pub topology: Topology,
    /// The server, the Sentinels, or some nodes of the Cluster.
    pub seeds: Vec<ConnectionInfo>,
    login: ConnectionInfo,
    tls_server_name: Option<String>,
}

/// Leads every name to one host. The redis crate checks a certificate against the name that it dials.
struct Alias(String);

impl AsyncDNSResolver for Alias {
    fn resolve<'a, 'b: 'a>(
        &'a self,
        _name: &'b str,
        port: u16,
    ) -> RedisFuture<'a, Box<dyn Iterator<Item = SocketAddr> + Send + 'a>> {
        Box::pin(async move { Ok(Box::new(lookup_host((self.0.as_str(), port)).await?) as Box<_>) })
    }
}

fn bad_url(problem: impl ToString) -> StoreError {
    StoreError::Config { key: "url", problem: problem.to_string() }
}

impl Address {
    pub fn new(config: &RedisConfig) -> Result<Self, StoreError> {
        let url = config.url.as_ref().ok_or_else(|| bad_url("is not set"))?.expose_secret().trim();
        let (topology, urls) = split(url)?;
        let servers = urls.iter().map(|url| server(url, config)).collect::<Result<Vec<_>, _>>()?;
        let login = servers.first().ok_or_else(|| bad_url("names no host"))?.clone();
        let seeds = match topology {
            Topology::Sentinel { .. } => {
                servers.into_iter().map(|it| sentinel(it, config)).collect()
            }
            _ => servers,
        };
        let tls_server_name = config.tls_server_name.clone();
        if tls_server_name.is_some() && !matches!(login.addr(), ConnectionAddr::TcpTls { .. }) {
            let problem = "needs a redis.url with TLS, such as rediss://".into();
            return Err(StoreError::Config { key: "tls_server_name", problem });
        }
        Ok(Self { topology, seeds, login, tls_server_name })
    }

    /// What to give the redis crate to reach `server`. The link keeps its own time.
    pub fn dial(&self, server: &ConnectionInfo) -> (ConnectionInfo, AsyncConnectionConfig) {
        let config =
            AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        match (server.addr(), &self.tls_server_name) {
            (ConnectionAddr::TcpTls { host, port, .. }, Some(name)) => {
                let named = server.clone().set_addr(self.at(name.clone(), *port).addr().clone());
                (named, config.set_dns_resolver(Alias(host.clone())))
            }
            _ => (server.clone(), config),
        }
    }

    /// A server that Sentinel or the Cluster has named.
    pub fn at(&self, host: String, port: u16) -> ConnectionInfo {
        let addr = match self.login.addr().clone() {
            ConnectionAddr::TcpTls { insecure, tls_params, .. } => {
                ConnectionAddr::TcpTls { host, port, insecure, tls_params }
            }
            _ => ConnectionAddr::Tcp(host, port),
        };
        self.login.clone().set_addr(addr)
    }
}

/// Turns a URL with several hosts into one plain URL for each.
fn split(url: &str) -> Result<(Topology, Vec<String>), StoreError> {
    let form =
        "must start with redis://, rediss://, unix://, redis+sentinel:// or redis+cluster://";
    let (scheme, rest) = url.split_once("://").ok_or_else(|| bad_url(form))?;
    let Some((scheme, kind @ ("sentinel" | "cluster"))) = scheme.split_once('+') else {
        return Ok((Topology::Single, vec![url.to_owned()]));
    };
    let (login, rest) = rest.split_at(rest.rfind('@').map_or(0, |at| at + 1));
    let (hosts, path) = rest.split_once('/').unwrap_or((rest, ""));
    let (topology, database, port) = match (kind, path.split_once('/').unwrap_or((path, ""))) {
        ("cluster", _) => (Topology::Cluster, "", ":6379"),
        (_, ("", _)) => return Err(bad_url("must end with the master's name, as in /mymaster")),
        (_, (master, database)) => {
            (Topology::Sentinel { master: master.into() }, database, ":26379")
        }
    };
    let urls = hosts.split(',').map(str::trim).map(|host| {
        let has_port = host.rsplit(']').next().is_some_and(|end| end.contains(':'));
        format!("{scheme}://{login}{host}{}/{database}", if has_port { "" } else { port })
    });
    Ok((topology, urls.collect()))
}

fn server(url: &str, config: &RedisConfig) -> Result<ConnectionInfo, StoreError> {
    let info = url.into_connection_info().map_err(bad_url)?;
    // RESP3 lets one connection carry both scripts and hints.
    let mut login = info.redis_settings().clone().set_protocol(ProtocolVersion::RESP3);
    if let Some(password) = &config.password {
        login = login.set_password(password.expose_secret());
    }
    let info =
        info.set_redis_settings(login).set_tcp_settings(TcpSettings::default().set_nodelay(true));
    let Some(path) = &config.ca_file else { return Ok(info) };
    let bad_file = |problem: String| StoreError::Config { key: "ca_file", problem };
    let roots =
        std::fs::read(path).map_err(|error| bad_file(format!("{}: {error}", path.display())))?;
    let client =
        Client::build_with_tls(info, TlsCertificates { client_tls: None, root_cert: Some(roots) });
    Ok(client.map_err(|error| bad_file(error.to_string()))?.get_connection_info().clone())
}

/// Sentinels have their own password, and no databases.
fn sentinel(info: ConnectionInfo, config: &RedisConfig) -> ConnectionInfo {
    let mut login = redis::RedisConnectionInfo::default();
    if let Some(password) = &config.sentinel_password {
        login = login.set_password(password.expose_secret());
    }
    info.set_redis_settings(login)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(url: &str) -> Result<Address, StoreError> {
        Address::new(&RedisConfig { url: Some(url.into()), ..Default::default() })
    }

    #[test]
    fn the_login_of_a_sentinel_url_goes_to_the_primary_only() {
        let address = address("redis+sentinel://ann:p%40ss@localhost,[::1]:7/main/2").unwrap();
        assert_eq!(address.topology, Topology::Sentinel { master: "main".into() });
        let seeds: Vec<_> = address.seeds.iter().map(|seed| seed.addr().clone()).collect();
        let expected = [("localhost", 26379), ("::1", 7)]
            .map(|(host, port)| ConnectionAddr::Tcp(host.into(), port));
        assert_eq!(seeds, expected);
        assert_eq!(address.seeds[0].redis_settings().password(), None);
        let primary = address.at("localhost".into(), 1);
        assert_eq!(
            (primary.redis_settings().password(), primary.redis_settings().db()),
            (Some("p@ss"), 2)
        );
    }

    #[test]
    fn a_bad_url_is_named_without_its_password() {
        for url in
            ["localhost:6379", "http://:hunter2@localhost", "redis+sentinel://:hunter2@localhost"]
        {
            let error = address(url).err().unwrap().to_string();
            assert!(error.starts_with("redis.url: ") && !error.contains("hunter2"), "{error}");
        }
    }
}
