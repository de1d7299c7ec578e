//! Counts an account's jobs, and says what holds them back.

use std::{sync::LazyLock, time::Duration};

use ritmo_proto::Counts;
use serde::{Deserialize, Serialize};

use super::{Millis, Offer, Outbox, ParkedBatch, Progress};
use crate::{
    StoreError,
    script::{Script, WhenFull},
};

static TALLY: LazyLock<Script> =
    LazyLock::new(|| Script::new("tally", "outbox.scripts.tally", WhenFull::Runs));

#[derive(Serialize)]
struct Question<'a> {
    batch: &'a str,
    lately: Millis,
    tokens: &'a [String],
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
pub struct Tally {
    /// In the order of [`ritmo_proto::JobState`].
    pub states: [u64; 7],
    /// Jobs that are due or being sent, by rank.
    pub due: [u64; 3],
    pub oldest_wait: Millis,
    pub sent_lately: u64,
    /// Those of `sent_lately` that were sent within `oldest_wait`, and the time since the first.
    pub sent_in_backlog: (u64, Millis),
    /// For each token.
    pub offers: Vec<Offer>,
    pub held: bool,
    pub waiting: Vec<ParkedBatch>,
    /// The [`ritmo_proto::Cause`] that a coordinator gave last.
    pub obstacle: i32,
    pub webhook: Option<Progress>,
}

impl Tally {
    pub fn counts(&self) -> Counts {
        let [queued, sending, sent, failed, unknown, cancelled, expired] = self.states;
        Counts { queued, sending, sent, failed, unknown, cancelled, expired }
    }
}

impl Outbox {
    /// `lately` is the span of [`Tally::sent_lately`], and `tokens` are those to make offers for.
    pub async fn tally(&self, lately: Duration, tokens: &[String]) -> Result<Tally, StoreError> {
        self.ask(Question { batch: "", lately: Millis(lately), tokens }).await
    }

    /// The jobs of one batch, or of the whole account if its name is empty.
    pub async fn counts(&self, batch: &str) -> Result<Counts, StoreError> {
        Ok(self.ask(Question { batch, lately: Millis::default(), tokens: &[] }).await?.counts())
    }

    async fn ask(&self, question: Question<'_>) -> Result<Tally, StoreError> {
        Ok(self.run(&TALLY, &question, &[]).await?.0)
    }
}
