//! Unmodified HTTP clients, paced by `ritmo proxy`.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use http::{Request, Response};
use ritmo_testkit::{Certificates, PATIENCE, Port, eventually};
use serde_json::Value;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};
use tokio_rustls::{
    TlsConnector,
    rustls::{
        ClientConfig, RootCertStore,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
};

use crate::harness::{Fleet, Server, ask, get, most_in_window, request, send_through};

pub async fn start(fleet: &mut Fleet) -> (Server, Server) {
    (fleet.coordinator().await, fleet.proxy().await)
}

pub fn marked(answer: &Response<String>) -> (u16, &str) {
    (answer.status().as_u16(), answer.headers()["ritmo-outcome"].to_str().unwrap())
}

/// Writes raw bytes, and reads until the other side closes.
async fn exchange(mut socket: impl AsyncRead + AsyncWrite + Unpin, request: &str) -> String {
    let mut answer = Vec::new();
    let _ = socket.write_all(request.as_bytes()).await;
    let _ = tokio::time::timeout(PATIENCE, socket.read_to_end(&mut answer)).await.unwrap();
    String::from_utf8(answer).unwrap()
}

pub async fn raw(proxy: &Server, request: &str) -> String {
    exchange(TcpStream::connect(proxy.address()).await.unwrap(), request).await
}

#[tokio::test]
async fn a_request_and_its_answer_pass_unchanged_but_for_the_proxys_own_headers() {
    let provider = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = provider.local_addr().unwrap();
    let mut fleet = Fleet::new();
    fleet.set("providers.acme.base_url", format!("http://{address}/base"));
    fleet.set("providers.acme.limits", "10/1s");
    let (_coordinator, proxy) = start(&mut fleet).await;

    let caller = raw(
        &proxy,
        "PATCH http://127.0.0.1:1/acme/a%2Fb//c?x=%20&x=../2 HTTP/1.1\r\nhost: 127.0.0.1:1\r\n\
         x-mine: 1\r\nx-mine: 2\r\nritmo-priority: URGENT\r\nritmo-key: k\r\nx-hop: 1\r\n\
         cookie: a=1; ritmo_key=k\r\n\
         connection: close, x-hop\r\ntransfer-encoding: chunked\r\n\r\n2\r\nbo\r\n2\r\ndy\r\n0\r\n\r\n",
    );
    let provider = async {
        let (mut socket, mut seen) = (provider.accept().await.unwrap().0, Vec::new());
        while !seen.ends_with(b"body") {
            assert!(socket.read_buf(&mut seen).await.unwrap() > 0);
        }
        let answer = "HTTP/1.1 307 Temporary Redirect\r\nlocation: /base/again\r\nset-cookie: ritmo_key=k\r\n\
                      keep-alive: timeout=5\r\nritmo-outcome: sent\r\ncontent-length: 5\r\n\r\nmoved";
        socket.write_all(answer.as_bytes()).await.unwrap();
        String::from_utf8(seen).unwrap()
    };
    let (answer, seen) =
        tokio::time::timeout(PATIENCE, async { tokio::join!(caller, provider) }).await.unwrap();

    let mut lines: Vec<_> = seen.lines().collect();
    assert_eq!(lines.remove(0), "PATCH /base/a%2Fb//c?x=%20&x=../2 HTTP/1.1");
    lines.sort();
    let host = format!("host: {address}");
    assert_eq!(lines, ["", "body", "content-length: 4", &host, "x-mine: 1", "x-mine: 2"]);
    assert!(answer.starts_with("HTTP/1.1 307") && answer.ends_with("\r\n\r\nmoved"), "{answer}");
    assert!(answer.contains("location: /acme/again") && answer.contains("ritmo-outcome: unknown"));
    assert!(!answer.contains("keep-alive") && !answer.contains("outcome: sent"), "{answer}");
    assert!(!answer.contains("cookie"), "{answer}");

    for (path, status) in
        [("/acme/../x", 400), ("/acme/%2e%2E%2fx", 400), ("//127.0.0.1:1/", 404), ("/", 404)]
    {
        let answer = get(&format!("{}{path}", proxy.url())).await.unwrap();
        assert_eq!(marked(&answer), (status, "not-sent"), "{path}");
    }
}

#[tokio::test]
async fn callers_of_two_proxies_share_a_tokens_limit() {
    let mut fleet = Fleet::new();
    fleet.limit("10/1s").set("providers.zapster.pacing", "strict");
    let (_coordinator, one) = start(&mut fleet).await;
    let proxies = [one, fleet.proxy().await];
    let send = async |n: usize| send_through(&proxies[n % 2], "t", &n.to_string(), &[]).await;
    for answer in join_all((0..30).map(send)).await {
        assert_eq!(marked(&answer), (200, "sent"));
        assert_eq!(answer.headers()["ratelimit-limit"], "10");
    }
    fleet.expect_once_each(30).await;
    assert_eq!(fleet.sandbox.score().throttled, 0);
    assert!(most_in_window(fleet.arrival_times(), 1.0) <= 10);
    assert_eq!(proxies[0].metric("ritmo_proxy_requests_total", r#"outcome="sent""#).await, 15.0);
}

#[tokio::test]
async fn a_crowd_of_tokens_gets_through_beside_one_tokens_backlog() {
    let mut fleet = Fleet::new();
    fleet.limit("1/1m");
    let (coordinator, proxy) = start(&mut fleet).await;
    let patient = [("ritmo-max-wait", "3600")];
    let backlog = join_all((0..41).map(|_| send_through(&proxy, "busy", "later", &patient)));
    let crowd = async {
        let waiting = async || coordinator.metric("ritmo_waiters", "").await >= 39.0;
        eventually("the backlog waits", waiting).await;
        let send = async |n: usize| send_through(&proxy, &format!("t{n}"), "now", &[]).await;
        join_all((0..300).map(send)).await
    };
    tokio::select! {
        _ = backlog => panic!("the backlog did not wait"),
        answers = crowd => assert!(answers.iter().all(|answer| answer.status() == 200)),
    }
    assert_eq!(fleet.delivered().iter().filter(|text| *text == "now").count(), 300);
}

#[tokio::test]
async fn a_429_is_absorbed_and_nothing_else_is_repeated() {
    let mut fleet = Fleet::new();
    let (_coordinator, proxy) = start(&mut fleet).await;
    for (text, mark, arrivals) in [
        ("#429", (200, "sent"), 2),
        ("#empty", (200, "sent"), 1),
        ("#invalid", (400, "not-sent"), 1),
        ("#504", (504, "unknown"), 1),
        ("#drop", (502, "unknown"), 1),
    ] {
        let before = fleet.sandbox.score().arrivals;
        assert_eq!(marked(&send_through(&proxy, "t", text, &[]).await), mark, "{text}");
        assert_eq!(fleet.sandbox.score().arrivals - before, arrivals, "{text}");
    }
}

#[tokio::test]
async fn a_wait_too_long_gets_the_providers_own_429_and_spares_other_budgets() {
    let mut fleet = Fleet::new();
    fleet.limit("1/1h").set("providers.wappfy.anonymous_limits", "1/1h");
    let (coordinator, proxy) = start(&mut fleet).await;
    coordinator.api().acquire(ask("spent", 30.0)).await.unwrap();

    let refused = send_through(&proxy, "spent", "hi", &[]).await;
    assert_eq!(marked(&refused), (429, "not-sent"));
    let wait: u64 = refused.headers()["retry-after"].to_str().unwrap().parse().unwrap();
    assert!(wait > 3000, "{wait}");
    let body: Value = serde_json::from_str(refused.body()).unwrap();
    assert_eq!(body["errors"][0]["code"], "rate_limited");

    let joined = [("ritmo-budget", "team {a}")];
    assert_eq!(send_through(&proxy, "a", "hi", &[]).await.status(), 200);
    assert_eq!(send_through(&proxy, "b", "hi", &joined).await.status(), 200);
    assert_eq!(send_through(&proxy, "c", "hi", &joined).await.status(), 429);

    let anonymous = format!("{}/wappfy/api/instances", proxy.url());
    assert_eq!(get(&anonymous).await.unwrap().status(), 401);
    let body: Value = serde_json::from_str(get(&anonymous).await.unwrap().body()).unwrap();
    assert_eq!(body["error"]["code"], "RATE_LIMIT_EXCEEDED");
    assert_eq!(fleet.sandbox.deliveries().len(), 2);
}

#[tokio::test]
async fn a_caller_that_hangs_up_while_waiting_sends_nothing() {
    let mut fleet = Fleet::new();
    fleet.limit("1/4s");
    let (coordinator, proxy) = start(&mut fleet).await;
    send_through(&proxy, "t", "first", &[]).await;
    let waiting =
        eventually("it waits", async || coordinator.metric("ritmo_waiters", "").await == 1.0);
    tokio::select! {
        _ = send_through(&proxy, "t", "abandoned", &[]) => panic!("it did not wait"),
        () = waiting => {}
    }
    send_through(&proxy, "t", "last", &[]).await;
    assert_eq!(fleet.delivered(), ["first", "last"]);
}

#[tokio::test]
async fn what_cannot_be_sent_is_refused_with_its_cause() {
    let closed = Port::reserve();
    let mut fleet = Fleet::new();
    fleet.set("providers.wappfy.base_url", format!("http://{}", closed.address()));
    let (coordinator, proxy) = start(&mut fleet).await;
    for header in [("Ritmo-Priority", "high"), ("Ritmo-Max-Wait", "-1"), ("Ritmo-Max-Wait", "1e99")]
    {
        let answer = send_through(&proxy, "t", "hi", &[header]).await;
        assert_eq!(marked(&answer), (400, "not-sent"));
        assert!(answer.body().contains(header.0), "{}", answer.body());
    }
    let declared =
        raw(&proxy, "POST /zapster/x HTTP/1.1\r\ncontent-length: 99999999999\r\n\r\n").await;
    assert!(declared.starts_with("HTTP/1.1 413"), "{declared}");
    let size = 33 << 20;
    let head = "POST /zapster/x HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n";
    let streamed = raw(&proxy, &format!("{head}{size:x}\r\n{}", "x".repeat(size))).await;
    assert!(streamed.starts_with("HTTP/1.1 413"), "{streamed}");

    let unreachable = get(&format!("{}/wappfy/api/instances", proxy.url())).await.unwrap();
    assert_eq!(marked(&unreachable), (502, "not-sent"));
    coordinator.kill();
    proxy.await_ready(false).await;
    assert_eq!(marked(&send_through(&proxy, "t", "hi", &[]).await), (503, "not-sent"));
    assert_eq!(fleet.sandbox.score().arrivals, 0);
}

#[tokio::test]
async fn with_keys_a_caller_needs_the_role_permits() {
    let (app, other) = ("a".repeat(32), "b".repeat(32));
    let mut fleet = Fleet::new();
    fleet.set("auth.keys.app.key", &app).set("auth.keys.app.roles", "permits");
    fleet.set("auth.keys.other.key", &other).set("auth.keys.other.roles", "enqueue");
    fleet.set("client.api_key", &app);
    let (_coordinator, proxy) = start(&mut fleet).await;
    for (key, status) in [("", 401), ("wrong", 401), (&other, 403), (&app, 200)] {
        assert_eq!(send_through(&proxy, "t", "hi", &[("ritmo-key", key)]).await.status(), status);
    }
    assert_eq!(fleet.sandbox.score().arrivals, 1);
}

#[tokio::test]
#[allow(deprecated, reason = "ring is the only provider")]
async fn under_mutual_tls_only_a_caller_with_a_trusted_certificate_gets_through() {
    let (ours, theirs) = (Certificates::generate(), Certificates::generate());
    let mut fleet = Fleet::new();
    for service in ["proxy", "api"] {
        fleet.set(&format!("{service}.tls.cert_file"), ours.cert_file.display());
        fleet.set(&format!("{service}.tls.key_file"), ours.key_file.display());
        fleet.set(&format!("{service}.tls.client_ca_file"), ours.ca_file.display());
    }
    let (_coordinator, proxy) = start(&mut fleet).await;
    let list = "GET /zapster/v1/wa/instances HTTP/1.1\r\nauthorization: Bearer t\r\nconnection: close\r\n\r\n";
    for (identity, served) in [(None, false), (Some(&theirs), false), (Some(&ours), true)] {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_file(&ours.ca_file).unwrap()).unwrap();
        let config = ClientConfig::builder().with_root_certificates(roots);
        let config = match identity {
            Some(files) => {
                let chain = vec![CertificateDer::from_pem_file(&files.cert_file).unwrap()];
                let key = PrivateKeyDer::from_pem_file(&files.key_file).unwrap();
                config.with_client_auth_cert(chain, key).unwrap()
            }
            None => config.with_no_client_auth(),
        };
        let connector = TlsConnector::from(Arc::new(config));
        let api = proxy.http_api().url.trim_start_matches("http://").parse().unwrap();
        let jobs = "GET /v1/jobs HTTP/1.1\r\nhost: ritmo.example\r\nconnection: close\r\n\r\n";
        for (address, request) in [(proxy.address(), list), (api, jobs)] {
            let socket = TcpStream::connect(address).await.unwrap();
            let secured = connector.connect("localhost".try_into().unwrap(), socket).await.unwrap();
            assert_eq!(exchange(secured, request).await.starts_with("HTTP/1.1 200"), served);
        }
    }
    assert_eq!(fleet.sandbox.score().arrivals, 1);
}

#[tokio::test]
async fn a_drain_finishes_what_was_written_and_refuses_what_still_waits() {
    let mut fleet = Fleet::new();
    fleet.limit("1/10m").sandbox.change(|settings| settings.slow = Duration::from_secs(7));
    let (coordinator, proxy) = start(&mut fleet).await;
    let waiter = async {
        fleet.await_deliveries(1).await;
        let head = Request::get(format!("{}/zapster/v1/wa/instances", proxy.url()));
        let head = head.header("authorization", "Bearer t").header("ritmo-max-wait", "3600");
        request(head.body(String::new()).unwrap()).await.unwrap()
    };
    let stop = async {
        fleet.await_deliveries(1).await;
        eventually("one waits", async || coordinator.metric("ritmo_waiters", "").await == 1.0)
            .await;
        proxy.stop().await;
    };
    let (written, waiter, ()) = tokio::join!(send_through(&proxy, "t", "#slow", &[]), waiter, stop);
    assert_eq!((marked(&written), marked(&waiter)), ((200, "sent"), (503, "not-sent")));
    assert_eq!(fleet.sandbox.score().arrivals, 1);
}
