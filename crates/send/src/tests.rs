use std::{
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
    time::Duration,
};

use prometheus_client::registry::Registry;
use ritmo_core::{Providers, provider::ProviderConfig};
use ritmo_testkit::{Certificates, PATIENCE, Port, eventually};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
    time::sleep,
};
use tokio_rustls::TlsAcceptor;

use super::{connection::Socket, *};

const OK: &str = "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok";

/// Gives every request the same raw bytes, and counts what it sees.
#[derive(Default)]
struct RawProvider {
    answer: String,
    then_close: bool,
    tls: Option<TlsAcceptor>,
    handshake_delay: Duration,
    opened: AtomicUsize,
    closed: AtomicUsize,
    requests: AtomicUsize,
}

impl RawProvider {
    fn answering(answer: &str) -> Self {
        Self { answer: answer.into(), ..Self::default() }
    }

    #[allow(deprecated, reason = "ring is the only provider")]
    fn secured(certificates: &Certificates) -> Self {
        let chain = vec![CertificateDer::from_pem_file(&certificates.cert_file).unwrap()];
        let key = PrivateKeyDer::from_pem_file(&certificates.key_file).unwrap();
        let config =
            rustls::ServerConfig::builder().with_no_client_auth().with_single_cert(chain, key);
        Self { tls: Some(Arc::new(config.unwrap()).into()), ..Self::answering(OK) }
    }

    async fn start(self, config: ProviderConfig) -> (Arc<Self>, ProviderSender) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        let sender = sender(format!("{scheme}://{}", listener.local_addr().unwrap()), config);
        let server = Arc::new(self);
        let shared = server.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let server = shared.clone();
                tokio::spawn(async move {
                    let _ = server.serve(Box::new(socket)).await;
                    server.closed.fetch_add(1, SeqCst);
                });
            }
        });
        (server, sender)
    }

    async fn serve(&self, mut socket: Box<dyn Socket>) -> std::io::Result<()> {
        if let Some(tls) = &self.tls {
            sleep(self.handshake_delay).await;
            socket = Box::new(tls.accept(socket).await?);
        }
        self.opened.fetch_add(1, SeqCst);
        while socket.read(&mut [0; 4096]).await? > 0 {
            self.requests.fetch_add(1, SeqCst);
            socket.write_all(self.answer.as_bytes()).await?;
            if self.then_close {
                break;
            }
        }
        Ok(())
    }

    /// Connections opened, and requests read.
    fn seen(&self) -> (usize, usize) {
        (self.opened.load(SeqCst), self.requests.load(SeqCst))
    }
}

fn sender(url: String, config: ProviderConfig) -> ProviderSender {
    let config = ProviderConfig { base_url: Some(url), ..config };
    let providers = Providers::new([("zapster".into(), config)].into()).unwrap();
    let metrics = SendMetrics::new(&mut Registry::default());
    ProviderSender::new(providers.get("zapster").unwrap(), &metrics).unwrap()
}

fn trusting(certificates: &Certificates) -> ProviderConfig {
    ProviderConfig { ca_file: Some(certificates.ca_file.clone()), ..Default::default() }
}

async fn send_within(sender: &ProviderSender, fresh: Duration) -> Ending {
    sender.send(Request::post("/").body("hi".into()).unwrap(), Instant::now() + fresh).await
}

/// The status and the body.
async fn send(sender: &ProviderSender) -> Result<(u16, Bytes), Failure> {
    let response = send_within(sender, PATIENCE).await.answer?;
    let (head, mut body) = response.into_parts();
    Ok((head.status.as_u16(), body.start(usize::MAX, Duration::MAX).await.to_vec().into()))
}

#[tokio::test]
async fn requests_share_a_connection_however_the_body_is_framed() {
    let chunked =
        "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n1\r\no\r\n1\r\nk\r\n0\r\n\r\n";
    for (answer, body) in
        [(OK, "ok"), (chunked, "ok"), ("HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n", "")]
    {
        let (server, sender) = RawProvider::answering(answer).start(Default::default()).await;
        for _ in 0..3 {
            assert_eq!(send(&sender).await, Ok((200, body.into())));
        }
        assert_eq!(server.seen(), (1, 3));
    }
}

#[tokio::test]
async fn a_permit_that_goes_stale_in_a_handshake_writes_nothing_and_leaves_its_connection() {
    let certificates = Certificates::generate();
    let slow = RawProvider {
        handshake_delay: Duration::from_secs(1),
        ..RawProvider::secured(&certificates)
    };
    let (server, sender) = slow.start(trusting(&certificates)).await;
    let Ending { answer, fate } = send_within(&sender, Duration::from_millis(900)).await;
    assert_eq!((answer.err(), fate), (Some(Failure::Stale), Fate::Unused));
    assert_eq!(send(&sender).await, Ok((200, "ok".into())));
    assert_eq!(server.seen(), (1, 1));
}

#[tokio::test]
async fn the_gate_lets_no_byte_through_after_the_deadline() {
    let (server, sender) = RawProvider::answering(OK).start(Default::default()).await;
    let mut connection = sender.0.pool.get().await.unwrap();
    assert!(connection.exchange(Request::new(Bytes::new()), Instant::now()).await.is_err());
    assert_eq!(connection.written(), None);
    eventually("the close", async || server.closed.load(SeqCst) == 1).await;
    assert_eq!(server.seen(), (1, 0));
}

#[tokio::test]
async fn a_rare_sender_on_a_far_link_is_kept_a_fresh_connection() {
    let (server, sender) = RawProvider::answering(OK).start(Default::default()).await;
    let mut connected = sender.connect(Instant::now() + PATIENCE).await.unwrap();
    connected.stale_at = Instant::now();
    assert_eq!(connected.send(Request::default()).await.answer.err(), Some(Failure::Stale));
    eventually("the first connection to expire", async || server.closed.load(SeqCst) > 0).await;
    eventually("another in its place", async || server.seen().0 > server.closed.load(SeqCst)).await;
    assert_eq!(server.seen().1, 0);
}

#[tokio::test]
async fn a_refused_connection_was_never_written_and_a_dropped_one_may_have_been() {
    let port = Port::reserve();
    let refused =
        send_within(&sender(format!("http://{}", port.address()), Default::default()), PATIENCE)
            .await;
    assert_eq!(refused.answer.err(), Some(Failure::Unreachable("connect_failed")));
    assert_eq!(refused.fate, Fate::Unused);

    let (server, sender) =
        RawProvider { then_close: true, ..RawProvider::default() }.start(Default::default()).await;
    let dropped = send_within(&sender, PATIENCE).await;
    assert_eq!(dropped.answer.err().map(Failure::word), Some("connection_lost"));
    assert!(matches!(dropped.fate, Fate::NoAnswer { written: Some(_), .. }));
    assert_eq!(server.seen(), (1, 1));
}

#[tokio::test]
async fn a_connection_that_the_server_closed_while_idle_costs_no_request() {
    let (server, sender) = RawProvider { then_close: true, ..RawProvider::answering(OK) }
        .start(Default::default())
        .await;
    for round in 1..=3 {
        assert_eq!(send(&sender).await, Ok((200, "ok".into())));
        eventually("the close", async || server.closed.load(SeqCst) == round).await;
        sleep(Duration::from_millis(10)).await;
    }
    assert_eq!(server.seen(), (3, 3));
}

#[tokio::test]
async fn a_connection_is_given_up_before_the_servers_keep_alive_ends() {
    let answer = "HTTP/1.1 200 OK\r\nkeep-alive: max=9, timeout=1\r\ncontent-length: 0\r\n\r\n";
    let (server, sender) = RawProvider::answering(answer).start(Default::default()).await;
    send(&sender).await.unwrap();
    sleep(Duration::from_millis(600)).await;
    send(&sender).await.unwrap();
    assert_eq!(server.seen(), (2, 2));
}

#[tokio::test]
async fn a_redirect_is_returned_and_not_followed() {
    let answer = "HTTP/1.1 307 Temporary Redirect\r\nlocation: /again\r\ncontent-length: 0\r\n\r\n";
    let (server, sender) = RawProvider::answering(answer).start(Default::default()).await;
    assert_eq!(send(&sender).await, Ok((307, Bytes::new())));
    assert_eq!(server.seen(), (1, 1));
}

#[tokio::test]
async fn a_server_with_an_untrusted_certificate_gets_no_request() {
    let (certificates, others) = (Certificates::generate(), Certificates::generate());
    for config in [trusting(&others), ProviderConfig::default()] {
        let (server, sender) = RawProvider::secured(&certificates).start(config).await;
        assert_eq!(send(&sender).await, Err(Failure::Unreachable("tls_failed")));
        assert_eq!(server.seen(), (0, 0));
    }
}

#[tokio::test]
async fn a_2xx_head_stands_when_its_body_is_oversized_cut_short_or_late() {
    let oversized = format!("HTTP/1.1 200 OK\r\n\r\n{}", "x".repeat(2 << 20));
    let partial = "HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nok";
    for (answer, then_close) in [(&*oversized, true), (partial, true), (partial, false)] {
        let config = ProviderConfig { timeout: Some(Duration::from_secs(3)), ..Default::default() };
        let (_, sender) =
            RawProvider { then_close, ..RawProvider::answering(answer) }.start(config).await;
        let (status, start) = send(&sender).await.unwrap();
        assert!(status == 200 && (2..2 << 20).contains(&start.len()), "{}", start.len());
    }
}

#[tokio::test]
async fn silence_or_an_endless_head_is_no_answer() {
    let endless = format!("HTTP/1.1 200 OK\r\nx: {}", "x".repeat(1 << 20));
    for (answer, word) in [("", "timeout"), (&*endless, "bad_answer")] {
        let config = ProviderConfig { timeout: Some(Duration::from_secs(3)), ..Default::default() };
        let (_, sender) = RawProvider::answering(answer).start(config).await;
        assert_eq!(send(&sender).await.map_err(Failure::word), Err(word));
    }
}
