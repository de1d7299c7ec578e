//! Opens a TCP connection to a provider, with verified TLS.

use std::{
    error::Error,
    path::Path,
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use ritmo_core::{Invalid, Provider, provider::BaseUrl};
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, ServerName, pem::PemObject},
};
use tokio_rustls::TlsConnector;
use tower::ServiceExt;

use crate::connection::{Connection, Socket};
use parking_lot::Mutex;

/// For DNS, TCP and TLS together.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The least gap between warnings, since an outage fails every caller's connection.
const WARNING_GAP: Duration = Duration::from_secs(1);

static SYSTEM_ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots.into()
});

pub(crate) struct Connector {
    provider: String,
    tcp: HttpConnector,
    address: Uri,
    tls: Option<(TlsConnector, ServerName<'static>)>,
    timeout: Duration,
    warned: Mutex<Option<Instant>>,
}

impl Connector {
    pub fn new(provider: &Provider, base_url: &BaseUrl) -> Result<Self, Invalid> {
        let bad_host = || Invalid::new("base_url", "has no valid host");
        let timeout = CONNECT_TIMEOUT.min(provider.timeout);
        let mut tcp = HttpConnector::new();
        tcp.set_nodelay(true);
        // The connector shares this among a name's addresses, so a dead one leaves time for the next.
        tcp.set_connect_timeout(Some(timeout));
        let host = &base_url.host;
        let bracketed = if host.contains(':') { &format!("[{host}]") } else { host };
        let address = format!("http://{bracketed}:{}", base_url.port);
        let tls = if base_url.tls {
            let name = ServerName::try_from(host.clone()).map_err(|_| bad_host())?;
            Some((tls(provider.ca_file.as_deref())?, name))
        } else {
            None
        };
        let address = address.parse().map_err(|_| bad_host())?;
        Ok(Self {
            provider: provider.name.clone(),
            tcp,
            address,
            tls,
            timeout,
            warned: Mutex::default(),
        })
    }

    /// A failure is logged with its cause, and returned as one word.
    pub async fn connect(&self) -> Result<Connection, &'static str> {
        let attempt = tokio::time::timeout(self.timeout, async {
            let tcp = self.tcp.clone().oneshot(self.address.clone()).await;
            let tcp = tcp.map_err(|error| self.failed("connect_failed", &error))?.into_inner();
            let socket: Box<dyn Socket> = match &self.tls {
                Some((tls, name)) => {
                    let secured = tls.connect(name.clone(), tcp).await;
                    Box::new(secured.map_err(|error| self.failed("tls_failed", &error))?)
                }
                None => Box::new(tcp),
            };
            Connection::new(socket).await.map_err(|error| self.failed("connect_failed", &error))
        });
        attempt.await.map_err(|late| self.failed("connect_timeout", &late))?
    }

    fn failed(&self, word: &'static str, error: &dyn Error) -> &'static str {
        let mut warned = self.warned.lock();
        if warned.is_none_or(|at| at.elapsed() >= WARNING_GAP) {
            *warned = Some(Instant::now());
            let cause = error.source().unwrap_or(error);
            tracing::warn!(provider = self.provider, code = word, %cause, "cannot connect");
        }
        word
    }
}

fn tls(ca_file: Option<&Path>) -> Result<TlsConnector, Invalid> {
    let roots = match ca_file {
        Some(path) => read_roots(path).map(Arc::new).map_err(|error| {
            Invalid::new("ca_file", format!("cannot use {}: {error}", path.display()))
        })?,
        None => SYSTEM_ROOTS.clone(),
    };
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds without cmake")]
    let config = ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
    Ok(Arc::new(config).into())
}

fn read_roots(path: &Path) -> Result<RootCertStore, Box<dyn Error>> {
    let bytes = std::fs::read(path)?;
    let mut roots = RootCertStore::empty();
    for certificate in
        CertificateDer::pem_slice_iter(encoding_rs::UTF_8.decode(&bytes).0.as_bytes())
    {
        roots.add(certificate?)?;
    }
    if roots.is_empty() { Err("it holds no PEM certificate".into()) } else { Ok(roots) }
}
