//! What each coordinator has counted of its budgets, a slice of time at once.

use std::{sync::LazyLock, time::Duration};

use ritmo_core::BudgetId;
use serde::{Deserialize, Serialize};

use crate::{
    Store, StoreError, keys,
    outbox::Millis,
    script::{Script, WhenFull},
};

/// How long a slice is kept.
pub const KEPT: Duration = Duration::from_secs(60);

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
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Slice {
    pub coordinator: u64,
    /// Counts up in its coordinator.
    pub number: u64,
    pub span: Millis,
    pub budgets: Vec<(BudgetId, Traffic)>,
}

impl Store {
    pub async fn add_slice(&self, slice: &Slice) -> Result<(), StoreError> {
        let slice = rmp_serde::to_vec(slice).map_err(|it| StoreError::Script(it.to_string()))?;
        self.call_slices(Some(&slice)).await.map(drop)
    }

    /// The slices of all coordinators, oldest first, each with the time since its end.
    pub async fn slices(&self) -> Result<Vec<(Slice, Duration)>, StoreError> {
        let read = |(bytes, age): (Vec<u8>, u64)| {
            Some((rmp_serde::from_slice(&bytes).ok()?, Duration::from_millis(age)))
        };
        Ok(self.call_slices(None).await?.into_iter().filter_map(read).collect())
    }

    async fn call_slices(&self, new: Option<&[u8]>) -> Result<Vec<(Vec<u8>, u64)>, StoreError> {
        let fill = |command: &mut redis::Cmd| _ = command.arg(KEPT.as_millis() as u64).arg(new);
        self.0.primary(keys::TRAFFIC).await?.run(&SLICES, &[keys::TRAFFIC], fill).await
    }
}
