//! Jobs that are throttled again and again.

use Outcome::*;

use super::{provider::*, *};

#[tokio::test]
async fn a_job_that_is_throttled_in_new_words_each_time_lets_the_others_go() {
    let mut shop = Shop::new();
    shop.enqueue("", &numbered(0..2)).await;
    for code in ["a", "b", "c", "d", "e"].map(String::from) {
        let claimed = shop.claim().await.unwrap();
        shop.store(vec![Settlement { code, ..answered(&claimed, Throttled, 429) }]).await;
    }
    assert_eq!(text(&shop.claim().await.unwrap()), "1");
}

#[tokio::test]
async fn a_job_that_is_throttled_for_half_an_hour_while_others_pass_fails() {
    let mut shop = Shop::new();
    let ids = shop.enqueue("", &numbered(0..1)).await;
    for minute in 1..50 {
        shop.enqueue("", &numbered(minute..minute + 1)).await;
        shop.run(2, 400, |_, text| if text == 0 { Throttled } else { Sent }).await;
        wait(58.0);
        assert!(minute > 30 || shop.state(&ids[0]).await == JobState::Queued, "{minute}");
    }
    assert_eq!(shop.totals().await, (0, 49, 1));
}

#[tokio::test]
async fn once_others_have_passed_a_throttled_job_it_waits_alone_and_ever_longer() {
    let mut shop = Shop::new();
    shop.enqueue("", &numbered(0..10)).await;
    let tries = shop.run(130, 429, |_, text| if text == 0 { Throttled } else { Sent }).await;
    let (before, after) = tries.split_at(12);
    assert_eq!(sent(before), Vec::from_iter(1..10));
    assert!(before.iter().all(|it| !it.throttled_alone), "{before:?}");
    assert!(after.iter().all(|it| it.throttled_alone), "{after:?}");
    let waits = Vec::from_iter(after.windows(2).map(|it| (it[1].second - it[0].second).round()));
    assert_eq!(waits, [2.0, 4.0, 8.0, 16.0, 32.0, 32.0]);
}

#[tokio::test]
async fn with_no_success_or_with_a_crowd_a_throttle_is_the_budgets() {
    let mut shop = Shop::new();
    shop.enqueue("", &numbered(0..20)).await;
    let tries = shop.run(20, 429, |_, _| Throttled).await;
    assert!(tries.iter().all(|it| !it.throttled_alone));
    let urgent = Message { priority: Priority::Urgent.into(), ..message("20", "20") };
    shop.enqueue("", &[urgent]).await;
    let tries = shop.run(20, 429, |_, text| if text == 20 { Sent } else { Throttled }).await;
    assert_eq!(tries.iter().filter(|it| it.throttled_alone).count(), 5);
}

#[tokio::test]
async fn a_limit_that_lets_one_job_through_in_minutes_fails_none() {
    let mut shop = Shop::new();
    shop.enqueue("", &numbered(0..14)).await;
    for _ in 0..14 {
        let tries = shop.run(6, 429, |now, _| if now > 5.5 { Sent } else { Throttled }).await;
        assert!(tries.iter().all(|it| !it.throttled_alone), "{tries:?}");
        wait(1200.0);
    }
    assert_eq!(shop.totals().await, (0, 14, 0));
}

#[tokio::test]
async fn strikes_for_throttles_do_not_count_against_a_job_in_a_spell_or_a_halt() {
    for (outcome, status) in [(Refused, 400), (BadAccount, 402)] {
        let mut shop = Shop::new();
        for n in 0..4 {
            shop.enqueue("", &numbered(2 * n..2 * n + 2)).await;
            shop.run(10, 429, |_, text| if text == 0 { Throttled } else { Sent }).await;
        }
        wait(60.0);
        let tries = shop.run(10, status, |now, _| if now < 1.0 { outcome } else { Sent }).await;
        assert_eq!((tries[0].outcome, shop.totals().await), (outcome, (0, 8, 0)));
    }
}
