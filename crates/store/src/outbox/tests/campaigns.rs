//! A batch's pause and hours, opt-outs, and what a batch keeps beside its jobs.

use ritmo_core::hours::Hours;
use ritmo_proto::SheetPart;

use super::*;
use crate::outbox::batches::REMEMBERED_FOR;

const HOUR: f64 = 3600.0;

fn now() -> jiff::Timestamp {
    jiff::Timestamp::from_millisecond(test_clock::START as i64 + test_clock::now() as i64).unwrap()
}

fn go_to(time: &str) {
    let time: jiff::Timestamp = time.parse().unwrap();
    wait(now().duration_until(time).as_secs_f64());
}

impl Shop {
    async fn pause(&self, batch: &str, paused: bool) {
        assert!(self.outbox.pause_batch(batch, paused).await.unwrap());
    }

    async fn set_hours(&self, batch: &str, range: &str) {
        let hours = Hours::new(range, "America/New_York").ok();
        self.outbox.set_hours(batch, hours.as_ref(), now()).await.unwrap();
    }

    /// As a dispatcher does: it steps again for as long as there is upkeep to do, or an offer.
    async fn settle_down(&mut self) -> Vec<String> {
        let mut texts = Vec::new();
        loop {
            let seen = self.look().await;
            if seen.offers[0].rank.is_none() && !seen.next_upkeep.0.is_zero() {
                return texts;
            }
            texts.extend(self.drain().await);
        }
    }
}

#[tokio::test]
async fn a_paused_batch_holds_back_nothing_else_not_even_for_the_same_person() {
    let mut shop = Shop::new();
    shop.enqueue("a", &[bulk("ana", "a1"), bulk("ana", "a2"), bulk("bia", "a3")]).await;
    shop.enqueue("b", &[bulk("ana", "b1"), bulk("ana", "b2")]).await;
    shop.pause("a", true).await;
    shop.enqueue("a", &[bulk("ana", "a4"), message("caio", "a5")]).await;
    shop.enqueue("", &[bulk("bia", "c1")]).await;

    let mut sent = shop.settle_down().await;
    sent.retain(|text| text != "c1");
    assert_eq!(sent, ["b1", "b2"]);
    assert_eq!(shop.outbox.counts("").await.unwrap().queued, 5);
    let waiting = shop.outbox.tally(SECOND, &[]).await.unwrap().waiting;
    assert_eq!((waiting.len(), &*waiting[0].batch, waiting[0].queued), (1, "a", 5));

    shop.pause("a", false).await;
    assert_eq!(shop.settle_down().await, ["a5", "a1", "a2", "a3", "a4"]);
    assert!(!shop.outbox.pause_batch("typo", true).await.unwrap());
}

#[tokio::test]
async fn a_claim_that_comes_back_to_a_paused_batch_makes_way() {
    let mut shop = Shop::new();
    shop.enqueue("a", &[bulk("ana", "a1")]).await;
    shop.enqueue("b", &[bulk("ana", "b1")]).await;
    let claimed = shop.claim().await.unwrap();
    shop.pause("a", true).await;
    assert!(shop.settle_down().await.is_empty());
    shop.store(vec![Settlement::recalled(claimed, "token")]).await;
    assert_eq!(shop.settle_down().await, ["b1"]);
}

#[tokio::test]
async fn under_random_pauses_each_batch_keeps_its_order_and_only_paused_jobs_wait() {
    let (mut shop, mut random) = (Shop::new(), fastrand::Rng::with_seed(16));
    let (mut paused, mut queued) = ([false; 3], Vec::<(usize, u8, String, String)>::new());
    for step in 0..400 {
        let (batch, person) = (random.usize(..3), random.u8(..3));
        match random.u8(..10) {
            0..=4 => {
                let ids = shop
                    .enqueue(&batch.to_string(), &[bulk(&person.to_string(), &step.to_string())])
                    .await;
                queued.push((batch, person, step.to_string(), ids[0].clone()));
            }
            5 | 6 if shop.outbox.pause_batch(&batch.to_string(), !paused[batch]).await.unwrap() => {
                paused[batch] ^= true;
            }
            7 if !queued.is_empty() => {
                let (.., id) = queued.remove(random.usize(..queued.len()));
                assert_eq!(shop.edit(Edit::Cancel, Pick::default(), &[id]).await, 1);
            }
            8 => {
                for text in shop.settle_down().await {
                    let place = queued.iter().position(|job| job.2 == text).unwrap();
                    let (batch, person, ..) = queued.remove(place);
                    let is_earlier = |job: &(_, _, _, _)| (job.0, job.1) == (batch, person);
                    assert!(!paused[batch] && !queued[..place].iter().any(is_earlier), "{step}");
                }
                assert!(queued.iter().all(|job| paused[job.0]), "{step}");
            }
            _ => drop(shop.look().await),
        }
    }
}

#[tokio::test]
async fn hours_open_and_close_by_the_local_clock_across_daylight_saving() {
    let mut shop = Shop::new();
    shop.set_hours("a", "08:00-20:00").await;
    for (closed, opens) in [
        ("2031-03-08T20:00-05:00", "2031-03-09T08:00-04:00"),
        ("2031-11-01T20:00-04:00", "2031-11-02T08:00-05:00"),
    ] {
        shop.enqueue("a", &[message("ana", closed), message("bia", opens)]).await;
        go_to(closed);
        wait(-2.0);
        let last = shop.claim().await.unwrap();
        assert_eq!(last.expires_in, Some(Millis(2 * SECOND)));
        shop.settle(&last, Outcome::Sent).await;
        wait(2.0);
        assert!(shop.settle_down().await.is_empty());
        go_to(opens);
        wait(-0.5);
        assert_eq!(shop.look().await.next_upkeep, Millis(SECOND / 2));
        wait(0.5);
        assert_eq!(shop.drain().await, [opens]);
    }
}

#[tokio::test]
async fn an_accounts_hours_bind_only_the_bulk_jobs_of_batches_with_none_of_their_own() {
    let mut shop = Shop::new();
    go_to("2031-01-10T03:00-05:00");
    shop.set_hours("", "08:00-20:00").await;
    shop.set_hours("night", "22:00-06:00").await;
    for batch in 0..150 {
        shop.enqueue(&format!("day{batch}"), &[bulk("ana", &format!("day{batch}"))]).await;
    }
    shop.enqueue("", &[bulk("bia", "unnamed"), message("bia", "normal")]).await;
    shop.enqueue("night", &[bulk("ana", "night")]).await;
    assert_eq!(shop.settle_down().await, ["normal", "night"]);

    shop.set_hours("", "").await;
    let mut sent = shop.settle_down().await;
    assert_eq!(sent.len(), 151);
    sent.retain(|text| text != "unnamed");
    assert!(sent.iter().enumerate().all(|(batch, text)| *text == format!("day{batch}")));
}

#[tokio::test]
async fn an_opt_out_stops_all_but_urgent_jobs_whenever_they_were_queued() {
    let mut shop = Shop::new();
    let urgent = Message { priority: Priority::Urgent.into(), ..message("ana", "code") };
    let ids = shop.enqueue("a", &[bulk("ana", "offer"), bulk("bia", "other")]).await;
    let ana = ["ana".to_owned()];
    assert_eq!(shop.outbox.opt_out(&ana, true).await.unwrap(), 1);
    assert_eq!(shop.outbox.opt_out(&ana, true).await.unwrap(), 0);
    shop.enqueue("", &[message("ana", "reminder"), urgent]).await;
    assert_eq!(shop.settle_down().await, ["code", "other"]);

    let retry = |request_id| Edit::Retry { by: "me", request_id, expires: None };
    assert_eq!(shop.edit(retry("1"), Pick::default(), &ids[..1]).await, 1);
    assert!(shop.settle_down().await.is_empty());
    let job = shop.job(&ids[0]).await;
    assert!(job.state() == JobState::Cancelled && job.opted_out);

    assert_eq!(shop.outbox.opt_outs(None, 0).await.unwrap().opt_outs[0].to, "ana");
    assert_eq!(shop.outbox.opt_out(&ana, false).await.unwrap(), 1);
    shop.edit(retry("2"), Pick::default(), &ids[..1]).await;
    assert_eq!(shop.settle_down().await, ["offer"]);
    assert!(!shop.job(&ids[0]).await.opted_out);
}

#[tokio::test]
async fn an_expired_job_is_retried_with_a_new_expiry_or_none() {
    let mut shop = Shop::new();
    let expiring = |to| Message { expires_at: second(10), ..bulk(to, to) };
    let ids = shop.enqueue("a", &[expiring("ana"), expiring("bia")]).await;
    wait(20.0);
    shop.look().await;
    let retry = |expires| Edit::Retry { by: "me", request_id: "1", expires };
    shop.edit(retry(second(30)), Pick::default(), &ids[..1]).await;
    shop.edit(retry(None), Pick::default(), &ids[1..]).await;
    assert_eq!(shop.job(&ids[0]).await.message.unwrap().expires_at, second(30));
    assert_eq!(shop.job(&ids[1]).await.message.unwrap().expires_at, None);
    wait(20.0);
    assert_eq!(shop.settle_down().await, ["bia"]);
}

#[tokio::test]
async fn sheets_and_hours_go_with_the_jobs_and_fingerprints_and_opt_outs_outlast_them() {
    let mut shop = Shop::new();
    let part = SheetPart { headings: vec!["Nome".into()], rows: Vec::new() };
    shop.outbox.save_sheet("a", "list", 0, &part).await.unwrap();
    shop.set_hours("a", "00:00-24:00").await;
    shop.outbox.opt_out(&["bia".into()], true).await.unwrap();
    let history = Some((&[u64::MAX, 7][..], RETENTION));
    let admit = Admit { batch: "a", max_backlog: 9, history, ..Admit::default() };
    shop.enqueue("a", &[bulk("ana", "there")]).await;
    shop.outbox.enqueue(&[bulk("ana", "new"), bulk("ana", "there")], admit).await.unwrap();
    wait(HOUR);
    assert_eq!(shop.settle_down().await.len(), 2);
    assert_eq!(shop.outbox.read_sheet("a", "list", 0).await.unwrap(), Some(part));

    for seconds in [RETENTION.as_secs_f64() + HOUR, HOUR] {
        wait(seconds);
        shop.settle_down().await;
    }
    let batch = shop.outbox.batch("a").await.unwrap();
    assert!(batch.sheets.is_empty() && batch.hours.is_none());
    assert_eq!(shop.outbox.read_sheet("a", "list", 0).await.unwrap(), None);
    assert_eq!(shop.outbox.opt_outs(Some("bia"), 0).await.unwrap().opt_outs.len(), 1);
    assert_eq!(shop.outbox.fingerprints(0, RETENTION).await.unwrap().0[0].values, [u64::MAX]);
    wait(REMEMBERED_FOR.as_secs_f64());
    assert!(shop.outbox.fingerprints(0, RETENTION).await.unwrap().0.is_empty());
}
