//! Scopes, budgets for each instance and `max_in_flight`, through the outbox, the proxy and Acquire.

use std::time::Duration;

use futures_util::future::join_all;
use http::Request;
use ritmo_proto::{AcquireRequest, Budget, JobState, Message, Outcome, Priority};
use serde_json::json;
use tonic::Code;

use crate::harness::{
    ACCOUNT, Fleet, Server, TOKEN, answered, ask, eventually, faulty_field, message, messages,
    most_in_window, number, outcomes, request,
};

/// Telegram, which the sandbox plays. The config does not know that a group takes only 20 a minute.
const TELEGRAM: &str = r#"
[providers.telegram]
limits = ["100/1s"]
send.path = "/bot{token}/sendMessage"
send.text_body = '{"chat_id": "{to}", "text": "{text}"}'
send.group = "-{id}"

[providers.telegram.scopes.chat]
key = "body:/chat_id"

[[providers.telegram.answers]]
status = [429]
means = "throttled"
scope = "chat"
wait = "/parameters/retry_after"
"#;

/// Two numbers on one token, with one message to a person in ten minutes.
fn on_meta() -> Fleet {
    let mut fleet = Fleet::new();
    fleet.account("second", TOKEN).set("providers.meta.scopes.chat.limits", "1/10m");
    fleet.set("accounts.shop.provider", "meta").set("accounts.second.provider", "meta");
    fleet
}

fn on_instance(instance: Option<&str>, chat: &str) -> AcquireRequest {
    let plain = ask(TOKEN, 0.0);
    let (provider, instance) = ("meta".into(), instance.map(Into::into));
    let budget = Budget { provider, instance, ..plain.budget.clone().unwrap() };
    let scopes = [("chat".into(), chat.into())].into();
    AcquireRequest { budget: Some(budget), scopes, will_report: true, ..plain }
}

async fn status_through(proxy: &Server, instance: &str, to: &str) -> u16 {
    let head = Request::post(format!("{}/meta/v21.0/{instance}/messages", proxy.url()))
        .header("authorization", format!("Bearer {TOKEN}"))
        .header("ritmo-max-wait", "5");
    let body = json!({ "messaging_product": "whatsapp", "to": to, "text": { "body": "hi" } });
    request(head.body(body.to_string()).unwrap()).await.unwrap().status().as_u16()
}

#[tokio::test]
async fn a_group_that_is_over_its_limit_does_not_delay_an_urgent_message_to_a_person() {
    let mut fleet = Fleet::new();
    let (config, url) = (fleet.write("telegram.toml", TELEGRAM), fleet.sandbox.url());
    fleet.env("RITMO_CONFIG", config.display()).set("providers.telegram.base_url", url);
    fleet.set("accounts.shop.provider", "telegram");
    let (coordinator, _worker) = fleet.pair().await;
    let api = coordinator.api();
    let to_group = |n| Message { to: "group:1001234567890".into(), ..message(0, n) };
    let jobs = api.enqueue((0..21).map(to_group).collect()).await;
    eventually("the group is refused", async || fleet.sandbox.score().throttled > 0).await;

    let urgent = Message { priority: Priority::Urgent.into(), ..message(1, "your code") };
    api.await_state(&api.enqueue_one(urgent).await, JobState::Sent).await;
    let last = api.await_state(&jobs[20], JobState::Queued).await;
    assert_eq!(outcomes(&last), [Outcome::Throttled]);
    assert_eq!((fleet.delivered().len(), fleet.sandbox.score().throttled), (21, 1));
    assert_eq!(api.try_status(ACCOUNT).await.unwrap().budget.unwrap().throttled_seconds, 0.0);
}

#[tokio::test]
async fn the_proxy_finds_one_key_in_json_a_form_an_upload_and_a_query() {
    let mut fleet = Fleet::new();
    fleet.set("providers.zapster.scopes.chat.key", "body:/chat_id");
    fleet.set("providers.zapster.scopes.chat.limits", "1/10m");
    let (_coordinator, proxy) = (fleet.coordinator().await, fleet.proxy().await);
    let form = "application/x-www-form-urlencoded";
    let upload = "--b\r\ncontent-disposition: form-data; name=\"chat_id\"\r\n\r\n-55\r\n--b--\r\n";
    for (query, kind, body, is_held) in [
        ("", "application/json", r#"{"chat_id": -55}"#, false),
        ("", form, "text=a&chat_id=%2D55", true),
        ("?chat_id=-55", "text/plain", "chat_id=1", true),
        ("?chat_id=-55", "application/json", r#"{"text": "a"}"#, true),
        ("", "multipart/form-data; boundary=b", upload, true),
        ("", form, "chat_id=56", false),
    ] {
        let head = Request::post(format!("{}/zapster/send{query}", proxy.url()))
            .header("authorization", "Bearer t")
            .header("content-type", kind);
        let answer = request(head.body(body.into()).unwrap()).await.unwrap();
        assert_eq!(answer.status() == 429, is_held, "{query} {body}");
    }
}

#[tokio::test]
async fn the_outbox_the_proxy_and_acquire_share_each_scope_of_each_instance() {
    let mut fleet = on_meta();
    let (coordinator, _worker) = fleet.pair().await;
    let (api, proxy) = (coordinator.api(), fleet.proxy().await);
    let to = |to: &str, text| Message { to: to.into(), ..message(0, text) };
    let twice = vec![to("+55 31 98888-0001", "first"), to("+55 31 8888-0001", "second")];
    let jobs = api.enqueue([twice, messages(1..30)].concat()).await;
    fleet.expect_once_each(30).await;
    assert_eq!(api.await_state(&jobs[1], JobState::Queued).await.attempts, []);

    assert_eq!(status_through(&proxy, "shop-phone", "553188880001").await, 429);
    assert_eq!(status_through(&proxy, "shop-phone", &number(77)).await, 200);
    assert_eq!(status_through(&proxy, "second-phone", "553188880001").await, 200);
    for (instance, chat) in [("shop-phone", number(77)), ("second-phone", "+5531988880001".into())]
    {
        let refusal = api.acquire(on_instance(Some(instance), &chat)).await.unwrap_err();
        assert!(refusal.message().contains("scopes is full"), "{refusal}");
    }
    let waiting = AcquireRequest {
        max_wait_seconds: Some(9.0),
        ..on_instance(Some("shop-phone"), &number(78))
    };
    let permit = api.acquire(waiting.clone()).await.unwrap();
    let body = br#"{"error": {"code": 131056}}"#.into();
    api.report(ritmo_proto::ReportRequest { body, ..answered(&permit, 400, &[]) }).await;
    assert_eq!(api.try_status(ACCOUNT).await.unwrap().budget.unwrap().throttled_seconds, 0.0);

    api.pause().await;
    assert_eq!(status_through(&proxy, "second-phone", &number(79)).await, 200);
    assert_eq!(status_through(&proxy, "shop-phone", &number(79)).await, 429);
    let keys = fleet.redis.nodes[0].query::<Vec<String>>(&["KEYS", "*"]).unwrap().concat();
    assert!(keys.contains("meta:s:chat:") && !keys.contains("88880001"));
}

#[tokio::test]
async fn an_ask_that_could_escape_a_limit_is_refused_by_its_field() {
    let mut fleet = on_meta();
    let coordinator = fleet.coordinator().await;
    let (api, whole) = (coordinator.api(), on_instance(Some("shop-phone"), "1"));
    for (field, request) in [
        ("budget.instance", on_instance(None, "1")),
        ("will_report", AcquireRequest { will_report: false, ..whole.clone() }),
        ("scopes", AcquireRequest { scopes: [("cat".into(), "1".into())].into(), ..whole }),
    ] {
        let refusal = api.acquire(request).await.unwrap_err();
        assert_eq!(
            (refusal.code(), faulty_field(&refusal).as_str()),
            (Code::InvalidArgument, field)
        );
    }
}

#[tokio::test]
async fn a_scope_that_every_send_is_in_paces_the_whole_outbox() {
    let mut fleet = Fleet::new();
    fleet
        .set("providers.zapster.scopes.route.key", "path:3")
        .set("providers.zapster.pacing", "strict");
    fleet.set("providers.zapster.scopes.route.limits", "10/1s");
    let (coordinator, _worker) = fleet.pair().await;
    coordinator.api().enqueue(messages(0..25)).await;
    fleet.expect_once_each(25).await;
    assert!(most_in_window(fleet.arrival_times(), 1.0) <= 10);
}

#[tokio::test]
async fn no_more_requests_await_their_answers_than_max_in_flight() {
    let (mut fleet, latency) = (Fleet::new(), Duration::from_millis(300));
    fleet.latency("300ms").set("providers.zapster.max_in_flight", 3);
    let (coordinator, _worker) = fleet.pair().await;
    let (_second, proxy) = (fleet.coordinator().await, fleet.proxy().await);
    coordinator.api().enqueue(messages(0..9)).await;
    let send = async |n: u8| crate::harness::send_through(&proxy, TOKEN, &n.to_string(), &[]).await;
    join_all((0..6).map(send)).await;
    fleet.expect_once_each(15).await;
    assert_eq!(most_in_window(fleet.arrival_times(), latency.as_secs_f64()), 3);
}

#[tokio::test]
async fn a_faulty_scope_is_named_by_its_key() {
    for (key, value, faulty, problem) in [
        ("scopes.chat.key", "body:chat_id", "scopes.chat.key", "must be"),
        ("scopes.chat.limits", "1/1s", "scopes.chat.key", "must be"),
        ("scopes.chat.key", "header:Authorization", "scopes.chat.key", "is where the token goes"),
        ("max_in_flight", "0", "max_in_flight", "must be from 1 to 1000"),
    ] {
        let launcher = Fleet::new().with(&format!("providers.zapster.{key}"), value);
        let said = launcher.run(&["coordinator"]).await.failure();
        assert!(said.contains(&format!("providers.zapster.{faulty}")), "{said}");
        assert!(said.contains(problem), "{said}");
    }
}
