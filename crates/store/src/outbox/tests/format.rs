//! What a released Ritmo stored must open in every later one.
//!
//! `format-1.rdb` was saved by Redis 7.0 and is never made anew. It holds the account `shop`, paused and
//! capped at 2/1s, with a job in each state whose text and key are that state's name, and a queued one
//! whose `not_before` is an hour after the test clock's start.
//!
//! `format-1-lines.rdb` holds 150 queued jobs to three people in turn, whose texts count from 0. The first
//! was cancelled and retried, and so stands last in its line.
//!
//! `format-1-spellings.rdb` holds six queued jobs, whose texts count from 0: four to one Brazilian mobile, without
//! and with its ninth digit in turn, one to `+44 0161 496 0000`, and one to a number that is too short.

use super::*;

#[tokio::test]
async fn format_1_opens_whole_and_goes_on_working() {
    let redis = Redis::with(&[]);
    redis.load(include_bytes!("format-1.rdb"));
    test_clock::store(&redis).upgrade().await.unwrap();
    let mut shop = Shop::on(redis);

    assert!(shop.sifted(Pick::default()).await.is_some(), "a search would pass it by");
    let (jobs, _) =
        shop.outbox.list(Pick { batch: "fixture", ..Pick::default() }, 0).await.unwrap();
    let text = |job: &Job| job.message.clone().unwrap().text;
    let states = ["sent", "failed", "unknown", "sending", "cancelled", "expired", "queued"];
    assert_eq!(Vec::from_iter(jobs.iter().map(text)), [&states[..], &["later"]].concat());
    assert_eq!(
        Vec::from_iter(jobs.iter().map(|job| job.state().word())),
        [&states[..], &["queued"]].concat()
    );
    assert_eq!(
        (jobs[1].attempts[0].outcome(), jobs[1].attempts[0].worker.as_str()),
        (Outcome::Rejected, "worker")
    );
    assert_eq!(shop.enqueue("", &[message("1", "sent")]).await, [jobs[0].id.clone()]);

    wait(3600.0);
    shop.look().await;
    let unsent = Pick { states: &[JobState::Failed, JobState::Unknown], ..Pick::default() };
    shop.edit(Edit::Retry { by: "ops", request_id: "1", expires: None }, unsent, &[]).await;
    assert_eq!(shop.drain().await, ["failed", "unknown", "sending", "queued", "later"]);
}

#[tokio::test]
async fn an_upgrade_that_is_killed_after_any_call_keeps_every_job_and_each_persons_order() {
    for calls in 1..=3 {
        let redis = Redis::with(&[]);
        redis.load(include_bytes!("format-1-lines.rdb"));
        test_clock::store(&redis).upgrade().await.unwrap();
        let killed = test_clock::store(&redis);
        for _ in 0..calls {
            assert_eq!(killed.outbox("shop").upgrade_some().await, Ok(false));
        }
        let old_record = redis.query::<String>(&["GET", "ritmo:v1:outbox:{shop}"]);
        assert!(old_record.is_err(), "a script of format 1 could still write");

        let mut shop = Shop::on(redis);
        let sent = Vec::from_iter(shop.drain().await.iter().map(|it| it.parse::<u32>().unwrap()));
        for (person, order) in
            [(0, (3..150).chain([0])), (1, (1..148).chain([148])), (2, (2..149).chain([149]))]
        {
            let own = |n: &u32| n % 3 == person;
            assert!(sent.iter().copied().filter(own).eq(order.filter(own)), "{sent:?}");
        }
        let left = shop.redis.query::<Vec<String>>(&["KEYS", "ritmo:v1:outbox:{shop}:*"]);
        assert_eq!(left.unwrap(), [""; 0]);
    }
}

#[tokio::test]
async fn a_purge_leaves_no_key_of_either_format() {
    let redis = Redis::with(&[]);
    redis.load(include_bytes!("format-1.rdb"));
    test_clock::store(&redis).upgrade().await.unwrap();
    let outbox = test_clock::store(&redis).outbox("shop");
    outbox.counts("").await.unwrap();
    assert!(redis.query::<bool>(&["EXISTS", "ritmo:v1:outbox:{shop}"]).unwrap());
    outbox.purge().await.unwrap();
    assert_eq!(redis.query::<Vec<String>>(&["KEYS", "*outbox*"]).unwrap(), [""; 0]);
}

#[tokio::test]
async fn one_persons_two_numbers_in_format_1_become_one_line_and_are_still_found() {
    let redis = Redis::with(&[]);
    redis.load(include_bytes!("format-1-spellings.rdb"));
    test_clock::store(&redis).upgrade().await.unwrap();
    let mut shop = Shop::on(redis);
    shop.enqueue("", &[message("553188880001", "new")]).await;

    for (to, jobs) in
        [("553188880001", 5), ("5531988880001", 5), ("441614960000", 1), ("id:55999990001", 1)]
    {
        let (found, _) = shop.outbox.list(Pick { to, ..Pick::default() }, 0).await.unwrap();
        assert_eq!(found.len(), jobs, "{to}");
    }
    let heads = shop.claim_as(up_to(9)).await;
    assert_eq!(Vec::from_iter(heads.iter().map(text)), ["0", "4", "5"]);
    shop.settle(&heads[0], Outcome::Sent).await;
    assert_eq!(shop.drain().await, ["1", "2", "3", "new"]);
}

#[tokio::test]
async fn a_newer_format_is_refused_untouched() {
    let redis = Redis::with(&[]);
    redis.query::<()>(&["SET", "ritmo:format", "3"]).unwrap();
    let shop = Shop::on(redis);
    assert_eq!(shop.outbox.counts("").await, Err(StoreError::NewerFormat("3".into())));
    assert_eq!(shop.redis.query::<Vec<String>>(&["KEYS", "*"]).unwrap(), ["ritmo:format"]);
}
