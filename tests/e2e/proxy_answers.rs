//! What the proxy makes of long, refused and redirecting answers, and of the edges of a request.

use std::time::Duration;

use http::Response;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
    time::sleep,
};

use crate::{
    harness::{Fleet, Scripted, request, send_through},
    proxy::{marked, raw, start},
};

#[tokio::test]
async fn a_429_that_no_wait_cures_reaches_the_caller_in_the_providers_own_words() {
    let spent = r#"{"error":{"code":"insufficient_quota"}}"#;
    let refuse = move |_: &[String]| {
        Response::builder().status(429).header("retry-after", "2").body(spent.into()).unwrap()
    };
    let provider = Scripted::start(refuse).await;
    let mut fleet = Fleet::new();
    fleet.set("providers.zapster.base_url", provider.url());
    let (_coordinator, proxy) = start(&mut fleet).await;
    let answer = send_through(&proxy, "t", "hi", &[("ritmo-max-wait", "3.5")]).await;
    assert_eq!((marked(&answer), answer.body().as_str()), ((429, "not-sent"), spent));
    assert!(!answer.headers().contains_key("ritmo-error"));
}

#[tokio::test]
async fn a_stream_may_outlast_the_timeout_but_not_be_silent_for_it() {
    let provider = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut fleet = Fleet::new();
    fleet.set("providers.zapster.base_url", format!("http://{}", provider.local_addr().unwrap()));
    fleet.set("providers.zapster.timeout", "2s");
    let (_coordinator, proxy) = start(&mut fleet).await;
    let stream = async {
        let mut socket = provider.accept().await.unwrap().0;
        assert!(socket.read(&mut [0; 1024]).await.unwrap() > 0);
        let head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n";
        socket.write_all(head.as_bytes()).await.unwrap();
        for _ in 0..70 {
            sleep(Duration::from_millis(50)).await;
            socket.write_all(b"9\r\ndata: x\n\n\r\n").await.unwrap();
        }
        socket
    };
    let (answer, _silent) =
        tokio::join!(raw(&proxy, "POST /zapster/events HTTP/1.1\r\n\r\n"), stream);
    assert_eq!(answer.matches("data: x").count(), 70);
    assert!(!answer.ends_with("0\r\n\r\n"), "a stream that was cut looks whole");
}

#[tokio::test]
async fn a_key_in_the_base_url_opens_the_proxy_and_goes_no_further() {
    let key = "k/".repeat(16);
    let provider = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let base_url = format!("http://{}/v2", provider.local_addr().unwrap());
    let mut fleet = Fleet::new();
    fleet.set("providers.zapster.base_url", &base_url).set("telemetry.log", "debug");
    fleet.set("auth.keys.app.key", &key).set("auth.keys.app.roles", "permits");
    fleet.set("client.api_key", &key);
    let (_coordinator, proxy) = start(&mut fleet).await;
    let call = async |key: &str| {
        let url = format!("{}/key={}/zapster/jobs?a=1", proxy.url(), key.replace('/', "%2F"));
        request(http::Request::get(&url).header("referer", &url).body(String::new()).unwrap())
            .await
            .unwrap()
    };
    assert_eq!(marked(&call("k/wrong").await), (401, "not-sent"));

    let redirect = async {
        let (mut socket, mut seen) = (provider.accept().await.unwrap().0, Vec::new());
        while !seen.ends_with(b"\r\n\r\n") {
            assert!(socket.read_buf(&mut seen).await.unwrap() > 0);
        }
        let answer = format!(
            "HTTP/1.1 202 Accepted\r\nlocation: {base_url}/jobs/7\r\ncontent-length: 0\r\n\r\n"
        );
        socket.write_all(answer.as_bytes()).await.unwrap();
        String::from_utf8(seen).unwrap()
    };
    let (answer, seen) = tokio::join!(call(&key), redirect);
    let back = format!("{}/key={}/zapster/jobs/7", proxy.url(), "k%2F".repeat(16));
    assert_eq!(answer.headers()["location"], back);
    assert!(seen.starts_with("GET /v2/jobs?a=1 "), "{seen}");
    for text in [seen, proxy.log(), proxy.metrics().await] {
        assert!(!text.contains("k/k/") && !text.contains("k%2F"), "{text}");
    }
}

#[tokio::test]
async fn a_head_of_64_kib_passes_and_one_byte_more_does_not() {
    let mut fleet = Fleet::new();
    let (_coordinator, proxy) = start(&mut fleet).await;
    let head = |padding: usize| {
        let padding = "x".repeat(padding);
        format!(
            "GET /zapster/v1/wa/instances HTTP/1.1\r\nauthorization: Bearer t\r\nconnection: close\r\nx: {padding}\r\n\r\n"
        )
    };
    for (bytes, status) in [(65_536, 200), (65_537, 431), (70_000, 431), (120_000, 431)] {
        let answer = raw(&proxy, &head(bytes - head(0).len())).await;
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")), "{bytes}: {answer}");
    }
}
