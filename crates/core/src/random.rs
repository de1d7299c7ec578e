//! Makes keys and ids that no other process makes.

use std::hash::{BuildHasher, RandomState};

use secrecy::SecretString;

use crate::Invalid;

/// A key that no other message, claim or request has.
pub fn random_key() -> String {
    // The system seeds `RandomState`, so replicas that start in step still differ.
    let random = RandomState::new();
    format!("{:016x}{:016x}", random.hash_one(0), random.hash_one(1))
}

/// `prefix`, and then 256 bits that nobody can guess, as hex digits.
pub fn random_secret(prefix: &str) -> Result<SecretString, Invalid> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|error| {
        Invalid::new("key", format!("the system gave no random bytes: {error}"))
    })?;
    Ok([prefix, &hex::encode(bytes)].concat().into())
}
