//! What a campaign leaves behind: its exit code, its receipts, its fingerprints and its keys in Redis.

use jiff::Timestamp;
use ritmo_testkit::Redis;

use crate::{
    campaigns::{closed_hours, list, read_back, run},
    harness::{Fleet, eventually, number},
    stored_accounts::{add, seal_with},
};

/// What 0.1.0 stored for the account `shop` of the two files in the test that loads it.
const FILES_OF_FORMAT_1: &[u8] =
    include_bytes!("../../crates/store/src/outbox/tests/format-1-files.rdb");

#[tokio::test]
async fn waiting_fails_for_a_row_that_was_cancelled_but_not_for_one_that_opted_out() {
    let mut fleet = Fleet::new();
    let _servers = fleet.pair().await;
    let send = "send --account A --text {Nome} --file list.csv";
    run(&fleet, "optout add --account A", &[&number(1)]).await.success();
    fleet.write("list.csv", list(0..3));
    let printed = run(&fleet, send, &["--wait"]).await.success();
    assert!(printed.ends_with("Finished: 2 sent, 1 opted out.\n"), "{printed}");
    let again = run(&fleet, send, &["--wait", "--json"]).await.json();
    assert_eq!([&again["opted_out"], &again["counts"]["cancelled"]], [1, 1]);

    fleet.write("list.csv", list(0..4));
    run(&fleet, send, &["--not-before", "1h"]).await.success();
    run(&fleet, "jobs cancel --account A --batch list", &[]).await.success();
    let failure = run(&fleet, send, &["--wait"]).await.failure();
    assert!(failure.contains("1 of 3 not sent"), "{failure}");
}

#[tokio::test]
async fn rows_that_are_already_there_are_not_foretold_to_expire() {
    let mut fleet = Fleet::new();
    let _coordinator = fleet.coordinator().await;
    let send = "send --account A --text {Nome} --file list.csv --again --json --expires-at 1h";
    let hours = ["--hours", &closed_hours(), "--tz", "UTC"];
    for (people, new) in [(3, 3), (5, 2)] {
        fleet.write("list.csv", list(0..people));
        let queued = run(&fleet, send, &hours).await.json();
        assert_eq!([&queued["queued"], &queued["expiring"]], [new, new]);
    }
}

#[tokio::test]
async fn the_results_have_the_time_of_each_receipt() {
    let (fleet, _servers, http) = crate::http_receipts::start("zapster").await;
    let texts = ["read", "#unread", "#undeliverable"].into_iter().zip(0..);
    let rows = texts.map(|(text, person)| format!("{},{text}\n", number(person)));
    let file = "to,text\n".to_owned() + &String::from_iter(rows);
    http.post("/v1/accounts/shop/campaigns?name=m.csv", file).await;
    // For each row: whether it has a time of sending, delivery and reading, and of being undeliverable.
    let times = async || {
        let (_, results) = http.get("/v1/accounts/shop/batches/m/export?format=csv").await;
        fleet.write("results.csv", results.as_str().unwrap());
        let has_times =
            |row: &Vec<String>| [5, 6, 7, 8].map(|at| row[at].parse::<Timestamp>().is_ok());
        Vec::from_iter(read_back(&fleet, "results.csv")[1..].iter().map(has_times))
    };
    let expected =
        [[true, true, true, false], [true, true, false, false], [true, false, false, true]];
    eventually("the receipts are in the results", async || times().await == expected).await;
    let rows = read_back(&fleet, "results.csv");
    assert_eq!(rows[0][5..9], ["sent_at", "delivered_at", "read_at", "undeliverable_at"]);
    assert!(rows[3][3].starts_with("undeliverable"), "{:?}", rows[3]);
}

#[tokio::test]
async fn a_removed_account_gets_no_forecast_and_a_purge_takes_all_of_its_campaigns() {
    let mut fleet = Fleet::new();
    seal_with(&mut fleet, "a");
    let _servers = fleet.pair().await;
    add(&fleet, "clinic", "clinic-token").await;
    fleet.write("list.csv", list(0..3));
    let (send, hours) = ("send --account clinic --text {Nome} --file list.csv", closed_hours());
    run(&fleet, send, &["--hours", &hours, "--tz", "UTC"]).await.success();
    run(&fleet, "pause clinic --batch list", &[]).await.success();
    run(&fleet, "optout add --account clinic", &[&number(1)]).await.success();
    run(&fleet, "accounts remove clinic --cancel", &[]).await.success();

    for more in [&["--batch", "other"][..], &["--batch", "other", "--dry-run"]] {
        let refused = run(&fleet, send, more).await;
        assert!(!refused.stdout.contains("Expected"), "{refused:?}");
        assert!(refused.failure().ends_with("error: the account `clinic` has been removed\n"));
    }
    let keys = || fleet.redis.primaries()[0].query::<Vec<String>>(&["KEYS", "*clinic*"]).unwrap();
    for kind in [":hours", ":opt_outs", ":history", ":watched", ":sheets:list", ":sheet:list"] {
        assert!(keys().iter().any(|key| key.contains(kind)), "{kind} in {:?}", keys());
    }
    run(&fleet, "accounts remove clinic --purge", &[]).await.success();
    assert_eq!(keys(), [""; 0]);
}

#[tokio::test]
async fn a_renamed_copy_of_a_file_that_release_0_1_0_queued_is_a_repeat() {
    let redis = Redis::with(&[]);
    redis.load(FILES_OF_FORMAT_1);
    let mut fleet = Fleet::on(redis);
    // The snapshot grows older, and fingerprints go some time after the retention.
    fleet.set("redis.allow_job_loss", true).set("outbox.retention", "3650d");
    let _coordinator = fleet.coordinator().await;
    let twice_each = (0..60).map(|row| format!("55119999900{:02},m\n", row % 30));
    let march = "to,text\n".to_owned() + &String::from_iter(twice_each);
    // This one was sent with --not-before.
    let april = "to,text,not_before\n5511999990001,a,2099-01-01T00:00Z\n5511999990002,b,\n";
    for (batch, file, rows) in [("march", &*march, 60), ("april", april, 2)] {
        fleet.write("copy.csv", file);
        let refusal = run(&fleet, "send --account A --file copy.csv", &[]).await.failure();
        let cause = format!("{rows} of its {rows} messages were queued before, in batch {batch:?}");
        assert!(refusal.contains(&cause), "{refusal}");
        let own = run(&fleet, "send --account A --file copy.csv --json --batch", &[batch]).await;
        assert_eq!(own.json()["already_there"], rows);
    }
}
