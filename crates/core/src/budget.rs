//! The names of budgets.

use std::{fmt, str::FromStr, sync::Arc};

use ritmo_proto::{Budget, budget::Owner};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{Invalid, bounds};

/// The SHA-256 of a token, which stands for it everywhere but in a worker or the proxy.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Fingerprint([u8; 32]);

impl Fingerprint {
    pub fn of(token: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(token).into())
    }

    pub fn bytes(&self) -> [u8; 32] {
        self.0
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

/// A budget's name in Redis: `zapster:t:` and 32 digits of a fingerprint, `zapster:n:` and a name,
/// `zapster:a:` and an account, or `zapster:anonymous`. A scope's is `zapster:s:`, its name and a digest.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct BudgetId(Arc<str>);

impl BudgetId {
    const DIGITS: usize = 32;

    pub fn of_token(provider: &str, fingerprint: &str) -> Result<Self, Invalid> {
        if fingerprint.len() != 64 || !fingerprint.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            let problem = "must be the SHA-256 of the token, as 64 hex digits";
            return Err(Invalid::new("token_fingerprint", problem));
        }
        let mut id = [provider, ":t:", &fingerprint[..Self::DIGITS]].concat();
        id[provider.len()..].make_ascii_lowercase();
        Ok(Self(id.into()))
    }

    pub fn named(provider: &str, name: &str) -> Result<Self, Invalid> {
        bounds::name("name", name)?;
        Ok(Self([provider, ":n:", name].concat().into()))
    }

    pub fn anonymous(provider: &str) -> Self {
        Self([provider, ":anonymous"].concat().into())
    }

    /// The budget of an account whose token is not known yet.
    pub fn stand_in(provider: &str, account: &str) -> Self {
        Self([provider, ":a:", account].concat().into())
    }

    /// The budget of one of a token's instances, where the provider counts each by itself. A name
    /// joins instances as it joins tokens.
    pub fn of_instance(self, instance: &str) -> Self {
        if instance.is_empty() || !self.is_token() {
            return self;
        }
        let digits = Fingerprint::of([self.as_str(), ":", instance].concat()).to_string();
        Self([self.provider(), ":t:", &digits[..Self::DIGITS]].concat().into())
    }

    pub(crate) fn of_scope(provider: &str, name: &str, digest: &str) -> Self {
        Self([provider, ":s:", name, ":", digest].concat().into())
    }

    /// The own budget of the token that a caller gives along with a budget's name.
    pub fn of_token_under_name(budget: &Budget) -> Result<Option<Self>, Invalid> {
        let field = "for_token_fingerprint";
        match (&budget.owner, budget.for_token_fingerprint.as_str()) {
            (_, "") => Ok(None),
            (Some(Owner::Name(_)), digits) => Self::of_token(&budget.provider, digits)
                .map(Some)
                .map_err(|fault| Invalid::new(field, fault.problem)),
            _ => Err(Invalid::new(field, "goes only with name")),
        }
    }

    pub fn provider(&self) -> &str {
        self.0.split_once(':').map_or("", |(provider, _)| provider)
    }

    pub fn is_anonymous(&self) -> bool {
        self.0.split_once(':').is_some_and(|(_, owner)| owner == "anonymous")
    }

    pub fn is_token(&self) -> bool {
        self.0.split_once(':').is_some_and(|(_, owner)| owner.starts_with("t:"))
    }

    pub fn is_named(&self) -> bool {
        self.0.split_once(':').is_some_and(|(_, owner)| owner.starts_with("n:"))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<&Budget> for BudgetId {
    type Error = Invalid;

    fn try_from(budget: &Budget) -> Result<Self, Invalid> {
        crate::provider::check_name("provider", &budget.provider)?;
        match &budget.owner {
            Some(Owner::TokenFingerprint(digits)) => Self::of_token(&budget.provider, digits),
            Some(Owner::Name(name)) => Self::named(&budget.provider, name),
            Some(Owner::Anonymous(true)) => Ok(Self::anonymous(&budget.provider)),
            _ => Err(Invalid::new("owner", "set token_fingerprint, name or anonymous")),
        }
    }
}

impl FromStr for BudgetId {
    type Err = Invalid;

    fn from_str(id: &str) -> Result<Self, Invalid> {
        let owner = id.split_once(':').map_or("", |(_, owner)| owner);
        let valid = match owner.split_once(':') {
            Some(("t", digits)) => {
                digits.len() == Self::DIGITS
                    && digits.bytes().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'))
            }
            Some(("n" | "a", name)) => bounds::name("name", name).is_ok(),
            _ => owner == "anonymous",
        };
        valid.then(|| Self(id.into())).ok_or_else(|| Invalid::new("budget", "is not a budget's id"))
    }
}

impl TryFrom<String> for BudgetId {
    type Error = Invalid;

    fn try_from(id: String) -> Result<Self, Invalid> {
        id.parse()
    }
}

impl From<BudgetId> for String {
    fn from(id: BudgetId) -> Self {
        id.as_str().into()
    }
}

impl fmt::Display for BudgetId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fingerprint_is_plain_sha_256_in_any_letter_case() {
        let digits = Fingerprint::of("abc").to_string();
        assert_eq!(digits, "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
        let upper = BudgetId::of_token("zapster", &digits.to_uppercase()).unwrap();
        assert_eq!(upper.as_str(), "zapster:t:ba7816bf8f01cfea414140de5dae2223");
    }

    #[test]
    fn a_token_given_as_a_fingerprint_is_refused_and_not_repeated() {
        let error = BudgetId::of_token("zapster", "secret-token").unwrap_err();
        assert!(!error.to_string().contains("secret"));
    }
}
