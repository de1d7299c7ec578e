//! The registry's records in memory, and what follows from them.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use ritmo_core::{BudgetId, Orders, access::Keys};

use super::{
    Account, Registration, StoredKey,
    records::{Record, Restraint},
};

/// All the records at one version.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Contents {
    pub(super) version: u64,
    accounts: BTreeMap<String, Account>,
    /// The account of each token.
    pub(super) owners: HashMap<BudgetId, String>,
    pub(super) budgets: HashMap<BudgetId, Restraint>,
    pub(super) by_budget: Index,
    /// By latest token.
    pub(super) by_token: Index,
    /// By budget, only the accounts that are paused or capped.
    pub(super) restrained: Index,
    pub(super) keys: BTreeMap<String, StoredKey>,
    by_hash: Keys,
}

/// Names of accounts, grouped.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Index(HashMap<BudgetId, BTreeSet<String>>);

impl Index {
    pub fn of(&self, id: &BudgetId) -> impl Iterator<Item = &String> + use<'_> {
        self.0.get(id).into_iter().flatten()
    }

    fn set(&mut self, id: &BudgetId, name: &str, listed: bool) {
        let names = self.0.entry(id.clone()).or_default();
        if listed {
            names.insert(name.to_owned());
        } else if names.remove(name) && names.is_empty() {
            self.0.remove(id);
        }
    }
}

impl Contents {
    pub fn account(&self, name: &str) -> Option<&Account> {
        self.accounts.get(name)
    }

    /// In order.
    pub fn account_names(&self) -> impl Iterator<Item = &String> {
        self.accounts.keys()
    }

    pub fn key(&self, name: &str) -> Option<&StoredKey> {
        self.keys.get(name)
    }

    pub fn keys(&self) -> &Keys {
        &self.by_hash
    }

    /// The accounts that spend a budget.
    pub fn spenders(&self, budget: &BudgetId) -> impl Iterator<Item = &String> + use<'_> {
        self.by_budget.of(budget)
    }

    /// Whether a registration touches the budget of no account but these. A `budget` name must be one
    /// that they have already, so that the answer does not show which other names are in use.
    pub fn stays_among(&self, new: &Registration, is_own: impl Fn(&String) -> bool) -> bool {
        let token = new.token.as_ref().ok().map(|token| self.resolve(token.clone()));
        let is_joined = |named| self.spenders(named).any(&is_own);
        token.is_none_or(|budget| {
            self.spenders(&budget).all(&is_own) || self.spenders(&budget).any(&is_own)
        }) && new.named.as_ref().is_none_or(is_joined)
    }

    /// The budget that `id` is counted in: its account's, or else itself.
    pub fn resolve(&self, id: BudgetId) -> BudgetId {
        self.owner(&id).map_or(id, |account| account.budget.clone())
    }

    /// The budget of a request that carries `token` and asks to be counted under `name`. The name
    /// cannot take a token away from its account, nor from an operator's orders.
    pub fn resolve_named(&self, name: BudgetId, token: BudgetId) -> BudgetId {
        match (self.owner(&token), self.orders(&token)) {
            (Some(account), _) => account.budget.clone(),
            (None, own) if own.paused => token,
            (None, own) if !own.cap.is_empty() && !self.orders(&name).paused => token,
            _ => name,
        }
    }

    /// What binds a budget: its own orders, and those of every account that spends it.
    pub fn orders(&self, budget: &BudgetId) -> Orders {
        let mut all = self.budgets.get(budget).cloned().unwrap_or_default();
        for account in self.restrained.of(budget).filter_map(|name| self.account(name)) {
            all.tighten(&account.restraint);
        }
        Orders { version: self.version, paused: all.paused, cap: all.cap }
    }

    /// The budgets that an operator has paused, by themselves or through an account.
    pub fn paused(&self) -> HashSet<BudgetId> {
        let with_orders = self.budgets.keys().chain(self.restrained.0.keys());
        with_orders.filter(|budget| self.orders(budget).paused).cloned().collect()
    }

    /// The budget from which a worker sends for an account, or `None` if it must not send.
    pub fn budget_for(&self, registration: &Registration) -> Option<BudgetId> {
        let account = self.account(&registration.account)?;
        let token = registration.token.as_ref().ok()?;
        if registration.disagreement(account).is_some() {
            return None;
        }
        // Midway through a rotation, the old token may have stayed with an account that shared it.
        // It is counted there, unless that would slip past this account's orders.
        let owner = self.owner(token).filter(|_| account.restraint.is_empty());
        Some(owner.unwrap_or(account).budget.clone())
    }

    /// An account that has changed its provider no longer answers for the tokens of the old one.
    pub(super) fn owner(&self, token: &BudgetId) -> Option<&Account> {
        let account = self.account(self.owners.get(token)?)?;
        (account.budget.provider() == token.provider()).then_some(account)
    }

    /// Returns the record as it was.
    pub(super) fn put(&mut self, record: Record) -> Record {
        fn replace<V>(map: &mut HashMap<BudgetId, V>, id: &BudgetId, new: Option<V>) -> Option<V> {
            match new {
                Some(new) => map.insert(id.clone(), new),
                None => map.remove(id),
            }
        }
        match record {
            Record::Account(name, new) => {
                let old = self.accounts.remove(&name);
                old.iter().for_each(|old| self.list(&name, old, false));
                if let Some(new) = new {
                    self.list(&name, &new, true);
                    self.accounts.insert(name.clone(), new);
                }
                Record::Account(name, old)
            }
            Record::Token(id, new) => {
                Record::Token(id.clone(), replace(&mut self.owners, &id, new))
            }
            Record::Budget(id, new) => {
                Record::Budget(id.clone(), replace(&mut self.budgets, &id, new))
            }
            Record::Key(name, new) => {
                let old = self.keys.remove(&name);
                old.iter().for_each(|old| self.by_hash.remove(&old.hash));
                if let Some(new) = new {
                    self.by_hash.insert(new.hash, new.rights.clone());
                    self.keys.insert(name.clone(), new);
                }
                Record::Key(name, old)
            }
        }
    }

    fn list(&mut self, name: &str, account: &Account, listed: bool) {
        self.by_budget.set(&account.budget, name, listed);
        if let Some(token) = &account.token {
            self.by_token.set(token, name, listed);
        }
        if !account.restraint.is_empty() {
            self.restrained.set(&account.budget, name, listed);
        }
    }
}
