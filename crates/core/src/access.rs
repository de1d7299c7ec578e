//! API keys and what each may do.

use serde::Deserialize;
use subtle::ConstantTimeEq;

use sha2::{Digest, Sha256};

/// What a key may do. `admin` may do everything.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Permits,
    Enqueue,
    Worker,
    Metrics,
    Admin,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Denied {
    #[error("the API key is missing or wrong")]
    UnknownKey,
    #[error("the API key lacks the role `{}`", format!("{:?}", .0).to_lowercase())]
    Lacks(Role),
}

/// The live keys. With none, everyone who can connect may do everything.
#[derive(Debug, Clone, Default)]
pub struct Keys(Vec<([u8; 32], Vec<Role>)>);

impl Keys {
    pub fn add(&mut self, key: &str, roles: Vec<Role>) {
        self.0.push((Sha256::digest(key).into(), roles));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Compares digests in constant time, so that timing shows neither a key nor its length.
    pub fn allow(&self, key: Option<&[u8]>, role: Role) -> Result<(), Denied> {
        if self.is_empty() {
            return Ok(());
        }
        let digest = Sha256::digest(key.ok_or(Denied::UnknownKey)?);
        let mut verdict = Err(Denied::UnknownKey);
        for (known, roles) in &self.0 {
            if bool::from(known.ct_eq(&digest)) && verdict.is_err() {
                let allowed = roles.contains(&role) || roles.contains(&Role::Admin);
                verdict = if allowed { Ok(()) } else { Err(Denied::Lacks(role)) };
            }
        }
        verdict
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_has_only_its_roles() {
        let mut keys = Keys::default();
        keys.add("old", vec![Role::Permits]);
        keys.add("new", vec![Role::Permits]);
        keys.add("root", vec![Role::Admin]);
        for key in ["old", "new", "root"] {
            assert_eq!(keys.allow(Some(key.as_bytes()), Role::Permits), Ok(()));
        }
        assert_eq!(keys.allow(Some(b"old"), Role::Admin), Err(Denied::Lacks(Role::Admin)));
        assert_eq!(keys.allow(Some(b"ol"), Role::Permits), Err(Denied::UnknownKey));
        assert_eq!(keys.allow(None, Role::Permits), Err(Denied::UnknownKey));
    }
}
