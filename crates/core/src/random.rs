//! Makes keys and ids that no other process makes.

use std::hash::{BuildHasher, RandomState};

/// A key that no other message, claim or request has.
pub fn random_key() -> String {
    // The system seeds `RandomState`, so replicas that start in step still differ.
    let random = RandomState::new();
    format!("{:016x}{:016x}", random.hash_one(0), random.hash_one(1))
}
