//! The `Admin` service.

mod cause;
pub mod status;

use futures_util::{StreamExt, TryStreamExt, stream};
use ritmo_core::{Invalid, Limit, access::Role};
use ritmo_proto::{
    BudgetStatus, CheckRequest, CheckResponse, PauseRequest, PauseResponse, ResumeRequest,
    ResumeResponse, SetLimitRequest, SetLimitResponse, StatusRequest, StatusResponse, Target,
    admin_server::Admin, target::Kind,
};
use ritmo_store::registry::Order;
use tonic::{Request, Response, Status};

use crate::{Coordinator, fault::Fault};

#[tonic::async_trait]
impl Admin for Coordinator {
    async fn status(
        &self,
        request: Request<StatusRequest>,
    ) -> Result<Response<StatusResponse>, Status> {
        let role = if request.get_ref().account.is_empty() { Role::Admin } else { Role::Enqueue };
        self.call(("Admin", "Status"), role, request, async |request| {
            let only = Some(request.account).filter(|account| !account.is_empty());
            Ok(StatusResponse { accounts: status::of_accounts(self, only).await? })
        })
        .await
    }

    async fn pause(
        &self,
        request: Request<PauseRequest>,
    ) -> Result<Response<PauseResponse>, Status> {
        self.call(("Admin", "Pause"), Role::Admin, request, async |request| {
            Ok(PauseResponse { budget: Some(order(self, request.target, Order::Pause).await?) })
        })
        .await
    }

    async fn resume(
        &self,
        request: Request<ResumeRequest>,
    ) -> Result<Response<ResumeResponse>, Status> {
        self.call(("Admin", "Resume"), Role::Admin, request, async |request| match request {
            ResumeRequest { held: false, target } => {
                let budget = Some(order(self, target, Order::Resume).await?);
                Ok(ResumeResponse { budget, accounts: Vec::new() })
            }
            ResumeRequest { target: None, .. } => {
                Ok(ResumeResponse { budget: None, accounts: end_holds(self).await? })
            }
            _ => Err(Invalid::new("held", "takes the place of target").into()),
        })
        .await
    }

    async fn set_limit(
        &self,
        request: Request<SetLimitRequest>,
    ) -> Result<Response<SetLimitResponse>, Status> {
        self.call(("Admin", "SetLimit"), Role::Admin, request, async |request| {
            let limits: Result<Vec<Limit>, _> =
                request.limits.iter().map(|limit| limit.parse()).collect();
            let limits =
                Limit::ordered(limits.map_err(|error| Invalid::new("limits", error.to_string()))?)?;
            Ok(SetLimitResponse {
                budget: Some(order(self, request.target, Order::Cap(limits)).await?),
            })
        })
        .await
    }

    async fn check(
        &self,
        request: Request<CheckRequest>,
    ) -> Result<Response<CheckResponse>, Status> {
        self.call(("Admin", "Check"), Role::Admin, request, async |_| {
            Ok(CheckResponse { findings: self.store.check().await })
        })
        .await
    }
}

/// Returns the accounts that were held.
async fn end_holds(coordinator: &Coordinator) -> Result<Vec<String>, Fault> {
    coordinator.directory.refresh().await?;
    let go_on = async |account: String| {
        let was_held = coordinator.store.outbox(&account).go_on().await?;
        Ok::<_, Fault>(was_held.then_some(account))
    };
    let accounts =
        stream::iter(coordinator.directory.accounts()).map(go_on).buffered(status::AT_ONCE);
    let held: Vec<_> = accounts.try_collect().await?;
    tracing::info!("operator's order: held jobs go on");
    Ok(held.into_iter().flatten().collect())
}

async fn order(
    coordinator: &Coordinator,
    target: Option<Target>,
    order: Order,
) -> Result<BudgetStatus, Fault> {
    let directory = &coordinator.directory;
    let budget = match target.and_then(|target| target.kind) {
        Some(Kind::Account(name)) => {
            directory.order_account(&name, &directory.account(&name).await?, &order).await?;
            if order == Order::Resume {
                coordinator.store.outbox(&name).resume().await?;
            }
            directory.account(&name).await?.budget
        }
        Some(Kind::Budget(budget)) => {
            directory.refresh().await?;
            let (id, _) = directory.budget(Some(&budget))?;
            directory.order_budget(&id, &order).await?;
            id
        }
        None => return Err(Invalid::new("target", "set account or budget").into()),
    };
    tracing::info!(%budget, ?order, "operator's order");
    Ok(directory.describe(&budget).await?.0)
}
