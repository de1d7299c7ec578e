//! A worker's accounts with their present tokens.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use ritmo_core::Invalid;
use ritmo_proto::Serving;
use tokio::sync::watch;

use crate::{
    account::ConfiguredAccount,
    token::{Source, Token},
};

const REREAD: Duration = Duration::from_secs(1);

/// An account with the token that a stream announced for it.
pub(super) struct ServedAccount {
    pub account: Arc<ConfiguredAccount>,
    pub token: Token,
}

/// Never changes: a token that is replaced, lost or found makes a new one. Cheap to clone.
#[derive(Clone)]
pub(super) struct Tokens(Arc<BTreeMap<String, TokenReading>>);

/// What came of reading one account's token.
#[derive(Clone)]
struct TokenReading {
    account: Arc<ConfiguredAccount>,
    served: Result<Arc<ServedAccount>, Invalid>,
}

impl TokenReading {
    fn of(account: Arc<ConfiguredAccount>) -> Self {
        let served = |token| Arc::new(ServedAccount { account: account.clone(), token });
        Self { served: account.read_token().map(served), account }
    }

    fn token(&self) -> Result<&Token, &Invalid> {
        self.served.as_ref().map(|served| &served.token)
    }

    fn warn_if_unread(&self) {
        if let Err(error) = &self.served {
            tracing::warn!(account = self.account.name, %error, "no token; the account is not served");
        }
    }
}

impl Tokens {
    /// An account whose token cannot be read is not served, and hinders no other.
    pub fn read(accounts: Vec<ConfiguredAccount>) -> Self {
        let readings = accounts.into_iter().map(Arc::new).map(TokenReading::of);
        let readings = readings.inspect(TokenReading::warn_if_unread);
        Self(Arc::new(readings.map(|reading| (reading.account.name.clone(), reading)).collect()))
    }

    pub fn get(&self, account: &str) -> Option<Arc<ServedAccount>> {
        self.0.get(account)?.served.clone().ok()
    }

    /// Every account, so that `ritmo status` can say why one has no token.
    pub fn serving(&self) -> Vec<Serving> {
        self.0.values().map(|reading| reading.account.serving(reading.token())).collect()
    }

    fn in_files(&self) -> impl Iterator<Item = (&String, &TokenReading)> {
        self.0.iter().filter(|(_, reading)| matches!(reading.account.source, Source::File(_)))
    }

    /// The tokens as their files have them now, if any has changed.
    fn changed(&self) -> Option<Self> {
        let mut changed = None;
        for (name, before) in self.in_files() {
            let now = TokenReading::of(before.account.clone());
            match (before.token(), now.token()) {
                (before, now) if before == now => continue,
                (Ok(_), Ok(_)) => tracing::info!(account = name, "token rotated"),
                (Err(_), Ok(_)) => tracing::info!(account = name, "token read"),
                (_, Err(_)) => now.warn_if_unread(),
            }
            let tokens: &mut Self = changed.get_or_insert_with(|| self.clone());
            Arc::make_mut(&mut tokens.0).insert(name.clone(), now);
        }
        changed
    }
}

/// Reads the token files again and again, off the thread that sends.
pub(super) async fn reread(tokens: watch::Sender<Tokens>) {
    while tokens.borrow().in_files().next().is_some() {
        tokio::time::sleep(REREAD).await;
        let present = tokens.borrow().clone();
        if let Ok(Some(changed)) = tokio::task::spawn_blocking(move || present.changed()).await {
            tokens.send_replace(changed);
        }
    }
}
