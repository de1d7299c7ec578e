//! Whose fault a refusal is when no rule says.

use Outcome::*;

use super::*;

/// What the provider was asked, and when.
#[derive(Debug)]
struct Try {
    second: f64,
    text: u32,
    outcome: Outcome,
}

fn sent(tries: &[Try]) -> Vec<u32> {
    tries.iter().filter(|it| it.outcome == Sent).map(|it| it.text).collect()
}

fn answered(claimed: &Claimed, outcome: Outcome, status: u16) -> Settlement {
    let (job, attempt, token) = (claimed.job.clone(), claimed.attempt.clone(), "token".into());
    Settlement { job, attempt, outcome: outcome.into(), status, token, ..Settlement::default() }
}

impl Shop {
    /// Sends at three a second. `provider` is given the time and the job's text, and refuses with `status`.
    async fn run(
        &mut self,
        seconds: u32,
        status: u16,
        mut provider: impl FnMut(f64, u32) -> Outcome,
    ) -> Vec<Try> {
        let mut tries = Vec::new();
        for turn in 0..3 * seconds {
            let second = f64::from(turn) / 3.0;
            match self.claim().await {
                Some(probe) if probe.job.is_empty() => self.settle(&probe, Sent).await,
                Some(claimed) => {
                    let text = text(&claimed).parse().unwrap();
                    let outcome = provider(second, text);
                    self.store(vec![answered(&claimed, outcome, status)]).await;
                    tries.push(Try { second, text, outcome });
                }
                None => {}
            }
            wait(1.0 / 3.0);
        }
        tries
    }

    /// Those that are queued, sent and failed.
    async fn totals(&self) -> (u64, u64, u64) {
        let counts = self.outbox.counts("").await.unwrap();
        (counts.queued, counts.sent, counts.failed)
    }

    async fn shown_halt(&self) -> Option<String> {
        self.outbox.tally(SECOND, &["token".into()]).await.unwrap().offers.remove(0).halt
    }
}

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
async fn a_suspect_can_be_cancelled_and_lets_the_next_to_its_recipient_go() {
    let mut shop = Shop::new();
    let ids = shop.enqueue("", &[message("1", "0"), message("1", "1")]).await;
    shop.run(1, 400, |_, _| Refused).await;
    shop.edit(Edit::Cancel, Pick::default(), &ids[..1]).await;
    assert_eq!(sent(&shop.run(5, 400, |_, _| Sent).await), [1]);
}
