//! Ritmo's limits, providers, headers, messages and outcomes. No I/O and no clock.

pub mod access;
pub mod bounds;
pub mod budget;
mod bulk_gap;
pub mod drain;
pub mod file_rows;
pub mod headers;
pub mod hours;
pub mod limit;
pub mod message;
mod orders;
pub mod outcome;
pub mod permit;
pub mod provider;
mod random;
mod scope;
pub mod trace;

pub use budget::{BudgetId, Fingerprint};
pub use bulk_gap::BulkGap;
pub use limit::Limit;
pub use orders::Orders;
pub use permit::{PermitId, Stamp};
pub use provider::{Provider, Providers};
pub use random::{random_key, random_secret};
pub use scope::ScopeId;

/// A fault in a caller's input. It never repeats a token, a number or a text.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct Invalid {
    /// The field or key at fault.
    pub field: String,
    /// What is wrong with it.
    pub problem: String,
}

impl Invalid {
    pub fn new(field: impl Into<String>, problem: impl Into<String>) -> Self {
        Self { field: field.into(), problem: problem.into() }
    }

    /// Names the field as a part of `parent`.
    pub fn within(self, parent: &str) -> Self {
        Self { field: format!("{parent}.{}", self.field), ..self }
    }
}
