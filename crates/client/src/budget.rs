//! Names the quota that a request spends.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
};

use ritmo_core::{BudgetId, Fingerprint, Invalid};
use ritmo_proto::budget::Owner;

/// The shared state of one quota. Cheap to clone. A faulty name shows as an error of `acquire`.
#[derive(Debug, Clone)]
pub struct Budget(Arc<HashedBudget>);

#[derive(Debug)]
struct HashedBudget {
    proto: ritmo_proto::Budget,
    hash: Result<u64, Invalid>,
}

impl Budget {
    /// The budget of a token. Only the token's SHA-256 is kept, and only that leaves the process.
    pub fn token(provider: impl Into<String>, token: impl AsRef<[u8]>) -> Self {
        Self::new(provider.into(), Owner::TokenFingerprint(Fingerprint::of(token).to_string()))
    }

    /// The budget of a token that the provider counts together with others, which share `name`.
    /// An account's token stays in the account's budget, and a paused or capped one in its own.
    pub fn shared(
        provider: impl Into<String>,
        name: impl Into<String>,
        token: impl AsRef<[u8]>,
    ) -> Self {
        let for_token_fingerprint = Fingerprint::of(token).to_string();
        let (provider, owner) = (provider.into(), Some(Owner::Name(name.into())));
        Self::of(ritmo_proto::Budget { provider, owner, for_token_fingerprint, instance: None })
    }

    /// A budget by its name alone. Where the request has a token, prefer [`Self::shared`], since
    /// Ritmo cannot apply the pause of a token that it is not told of.
    pub fn named(provider: impl Into<String>, name: impl Into<String>) -> Self {
        Self::new(provider.into(), Owner::Name(name.into()))
    }

    /// The one budget of a provider's requests that carry no token.
    pub fn anonymous(provider: impl Into<String>) -> Self {
        Self::new(provider.into(), Owner::Anonymous(true))
    }

    /// Names the instance that the request is for. A provider that counts each instance of a token
    /// by itself, as Meta does, needs it. An empty one stands for none.
    pub fn instance(&self, instance: impl Into<String>) -> Self {
        Self::of(ritmo_proto::Budget { instance: Some(instance.into()), ..self.to_proto() })
    }

    /// The budget as the gRPC API names it.
    pub fn to_proto(&self) -> ritmo_proto::Budget {
        self.0.proto.clone()
    }

    fn new(provider: String, owner: Owner) -> Self {
        Self::of(ritmo_proto::Budget { provider, owner: Some(owner), ..Default::default() })
    }

    fn of(proto: ritmo_proto::Budget) -> Self {
        let instance = proto.instance.as_deref().unwrap_or_default();
        let hash = BudgetId::try_from(&proto).map(|id| shared_hash(id.of_instance(instance)));
        Self(Arc::new(HashedBudget { proto, hash: hash.map_err(|fault| fault.within("budget")) }))
    }

    /// Picks the budget's coordinator.
    pub(crate) fn hash(&self) -> Result<u64, Invalid> {
        self.0.hash.clone()
    }
}

/// A hash that every process of a fleet agrees on. Where they do not, only Redis works harder.
pub(crate) fn shared_hash(value: impl std::hash::Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}
