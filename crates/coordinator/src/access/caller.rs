//! What a call can reach once its key has passed.
//!
//! What lies outside a confined key's accounts is refused before it is looked up, and always with
//! the same words, so the refusal shows nothing of what is there.

use std::sync::Arc;

use ritmo_core::{
    BudgetId, Fingerprint,
    access::{Denied, Need, Rights},
    bounds,
};
use ritmo_proto::{Budget, BudgetStatus, Hello, ReplayResult, ReplayStep};
use ritmo_store::{StoreError, outbox::Outbox, registry::Workers};

use crate::{
    Coordinator,
    fault::Fault,
    waiting::{Pacing, Waiting},
};

#[derive(Clone)]
pub struct Caller {
    pub(super) coordinator: Coordinator,
    pub(super) rights: Arc<Rights>,
}

/// An account that the caller's key is for.
#[derive(Clone)]
pub struct AllowedAccount {
    coordinator: Coordinator,
    name: String,
}

impl Caller {
    /// For what a coordinator does at nobody's call, such as reading its gauges.
    pub fn of_process(coordinator: &Coordinator) -> Self {
        Self { coordinator: coordinator.clone(), rights: Arc::new(Rights::of_anyone()) }
    }

    pub fn rights(&self) -> &Rights {
        &self.rights
    }

    /// Everything, for a key that is not confined.
    pub fn fleet(&self) -> Result<&Coordinator, Fault> {
        if self.rights.is_confined() {
            Err(Denied::FleetOnly.into())
        } else {
            Ok(&self.coordinator)
        }
    }

    /// An account that need not exist, such as the one that a job's id names.
    pub fn allow(&self, name: &str) -> Result<AllowedAccount, Fault> {
        bounds::name("account", name)?;
        if !self.rights.covers(name) {
            return Err(Denied::Confined.into());
        }
        Ok(AllowedAccount { coordinator: self.coordinator.clone(), name: name.into() })
    }

    /// An account that exists.
    pub async fn account(&self, name: &str) -> Result<AllowedAccount, Fault> {
        let account = self.allow(name)?;
        self.coordinator.directory.account(name).await?;
        Ok(account)
    }

    /// Every account that the key is for, in order.
    pub async fn accounts(&self) -> Result<Vec<AllowedAccount>, Fault> {
        let directory = &self.coordinator.directory;
        directory.loaded().await?;
        let names = match &self.rights.accounts {
            Some(own) => own.iter().filter(|name| directory.knows(name)).cloned().collect(),
            None => directory.accounts(),
        };
        let allowed = |name| AllowedAccount { coordinator: self.coordinator.clone(), name };
        Ok(names.into_iter().map(allowed).collect())
    }

    /// The account of this name, or with none, every account that the key is for.
    pub async fn one_or_all(&self, name: &str) -> Result<Vec<AllowedAccount>, Fault> {
        if name.is_empty() { self.accounts().await } else { Ok(vec![self.account(name).await?]) }
    }

    /// Brings the copy of the registry up to date.
    pub async fn refresh(&self) -> Result<(), StoreError> {
        self.coordinator.directory.refresh().await
    }

    /// The fleet's workers, by a fresh copy of the registry. Only [`Workers::of`] one account may be
    /// shown to the caller.
    pub async fn workers(&self) -> Result<Workers, StoreError> {
        self.refresh().await?;
        self.coordinator.directory.workers().await
    }

    /// Whether the budget is that of one of the key's accounts.
    pub fn may_spend(&self, budget: &BudgetId) -> bool {
        !self.rights.is_confined()
            || self.coordinator.directory.read().spenders(budget).any(|it| self.rights.covers(it))
    }

    /// Gives their history to those of the budgets that the key may spend.
    pub async fn add_history(&self, mut budgets: Vec<&mut BudgetStatus>) {
        budgets.retain(|budget| budget.id.parse().is_ok_and(|id| self.may_spend(&id)));
        self.coordinator.history.fill(&self.coordinator.store, budgets).await;
    }

    /// An order binds all who spend a budget, so a confined key gives none to a shared one.
    pub fn allow_order(&self, budget: &BudgetId) -> Result<&Coordinator, Fault> {
        let contents = self.coordinator.directory.read();
        if contents.spenders(budget).all(|name| self.rights.covers(name)) {
            Ok(&self.coordinator)
        } else {
            Err(Denied::Confined.into())
        }
    }

    /// Waits for the copy of the registry, without which no budget can be told.
    pub async fn budgets_loaded(&self) -> Result<(), Fault> {
        Ok(self.coordinator.directory.loaded().await?)
    }

    /// The budget that a request is counted in.
    pub fn budget(&self, budget: Option<&Budget>) -> Result<(BudgetId, Arc<Pacing>), Fault> {
        let (id, pacing) = self.coordinator.directory.budget(budget)?;
        if self.may_spend(&id) { Ok((id, pacing)) } else { Err(Denied::Confined.into()) }
    }

    /// The budget that a request would be counted in, had it named the one with this id.
    pub fn budget_by_id(&self, id: &str) -> Result<BudgetId, Fault> {
        let directory = &self.coordinator.directory;
        let id = directory.read().resolve(id.parse()?);
        directory.pace(&id).map_err(|it| it.within("budget"))?;
        if self.may_spend(&id) { Ok(id) } else { Err(Denied::Confined.into()) }
    }

    /// The pacing of the budget that a report's permit came from.
    pub fn pacing(&self, budget: &BudgetId) -> Result<Arc<Pacing>, Fault> {
        if !self.may_spend(budget) {
            return Err(Denied::Confined.into());
        }
        Ok(self.coordinator.directory.pace(budget).map_err(|it| it.within("permit_id"))?.clone())
    }

    /// A budget's provider, which comes from config and is no account's own.
    pub fn provider(&self, budget: &BudgetId) -> Result<&ritmo_core::Provider, Fault> {
        Ok(self.coordinator.directory.provider(budget)?)
    }

    /// A proxy's notes of its sends. Those of a confined key lie apart from all others, and share the
    /// room of one token, since nothing shows whose token a step is for.
    pub async fn step_replays(&self, mut steps: Vec<ReplayStep>) -> Vec<ReplayResult> {
        if let Some(accounts) = &self.rights.accounts {
            let names = String::from_iter(accounts.iter().flat_map(|name| [name.as_str(), "\n"]));
            let own = Fingerprint::of(names).bytes();
            steps.iter_mut().for_each(|step| step.token = own[..step.token.len()].to_vec());
        }
        self.coordinator.store.step_replays(&steps).await
    }

    /// It takes no ask and no report without the pacing that only `budget` and `pacing` give.
    pub fn waiting(&self) -> &Waiting {
        &self.coordinator.waiting
    }

    /// Checks what a worker says it serves. A confined one could otherwise take its account into
    /// another's budget, or speak in the name of a worker that it has seen in its jobs.
    pub async fn allow_worker(&self, hello: &mut Hello) -> Result<&Coordinator, Fault> {
        self.rights.allow(Need::Work)?;
        if self.rights.is_confined() {
            self.budgets_loaded().await?;
            for serving in &hello.accounts {
                self.allow(&serving.account)?;
                let registration = self.coordinator.directory.counted(serving.try_into()?)?;
                let contents = self.coordinator.directory.read();
                if !contents.stays_among(&registration, |name| self.rights.covers(name)) {
                    return Err(Denied::Confined.into());
                }
            }
            hello.worker = format!("{}/{}", self.rights.name, hello.worker);
        }
        Ok(&self.coordinator)
    }
}

impl AllowedAccount {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn outbox(&self) -> Outbox {
        self.coordinator.store.outbox(&self.name)
    }

    /// For what is to be done with this account, and with no other.
    pub fn coordinator(&self) -> &Coordinator {
        &self.coordinator
    }
}
