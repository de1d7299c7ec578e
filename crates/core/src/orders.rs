//! What an operator has ordered for a budget.

use crate::Limit;

/// The pause and the cap that are in force on a budget.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Orders {
    /// The version of the registry that these were read from. It only grows, so of two readings the
    /// one with the greater version holds.
    pub version: u64,
    pub paused: bool,
    /// At most [`crate::bounds::LIMITS`], shortest window first. Empty if there is no cap.
    pub cap: Vec<Limit>,
}
