//! What each kind of answer does to a job: the rows of the outcome table that halt nothing.

use std::time::Duration;

use ritmo_proto::{JobState, Message, Outcome};
use ritmo_sandbox::{Sandbox, Settings};
use ritmo_testkit::Port;
use serde_json::{Value, json};

use crate::harness::{
    ACCOUNT, Fleet, Scripted, eventually, message, messages, number, outcomes, reply,
};

#[tokio::test]
async fn each_answer_leaves_its_job_in_the_state_of_the_table_on_both_providers() {
    let mut fleet = Fleet::new();
    fleet.account("clinic", "clinic-token").set("accounts.clinic.provider", "wappfy");
    fleet.set("worker.name", "the-worker");
    let (coordinator, _worker) = fleet.pair().await;
    let api = coordinator.api();

    for account in [ACCOUNT, "clinic"] {
        for (text, state, outcome, status, deliveries) in [
            ("plain", JobState::Sent, Outcome::Sent, 200, 1),
            ("#drop", JobState::Unknown, Outcome::Unknown, 0, 1),
            ("#504", JobState::Unknown, Outcome::Unknown, 504, 1),
            ("#empty", JobState::Sent, Outcome::Sent, 200, 1),
            ("#invalid", JobState::Failed, Outcome::Rejected, 400, 0),
        ] {
            let text = format!("{account} {text}");
            let ids = api.try_enqueue(account, "", vec![message(1, &text)]).await.unwrap();
            let job = api.settled(&ids[0]).await;
            let attempt = job.attempts.last().unwrap();
            let seen = (job.state(), outcomes(&job), attempt.status);
            assert_eq!(seen, (state, vec![outcome], status), "{text}");
            assert_eq!(fleet.delivered().iter().filter(|it| **it == text).count(), deliveries);
            assert!(attempt.worker.starts_with("the-worker"), "{attempt:?}");
            assert_eq!(attempt.message_id.is_empty(), !text.ends_with("plain"), "{attempt:?}");
            assert_eq!(attempt.code.eq_ignore_ascii_case("validation_error"), status == 400);
        }
    }
    fleet.expect_silence(Duration::from_secs(2)).await;
    assert_eq!(fleet.sandbox.score().arrivals, 10);
}

#[tokio::test]
async fn a_2xx_of_any_shape_or_size_is_sent_once() {
    let provider = Scripted::start(|sends| match sends.len() {
        1 => reply(200, "<html>OK</html>"),
        2 => reply(202, r#"{"errors":[{"code":"queued"}]"#),
        _ => reply(200, "x".repeat(64 << 20)),
    })
    .await;
    let mut fleet = Fleet::new();
    fleet.set("providers.zapster.base_url", provider.url());
    let (coordinator, _worker) = fleet.pair().await;

    coordinator.api().enqueue(messages(0..3)).await;

    assert_eq!(coordinator.api().drained(ACCOUNT).await.sent, 3);
    assert_eq!(provider.sends().len(), 3);
}

#[tokio::test]
async fn a_throttled_job_keeps_its_place_and_spends_no_attempt() {
    let provider = Scripted::start(|sends| {
        let mut answer = reply([429, 403, 503].get(sends.len() - 1).copied().unwrap_or(200), "");
        if answer.status() != 200 {
            answer.headers_mut().insert("retry-after", "0.2".parse().unwrap());
        }
        answer
    })
    .await;
    let mut fleet = Fleet::new();
    fleet.set("providers.zapster.base_url", provider.url()).set("worker.capacity", 1);
    let (coordinator, _worker) = fleet.pair().await;
    let api = coordinator.api();

    let ids = api.enqueue(messages(0..2)).await;

    let (first, second) = (api.settled(&ids[0]).await, api.settled(&ids[1]).await);
    assert_eq!(outcomes(&first), [&[Outcome::Throttled; 3][..], &[Outcome::Sent]].concat());
    assert_eq!(outcomes(&second), [Outcome::Sent]);
    assert_eq!(first.attempts_spent, second.attempts_spent);
    assert!(provider.sends()[4].contains("hello 1"));
}

#[tokio::test]
async fn a_429_to_one_worker_pauses_all_five() {
    let mut fleet = Fleet::new();
    fleet.limit("4/1s");
    let coordinator = fleet.coordinator().await;
    let _workers = futures_util::future::join_all([(); 5].map(|()| fleet.worker())).await;
    let api = coordinator.api();

    let id = api.enqueue_one(message(9, "#429")).await;
    eventually("the 429 is known", async || {
        outcomes(&api.job(&id).await).contains(&Outcome::Throttled)
    })
    .await;
    api.enqueue(messages(0..5)).await;

    fleet.expect_once_each(6).await;
    let times = fleet.arrival_times();
    assert!(times[1] - times[0] >= 0.99, "{times:?}");
}

#[tokio::test]
async fn a_refused_connection_is_tried_again_and_holds_back_only_its_own_recipient() {
    let port = Port::reserve();
    let mut fleet = Fleet::new();
    let provider = || Sandbox::bind(port.address(), Settings::default()).unwrap();
    fleet.sandbox = provider();
    fleet.set("providers.zapster.base_url", format!("http://{}", port.address()));
    let (coordinator, _worker) = fleet.pair().await;
    let api = coordinator.api();
    let has = async |id: &str, outcome, times| {
        outcomes(&api.job(id).await).iter().filter(|it| **it == outcome).count() >= times
    };

    let ids = api.enqueue(vec![message(1, "M1 #429"), message(1, "M2")]).await;
    eventually("M1 is throttled", async || has(&ids[0], Outcome::Throttled, 1).await).await;
    fleet.sandbox = Sandbox::start(Settings::default()).unwrap();
    // The second backoff is long enough for M3 to go first on any machine.
    eventually("M1 cannot connect", async || has(&ids[0], Outcome::Unreachable, 2).await).await;
    fleet.sandbox = provider();
    api.enqueue_one(message(2, "M3")).await;

    fleet.expect_once_each(3).await;
    assert_eq!(fleet.delivered(), ["M3", "M1 #429", "M2"]);
}

#[tokio::test]
async fn an_answer_that_comes_after_the_timeout_leaves_the_job_unknown() {
    let mut fleet = Fleet::new();
    fleet.set("providers.zapster.timeout", "2s");
    fleet.sandbox.change(|settings| settings.slow = Duration::from_secs(600));
    let (coordinator, _worker) = fleet.pair().await;
    let api = coordinator.api();

    let ids = api.enqueue(vec![message(1, "#slow"), message(1, "next")]).await;

    assert_eq!(api.settled(&ids[0]).await.state(), JobState::Unknown);
    assert_eq!(api.settled(&ids[1]).await.state(), JobState::Sent, "unknown holds nobody back");
    assert_eq!(fleet.delivered(), ["#slow", "next"]);
}

#[tokio::test]
async fn media_groups_and_the_providers_own_fields_reach_the_provider() {
    let mut fleet = Fleet::new();
    let (coordinator, _worker) = fleet.pair().await;
    let text = "Olá \"{to}\" \\ \u{0}\r\n😀";
    let buttons = json!([{ "type": "reply", "label": "Sim", "id": 9_007_199_254_740_993_u64 }]);
    let media_url = "https://files.example/a.png?sig=a%2Fb";
    let picture = Message { media_url: media_url.into(), ..message(1, "caption") };
    let extra_json = json!({ "buttons": buttons }).to_string();
    let group = Message { to: "120363279776130958@g.us".into(), extra_json, ..message(0, text) };

    for (count, message) in [(1, picture), (2, group)] {
        coordinator.api().enqueue_one(message).await;
        fleet.await_deliveries(count).await;
    }

    let body = |arrival: &ritmo_sandbox::Arrival| serde_json::from_str(&arrival.body).unwrap();
    let bodies: Vec<Value> = fleet.sandbox.deliveries().iter().map(body).collect();
    let expected = [
        json!({ "recipient": number(1), "media": { "url": media_url, "caption": "caption" } }),
        json!({ "recipient": "group:120363279776130958", "text": text, "buttons": buttons }),
    ];
    assert_eq!(bodies, expected);
}
