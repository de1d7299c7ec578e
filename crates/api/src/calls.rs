//! The coordinators' operations that are one call each, for the routes and the console alike.

use ritmo_client::Client;
use ritmo_proto as proto;

use crate::problem::Problem;

macro_rules! calls {
    ($($service:ident.$method:ident($request:ident) -> $response:ident;)*) => {$(
        pub async fn $method(
            client: &Client,
            request: proto::$request,
        ) -> Result<proto::$response, Problem> {
            let request = &request;
            let call = client.$service(|mut api| async move { api.$method(request.to_owned()).await });
            Ok(call.await.map_err(|error| Problem::from(error).unnested("filter."))?.into_inner())
        }
    )*};
}

calls! {
    outbox.get(GetRequest) -> GetResponse;
    outbox.list(ListRequest) -> ListResponse;
    outbox.retry(RetryRequest) -> RetryResponse;
    outbox.cancel(CancelRequest) -> CancelResponse;
    outbox.resolve(ResolveRequest) -> ResolveResponse;
    campaigns.list_batches(ListBatchesRequest) -> ListBatchesResponse;
    admin.status(StatusRequest) -> StatusResponse;
    admin.check(CheckRequest) -> CheckResponse;
    admin.pause(PauseRequest) -> PauseResponse;
    admin.resume(ResumeRequest) -> ResumeResponse;
    admin.set_limit(SetLimitRequest) -> SetLimitResponse;
    accounts.list_accounts(ListAccountsRequest) -> ListAccountsResponse;
    accounts.remove_account(RemoveAccountRequest) -> RemoveAccountResponse;
    keys.add_key(AddKeyRequest) -> AddKeyResponse;
    keys.list_keys(ListKeysRequest) -> ListKeysResponse;
    keys.remove_key(RemoveKeyRequest) -> RemoveKeyResponse;
    keys.verify_key(VerifyKeyRequest) -> VerifyKeyResponse;
}
