//! What its pages say and its forms do.

use http::header::LOCATION;
use ritmo_proto::{Cause, JobState, Message};

use super::{lacks, says, start};
use crate::harness::{ACCOUNT, Fleet, TOKEN, eventually, message, messages};

#[tokio::test]
async fn a_message_is_found_by_its_number_key_or_id_and_says_why_it_waits() {
    let mut fleet = Fleet::new();
    let (coordinator, _worker, proxy) = start(&mut fleet).await;
    let (api, console) = (coordinator.api(), proxy.console());
    assert_eq!(console.post("/accounts/shop", "do=pause").await.status(), 303);
    let to = "+55 31 98888-0001".into();
    let id = api.enqueue_one(Message { to, key: "order-17".into(), ..message(0, "wanted") }).await;
    api.enqueue(messages(0..30)).await;

    for typed in ["(31)+98888-0001", "3188880001", "5531988880001", "order-17"] {
        let page = console.page(&format!("/messages?q={typed}")).await;
        assert_eq!(
            (page.matches("href=\"/messages/").count(), page.contains(&id)),
            (1, true),
            "{typed}"
        );
    }
    says(&console.page("/messages?q=(31)+98888-0002").await, &["No message found"]);
    says(&console.page("/messages").await, &["Next page"]);
    let path = format!("/messages/{id}");
    assert_eq!(console.get(&format!("/messages?q={id}")).await.headers()[LOCATION], path);
    says(&console.page(&path).await, &["Not yet.", "Someone paused it."]);
    let in_brazil = console.with("accept-language", "pt-BR,en;q=0.5");
    says(&in_brazil.page(&path).await, &["lang=\"pt-BR\"", "Ainda não.", "Alguém pausou"]);
    says(in_brazil.get("/messages/shop-1").await.body(), &["Não encontrado"]);
}

#[tokio::test]
async fn only_a_message_that_may_have_arrived_is_warned_of_and_no_confirmation_counts_twice() {
    let mut fleet = Fleet::new();
    let (coordinator, _worker, proxy) = start(&mut fleet).await;
    let (api, console) = (coordinator.api(), proxy.console());
    let ids = api.enqueue(vec![message(1, "#invalid"), message(2, "#504")]).await;
    let (failed, unknown) = (&ids[0], &ids[1]);
    api.await_state(failed, JobState::Failed).await;
    api.await_state(unknown, JobState::Unknown).await;
    says(&console.page("/").await, &["1 message may or may not have arrived", "1 message failed"]);

    for (which, warns) in [
        (format!("id={failed}"), false),
        ("all=yes&state=failed".into(), false),
        (format!("state=failed&id={failed}&id={unknown}"), true),
        ("all=yes&state=unknown".into(), true),
    ] {
        let question = console.post("/triage", &format!("do=retry&{which}")).await.into_body();
        assert_eq!(question.contains("it may arrive twice"), warns, "{which}");
        says(&question, &["name=\"request\""]);
    }
    says(console.post("/triage", "do=retry").await.body(), &["Tick at least one message"]);
    for _ in 0..2 {
        console.post("/triage", &format!("do=retry&id={failed}&request=r&confirmed=yes")).await;
        assert_eq!(api.settled(failed).await.attempts.len(), 2);
    }
    assert_eq!(api.job(unknown).await.attempts.len(), 1);
    console.post("/triage", "do=sent&all=yes&state=unknown&confirmed=yes").await;
    says(&console.page(&format!("/messages/{unknown}")).await, &["Marked as sent by console"]);
    assert_eq!(api.job(failed).await.state(), JobState::Failed);
    says(
        console.post("/triage", "do=cancel&all=yes&state=failed").await.body(),
        &["<b>1 message</b>"],
    );
    console.post("/triage", &format!("do=cancel&id={failed}&confirmed=yes")).await;
    let page = console.page(&format!("/messages/{failed}")).await;
    says(&page, &["Given up", "Check the number"]);
    lacks(&page, &["Someone cancelled"]);
}

#[tokio::test]
async fn a_sheet_is_previewed_without_a_trace_then_sent_once_and_known_again_under_another_name() {
    let mut fleet = Fleet::new();
    let (coordinator, _worker, proxy) = start(&mut fleet).await;
    let (api, console) = (coordinator.api(), proxy.console().with("accept-language", "pt-BR"));
    let sheet =
        "Nome;Linha\nAna;(11) 99999-0001\nBia;123\n;(11) 99999-0003\nDuda;(11) 99999-0004\n";
    let step = async |step: &str, title: &str| {
        let form = "account=shop&file=a.csv&to_column=Linha&country=BR&tz=UTC&text=Oi+%7BNome%7D";
        console.upload(&format!("/campaigns/{step}?{form}&title={title}"), sheet).await
    };
    says(
        step("columns", "").await.body(),
        &["<option value=\"Linha\">", "data-insert=\"{Nome}\"", "value=\"BR\""],
    );
    let preview = step("preview", "v1.2").await.into_body();
    says(
        &preview,
        &[
            "Oi Ana",
            "Não é um número desse país",
            "Está em branco",
            "Ignorar 2 linhas e iniciar o envio de 2 mensagens",
        ],
    );
    assert_eq!(api.try_status(ACCOUNT).await.unwrap().counts, Some(Default::default()));

    for _ in 0..2 {
        assert_eq!(
            step("start", "v1.2").await.headers()["ritmo-go"],
            "/accounts/shop/campaigns/v1.2"
        );
    }
    assert_eq!(api.drained(ACCOUNT).await.sent, 2);
    says(&console.page("/campaigns").await, &["v1.2", "Concluída"]);
    let results = console.page("/accounts/shop/campaigns/v1.2/results?format=csv").await;
    says(&results, &["Bia", "Oi Duda"]);
    let repeat = step("preview", "other").await.into_body();
    says(&repeat, &["Parece repetida"]);
    lacks(&repeat, &["/campaigns/start"]);
    assert_eq!(step("start", "other").await.status(), 409);
    says(
        step("preview", "other&again=true").await.body(),
        &["name=\"again\" value=\"true\"", "/campaigns/start"],
    );
    assert_eq!(fleet.delivered().len(), 2);
}

#[tokio::test]
async fn a_preview_and_a_campaigns_page_say_what_would_otherwise_surprise() {
    let mut fleet = Fleet::new();
    let (_coordinator, _worker, proxy) = start(&mut fleet).await;
    let console = proxy.console();
    let refused =
        console.post("/optouts", "do=add&account=shop&numbers=%2B5511999990001%0An/a").await;
    says(refused.body(), &["Number 2: ", "<b>n/a</b>"]);
    console.post("/optouts", "do=add&account=shop&numbers=%2B5511999990001").await;
    let step = async |step: &str, form: &str, people: &str| {
        let path = format!("/campaigns/{step}?account=shop&title=list&tz=America/Sao_Paulo&{form}");
        console.upload(&path, &format!("Celular,text\n{people}")).await.into_body()
    };
    let people = "+5511999990001,a\n+5511999990002,b\nnone,c\n";
    let preview = step("preview", "start=2020-01-05T09:00", people).await;
    says(&preview, &["The start has already passed", "<td>Celular</td>"]);
    assert_eq!(preview.matches("Opted out: skipped").count(), 1);
    says(&step("preview", "text=%7BNick%7D", people).await, &["<td>{Nick}</td>"]);

    step("start", "start=2099-01-05T09:00", people).await;
    let page = console.page("/accounts/shop/campaigns/list").await;
    says(&page, &["Waiting to begin", "scheduled for <time datetime=\"2099-01-05T12:00:00Z\""]);
    says(&step("preview", "", "+5511999990003,d\n").await, &["already exists"]);
    says(
        console.with("accept", "text/html").get("/nope").await.body(),
        &["No page has this address"],
    );
}

#[tokio::test]
async fn the_overview_says_in_plain_words_why_an_account_has_stopped_and_that_redis_is_in_danger() {
    let mut fleet = Fleet::new();
    let (coordinator, _worker, proxy) = start(&mut fleet).await;
    let (api, console) = (coordinator.api(), proxy.console());
    api.await_status(ACCOUNT, "is served", |it| it.workers == 1).await;
    says(&console.page("/").await, &["Nothing needs a person", "Limit: 500 a second"]);
    fleet.sandbox.revoke(TOKEN);
    api.enqueue_one(message(1, "waits")).await;
    api.await_status(ACCOUNT, "halts", |it| it.cause() == Cause::Halted).await;
    fleet.redis.primaries()[0].query::<()>(&["CONFIG", "SET", "appendonly", "no"]).unwrap();
    eventually("both are shown", async || {
        let page = console.page("/").await;
        page.contains("The provider refuses its token") && page.contains("Redis cannot promise")
    })
    .await;
}

#[tokio::test]
async fn in_a_large_fleet_a_search_makes_one_try_and_offers_the_others() {
    let mut fleet = Fleet::new();
    for number in 0..100 {
        fleet.account(&format!("other{number}"), "other-token");
    }
    let (coordinator, proxy) = (fleet.coordinator().await, fleet.proxy().await);
    let keyed = Message { key: "5511988887777".into(), ..message(0, "wanted") };
    let (id, console) = (coordinator.api().enqueue_one(keyed).await, proxy.console());
    let page = console.page("/messages?q=5511988887777").await;
    says(&page, &["No message found", "name=\"as\" value=\"1\">A message key"]);
    says(&console.page("/messages?q=5511988887777&as=1").await, &[&id]);
    says(&console.page("/messages?q=5511988887777&account=shop").await, &[&id]);
}
