//! `ritmo send` for one message, `jobs`, `status`, `pause`, `resume` and `limit`.

use ritmo_testkit::Process;
use serde_json::{Value, json};

use crate::harness::{ACCOUNT, Finished, Fleet, ask, eventually, messages, number};

const TO: &str = "+55 (11) 99999-0001";

/// Runs a command whose arguments hold no spaces.
async fn run(fleet: &Fleet, line: &str) -> Finished {
    fleet.run(&Vec::from_iter(line.split(' '))).await
}

async fn send(fleet: &Fleet, text: &str, more: &[&str]) -> Finished {
    fleet.run(&[&["send", "--account", ACCOUNT, "--to", TO, "--text", text], more].concat()).await
}

async fn job_id(fleet: &Fleet, text: &str) -> String {
    send(fleet, text, &["--json"]).await.json()["job_id"].as_str().unwrap().into()
}

async fn listed(fleet: &Fleet, options: &str) -> Vec<Value> {
    let list = run(fleet, &format!("jobs list --json {options}")).await.json();
    list["jobs"].as_array().unwrap().clone()
}

#[tokio::test]
async fn one_key_sends_one_message_and_refuses_other_content() {
    let mut fleet = Fleet::new();
    let _servers = fleet.pair().await;
    let options = ["--key", "code-7", "--priority", "urgent", "--expires-at", "5m", "--wait"];
    assert!(send(&fleet, "-1234-", &options).await.success().contains("Sent"));

    let options = ["--key", "order-7", "--extra", r#"{"reply_to":"x"}"#, "--wait", "--json"];
    let first = send(&fleet, "paid", &options).await.json();
    let again = send(&fleet, "paid", &options).await.json();

    assert_eq!([&first["already_there"], &again["already_there"]], [false, true]);
    assert_eq!(first["job_id"], again["job_id"]);
    assert_eq!([&again["job"]["state"], &again["job"]["to"]], ["sent", "5511999990001"]);
    assert!(send(&fleet, "other", &options).await.failure().contains("key"));
    assert_eq!(fleet.delivered(), ["-1234-", "paid"]);
}

#[tokio::test]
async fn a_bad_message_is_refused_with_its_cause_and_a_dry_run_queues_nothing() {
    let mut fleet = Fleet::new();
    let _coordinator = fleet.coordinator().await;
    for (options, cause) in [
        ("-a shop --to 79999999999 --text canary", "--country"),
        ("-a shop --to 5511999999999", "text: is empty"),
        ("-a shop --to 5511999999999 --text canary --extra [1]", "must be a JSON object"),
        ("-a shop --to 5511999999999 --text canary --not-before 2027-03-04T09:00", "no time zone"),
        ("-a shoq --to 5511999999999 --text canary", "account"),
        ("-a shoq --to 5511999999999 --text canary --dry-run", "account"),
        ("-a shop --file missing.csv", "missing.csv: No such file"),
    ] {
        let printed = run(&fleet, &format!("send {options}")).await.failure();
        assert!(printed.contains(cause), "{options}: {printed}");
        assert!(!printed.contains("canary") && !printed.contains("9999"), "{printed}");
    }
    let late = send(&fleet, "a", &["--expires-at", "2020-01-01T00:00Z", "--dry-run"]).await;
    assert!(late.stderr.contains("has already passed"), "{late:?}");
    let dry = run(&fleet, "send -a shop --to 79999999999 --country BR --text a --dry-run --json");
    assert_eq!(dry.await.json()["messages"][0]["to"], "5579999999999");
    assert!(listed(&fleet, "--all").await.is_empty());
}

#[tokio::test]
async fn an_unknown_job_is_sent_again_only_on_request_and_records_who_asked() {
    let mut fleet = Fleet::new();
    let (coordinator, _worker) = fleet.pair().await;
    assert!(send(&fleet, "#504", &["--wait"]).await.failure().contains("it may have arrived"));
    assert!(run(&fleet, "status").await.success().contains("1 unknown job to look at"));
    let id = listed(&fleet, "--state unknown").await[0]["id"].as_str().unwrap().to_owned();

    let without_state = run(&fleet, "jobs retry --account shop").await;
    assert!(without_state.stderr.contains("Left 1 unknown job,"), "{without_state:?}");
    assert_eq!(without_state.success(), "0 jobs retried.\n");

    fleet.env("USER", "operator");
    assert_eq!(run(&fleet, &format!("jobs retry {id}")).await.success(), "1 job retried.\n");
    coordinator.api().settled(&id).await;
    let by_filter = run(&fleet, "jobs retry --state unknown --by script --json").await.json();
    coordinator.api().settled(&id).await;

    assert_eq!(by_filter, json!({ "changed": 1 }));
    let job = run(&fleet, &format!("jobs show {id} --json")).await.json();
    let attempts = job["attempts"].as_array().unwrap();
    let seen = Value::from_iter(attempts.iter().map(|a| json!([a["status"], a["retried_by"]])));
    assert_eq!(seen, json!([[504, ""], [504, "operator"], [504, "script"]]));
}

#[tokio::test]
async fn jobs_are_listed_by_filter_and_page_and_cancelled_only_when_named() {
    let mut fleet = Fleet::new();
    let coordinator = fleet.coordinator().await;
    let ids = coordinator.api().enqueue(messages(0..1000)).await;
    coordinator.api().enqueue(messages(1000..1100)).await;

    let first = run(&fleet, "jobs list").await;
    assert!(first.stderr.contains("--all"));
    assert_eq!(first.success().lines().count(), 51);
    let all = listed(&fleet, "--all").await;
    assert!(all.iter().map(|job| job["to"].as_str().unwrap()).eq((0..1100).rev().map(number)));
    assert!(listed(&fleet, "--all --oldest-first").await.iter().eq(all.iter().rev()));
    assert_eq!(run(&fleet, "jobs list --json -n 1100").await.json()["more"], false);
    assert_eq!(listed(&fleet, &format!("--to +{}", number(7))).await[0]["id"], ids[7]);

    assert!(run(&fleet, "jobs cancel").await.failure().contains("name jobs by id"));
    run(&fleet, "jobs cancel --account shop --batch=").await.failure();
    run(&fleet, &format!("jobs cancel {} --account shop", ids[0])).await.failure();
    run(&fleet, &format!("jobs cancel {} {}", ids[0], ids[1])).await.success();
    assert!(run(&fleet, &format!("jobs cancel {}", ids[0])).await.failure().contains("unchanged"));
    assert_eq!(listed(&fleet, "--state cancelled").await.len(), 2);

    let (_, unread) = std::io::pipe().unwrap();
    let mut into_head = fleet.command(&["jobs", "list", "--all"]);
    assert!(Process::spawn(into_head.stdout(unread)).unwrap().wait().success());
}

#[tokio::test]
async fn a_text_cannot_steer_the_terminal() {
    let mut fleet = Fleet::new();
    let _coordinator = fleet.coordinator().await;
    let text = "a\x1b[2J\u{9b}\u{202e}\rb";
    let id = job_id(&fleet, text).await;

    for command in ["jobs list".into(), format!("jobs show {id}"), "jobs list --json".into()] {
        let printed = run(&fleet, &command).await.success();
        assert!(printed.contains("[2J"), "{printed}");
        assert!(!printed.contains(['\x1b', '\u{9b}', '\u{202e}', '\r']), "{printed:?}");
    }
    assert_eq!(listed(&fleet, "--all").await[0]["text"], text);
}

#[tokio::test]
async fn status_names_each_reason_for_lateness_and_its_way_out() {
    let mut fleet = Fleet::new();
    let _coordinator = fleet.coordinator().await;
    let watch = fleet.spawn(&["status", "--watch"]);
    let shown =
        async |words: &str| eventually(words, async || watch.stdout().contains(words)).await;

    job_id(&fleet, "first").await;
    shown("shop: no worker serves it").await;
    let _worker = fleet.worker().await;
    fleet.await_deliveries(1).await;

    run(&fleet, "pause shop").await.success();
    job_id(&fleet, "second").await;
    shown("shop: paused by an operator; to go on: ritmo resume shop").await;
    let status = &run(&fleet, "status --json").await.json()["accounts"][0];
    assert_eq!(json!([status["cause"], status["counts"]["queued"]]), json!(["paused", 1]));

    fleet.sandbox.disconnect("shop-phone");
    run(&fleet, "resume shop").await.success();
    shown("shop: halted: ").await;
    assert_eq!(fleet.delivered(), ["first"]);
}

#[tokio::test]
async fn a_cap_is_set_and_cleared() {
    let mut fleet = Fleet::new();
    let _servers = fleet.pair().await;
    send(&fleet, "first", &["--wait"]).await.success();

    let capped = run(&fleet, "limit shop 5/1s 100/1h").await.success();
    assert_eq!(capped, "shop is now limited to 5/1s (operator), 100/1h (operator).\n");
    assert!(run(&fleet, "status").await.success().contains("5/1s (operator)"));
    assert!(run(&fleet, "limit shop 900/1s").await.success().contains("a lower limit still binds"));
    assert!(run(&fleet, "limit shop 5").await.failure().contains("such as 3/1s"));
    assert!(run(&fleet, "limit shop").await.failure().contains("--clear"));

    let cleared = run(&fleet, "limit shop --clear --json").await.json();
    assert_eq!(cleared["budget"]["limits"].as_array().unwrap().len(), 1);
    assert_eq!(cleared["budget"]["limits"][0]["limit"], "500/1s");
}

#[tokio::test]
async fn a_budget_with_no_account_is_steered_by_its_token() {
    let mut fleet = Fleet::new();
    let coordinator = fleet.coordinator().await;
    fleet.env("TENANT", "tenant-token");
    let budget = "--provider zapster --token-env TENANT";
    let granted = async || coordinator.api().acquire(ask("tenant-token", 2.0)).await.is_ok();

    assert!(!run(&fleet, &format!("pause {budget}")).await.success().contains("tenant-token"));
    assert!(!granted().await);
    run(&fleet, &format!("resume {budget}")).await.success();
    assert!(granted().await);
    let capped = run(&fleet, &format!("limit {budget} 2/1s --json")).await.json();
    assert_eq!(capped["budget"]["limits"][0]["limit"], "2/1s");

    let slip = run(&fleet, "pause --provider zapster --fingerprint tenant-token").await.failure();
    assert!(slip.contains("SHA-256") && !slip.contains("tenant-token"), "{slip}");
}
