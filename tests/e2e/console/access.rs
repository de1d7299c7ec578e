//! Who gets in, and what no page may give away or run.

use http::header::{CONTENT_SECURITY_POLICY, LOCATION};
use ritmo_proto::{JobState, Message};

use super::{lacks, says, start};
use crate::harness::{ACCOUNT, Fleet, key_cookie, message};

fn keyed() -> Fleet {
    let mut fleet = Fleet::new();
    for role in ["admin", "read", "enqueue", "metrics"] {
        fleet.set(&format!("auth.keys.{role}.key"), format!("{role}secret"));
        fleet.set(&format!("auth.keys.{role}.roles"), role);
    }
    fleet
}

#[tokio::test]
async fn a_key_signs_in_by_a_cookie_that_only_the_console_takes() {
    let mut fleet = keyed();
    let (_coordinator, _worker, proxy) = start(&mut fleet).await;
    let console = proxy.console();
    assert_eq!(
        console.get("/messages?q=1").await.headers()[LOCATION],
        "/sign-in?next=%2Fmessages%3Fq%3D1"
    );
    for (key, status) in [("wrongsecret", 401), ("metricssecret", 403), ("", 401)] {
        let refused = console.post("/sign-in", &format!("key={key}")).await;
        assert_eq!((refused.status().as_u16(), key_cookie(&refused)), (status, None));
        lacks(refused.body(), &["secret"]);
    }

    let entered = console.post("/sign-in", "key=readsecret&next=//shop.example").await;
    assert_eq!(entered.headers()[LOCATION], "/");
    assert_eq!(key_cookie(&entered), Some("ritmo_key=readsecret; Path=/; HttpOnly; SameSite=Lax"));
    let by_ingress =
        console.with("origin", "https://ritmo.example").with("sec-fetch-site", "same-origin");
    assert!(
        key_cookie(&by_ingress.post("/sign-in", "key=readsecret").await)
            .unwrap()
            .ends_with("; Secure")
    );

    let reader = console.with_key("readsecret");
    lacks(&reader.page("/").await, &["secret"]);
    assert_eq!(reader.get("/v1/status").await.status(), 401);
    assert_eq!(console.with("authorization", "Bearer readsecret").get("/").await.status(), 303);
    assert!(key_cookie(&reader.post("/sign-out", "").await).unwrap().ends_with("Max-Age=0"));
}

#[tokio::test]
async fn a_role_is_offered_only_what_it_may_do_and_is_refused_the_rest() {
    let mut fleet = keyed();
    let (coordinator, _worker, proxy) = start(&mut fleet).await;
    let api = coordinator.api().with_key("adminsecret");
    let id = api.enqueue_one(message(1, "#invalid")).await;
    api.await_state(&id, JobState::Failed).await;
    let [admin, reader, sender] =
        ["admin", "read", "enqueue"].map(|it| proxy.console().with_key(&format!("{it}secret")));

    let job = format!("/messages/{id}");
    for (path, offer) in [
        ("/", "href=\"/keys\""),
        ("/triage", "Send again"),
        (&job, "Cancel sending"),
        ("/campaigns", "/campaigns/new"),
        ("/accounts", "/new-account"),
        ("/accounts/shop", "Pause sending"),
        ("/optouts", "Add to the list"),
    ] {
        says(&admin.page(path).await, &[offer]);
        lacks(&reader.page(path).await, &[offer]);
    }
    let retry = format!("do=retry&id={id}&confirmed=yes");
    for (path, form) in [
        ("/triage", retry.as_str()),
        ("/accounts/shop", "do=pause"),
        ("/keys", "do=add&name=a&role=admin"),
    ] {
        assert_eq!(reader.post(path, form).await.status(), 403, "{path}");
    }
    assert_eq!(api.job(&id).await.attempts.len(), 1);
    // A key that may only send still has a way in.
    assert_eq!(sender.get("/").await.headers()[LOCATION], "/messages");
    lacks(&sender.page("/messages").await, &[&id]);
    says(&sender.page("/campaigns/new").await, &["Choose the sheet"]);
}

#[tokio::test]
async fn a_fleet_without_keys_is_open_to_its_own_pages_on_loopback_until_its_first_key() {
    let mut fleet = Fleet::new();
    let (coordinator, proxy) = (fleet.coordinator().await, fleet.proxy().await);
    let console = proxy.console();
    lacks(&console.page("/").await, &["Sign out"]);
    assert_eq!(console.get("/sign-in").await.headers()[LOCATION], "/");
    let rebound = console.with("host", "shop.example");
    assert_eq!(rebound.get("/").await.headers()[LOCATION], "/sign-in");
    assert_eq!(rebound.post("/sign-in", "key=any").await.status(), 401);
    for origin in ["https://shop.example", "null", &proxy.url()] {
        for path in ["/accounts/shop", "/sign-in", "/sign-out"] {
            assert_eq!(console.with("origin", origin).post(path, "do=pause").await.status(), 403);
        }
    }
    assert!(!coordinator.api().try_status(ACCOUNT).await.unwrap().budget.unwrap().paused);

    let made = console.post("/keys", "do=add&name=boss&role=admin").await;
    let cookie = key_cookie(&made).unwrap().split(';').next().unwrap();
    let digits = &cookie[cookie.len() - 64..];
    says(made.body(), &[digits]);
    assert_eq!(console.get("/keys").await.status(), 303);
    let keys = console.with("cookie", cookie).page("/keys").await;
    says(&keys, &["boss", "Sign out"]);
    lacks(&keys, &[digits]);
}

#[tokio::test]
async fn what_people_write_stays_text_and_a_token_is_never_shown() {
    let mut fleet = Fleet::new();
    let (coordinator, _worker, proxy) = start(&mut fleet).await;
    let (api, console) = (coordinator.api(), proxy.console());
    let (markup, encoded) = ("\"><img src=x>", "%22%3E%3Cimg%20src%3Dx%3E");
    let form = format!("account={encoded}&provider=zapster&instance=phone&token=canary");
    assert_eq!(console.post("/new-account", &form).await.status(), 303);
    let taken = console.post("/new-account", &form).await;
    assert_eq!(taken.status(), 409);
    says(taken.body(), &["An account already has that name", "value=\"phone\""]);
    lacks(taken.body(), &["canary", markup]);

    let marked = Message { key: markup.into(), ..message(1, format!("{markup} #invalid")) };
    let id = api.try_enqueue(markup, markup, vec![marked]).await.unwrap().remove(0);
    api.await_state(&id, JobState::Failed).await;
    for path in [
        "/".into(),
        "/triage".into(),
        "/accounts".into(),
        format!("/messages?q={encoded}"),
        format!("/messages/{}", id.replace(markup, encoded)),
        format!("/accounts/{encoded}"),
        format!("/accounts/{encoded}/campaigns/{encoded}"),
        format!("/optouts?account={encoded}"),
    ] {
        let page = console.get(&path).await;
        says(page.body(), &["&quot;&gt;&lt;img src=x&gt;"]);
        lacks(page.body(), &[markup, "canary", " style=", "<script>"]);
        let policy = page.headers()[CONTENT_SECURITY_POLICY].to_str().unwrap();
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"));
    }

    console.post(&format!("/accounts/{encoded}"), "do=remove&jobs=cancel&confirmed=yes").await;
    says(console.post("/new-account", &form).await.body(), &["A removed account had that name"]);
    for status in [303, 409] {
        let revived = console.post("/new-account", &format!("{form}&revive=yes")).await;
        assert_eq!(revived.status(), status);
    }
}
