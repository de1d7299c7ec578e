//! The newest batches.

use ritmo_proto::{BatchStatus, ListBatchesResponse};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{campaigns::BatchDocument, values::Moment};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct BatchQuery {
    /// Only of this account.
    pub account: Option<String>,
    /// The most to list, up to 100. The default is 50.
    #[param(maximum = 65535)]
    pub limit: Option<u16>,
}

/// The batches that have a sheet or hours, newest first.
#[derive(Serialize, ToSchema)]
pub(crate) struct BatchList {
    batches: Vec<ListedBatch>,
}

#[derive(Serialize, ToSchema)]
struct ListedBatch {
    account: String,
    batch: String,
    /// When its oldest sheet was saved, or null if it has none.
    started_at: Option<Moment>,
    #[serde(flatten)]
    status: BatchDocument,
}

impl From<&ListBatchesResponse> for BatchList {
    fn from(list: &ListBatchesResponse) -> Self {
        let listed = |status: &BatchStatus| ListedBatch {
            account: status.account.clone(),
            batch: status.batch.clone(),
            started_at: status.started_at.map(Moment),
            status: status.into(),
        };
        Self { batches: list.batches.iter().map(listed).collect() }
    }
}
