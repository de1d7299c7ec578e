//! What a batch keeps beside its jobs: its pause, its hours, its sheets and its fingerprints.

use std::{collections::HashMap, sync::LazyLock, time::Duration};

use bytes::Bytes;
use jiff::Timestamp;
use prost::Message as _;
use ritmo_core::hours::Hours;
use ritmo_proto::{BatchStatus, Fingerprints, SendingHours, SheetPart, WaitingBatch};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Millis, Outbox, jobs::timestamp};
use crate::{
    StoreError,
    script::{Script, WhenFull},
};

const DAY_MILLIS: i64 = 86_400_000;
/// For how many days ahead the zone's changes are stored with sending hours.
const DAYS_AHEAD: usize = 20 * 366;
/// How long fingerprints outlast the retention.
pub(super) const REMEMBERED_FOR: Duration = Duration::from_secs(90 * 86_400);

static BATCH: LazyLock<Script> =
    LazyLock::new(|| Script::new("batch", "outbox.scripts.batch", WhenFull::Runs));
static SAVE_SHEET: LazyLock<Script> =
    LazyLock::new(|| Script::new("save_sheet", "outbox.scripts.batch", WhenFull::IsRefused));

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum BatchCall<'a> {
    Describe { batch: &'a str },
    List { cursor: &'a str },
    Pause { batch: &'a str, paused: bool },
    SetHours { batch: &'a str, hours: Option<StoredHours> },
    Review { cursor: &'a str },
    SavePart { batch: &'a str, sheet: &'a str, number: u32 },
    ReadPart { batch: &'a str, sheet: &'a str, number: u32 },
    History { after: u64, lasts: Millis },
}

#[derive(Serialize, Deserialize)]
struct StoredHours {
    range: String,
    zone: String,
    #[serde(skip_deserializing)]
    runs: Vec<DailyRun>,
}

/// Days on which the hours open 24 hours apart, and stay open equally long. Times are milliseconds.
#[derive(Serialize)]
struct DailyRun {
    first: i64,
    length: i64,
    days: i64,
}

/// A batch that is paused or outside its hours.
#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct ParkedBatch {
    pub batch: String,
    pub queued: u64,
    /// `None` while it is paused.
    pub opens: Option<u64>,
}

impl From<&ParkedBatch> for WaitingBatch {
    fn from(it: &ParkedBatch) -> Self {
        Self { batch: it.batch.clone(), queued: it.queued, opens_at: it.opens.and_then(timestamp) }
    }
}

#[derive(Deserialize)]
struct BatchRecord {
    paused: bool,
    hours: Option<StoredHours>,
    bulk_hours: Option<StoredHours>,
    sheets: Vec<String>,
    started: u64,
}

#[derive(Deserialize)]
struct HistoryPage {
    groups: Vec<HistoryGroup>,
    after: Option<u64>,
}

#[derive(Deserialize)]
struct HistoryGroup {
    batch: String,
    queued: u64,
    values: Bytes,
}

pub(super) fn history_lasts(retention: Duration) -> Millis {
    Millis(retention.min(Duration::from_secs(u32::MAX.into())) + REMEMBERED_FOR)
}

impl StoredHours {
    /// Begins a day before `now`, in case Redis's clock is behind.
    fn new(hours: &Hours, now: Timestamp) -> Self {
        let from = Timestamp::from_millisecond(now.as_millisecond() - DAY_MILLIS).unwrap_or(now);
        let mut runs = Vec::<DailyRun>::new();
        for window in hours.windows(from).take(DAYS_AHEAD) {
            let first = window.start.as_millisecond();
            let length = window.end.as_millisecond() - first;
            match runs.last_mut() {
                Some(run) if run.length == length && run.first + run.days * DAY_MILLIS == first => {
                    run.days += 1;
                }
                _ => runs.push(DailyRun { first, length, days: 1 }),
            }
        }
        let SendingHours { range, zone } = hours.into();
        Self { range, zone, runs }
    }
}

impl Outbox {
    pub async fn batch(&self, batch: &str) -> Result<BatchStatus, StoreError> {
        let record: BatchRecord = self.ask_batch(BatchCall::Describe { batch }).await?;
        let given = |StoredHours { range, zone, .. }| SendingHours { range, zone };
        Ok(BatchStatus {
            account: self.account.clone(),
            batch: batch.into(),
            counts: Some(self.counts(batch).await?),
            paused: record.paused,
            hours: record.hours.map(given),
            bulk_hours: record.bulk_hours.map(given),
            sheets: record.sheets,
            started_at: timestamp(record.started),
        })
    }

    /// The batches that have hours or a sheet, each with its start in epoch milliseconds, or 0.
    pub async fn batches(&self) -> Result<HashMap<String, u64>, StoreError> {
        let (mut all, mut next) = (HashMap::new(), Some("0".to_owned()));
        while let Some(cursor) = &next {
            let (cursor, found): (String, Vec<(String, u64)>) =
                self.ask_batch(BatchCall::List { cursor }).await?;
            all.extend(found);
            next = Some(cursor).filter(|cursor| cursor != "0");
        }
        Ok(all)
    }

    /// Pauses or resumes a batch. Returns false if it is not paused and has no jobs.
    pub async fn pause_batch(&self, batch: &str, paused: bool) -> Result<bool, StoreError> {
        self.change_batch(BatchCall::Pause { batch, paused }).await
    }

    /// Sets the hours of a batch, or with an empty name those of the account's bulk jobs.
    pub async fn set_hours(
        &self,
        batch: &str,
        hours: Option<&Hours>,
        now: Timestamp,
    ) -> Result<(), StoreError> {
        let hours = hours.map(|hours| StoredHours::new(hours, now));
        self.change_batch::<bool>(BatchCall::SetHours { batch, hours }).await?;
        let mut next = batch.is_empty().then(|| "0".to_owned());
        while let Some(cursor) = &next {
            let cursor: String = self.change_batch(BatchCall::Review { cursor }).await?;
            next = Some(cursor).filter(|cursor| cursor != "0");
        }
        Ok(())
    }

    pub async fn save_sheet(
        &self,
        batch: &str,
        sheet: &str,
        number: u32,
        part: &SheetPart,
    ) -> Result<(), StoreError> {
        let call = BatchCall::SavePart { batch, sheet, number };
        let (_, written) = self.run::<bool>(&SAVE_SHEET, &call, &[&part.encode_to_vec()]).await?;
        written.confirm().await
    }

    pub async fn read_sheet(
        &self,
        batch: &str,
        sheet: &str,
        number: u32,
    ) -> Result<Option<SheetPart>, StoreError> {
        let mut found: Vec<Bytes> =
            self.ask_batch(BatchCall::ReadPart { batch, sheet, number }).await?;
        found.pop().map(SheetPart::decode).transpose().map_err(|_| StoreError::malformed())
    }

    /// Some of the fingerprints that were queued after the job `after`, and where to go on.
    pub async fn fingerprints(
        &self,
        after: u64,
        retention: Duration,
    ) -> Result<(Vec<Fingerprints>, Option<u64>), StoreError> {
        let lasts = history_lasts(retention);
        let page: HistoryPage = self.ask_batch(BatchCall::History { after, lasts }).await?;
        let group = |HistoryGroup { batch, queued, values }| Fingerprints {
            batch,
            queued_at: timestamp(queued),
            values: values.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect(),
        };
        Ok((page.groups.into_iter().map(group).collect(), page.after))
    }

    async fn ask_batch<B: DeserializeOwned>(&self, call: BatchCall<'_>) -> Result<B, StoreError> {
        Ok(self.run(&BATCH, &call, &[]).await?.0)
    }

    async fn change_batch<B: DeserializeOwned>(
        &self,
        call: BatchCall<'_>,
    ) -> Result<B, StoreError> {
        let (reply, written) = self.run(&BATCH, &call, &[]).await?;
        written.confirm().await.map(|()| reply)
    }
}
