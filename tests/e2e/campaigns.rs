//! A campaign from a workbook to its results sheet, through the CLI and the HTTP API.

use std::{fs, time::Duration};

use jiff::{Timestamp, ToSpan};
use ritmo_files::Options;
use ritmo_proto::{JobState, Message, Priority};
use serde_json::{Value, json};

use crate::harness::{ACCOUNT, Finished, Fleet, eventually, message, number};

const LIBREOFFICE: &[u8] =
    include_bytes!("../../crates/files/tests/files/workbooks/libreoffice.xlsx");
const OPENPYXL: &[u8] = include_bytes!("../../crates/files/tests/files/workbooks/openpyxl.xlsx");

/// Runs a command for the account. Its words are parted by spaces, but for those in `more`.
pub async fn run(fleet: &Fleet, words: &str, more: &[&str]) -> Finished {
    let words = words.split(' ').map(|word| if word == "A" { ACCOUNT } else { word });
    fleet.run(&Vec::from_iter(words.chain(more.iter().copied()))).await
}

pub fn list(people: std::ops::Range<usize>) -> String {
    let rows = people.map(|person| format!("p{person},{}\n", number(person)));
    "Nome,Telefone\n".to_owned() + &String::from_iter(rows)
}

/// Hours in UTC that open in two hours' time.
pub fn closed_hours() -> String {
    let [opens, closes] = [2, 3].map(|hours| (Timestamp::now() + hours.hours()).strftime("%H:%M"));
    format!("{opens}-{closes}")
}

/// The headings and the rows of a results sheet.
pub fn read_back(fleet: &Fleet, name: &str) -> Vec<Vec<String>> {
    let text = "-".parse().ok();
    let options =
        Options { text, skip_invalid: true, country: "BR".parse().ok(), ..Options::default() };
    let mut file =
        ritmo_files::check(fs::File::open(fleet.dir().join(name)).unwrap(), &options).unwrap();
    let rows = file.sheet.chunks().unwrap().read().unwrap();
    [file.headings.names].into_iter().chain(rows.into_iter().map(|row| row.cells)).collect()
}

#[tokio::test]
async fn the_documented_recipe_runs_on_both_kinds_of_workbook() {
    for (workbook, skipped) in [(LIBREOFFICE, 2), (OPENPYXL, 3)] {
        let mut fleet = Fleet::new();
        let coordinator = fleet.coordinator().await;
        fleet.write("março.xlsx", workbook);
        fleet.write("stop.txt", "+55 21 9999-0002\n");
        let send = "send --account A --file março.xlsx --country BR --text";
        let text = "Olá {Nome}: {Valor}";

        let refusal = run(&fleet, send, &[text]).await.failure();
        assert!(refusal.contains("row 16 (cell B16): to:") && refusal.contains("--skip-invalid"));
        run(&fleet, "optout import --account A stop.txt", &[]).await.success();
        let hours = closed_hours();
        let queued =
            run(&fleet, send, &[text, "--skip-invalid", "--hours", &hours, "--tz", "UTC"]).await;
        assert!(queued.stderr.contains(&format!("Skipped {skipped} rows")), "{queued:?}");
        let printed = queued.success();
        assert!(printed.starts_with("  row 4  5511999990001  Olá Ana: 04/03/2027\n"), "{printed}");
        assert!(
            printed.contains("they open in 1h59m") || printed.contains("in 2h00m"),
            "{printed}"
        );

        let _worker = fleet.worker().await;
        let status = run(&fleet, "status", &[]).await.success();
        assert!(status.contains("waits for its hours"), "{status}");
        run(&fleet, "pause A --batch março", &[]).await.success();
        run(&fleet, "hours A --batch março --clear", &[]).await.success();
        let code = Message {
            to: "5521999990002".into(),
            priority: Priority::Urgent.into(),
            ..message(0, "code")
        };
        let api = coordinator.api();
        api.await_state(&api.enqueue_one(code).await, JobState::Sent).await;
        fleet.expect_silence(Duration::from_millis(300)).await;
        assert_eq!(fleet.delivered(), ["code"]);

        run(&fleet, "resume A --batch março", &[]).await.success();
        let counts = api.drained(ACCOUNT).await;
        assert_eq!((counts.sent, counts.cancelled), (12 - skipped, 1));
        run(&fleet, "jobs retry --account A --batch março --state cancelled", &[]).await.success();
        assert_eq!(api.drained(ACCOUNT).await, counts);

        fleet.write("março (1).xlsx", workbook);
        let again = "send --account A --country BR --skip-invalid --text";
        let refusal = run(&fleet, again, &[text, "--file", "março (1).xlsx"]).await.failure();
        assert!(refusal.contains("in batch \"março\"") && refusal.contains("--again"), "{refusal}");
        fleet.expect_once_each(12 - skipped as usize).await;

        run(&fleet, "jobs export --account A --batch março results.xlsx", &[]).await.success();
        let rows = read_back(&fleet, "results.xlsx");
        assert_eq!(rows.len(), 13);
        assert_eq!(rows[0][..5], ["Nome", "Telefone", "Valor", "state", "detail"]);
        assert_eq!(rows[1][..4], ["Ana", "5511999990001", "04/03/2027", "sent"]);
        assert!(rows[1][6].parse::<Timestamp>().is_ok(), "{:?}", rows[1]);
        assert_eq!(
            rows[2][..5],
            ["João", "+55 (21) 99999-0002", "R$ 1.234,50", "cancelled", "opted out"]
        );
        assert!(rows[12][3] == "skipped" && rows[12][4].starts_with("to: "));
        let over_the_list =
            run(&fleet, "jobs export --account A --batch março março.xlsx", &[]).await;
        assert!(over_the_list.failure().contains("own list"));
    }
}

#[tokio::test]
async fn a_repeat_goes_on_only_when_a_person_says_so() {
    let mut fleet = Fleet::new();
    let _coordinator = fleet.coordinator().await;
    let send = async |name: &str, people, more: &[&str]| {
        fleet.write(name, list(people));
        run(&fleet, &format!("send --account A --json --text {{Nome}} --file {name}"), more).await
    };
    assert_eq!(send("march.csv", 0..1500, &[]).await.json()["queued"], 1500);

    assert!(send("few.csv", 1498..1501, &[]).await.failure().contains("2 of its 3 messages"));
    assert_eq!(send("half.csv", 1498..1502, &[]).await.json()["queued"], 4);
    assert_eq!(send("copy.csv", 0..10, &["--again"]).await.json()["queued"], 10);
    assert_eq!(send("copy.csv", 0..10, &[]).await.json()["already_there"], 10);
    assert_eq!(send("other.csv", 0..10, &["--batch", "named"]).await.json()["queued"], 10);

    let mended = "send --account A --json --text {Nome}! --file march.csv";
    assert!(run(&fleet, mended, &[]).await.failure().contains("still has 1500 queued jobs"));
    run(&fleet, "jobs cancel --account A --batch march", &[]).await.success();
    assert_eq!(run(&fleet, mended, &[]).await.json()["queued"], 1500);
}

#[tokio::test]
async fn a_file_is_not_sent_anew_once_its_jobs_have_passed_the_retention() {
    let mut fleet = Fleet::new();
    fleet.set("outbox.retention", "1s");
    let (coordinator, _worker) = fleet.pair().await;
    let send = "send --account A --text {Nome} --file list.csv --batch named";
    fleet.write("list.csv", list(0..3));
    run(&fleet, send, &[]).await.success();
    fleet.await_deliveries(3).await;
    coordinator
        .api()
        .await_status(ACCOUNT, "the jobs go", |it| it.counts == Some(Default::default()))
        .await;

    assert!(
        run(&fleet, send, &[]).await.failure().contains("3 of its 3 messages were queued before")
    );
    fleet.write("list.csv", list(0..10));
    let longer = run(&fleet, send, &["--json"]).await.json();
    assert_eq!([&longer["queued"], &longer["forgotten"]], [7, 3]);
    fleet.expect_once_each(10).await;
    fleet.write("list.csv", list(0..3));
    assert_eq!(run(&fleet, send, &["--again", "--json"]).await.json()["queued"], 3);
}

#[tokio::test]
async fn rows_that_would_expire_are_foretold_and_can_be_queued_again() {
    let mut fleet = Fleet::new();
    let (coordinator, _worker) = fleet.pair().await;
    fleet.write("list.csv", list(0..1));
    let send = "send --account A --text {Nome} --file list.csv";
    run(&fleet, send, &["--wait"]).await.success();
    run(&fleet, "hours A --tz UTC", &[&closed_hours()]).await.success();

    fleet.write("list.csv", list(0..3));
    let queued = run(&fleet, send, &["--expires-at", "1s"]).await;
    assert!(queued.stderr.contains("About 2 rows would expire"), "{queued:?}");
    assert_eq!(coordinator.api().drained(ACCOUNT).await.expired, 2);

    run(&fleet, "hours A --clear", &[]).await.success();
    let retry = "jobs retry --account A --batch list --state expired --expires-at 1h";
    assert_eq!(run(&fleet, retry, &[]).await.success(), "2 jobs retried.\n");
    fleet.expect_once_each(3).await;
}

#[tokio::test]
async fn results_keep_every_files_columns_and_no_text_becomes_a_formula() {
    let mut fleet = Fleet::new();
    let _coordinator = fleet.coordinator().await;
    fleet.write("one.csv", format!("Telefone;State;Obs\n+{};SP;=1+1\n", number(1)));
    fleet.write("two.csv", format!("Obs;Telefone;Nome\n\"@x;\"\"y\"\"\";{};Bia\n", number(2)));
    for file in ["one.csv", "two.csv"] {
        run(&fleet, "send --account A --batch b --text {Obs} --file", &[file]).await.success();
    }
    run(&fleet, "send --account A --batch b --text alone --to", &[&number(3)]).await.success();

    for name in ["out.csv", "out.xlsx"] {
        run(&fleet, "jobs export --account A --batch b", &[name]).await.success();
        let (rows, guard) = (read_back(&fleet, name), if name == "out.csv" { "'" } else { "" });
        assert_eq!(rows[0][..5], ["Telefone", "State", "Obs", "Nome", "ritmo_state"]);
        assert_eq!([&rows[1][2], &rows[1][12]], [&format!("{guard}=1+1"); 2]);
        assert_eq!(rows[2][..5], [&number(2), "", &format!("{guard}@x;\"y\""), "Bia", "queued"]);
        assert_eq!(rows[3][11..13], [&number(3), "alone"]);
    }
    assert!(
        run(&fleet, "jobs export --account A --batch c c.csv", &[])
            .await
            .failure()
            .contains("no jobs")
    );
    assert!(!fleet.dir().join("c.csv").exists());
}

#[tokio::test]
async fn the_http_api_runs_the_same_campaign() {
    let mut fleet = Fleet::new();
    let (_coordinator, _worker) = fleet.pair().await;
    let proxy = fleet.proxy().await;
    let api = proxy.http_api();
    let at = |path: &str| format!("/v1/accounts/{ACCOUNT}/{path}");
    let upload = |more: &str| at(&format!("campaigns?text=Oi+%7BNome%7D&{more}"));
    let file = list(0..3) + "bad,12\n";

    let (status, problem) = api.post(&upload("name=m.csv"), &file).await;
    assert_eq!((status, &problem["rows"]["faults"][0]["row"]), (400, &json!(5)));
    let form =
        http::Request::post(format!("{}{}", api.url, upload("name=m.csv&skip_invalid=true")))
            .header("content-type", "multipart/form-data; boundary=x");
    let refusal = crate::harness::request(form.body(file.clone()).unwrap()).await.unwrap();
    assert!(refusal.status() == 400 && refusal.body().contains("not a form"), "{refusal:?}");
    let (status, dry) = api.post(&upload("name=m.csv&skip_invalid=true&dry_run=true"), &file).await;
    assert_eq!(
        (status, &dry["preview"][0]["text"], &dry["queued"]),
        (200, &json!("Oi p0"), &Value::Null)
    );

    let hours = json!({ "range": closed_hours().replace("-00:00", "-24:00"), "tz": "UTC" });
    assert_eq!(api.call("PUT", &at("hours"), &hours).await, (200, json!({ "hours": hours })));
    let (status, queued) = api.post(&upload("name=m.csv&skip_invalid=true"), &file).await;
    assert_eq!((status, &queued["queued"], &queued["fault_count"]), (202, &json!(3), &json!(1)));
    assert!(queued["expected_seconds"].as_f64().unwrap() > 7000.0);
    assert_eq!(
        api.post(&upload("name=copy.csv&skip_invalid=true"), &file).await.1["code"],
        "repeat"
    );

    let people = |person| json!({ "recipients": [number(person)] });
    assert_eq!(api.post(&at("optouts"), people(0)).await.1["changed"], 1);
    assert_eq!(api.post(&at("optouts/import"), list(0..2)).await.1["changed"], 1);
    assert_eq!(api.post(&at("optouts/remove"), people(0)).await.1["changed"], 1);
    assert_eq!(api.get(&at("optouts")).await.1["opt_outs"][0]["to"], number(1));
    assert_eq!(api.post(&at("batches/typo/pause"), "").await.0, 404);
    assert_eq!(api.post(&at("batches/m/pause"), "").await.1["paused"], true);
    assert_eq!(api.call("DELETE", &at("hours"), "").await.1["hours"], Value::Null);
    fleet.expect_silence(Duration::from_millis(300)).await;
    assert_eq!(api.post(&at("batches/m/resume"), "").await.1["paused"], false);
    eventually("the batch ends", async || api.get(&at("batches/m")).await.1["sent"] == 2).await;

    let (_, results) = api.get(&at("batches/m/export?format=csv")).await;
    let states = results.as_str().unwrap().lines().map(|line| line.split("\",\"").nth(2).unwrap());
    assert_eq!(Vec::from_iter(states), ["state", "sent", "cancelled", "sent", "skipped"]);
}
