//! Finds the coordinators behind the configured URLs, and keeps a connection to each.

use std::{
    collections::HashMap,
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use http::Uri;
use hyper_util::rt::TokioIo;
use ritmo_core::Invalid;
use tokio::net::{TcpStream, lookup_host};
use tonic::{
    Request, Status,
    metadata::AsciiMetadataValue,
    service::{Interceptor, interceptor::InterceptedService},
    transport::{Channel, ClientTlsConfig, Endpoint},
};
use tracing::Span;

use crate::{Error, lock, trace};

/// A ping follows this much silence and has as long again, so a frozen coordinator shows in 2 s.
const KEEPALIVE: Duration = Duration::from_secs(1);
/// The limit on a DNS look-up, and on a TCP and TLS handshake.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a DNS answer is trusted while calls succeed.
pub(crate) const DNS_LIFE: Duration = Duration::from_secs(5);
/// How long calls prefer the other coordinators after one has failed.
const SHUN: Duration = Duration::from_secs(3);

/// A connection to one coordinator that adds the API key and the trace context to each call.
pub type Transport = InterceptedService<Channel, Credentials>;

#[derive(Clone)]
pub struct Credentials(pub(crate) Option<AsciiMetadataValue>);

impl Interceptor for Credentials {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(key) = &self.0 {
            request.metadata_mut().insert("authorization", key.clone());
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
    url: Arc<str>,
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

    async fn resolve(&self) -> Result<Vec<SocketAddr>, Error> {
        let fault =
            |cause: String| Error::Unavailable(format!("cannot resolve {}: {cause}", self.url));
        match tokio::time::timeout(CONNECT_TIMEOUT, lookup_host(&self.host_and_port)).await {
            Ok(found) => found.map(Iterator::collect).map_err(|error| fault(error.to_string())),
            Err(late) => Err(fault(late.to_string())),
        }
    }
}

/// One address of a seed.
pub(crate) struct Coordinator {
    pub(crate) url: Arc<str>,
    pub(crate) address: SocketAddr,
    pub(crate) transport: Transport,
    failed: Mutex<Option<Instant>>,
}

impl Coordinator {
    fn new(seed: &Seed, address: SocketAddr, credentials: Credentials) -> Self {
        // The endpoint keeps the URL's name for TLS, and only the socket goes to the address.
        let connect = tower::service_fn(move |_| async move {
            let socket = TcpStream::connect(address).await?;
            socket.set_nodelay(true).map(|()| TokioIo::new(socket))
        });
        let channel = seed.endpoint.connect_with_connector_lazy(connect);
        let transport = InterceptedService::new(channel, credentials);
        Self { url: seed.url.clone(), address, transport, failed: Mutex::new(None) }
    }

    pub(crate) fn set_failed(&self, failed: bool) {
        *lock(&self.failed) = failed.then(Instant::now);
    }

    fn is_shunned(&self) -> bool {
        lock(&self.failed).is_some_and(|failed| failed.elapsed() < SHUN)
    }
}

/// The coordinators that DNS last showed. It runs no task: whoever needs them resolves.
pub(crate) struct Coordinators {
    seeds: Vec<Seed>,
    credentials: Credentials,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    resolved: Option<Instant>,
    all: HashMap<SocketAddr, Arc<Coordinator>>,
}

impl Coordinators {
    pub(crate) fn new(seeds: Vec<Seed>, credentials: Credentials) -> Self {
        Self { seeds, credentials, known: Mutex::default() }
    }

    /// At least one coordinator, from a DNS answer no older than `max_age`.
    pub(crate) async fn find(&self, max_age: Duration) -> Result<Vec<Arc<Coordinator>>, Error> {
        let mut fault = Error::Unavailable("the coordinators' names have no address".into());
        if lock(&self.known).resolved.is_none_or(|resolved| resolved.elapsed() >= max_age) {
            let answers = join_all(self.seeds.iter().map(Seed::resolve)).await;
            let mut known = lock(&self.known);
            for (seed, answer) in self.seeds.iter().zip(answers) {
                match answer {
                    Ok(addresses) => self.update(&mut known, seed, &addresses),
                    // A DNS outage must not cut off coordinators that still answer.
                    Err(error) => fault = error,
                }
            }
            known.resolved = (!known.all.is_empty()).then(Instant::now);
        }
        let all: Vec<_> = lock(&self.known).all.values().cloned().collect();
        if all.is_empty() { Err(fault) } else { Ok(all) }
    }

    fn update(&self, known: &mut Known, seed: &Seed, addresses: &[SocketAddr]) {
        known.all.retain(|address, old| old.url != seed.url || addresses.contains(address));
        for &address in addresses {
            let new = || Arc::new(Coordinator::new(seed, address, self.credentials.clone()));
            known.all.entry(address).or_insert_with(new);
        }
    }

    /// Runs a call on one coordinator after another, until one of them is available.
    pub(crate) async fn call<T, F>(&self, mut call: impl FnMut(Transport) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Status>>,
    {
        let mut fault = Error::Unavailable(String::new());
        // The second round finds new addresses, and replaces connections that had just closed.
        for max_age in [DNS_LIFE, Duration::ZERO] {
            let round = Instant::now();
            let mut all = self.find(max_age).await?;
            all.sort_by_cached_key(|coordinator| (coordinator.is_shunned(), fastrand::u32(..)));
            for coordinator in all {
                let result = call(coordinator.transport.clone()).await;
                match result.map_err(|status| Error::at(&coordinator.url, status)) {
                    Err(error @ Error::Unavailable(_)) => fault = error,
                    result => return result,
                }
                coordinator.set_failed(true);
            }
            if round.elapsed() >= KEEPALIVE {
                break;
            }
        }
        Err(fault)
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

    #[tokio::test]
    async fn a_new_dns_answer_keeps_the_connections_of_addresses_that_stay() {
        let pool = Coordinators::new(Vec::new(), Credentials(None));
        let [ours, other] = ["http://a", "http://b"].map(|url| Seed::new(url, None).unwrap());
        let [one, two, three, four] = [1, 2, 3, 4].map(|port| ([127, 0, 0, 1], port).into());
        let mut known = Known::default();
        pool.update(&mut known, &ours, &[one, two]);
        pool.update(&mut known, &other, &[four]);
        let kept = known.all[&two].clone();

        pool.update(&mut known, &ours, &[two, three]);
        let mut addresses: Vec<_> = known.all.keys().copied().collect();
        addresses.sort();
        assert_eq!(addresses, [two, three, four]);
        assert!(Arc::ptr_eq(&kept, &known.all[&two]));
    }
}
