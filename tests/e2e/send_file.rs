//! `ritmo send --file`.

use std::{io::Write, ops::Range, process::Stdio};

use ritmo_testkit::Process;
use serde_json::{Value, json};

use crate::harness::{ACCOUNT, Finished, Fleet, eventually, number};

fn csv(people: Range<usize>) -> String {
    let rows = people.map(|person| format!("{},hello {person}\n", number(person)));
    "to,text\n".to_owned() + &String::from_iter(rows)
}

fn arguments<'a>(file: &'a str, more: &[&'a str]) -> Vec<&'a str> {
    [&["send", "--account", ACCOUNT, "--file", file], more].concat()
}

async fn send(fleet: &Fleet, file: &str, more: &[&str]) -> Finished {
    fleet.run(&arguments(file, more)).await
}

/// How many rows were queued, and how many were already there.
async fn tally(fleet: &Fleet, file: &str, more: &[&str]) -> Value {
    let result = send(fleet, file, &[more, &["--json"]].concat()).await.json();
    json!([result["queued"], result["already_there"]])
}

async fn queued(fleet: &Fleet) -> u64 {
    let status = fleet.run(&["status", "--json"]).await.json();
    status["accounts"][0]["counts"]["queued"].as_u64().unwrap()
}

#[tokio::test]
async fn a_file_from_excel_is_announced_then_delivered_in_order() {
    let mut fleet = Fleet::new();
    let _servers = fleet.pair().await;
    let file = b"Clientes;\r\n;\r\nTelefone;Mensagem\r\n(11) 99999-0001;Ol\xe1, Jo\xe3o\r\n\
        11999990001;\"at\xe9\r\namanh\xe3\"\r\n;\r\n";
    fleet.write("março.csv", file);
    let options = ["--to-column=telefone", "--text-column=mensagem", "--country=BR", "--wait"];

    let printed = send(&fleet, "março.csv", &options).await.success();

    let lines = Vec::from_iter(printed.lines());
    assert_eq!(lines[0], "2 messages for shop, in batch março.");
    assert!(lines[1].starts_with("Expected to finish in "), "{printed}");
    assert_eq!(lines[2..], ["Queued 2.", "Finished: 2 sent."]);
    assert_eq!(fleet.delivered(), ["Olá, João", "até\namanhã"]);
    let job = &fleet.run(&["jobs", "list", "--json"]).await.json()["jobs"][0];
    assert_eq!([&job["to"], &job["priority"]], ["5511999990001", "bulk"]);
}

#[tokio::test]
async fn one_bad_row_at_the_end_queues_nothing() {
    let mut fleet = Fleet::new();
    let _coordinator = fleet.coordinator().await;
    fleet.write("list.csv", csv(0..1500) + "\"5,51199E+12\",canary\n");

    let printed = send(&fleet, "list.csv", &[]).await.failure();
    let as_json = send(&fleet, "list.csv", &["--json"]).await;

    assert!(printed.contains("row 1502: to: is in scientific notation"), "{printed}");
    assert!(!printed.contains("canary"));
    assert_eq!(serde_json::from_str::<Value>(&as_json.stdout).unwrap()["faults"][0]["row"], 1502);
    assert_eq!(queued(&fleet).await, 0);
}

#[tokio::test]
async fn a_rerun_queues_only_what_is_missing_and_a_new_batch_sends_anew() {
    let mut fleet = Fleet::new();
    let _coordinator = fleet.coordinator().await;
    fleet.write("list.csv", csv(5..10));
    assert_eq!(tally(&fleet, "list.csv", &[]).await, json!([5, 0]));

    fleet.write("list.txt", csv(0..1200).replace(',', "\t").replace('\n', "\r\n"));
    assert_eq!(tally(&fleet, "list.txt", &[]).await, json!([1195, 5]));
    let other_options = ["--priority", "normal", "--expires-at", "1h"];
    assert_eq!(tally(&fleet, "list.txt", &other_options).await, json!([0, 1200]));
    assert_eq!(tally(&fleet, "list.csv", &["--batch", "again"]).await, json!([5, 0]));
    assert_eq!(queued(&fleet).await, 1205);
}

#[tokio::test]
async fn a_run_that_is_killed_midway_is_completed_by_the_next() {
    const ROWS: usize = 20_000;
    let mut fleet = Fleet::new();
    let coordinator = fleet.coordinator().await;
    fleet.write("list.csv", csv(0..ROWS));
    let first = fleet.spawn(&arguments("list.csv", &[]));
    coordinator
        .api()
        .await_status(ACCOUNT, "rows are queued", |status| status.counts.unwrap().queued > 0)
        .await;
    first.kill();

    let second = tally(&fleet, "list.csv", &[]).await;

    assert!(second[1].as_u64().unwrap() > 0);
    assert_eq!(queued(&fleet).await, ROWS as u64);
}

#[tokio::test]
async fn keys_that_other_jobs_hold_are_reported_by_row_before_anything_is_queued() {
    let mut fleet = Fleet::new();
    let _coordinator = fleet.coordinator().await;
    let file = |people: Range<usize>, text| {
        let rows = people.map(|person| format!("{},{text},k{person}\n", number(person)));
        "to,text,key\n".to_owned() + &String::from_iter(rows)
    };
    fleet.write("old.csv", file(1100..1400, "old"));
    fleet.write("new.csv", file(0..1500, "new"));
    send(&fleet, "old.csv", &[]).await.success();

    let refusal = send(&fleet, "new.csv", &["--json"]).await;

    let document: Value = serde_json::from_str(&refusal.stdout).unwrap();
    let rows = document["faults"].as_array().unwrap().iter().map(|fault| fault["row"].clone());
    assert_eq!(Value::from_iter(rows), Value::from_iter(1102..1402));
    assert!(refusal.failure().contains("row 1102: key: belongs to a job with other content"));
    assert_eq!(queued(&fleet).await, 300);
}

#[tokio::test]
async fn waiting_fails_unless_every_row_of_the_file_was_sent() {
    let mut fleet = Fleet::new();
    let _servers = fleet.pair().await;
    fleet.write("list.csv", csv(0..3).replace("hello 1", "#invalid"));
    let printed = send(&fleet, "list.csv", &["--wait"]).await.failure();
    assert!(printed.contains("Finished: 2 sent, 1 failed."), "{printed}");
    assert!(printed.contains("--batch list --state failed"), "{printed}");

    // The failed job is still in the batch, but no longer in the file.
    fleet.write("list.csv", csv(0..3));
    let printed = send(&fleet, "list.csv", &["--wait"]).await.success();
    assert!(printed.contains("Queued 1; 2 already there.\nFinished: 3 sent."), "{printed}");
    fleet.expect_once_each(3).await;
}

#[tokio::test]
async fn ctrl_c_leaves_the_jobs_queued_and_says_how_to_cancel() {
    let mut fleet = Fleet::new();
    let _coordinator = fleet.coordinator().await;
    fleet.write("list.csv", csv(0..3));
    let waiting = fleet.spawn(&arguments("list.csv", &["--wait"]));
    eventually("the rows are queued", async || waiting.stdout().contains("Queued 3")).await;

    waiting.interrupt();

    let end = waiting.finish().await;
    assert_eq!(end.code, Some(130));
    assert!(end.stderr.contains("shop: no worker serves it"), "{end:?}");
    let (_, cancel) = end.stderr.split_once("Sending goes on. To cancel: ritmo ").unwrap();
    let cancelled = fleet.run(&Vec::from_iter(cancel.split_whitespace())).await.success();
    assert_eq!(cancelled, "3 jobs cancelled.\n");
}

#[tokio::test]
async fn waiting_outlasts_its_coordinator() {
    let mut fleet = Fleet::new();
    let (first, second) = (fleet.coordinator().await, fleet.coordinator().await);
    fleet.write("list.csv", csv(0..3));
    second.freeze();
    let urls = format!("{},{}", first.url(), second.url());
    let waiting = fleet.with("coordinator.urls", urls).spawn(&arguments("list.csv", &["--wait"]));
    eventually("the rows are queued", async || waiting.stdout().contains("Queued 3")).await;

    first.kill();
    second.thaw();
    let _worker = fleet.worker().await;

    assert!(waiting.finish().await.success().ends_with("Finished: 3 sent.\n"));
}

#[tokio::test]
async fn a_dry_run_shows_the_messages_with_or_without_a_coordinator() {
    let mut fleet = Fleet::new();
    let coordinator = fleet.coordinator().await;
    fleet.write("list.csv", csv(0..1001));

    let online = send(&fleet, "list.csv", &["--dry-run", "--json"]).await.json();
    assert_eq!(queued(&fleet).await, 0);
    coordinator.kill();
    let offline = send(&fleet, "list.csv", &["--dry-run", "--json"]).await;

    assert!(offline.stderr.contains("were not checked"), "{offline:?}");
    assert_eq!(online["messages"], offline.json()["messages"]);
    assert_eq!(online["messages"][1000]["to"], number(1000));
    assert!(send(&fleet, "list.csv", &[]).await.failure().contains("no answer from"));
}

#[tokio::test]
async fn a_pipe_is_queued_whole_even_if_nobody_reads_the_output() {
    let mut fleet = Fleet::new();
    let _coordinator = fleet.coordinator().await;
    let (input, mut feed) = std::io::pipe().unwrap();
    let (_, unread) = std::io::pipe().unwrap();
    let mut command = fleet.command(&arguments("-", &[]));
    let process =
        Process::spawn(command.stdin(input).stdout(unread).stderr(Stdio::null())).unwrap();

    feed.write_all(csv(0..1500).as_bytes()).unwrap();
    drop(feed);

    assert!(process.wait().success());
    assert_eq!(queued(&fleet).await, 1500);
}
