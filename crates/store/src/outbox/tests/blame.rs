//! Whose fault a refusal is when no rule says.

use Outcome::*;

use super::{provider::*, *};

#[tokio::test]
async fn a_run_of_refused_recipients_fails_alone_and_delays_no_good_row() {
    for (dead, good, status) in [(12, 5, 400), (2, 2, 403), (60, 1, 404), (30, 30, 422)] {
        let mut shop = Shop::new();
        shop.enqueue("", &numbered(0..dead + good)).await;
        let provider = |_, text| if text < dead { Refused } else { Sent };
        let tries = shop.run(2 * (dead + good) + 15, status, provider).await;
        let first = Vec::from_iter(tries.iter().take((dead + good) as usize).map(|it| it.text));
        assert_eq!(first, Vec::from_iter(0..dead + good));
        assert_eq!(shop.totals().await, (0, good.into(), dead.into()), "{dead}: {tries:?}");
        assert!(tries.len() as u32 <= 4 * dead + good, "{dead}: {}", tries.len());
    }
}

#[tokio::test]
async fn a_message_that_comes_while_suspects_are_tried_again_goes_before_them() {
    let mut shop = Shop::new();
    shop.enqueue("", &numbered(0..31)).await;
    let provider = |_, text| if text < 30 { Refused } else { Sent };
    shop.run(12, 400, provider).await;
    shop.enqueue("", &numbered(31..32)).await;
    let tries = shop.run(1, 400, provider).await;
    assert!(tries[0].text == 31 && tries[1].outcome == Refused, "{tries:?}");
}

#[tokio::test]
async fn a_spell_of_refusals_fails_no_job_and_keeps_each_persons_order() {
    for (people, each, from, seconds) in [
        (1, 1, 0.0, 5.0),
        (10, 1, 1.2, 3.0),
        (1, 10, 0.0, 200.0),
        (3, 4, 0.0, 90.0),
        (40, 2, 5.0, 300.0),
    ] {
        let mut shop = Shop::new();
        let all = (0..people * each).map(|n| message(&(n % people).to_string(), &n.to_string()));
        shop.enqueue("", &Vec::from_iter(all)).await;
        let provider = |now, _| if (from..from + seconds).contains(&now) { Refused } else { Sent };
        let tries = shop.run(seconds as u32 + 70, 400, provider).await;
        assert_eq!(shop.totals().await, (0, (people * each).into(), 0), "{people}: {tries:?}");
        for person in 0..people {
            assert!(sent(&tries).iter().filter(|text| *text % people == person).is_sorted());
        }
        let refused = tries.len() - sent(&tries).len();
        assert!(refused <= people as usize + 30, "{people}: {refused}");
    }
}

#[tokio::test]
async fn dead_numbers_and_a_spell_with_the_same_answer_cost_only_the_dead_whatever_order_answers_take()
 {
    for seed in 0..8 {
        let (mut shop, mut rng) = (Shop::new(), fastrand::Rng::with_seed(seed));
        let (people, from, seconds) = (rng.u32(12..30), rng.u32(0..3), rng.u32(1..60));
        let is_dead = Vec::from_iter((0..people).map(|_| rng.u8(0..4) == 0));
        let is_dead = |text: u32| is_dead[(text % people) as usize];
        let all = (0..2 * people).map(|n| message(&(n % people).to_string(), &n.to_string()));
        shop.enqueue("", &Vec::from_iter(all)).await;
        let (mut delivered, mut on_their_way) = (Vec::new(), Vec::new());
        for second in 0..seconds + 60 {
            for claimed in shop.claim_as(up_to(4)).await {
                let text = text(&claimed).parse().unwrap();
                let passes = !is_dead(text) && !(from..from + seconds).contains(&second);
                delivered.extend(passes.then_some(text));
                on_their_way.push(answered(&claimed, if passes { Sent } else { Refused }, 400));
            }
            rng.shuffle(&mut on_their_way);
            shop.store(on_their_way.split_off(rng.usize(0..3).min(on_their_way.len()))).await;
            wait(1.0);
        }
        shop.store(on_their_way).await;
        let good = Vec::from_iter((0..2 * people).filter(|text| !is_dead(*text)));
        let by_person = |mut texts: Vec<u32>| {
            texts.sort_by_key(|text| text % people);
            texts
        };
        assert_eq!(by_person(delivered), by_person(good), "seed {seed}");
        for _ in 0..4 {
            wait(86_400.0);
            shop.run(6, 400, |_, _| Refused).await;
        }
        assert_eq!(shop.totals().await.0, 0, "seed {seed}");
    }
}

#[tokio::test]
async fn a_lone_invalid_message_fails_within_seconds_each_time() {
    let mut shop = Shop::new();
    for (n, status) in [(0, 400), (1, 422), (2, 400)] {
        let ids = shop.enqueue("", &numbered(n..n + 1)).await;
        shop.run(8, status, |_, _| Refused).await;
        let job = shop.job(&ids[0]).await;
        let outcomes = Vec::from_iter(job.attempts.iter().map(|attempt| attempt.outcome()));
        assert_eq!((job.state(), job.attempts_spent), (JobState::Failed, 1));
        assert_eq!(outcomes, [Refused, Refused, Rejected]);
    }
}

#[tokio::test]
async fn refusals_at_the_end_of_a_file_fail_once_they_have_stood_for_a_while() {
    let mut shop = Shop::new();
    shop.enqueue("", &numbered(0..8)).await;
    let provider = |_, text| if text < 2 { Sent } else { Refused };
    shop.run(170, 400, provider).await;
    assert_eq!(shop.totals().await, (6, 2, 0));
    assert!(shop.shown_halt().await.unwrap().contains("since its last success (HTTP 400)"));
    shop.run(60, 400, provider).await;
    assert_eq!((shop.totals().await, shop.shown_halt().await), ((0, 2, 6), None));
}

/// A default rule has found words in the answer that point at the message.
fn in_words(status: u16) -> impl Fn(&Claimed, Outcome) -> Settlement {
    move |claimed, outcome| Settlement { guessed: true, ..answered(claimed, outcome, status) }
}

#[tokio::test]
async fn dead_numbers_at_the_end_of_a_file_wait_five_seconds_each_if_the_answers_words_point_at_them()
 {
    for (dead, status) in [(12, 400), (3, 403), (30, 404)] {
        let mut shop = Shop::new();
        shop.enqueue("", &numbered(0..2 + dead)).await;
        let provider = |_, text| if text < 2 { Sent } else { Refused };
        shop.run_with(5 * dead, in_words(status), provider).await;
        assert_eq!(shop.totals().await, (dead.into(), 2, 0));
        shop.run_with(60, in_words(status), provider).await;
        assert_eq!(shop.totals().await, (0, 2, dead.into()));
    }
}

#[tokio::test]
async fn one_answer_that_does_not_point_at_its_message_gives_a_spell_its_full_patience() {
    let mut shop = Shop::new();
    shop.enqueue("", &numbered(0..8)).await;
    shop.run(1, 400, |_, _| Refused).await;
    shop.run_with(240, in_words(400), |now, _| if now < 200.0 { Refused } else { Sent }).await;
    assert_eq!(shop.totals().await, (0, 8, 0));
}

#[tokio::test]
async fn invalid_messages_to_one_person_share_one_wait_before_the_good_one() {
    for (guessed, latest) in [(true, 65.0), (false, 275.0)] {
        let mut shop = Shop::new();
        shop.enqueue("", &Vec::from_iter((0..7).map(|n| message("1", &n.to_string())))).await;
        let answer = |it: &Claimed, outcome| Settlement { guessed, ..answered(it, outcome, 400) };
        let tries = shop.run_with(280, answer, |_, n| if n < 6 { Refused } else { Sent }).await;
        assert_eq!(shop.totals().await, (0, 1, 6), "{tries:?}");
        assert!(tries.last().unwrap().second < latest, "{tries:?}");
    }
}

#[tokio::test]
async fn messages_that_join_a_suspects_line_later_count_in_its_spell() {
    let mut shop = Shop::new();
    for n in 0..10 {
        shop.enqueue("", &[message("1", &n.to_string())]).await;
        shop.run(1, 400, |_, _| Refused).await;
    }
    let tries = shop.run(100, 400, |now, _| if now < 60.0 { Refused } else { Sent }).await;
    assert_eq!(sent(&tries), Vec::from_iter(0..10));
}

#[tokio::test]
async fn a_spell_that_outlasts_its_patience_costs_a_long_line_only_the_ten_jobs_that_were_counted()
{
    let mut shop = Shop::new();
    shop.enqueue("", &Vec::from_iter((0..25).map(|n| message("1", &n.to_string())))).await;
    shop.run(1, 400, |_, _| Refused).await;
    wait(500.0);
    shop.run(100, 400, |_, _| Refused).await;
    assert_eq!(shop.totals().await, (15, 0, 10));
}

#[tokio::test]
async fn a_403_fails_a_message_only_once_others_have_shown_that_it_can_be_a_messages_own() {
    let mut shop = Shop::new();
    shop.enqueue("", &numbered(0..1)).await;
    let provider = |_, text| if text == 1 { Sent } else { Refused };
    shop.run(200, 403, provider).await;
    assert!(shop.totals().await == (1, 0, 0) && shop.shown_halt().await.is_some());
    shop.enqueue("", &numbered(1..3)).await;
    shop.run(70, 403, provider).await;
    assert_eq!(shop.totals().await, (0, 1, 2));
}

#[tokio::test]
async fn a_success_that_went_out_before_a_spell_is_no_evidence() {
    let mut shop = Shop::new();
    shop.enqueue("", &numbered(0..8)).await;
    let claimed = shop.claim_as(up_to(8)).await;
    shop.store(claimed[2..].iter().map(|it| answered(it, Refused, 400)).collect()).await;
    shop.store(claimed[..2].iter().map(|it| answered(it, Sent, 200)).collect()).await;
    shop.run(100, 400, |now, _| if now < 60.0 { Refused } else { Sent }).await;
    assert_eq!(shop.totals().await, (0, 8, 0));
}

#[tokio::test]
async fn a_limit_that_no_rule_knows_fails_no_job() {
    for every in [2, 3, 6] {
        let (mut shop, mut requests) = (Shop::new(), 0);
        shop.enqueue("", &numbered(0..30)).await;
        let provider = |_, _| {
            requests += 1;
            if requests % every == 0 { Sent } else { Refused }
        };
        shop.run(400, 400, provider).await;
        let (_, sent, failed) = shop.totals().await;
        assert!(failed == 0 && sent >= 25, "one in {every}: {sent} sent, {failed} failed");
    }
}

#[tokio::test]
async fn a_rule_that_rejects_every_message_costs_twenty_jobs() {
    let mut shop = Shop::new();
    shop.enqueue("", &numbered(0..50)).await;
    shop.run(100, 400, |now, _| if now < 60.0 { Rejected } else { Sent }).await;
    assert_eq!(shop.totals().await, (0, 30, 20));

    shop.enqueue("", &numbered(50..80)).await;
    let tries = shop.run(30, 200, |_, _| Rejected).await;
    assert_eq!(tries.len(), 30, "a 2xx may have been delivered, whatever a rule says");
}

#[tokio::test]
async fn a_guess_that_blames_every_recipient_costs_twenty_jobs_and_a_providers_own_rule_is_believed()
 {
    for (guessed, failed) in [(true, 20), (false, 30)] {
        let mut shop = Shop::new();
        shop.enqueue("", &numbered(0..30)).await;
        let refusal = |it: &Claimed| Settlement { guessed, ..answered(it, BadRecipient, 400) };
        let claimed = shop.claim_as(up_to(30)).await;
        shop.store(claimed.iter().map(refusal).collect()).await;
        shop.run(20, 400, |_, _| Sent).await;
        assert_eq!(shop.totals().await, (0, 30 - failed, failed));
    }
}

#[tokio::test]
async fn no_single_message_wedges_its_account() {
    for (poison, status) in [(Throttled, 503), (BadToken, 401), (BadAccount, 402), (Refused, 400)] {
        let mut shop = Shop::new();
        shop.enqueue("", &numbered(0..10)).await;
        let tries = shop.run(30, status, |_, text| if text == 0 { poison } else { Sent }).await;
        assert_eq!(sent(&tries), Vec::from_iter(1..10), "{poison:?}");
        let last = tries.iter().rfind(|it| it.outcome == Sent).unwrap();
        assert!(last.second < 15.0, "{poison:?}: {tries:?}");
    }
}

#[tokio::test]
async fn a_suspect_can_be_cancelled_and_lets_the_next_to_its_recipient_go() {
    let mut shop = Shop::new();
    let ids = shop.enqueue("", &[message("1", "0"), message("1", "1")]).await;
    shop.run(1, 400, |_, _| Refused).await;
    shop.edit(Edit::Cancel, Pick::default(), &ids[..1]).await;
    assert_eq!(sent(&shop.run(5, 400, |_, _| Sent).await), [1]);
}
