//! Reads a coordinator's URL, and connects to each address that it stands for.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use http::Uri;
use hyper_util::rt::TokioIo;
use ritmo_core::Invalid;
use ritmo_proto::KEY_REQUIRED;
use tokio::{
    net::{TcpStream, lookup_host},
    sync::Notify,
};
use tonic::{
    Request, Status,
    metadata::AsciiMetadataValue,
    service::{Interceptor, interceptor::InterceptedService},
    transport::{Channel, ClientTlsConfig, Endpoint},
};
use tracing::Span;

use crate::{Error, budget::shared_hash, trace};

/// A ping follows this much silence and has as long again, so a frozen coordinator shows in 2 s.
const KEEPALIVE: Duration = Duration::from_secs(1);
/// The limit on a DNS look-up, and on a TCP and TLS handshake.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// A connection to one coordinator that adds the API key and the trace context to each call.
pub type Transport = InterceptedService<Channel, Credentials>;

#[derive(Clone, Default)]
pub struct Credentials {
    pub(crate) key: Option<AsciiMetadataValue>,
    /// A coordinator that asks for no keys is to check this one all the same.
    pub(crate) is_required: bool,
}

impl Interceptor for Credentials {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(key) = &self.key {
            request.metadata_mut().insert("authorization", key.clone());
        }
        if self.is_required {
            request.metadata_mut().insert(KEY_REQUIRED, AsciiMetadataValue::from_static("true"));
        }
        let parent = trace::traceparent(&Span::current());
        if let Some(parent) = parent.parse().ok().filter(|_| !parent.is_empty()) {
            request.metadata_mut().insert(trace::HEADER, parent);
        }
        Ok(request)
    }
}

/// One configured URL. Its name may stand for many addresses.
pub(crate) struct Seed {
    pub(super) url: Arc<str>,
    host_and_port: String,
    endpoint: Endpoint,
}

impl Seed {
    pub(crate) fn new(url: &str, tls: Option<&ClientTlsConfig>) -> Result<Self, Invalid> {
        let fault = |problem: &str| Invalid::new("coordinator.urls", problem);
        let shape = || fault("each must look like http://host:7420 or https://host:7420");
        let uri: Uri = url.trim().parse().map_err(|_| shape())?;
        let (host, secure) = match (uri.host(), uri.scheme_str()) {
            (Some(host), Some(scheme @ ("http" | "https"))) => (host, scheme == "https"),
            _ => return Err(shape()),
        };
        // `Uri` takes any text for a port, and shows none if it is not a number in range.
        if uri.port().is_none() && uri.authority().is_some_and(|all| !all.as_str().ends_with(host))
        {
            return Err(fault("has a port that is not a number up to 65535"));
        }
        let host_and_port =
            format!("{host}:{}", uri.port_u16().unwrap_or(if secure { 443 } else { 80 }));
        let url = format!("{}://{host_and_port}", if secure { "https" } else { "http" }).into();
        let mut endpoint = Endpoint::from(uri)
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_keep_alive_interval(KEEPALIVE)
            .keep_alive_timeout(KEEPALIVE);
        if secure {
            let tls = tls.cloned().unwrap_or_else(|| ClientTlsConfig::new().with_native_roots());
            endpoint = endpoint.tls_config(tls).map_err(|error| {
                let cause = std::error::Error::source(&error).unwrap_or(&error);
                Invalid::new("client", format!("the TLS settings cannot be used: {cause}"))
            })?;
        } else if tls.is_some() {
            return Err(fault("must start with https:// when TLS is set up"));
        }
        Ok(Self { url, host_and_port, endpoint })
    }

    pub(super) async fn resolve(&self) -> Result<Vec<SocketAddr>, Error> {
        let fault =
            |cause: String| Error::Unavailable(format!("cannot resolve {}: {cause}", self.url));
        match tokio::time::timeout(CONNECT_TIMEOUT, lookup_host(&self.host_and_port)).await {
            Ok(found) => found.map(Iterator::collect).map_err(|error| fault(error.to_string())),
            Err(late) => Err(fault(late.to_string())),
        }
    }

    /// It connects on first use, and again whenever its connection is lost.
    pub(super) fn connect(&self, address: SocketAddr, credentials: Credentials) -> Remote {
        // The endpoint keeps the URL's name for TLS, and only the socket goes to the address.
        let connect = tower::service_fn(move |_| async move {
            let socket = TcpStream::connect(address).await?;
            socket.set_nodelay(true).map(|()| TokioIo::new(socket))
        });
        let channel = self.endpoint.connect_with_connector_lazy(connect);
        let transport = InterceptedService::new(channel.clone(), credentials);
        let (url, salt) = (self.url.clone(), shared_hash(address));
        Remote { url, address, transport, channel, check_now: Notify::new(), salt }
    }
}

/// One coordinator, at one address of a seed.
pub(crate) struct Remote {
    pub(crate) url: Arc<str>,
    pub(crate) address: SocketAddr,
    pub(crate) transport: Transport,
    channel: Channel,
    pub(super) check_now: Notify,
    salt: u64,
}

impl Remote {
    /// The same connection, under someone else's credentials.
    pub(crate) fn transport_of(&self, credentials: Credentials) -> Transport {
        InterceptedService::new(self.channel.clone(), credentials)
    }

    /// Rendezvous hashing: a key goes to the coordinator that weighs most for it. Every client
    /// picks the same one for a budget, which lets a coordinator batch the budget's Redis calls.
    pub(super) fn weight(&self, key: u64) -> u64 {
        let product = u128::from(key ^ self.salt) * 0x9e37_79b9_7f4a_7c15;
        ((product >> 64) ^ product) as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_port_is_not_read_as_the_default() {
        for url in ["http://host:74200", "http://host:742o", "http://host:", "http://[::1]:74200"] {
            assert!(Seed::new(url, None).is_err(), "{url}");
        }
        assert_eq!(Seed::new("http://[::1]", None).unwrap().host_and_port, "[::1]:80");
    }
}
