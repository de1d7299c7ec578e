//! Accounts that are stored with their sealed tokens, and the removal of any account.

use std::collections::HashMap;

use ritmo_core::{BulkGap, Invalid, access::Rights};
use ritmo_proto::{AccountRecord, AccountSettings, Hello, SealedAccount, SealedToken, Serving};
use serde::{Deserialize, Serialize};

use super::{Account, Draft, Origin, Record, Registration};

/// What a worker's config would say of an account.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stored {
    #[serde(with = "SealedLayout")]
    pub token: SealedToken,
    budget: String,
    bulk_gap: String,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "SealedToken")]
struct SealedLayout {
    sealing_key: String,
    #[serde(with = "hex")]
    sealed: Vec<u8>,
    fingerprint: String,
}

impl Registration {
    /// A stored account, and how a worker would announce it.
    pub fn of_stored(
        account: &str,
        settings: AccountSettings,
        token: SealedToken,
    ) -> Result<(Self, Serving), Invalid> {
        let AccountSettings { provider, instance, budget, bulk_gap } = settings;
        let gap = (!bulk_gap.is_empty()).then(|| BulkGap::try_from(bulk_gap.clone())).transpose();
        let gap = gap.map_err(|problem| Invalid::new("bulk_gap", problem))?.unwrap_or_default();
        let serving = Serving {
            account: account.into(),
            provider,
            instance,
            token_fingerprint: token.fingerprint.clone(),
            budget: budget.clone(),
            bulk_gap_min_seconds: gap.least.as_secs_f64(),
            bulk_gap_max_seconds: gap.most.as_secs_f64(),
            ..Serving::default()
        };
        let origin = Origin::Stored(Box::new(Stored { token, budget, bulk_gap }));
        Ok((Self { origin, ..Self::try_from(&serving)? }, serving))
    }
}

impl Account {
    pub fn stored(&self) -> Option<&Stored> {
        self.origin.stored()
    }

    pub fn is_removed(&self) -> bool {
        matches!(self.origin, Origin::Removed | Origin::Purging)
    }

    pub fn settings(&self) -> AccountSettings {
        let budget = self.named.as_ref().and_then(|id| id.as_str().splitn(3, ':').nth(2));
        AccountSettings {
            provider: self.budget.provider().into(),
            instance: self.instance.clone(),
            budget: self.stored().map_or(budget.unwrap_or_default(), |it| &it.budget).into(),
            bulk_gap: self.stored().map(|it| it.bulk_gap.clone()).unwrap_or_default(),
        }
    }

    pub fn sealed(&self, name: &str) -> Option<SealedAccount> {
        Some(SealedAccount {
            account: name.into(),
            provider: self.budget.provider().into(),
            instance: self.instance.clone(),
            token: Some(self.stored()?.token.clone()),
        })
    }

    pub fn record(&self, name: &str) -> AccountRecord {
        let token = self.stored().map(|it| it.token.clone()).unwrap_or_default();
        AccountRecord {
            account: name.into(),
            settings: Some(self.settings()),
            stored: self.stored().is_some(),
            token_fingerprint: token.fingerprint,
            sealing_key: token.sealing_key,
            abandoned: false,
        }
    }
}

/// Which stored accounts a worker can send for.
#[derive(Debug, Clone)]
pub struct Opener {
    pub sealing_keys: Vec<String>,
    /// By provider, the longest that one send can take, in seconds.
    pub timeouts: HashMap<String, f64>,
    pub rights: Rights,
}

impl Opener {
    pub fn new(hello: &Hello, rights: Rights) -> Self {
        Self { sealing_keys: hello.sealing_keys.clone(), timeouts: hello.timeouts.clone(), rights }
    }

    /// `None` if the account is not for this worker, and else what the worker lacks for it, if anything.
    pub fn serves(&self, name: &str, account: &Account) -> Option<Result<(), &'static str>> {
        let stored = account.stored().filter(|_| self.rights.covers(name))?;
        if !self.sealing_keys.contains(&stored.token.sealing_key) {
            Some(Err("the sealing key that the account's token is sealed to"))
        } else if !self.timeouts.contains_key(account.budget.provider()) {
            Some(Err("the account's provider in its config"))
        } else {
            Some(Ok(()))
        }
    }

    /// The key that it seals tokens to. A confined worker has no say in what others' are sealed to.
    pub fn first_key(&self) -> Option<&String> {
        self.sealing_keys.first().filter(|_| !self.rights.is_confined())
    }
}

impl Draft<'_> {
    /// Leaves of an account only what is needed to find its jobs. Stored keys lose it, since its name
    /// may go to another customer. Returns the keys that this leaves with no account, and so revokes.
    pub fn remove_account(&mut self, name: &str, provider: &str, origin: Origin) -> Vec<String> {
        let budget = self.account(name).map(|account| account.budget.clone());
        let left = Account { origin, ..Account::without_token(provider, name) };
        self.put(Record::Account(name.into(), Some(left)));
        if let Some(own) = budget.filter(|it| !it.is_named() && self.spenders(it).next().is_none())
        {
            self.put(Record::Budget(own, None));
        }
        let tokens = self.owners.iter().filter(|(_, owner)| *owner == name);
        for token in Vec::from_iter(tokens.map(|(token, _)| token.clone())) {
            let holder = self.by_token.of(&token).next().cloned();
            self.put(Record::Token(token, holder));
        }

        let keys =
            self.keys.values().filter(|key| key.rights.is_confined() && key.rights.covers(name));
        let mut revoked = Vec::new();
        for mut key in Vec::from_iter(keys.cloned()) {
            key.rights.accounts.iter_mut().for_each(|accounts| _ = accounts.remove(name));
            let key_name = key.rights.name.clone();
            let key = Some(key).filter(|key| key.rights.accounts.iter().flatten().next().is_some());
            revoked.extend(key.is_none().then(|| key_name.clone()));
            self.put_key(&key_name, key);
        }
        revoked
    }

    /// Ends a purge.
    pub fn forget_account(&mut self, name: &str) {
        if self.account(name).is_some_and(|account| account.origin == Origin::Purging) {
            self.put(Record::Account(name.into(), None));
        }
    }

    /// Takes a token that has been sealed anew, unless it has been replaced meanwhile.
    pub fn reseal(&mut self, name: &str, provider: &str, token: &SealedToken) -> bool {
        let is_same = |account: &&Account| {
            let stored = account.stored().filter(|_| account.budget.provider() == provider);
            stored.is_some_and(|stored| stored.token.fingerprint == token.fingerprint)
        };
        let Some(mut account) = self.account(name).filter(is_same).cloned() else { return false };
        if let Origin::Stored(stored) = &mut account.origin {
            stored.token = token.clone();
        }
        self.put(Record::Account(name.into(), Some(account)));
        true
    }
}
