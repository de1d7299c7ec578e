//! API keys.

use ritmo_core::Invalid;
use ritmo_proto::{AddKeyResponse, ApiKey, ListKeysResponse};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A key's name and what it may do.
#[derive(Serialize, ToSchema)]
#[schema(as = Key)]
pub struct KeyDocument {
    /// Empty for a caller of a fleet that has no keys.
    name: String,
    roles: Vec<String>,
    /// The accounts that it is confined to. With none it is not confined.
    accounts: Vec<String>,
    /// In a list of keys: it is in the config, and not stored.
    in_config: bool,
}

impl From<ApiKey> for KeyDocument {
    fn from(ApiKey { name, roles, accounts, in_config }: ApiKey) -> Self {
        Self { name, roles, accounts, in_config }
    }
}

/// All keys, by name.
#[derive(Serialize, ToSchema)]
pub struct KeyList {
    keys: Vec<KeyDocument>,
}

impl From<ListKeysResponse> for KeyList {
    fn from(list: ListKeysResponse) -> Self {
        Self { keys: list.keys.into_iter().map(KeyDocument::from).collect() }
    }
}

/// A key to make.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewKey {
    #[schema(min_length = 1, max_length = 200)]
    name: String,
    /// Each is `permits`, `enqueue`, `read`, `receipts`, `worker`, `metrics` or `admin`.
    #[schema(min_items = 1, examples(json!(["enqueue"])))]
    roles: Vec<String>,
    /// The accounts to confine it to. Leave it out for a key that is not confined.
    #[schema(min_items = 1)]
    accounts: Option<Vec<String>>,
}

impl TryFrom<NewKey> for ApiKey {
    type Error = Invalid;

    fn try_from(NewKey { name, roles, accounts }: NewKey) -> Result<Self, Invalid> {
        if accounts.as_ref().is_some_and(Vec::is_empty) {
            return Err(Invalid::new("accounts", "is empty; leave it out for all accounts"));
        }
        Ok(Self { name, roles, accounts: accounts.unwrap_or_default(), in_config: false })
    }
}

/// A key that has been made.
#[derive(Serialize, ToSchema)]
pub struct AddedKey {
    key: KeyDocument,
    /// What its holder shows. It is never shown again.
    secret: String,
    /// It is the fleet's first key, so every call needs one from now on.
    is_first: bool,
}

impl From<AddKeyResponse> for AddedKey {
    fn from(AddKeyResponse { key, secret, is_first }: AddKeyResponse) -> Self {
        Self { key: key.unwrap_or_default().into(), secret, is_first }
    }
}

/// A key that has been revoked.
#[derive(Serialize, ToSchema)]
pub struct RevokedKey {
    /// Its name.
    pub revoked: String,
}
