//! One list of columns for rows that come under differing headings.

use std::collections::HashMap;

/// Columns past this many are left out. JSON keys can differ on every line.
const MOST_COLUMNS: usize = 1000;
const LONGEST: usize = 255;

#[derive(Debug, Default)]
pub struct Headings {
    pub names: Vec<String>,
    /// By name, and which of the columns with that name it is.
    places: HashMap<(String, usize), usize>,
}

impl Headings {
    /// Adds those that are new. Returns the place of each.
    pub fn merge(&mut self, headings: &[String]) -> Vec<Option<usize>> {
        let mut earlier = HashMap::<&str, usize>::new();
        let place = |heading| {
            let count = earlier.entry(heading).and_modify(|count| *count += 1).or_default();
            let key = (String::from_iter(heading.chars().take(LONGEST)), *count);
            if !self.places.contains_key(&key) && self.names.len() < MOST_COLUMNS {
                self.places.insert(key.clone(), self.names.len());
                self.names.push(key.0.clone());
            }
            self.places.get(&key).copied()
        };
        headings.iter().map(String::as_str).map(place).collect()
    }

    /// Moves cells to the places that [`Self::merge`] gave their headings.
    pub fn arrange(places: &[Option<usize>], cells: Vec<String>) -> Vec<String> {
        let mut arranged = Vec::with_capacity(cells.len());
        for (place, cell) in places.iter().zip(cells).filter(|(_, cell)| !cell.is_empty()) {
            let Some(place) = *place else { continue };
            arranged.resize(arranged.len().max(place + 1), String::new());
            arranged[place] = cell;
        }
        arranged
    }
}
