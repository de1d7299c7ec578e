//! Finding jobs by time, key and message id, in either order.

use super::*;

type Fits = fn(&u32) -> bool;

impl Shop {
    /// What a sieve of many outboxes says of this one, in seconds of the test clock.
    pub(super) async fn sifted(&self, pick: Pick<'_>) -> Option<u64> {
        let (store, names) = (&self.outbox.store, ["shop", "a", "b", "c", "d"]);
        let newest = store.sieve(&names.map(|name| store.outbox(name)), Sought::Jobs(pick)).await;
        newest[0].map(|millis| (millis - test_clock::START as u64) / 1000)
    }

    async fn texts(&self, pick: Pick<'_>, newest_first: bool) -> Vec<u32> {
        let (mut texts, mut next) = (Vec::new(), None);
        loop {
            let page = match newest_first {
                true => self.outbox.list_newest(pick, next, 7).await,
                false => self.outbox.list(pick, next.unwrap_or(0)).await,
            };
            let jobs;
            (jobs, next) = page.unwrap();
            texts.extend(
                jobs.into_iter().map(|it| it.message.unwrap().text.parse::<u32>().unwrap()),
            );
            if next.is_none() {
                return texts;
            }
        }
    }
}

/// From 20 bytes up, since long ids are indexed by their digests.
fn message_id(n: u32) -> String {
    "A".repeat(20 + n as usize)
}

#[tokio::test]
async fn any_filter_finds_just_its_jobs_in_either_order() {
    let mut shop = Shop::new();
    // Job n is queued in second n / 2, to person n % 3, and the first 40 are sent.
    for n in 0..120_u32 {
        let batch = if n % 2 == 0 { "even" } else { "" };
        shop.enqueue(batch, &[message(&(n % 3).to_string(), &n.to_string())]).await;
        if n < 40 {
            let job = shop.claim().await.unwrap();
            shop.store(vec![ending(&job, Outcome::Sent, &message_id(n))]).await;
        }
        wait(f64::from(n % 2));
    }
    let (all, short, long) = (Pick::default(), message_id(7), message_id(30));
    let between = |since, until| Pick { since: second(since), until: second(until), ..all };
    let cases: [(Pick, Fits); 12] = [
        (all, |_| true),
        (between(10, 50), |n| (20..100).contains(n)),
        (between(70, 80), |_| false),
        (Pick { since: second(59), ..all }, |n| *n >= 118),
        (Pick { until: second(1), ..all }, |n| *n < 2),
        (Pick { states: &[JobState::Sent], batch: "even", ..between(5, 50) }, |n| {
            (10..40).contains(n) && n % 2 == 0
        }),
        (Pick { to: "1", ..between(10, 50) }, |n| (20..100).contains(n) && n % 3 == 1),
        (Pick { key: "77", ..all }, |n| *n == 77),
        (Pick { key: "77", to: "1", ..all }, |_| false),
        (Pick { message_id: &short, ..all }, |n| *n == 7),
        (Pick { message_id: &long, ..all }, |n| *n == 30),
        (Pick { message_id: &short, key: "8", ..all }, |_| false),
    ];
    for (pick, fits) in cases {
        assert_eq!(
            shop.texts(pick, false).await,
            Vec::from_iter((0..120).filter(fits)),
            "{pick:?}"
        );
        assert_eq!(
            shop.texts(pick, true).await,
            Vec::from_iter((0..120).rev().filter(fits)),
            "{pick:?}"
        );
    }
}

#[tokio::test]
async fn a_sieve_gives_the_time_of_the_newest_match_even_once_the_last_job_has_gone() {
    let (mut shop, all) = (Shop::new(), Pick::default());
    assert_eq!(shop.sifted(all).await, None);
    for (to, outcome) in [("1", Outcome::Rejected), ("2", Outcome::Sent)] {
        wait(10.0);
        shop.enqueue("", &[message(to, to)]).await;
        shop.send(outcome).await;
    }
    for (pick, expected) in [
        (all, Some(20)),
        (Pick { states: &[JobState::Failed], ..all }, Some(10)),
        (Pick { states: &[JobState::Unknown], ..all }, None),
        (Pick { to: "1", ..all }, Some(10)),
        (Pick { to: "3", ..all }, None),
        (Pick { key: "2", ..all }, Some(20)),
        (Pick { batch: "other", ..all }, None),
    ] {
        assert_eq!(shop.sifted(pick).await, expected, "{pick:?}");
    }
    wait(2.0 * RETENTION.as_secs_f64());
    shop.look().await;
    assert_eq!(shop.sifted(all).await, Some(10));
}
