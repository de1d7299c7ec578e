//! The one JSON form, which the HTTP API serves and the CLI's `--json` prints.
//!
//! It has the gRPC API's field names, its enums as short words, and its times as RFC 3339.

pub mod accounts;
pub(crate) mod batch_list;
pub mod budgets;
pub mod campaigns;
pub mod events;
pub mod filters;
pub mod jobs;
pub mod keys;
pub mod messages;
pub mod status;
pub mod values;
