//! Stores accounts. A token is sealed here, and leaves the process in no other form.

use ritmo_proto::{
    AccountRecord, AccountSettings, GetAccountRequest, GetSealingKeyRequest, PutAccountRequest,
    PutAccountResponse,
};
use ritmo_seal::Binding;

use crate::{Client, Error};

impl Client {
    /// Stores an account that is not there yet.
    pub async fn add_account(
        &self,
        account: &str,
        settings: AccountSettings,
        token: &str,
    ) -> Result<PutAccountResponse, Error> {
        self.put(PutAccountRequest { only_new: true, ..request(account, settings) }, token).await
    }

    /// Stores an account, or replaces a stored one and keeps its jobs.
    pub async fn put_account(
        &self,
        account: &str,
        settings: AccountSettings,
        token: &str,
    ) -> Result<PutAccountResponse, Error> {
        self.put(request(account, settings), token).await
    }

    /// As [`Self::put_account`], and also brings a removed account back with its jobs and opt-outs.
    pub async fn revive_account(
        &self,
        account: &str,
        settings: AccountSettings,
        token: &str,
    ) -> Result<PutAccountResponse, Error> {
        self.put(PutAccountRequest { revive: true, ..request(account, settings) }, token).await
    }

    /// Gives a stored account a new token.
    pub async fn rotate_token(
        &self,
        account: &str,
        token: &str,
    ) -> Result<PutAccountResponse, Error> {
        let provider = self.account(account).await?.settings.unwrap_or_default().provider;
        let settings = AccountSettings { provider, ..AccountSettings::default() };
        self.put(PutAccountRequest { only_token: true, ..request(account, settings) }, token).await
    }

    /// Reads an account, without its token.
    pub async fn account(&self, account: &str) -> Result<AccountRecord, Error> {
        let response = self.accounts(|mut accounts| async move {
            accounts.get_account(GetAccountRequest { account: account.into() }).await
        });
        Ok(response.await?.into_inner().account.unwrap_or_default())
    }

    async fn put(
        &self,
        mut request: PutAccountRequest,
        token: &str,
    ) -> Result<PutAccountResponse, Error> {
        let key = self.accounts(|mut accounts| async move {
            accounts.get_sealing_key(GetSealingKeyRequest {}).await
        });
        let key = key.await?.into_inner().sealing_key;
        let provider = request.settings.as_ref().map_or("", |settings| &settings.provider);
        let binding = Binding { account: &request.account, provider };
        request.token = Some(ritmo_seal::seal(token, binding, &key)?);
        let request = &request;
        let response = self
            .accounts(|mut accounts| async move { accounts.put_account(request.clone()).await });
        Ok(response.await?.into_inner())
    }
}

fn request(account: &str, settings: AccountSettings) -> PutAccountRequest {
    PutAccountRequest { account: account.into(), settings: Some(settings), ..Default::default() }
}
