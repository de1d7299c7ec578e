//! The stored accounts, which a coordinator brings with their sealed tokens.

use std::{collections::HashMap, sync::Arc};

use ritmo_core::{Invalid, Provider, Providers};
use ritmo_proto::SealedAccount;
use ritmo_seal::{Binding, SealingKeys};
use ritmo_send::{ProviderSender, SendMetrics};
use secrecy::ExposeSecret;

use super::tokens::ServedAccount;
use crate::{AccountConfig, account::ConfiguredAccount};

/// An account as its latest record has it, or the fingerprint of a token that cannot be used.
pub(super) type Opened = Result<Arc<ServedAccount>, String>;

pub(super) struct StoredAccounts {
    keys: SealingKeys,
    /// Where tokens may go. It comes from this worker's config, and never from a record.
    providers: Providers,
    senders: HashMap<String, ProviderSender>,
    /// Those that the present stream has brought.
    opened: HashMap<String, Opened>,
}

impl StoredAccounts {
    pub fn new(
        keys: SealingKeys,
        providers: &Providers,
        metrics: &SendMetrics,
    ) -> Result<Self, Invalid> {
        let has_keys = !keys.public_keys().is_empty();
        let reachable = providers.iter().filter(|it| has_keys && it.base_url.is_some());
        let senders = reachable
            .map(|it| Ok::<_, Invalid>((it.name.clone(), ProviderSender::new(it, metrics)?)));
        let senders = senders.collect::<Result<_, _>>()?;
        Ok(Self { keys, providers: providers.clone(), senders, opened: HashMap::new() })
    }

    pub fn sealing_keys(&self) -> Vec<String> {
        self.keys.public_keys()
    }

    pub fn timeouts(&self) -> HashMap<String, f64> {
        let providers = self.senders.values().map(ProviderSender::provider);
        providers.map(|it| (it.name.clone(), it.timeout.as_secs_f64())).collect()
    }

    /// A new stream brings each account again, so the tokens of those that are gone are not kept.
    pub fn forget(&mut self) {
        self.opened.clear();
    }

    /// The account of an assignment, whose `sealed` is empty unless it brings something new.
    pub fn get(&mut self, account: &str, sealed: SealedAccount) -> Option<Opened> {
        if let Some(token) = &sealed.token {
            let opened = self.served(&sealed).map(Arc::new).map_err(|error| {
                tracing::warn!(account, %error, "a stored account cannot be used");
                token.fingerprint.clone()
            });
            self.opened.insert(sealed.account, opened);
        }
        self.opened.get(account).cloned()
    }

    fn served(&self, sealed: &SealedAccount) -> Result<ServedAccount, Invalid> {
        let token = sealed.token.as_ref().and_then(|it| self.keys.open(it, binding(sealed)));
        let unfit = || Invalid::new("token", "was not sealed for this account and provider");
        let token = token.ok_or_else(unfit)?;
        let config =
            AccountConfig::with_token(&sealed.provider, token.expose_secret(), &sealed.instance);
        let sender = |provider: &Arc<Provider>| {
            let sender = self.senders.get(&provider.name).cloned();
            sender.ok_or_else(|| Invalid::new("provider", "has no base_url"))
        };
        let account =
            ConfiguredAccount::new(&self.providers, sealed.account.clone(), config, sender)?;
        Ok(ServedAccount { token: account.read_token()?, account: Arc::new(account) })
    }

    pub fn reseal(&self, sealed: SealedAccount) -> SealedAccount {
        let token = sealed.token.as_ref().and_then(|it| self.keys.reseal(it, binding(&sealed)));
        SealedAccount { token, ..sealed }
    }
}

fn binding(sealed: &SealedAccount) -> Binding<'_> {
    Binding { account: &sealed.account, provider: &sealed.provider }
}
