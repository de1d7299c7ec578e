//! The built-in providers, and the one that the docs define, against their stand-ins.

use http::Request;
use ritmo_proto::{Cause, JobState, Message, Outcome};
use serde_json::json;

use crate::harness::{ACCOUNT, Fleet, message, messages, number, outcomes, request};

const BOT_TOKEN: &str = "1234567:canary-token";

/// The Telegram table of the docs, pointed at the sandbox.
fn with_telegram() -> Fleet {
    let mut blocks = include_str!("../../docs/custom-provider.md").split("```");
    let table = blocks.find(|block| block.starts_with("toml\n[providers.telegram]")).unwrap();
    let mut fleet = Fleet::new();
    let (file, url) = (fleet.write("ritmo.toml", &table["toml".len()..]), fleet.sandbox.url());
    fleet.env("RITMO_CONFIG", file.display()).set("providers.telegram.base_url", url);
    fleet.set("telemetry.log", "trace");
    fleet
}

#[tokio::test]
async fn each_built_in_provider_sends_fails_halts_and_recovers() {
    let (mut fleet, providers) = (Fleet::new(), ["meta", "evolution", "waha"]);
    for name in providers {
        fleet
            .account(name, &format!("{name}-token"))
            .set(&format!("accounts.{name}.provider"), name);
        fleet.set(&format!("providers.{name}.limits"), "100/1s");
    }
    let (coordinator, _worker) = fleet.pair().await;
    let api = coordinator.api();

    for name in providers {
        let media = |file| Message {
            media_url: format!("https://files.example/{file}"),
            ..message(2, file)
        };
        let lid = Message { to: "100000000000001@lid".into(), ..message(0, "to an id") };
        let all = vec![
            message(1, "hi"),
            media("a.png"),
            media("a.pdf"),
            lid,
            message(3, "#dead"),
            message(4, "#invalid"),
        ];
        let ids = api.try_enqueue(name, "", all).await.unwrap();
        let expected =
            [&[Outcome::Sent; 4][..], &[Outcome::BadRecipient, Outcome::Rejected]].concat();
        for (id, outcome) in ids.iter().zip(expected) {
            let job = api.settled(id).await;
            assert_eq!(outcomes(&job), [outcome], "{job:?}");
            let (text, message_id) = (job.message.unwrap().text, &job.attempts[0].message_id);
            let arrivals = fleet.sandbox.arrivals();
            let arrival = arrivals.iter().rfind(|it| it.text == text).unwrap();
            assert!(message_id.ends_with(&arrival.message_id), "{name}: {message_id}");
            assert_eq!(arrival.reference.starts_with(&format!("{id}/")), name == "meta");
            assert_eq!(arrival.to == "100000000000001@lid", text == "to an id");
        }

        let phone = format!("{name}-phone");
        fleet.sandbox.disconnect(&phone);
        let ids = api.try_enqueue(name, "", messages(5..6)).await.unwrap();
        api.await_status(name, "is halted", |it| it.cause() == Cause::Halted).await;
        fleet.sandbox.reconnect(&phone);
        api.await_state(&ids[0], JobState::Sent).await;
    }
}

#[tokio::test]
async fn metas_throttle_in_a_400_fails_no_template() {
    let mut fleet = Fleet::new();
    fleet.limit("8/1s").set("accounts.shop.provider", "meta");
    let (coordinator, _worker) = fleet.pair().await;
    let template = |person| {
        let template =
            json!({ "name": format!("reminder_{person}"), "language": { "code": "pt_BR" } });
        let extra_json = json!({ "type": "template", "template": template }).to_string();
        Message { to: number(person), extra_json, ..Message::default() }
    };

    coordinator.api().enqueue((0..20).map(template).collect()).await;

    assert_eq!(coordinator.api().drained(ACCOUNT).await.sent, 20);
    fleet.expect_once_each(20).await;
    assert!(fleet.sandbox.arrivals().iter().any(|it| it.throttled && it.status == 400));
}

#[tokio::test]
async fn the_docs_telegram_sends_to_chats_and_keeps_its_token_out_of_logs() {
    let mut fleet = with_telegram();
    fleet.account("bot", BOT_TOKEN).set("accounts.bot.provider", "telegram");
    let (coordinator, worker) = fleet.pair().await;

    for (to, text) in [("id:42", "one"), ("id:42", "two"), ("id:7", "#dead"), ("id:-100123", "all")]
    {
        fleet.run(&["send", "--account", "bot", "--to", to, "--text", text]).await.success();
    }

    let counts = coordinator.api().drained("bot").await;
    assert_eq!((counts.sent, counts.failed), (3, 1));
    let deliveries = fleet.sandbox.deliveries();
    let mut chats = Vec::from_iter(deliveries.iter().map(|it| (it.to.as_str(), it.text.as_str())));
    chats.sort_by_key(|(to, _)| *to);
    assert_eq!(chats, [("-100123", "all"), ("42", "one"), ("42", "two")]);
    assert_eq!(deliveries[0].path, format!("/bot{BOT_TOKEN}/sendMessage"));
    let shown = [worker.log(), coordinator.log(), worker.metrics().await].concat();
    assert!(shown.contains("attempt ended") && !shown.contains("canary"));
}

#[tokio::test]
async fn the_proxy_finds_a_token_in_the_path_and_counts_it_in_its_accounts_budget() {
    let mut fleet = with_telegram();
    fleet.account("bot", BOT_TOKEN).set("accounts.bot.provider", "telegram");
    let (coordinator, _worker) = fleet.pair().await;
    let proxy = fleet.proxy().await;
    coordinator.api().await_status("bot", "has its worker", |it| it.workers > 0).await;
    let call = async |token: &str| {
        let head = Request::get(format!("{}/telegram/bot{token}/getMe", proxy.url()));
        let head = head.header("ritmo-max-wait", "2");
        request(head.body(String::new()).unwrap()).await.unwrap().status().as_u16()
    };
    assert_eq!(call(BOT_TOKEN).await, 200);

    fleet.run(&["pause", "bot"]).await.success();

    assert_eq!(call(BOT_TOKEN).await, 429);
    assert_eq!((call(&BOT_TOKEN.replace(':', "%3A")).await, call("7:another").await), (429, 200));
    assert!(!(proxy.log() + &proxy.metrics().await).contains("canary"));
}

#[tokio::test]
async fn check_says_what_a_saved_answer_would_mean() {
    let fleet = with_telegram();
    let check = async |provider, answer: &[u8], more: &[&str]| {
        fleet.write("answer.txt", answer);
        fleet
            .run(&[&["check", "--provider", provider, "--answer", "answer.txt"], more].concat())
            .await
    };
    let throttled = "HTTP/1.1 100 Continue\r\n\r\nHTTP/2 429 \r\nretry-after: 2\r\n\r\n\
                     {\"parameters\":{\"retry_after\":17}}";
    let utf16 = [0xFEFF].into_iter().chain(throttled.encode_utf16()).flat_map(u16::to_le_bytes);
    for saved in [throttled.into(), throttled.replace('\n', "").into_bytes(), utf16.collect()] {
        let found = check("telegram", &saved, &["--json"]).await.json();
        let found = json!([found["outcome"], found["rule"], found["wait_seconds"]]);
        assert_eq!(found, json!(["throttled", "answers[0]", 17.0]));
    }
    let body = br#"{"error":{"code":131026}}"#;
    let printed = check("meta", body, &["--status", "400"]).await.success();
    assert!(printed.contains("bad_recipient") && printed.contains("131026"), "{printed}");
    assert!(check("zapster", body, &["--status", "400"]).await.success().contains("none fits"));
    assert!(check("meta", body, &[]).await.failure().contains("--status"));
    assert!(check("mtea", body, &[]).await.failure().contains("meta, telegram"));
    assert_eq!(fleet.sandbox.score().arrivals, 0);
}

#[tokio::test]
async fn a_recipient_is_put_in_plain_form_and_is_one_person_with_or_without_the_ninth_digit() {
    let mut fleet = Fleet::new();
    fleet.latency("0ms..80ms");
    let (coordinator, _worker) = fleet.pair().await;
    let api = coordinator.api();
    let to = |to: &str, text: String| Message { to: to.into(), text, ..Message::default() };
    for (written, plain) in [
        ("+44 0161 496 0000", "441614960000"),
        ("+55 (011) 99999-0001", "5511999990001"),
        ("+39 06 0000 0001", "390600000001"),
        ("100000000000001@lid", "100000000000001@lid"),
    ] {
        api.settled(&api.enqueue_one(to(written, "hi".into())).await).await;
        assert_eq!(fleet.sandbox.deliveries().last().unwrap().to, plain);
    }
    assert!(api.try_enqueue(ACCOUNT, "", vec![to("+55 99999-0001", "hi".into())]).await.is_err());

    let forms = ["+55 31 98888-0001", "+55 31 8888-0001"];
    let texts =
        Vec::from_iter((0..10).map(|n| format!("{n}{}", if n == 0 { " #429" } else { "" })));
    api.enqueue(
        texts.iter().zip(forms.iter().cycle()).map(|(text, form)| to(form, text.clone())).collect(),
    )
    .await;

    api.drained(ACCOUNT).await;
    assert_eq!(fleet.delivered()[4..], texts);
    let sent_to = Vec::from_iter(fleet.sandbox.deliveries().into_iter().map(|it| it.to));
    assert_eq!(sent_to[4..6], ["5531988880001", "553188880001"]);
    for form in forms {
        let listed = fleet.run(&["jobs", "list", "--to", form, "--json"]).await.success();
        assert_eq!(listed.matches("\"state\"").count(), 10, "{listed}");
    }

    fleet.run(&["optout", "add", "--account", ACCOUNT, forms[0]]).await.success();
    let job = api.settled(&api.enqueue_one(to(forms[1], "more".into())).await).await;
    assert!(job.state() == JobState::Cancelled && job.opted_out);

    fleet
        .run(&["send", "--account", ACCOUNT, "--to", "2000002@lid", "--text", "hi"])
        .await
        .success();
    api.drained(ACCOUNT).await;
    assert_eq!(fleet.sandbox.deliveries().last().unwrap().to, "2000002@lid");
}
