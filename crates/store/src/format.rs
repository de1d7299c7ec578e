//! The version of everything that Ritmo stores, which Redis holds under `ritmo:format`.

use crate::StoreError;

pub(crate) const CURRENT: &str = crate::error::FORMAT;

/// Whether this Ritmo may work on data that is marked `stored`.
pub(crate) fn judge(stored: &str) -> Result<(), StoreError> {
    match stored {
        CURRENT => Ok(()),
        other => Err(StoreError::NewerFormat(other.escape_debug().take(20).collect())),
    }
}
