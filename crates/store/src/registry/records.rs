//! What the registry stores. Each record is one JSON text.

use std::time::Duration;

use ritmo_core::{
    BudgetId, Limit,
    access::{KeyHash, Rights},
    bounds,
};
use serde::{Deserialize, Serialize};

use super::Stored;

/// A record with its name. `None` removes it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Record {
    Account(String, Option<Account>),
    /// The account that a token belongs to, or did before a rotation.
    Token(BudgetId, Option<String>),
    /// What was ordered for a budget itself, and not through an account.
    Budget(BudgetId, Option<Restraint>),
    Key(String, Option<StoredKey>),
}

impl Record {
    /// Its field in the registry's hash, and whether that exists.
    pub fn field(&self) -> (String, bool) {
        match self {
            Self::Account(name, account) => (format!("account:{name}"), account.is_some()),
            Self::Token(token, owner) => (format!("token:{token}"), owner.is_some()),
            Self::Budget(id, restraint) => (format!("budget:{id}"), restraint.is_some()),
            Self::Key(name, key) => (format!("key:{name}"), key.is_some()),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Account {
    /// The budget that it spends, which also tells its provider.
    pub budget: BudgetId,
    pub mean_bulk_gap: Duration,
    /// Empty until a worker has named it.
    pub instance: String,
    /// Its `budget` name.
    pub(crate) named: Option<BudgetId>,
    /// Its latest token, as the budget that the token would have by itself.
    pub(crate) token: Option<BudgetId>,
    pub(crate) restraint: Restraint,
    #[serde(default)]
    pub origin: Origin,
}

/// Where an account comes from.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// A worker's config named it, and its coordinator's did not.
    #[default]
    Workers,
    /// A coordinator's config named it.
    Config,
    Stored(Box<Stored>),
    /// It has been removed, and its jobs can still be read.
    Removed,
    Purging,
}

impl Origin {
    pub fn stored(&self) -> Option<&Stored> {
        if let Self::Stored(stored) = self { Some(stored) } else { None }
    }
}

impl Account {
    /// An account whose token is not known yet.
    pub fn without_token(provider: &str, name: &str) -> Self {
        Self {
            budget: BudgetId::stand_in(provider, name),
            mean_bulk_gap: Duration::ZERO,
            instance: String::new(),
            named: None,
            token: None,
            restraint: Restraint::default(),
            origin: Origin::default(),
        }
    }
}

/// An API key that was made at run time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StoredKey {
    pub hash: KeyHash,
    pub rights: Rights,
}

/// The pause and the cap that an operator has put on one account or budget.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Restraint {
    pub paused: bool,
    pub cap: Vec<Limit>,
}

/// What an operator can do to an account or a budget.
#[derive(Debug, Clone, PartialEq)]
pub enum Order {
    Pause,
    Resume,
    /// No limits clears the cap.
    Cap(Vec<Limit>),
}

impl Restraint {
    pub fn is_empty(&self) -> bool {
        !self.paused && self.cap.is_empty()
    }

    pub fn obey(&mut self, order: &Order) {
        match order {
            Order::Pause => self.paused = true,
            Order::Resume => self.paused = false,
            Order::Cap(limits) => self.cap.clone_from(limits),
        }
    }

    /// Takes the stricter of the two in every respect. Of more windows than a budget can have, those
    /// that allow the lowest rates stay.
    pub fn tighten(&mut self, other: &Self) {
        self.paused |= other.paused;
        self.cap.extend(&other.cap);
        self.cap.sort_by_key(|limit| (limit.window(), limit.requests()));
        self.cap.dedup_by_key(|limit| limit.window());
        self.cap.sort_by(|a, b| a.rate().total_cmp(&b.rate()));
        self.cap.truncate(bounds::LIMITS);
        self.cap.sort_by_key(|limit| limit.window());
    }
}
