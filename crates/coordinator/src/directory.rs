//! Providers from config, and this coordinator's copy of the registry.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    ops::Deref,
    sync::Arc,
    time::Duration,
};

use ritmo_core::{
    BudgetId, Invalid, Orders, Provider, Providers, bounds,
    provider::{BudgetPer, Plan},
};
use ritmo_proto::{Budget, BudgetStatus};
use ritmo_store::{
    Store,
    registry::{Account, Origin, Registration, Registry},
};

use crate::{fault::Fault, metrics::Metrics, waiting::Pacing};

pub struct Directory {
    store: Store,
    providers: Providers,
    /// By provider: for tokens, and for requests without one.
    paces: HashMap<String, [Arc<Pacing>; 2]>,
    /// The provider of each account in this coordinator's config.
    configured: BTreeMap<String, String>,
    registry: Registry,
}

impl Deref for Directory {
    type Target = Registry;

    fn deref(&self) -> &Registry {
        &self.registry
    }
}

impl Directory {
    pub fn new(
        store: Store,
        providers: Providers,
        configured: BTreeMap<String, String>,
        metrics: &Metrics,
    ) -> Self {
        let paces = providers.iter().map(|provider| {
            let pace = |plan: &Plan| {
                let mut pacing = Pacing::new(plan.clone(), metrics.meter(&provider.name));
                pacing.success_may_throttle = provider.answers.success_may_throttle();
                Arc::new(pacing.with_scopes_of(provider))
            };
            (provider.name.clone(), [pace(&provider.plan), pace(&provider.anonymous_plan)])
        });
        let registry = Registry::new(store.clone());
        Self { paces: paces.collect(), store, providers, configured, registry }
    }

    pub fn providers(&self) -> &Providers {
        &self.providers
    }

    pub fn pace(&self, id: &BudgetId) -> Result<&Arc<Pacing>, Invalid> {
        match self.paces.get(id.provider()) {
            Some(paces) => Ok(&paces[usize::from(id.is_anonymous())]),
            None => Err(self.provider(id).err().unwrap_or(Invalid::new("provider", "is unknown"))),
        }
    }

    pub fn provider(&self, id: &BudgetId) -> Result<&Arc<Provider>, Invalid> {
        self.providers.get(id.provider())
    }

    /// The operator's orders for a budget, by this coordinator's copy.
    pub fn orders(&self, budget: &BudgetId) -> Orders {
        self.read().orders(budget)
    }

    /// Gives an account the budget that its provider counts it in.
    pub fn counted(&self, registration: Registration) -> Result<Registration, Invalid> {
        Ok(match self.providers.get(&registration.provider)?.budget_per {
            BudgetPer::Token => registration,
            BudgetPer::Instance => registration.counted_by_instance(),
        })
    }

    /// The budget from which a worker sends for an account, or `None` while it must not send.
    pub fn budget_for(&self, registration: &Registration) -> Option<BudgetId> {
        self.read().budget_for(registration)
    }

    /// The budget that a caller's request is counted in.
    pub fn budget(&self, budget: Option<&Budget>) -> Result<(BudgetId, Arc<Pacing>), Invalid> {
        let budget = budget.ok_or_else(|| Invalid::new("budget", "is missing"))?;
        let read = || {
            let id = BudgetId::try_from(budget)?;
            let instance = self.provider(&id)?.counted_instance(budget)?;
            let id = match BudgetId::of_token_under_name(budget)? {
                Some(token) => self.read().resolve_named(id, token.of_instance(instance)),
                None => self.read().resolve(id.of_instance(instance)),
            };
            self.pace(&id).cloned().map(|pace| (id, pace))
        };
        read().map_err(|invalid| invalid.within("budget"))
    }

    /// Every account in the config or the registry, in order.
    pub fn accounts(&self) -> Vec<String> {
        let contents = self.read();
        let names: BTreeSet<_> = contents.account_names().chain(self.configured.keys()).collect();
        names.into_iter().cloned().collect()
    }

    pub fn is_configured(&self, name: &str) -> bool {
        self.configured.contains_key(name)
    }

    pub fn is_stored(&self, name: &str) -> bool {
        self.read().account(name).is_some_and(|account| account.stored().is_some())
    }

    /// Whether the account is in use whatever the workers say.
    pub fn is_kept(&self, name: &str) -> bool {
        self.is_configured(name) || self.is_stored(name)
    }

    pub fn knows(&self, name: &str) -> bool {
        self.is_configured(name) || self.read().account(name).is_some()
    }

    /// An account that no worker has served yet has a stand-in budget.
    pub async fn account(&self, name: &str) -> Result<Account, Fault> {
        bounds::name("account", name)?;
        self.loaded().await?;
        let stored = || self.read().account(name).cloned();
        if stored().is_none() && !self.is_configured(name) {
            self.refresh().await?;
        }
        let configured = || {
            let mut account = Account::without_token(self.configured.get(name)?, name);
            account.origin = Origin::Config;
            Some(account)
        };
        stored().or_else(configured).ok_or_else(|| {
            Fault::NotFound(format!("no account `{name}`: it is neither stored nor in a config"))
        })
    }

    /// A budget's status and spacing. The orders in this coordinator's copy then bind everywhere.
    pub async fn describe(&self, id: &BudgetId) -> Result<(BudgetStatus, Duration), Fault> {
        Ok(self.store.describe(id, self.pace(id)?.rules(), &self.orders(id)).await?)
    }
}
