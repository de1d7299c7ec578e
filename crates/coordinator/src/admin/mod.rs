//! The `Admin` service.

mod cause;
mod history;
mod ranking;
mod reuse;
pub mod status;
mod traffic;

use futures_util::{StreamExt, TryStreamExt, stream};
pub use history::HistoryCopy;
pub use reuse::Reused;
use ritmo_core::{BudgetId, Invalid, Limit, access::Need};
use ritmo_proto::{
    BudgetStatus, CheckRequest, CheckResponse, PauseRequest, PauseResponse, ResumeRequest,
    ResumeResponse, Reuse, SetLimitRequest, SetLimitResponse, StatusRequest, StatusResponse,
    Target, admin_server::Admin, target::Kind,
};
use ritmo_store::registry::Order;
use tonic::{Request, Response, Status};

use crate::{
    access::{AllowedAccount, Caller, Gate},
    directory::Directory,
    fault::Fault,
};

#[tonic::async_trait]
impl Admin for Gate {
    async fn status(
        &self,
        request: Request<StatusRequest>,
    ) -> Result<Response<StatusResponse>, Status> {
        let need = if request.get_ref().account.is_empty() { Need::Read } else { Need::Follow };
        self.call(("Admin", "Status"), need, request, async |caller, request| {
            let is_shared = request.account.is_empty()
                && (1..=reuse::MOST_LISTED).contains(&request.limit)
                && !caller.rights().is_confined();
            let reuse = if is_shared { request.reuse() } else { Reuse::Unspecified };
            let fresh = Box::pin(status(&caller, &request, reuse != Reuse::Unspecified));
            match reuse {
                Reuse::Answer => caller.fleet()?.reused.answer(&request, fresh).await,
                _ => fresh.await,
            }
        })
        .await
    }

    async fn pause(
        &self,
        request: Request<PauseRequest>,
    ) -> Result<Response<PauseResponse>, Status> {
        self.call(("Admin", "Pause"), Need::Steer, request, async |caller, request| {
            Ok(PauseResponse { budget: Some(order(&caller, request.target, Order::Pause).await?) })
        })
        .await
    }

    async fn resume(
        &self,
        request: Request<ResumeRequest>,
    ) -> Result<Response<ResumeResponse>, Status> {
        self.call(
            ("Admin", "Resume"),
            Need::Steer,
            request,
            async |caller, request| match request {
                ResumeRequest { held: false, target } => {
                    let budget = Some(order(&caller, target, Order::Resume).await?);
                    Ok(ResumeResponse { budget, accounts: Vec::new() })
                }
                ResumeRequest { target: None, .. } => {
                    Ok(ResumeResponse { budget: None, accounts: end_holds(&caller).await? })
                }
                _ => Err(Invalid::new("held", "takes the place of target").into()),
            },
        )
        .await
    }

    async fn set_limit(
        &self,
        request: Request<SetLimitRequest>,
    ) -> Result<Response<SetLimitResponse>, Status> {
        self.call(("Admin", "SetLimit"), Need::Steer, request, async |caller, request| {
            let limits: Result<Vec<Limit>, _> =
                request.limits.iter().map(|limit| limit.parse()).collect();
            let limits =
                Limit::ordered(limits.map_err(|error| Invalid::new("limits", error.to_string()))?)?;
            Ok(SetLimitResponse {
                budget: Some(order(&caller, request.target, Order::Cap(limits)).await?),
            })
        })
        .await
    }

    async fn check(
        &self,
        request: Request<CheckRequest>,
    ) -> Result<Response<CheckResponse>, Status> {
        self.call(("Admin", "Check"), Need::Diagnose, request, async |caller, _| {
            Ok(CheckResponse { findings: caller.fleet()?.store.check().await })
        })
        .await
    }
}

async fn status(
    caller: &Caller,
    request: &StatusRequest,
    reuses_ranking: bool,
) -> Result<StatusResponse, Fault> {
    let StatusRequest { ref account, limit, budgets, history, .. } = *request;
    let mut response = StatusResponse::default();
    match (budgets, account.is_empty()) {
        (false, true) if history && !(1..=reuse::MOST_LISTED).contains(&limit) => {
            let problem = format!("needs an account, or a limit of 1 to {}", reuse::MOST_LISTED);
            return Err(Invalid::new("history", problem).into());
        }
        (false, true) => {
            (response.accounts, response.totals) =
                status::of_all(caller, limit, reuses_ranking).await?
        }
        (false, false) => response.accounts = vec![status::of_one(caller, account).await?],
        (true, true) => response.budgets = traffic::of_fleet(caller.fleet()?, limit).await?,
        (true, false) => return Err(Invalid::new("budgets", "takes no account").into()),
    }
    if history {
        let of_accounts = response.accounts.iter_mut().map(|it| &mut it.budget);
        let budgets = of_accounts.chain(response.budgets.iter_mut().map(|it| &mut it.budget));
        caller.add_history(budgets.flatten().collect()).await;
    }
    Ok(response)
}

/// Returns the accounts that were held.
async fn end_holds(caller: &Caller) -> Result<Vec<String>, Fault> {
    caller.refresh().await?;
    let go_on = async |account: AllowedAccount| {
        let was_held = account.outbox().go_on().await?;
        Ok::<_, Fault>(was_held.then(|| account.name().to_owned()))
    };
    let accounts = stream::iter(caller.accounts().await?).map(go_on).buffered(status::AT_ONCE);
    let held: Vec<_> = accounts.try_collect().await?;
    tracing::info!("operator's order: held jobs go on");
    Ok(held.into_iter().flatten().collect())
}

async fn order(
    caller: &Caller,
    target: Option<Target>,
    order: Order,
) -> Result<BudgetStatus, Fault> {
    let (directory, budget) = match target.and_then(|target| target.kind) {
        Some(Kind::Account(name)) => {
            let account = caller.allow(&name)?;
            let record = account.coordinator().directory.account(&name).await?;
            let directory = &caller.allow_order(&record.budget)?.directory;
            directory.order_account(&name, &record, &order).await?;
            if order == Order::Resume {
                account.outbox().resume().await?;
            }
            (directory, directory.account(&name).await?.budget)
        }
        Some(Kind::Budget(budget)) => {
            caller.refresh().await?;
            order_budget(caller, caller.budget(Some(&budget))?.0, &order).await?
        }
        Some(Kind::BudgetId(id)) => {
            caller.refresh().await?;
            order_budget(caller, caller.budget_by_id(&id)?, &order).await?
        }
        None => return Err(Invalid::new("target", "set account or budget").into()),
    };
    tracing::info!(%budget, ?order, "operator's order");
    Ok(directory.describe(&budget).await?.0)
}

async fn order_budget<'a>(
    caller: &'a Caller,
    id: BudgetId,
    order: &Order,
) -> Result<(&'a Directory, BudgetId), Fault> {
    let directory = &caller.allow_order(&id)?.directory;
    directory.order_budget(&id, order).await?;
    Ok((directory, id))
}
