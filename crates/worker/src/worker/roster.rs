//! A worker's accounts with their present tokens.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use ritmo_proto::Serving;
use tokio::sync::watch;

use crate::{
    account::Account,
    token::{Source, Token},
};

const REREAD: Duration = Duration::from_secs(1);

/// An account with the token that a stream announced for it.
pub(super) struct Served {
    pub account: Arc<Account>,
    pub token: Token,
}

/// Never changes: a rotation makes a new one. Cheap to clone.
#[derive(Clone)]
pub(super) struct Roster(Arc<HashMap<String, Arc<Served>>>);

impl Roster {
    pub fn new(accounts: Vec<(Account, Token)>) -> Self {
        let entry = |(account, token): (Account, _)| {
            (account.name.clone(), Arc::new(Served { account: account.into(), token }))
        };
        Self(Arc::new(accounts.into_iter().map(entry).collect()))
    }

    pub fn get(&self, account: &str) -> Option<Arc<Served>> {
        self.0.get(account).cloned()
    }

    pub fn serving(&self) -> Vec<Serving> {
        self.0.values().map(|served| served.account.serving(&served.token)).collect()
    }

    fn in_files(&self) -> impl Iterator<Item = (&String, &Arc<Served>)> {
        self.0.iter().filter(|(_, served)| matches!(served.account.source, Source::File(_)))
    }

    /// The roster after a rotation, if there was one. A file that is missing or empty, as it may
    /// be midway through a rotation, leaves its account the last token.
    fn rotated(&self, unreadable: &mut HashSet<String>) -> Option<Self> {
        let mut rotated = None;
        for (name, served) in self.in_files() {
            let account = &served.account;
            match account.source.read(account.instance.provider()) {
                Ok(token) => {
                    unreadable.remove(name);
                    if token != served.token {
                        tracing::info!(account = name, "token rotated");
                        let served = Arc::new(Served { account: account.clone(), token });
                        Arc::make_mut(&mut rotated.get_or_insert_with(|| self.clone()).0)
                            .insert(name.clone(), served);
                    }
                }
                Err(error) if unreadable.insert(name.clone()) => {
                    tracing::warn!(account = name, %error, "last token kept");
                }
                Err(_) => {}
            }
        }
        rotated
    }
}

/// Reads the token files again and again, off the thread that sends.
pub(super) async fn reread(rosters: watch::Sender<Roster>) {
    let mut unreadable = HashSet::new();
    while rosters.borrow().in_files().next().is_some() {
        tokio::time::sleep(REREAD).await;
        let roster = rosters.borrow().clone();
        let read =
            tokio::task::spawn_blocking(move || (roster.rotated(&mut unreadable), unreadable));
        let rotated;
        (rotated, unreadable) = read.await.unwrap_or_default();
        if let Some(roster) = rotated {
            rosters.send_replace(roster);
        }
    }
}
