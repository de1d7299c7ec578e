//! Gives every row a key, so that running a file again queues only what is missing.

use std::collections::{HashMap, hash_map::Entry};

use prost::Message as _;
use ritmo_core::{
    Invalid,
    file_rows::{self, RowHash, hash},
};
use ritmo_proto::Message;

/// The keys of the rows so far.
#[derive(Default)]
pub struct Keys {
    /// How often each content has come without a key.
    occurrences: HashMap<RowHash, u32>,
    /// The same, but whatever the batch, and however the recipient is spelt.
    alike: HashMap<u64, u32>,
    /// For each key that a row gave, its content and that row.
    given: HashMap<RowHash, (u64, u64)>,
}

impl Keys {
    /// Makes a key from the batch, the content, and which occurrence of that content this is.
    pub fn derive(&mut self, batch: &str, message: &Message) -> String {
        let content = file_rows::content(batch, message);
        let occurrence = self.occurrences.entry(content).or_default();
        *occurrence += 1;
        file_rows::key(content, *occurrence)
    }

    /// Stands for a row in any batch, also once its job has gone. Says whether it is the first with
    /// its content. The message has its own key, or none yet.
    pub fn fingerprint(&mut self, message: &Message) -> (u64, bool) {
        let likeness = file_rows::likeness(&message.key, message);
        if !message.key.is_empty() {
            return (file_rows::fingerprint(likeness, 1), true);
        }
        let occurrence = self.alike.entry(likeness).or_default();
        *occurrence += 1;
        (file_rows::fingerprint(likeness, *occurrence), *occurrence == 1)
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
