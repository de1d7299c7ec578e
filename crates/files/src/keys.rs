//! Gives every row a key, so that running a file again queues only what is missing.

use std::collections::{HashMap, hash_map::Entry};

use prost::Message as _;
use ritmo_core::{Invalid, message};
use ritmo_proto::Message;
use sha2::{Digest, Sha256};

/// How the keys begin that rows did not give themselves.
pub const DERIVED_KEY: &str = "file:";

/// Half a SHA-256. Keeping these and not the rows is what lets a million rows fit in memory.
type Hash = [u8; 16];

/// The keys of the rows so far.
#[derive(Default)]
pub struct Keys {
    /// How often each content has come without a key.
    occurrences: HashMap<Hash, u32>,
    /// The same, but whatever the batch, and however the recipient is spelt.
    alike: HashMap<u64, u32>,
    /// For each key that a row gave, its content and that row.
    given: HashMap<Hash, (u64, u64)>,
}

impl Keys {
    /// Makes a key from the batch, the content, and which occurrence of that content this is.
    ///
    /// The row's place is left out so that the file can be sorted or added to, and its priority
    /// and expiry so that changing them sends nothing twice. Stored jobs hold these keys: any
    /// change to the recipe would send every unfinished file anew.
    pub fn derive(&mut self, batch: &str, message: &Message) -> String {
        let content = hash_content(batch, &message.to, message);
        let occurrence = self.occurrences.entry(content).or_default();
        *occurrence += 1;
        format!("{DERIVED_KEY}{}:{occurrence}", hex::encode(content))
    }

    /// Stands for a row in any batch, also once its job has gone. Says whether it is the first with
    /// its content. The message has its own key, or none yet.
    pub fn fingerprint(&mut self, message: &Message) -> (u64, bool) {
        let content = hash_content(&message.key, &message::identity(&message.to), message);
        let content = u128::from_le_bytes(content) as u64;
        if !message.key.is_empty() {
            return (content, true);
        }
        let earlier = self.alike.entry(content).or_default();
        *earlier += 1;
        (content.wrapping_add((*earlier).into()), *earlier == 1)
    }

    /// Notes a row's own key, and says whether it is the first to give it.
    pub fn claim(&mut self, row: u64, message: &Message) -> Result<bool, Invalid> {
        let content = u128::from_le_bytes(hash([&message.encode_to_vec()[..]])) as u64;
        match self.given.entry(hash([message.key.as_bytes()])) {
            Entry::Vacant(entry) => {
                entry.insert((content, row));
                Ok(true)
            }
            Entry::Occupied(entry) if entry.get().0 == content => Ok(false),
            Entry::Occupied(entry) => {
                let problem = format!("is also on row {}, with other content", entry.get().1);
                Err(Invalid::new("key", problem))
            }
        }
    }
}

fn hash_content(label: &str, to: &str, message: &Message) -> Hash {
    let Message { text, media_url, extra_json, not_before, .. } = message;
    let time = not_before.map(|at| format!("{}.{}", at.seconds, at.nanos)).unwrap_or_default();
    hash([label, to, text, media_url, extra_json, &time].map(str::as_bytes))
}

fn hash<const N: usize>(parts: [&[u8]; N]) -> Hash {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u32).to_le_bytes());
        hasher.update(part);
    }
    let mut hash = Hash::default();
    hash.copy_from_slice(&hasher.finalize()[..size_of::<Hash>()]);
    hash
}
