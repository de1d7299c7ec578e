//! The `Accounts` service.

mod admission;
mod put;
mod remove;
mod sealing;

pub use admission::Admissions;
use ritmo_core::{access::Need, bounds};
use ritmo_proto::{
    AccountRecord, GetAccountRequest, GetAccountResponse, GetSealingKeyRequest,
    GetSealingKeyResponse, ListAccountsRequest, ListAccountsResponse, PutAccountRequest,
    PutAccountResponse, RemoveAccountRequest, RemoveAccountResponse, ResealTokensRequest,
    ResealTokensResponse, accounts_server::Accounts,
};
use ritmo_store::registry::Workers;
use tonic::{Request, Response, Status};

use crate::{
    Coordinator,
    access::{AllowedAccount, Caller, Gate},
    fault::Fault,
};

#[tonic::async_trait]
impl Accounts for Gate {
    async fn get_sealing_key(
        &self,
        request: Request<GetSealingKeyRequest>,
    ) -> Result<Response<GetSealingKeyResponse>, Status> {
        self.call(("Accounts", "GetSealingKey"), Need::Manage, request, async |caller, _| {
            Ok(GetSealingKeyResponse { sealing_key: sealing::key(caller.fleet()?).await? })
        })
        .await
    }

    async fn put_account(
        &self,
        request: Request<PutAccountRequest>,
    ) -> Result<Response<PutAccountResponse>, Status> {
        self.call(("Accounts", "PutAccount"), Need::Manage, request, put::put).await
    }

    async fn get_account(
        &self,
        request: Request<GetAccountRequest>,
    ) -> Result<Response<GetAccountResponse>, Status> {
        self.call(("Accounts", "GetAccount"), Need::Read, request, async |caller, request| {
            let account = caller.allow(&request.account)?;
            caller.refresh().await?;
            let record = record(&account).await?.ok_or_else(|| removed(account.name()))?;
            Ok(GetAccountResponse { account: Some(record) })
        })
        .await
    }

    async fn list_accounts(
        &self,
        request: Request<ListAccountsRequest>,
    ) -> Result<Response<ListAccountsResponse>, Status> {
        self.call(("Accounts", "ListAccounts"), Need::Read, request, list).await
    }

    async fn remove_account(
        &self,
        request: Request<RemoveAccountRequest>,
    ) -> Result<Response<RemoveAccountResponse>, Status> {
        self.call(("Accounts", "RemoveAccount"), Need::Manage, request, remove::remove).await
    }

    async fn reseal_tokens(
        &self,
        request: Request<ResealTokensRequest>,
    ) -> Result<Response<ResealTokensResponse>, Status> {
        self.call(("Accounts", "ResealTokens"), Need::Manage, request, async |caller, _| {
            sealing::reseal(caller.fleet()?).await
        })
        .await
    }
}

/// `None` for an account that has been removed.
async fn record(account: &AllowedAccount) -> Result<Option<AccountRecord>, Fault> {
    let (directory, name) = (&account.coordinator().directory, account.name());
    let found = directory.account(name).await?;
    if found.is_removed() && !directory.is_configured(name) {
        return Ok(None);
    }
    let abandoned = matches!(account.admit_messages().await, Err(Fault::NotFound(_)));
    Ok(Some(AccountRecord { abandoned, ..found.record(name) }))
}

/// A page token is the name of the account to go on after.
async fn list(caller: Caller, request: ListAccountsRequest) -> Result<ListAccountsResponse, Fault> {
    let size = Some(request.page_size as usize).filter(|size| (1..bounds::PAGE).contains(size));
    caller.refresh().await?;
    let mut accounts = Vec::<AccountRecord>::new();
    for account in caller.accounts().await?.iter().filter(|it| it.name() > &*request.page_token) {
        if let Some(last) = accounts.get(size.unwrap_or(bounds::PAGE) - 1) {
            return Ok(ListAccountsResponse { next_page_token: last.account.clone(), accounts });
        }
        accounts.extend(record(account).await?);
    }
    Ok(ListAccountsResponse { accounts, next_page_token: String::new() })
}

fn removed(name: &str) -> Fault {
    Fault::NotFound(format!("the account `{name}` has been removed"))
}

/// Refuses to change an account that belongs to a config, which would only bring it back.
fn leave_to_config(coordinator: &Coordinator, name: &str, workers: &Workers) -> Result<(), Fault> {
    let directory = &coordinator.directory;
    if directory.is_stored(name) {
        return Ok(());
    }
    let owner = match workers.that_names(name) {
        _ if directory.is_configured(name) => "this coordinator".into(),
        Some(worker) => format!("the worker {worker}"),
        None => return Ok(()),
    };
    Err(Fault::Unmet(format!(
        "the account `{name}` is in the config of {owner}; change it there, or take it out first"
    )))
}
