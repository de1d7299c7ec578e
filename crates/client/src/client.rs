//! The handle on a fleet of coordinators.

use std::{fmt, sync::Arc};

use futures_util::TryFutureExt;
use ritmo_core::Invalid;
use ritmo_proto::{
    accounts_client, admin_client, api_keys_client, campaigns_client::CampaignsClient,
    events_client, outbox_client, receipts_client, replays_client::ReplaysClient,
};
use tokio::{runtime, sync::watch};
use tonic::{Status, metadata::AsciiMetadataValue, transport::ClientTlsConfig};

use crate::{
    Acquire, Budget, Error, Transport,
    coordinators::{Coordinators, Credentials, FailedTry, Remote, Seed},
    exchange::Streams,
};

/// The generated `Outbox` client, as [`Client::outbox`] hands it over.
pub type OutboxClient = outbox_client::OutboxClient<Transport>;
/// The generated `Events` client, as [`Client::events`] hands it over.
pub type EventsClient = events_client::EventsClient<Transport>;
/// The generated `Receipts` client, as [`Client::receipts`] hands it over.
pub type ReceiptsClient = receipts_client::ReceiptsClient<Transport>;
/// The generated `Admin` client, as [`Client::admin`] hands it over.
pub type AdminClient = admin_client::AdminClient<Transport>;
/// The generated `Accounts` client, as [`Client::accounts`] hands it over.
pub type AccountsClient = accounts_client::AccountsClient<Transport>;
/// The generated `ApiKeys` client, as [`Client::keys`] hands it over.
pub type ApiKeysClient = api_keys_client::ApiKeysClient<Transport>;

/// A handle on a fleet of coordinators. Clones share their connections.
///
/// On first use it connects, and starts to follow the coordinators' addresses and health. Its tasks
/// end when the last clone and the last permit are dropped.
#[derive(Clone)]
pub struct Client {
    streams: Arc<CloseOnDrop>,
    /// Takes the place of the builder's key in unary calls.
    on_behalf_of: Option<Credentials>,
}

/// Background tasks hold the streams too, so the last client to go has to end them.
struct CloseOnDrop(Arc<Streams>);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// The settings of a [`Client`].
#[must_use]
pub struct Builder {
    urls: Vec<String>,
    api_key: Option<String>,
    tls: Option<ClientTlsConfig>,
}

impl Builder {
    /// Shows this key with every call.
    pub fn api_key(self, key: impl Into<String>) -> Self {
        Self { api_key: Some(key.into()), ..self }
    }

    /// Sets the roots and the identity for `https` URLs. The default trusts the system's roots.
    pub fn tls(self, tls: ClientTlsConfig) -> Self {
        Self { tls: Some(tls), ..self }
    }

    /// Checks the settings. Call it inside a tokio runtime.
    pub fn build(self) -> Result<Client, Error> {
        let runtime = runtime::Handle::try_current()
            .map_err(|_| Invalid::new("client", "must be built inside a tokio runtime"))?;
        if self.urls.is_empty() {
            return Err(Invalid::new("coordinator.urls", "is empty").into());
        }
        let seeds = self.urls.iter().map(|url| Seed::new(url, self.tls.as_ref()));
        let key = self.api_key.as_deref().map(bearer).transpose()?;
        let credentials = Credentials { key, is_required: false };
        let coordinators =
            Coordinators::new(seeds.collect::<Result<_, _>>()?, credentials, runtime);
        let streams = Arc::new(CloseOnDrop(Streams::new(coordinators).into()));
        Ok(Client { streams, on_behalf_of: None })
    }
}

fn bearer(key: &str) -> Result<AsciiMetadataValue, Invalid> {
    let mut value = AsciiMetadataValue::try_from(format!("Bearer {key}"))
        .map_err(|_| Invalid::new("api_key", "holds a character that no header can carry"))?;
    value.set_sensitive(true);
    Ok(value)
}

impl Client {
    /// A client with no API key. A URL's name may resolve to any number of coordinators.
    pub fn new(urls: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, Error> {
        Self::builder(urls).build()
    }

    /// Starts the settings of a client.
    pub fn builder(urls: impl IntoIterator<Item = impl AsRef<str>>) -> Builder {
        let urls = urls.into_iter().map(|url| url.as_ref().to_owned()).collect();
        Builder { urls, api_key: None, tls: None }
    }

    /// For a server that passes on its callers' requests: a client on the same connections that
    /// shows `key`, or none, in all its calls but those for permits. With `is_required`, even
    /// coordinators that ask for no keys refuse a call unless they know its key.
    pub fn on_behalf_of(&self, key: Option<&str>, is_required: bool) -> Result<Self, Error> {
        let credentials = Credentials { key: key.map(bearer).transpose()?, is_required };
        Ok(Self { streams: self.streams.clone(), on_behalf_of: Some(credentials) })
    }

    /// Waits for a permit, once awaited. Dropping the future cancels the wait.
    pub fn acquire(&self, budget: &Budget) -> Acquire {
        Acquire::new(self.clone(), budget.clone())
    }

    /// Follows whether some coordinator is reachable and says that it is serving.
    pub fn ready(&self) -> watch::Receiver<bool> {
        self.streams().coordinators.ready()
    }

    /// Waits, for a few seconds at most, until coordinators have read the reports made so far.
    /// Call it before the process exits. Callers that still wait for a permit lose their place.
    pub async fn flush(&self) {
        self.streams().flush().await;
    }

    /// Runs a raw `Outbox` call, and runs it again on another coordinator after `UNAVAILABLE`.
    pub async fn outbox<T, F>(&self, mut call: impl FnMut(OutboxClient) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Status>>,
    {
        self.unary(|transport| call(OutboxClient::new(transport))).await
    }

    /// Runs a raw `Events` call, and runs it again on another coordinator after `UNAVAILABLE`.
    pub async fn events<T, F>(&self, mut call: impl FnMut(EventsClient) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Status>>,
    {
        self.unary(|transport| call(EventsClient::new(transport))).await
    }

    /// Runs a raw `Receipts` call, and runs it again on another coordinator after `UNAVAILABLE`.
    pub async fn receipts<T, F>(
        &self,
        mut call: impl FnMut(ReceiptsClient) -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Status>>,
    {
        self.unary(|transport| call(ReceiptsClient::new(transport))).await
    }

    /// Runs a raw `Admin` call, and runs it again on another coordinator after `UNAVAILABLE`.
    pub async fn admin<T, F>(&self, mut call: impl FnMut(AdminClient) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Status>>,
    {
        // The status of many thousand accounts is past the default of 4 MiB.
        let client = |transport| AdminClient::new(transport).max_decoding_message_size(usize::MAX);
        self.unary(|transport| call(client(transport))).await
    }

    /// Runs a raw `Campaigns` call, and runs it again on another coordinator after `UNAVAILABLE`.
    pub async fn campaigns<T, F>(
        &self,
        mut call: impl FnMut(CampaignsClient<Transport>) -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Status>>,
    {
        self.unary(|transport| call(CampaignsClient::new(transport))).await
    }

    /// Runs a raw `Replays` call, and runs it again on another coordinator after `UNAVAILABLE`.
    pub async fn replays<T, F>(
        &self,
        mut call: impl FnMut(ReplaysClient<Transport>) -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Status>>,
    {
        self.unary(|transport| call(ReplaysClient::new(transport))).await
    }

    /// Runs a raw `Accounts` call, and runs it again on another coordinator after `UNAVAILABLE`.
    pub async fn accounts<T, F>(
        &self,
        mut call: impl FnMut(AccountsClient) -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Status>>,
    {
        self.unary(|transport| call(AccountsClient::new(transport))).await
    }

    /// Runs a raw `ApiKeys` call, and runs it again on another coordinator after `UNAVAILABLE`.
    pub async fn keys<T, F>(&self, mut call: impl FnMut(ApiKeysClient) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Status>>,
    {
        self.unary(|transport| call(ApiKeysClient::new(transport))).await
    }

    async fn unary<T, F>(&self, mut call: impl FnMut(Transport) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Status>>,
    {
        let attempt = |remote: Arc<Remote>| {
            let other = self.on_behalf_of.clone().map(|other| remote.transport_of(other));
            call(other.unwrap_or_else(|| remote.transport.clone()))
                .map_err(move |status| FailedTry::of_unary(&remote, status))
        };
        self.streams().coordinators.call(fastrand::u64(..), attempt).await
    }

    pub(crate) fn streams(&self) -> &Arc<Streams> {
        &self.streams.0
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").finish_non_exhaustive()
    }
}
