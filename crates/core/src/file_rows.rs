//! How a row of a message file is known again: in its batch by a key, and in any by a fingerprint.
//!
//! Both leave out the row's place, so that the file can be sorted or added to, and its priority and
//! expiry, so that changing them sends nothing twice. Redis holds them: any change to their recipe
//! would send every unfinished file anew.

use ritmo_proto::Message;
use sha2::{Digest, Sha256};

use crate::message;

/// How the keys begin that rows did not give themselves.
pub const DERIVED_KEY: &str = "file:";

/// Half a SHA-256. Keeping these and not the rows is what lets a million rows fit in memory.
pub type RowHash = [u8; 16];

/// What a row's key is made from.
pub fn content(batch: &str, message: &Message) -> RowHash {
    hash_content(batch, &message.to, message)
}

/// The key of a row that gave none. `occurrence` counts the rows with that content, from 1.
pub fn key(content: RowHash, occurrence: u32) -> String {
    format!("{DERIVED_KEY}{}:{occurrence}", hex::encode(content))
}

/// What a row's fingerprint is made from: its own key, if it gave one, and its content however the
/// recipient is spelt.
pub fn likeness(own_key: &str, message: &Message) -> u64 {
    u128::from_le_bytes(hash_content(own_key, &message::identity(&message.to), message)) as u64
}

/// `occurrence` counts the rows with that likeness, from 1.
pub fn fingerprint(likeness: u64, occurrence: u32) -> u64 {
    likeness.wrapping_add(occurrence.wrapping_sub(1).into())
}

/// The fingerprint of the row that a queued message came from, if its key was derived.
pub fn fingerprint_of_queued(batch: &str, mut message: Message) -> Option<u64> {
    let occurrence = message.key.strip_prefix(DERIVED_KEY)?.rsplit_once(':')?.1.parse().ok()?;
    let gives_its_key = |message: &Message| key(content(batch, message), occurrence) == message.key;
    // A `not_before` that was given for the whole file is no part of the row.
    if !gives_its_key(&message) {
        message.not_before = None;
    }
    gives_its_key(&message).then(|| fingerprint(likeness("", &message), occurrence))
}

fn hash_content(label: &str, to: &str, message: &Message) -> RowHash {
    let Message { text, media_url, extra_json, not_before, .. } = message;
    let time = not_before.map(|at| format!("{}.{}", at.seconds, at.nanos)).unwrap_or_default();
    hash([label, to, text, media_url, extra_json, &time].map(str::as_bytes))
}

pub fn hash<const N: usize>(parts: [&[u8]; N]) -> RowHash {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u32).to_le_bytes());
        hasher.update(part);
    }
    let hash = hasher.finalize();
    std::array::from_fn(|at| hash[at])
}
