//! When an account stops sending, and how it finds its way back.

use Outcome::*;

use super::*;

impl Shop {
    /// For a second, sends up to three jobs or probes. `answer` is told whether it is a probe.
    async fn work_for_a_second(&mut self, mut answer: impl FnMut(bool) -> Outcome) {
        for _ in 0..3 {
            let Some(claimed) = self.claim().await else { break };
            self.settle(&claimed, answer(claimed.job.is_empty())).await;
        }
        wait(1.0);
    }
}

#[tokio::test]
async fn failures_in_a_row_halt_until_a_probe_and_one_trial_go_well() {
    let mut shop = Shop::new();
    shop.enqueue("", &numbered(0..20)).await;
    for outcome in [BadRecipient, Rejected].repeat(3).into_iter().chain([Unreachable; 5]) {
        assert!(shop.send(outcome).await.is_some());
    }
    for (seconds, answer) in [(1.0, BadAccount), (2.0, Sent)] {
        wait(seconds - 0.1);
        assert!(shop.claim().await.is_none());
        wait(0.1);
        let probe = shop.claim().await.unwrap();
        assert!(probe.job.is_empty());
        shop.settle(&probe, answer).await;
    }
    let trial = shop.claim_as(up_to(9)).await;
    assert!(trial.len() == 1 && shop.claim().await.is_none());
    shop.settle(&trial[0], Sent).await;
    assert_eq!(shop.drain().await.len(), 13);
}

#[tokio::test]
async fn an_outage_of_two_minutes_costs_at_most_ten_jobs_whatever_share_of_answers_it_spoils() {
    for (every, probes_work) in [(1, false), (1, true), (2, false), (2, true), (3, true)] {
        let (mut shop, mut requests) = (Shop::new(), 0);
        shop.enqueue("", &numbered(0..500)).await;
        for _ in 0..120 {
            let answer = |is_probe| {
                requests += u32::from(!(is_probe && probes_work));
                if requests % every > 0 || (is_probe && probes_work) { Sent } else { Unknown }
            };
            shop.work_for_a_second(answer).await;
        }
        let before = shop.outbox.counts("").await.unwrap();
        assert!((3..=10).contains(&before.unknown), "every {every}: {before:?}");
        for _ in 0..32 {
            shop.work_for_a_second(|_| Sent).await;
        }
        assert!(shop.outbox.counts("").await.unwrap().sent > before.sent, "every {every}");
    }
}

#[tokio::test]
async fn one_doubtful_answer_in_ten_halts_nothing() {
    let mut shop = Shop::new();
    shop.enqueue("", &numbered(0..200)).await;
    for n in 0..200 {
        assert!(shop.send(if n % 10 == 0 { Unknown } else { Sent }).await.is_some());
    }
}

#[tokio::test]
async fn a_401_halts_only_its_token() {
    let mut shop = Shop::new();
    shop.enqueue("", &[message("1", "text")]).await;
    shop.send(BadToken).await;
    assert!(shop.claim().await.is_none());
    let claimed = shop.claim_as(Claim { token: "new".into(), ..one() }).await;
    assert_eq!(text(&claimed[0]), "text");
}

#[tokio::test]
async fn a_message_that_alone_draws_403s_fails_and_the_rest_go_out() {
    let mut shop = Shop::new();
    let ids = shop.enqueue("", &numbered(0..30)).await;
    for _ in 0..120 {
        wait(1.0);
        if let Some(claimed) = shop.claim().await {
            let is_the_one = shop.outbox.job_id(&claimed.job) == ids[0];
            shop.settle(&claimed, if is_the_one { BadAccount } else { Sent }).await;
        }
    }
    let sent = shop.outbox.counts("").await.unwrap().sent;
    assert_eq!((sent, shop.state(&ids[0]).await, shop.halt().await), (29, JobState::Failed, None));
}

#[tokio::test]
async fn an_account_that_refuses_everything_costs_no_job() {
    let mut shop = Shop::new();
    shop.enqueue("", &numbered(0..3)).await;
    for _ in 0..100 {
        wait(9.0);
        shop.work_for_a_second(|is_probe| if is_probe { Sent } else { BadAccount }).await;
    }
    assert_eq!(shop.outbox.counts("").await.unwrap().queued, 3);
}
