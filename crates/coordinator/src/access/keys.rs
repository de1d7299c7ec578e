//! The `ApiKeys` service.

use ritmo_core::{
    Invalid,
    access::{self, KeyHash, Need, Rights, Role},
    bounds,
};
use ritmo_proto::{
    AddKeyRequest, AddKeyResponse, ApiKey, ListKeysRequest, ListKeysResponse, RemoveKeyRequest,
    RemoveKeyResponse, VerifyKeyRequest, VerifyKeyResponse, api_keys_server::ApiKeys,
};
use ritmo_store::registry::StoredKey;
use secrecy::ExposeSecret;
use tonic::{Request, Response, Status};

use super::{Caller, Gate};
use crate::fault::Fault;

#[tonic::async_trait]
impl ApiKeys for Gate {
    async fn add_key(
        &self,
        request: Request<AddKeyRequest>,
    ) -> Result<Response<AddKeyResponse>, Status> {
        self.call(("ApiKeys", "AddKey"), Need::Manage, request, add).await
    }

    async fn list_keys(
        &self,
        request: Request<ListKeysRequest>,
    ) -> Result<Response<ListKeysResponse>, Status> {
        self.call(("ApiKeys", "ListKeys"), Need::Manage, request, |caller, _| list(caller)).await
    }

    async fn remove_key(
        &self,
        request: Request<RemoveKeyRequest>,
    ) -> Result<Response<RemoveKeyResponse>, Status> {
        self.call(("ApiKeys", "RemoveKey"), Need::Manage, request, remove).await
    }

    /// It has no span, since every proxy asks once a second.
    async fn verify_key(
        &self,
        request: Request<VerifyKeyRequest>,
    ) -> Result<Response<VerifyKeyResponse>, Status> {
        let budget = request.get_ref().budget.as_ref();
        let need = if budget.is_some() { Need::Permits } else { Need::Key };
        let caller = self.caller(request.metadata(), need).await?;
        if budget.is_some() {
            caller.budgets_loaded().await?;
            caller.budget(budget)?;
        }
        let in_config =
            caller.coordinator.keyring.configured.iter().any(|it| it == caller.rights());
        let key = ApiKey { in_config, ..caller.rights().into() };
        Ok(Response::new(VerifyKeyResponse { key: Some(key) }))
    }
}

fn manages(rights: &Rights) -> bool {
    rights.allow(Need::Manage).is_ok()
}

async fn add(caller: Caller, request: AddKeyRequest) -> Result<AddKeyResponse, Fault> {
    let coordinator = caller.fleet()?;
    let (directory, configured) = (&coordinator.directory, &coordinator.keyring.configured);
    let ApiKey { name, roles, accounts, .. } = request.key.unwrap_or_default();
    let roles: Result<Vec<Role>, _> = roles.iter().map(|role| role.parse()).collect();
    let roles = roles.map_err(|_| {
        let problem = "each must be permits, enqueue, read, receipts, worker, metrics or admin";
        Invalid::new("roles", problem)
    })?;
    let rights = Rights::new(&name, &roles, Some(&accounts[..]).filter(|it| !it.is_empty()))?;
    for account in &accounts {
        caller.allow(account)?.admit_messages().await?;
    }

    directory.refresh().await?;
    let is_first = configured.is_empty() && directory.read().keys().is_empty();
    if is_first {
        if !manages(&rights) {
            return Err(Fault::Unmet(
                "this fleet has no keys, and its first closes it to every caller without one. So \
                 make an admin's first: `ritmo keys add admin --role admin`"
                    .into(),
            ));
        }
        if let Some(worker) = directory.workers().await?.without_key() {
            return Err(Fault::Unmet(format!(
                "this fleet has no keys, and its first would lock out the worker {worker}, which \
                 shows none. Give the fleet its first keys under [auth.keys], or stop its workers \
                 until you have made one for them"
            )));
        }
    }

    let secret = access::new_stored_key()?;
    let stored = StoredKey { hash: KeyHash::of(secret.expose_secret()), rights };
    let added = directory.decide(|draft| {
        // A write whose primary has changed is made again, and may then be there.
        let is_taken = draft.key(&name).is_some_and(|known| *known != stored);
        if is_taken || configured.iter().any(|known| known.name == name) {
            return Err(Fault::Taken("a key has this name; remove it, or choose another".into()));
        }
        draft.put_key(&name, Some(stored.clone()));
        Ok(())
    });
    match added.await {
        Ok(added) => added?,
        Err(error) => {
            // Nobody will ever hold this key, and if it is the first it would lock everyone out.
            let undo = directory.decide(|draft| {
                if draft.key(&name) == Some(&stored) {
                    draft.put_key(&name, None);
                }
            });
            let _ = undo.await;
            return Err(error.into());
        }
    }
    tracing::info!(key = name, by = caller.rights.name, "API key added");
    let (key, secret) = (Some((&stored.rights).into()), secret.expose_secret().into());
    Ok(AddKeyResponse { key, secret, is_first })
}

async fn list(caller: Caller) -> Result<ListKeysResponse, Fault> {
    let coordinator = caller.fleet()?;
    coordinator.directory.refresh().await?;
    let configured = coordinator.keyring.configured.iter();
    let mut keys = Vec::from_iter(configured.map(|it| ApiKey { in_config: true, ..it.into() }));
    keys.extend(coordinator.directory.read().keys().iter().map(ApiKey::from));
    keys.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(ListKeysResponse { keys })
}

async fn remove(caller: Caller, request: RemoveKeyRequest) -> Result<RemoveKeyResponse, Fault> {
    let (coordinator, name) = (caller.fleet()?, request.name);
    bounds::name("name", &name)?;
    let configured = &coordinator.keyring.configured;
    let removed = coordinator.directory.decide(|draft| {
        let mut others = configured.iter().chain(draft.keys().iter().filter(|it| it.name != name));
        match draft.key(&name) {
            None if configured.iter().any(|known| known.name == name) => {
                Err(Fault::Unmet("this key is in the config; take it out of [auth.keys]".into()))
            }
            None => Err(Fault::NotFound("no key has this name".into())),
            // So a fleet that has been closed never opens again, and can always be managed.
            Some(key) if manages(&key.rights) && !others.any(manages) => {
                Err(Fault::Unmet("this is the last admin key; add another first".into()))
            }
            Some(_) => Ok(()),
        }?;
        drop(others);
        draft.put_key(&name, None);
        Ok::<_, Fault>(())
    });
    removed.await??;
    coordinator.keyring.end_revoked_streams();
    tracing::info!(key = name, by = caller.rights.name, "API key removed");
    Ok(RemoveKeyResponse {})
}
