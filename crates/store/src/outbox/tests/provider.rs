//! Runs an outbox against a scripted provider.

use Outcome::Sent;

use super::*;

/// What the provider was asked, and when.
#[derive(Debug)]
pub struct Try {
    pub second: f64,
    pub text: u32,
    pub outcome: Outcome,
    pub throttled_alone: bool,
}

pub fn sent(tries: &[Try]) -> Vec<u32> {
    tries.iter().filter(|it| it.outcome == Sent).map(|it| it.text).collect()
}

pub fn answered(claimed: &Claimed, outcome: Outcome, status: u16) -> Settlement {
    Settlement { status, code: format!("http_{status}"), ..ending(claimed, outcome, "") }
}

impl Shop {
    /// Sends at three a second. `provider` is given the time and the job's text, and refuses with `status`.
    pub async fn run(
        &mut self,
        seconds: u32,
        status: u16,
        provider: impl FnMut(f64, u32) -> Outcome,
    ) -> Vec<Try> {
        self.run_with(seconds, |claimed, outcome| answered(claimed, outcome, status), provider)
            .await
    }

    /// As `run`, with results that `answer` makes.
    pub async fn run_with(
        &mut self,
        seconds: u32,
        answer: impl Fn(&Claimed, Outcome) -> Settlement,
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
                    self.store(vec![answer(&claimed, outcome)]).await;
                    tries.push(Try {
                        second,
                        text,
                        outcome,
                        throttled_alone: claimed.throttled_alone,
                    });
                }
                None => {}
            }
            wait(1.0 / 3.0);
        }
        tries
    }

    /// Those that are queued, sent and failed.
    pub async fn totals(&self) -> (u64, u64, u64) {
        let counts = self.outbox.counts("").await.unwrap();
        (counts.queued, counts.sent, counts.failed)
    }

    pub async fn shown_halt(&self) -> Option<String> {
        self.outbox.tally(SECOND, &["token".into()]).await.unwrap().offers.remove(0).halt
    }
}
