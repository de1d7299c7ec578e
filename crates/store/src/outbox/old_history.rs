//! Format 1 kept no fingerprints, so the upgrade makes them from the jobs that came from files.

use ritmo_core::file_rows;
use ritmo_proto::Message;
use serde::Serialize;

/// Groups for `outbox.history`.
#[derive(Default, Serialize)]
#[serde(transparent)]
pub(super) struct OldHistory(Vec<OldGroup>);

#[derive(Serialize)]
struct OldGroup {
    batch: String,
    /// Its last job, and when that was queued.
    last_id: u64,
    queued: u64,
    /// Goes as a list of numbers, since Redis's MessagePack has no type for bytes.
    fingerprints: Vec<u8>,
}

impl OldHistory {
    /// Takes jobs in the order of their ids.
    pub(super) fn add(&mut self, batch: String, last_id: u64, queued: u64, message: Message) {
        let Some(fingerprint) = file_rows::fingerprint_of_queued(&batch, message) else { return };
        let earlier = self.0.extract_if(.., |group| group.batch == batch).next();
        let mut fingerprints = earlier.map(|group| group.fingerprints).unwrap_or_default();
        fingerprints.extend(fingerprint.to_le_bytes());
        self.0.push(OldGroup { batch, last_id, queued, fingerprints });
    }
}
