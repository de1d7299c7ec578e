//! What each coordinator has counted of its budgets, a slice of time at once.

use std::{sync::LazyLock, time::Duration};

use bytes::Bytes;
use ritmo_core::BudgetId;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};

use crate::{
    Store, StoreError, keys,
    outbox::Millis,
    script::{Script, WhenFull},
};

/// How long a [`Slice`] is kept.
pub const KEPT: Duration = Duration::from_secs(60);
/// How long a [`PackedSlice`] is kept: the five minutes of a chart, and its lag.
pub const HISTORY_KEPT: Duration = Duration::from_secs(310);
/// The slices that one call reads. One of 10,000 budgets has 160 kB.
const PAGE: usize = 16;

static SLICES: LazyLock<Script> =
    LazyLock::new(|| Script::new("traffic", "traffic.slices", WhenFull::Runs));

/// What one budget did at one coordinator.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Traffic {
    pub permits: u32,
    /// Answers that throttled.
    pub throttled: u32,
    /// Asks that got no permit.
    pub refused: u32,
    /// At the end of the slice.
    pub waiters: u32,
    /// At the end of the slice, they waited out a pause that the provider caused.
    pub throttled_wait: bool,
    /// At the end of the slice, an operator had paused it.
    pub paused: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Slice {
    pub coordinator: u64,
    /// Counts up in its coordinator.
    pub number: u64,
    pub span: Millis,
    pub budgets: Vec<(BudgetId, Traffic)>,
}

/// Stands for a budget in a [`PackedSlice`].
#[derive(Debug, Clone, Copy)]
pub struct BudgetDigest([u8; 8]);

impl BudgetDigest {
    pub fn of(id: &BudgetId) -> Self {
        Self(Sha256::digest(id.as_str()).first_chunk().copied().unwrap_or_default())
    }
}

/// A digest, the permits, the throttled answers, and a byte for each kind of pause.
type Entry = [u8; 16];

/// A slice of thousands of budgets, in which one is found without reading the others.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PackedSlice {
    /// With `number`, it keeps equal slices apart in Redis.
    coordinator: u64,
    number: u64,
    pub span: Millis,
    /// Sorted.
    entries: Bytes,
}

impl From<&Slice> for PackedSlice {
    fn from(slice: &Slice) -> Self {
        let pack = |(id, traffic): &(BudgetId, Traffic)| {
            let mut entry = Entry::default();
            let throttled = u16::try_from(traffic.throttled).unwrap_or(u16::MAX);
            entry[..8].copy_from_slice(&BudgetDigest::of(id).0);
            entry[8..12].copy_from_slice(&traffic.permits.to_le_bytes());
            entry[12..14].copy_from_slice(&throttled.to_le_bytes());
            (entry[14], entry[15]) = (traffic.throttled_wait.into(), traffic.paused.into());
            entry
        };
        let mut entries = Vec::from_iter(slice.budgets.iter().map(pack));
        entries.sort_unstable();
        let Slice { coordinator, number, span, .. } = *slice;
        Self { coordinator, number, span, entries: entries.into_flattened().into() }
    }
}

impl PackedSlice {
    /// Its refusals and waiters are not kept.
    pub fn of(&self, budget: BudgetDigest) -> Option<Traffic> {
        let entries: &[Entry] = self.entries.as_chunks().0;
        let found = entries.binary_search_by(|entry| entry[..8].cmp(&budget.0)).ok()?;
        let [.., p0, p1, p2, p3, t0, t1, throttled_wait, paused] = entries[found];
        Some(Traffic {
            permits: u32::from_le_bytes([p0, p1, p2, p3]),
            throttled: u16::from_le_bytes([t0, t1]).into(),
            throttled_wait: throttled_wait == 1,
            paused: paused == 1,
            ..Traffic::default()
        })
    }
}

/// Slices of all coordinators. Times are Redis's, in epoch milliseconds.
pub struct SlicesRead<T> {
    pub now: f64,
    /// Oldest first, each with the time of its end.
    pub slices: Vec<(T, f64)>,
}

impl Store {
    pub async fn add_slice(&self, slice: &Slice) -> Result<(), StoreError> {
        self.add_to((keys::TRAFFIC, KEPT), slice).await
    }

    pub async fn add_to_history(&self, slice: &PackedSlice) -> Result<(), StoreError> {
        self.add_to((keys::HISTORY, HISTORY_KEPT), slice).await
    }

    /// The slices of all coordinators, oldest first, each with the time since its end.
    pub async fn slices(&self) -> Result<Vec<(Slice, Duration)>, StoreError> {
        let SlicesRead { now, slices } = self.read_slices((keys::TRAFFIC, KEPT), 0.0).await?;
        let age = |ended: f64| Duration::from_millis((now - ended) as u64);
        Ok(slices.into_iter().map(|(slice, ended)| (slice, age(ended))).collect())
    }

    /// The slices that ended later than `after`.
    pub async fn history(&self, after: f64) -> Result<SlicesRead<PackedSlice>, StoreError> {
        self.read_slices((keys::HISTORY, HISTORY_KEPT), after).await
    }

    async fn add_to(
        &self,
        (key, kept): (&str, Duration),
        slice: &impl Serialize,
    ) -> Result<(), StoreError> {
        let slice = rmp_serde::to_vec(slice).map_err(|it| StoreError::Script(it.to_string()))?;
        let fill = |command: &mut redis::Cmd| {
            command.arg(kept.as_millis() as u64).arg("add").arg(&slice[..]);
        };
        self.0.primary(key).await?.run(&SLICES, &[key], fill).await
    }

    async fn read_slices<T: DeserializeOwned>(
        &self,
        (key, kept): (&str, Duration),
        mut after: f64,
    ) -> Result<SlicesRead<T>, StoreError> {
        let mut slices = Vec::new();
        loop {
            let fill = |command: &mut redis::Cmd| {
                command.arg(kept.as_millis() as u64).arg("read").arg(after).arg(PAGE);
            };
            let (now, page): (u64, Vec<(Vec<u8>, f64)>) =
                self.0.primary(key).await?.run(&SLICES, &[key], fill).await?;
            for (bytes, ended) in &page {
                slices.extend(rmp_serde::from_slice(bytes).ok().map(|slice| (slice, *ended)));
                after = *ended;
            }
            if page.len() < PAGE {
                return Ok(SlicesRead { now: now as f64, slices });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use ritmo_testkit::Redis;

    use super::*;
    use crate::test_clock;

    #[tokio::test]
    async fn the_history_gives_each_slice_once_and_each_budget_its_own_counts() {
        let redis = Redis::with(&[]);
        test_clock::set(0.0);
        let store = test_clock::store(&redis);
        let id = |number: u32| BudgetId::named("zapster", &number.to_string()).unwrap();
        let traffic = |permits: u32| {
            let (throttled, paused) = (permits % 7, permits.is_multiple_of(2));
            Traffic { permits, throttled, paused, throttled_wait: !paused, ..Traffic::default() }
        };
        for number in 0..200 {
            test_clock::set(2000.125 * f64::from(number));
            let budgets = (0..50).map(|n| (id(n), traffic(1000 * number + n))).collect();
            let slice =
                Slice { coordinator: 1, number: number.into(), span: Millis(KEPT), budgets };
            store.add_to_history(&(&slice).into()).await.unwrap();
        }
        let of = |read: &SlicesRead<PackedSlice>, budget| {
            Vec::from_iter(
                read.slices.iter().filter_map(|it| it.0.of(BudgetDigest::of(&id(budget)))),
            )
        };
        let all = store.history(0.0).await.unwrap();
        assert_eq!(of(&all, 33), Vec::from_iter((45..200).map(|n| traffic(1000 * n + 33))));
        assert_eq!(of(&all, 50), []);
        let newest = store.history(all.slices[152].1).await.unwrap();
        assert_eq!(of(&newest, 0), [traffic(198_000), traffic(199_000)]);
    }
}
