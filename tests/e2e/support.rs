//! What support staff do: find a job, and say what became of an unknown one.

use ritmo_proto::{JobState, ListRequest, Message};
use serde_json::{Value, json};

use crate::harness::{ACCOUNT, Fleet, message, messages};

fn ids(page: &Value) -> Vec<&str> {
    page["jobs"].as_array().unwrap().iter().map(|job| job["id"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn pages_of_all_accounts_hold_each_job_once_and_newest_first() {
    let mut fleet = Fleet::new();
    fleet.account("clinic", "clinic-token").account("idle", "idle-token");
    let coordinator = fleet.coordinator().await;
    let api = coordinator.api();
    let mut expected = Vec::new();
    for count in [3, 1, 60, 7] {
        let enqueue = |account| api.try_enqueue(account, "", messages(0..count));
        let (shop, clinic) = tokio::join!(enqueue(ACCOUNT), enqueue("clinic"));
        for id in [shop.unwrap(), clinic.unwrap()].concat() {
            let job = api.job(&id).await;
            let queued = job.created_at.map(|time| (time.seconds, time.nanos));
            expected.push((queued, std::cmp::Reverse(job.account), id));
        }
    }
    expected.sort();
    let expected = Vec::from_iter(expected.into_iter().rev().map(|(.., id)| id));

    for page_size in [2, 7, 1000] {
        let mut request = ListRequest { page_size, newest_first: true, ..Default::default() };
        let mut listed = Vec::new();
        while listed.is_empty() || !request.page_token.is_empty() {
            let page = api.outbox().list(request.clone()).await.unwrap().into_inner();
            listed.extend(page.jobs.into_iter().map(|job| job.id));
            request.page_token = page.next_page_token;
        }
        assert_eq!(listed, expected, "pages of {page_size}");
    }
}

#[tokio::test]
async fn a_job_is_found_by_what_a_customer_can_tell() {
    let mut fleet = Fleet::new();
    let (coordinator, _worker) = fleet.pair().await;
    let (api, proxy) = (coordinator.api(), fleet.proxy().await);
    let wanted =
        Message { key: "order-7".into(), to: "5521987654321".into(), ..message(0, "paid") };
    let all = api.enqueue(vec![message(1, "older"), wanted, message(2, "newer")]).await;
    let attempt = api.settled(&all[1]).await.attempts.pop().unwrap();
    let (only, newest_first) = (vec![&*all[1]], vec![&*all[2], &all[1], &all[0]]);

    for (filter, expected) in [
        (vec![("key", "order-7")], &only),
        (vec![("message_id", &attempt.message_id)], &only),
        (vec![("to", "21-98765-4321"), ("country", "BR")], &only),
        (vec![("since", "2d")], &newest_first),
        (vec![("until", "2d")], &Vec::new()),
    ] {
        let options =
            filter.iter().map(|(name, value)| format!("--{}={value}", name.replace('_', "-")));
        let options = Vec::from_iter(options);
        let args = ["jobs", "list", "--json"].into_iter().chain(options.iter().map(String::as_str));
        assert_eq!(&ids(&fleet.run(&Vec::from_iter(args)).await.json()), expected, "{options:?}");
        let query =
            Vec::from_iter(filter.iter().map(|(name, value)| format!("{name}={value}"))).join("&");
        assert_eq!(
            &ids(&proxy.http_api().get(&format!("/v1/jobs?{query}")).await.1),
            expected,
            "{query}"
        );
    }
}

#[tokio::test]
async fn a_person_resolves_an_unknown_job_and_nothing_is_sent() {
    let mut fleet = Fleet::new();
    let (coordinator, _worker) = fleet.pair().await;
    let (api, proxy) = (coordinator.api(), fleet.proxy().await);
    let ids = api.enqueue(vec![message(0, "one #504"), message(1, "two #504")]).await;
    assert_eq!(api.drained(ACCOUNT).await.unknown, 2);
    let arrivals = fleet.sandbox.score().arrivals;

    fleet.run(&["jobs", "resolve", &ids[0]]).await.failure();
    fleet.run(&["jobs", "resolve", &ids[0], "--sent", "--by", "ops"]).await.success();
    let job = api.job(&ids[0]).await;
    assert_eq!((job.state(), &*job.resolved_by), (JobState::Sent, "ops"));
    let again = fleet.run(&["jobs", "resolve", &ids[0], "--not-sent"]).await.failure();
    assert!(again.contains("left unchanged"), "{again}");

    let (http, path) = (proxy.http_api(), format!("/v1/jobs/{}/resolve", ids[1]));
    assert_eq!(http.post(&path, json!({ "sent": false })).await, (200, json!({ "changed": 1 })));
    assert_eq!(http.post(&path, json!({ "sent": false })).await, (200, json!({ "changed": 0 })));
    assert_eq!(http.post(&path, json!({ "sent": true })).await.0, 409);
    assert_eq!(api.job(&ids[1]).await.state(), JobState::Failed);
    assert_eq!(fleet.sandbox.score().arrivals, arrivals);
}
