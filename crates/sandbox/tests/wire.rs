//! The sandbox as a client meets it.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use ritmo_sandbox::{Sandbox, Settings};

/// The window is long so that a slow machine cannot see it end.
fn sandbox(requests: u32) -> Sandbox {
    let limit = format!("{requests}/1h").parse().ok();
    Sandbox::start(Settings { limit, ..Settings::default() }).unwrap()
}

fn call(sandbox: &Sandbox, line: &str, headers: &str, body: &str) -> String {
    let mut stream = TcpStream::connect(sandbox.address()).unwrap();
    let length = body.len();
    let head = format!("{line} HTTP/1.1\r\nconnection: close\r\ncontent-length: {length}");
    write!(stream, "{head}\r\n{headers}\r\n\r\n{body}").unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

fn zapster(sandbox: &Sandbox, token: &str, instance: &str, text: &str) -> String {
    let headers = format!("authorization: Bearer {token}\r\nx-instance-id: {instance}");
    let body = format!(r#"{{"recipient":"5511999999999","text":"{text}"}}"#);
    call(sandbox, "POST /v1/wa/messages", &headers, &body)
}

#[track_caller]
fn holds(answer: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| answer.contains(part)), "{parts:?} are not all in {answer}");
}

#[test]
fn zapster_throttles_each_token_in_its_own_words() {
    let sandbox = sandbox(1);
    let first = zapster(&sandbox, "a", "i", "one");
    holds(&first, &["200 OK", "ratelimit-policy: 1;w=3600", "remaining: 0", "message_id"]);
    holds(&zapster(&sandbox, "a", "i", "two"), &["429", "retry-after: ", "rate_limited"]);
    holds(&zapster(&sandbox, "b", "i", "three"), &["200 OK"]);
    let texts = sandbox.deliveries().into_iter().map(|sent| sent.text).collect::<Vec<_>>();
    assert_eq!(texts, ["one", "three"]);
    holds(&call(&sandbox, "GET /_score", "x: y", ""), &[r#""throttled":1,"delivered":2"#]);
    holds(&call(&sandbox, "GET /_log", "x: y", ""), &[r#""text":"two""#]);
}

#[test]
fn a_new_sandbox_gives_no_id_of_an_earlier_one() {
    let first_id = || {
        let sandbox = sandbox(1);
        zapster(&sandbox, "a", "i", "one");
        sandbox.deliveries().remove(0).message_id
    };
    assert_ne!(first_id(), first_id());
}

#[test]
fn wappfy_counts_every_route_and_sends_no_retry_after() {
    let sandbox = sandbox(2);
    let body = r#"{"to":"5511999999999","type":"text","body":"hi"}"#;
    let send = || call(&sandbox, "POST /api/instances/i/messages/send", "x-api-key: k", body);
    holds(&send(), &["200 OK", "x-ratelimit-remaining: 1", "jobId"]);
    let list = call(&sandbox, "GET /api/instances", "x-api-key: k", "");
    holds(&list, &[r#""data":[{"id":"i","status":"connected"}]"#]);
    let refused = send();
    holds(&refused, &["429", "x-ratelimit-reset: ", "RATE_LIMIT_EXCEEDED"]);
    assert!(!refused.contains("retry-after"));
}

#[test]
fn markers_decide_the_answer_and_the_delivery() {
    let sandbox = sandbox(100);
    let marked = ["#invalid", "#drop", "#504", "#empty", "#429", "#429"];
    let answers = marked.map(|text| zapster(&sandbox, "a", "i", text));
    let statuses = answers.each_ref().map(|answer| answer.get(9..12).unwrap_or("cut"));
    assert_eq!(statuses, ["400", "cut", "504", "200", "429", "200"]);
    let delivered = sandbox.arrivals().into_iter().map(|hit| hit.delivered).collect::<Vec<_>>();
    assert_eq!(delivered, [false, true, true, true, false, true]);
}

#[test]
fn tokens_instances_and_settings_change_while_it_runs() {
    let sandbox = sandbox(100);
    holds(&zapster(&sandbox, "revoked-1", "i", "hi"), &["401"]);
    sandbox.restore("revoked-1");
    holds(&zapster(&sandbox, "revoked-1", "offline-1", "hi"), &["400", "instance_not_connected"]);
    sandbox.reconnect("offline-1");
    holds(&zapster(&sandbox, "revoked-1", "offline-1", "hi"), &["200 OK"]);

    call(&sandbox, "POST /_change", "x: y", r#"{"disconnect":"i","limit":"7/1h"}"#);
    let instance = call(&sandbox, "GET /v1/wa/instances/i", "authorization: Bearer a", "");
    holds(&instance, &["ratelimit-limit: 7", "disconnected"]);
    sandbox.revoke("a");
    sandbox.change(|settings| settings.headers = false);
    let refused = zapster(&sandbox, "a", "i", "hi");
    holds(&refused, &["401"]);
    assert!(!refused.contains("ratelimit"));
}
