//! The pages, a file for each.

pub mod account;
pub mod account_actions;
pub mod accounts;
mod attention;
pub mod campaign;
pub mod campaigns;
pub mod keys;
pub mod message;
pub mod messages;
pub mod new_campaign;
pub mod opt_outs;
pub mod overview;
pub mod preview;
mod remarks;
pub mod sign_in;
pub mod triage;
pub mod triage_actions;
