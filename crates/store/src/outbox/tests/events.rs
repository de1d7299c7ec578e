//! Events, their cursors, and turns at a webhook.

use ritmo_proto::Outcome::{BadAccount, BadRecipient, Refused, Sent, Throttled, Unknown};
use secrecy::ExposeSecret;

use super::*;

impl Shop {
    /// Each event's type, and its job's text or the start of its reason.
    pub(super) async fn story(&self) -> Vec<String> {
        let events = self.outbox.events(After::Start, 1000).await.unwrap().events.into_iter();
        let line = |(_, event): (_, ritmo_proto::Event)| {
            let text = event.job.clone().map(|job| job.message.unwrap().text);
            format!("{} {}", event.r#type().word(), text.unwrap_or_default()).trim().to_owned()
        };
        events.map(line).collect()
    }

    async fn send_all(&mut self, people: std::ops::Range<u32>) {
        self.enqueue("", &numbered(people)).await;
        let jobs = self.claim_as(up_to(100)).await;
        self.store(jobs.iter().map(|job| ending(job, Sent, "")).collect()).await;
    }
}

#[tokio::test]
async fn every_end_of_a_job_and_every_halt_is_one_event() {
    let mut shop = Shop::new();
    let late = Message { expires_at: second(5), ..message("9", "late") };
    let ids = shop.enqueue("", &[numbered(0..5), vec![late]].concat()).await;
    for outcome in [Throttled, Sent, BadRecipient, Unknown] {
        shop.send(outcome).await;
    }
    shop.edit(Edit::Cancel, Pick::default(), &ids[4..5]).await;
    shop.edit(Edit::Resolve { by: "ops", sent: true }, Pick::default(), &ids[2..3]).await;
    shop.send(BadAccount).await;
    wait(6.0);
    shop.look().await;
    for _ in 0..2 {
        shop.outbox.resume().await.unwrap();
    }
    let expected = "job_sent 0, job_failed 1, job_unknown 2, job_cancelled 4, job_sent 2, \
        account_halted, job_expired late, account_resumed";
    assert_eq!(shop.story().await.join(", "), expected);
    assert_eq!(shop.job(&ids[2]).await.resolved_by, "ops");
}

#[tokio::test]
async fn refusals_are_announced_as_a_halt_only_once_they_stop_every_job() {
    let mut shop = Shop::new();
    shop.enqueue("", &numbered(0..8)).await;
    for _ in 0..8 {
        assert_eq!(shop.story().await, [""; 0]);
        shop.send(Refused).await.unwrap();
    }
    wait(5.0);
    shop.send(Sent).await.unwrap();
    assert_eq!(shop.story().await, ["account_halted", "job_sent 0", "account_resumed"]);
}

#[tokio::test]
async fn pages_of_any_size_give_each_event_once_even_if_the_clock_steps_back() {
    let mut shop = Shop::new();
    for (people, seconds) in [(0..7, 10.0), (7..8, -5.0), (8..20, 0.0), (20..23, 9.0)] {
        shop.send_all(people).await;
        wait(seconds);
    }
    let all = shop.outbox.events(After::Start, 1000).await.unwrap().events;
    assert_eq!(all.len(), 23);
    for size in [1, 2, 7, 22, 23] {
        let (mut read, mut cursor, mut more) = (Vec::new(), String::new(), true);
        while more {
            let page = shop.outbox.events(shop.outbox.after(&cursor).unwrap(), size).await.unwrap();
            (cursor, more) = (shop.outbox.cursor(page.next), page.more);
            read.extend(page.events);
        }
        assert_eq!(read, all, "pages of {size}");
    }
    let another = shop.outbox.store.outbox("another");
    assert_eq!(another.after(&all[0].1.cursor).unwrap_err().field, "after");
}

#[tokio::test]
async fn events_go_with_the_retention_and_a_late_reader_is_told_how_many() {
    let mut shop = Shop::new();
    let start = shop.outbox.events(After::Now, 1).await.unwrap().next;
    shop.send_all(0..3).await;
    wait(60.0);
    shop.send_all(3..5).await;
    wait(RETENTION.as_secs_f64() - 30.0);
    shop.look().await;
    let page = shop.outbox.events(After::Position(start), 10).await.unwrap();
    assert_eq!(Vec::from_iter(page.events.iter().map(|(_, event)| event.missed)), [3, 0]);

    wait(60.0);
    shop.look().await;
    let keys = shop.redis.query::<Vec<String>>(&["KEYS", "ritmo:outbox:*"]).unwrap();
    assert_eq!(keys, ["ritmo:outbox:{shop}"]);
    shop.send_all(5..6).await;
    let next = shop.outbox.events(After::Position(page.next), 10).await.unwrap().events;
    assert_eq!(Vec::from_iter(next.iter().map(|(_, event)| event.missed)), [0]);
}

#[tokio::test]
async fn following_an_outbox_that_does_not_exist_leaves_no_key() {
    let shop = Shop::new();
    shop.outbox.follow(After::Start).await.unwrap();
    assert_eq!(shop.redis.query::<Vec<String>>(&["KEYS", "ritmo:outbox:*"]).unwrap(), [""; 0]);
}

#[tokio::test]
async fn one_coordinator_has_the_webhooks_turn_until_it_ends_or_lapses() {
    let mut shop = Shop::new();
    let (one, other) = (shop.outbox.clone(), test_clock::store(&shop.redis).outbox("shop"));
    let turn = async |outbox: &Outbox, taken, problem: Option<&str>| match outbox
        .webhook_turn(Posted { taken, problem: problem.map(Into::into) })
        .await
        .unwrap()
    {
        Turn::Given(_, progress) => format!("{} pending", progress.pending),
        Turn::Wait(wait) => format!("wait {}", wait.as_secs_f64().ceil()),
        Turn::Idle => "idle".into(),
    };
    shop.send_all(0..1).await;
    one.set_webhook("url", None, "secret", After::Start).await.unwrap();
    assert_eq!(turn(&one, None, None).await, "idle", "a new webhook starts now");
    shop.send_all(1..4).await;
    let events = one.events(After::Start, 9).await.unwrap().events;
    let up_to = |place: usize| Some(events[place].0);

    assert_eq!(turn(&one, None, None).await, "3 pending");
    assert_eq!(turn(&other, None, None).await, "wait 30");
    wait(30.0);
    assert_eq!(turn(&other, None, None).await, "3 pending");
    assert_eq!(turn(&one, up_to(3), None).await, "wait 30", "its turn has lapsed");
    assert_eq!(turn(&other, up_to(1), Some("HTTP 500")).await, "wait 1");
    wait(1.0);
    assert_eq!(turn(&one, None, None).await, "2 pending");
    assert_eq!(turn(&one, None, Some("HTTP 500")).await, "wait 2");
    let glances = one.store.glance(&[(one.clone(), &[])], SECOND, 60 * SECOND).await;
    assert!(glances[0].unwrap().has_failing_webhook, "`status` would sum it up among the idle");

    let (receiver, progress) = one.set_webhook("url", Some("new"), "", After::Start).await.unwrap();
    assert_eq!((receiver.old_secret.unwrap().expose_secret(), progress.pending), ("secret", 2));
    assert_eq!(turn(&one, None, None).await, "2 pending");
    assert_eq!(turn(&one, up_to(3), None).await, "idle");
    wait(86_400.0);
    assert!(one.webhook().await.unwrap().unwrap().0.old_secret.is_none());
}
