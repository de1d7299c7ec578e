//! Where servers listen, and the rule that keeps them closed.

use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
};

use ritmo_api::Entry;
use ritmo_core::Invalid;
use rustls::ServerConfig;
use serde::Deserialize;

use super::{Config, TlsConfig};

/// An IP address and a port.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct Listen(pub SocketAddr);

impl Listen {
    pub fn loopback(port: u16) -> Self {
        Self((Ipv4Addr::LOCALHOST, port).into())
    }

    /// Where a client on the same machine finds this listener.
    pub fn local_url(self, tls: bool) -> String {
        let mut address = self.0;
        match address {
            _ if !address.ip().is_unspecified() => {}
            SocketAddr::V4(_) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
            SocketAddr::V6(_) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        }
        format!("{}://{address}", if tls { "https" } else { "http" })
    }
}

impl std::str::FromStr for Listen {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let address = text.trim().replacen("localhost:", "127.0.0.1:", 1).parse();
        address.map(Self).map_err(|_| "must be an IP address and a port, such as 127.0.0.1:7420")
    }
}

impl TryFrom<String> for Listen {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

/// One of the servers.
#[derive(Clone, Copy)]
pub struct Listener<'a> {
    /// Its section of the config.
    pub service: &'static str,
    pub address: SocketAddr,
    pub tls: Option<&'a TlsConfig>,
    keyed: bool,
    can_tls: bool,
}

impl Listener<'_> {
    pub fn is_loopback(&self) -> bool {
        self.address.ip().to_canonical().is_loopback()
    }

    fn is_mutual(&self) -> bool {
        self.tls.is_some_and(|tls| tls.client_ca_file.is_some())
    }

    /// The warning for a server that takes secrets from the network without TLS. It is no fault,
    /// since a mesh or an ingress may encrypt for it.
    pub fn exposure(&self) -> Option<String> {
        let service = self.service;
        let takes_tokens = matches!(service, "proxy" | "api");
        (takes_tokens && self.keyed && self.tls.is_none() && !self.is_loopback()).then(|| {
            format!(
                "the {service} is off loopback without TLS, so providers' tokens and API keys \
                 reach it in clear text; set [{service}.tls] unless the network encrypts them"
            )
        })
    }

    /// Its TLS settings, as an HTTP server takes them.
    pub fn http_tls(&self) -> Result<Option<Arc<ServerConfig>>, Invalid> {
        let tls = self.tls.map(|tls| tls.for_http().map(Arc::new)).transpose();
        tls.map_err(|fault| fault.within("tls").within(self.service))
    }

    /// Says who may call it, or refuses a listener that anyone on the network could use.
    pub fn guard(&self) -> Result<&'static str, Invalid> {
        match (self.keyed, self.is_mutual()) {
            (true, true) => Ok("API keys and mutual TLS"),
            (true, false) => Ok("API keys"),
            (false, true) => Ok("mutual TLS"),
            (false, false) if self.is_loopback() => Ok("loopback"),
            (false, false) => {
                let Self { service, address, .. } = self;
                let mut problem = format!(
                    "{address} is not loopback, so it needs API keys ([auth.keys.NAME] with key and roles)"
                );
                if self.can_tls {
                    problem += &format!(" or mutual TLS ({service}.tls.client_ca_file)");
                }
                Err(self.fault(problem))
            }
        }
    }

    pub fn fault(&self, problem: String) -> Invalid {
        Invalid::new("listen", problem).within(self.service)
    }
}

impl Config {
    pub fn listeners(&self) -> [Listener<'_>; 4] {
        [
            self.coordinator_listener(),
            self.proxy_listener(),
            self.api_listener(),
            self.telemetry_listener(),
        ]
    }

    pub fn coordinator_listener(&self) -> Listener<'_> {
        self.listener("coordinator", self.coordinator.listen, self.coordinator.tls.as_ref())
    }

    pub fn proxy_listener(&self) -> Listener<'_> {
        self.listener("proxy", self.proxy.listen, self.proxy.tls.as_ref())
    }

    pub fn api_listener(&self) -> Listener<'_> {
        self.listener("api", self.api.listen, self.api.tls.as_ref())
    }

    pub fn api_entry(&self) -> Entry {
        let api = self.api_listener();
        match () {
            () if api.keyed => Entry::Key,
            () if api.is_mutual() => Entry::Certificate,
            // It would lend this process's certificate to everyone on the machine.
            () if self.client.cert_file.is_some() => Entry::Key,
            () => Entry::Loopback,
        }
    }

    pub fn telemetry_listener(&self) -> Listener<'_> {
        let listener = self.listener("telemetry", self.telemetry.listen, None);
        Listener { can_tls: false, keyed: listener.keyed && !listener.is_loopback(), ..listener }
    }

    fn listener<'a>(
        &self,
        service: &'static str,
        Listen(address): Listen,
        tls: Option<&'a TlsConfig>,
    ) -> Listener<'a> {
        Listener { service, address, tls, keyed: !self.auth.keys.is_empty(), can_tls: true }
    }

    /// Where clients find coordinators.
    pub fn coordinator_urls(&self) -> Result<Vec<String>, Invalid> {
        let coordinator = &self.coordinator;
        match &coordinator.urls {
            Some(urls) => Ok(urls.clone()),
            None if coordinator.listen.0.port() == 0 => Err(Invalid::new(
                "coordinator.urls",
                "is needed when coordinator.listen has port 0",
            )),
            None => Ok(vec![coordinator.listen.local_url(coordinator.tls.is_some())]),
        }
    }
}
