//! `ritmo pause`, `resume` and `limit`.

use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use clap::builder::NonEmptyStringValueParser;
use ritmo_api::documents::budgets::{Ordered, Released};
use ritmo_client::Client;
use ritmo_core::{BudgetId, Fingerprint, Limit};
use ritmo_proto::{
    Budget, BudgetStatus, PauseRequest, ResumeRequest, SetLimitRequest, Target, budget::Owner,
    target::Kind,
};
use secrecy::ExposeSecret;

use super::{accounts, batches, output::Output, words};

const NO_ACCOUNT: &str = "A budget that has no account";

/// A budget, through its account or directly.
#[derive(clap::Args)]
pub struct Which {
    /// The account whose budget is meant
    #[arg(required_unless_present_any = ["provider", "budget_id"])]
    account: Option<String>,
    /// Its id, as `status --budgets` shows it
    #[arg(long, value_name = "ID", conflicts_with = "provider", help_heading = NO_ACCOUNT)]
    budget_id: Option<String>,
    /// Its provider, with one of the options below
    #[arg(long, requires = "owner", help_heading = NO_ACCOUNT)]
    provider: Option<String>,
    /// The environment variable that holds its token, which stays on this machine
    #[arg(long, value_name = "VAR", group = "owner", requires = "provider", help_heading = NO_ACCOUNT)]
    token_env: Option<String>,
    /// The SHA-256 of its token
    #[arg(long, value_name = "HEX", group = "owner", requires = "provider", help_heading = NO_ACCOUNT)]
    fingerprint: Option<String>,
    /// Its name, as in Ritmo-Budget
    #[arg(long, value_name = "NAME", group = "owner", requires = "provider", help_heading = NO_ACCOUNT)]
    budget: Option<String>,
    /// The budget of requests with no token
    #[arg(long, group = "owner", requires = "provider", help_heading = NO_ACCOUNT)]
    anonymous: bool,
    /// Its instance, where the provider counts each by itself
    #[arg(long, value_name = "ID", requires = "provider", help_heading = NO_ACCOUNT)]
    instance: Option<String>,
}

#[derive(clap::Args)]
pub struct Pause {
    #[command(flatten)]
    which: Which,
    /// Only this batch of the account; its other messages go on
    #[arg(long, requires = "account", conflicts_with = "provider", value_parser = NonEmptyStringValueParser::new())]
    batch: Option<String>,
}

#[derive(clap::Args)]
#[command(mut_arg("account", |account| account.required_unless_present("held")))]
pub struct Resume {
    #[command(flatten)]
    which: Which,
    /// Only this batch of the account
    #[arg(long, requires = "account", conflicts_with_all = ["provider", "held"], value_parser = NonEmptyStringValueParser::new())]
    batch: Option<String>,
    /// Let every account go on that is held since Redis went back in time; pauses and halts stay
    #[arg(long, conflicts_with_all = ["account", "provider", "budget_id"])]
    held: bool,
}

#[derive(clap::Args)]
pub struct SetLimit {
    #[command(flatten)]
    which: Which,
    /// Up to four limits, such as 5/1s 1000/1h; a lower one from the provider still binds
    #[arg(value_name = "LIMIT")]
    limits: Vec<String>,
    /// Remove the cap
    #[arg(long)]
    clear: bool,
}

impl Which {
    async fn pause(self, client: &Client, out: &Output) -> Result<ExitCode> {
        let request = &PauseRequest { target: Some(self.target()?) };
        let response = client.admin(|mut admin| async move { admin.pause(request.clone()).await });
        self.show(response.await?.into_inner().budget, out, |name, _| {
            format!("Paused {name}. Nothing is sent on its budget until `ritmo resume`.")
        })
    }

    async fn resume(self, client: &Client, out: &Output) -> Result<ExitCode> {
        let request = &ResumeRequest { target: Some(self.target()?), held: false };
        let response = client.admin(|mut admin| async move { admin.resume(request.clone()).await });
        self.show(response.await?.into_inner().budget, out, |name, budget| {
            if budget.throttled_seconds > 0.0 {
                let left = words::duration(budget.throttled_seconds);
                return format!("Resumed {name}. The provider's own wait has {left} left.");
            }
            format!("Resumed {name}, at {}.", words::limits(budget))
        })
    }

    fn target(&self) -> Result<Target> {
        let kind = match (self.account.clone(), self.budget_id.clone(), self.provider.clone()) {
            (Some(account), None, None) => Kind::Account(account),
            (None, Some(id), None) => Kind::BudgetId(id),
            (None, None, Some(provider)) => {
                let (owner, instance) = (Some(self.owner()?), self.instance.clone());
                let budget = Budget { provider, owner, instance, ..Budget::default() };
                // A token given for a fingerprint must not reach a coordinator.
                BudgetId::try_from(&budget)?;
                Kind::Budget(budget)
            }
            _ => bail!("name either an account, a --budget-id or a --provider"),
        };
        Ok(Target { kind: Some(kind) })
    }

    fn owner(&self) -> Result<Owner> {
        if let Some(variable) = &self.token_env {
            let token = accounts::token_in(variable)?;
            return Ok(Owner::TokenFingerprint(Fingerprint::of(token.expose_secret()).to_string()));
        }
        let fingerprint = self.fingerprint.clone().map(Owner::TokenFingerprint);
        Ok(fingerprint.or(self.budget.clone().map(Owner::Name)).unwrap_or(Owner::Anonymous(true)))
    }

    fn show(
        &self,
        budget: Option<BudgetStatus>,
        out: &Output,
        text: impl FnOnce(&str, &BudgetStatus) -> String,
    ) -> Result<ExitCode> {
        let budget = budget.unwrap_or_default();
        let name = words::inert(self.account.as_ref().unwrap_or(&budget.id));
        out.result(&Ordered::from(&budget), text(&name, &budget))?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Pause {
    pub async fn run(self, client: &Client, out: &Output) -> Result<ExitCode> {
        match (&self.which.account, &self.batch) {
            (Some(account), Some(batch)) => batches::pause(account, batch, client, out).await,
            _ => self.which.pause(client, out).await,
        }
    }
}

impl Resume {
    pub async fn run(self, client: &Client, out: &Output) -> Result<ExitCode> {
        if let (Some(account), Some(batch)) = (&self.which.account, &self.batch) {
            return batches::resume(account, batch, client, out).await;
        }
        if !self.held {
            return self.which.resume(client, out).await;
        }
        let request = &ResumeRequest { target: None, held: true };
        let response = client.admin(|mut admin| async move { admin.resume(request.clone()).await });
        let accounts = response.await?.into_inner().accounts;
        let text = format!("Resumed {}.", words::count(accounts.len() as u64, "held account"));
        out.result(&Released { accounts }, text)?;
        Ok(ExitCode::SUCCESS)
    }
}

impl SetLimit {
    pub async fn run(self, client: &Client, out: &Output) -> Result<ExitCode> {
        let Self { mut which, mut limits, clear } = self;
        // With no account, the first limit was read in the account's place.
        if which.provider.is_some() || which.budget_id.is_some() {
            limits.splice(..0, which.account.take());
        }
        ensure!(
            limits.is_empty() == clear,
            "give either a limit or --clear, as in `ritmo limit ACCOUNT 5/1s`"
        );
        let parse = |limit: &String| limit.parse::<Limit>().with_context(|| format!("{limit:?}"));
        let caps = limits.iter().map(parse).collect::<Result<Vec<_>>>()?;
        let request = &SetLimitRequest { target: Some(which.target()?), limits };
        let response =
            client.admin(|mut admin| async move { admin.set_limit(request.clone()).await });
        which.show(response.await?.into_inner().budget, out, |name, budget| {
            let paused = if budget.paused { " It is still paused." } else { "" };
            let binds =
                |cap: &Limit| budget.limits.iter().any(|l| words::limit(l) == cap.to_string());
            let kept = if caps.iter().all(binds) {
                ""
            } else {
                " The cap is set, but a lower limit still binds."
            };
            format!("{name} is now limited to {}.{kept}{paused}", words::limits(budget))
        })
    }
}
