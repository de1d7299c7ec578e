//! The accounts that a worker sends for.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use prometheus_client::registry::Registry;
use ritmo_core::{BulkGap, Invalid, Provider, Providers, bounds, provider::Instance};
use ritmo_proto::Serving;
use ritmo_send::{ProviderSender, SendMetrics};
use secrecy::SecretString;
use serde::Deserialize;

use crate::token::{Source, Token};

/// An `[accounts.NAME]` table.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AccountConfig {
    pub provider: String,
    pub token_env: Option<String>,
    pub token_file: Option<PathBuf>,
    #[serde(default)]
    pub instance: String,
    pub budget: Option<String>,
    pub bulk_gap: Option<BulkGap>,
    /// Never from config, where a token would end up in version control.
    #[serde(skip)]
    token: Option<SecretString>,
}

impl AccountConfig {
    /// An account whose token the program already holds.
    pub fn with_token(provider: &str, token: &str, instance: &str) -> Self {
        Self {
            provider: provider.into(),
            token_env: None,
            token_file: None,
            instance: instance.into(),
            budget: None,
            bulk_gap: None,
            token: Some(token.into()),
        }
    }
}

/// Checks every account's settings, as a worker does when it starts, and that its token can be read.
pub fn check_accounts(
    providers: &Providers,
    accounts: BTreeMap<String, AccountConfig>,
) -> Result<(), Invalid> {
    let accounts =
        ConfiguredAccount::all(providers, accounts, &SendMetrics::new(&mut Registry::default()))?;
    accounts.iter().try_for_each(|account| {
        account.read_token().map(drop).map_err(|fault| fault.within(&key(&account.name)))
    })
}

/// An account's key in the config.
fn key(name: &str) -> String {
    format!("accounts.{}", name.escape_debug())
}

pub(crate) struct ConfiguredAccount {
    pub name: String,
    pub instance: Instance,
    pub sender: ProviderSender,
    pub source: Source,
    budget: String,
    bulk_gap: BulkGap,
}

impl ConfiguredAccount {
    /// Accounts of one provider share their connections.
    pub fn all(
        providers: &Providers,
        configs: BTreeMap<String, AccountConfig>,
        metrics: &SendMetrics,
    ) -> Result<Vec<Self>, Invalid> {
        let mut senders = BTreeMap::<_, ProviderSender>::new();
        let one = |(name, config)| {
            Self::new(providers, name, config, |provider| {
                let sender = match senders.get(&provider.name) {
                    Some(sender) => sender.clone(),
                    None => ProviderSender::new(provider, metrics)?,
                };
                senders.insert(provider.name.clone(), sender.clone());
                Ok(sender)
            })
        };
        configs.into_iter().map(one).collect()
    }

    pub fn new(
        providers: &Providers,
        name: String,
        config: AccountConfig,
        sender: impl FnOnce(&Arc<Provider>) -> Result<ProviderSender, Invalid>,
    ) -> Result<Self, Invalid> {
        let key = key(&name);
        let within = |fault: Invalid| fault.within(&key);
        bounds::name(&key, &name)?;
        let provider = providers.get(&config.provider).map_err(within)?;
        let instance = Instance::new(provider, config.instance.trim()).map_err(within)?;
        let source = match (config.token, config.token_env, config.token_file) {
            (Some(token), None, None) => Source::Given(token),
            (None, Some(name), None) => Source::Variable(name),
            (None, None, Some(path)) => Source::File(path),
            _ => return Err(Invalid::new(key, "needs one of token_env and token_file")),
        };
        let budget = config.budget.unwrap_or_default();
        bounds::label("budget", &budget).map_err(within)?;
        let bulk_gap = config.bulk_gap.unwrap_or_default();
        Ok(Self { name, instance, sender: sender(provider)?, source, budget, bulk_gap })
    }

    pub fn read_token(&self) -> Result<Token, Invalid> {
        self.source.read(self.instance.provider())
    }

    pub fn serving(&self, token: Result<&Token, &Invalid>) -> Serving {
        let provider = self.instance.provider();
        Serving {
            account: self.name.clone(),
            provider: provider.name.clone(),
            instance: self.instance.id().into(),
            token_fingerprint: token.map(|token| token.fingerprint.clone()).unwrap_or_default(),
            token_problem: token.err().map(Invalid::to_string).unwrap_or_default(),
            budget: self.budget.clone(),
            timeout_seconds: provider.timeout.as_secs_f64(),
            bulk_gap_min_seconds: self.bulk_gap.least.as_secs_f64(),
            bulk_gap_max_seconds: self.bulk_gap.most.as_secs_f64(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_faulty_account_is_named_with_its_key() {
        let good = || AccountConfig::with_token("zapster", "t", "i");
        for (config, key) in [
            (AccountConfig { provider: "zapstr".into(), ..good() }, "accounts.shop.provider"),
            (AccountConfig { instance: " ".into(), ..good() }, "accounts.shop.instance"),
            (AccountConfig { token: None, ..good() }, "accounts.shop"),
        ] {
            let providers = Providers::new([].into()).unwrap();
            let fault = check_accounts(&providers, [("shop".into(), config)].into()).unwrap_err();
            assert_eq!(fault.field, key);
        }
    }
}
