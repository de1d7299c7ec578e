//! What Ritmo's causes, states and faults mean, in words that need no manual.

pub mod accounts;
pub mod faults;
pub mod jobs;
mod phrases;
