//! Merged cells. A person sees one value across all their rows, whatever the file keeps under it.

use std::collections::{BTreeMap, VecDeque};

use calamine::Dimensions;

use super::{COLUMNS, RowBuilder, Shown, too_large};
use crate::{
    Error, ROW_BYTES,
    cells::{Cells, Visit},
};

/// The merged areas of one sheet, for rows that come from the top down. Places count from 0.
#[derive(Default)]
pub struct Merges {
    /// Those that no row has reached, by their first row.
    ahead: VecDeque<Dimensions>,
    /// Those of the present row and what each shows, by their first column.
    open: BTreeMap<usize, (Dimensions, Shown)>,
}

impl Merges {
    pub fn new(mut areas: Vec<Dimensions>) -> Self {
        areas.sort_unstable_by_key(|area| area.start);
        Self { ahead: areas.into(), ..Self::default() }
    }

    /// For an area that begins in the next row.
    pub fn add(&mut self, area: Dimensions) {
        self.ahead.push_back(area);
    }

    /// Gives `visit` the row as it is seen, unless all of it belongs to the rows above.
    pub fn visit(&mut self, row: Cells, visit: Visit) -> Result<bool, Error> {
        let line = row.number - 1;
        while let Some(area) = self.ahead.pop_front_if(|area| u64::from(area.start.0) <= line) {
            self.open.insert(area.start.1 as usize, (area, Shown::default()));
        }
        self.open.retain(|_, (area, _)| line <= area.end.0.into());
        if self.open.is_empty() || row.flaw.is_some() {
            return visit(row);
        }
        self.lay_over(row)?.map_or(Ok(true), visit)
    }

    /// An area's value stands in its first column, and its other columns are empty.
    fn lay_over(&mut self, row: Cells) -> Result<Option<Cells>, Error> {
        let Cells { number, values, notes, hidden, .. } = row;
        let width = values.len().max(self.open.last_key_value().map_or(0, |(left, _)| left + 1));
        let (mut values, mut notes) = (values.into_iter(), notes.into_iter().peekable());
        let mut seen = RowBuilder::default();
        let mut has_its_own = false;
        for column in 0..width.min(COLUMNS) {
            let note = notes.next_if(|(noted, _)| *noted == column).map(|(_, note)| note);
            let own = Shown { text: values.next().unwrap_or_default(), note };
            let shown = match self.open.range_mut(..=column).next_back() {
                Some((left, (area, _))) if *left < column && column <= area.end.1 as usize => {
                    continue;
                }
                Some((left, (area, shown))) if *left == column => {
                    if u64::from(area.start.0) + 1 < number {
                        seen.cells.merged.push(column);
                        seen.put(column, shown.clone())?;
                        continue;
                    }
                    shown.clone_from(&own);
                    own
                }
                _ => own,
            };
            has_its_own |= !shown.is_empty();
            seen.put(column, shown)?;
        }
        if seen.cells.flaw.is_some() {
            return Err(too_large(&format!("merged cells of more than {} MiB", ROW_BYTES >> 20)));
        }
        Ok(has_its_own.then_some(Cells { number, hidden, ..seen.cells }))
    }
}
