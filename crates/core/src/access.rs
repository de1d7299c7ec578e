//! API keys, and what each may do.

use std::{
    collections::{BTreeSet, HashMap},
    fmt,
    str::FromStr,
    sync::Arc,
};

use secrecy::SecretString;
use serde::{Deserialize, Serialize, de::IntoDeserializer};
use sha2::{Digest, Sha256};

use crate::{Invalid, bounds, random_secret};

/// How the keys start that Ritmo makes and stores. It also lets a secret scanner find them.
const STORED_PREFIX: &str = "ritmo_key_";

/// The cookie in which a browser shows its key to the console.
pub const KEY_COOKIE: &str = "ritmo_key";

/// What a key is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Permits,
    Enqueue,
    Read,
    Receipts,
    Worker,
    Metrics,
    Admin,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for Role {
    type Err = serde::de::value::Error;

    fn from_str(word: &str) -> Result<Self, Self::Err> {
        Self::deserialize(word.into_deserializer())
    }
}

/// What an operation asks of its caller's key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Need {
    /// Any live key will do.
    Key,
    Permits,
    Enqueue,
    /// Looks at one job, batch or account that the caller names.
    Follow,
    /// Lists or searches.
    Read,
    /// Changes jobs that are there.
    Edit,
    Receipts,
    /// Gives an account's budget an order.
    Steer,
    Work,
    Metrics,
    /// Changes or shows what belongs to the whole fleet, such as its accounts and keys.
    Manage,
    /// As `Manage`, for the one call that must be answered while Redis is away.
    Diagnose,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Denied {
    #[error("the API key is missing or wrong")]
    UnknownKey,
    #[error("the API key lacks the role `{0}`")]
    Lacks(Role),
    /// It reads the same whether or not what was asked for exists.
    #[error("the API key is confined to accounts, and this lies outside them")]
    Confined,
    #[error("the API key is confined to accounts, and this needs one for all accounts")]
    FleetOnly,
}

/// The SHA-256 of a key, which is all that is kept of it. Looking one up in a table can show in its
/// timing only the hash, and never the key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct KeyHash(#[serde(with = "hex")] [u8; 32]);

impl KeyHash {
    pub fn of(key: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(key).into())
    }
}

/// A key's name and what it may do.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rights {
    /// Empty for [`Self::of_anyone`].
    pub name: String,
    pub roles: BTreeSet<Role>,
    /// The accounts that it is confined to, if it is.
    pub accounts: Option<BTreeSet<String>>,
}

impl Rights {
    pub fn new(name: &str, roles: &[Role], accounts: Option<&[String]>) -> Result<Self, Invalid> {
        bounds::name("name", name)?;
        if roles.is_empty() {
            return Err(Invalid::new("roles", "is empty"));
        }
        if let Some(accounts) = accounts {
            if !(1..=bounds::PAGE).contains(&accounts.len()) {
                let problem =
                    format!("takes 1 to {} names; leave it out for all accounts", bounds::PAGE);
                return Err(Invalid::new("accounts", problem));
            }
            accounts.iter().try_for_each(|account| bounds::name("accounts", account))?;
            if roles.contains(&Role::Metrics) {
                let problem = "cannot go with the role `metrics`, which shows every account";
                return Err(Invalid::new("accounts", problem));
            }
        }
        Ok(Self {
            name: name.into(),
            roles: roles.iter().copied().collect(),
            accounts: accounts.map(|accounts| accounts.iter().cloned().collect()),
        })
    }

    /// Those of every caller of a fleet that has no keys.
    pub fn of_anyone() -> Self {
        Self { name: String::new(), roles: [Role::Admin].into(), accounts: None }
    }

    pub fn is_confined(&self) -> bool {
        self.accounts.is_some()
    }

    pub fn allow(&self, need: Need) -> Result<(), Denied> {
        // What a confined key can list and change is only its own, so `enqueue` is enough for that.
        let roles: &[Role] = match (need, self.is_confined()) {
            (Need::Key, _) => return Ok(()),
            (Need::Metrics | Need::Manage | Need::Diagnose, true) => return Err(Denied::FleetOnly),
            (Need::Permits, _) => &[Role::Permits],
            (Need::Enqueue, _) | (Need::Edit, true) => &[Role::Enqueue],
            (Need::Follow, _) | (Need::Read, true) => &[Role::Enqueue, Role::Read],
            (Need::Read, false) => &[Role::Read],
            (Need::Receipts, _) => &[Role::Receipts],
            (Need::Work, _) => &[Role::Worker],
            (Need::Metrics, false) => &[Role::Metrics],
            (Need::Edit | Need::Steer | Need::Manage | Need::Diagnose, _) => &[Role::Admin],
        };
        let is_allowed = roles.iter().chain(&[Role::Admin]).any(|role| self.roles.contains(role));
        if is_allowed { Ok(()) } else { Err(Denied::Lacks(roles[0])) }
    }

    pub fn covers(&self, account: &str) -> bool {
        self.accounts.as_ref().is_none_or(|accounts| accounts.contains(account))
    }
}

impl From<&Rights> for ritmo_proto::ApiKey {
    fn from(rights: &Rights) -> Self {
        Self {
            name: rights.name.clone(),
            roles: rights.roles.iter().map(Role::to_string).collect(),
            accounts: rights.accounts.iter().flatten().cloned().collect(),
            in_config: false,
        }
    }
}

/// So that a client can tell what its key may do by the coordinator's own rule.
impl TryFrom<&ritmo_proto::ApiKey> for Rights {
    type Error = Invalid;

    fn try_from(key: &ritmo_proto::ApiKey) -> Result<Self, Invalid> {
        let roles = key.roles.iter().map(|role| role.parse()).collect::<Result<_, _>>();
        Ok(Self {
            name: key.name.clone(),
            roles: roles.map_err(|_| Invalid::new("roles", "holds one that is unknown here"))?,
            accounts: (!key.accounts.is_empty()).then(|| key.accounts.iter().cloned().collect()),
        })
    }
}

/// Keys by their hashes.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Keys(HashMap<KeyHash, Arc<Rights>>);

impl Keys {
    pub fn insert(&mut self, hash: KeyHash, rights: Rights) {
        self.0.insert(hash, Arc::new(rights));
    }

    pub fn remove(&mut self, hash: &KeyHash) {
        self.0.remove(hash);
    }

    pub fn get(&self, hash: &KeyHash) -> Option<&Arc<Rights>> {
        self.0.get(hash)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Rights> {
        self.0.values().map(Arc::as_ref)
    }
}

/// Makes a key that is to be stored.
pub fn new_stored_key() -> Result<SecretString, Invalid> {
    random_secret(STORED_PREFIX)
}

/// Whether a key looks like one of [`new_stored_key`], which only a coordinator can know.
pub fn looks_stored(key: &[u8]) -> bool {
    key.starts_with(STORED_PREFIX.as_bytes())
}

/// The key in the value of an `Authorization` header.
pub fn bearer(header: &[u8]) -> Option<&[u8]> {
    let (scheme, key) = header.split_at_checked(7)?;
    scheme.eq_ignore_ascii_case(b"bearer ").then_some(key)
}

#[cfg(test)]
mod tests {
    use super::{Need::*, *};

    fn allowed(role: Role, accounts: Option<&[String]>) -> Vec<Need> {
        let rights = Rights::new("key", &[role], accounts).unwrap();
        let all = [Permits, Enqueue, Follow, Read, Edit, Receipts, Steer, Work, Metrics, Manage];
        all.into_iter().filter(|need| rights.allow(*need).is_ok()).collect()
    }

    #[test]
    fn confinement_lets_a_sender_tend_its_own_jobs_and_keeps_an_admin_from_the_fleet() {
        let clinic = Some(&["clinic".to_owned()][..]);
        assert_eq!(allowed(Role::Enqueue, None), [Enqueue, Follow]);
        assert_eq!(allowed(Role::Enqueue, clinic), [Enqueue, Follow, Read, Edit]);
        assert_eq!(allowed(Role::Read, None), [Follow, Read]);
        assert_eq!(allowed(Role::Read, clinic), [Follow, Read]);
        assert_eq!(allowed(Role::Admin, None).len(), 10);
        let within = [Permits, Enqueue, Follow, Read, Edit, Receipts, Steer, Work];
        assert_eq!(allowed(Role::Admin, clinic), within);
    }

    #[test]
    fn rights_are_the_same_after_the_wire() {
        let confined = Rights::new("key", &[Role::Read], Some(&["clinic".into()])).unwrap();
        for rights in [confined, Rights::of_anyone()] {
            assert_eq!(Rights::try_from(&ritmo_proto::ApiKey::from(&rights)).unwrap(), rights);
        }
    }

    #[test]
    fn an_empty_list_of_accounts_is_never_read_as_all() {
        assert_eq!(Rights::new("key", &[Role::Read], Some(&[])).unwrap_err().field, "accounts");
    }
}
