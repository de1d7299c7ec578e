//! Accounts. No document ever holds a token.

use ritmo_proto::{
    AccountRecord, ListAccountsResponse, RemoveAccountResponse, ResealTokensResponse,
};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

/// An account, without its token.
#[derive(Serialize, ToSchema)]
#[schema(as = Account)]
pub struct AccountDocument {
    account: String,
    provider: String,
    instance: String,
    /// Its `budget` name, or empty.
    budget: String,
    /// Such as `30s..60s`, or empty. Shown only for a stored account.
    bulk_gap: String,
    /// It was stored at run time, and does not come from a config.
    stored: bool,
    /// For a stored account, the SHA-256 of its token.
    token_fingerprint: String,
    /// For a stored account, the public key that its token is sealed to.
    sealing_key: String,
    /// It came from a config that no longer names it, so it takes no new message.
    abandoned: bool,
}

impl From<AccountRecord> for AccountDocument {
    fn from(record: AccountRecord) -> Self {
        let AccountRecord { account, settings, stored, token_fingerprint, sealing_key, abandoned } =
            record;
        let ritmo_proto::AccountSettings { provider, instance, budget, bulk_gap } =
            settings.unwrap_or_default();
        Self {
            account,
            provider,
            instance,
            budget,
            bulk_gap,
            stored,
            token_fingerprint,
            sealing_key,
            abandoned,
        }
    }
}

/// A page of accounts, by name.
#[derive(Serialize, ToSchema)]
pub struct AccountPage {
    accounts: Vec<AccountDocument>,
    /// Empty on the last page.
    next_page_token: String,
}

impl From<ListAccountsResponse> for AccountPage {
    fn from(page: ListAccountsResponse) -> Self {
        let accounts = page.accounts.into_iter().map(AccountDocument::from).collect();
        Self { accounts, next_page_token: page.next_page_token }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(crate) struct AccountQuery {
    /// Up to 1,000, which is the default.
    #[param(minimum = 1, maximum = 1000)]
    pub limit: Option<u32>,
    /// `next_page_token` of the page before.
    #[param(nullable = false, min_length = 1)]
    pub page_token: Option<String>,
}

/// An account to store. With `token` alone, a stored account keeps its other settings.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewAccount {
    /// A provider from Ritmo's config.
    #[schema(examples("zapster"))]
    pub provider: Option<String>,
    /// The WhatsApp instance that sends.
    pub instance: Option<String>,
    /// The provider's token. It is sealed at once, and never shown again.
    #[schema(min_length = 1, write_only)]
    pub token: String,
    /// A name that joins tokens which the provider counts together.
    pub budget: Option<String>,
    /// A random gap between bulk messages.
    #[schema(examples("30s..60s"))]
    pub bulk_gap: Option<String>,
    /// Brings back an account that was removed without a purge, with its jobs and opt-outs.
    pub revive: Option<bool>,
}

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct RemovalQuery {
    /// Cancels its queued jobs. They can still be read, like its others.
    #[param(required = false)]
    pub cancel: bool,
    /// Deletes all that Redis holds for it, its jobs too.
    #[param(required = false)]
    pub purge: bool,
}

/// The removal of an account.
#[derive(Serialize, ToSchema)]
pub struct Removed {
    /// How many jobs were cancelled.
    cancelled: u64,
    /// The stored keys that were for no other account, and have been revoked.
    revoked_keys: Vec<String>,
}

impl From<RemoveAccountResponse> for Removed {
    fn from(RemoveAccountResponse { cancelled, revoked_keys }: RemoveAccountResponse) -> Self {
        Self { cancelled, revoked_keys }
    }
}

/// The move of the stored tokens to the workers' first sealing key.
#[derive(Serialize, ToSchema)]
pub struct Resealed {
    /// How many tokens were sealed anew.
    resealed: u64,
    /// The accounts whose tokens the worker could not open.
    left: Vec<String>,
}

impl From<ResealTokensResponse> for Resealed {
    fn from(ResealTokensResponse { resealed, left }: ResealTokensResponse) -> Self {
        Self { resealed, left }
    }
}
