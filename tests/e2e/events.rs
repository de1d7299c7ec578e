//! Events and webhooks, through every interface.

use std::time::Duration;

use ritmo_client::Client;
use ritmo_proto::{
    CancelRequest, EventType, JobState, ReadRequest, Selection, WatchRequest,
    watch_request::Subject,
};
use ritmo_testkit::{PATIENCE, RedisSet, Topology};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    time::timeout,
};

use crate::{
    harness::{ACCOUNT, Api, Fleet, Receiver, eventually, message, messages},
    stored_accounts::{add, seal_with},
};

async fn cancel(api: &Api, ids: &[String]) -> Result<(), tonic::Status> {
    let jobs = Some(Selection { job_ids: ids.to_vec(), filter: None });
    api.outbox().cancel(CancelRequest { jobs }).await.map(drop)
}

fn job_ids(events: &[Value]) -> Vec<String> {
    let mut ids =
        Vec::from_iter(events.iter().map(|it| it["data"]["job_id"].as_str().unwrap().to_owned()));
    ids.sort();
    ids.dedup();
    ids
}

#[tokio::test]
async fn followers_get_each_event_once_and_in_order_while_coordinators_die() {
    let mut fleet = Fleet::new();
    let mut coordinators = [fleet.coordinator().await, fleet.coordinator().await];
    let client = Client::new(coordinators.iter().map(|it| it.url())).unwrap();
    let mut followers = [(); 4].map(|()| client.follow(ACCOUNT, "now"));
    for follower in &mut followers {
        follower.open().await.unwrap();
    }
    for round in 0..4 {
        coordinators[round % 2].restart().await;
        let api = coordinators[round % 2].api();
        let ids = api.enqueue(messages(0..300)).await;
        cancel(&api, &ids).await.unwrap();
        for follower in &mut followers {
            for id in &ids {
                let event = timeout(PATIENCE, follower.next()).await.unwrap().unwrap();
                assert_eq!((event.r#type(), &event.job.unwrap().id), (EventType::JobCancelled, id));
            }
        }
    }
}

#[tokio::test]
async fn an_event_is_not_given_out_while_a_failover_could_take_it_back() {
    let mut fleet = Fleet::on(RedisSet::start(Topology::OneAddress));
    let coordinator = fleet.coordinator().await;
    let api = coordinator.api();
    let ids = api.enqueue(messages(0..1)).await;
    let mut follower = Client::new([coordinator.url()]).unwrap().follow(ACCOUNT, "");
    follower.open().await.unwrap();

    let primary = fleet.redis.primaries()[0].address();
    let replicas = Vec::from_iter(fleet.redis.nodes.iter().filter(|it| it.address() != primary));
    replicas.iter().for_each(|replica| replica.freeze());
    let cancelling = tokio::spawn({
        let (api, ids) = (api.clone(), ids.clone());
        async move { cancel(&api, &ids).await }
    });
    api.await_state(&ids[0], JobState::Cancelled).await;
    let (mut events, request) =
        (api.events(), ReadRequest { account: ACCOUNT.into(), ..Default::default() });
    let wait = Duration::from_millis(500);
    let early = tokio::join!(timeout(wait, events.read(request)), timeout(wait, follower.next()));
    assert!(!matches!(early, (Ok(Ok(_)), _) | (_, Ok(Ok(_)))), "{early:?}");

    replicas.iter().for_each(|replica| replica.thaw());
    assert_eq!(timeout(PATIENCE, follower.next()).await.unwrap().unwrap().job_id, ids[0]);
    cancelling.abort();
}

#[tokio::test]
async fn watchers_share_their_reads_and_make_none_while_nothing_happens() {
    let mut fleet = Fleet::new();
    let coordinator = fleet.coordinator().await;
    let api = coordinator.api();
    let ids = api.enqueue(messages(0..1)).await;
    let watch = async |_| {
        let request = WatchRequest { subject: Some(Subject::JobId(ids[0].clone())) };
        let mut updates = api.outbox().watch(request).await.unwrap().into_inner();
        updates.message().await.unwrap().unwrap();
        updates
    };
    let watchers = futures_util::future::join_all((0..200).map(watch)).await;
    let reads = async || coordinator.metric("ritmo_redis_seconds_count", "script=\"read\"").await;

    let before = reads().await;
    tokio::time::sleep(Duration::from_millis(600)).await;
    assert_eq!(reads().await, before);
    cancel(&api, &ids).await.unwrap();
    for mut updates in watchers {
        assert!(!updates.message().await.unwrap().unwrap().update.unwrap().is_open());
    }
    // The cancel reads the job too.
    assert_eq!(reads().await, before + 2.0);
}

#[tokio::test]
async fn a_purge_ends_the_streams_of_its_account_and_they_bring_no_key_back() {
    let mut fleet = Fleet::new();
    seal_with(&mut fleet, "a");
    let (coordinator, worker) = fleet.pair().await;
    let (api, client) = (coordinator.api(), Client::new([coordinator.url()]).unwrap());
    add(&fleet, "clinic", "clinic-token").await;
    worker.stop().await;
    Receiver::start().await.subscribe(&api, "clinic").await;
    let ids = api.try_enqueue("clinic", "", messages(0..1)).await.unwrap();
    let (mut follower, mut watch) = (client.follow("clinic", ""), client.watch_job(&ids[0]));
    follower.open().await.unwrap();
    watch.next().await.unwrap();

    fleet.run(&["accounts", "remove", "clinic", "--purge"]).await.success();
    let ends = async { (follower.next().await.unwrap_err(), watch.next().await.unwrap_err()) };
    let (followed, watched) = timeout(PATIENCE, ends).await.unwrap();
    assert_eq!([followed.code(), watched.code()], [tonic::Code::NotFound; 2]);
    let left: Vec<String> = fleet.redis.primaries()[0].query(&["KEYS", "*clinic*"]).unwrap();
    assert_eq!(left, [""; 0]);
}

#[tokio::test]
async fn a_dead_receiver_delays_no_message_shows_in_status_and_misses_nothing() {
    let mut fleet = Fleet::new();
    let (coordinator, _worker) = fleet.pair().await;
    let (api, receiver) = (coordinator.api(), Receiver::start().await);
    receiver.subscribe(&api, ACCOUNT).await;
    receiver.answer(Some(500));

    let ids = api.enqueue(messages(0..40)).await;
    fleet.expect_once_each(40).await;
    let problem = "its webhook is failing (HTTP 500); events that wait: 40";
    api.await_status(ACCOUNT, "names its webhook", |status| status.problems == [problem]).await;
    assert!(fleet.run(&["status"]).await.success().contains(problem));
    assert!(coordinator.metric("ritmo_webhook_posts_total", "failed").await >= 1.0);

    receiver.answer(Some(200));
    eventually("every event is posted", async || job_ids(&receiver.taken()) == ids).await;
    api.await_status(ACCOUNT, "is well", |status| status.problems.is_empty()).await;
    let event = receiver.taken().remove(0);
    assert_eq!(
        (&event["type"], &event["data"]["job"]["state"]),
        (&json!("job.sent"), &json!("sent"))
    );

    receiver.answer(None);
    api.enqueue(messages(40..80)).await;
    fleet.expect_once_each(80).await;
    assert!(!coordinator.log().contains(Receiver::SECRET));
}

#[tokio::test]
async fn receivers_that_hang_in_every_shared_place_hold_up_no_other_accounts_webhook() {
    let mut fleet = Fleet::new();
    let accounts = Vec::from_iter((0..40).map(|n| format!("hung{n}")));
    accounts.iter().for_each(|account| _ = fleet.account(account, account));
    let coordinator = fleet.coordinator().await;
    let (api, hung, sound) = (coordinator.api(), Receiver::start().await, Receiver::start().await);
    hung.answer(None);
    let end_jobs = async |account: &str, receiver: &Receiver| {
        receiver.subscribe(&api, account).await;
        let ids = api.try_enqueue(account, "", messages(0..20)).await.unwrap();
        cancel(&api, &ids).await.unwrap();
        ids
    };
    futures_util::future::join_all(accounts.iter().map(|it| end_jobs(it, &hung))).await;
    eventually("the places are full", async || hung.posts() >= 512 + accounts.len()).await;

    let ids = end_jobs(ACCOUNT, &sound).await;
    let posts = async |label| coordinator.metric("ritmo_webhook_posts_total", label).await;
    eventually("its events are posted", async || posts(r#""shop",outcome="taken""#).await == 20.0)
        .await;
    assert_eq!(job_ids(&sound.taken()), ids);
    assert_eq!(posts("failed").await, 0.0, "it waited for a hung post to end");
}

#[tokio::test]
async fn a_webhook_can_replay_and_its_old_secret_goes_on_signing() {
    let mut fleet = Fleet::new();
    let coordinator = fleet.coordinator().await;
    let (api, receiver) = (coordinator.api(), Receiver::start().await);
    let ids = api.enqueue(messages(0..3)).await;
    cancel(&api, &ids).await.unwrap();
    let listed = fleet.run(&["events", "--account", ACCOUNT, "--json"]).await.json();
    receiver.subscribe(&api, ACCOUNT).await;

    fleet.env("NEW", format!("whsec_{}", "A".repeat(32)));
    let (url, after) = (receiver.url(), listed["events"][0]["cursor"].as_str().unwrap());
    fleet
        .run(&["webhooks", "set", ACCOUNT, &url, "--secret-env", "NEW", "--after", after])
        .await
        .success();
    let show = async || fleet.run(&["webhooks", "show", ACCOUNT, "--json"]).await;
    eventually("the events are posted", async || show().await.json()["pending"] == 0).await;
    let mut taken = receiver.taken();
    taken.sort_by_key(|event| event["data"]["job_id"].to_string());
    assert_eq!(taken, listed["events"].as_array().unwrap()[1..]);

    fleet.run(&["webhooks", "remove", ACCOUNT]).await.success();
    assert!(show().await.failure().contains("has no webhook"));
}

#[tokio::test]
async fn http_gives_events_as_pages_and_as_a_stream_that_resumes() {
    let mut fleet = Fleet::new();
    let (coordinator, _worker) = fleet.pair().await;
    let (api, proxy) = (coordinator.api(), fleet.proxy().await);
    let http = proxy.http_api();
    let first = api.enqueue_one(message(0, "first")).await;
    api.settled(&first).await;
    let (_, page) = http.get("/v1/events?account=shop").await;
    assert_eq!(
        (job_ids(page["events"].as_array().unwrap()), &page["more"]),
        (vec![first], &json!(false))
    );
    assert_eq!(
        http.get("/v1/events?account=shop&after=junk").await.1["errors"][0]["field"],
        "after"
    );

    let (address, cursor) =
        (http.url.trim_start_matches("http://"), page["cursor"].as_str().unwrap());
    let mut socket = TcpStream::connect(address).await.unwrap();
    let head = format!("Host: {address}\r\nAccept: text/event-stream\r\nLast-Event-ID: {cursor}");
    let request = format!("GET /v1/events?account=shop HTTP/1.1\r\n{head}\r\n\r\n");
    socket.write_all(request.as_bytes()).await.unwrap();
    let second = api.enqueue_one(message(0, "second")).await;
    let mut lines = BufReader::new(socket).lines();
    let streamed = loop {
        let line = timeout(PATIENCE, lines.next_line()).await.unwrap().unwrap().unwrap();
        if let Some(data) = line.strip_prefix("data: ") {
            break serde_json::from_str::<Value>(data).unwrap();
        }
    };
    assert_eq!(streamed["data"]["job_id"], second);
    assert_eq!(
        http.get(&format!("/v1/events?account=shop&after={cursor}")).await.1["events"],
        json!([streamed])
    );

    let (receiver, path) = (Receiver::start().await, "/v1/accounts/shop/webhook");
    let (_, set) = http.call("PUT", path, json!({ "url": receiver.url() })).await;
    assert!(set["secret"].as_str().unwrap().starts_with("whsec_"));
    assert_eq!(http.get(path).await.1.get("secret"), None);
    assert_eq!(http.call("DELETE", path, "").await, (200, json!({ "removed": true })));
}
