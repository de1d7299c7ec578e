//! Providers from config, and this coordinator's copy of the registry.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use parking_lot::RwLock;
use ritmo_core::{BudgetId, Invalid, Limit, Orders, Providers, bounds, provider::Plan};
use ritmo_proto::{Budget, LimitSource};
use ritmo_store::{
    Store, StoreError,
    budget::{self, Order, PackedPlan},
    registry::{Account, Registration, Registry},
};

use crate::{
    fault::Fault,
    metrics::{Meter, Metrics},
};

/// How a kind of budget is paced and measured.
pub struct Pace {
    pub plan: Arc<PackedPlan>,
    pub meter: Meter,
}

pub struct Directory {
    store: Store,
    providers: Providers,
    /// By provider: for tokens, and for requests without one.
    paces: HashMap<String, [Arc<Pace>; 2]>,
    /// The provider of each account in this coordinator's config.
    configured: BTreeMap<String, String>,
    /// `None` until it has been read, since a token's budget cannot be told before.
    registry: RwLock<Option<Registry>>,
    reading: tokio::sync::Mutex<()>,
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
                Arc::new(Pace {
                    plan: Arc::new(PackedPlan::new(plan.clone())),
                    meter: metrics.meter(&provider.name),
                })
            };
            (provider.name.clone(), [pace(&provider.plan), pace(&provider.anonymous_plan)])
        });
        Self {
            paces: paces.collect(),
            store,
            providers,
            configured,
            registry: RwLock::new(None),
            reading: Default::default(),
        }
    }

    pub async fn refresh(&self) -> Result<(), StoreError> {
        let _one_at_a_time = self.reading.lock().await;
        let known = self.registry.read().as_ref().and_then(|registry| registry.version);
        let newer = self.store.registry_since(known).await?;
        let mut registry = self.registry.write();
        *registry = newer.or(registry.take()).or_else(|| Some(Registry::default()));
        Ok(())
    }

    pub async fn loaded(&self) -> Result<(), StoreError> {
        if self.registry.read().is_none() { self.refresh().await } else { Ok(()) }
    }

    pub fn pace(&self, id: &BudgetId) -> Result<&Arc<Pace>, Invalid> {
        match self.paces.get(id.provider()) {
            Some(paces) => Ok(&paces[usize::from(id.is_anonymous())]),
            None => Err(self
                .providers
                .get(id.provider())
                .err()
                .unwrap_or_else(|| Invalid::new("provider", "is unknown"))),
        }
    }

    /// The budget that `id` is counted in.
    pub fn resolve(&self, id: BudgetId) -> BudgetId {
        match &*self.registry.read() {
            Some(registry) => registry.resolve(id),
            None => id,
        }
    }

    /// The operator's orders for a budget, by this coordinator's copy.
    #[allow(dead_code, reason = "the ledger's steps are about to carry them")]
    pub fn orders(&self, _budget: &BudgetId) -> Orders {
        let version = self.registry.read().as_ref().and_then(|registry| registry.version);
        Orders { version: version.unwrap_or_default(), ..Orders::default() }
    }

    /// The budget that a caller names.
    pub fn budget(&self, budget: Option<&Budget>) -> Result<(BudgetId, Arc<Pace>), Invalid> {
        let budget = budget.ok_or_else(|| Invalid::new("budget", "is missing"))?;
        let id =
            self.resolve(BudgetId::try_from(budget).map_err(|invalid| invalid.within("budget"))?);
        let pace = self.pace(&id).map_err(|invalid| invalid.within("budget"))?.clone();
        Ok((id, pace))
    }

    /// Every account in the config or the registry, in order.
    pub fn accounts(&self) -> Vec<String> {
        let registry = self.registry.read();
        let registered = registry.iter().flat_map(|registry| registry.accounts.keys());
        let names: std::collections::BTreeSet<_> =
            registered.chain(self.configured.keys()).collect();
        names.into_iter().cloned().collect()
    }

    pub fn is_configured(&self, name: &str) -> bool {
        self.configured.contains_key(name)
    }

    fn registered(&self, name: &str) -> Option<Account> {
        let registry = self.registry.read();
        let (registry, account) =
            registry.as_ref().and_then(|it| Some((it, it.accounts.get(name)?)))?;
        Some(Account { budget: registry.resolve(account.budget.clone()), ..*account })
    }

    /// Whether registering these would change no account's budget.
    pub fn knows(&self, accounts: &[Registration]) -> bool {
        accounts.iter().all(|it| {
            let budget = self.resolve(it.token.clone());
            it.named.as_ref().is_none_or(|named| *named == budget)
                && self.registered(&it.account).is_some_and(|account| account.budget == budget)
        })
    }

    /// An account that no worker has served yet has a stand-in budget, which its first token inherits.
    pub async fn account(&self, name: &str) -> Result<Account, Fault> {
        bounds::name("account", name)?;
        if self.registered(name).is_none()
            && (!self.is_configured(name) || self.registry.read().is_none())
        {
            self.refresh().await?;
        }
        match (self.registered(name), self.configured.get(name)) {
            (Some(account), _) => Ok(account),
            (None, Some(provider)) => Ok(Account {
                budget: BudgetId::stand_in(provider, name),
                mean_bulk_gap: Default::default(),
            }),
            (None, None) => Err(Fault::NotFound(format!(
                "no account `{name}`: it is not in the coordinator's config, and no worker has served it"
            ))),
        }
    }

    /// The budget of an account, recorded so that an order given to it outlasts its first token.
    pub async fn settled_budget(&self, name: &str) -> Result<BudgetId, Fault> {
        // The last copy will do while only the registry's shard is away.
        let _ = self.refresh().await;
        let Account { budget, mean_bulk_gap } = self.account(name).await?;
        if self.registered(name).is_none() {
            self.register(&[Registration {
                account: name.into(),
                token: budget,
                named: None,
                mean_bulk_gap,
            }])
            .await?;
        }
        Ok(self.account(name).await?.budget)
    }

    pub async fn register(&self, accounts: &[Registration]) -> Result<(), Fault> {
        for (old, new) in self.store.register(accounts).await? {
            self.carry_orders(&old, &new).await?;
        }
        Ok(self.refresh().await?)
    }

    /// An operator's pause and cap follow an account to its new budget.
    async fn carry_orders(&self, old: &BudgetId, new: &BudgetId) -> Result<(), Fault> {
        if self.pace(old).is_err() {
            return Ok(());
        }
        let (status, _) = self.order(old, &Order::Look).await?;
        let capped = status.limits.iter().filter(|limit| limit.source() == LimitSource::Operator);
        let cap: Vec<_> = capped.filter_map(Limit::of_status).collect();
        if !cap.is_empty() {
            self.order(new, &Order::Cap(cap)).await?;
        }
        if status.paused {
            self.order(new, &Order::Pause).await?;
        }
        Ok(())
    }

    pub async fn order(&self, id: &BudgetId, order: &Order) -> Result<budget::Described, Fault> {
        let budget = budget::Budget::new(id, self.pace(id)?.plan.clone());
        let (mut status, gap) = self.store.order(&budget, order).await?;
        status.id = id.to_string();
        Ok((status, gap))
    }
}
