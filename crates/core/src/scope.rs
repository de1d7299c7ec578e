//! The names of scopes: limits inside a budget, such as one for each recipient.

use std::{fmt, str::FromStr, sync::Arc};

use sha2::{Digest, Sha256};

use crate::{BudgetId, Invalid, provider::check_name};

/// One of a provider's scopes, for one key. The key is kept only as a digest, since it may be a
/// phone number.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct ScopeId {
    name: Arc<str>,
    key: [u8; 12],
}

impl ScopeId {
    pub fn new(name: Arc<str>, key: &str) -> Self {
        let digest = Sha256::digest(key);
        Self { name, key: std::array::from_fn(|at| digest[at]) }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// A scope is paced as a budget of its own, which lies inside `budget`.
    pub fn within(&self, budget: &BudgetId) -> BudgetId {
        let digest = Sha256::new().chain_update(self.key).chain_update(budget.as_str()).finalize();
        BudgetId::of_scope(budget.provider(), &self.name, &hex::encode(&digest[..self.key.len()]))
    }
}

impl fmt::Display for ScopeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.name, hex::encode(self.key))
    }
}

impl FromStr for ScopeId {
    type Err = Invalid;

    fn from_str(id: &str) -> Result<Self, Invalid> {
        let (name, digits) = id.split_once('.').unwrap_or_default();
        check_name("scope", name)?;
        let mut key = [0; 12];
        hex::decode_to_slice(digits, &mut key).map_err(|_| Invalid::new("scope", "has no key"))?;
        Ok(Self { name: name.into(), key })
    }
}
