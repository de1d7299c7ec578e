//! Turns the registry of Ritmo 0.1.0 into records.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use ritmo_core::BudgetId;

use crate::registry::{Account, Record};

pub struct OldRegistry {
    /// By name: 1 if it has a budget name and else 0, its mean gap in milliseconds, and its budget.
    accounts: BTreeMap<String, String>,
    /// From a token to the budget that it is counted in.
    aliases: BTreeMap<BudgetId, BudgetId>,
}

impl OldRegistry {
    pub fn new(accounts: Vec<(String, String)>, aliases: Vec<(String, String)>) -> Self {
        let alias = |(from, to): (String, String)| from.parse().ok().zip(to.parse().ok());
        Self {
            accounts: accounts.into_iter().collect(),
            aliases: aliases.into_iter().filter_map(alias).collect(),
        }
    }

    /// Two steps at most: a new token to its account's first one, and that to a name.
    pub fn resolve<'a>(&'a self, id: &'a BudgetId) -> &'a BudgetId {
        let step = |id| self.aliases.get(id).unwrap_or(id);
        step(step(id))
    }

    fn account(&self, text: &str) -> Option<Account> {
        let (named, rest) = text.split_once(' ')?;
        let (gap, budget) = rest.split_once(' ')?;
        let own: BudgetId = budget.parse().ok()?;
        Some(Account {
            budget: self.resolve(&own).clone(),
            mean_bulk_gap: Duration::from_millis(gap.parse().ok()?),
            instance: String::new(),
            named: (named == "1").then(|| own.clone()),
            token: own.is_token().then_some(own),
            restraint: Default::default(),
            origin: Default::default(),
        })
    }

    /// Format 1 knows a token's budget and not its account, so any account of that budget stands for
    /// it until a worker brings the token.
    pub fn records(&self) -> Vec<Record> {
        let read = |(name, text): (&String, &String)| Some((name.clone(), self.account(text)?));
        let mut accounts: BTreeMap<_, _> = self.accounts.iter().filter_map(read).collect();
        let mut owners = BTreeMap::new();
        let mut spenders = HashMap::new();
        for (name, account) in &accounts {
            owners.extend(account.token.clone().map(|token| (token, name.clone())));
            spenders.insert(account.budget.clone(), name.clone());
        }
        for token in self.aliases.keys() {
            let Some(name) = spenders.get(self.resolve(token)) else { continue };
            owners.entry(token.clone()).or_insert_with(|| name.clone());
            // An account that was paused before its first worker kept its stand-in budget.
            if let Some(account) = accounts.get_mut(name).filter(|it| !it.budget.is_named()) {
                account.token.get_or_insert_with(|| token.clone());
            }
        }
        let accounts = accounts.into_iter().map(|(name, it)| Record::Account(name, Some(it)));
        accounts
            .chain(owners.into_iter().map(|(token, name)| Record::Token(token, Some(name))))
            .collect()
    }
}
