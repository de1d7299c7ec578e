//! Reads a budget as Ritmo 0.1.0 packed it. Numbers are little-endian, and times are milliseconds.

use std::time::Duration;

use bytes::Buf;
use ritmo_core::Limit;

use crate::{
    ledger::{HeldSlots, LedgerSeed},
    registry::Restraint,
};

/// What is worth keeping of a budget.
#[derive(Debug, Default, PartialEq)]
pub struct OldBudget {
    pub restraint: Restraint,
    pub ledger: LedgerSeed,
}

/// The bytes of what was learned that come before the operator's cap.
const BEFORE_THE_CAP: usize = 13 * 8 + 3 * 4 + 4 * 4 + 2 + 1;

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, length: usize) -> Option<Self> {
        self.0.split_off(..length).map(Self)
    }

    /// A part that follows its length, which is `width` bytes wide.
    fn part(&mut self, width: usize) -> Option<Self> {
        let length = self.0.try_get_uint_le(width).ok()?;
        self.take(usize::try_from(length).ok()?)
    }

    fn number(&mut self) -> Option<f64> {
        self.0.try_get_f64_le().ok()
    }

    fn count(&mut self) -> Option<u32> {
        self.0.try_get_u32_le().ok()
    }

    fn limit(&mut self) -> Option<Limit> {
        Limit::new(self.count()?.into(), Duration::from_millis(self.count()?.into())).ok()
    }

    fn all<T>(mut self, one: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        std::iter::from_fn(|| (!self.0.is_empty()).then(|| one(&mut self))).collect()
    }
}

impl OldBudget {
    pub fn read(packed: &[u8]) -> Option<Self> {
        let (mut state, mut budget) = (Reader(packed), Self::default());
        let (saved_at, _first_number, next_number) =
            (state.number()?, state.number()?, state.number()?);
        state.take(5 * 8 + 4)?;
        let (unreported, _waiting_elsewhere) = (state.part(2)?, state.part(2)?);
        let (mut learned, mut pauses) = (state.part(2)?, state.part(1)?);

        // How far the budget's own clock was ahead of Redis's.
        let mut skew = 0.0;
        if !pauses.0.is_empty() {
            let [ahead, _guard, throttled_until, _streak, room_ends_at, room_resets_at] =
                [(); 6].map(|()| pauses.number());
            let no_room_until = if next_number >= room_ends_at? { room_resets_at? } else { 0.0 };
            skew = ahead?;
            budget.ledger.throttled_until = throttled_until?.max(no_room_until) - skew;
            budget.restraint.paused = *pauses.0.last()? == 1;
        }
        if !learned.0.is_empty() {
            learned.take(BEFORE_THE_CAP)?;
            budget.restraint.cap = learned.part(1)?.all(Reader::limit)?;
            budget.ledger.learned = learned.part(1)?.all(Reader::limit)?;
            budget.ledger.learned_at = saved_at - skew;
        }

        // No report of these will reach the new ledger, so each counts as late as it could.
        let unreported = unreported.all(|record| {
            let (_first_number, granted) = (record.number()?, record.number()?);
            let patience = f64::from(record.0.try_get_f32_le().ok()?);
            let (cost, a_bit_for_each) = (record.count()?, record.count()?);
            Some((granted + patience, cost.saturating_mul(a_bit_for_each.count_ones())))
        })?;
        for _ in 0..state.0.try_get_u8().ok()? {
            let limit = state.limit()?;
            state.take(1 + 4 + 8)?;
            let mut slots =
                state.part(4)?.all(|slot| Some((slot.number()?, slot.number()? as u32)))?;
            let window = limit.window().as_millis() as f64;
            slots.extend(unreported.iter().map(|(counted_at, cost)| (counted_at + window, *cost)));
            slots.iter_mut().for_each(|(free_at, _)| *free_at -= skew);
            slots.sort_by(|a, b| a.0.total_cmp(&b.0));
            budget.ledger.limits.push(HeldSlots { limit, slots });
        }
        Some(budget)
    }
}
