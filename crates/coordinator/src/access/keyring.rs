//! The keys that a coordinator takes: those in its config, and those in the registry.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use ritmo_core::access::{self, Denied, KeyHash, Keys, Need, Rights};
use ritmo_store::registry::Registry;
use tokio_util::sync::CancellationToken;

use crate::fault::Fault;

/// The rights that a key had when its streams opened, and what ends those streams.
type Revocation = (Arc<Rights>, CancellationToken);

pub struct Keyring {
    pub(super) configured: Keys,
    /// Those of the other parts of this process. They do not close a fleet that has no others.
    own: Keys,
    registry: Registry,
    anyone: Arc<Rights>,
    /// By key, or `None` for the callers of a fleet that has none.
    revocations: Mutex<HashMap<Option<KeyHash>, Revocation>>,
}

impl Keyring {
    pub fn new(configured: Keys, own: Keys, registry: Registry) -> Self {
        let anyone = Arc::new(Rights::of_anyone());
        Self { configured, own, registry, anyone, revocations: Mutex::default() }
    }

    /// A key of the config passes without Redis. No other caller does before the registry is read.
    pub(super) async fn check(&self, key: Option<&[u8]>, need: Need) -> Result<Arc<Rights>, Fault> {
        let (hash, looks_stored) = (key.map(KeyHash::of), key.is_some_and(access::looks_stored));
        let mut rights = hash.and_then(|hash| self.named(&hash));
        if rights.is_none() && looks_stored {
            // Another coordinator may have made it just now.
            let refreshed = self.registry.refresh().await;
            rights = hash.and_then(|hash| self.named(&hash));
            if rights.is_none() {
                refreshed?;
            }
        } else if rights.is_none() && self.configured.is_empty() {
            match self.registry.loaded().await {
                Err(error) if need != Need::Diagnose => return Err(error.into()),
                _ => rights = self.of_anyone(),
            }
        }
        let rights = rights.ok_or(Denied::UnknownKey)?;
        rights.allow(need)?;
        Ok(rights)
    }

    fn named(&self, hash: &KeyHash) -> Option<Arc<Rights>> {
        let known = self.configured.get(hash).or_else(|| self.own.get(hash)).cloned();
        known.or_else(|| self.registry.read().keys().get(hash).cloned())
    }

    fn of_anyone(&self) -> Option<Arc<Rights>> {
        let is_open = self.configured.is_empty() && self.registry.read().keys().is_empty();
        is_open.then(|| self.anyone.clone())
    }

    /// Is cancelled once the key no longer has these rights.
    pub(super) fn revocation(&self, key: Option<&[u8]>, rights: &Arc<Rights>) -> CancellationToken {
        let hash = key.filter(|_| *rights != self.anyone).map(KeyHash::of);
        let mut revocations = self.revocations.lock();
        let new = || (rights.clone(), CancellationToken::new());
        let entry = revocations.entry(hash).or_insert_with(new);
        if entry.0 != *rights {
            std::mem::replace(entry, new()).1.cancel();
        }
        entry.1.child_token()
    }

    /// Ends the streams of keys that have been revoked, or have lost an account.
    pub fn end_revoked_streams(&self) {
        let has_changed = |hash: &Option<KeyHash>, (then, _): &mut Revocation| {
            let now = hash.as_ref().map_or_else(|| self.of_anyone(), |hash| self.named(hash));
            now.as_ref() != Some(then)
        };
        self.revocations.lock().extract_if(has_changed).for_each(|(_, (_, end))| end.cancel());
    }
}
