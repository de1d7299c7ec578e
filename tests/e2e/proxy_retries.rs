//! Callers that try again, on the same proxy or another.

use std::time::Duration;

use futures_util::future::join_all;
use http::{Request, Response};
use ritmo_testkit::{RedisSet, Topology, eventually};
use tokio::{
    io::AsyncWriteExt,
    net::TcpStream,
    time::{sleep, timeout},
};

use crate::{
    harness::{Fleet, Scripted, Server, number, reply, request, send_through},
    proxy::marked,
};

async fn two_proxies(fleet: &mut Fleet) -> (Server, Server, Server) {
    fleet.sandbox.change(|settings| settings.slow = Duration::from_secs(1));
    (fleet.coordinator().await, fleet.proxy().await, fleet.proxy().await)
}

fn is_replay(answer: &Response<String>) -> bool {
    answer.headers().contains_key("ritmo-replayed")
}

fn notes(fleet: &Fleet) -> Vec<String> {
    fleet.redis.primaries()[0].query(&["KEYS", "*replay*"]).unwrap()
}

/// Hangs up once the provider has the message.
async fn send_and_leave(fleet: &Fleet, proxy: &Server, text: &str) {
    let delivered = fleet.await_deliveries(fleet.delivered().len() + 1);
    tokio::select! {
        _ = send_through(proxy, "t", text, &[]) => panic!("the answer came too soon"),
        () = delivered => {}
    }
}

#[tokio::test]
async fn the_retry_of_a_caller_that_hung_up_gets_the_first_answer_and_needs_no_permit() {
    let mut fleet = Fleet::on(RedisSet::start(Topology::Cluster));
    fleet.limit("1/1h");
    let (_coordinator, one, other) = two_proxies(&mut fleet).await;
    send_and_leave(&fleet, &one, "#slow").await;
    let retry = send_through(&other, "t", "#slow", &[("x-stainless-retry-count", "1")]).await;
    assert_eq!((marked(&retry), is_replay(&retry)), ((200, "sent"), true));
    assert!(retry.body().contains("message_id"), "{}", retry.body());

    let next = send_through(&one, "t", "#slow", &[]).await;
    assert_eq!((marked(&next), is_replay(&next)), ((429, "not-sent"), false));
    assert_eq!(fleet.sandbox.score().arrivals, 1);
    assert_eq!(other.metric("ritmo_proxy_replays_total", "").await, 1.0);
}

#[tokio::test]
async fn a_caller_that_gives_up_with_its_answer_unread_has_hung_up() {
    let mut fleet = Fleet::new();
    let (_coordinator, one, other) = two_proxies(&mut fleet).await;
    let body = format!(r##"{{"recipient":"{}","text":"#slow"}}"##, number(0));
    let head =
        "POST /zapster/v1/wa/messages HTTP/1.1\r\nauthorization: Bearer t\r\nx-instance-id: phone";
    let mut socket = TcpStream::connect(one.address()).await.unwrap();
    let send = format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    socket.write_all(send.as_bytes()).await.unwrap();
    socket.peek(&mut [0]).await.unwrap();
    drop(socket);
    assert!(is_replay(&send_through(&other, "t", "#slow", &[]).await));
    assert_eq!(fleet.sandbox.score().arrivals, 1);
}

#[tokio::test]
async fn any_other_repeat_is_a_new_message_and_leaves_nothing_in_redis() {
    let mut fleet = Fleet::new();
    let (_coordinator, one, other) = two_proxies(&mut fleet).await;
    for text in ["quick", "#slow", "#invalid"] {
        for _ in 0..2 {
            let at_once = [&one, &other, &one].map(|proxy| send_through(proxy, "t", text, &[]));
            assert!(!join_all(at_once).await.iter().any(is_replay), "{text}");
        }
    }
    assert_eq!(fleet.sandbox.score().arrivals, 18);
    tokio::join!(one.stop(), other.stop());
    assert_eq!(notes(&fleet), [""; 0]);
}

#[tokio::test]
async fn what_was_unknown_stays_unknown_even_after_its_proxy_was_killed() {
    let mut fleet = Fleet::new();
    let (_coordinator, one, other) = two_proxies(&mut fleet).await;
    for (text, status) in [("#drop", 502), ("#504", 504)] {
        for proxy in [&one, &other, &one] {
            assert_eq!(marked(&send_through(proxy, "t", text, &[]).await), (status, "unknown"));
        }
    }
    fleet.sandbox.change(|settings| settings.slow = Duration::from_secs(600));
    send_and_leave(&fleet, &one, "#slow").await;
    one.kill();
    let retry = send_through(&other, "t", "#slow", &[]).await;
    assert_eq!((marked(&retry), is_replay(&retry)), ((502, "unknown"), true));
    fleet.expect_once_each(3).await;
    assert!(!is_replay(&send_through(&other, "another token", "#drop", &[]).await));
}

#[tokio::test]
async fn a_proxy_that_is_killed_during_the_wait_for_a_permit_leaves_no_doubt() {
    let mut fleet = Fleet::new();
    fleet.limit("1/4s");
    let (coordinator, one, other) = two_proxies(&mut fleet).await;
    send_through(&one, "t", "first", &[]).await;
    let waits_unnoted = async {
        coordinator.await_waiters(1).await;
        eventually("the notes have gone", async || notes(&fleet).is_empty()).await;
    };
    tokio::select! {
        _ = send_through(&one, "t", "second", &[]) => panic!("the answer came too soon"),
        () = waits_unnoted => one.kill(),
    }
    let retry = send_through(&other, "t", "second", &[]).await;
    assert_eq!((marked(&retry), is_replay(&retry)), ((200, "sent"), false));
    fleet.expect_once_each(2).await;
}

#[tokio::test]
async fn an_idempotency_key_gives_one_send_within_a_token_and_redis_learns_nothing() {
    let echo = |sends: &[String]| match sends.last().unwrap() {
        body if body.contains("long") => reply(201, "x".repeat(100_000)),
        body if body.contains("refused") => reply(400, "no"),
        body => reply(200, format!("{body} {}", sends.len())),
    };
    let provider = Scripted::start(echo).await;
    let mut fleet = Fleet::new();
    fleet.set("providers.zapster.base_url", provider.url());
    let (_coordinator, one, other) = two_proxies(&mut fleet).await;
    let (key, token) = ([("idempotency-key", "order-1042")], "secret-token");

    assert_eq!(marked(&send_through(&one, token, "refused", &key).await), (400, "not-sent"));
    let at_once =
        [&one, &other, &one].map(|proxy| send_through(proxy, token, "private words", &key));
    for answer in join_all(at_once).await {
        assert!(answer.body().ends_with(r#""private words"} 2"#), "{}", answer.body());
    }
    assert_eq!(marked(&send_through(&other, token, "other", &key).await), (422, "not-sent"));
    assert!(!is_replay(&send_through(&other, "another", "private words", &key).await));

    let key = [("idempotency-key", "long")];
    assert_eq!(send_through(&one, token, "long", &key).await.body().len(), 100_000);
    let again = send_through(&other, token, "long", &key).await;
    assert_eq!(marked(&again), (201, "sent"));
    assert_eq!(again.headers()["ritmo-error"], "answer_not_kept");
    assert_eq!(provider.sends().len(), 4);

    let redis = fleet.redis.primaries()[0];
    let keys: Vec<String> = redis.query(&["KEYS", "ritmo:replay:*"]).unwrap();
    assert!(keys.len() >= 6, "{keys:?}");
    for key in keys {
        let value: Vec<u8> = redis.query(&["GET", &key]).unwrap();
        assert!(value.len() < 1024 && redis.query::<i64>(&["TTL", &key]).unwrap() > 0);
        let stored = key + &String::from_utf8_lossy(&value);
        for secret in [token, "private", "order-1042", &number(0)] {
            assert!(!stored.contains(secret), "{secret}");
        }
    }
}

/// `make bench ARGS=retries` does this with 200 callers.
#[tokio::test]
async fn impatient_callers_send_nothing_twice_through_a_restart() {
    let mut fleet = Fleet::new();
    fleet.limit("10/1s").latency("300ms..2s");
    let (_coordinator, mut one, other) = two_proxies(&mut fleet).await;
    let urls = [&one, &other].map(|proxy| format!("{}/zapster/v1/wa/messages", proxy.url()));
    let call = async |n: usize| {
        let text = format!("{n} {}", if n.is_multiple_of(5) { "#drop" } else { "" });
        let body = serde_json::json!({ "recipient": number(0), "text": text }).to_string();
        let mut unknowns = 0;
        for url in urls.iter().cycle().skip(n).take(200) {
            let head = Request::post(url).header("authorization", "Bearer t");
            let send = request(head.header("x-instance-id", "i").body(body.clone()).unwrap());
            match timeout(Duration::from_millis(700 + 30 * n as u64), send).await {
                Ok(Ok(answer)) if marked(&answer).1 == "sent" => return (text, true),
                Ok(Ok(answer)) if marked(&answer).1 == "unknown" => unknowns += 1,
                _ => sleep(Duration::from_millis(50)).await,
            }
            if unknowns == 3 {
                return (text, false);
            }
        }
        panic!("{text} got no outcome");
    };
    let restart = async {
        fleet.await_deliveries(10).await;
        one.restart().await;
    };
    let (ends, ()) = tokio::join!(join_all((0..30).map(call)), restart);
    assert_eq!(fleet.sandbox.score().duplicates, 0);
    let sent = Vec::from_iter(ends.into_iter().filter_map(|(text, sent)| sent.then_some(text)));
    assert!(
        sent.len() >= 10 && sent.iter().all(|text| fleet.delivered().contains(text)),
        "{sent:?}"
    );
}
