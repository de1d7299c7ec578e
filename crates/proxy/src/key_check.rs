//! Checks the keys that callers show to a process which is no coordinator.
//!
//! A key of its own config is enough for what its roles allow. Stored keys, and the accounts that a
//! budget belongs to, are known only to the coordinators, which are asked with the caller's key.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use http::StatusCode;
use parking_lot::Mutex;
use ritmo_client::{
    Budget, Client, Error,
    proto::{self, VerifyKeyRequest},
};
use ritmo_core::access::{self, Denied, KeyHash, Keys, Need, Rights, Role};
use tokio::sync::OnceCell;
use tonic::Code;

/// How long a coordinator's answer is used, and so how long a revoked key can still pass.
const ANSWER_LASTS: Duration = Duration::from_secs(1);

type Question = (Option<KeyHash>, Option<proto::Budget>);
type SharedAnswer = Arc<OnceCell<Result<Arc<Rights>, KeyRefusal>>>;

/// Why a key does not pass, in HTTP's terms.
#[derive(Debug, Clone)]
pub struct KeyRefusal {
    pub status: StatusCode,
    pub message: String,
}

impl From<Denied> for KeyRefusal {
    fn from(denied: Denied) -> Self {
        let status = match denied {
            Denied::UnknownKey => StatusCode::UNAUTHORIZED,
            Denied::Lacks(_) | Denied::Confined | Denied::FleetOnly => StatusCode::FORBIDDEN,
        };
        Self { status, message: denied.to_string() }
    }
}

impl From<Error> for KeyRefusal {
    fn from(error: Error) -> Self {
        let status = match error.code() {
            Code::Unauthenticated => StatusCode::UNAUTHORIZED,
            Code::PermissionDenied | Code::InvalidArgument => StatusCode::FORBIDDEN,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self { status, message: error.to_string() }
    }
}

pub struct KeyCheck {
    configured: Keys,
    client: Client,
    /// With no key in the config, whether a caller who shows none is still put to the coordinators.
    closes_with_fleet: bool,
    /// The answers of the present [`ANSWER_LASTS`], and when that began.
    answers: Mutex<(Instant, HashMap<Question, SharedAnswer>)>,
}

impl KeyCheck {
    pub fn new(configured: Keys, client: Client, closes_with_fleet: bool) -> Self {
        let answers = Mutex::new((Instant::now(), HashMap::new()));
        Self { configured, client, closes_with_fleet, answers }
    }

    /// Returns whether the key is confined, and so needs [`Self::allow_budget`] too.
    pub async fn allow(&self, key: Option<&[u8]>, need: Need) -> Result<bool, KeyRefusal> {
        let rights = match key.and_then(|key| self.configured.get(&KeyHash::of(key))) {
            Some(rights) => rights.clone(),
            None if key.is_some_and(access::looks_stored) => self.ask(key, None).await?,
            None if !self.configured.is_empty() => return Err(Denied::UnknownKey.into()),
            None if self.closes_with_fleet => self.ask(None, None).await?,
            None => return Ok(false),
        };
        rights.allow(need)?;
        Ok(rights.is_confined())
    }

    /// The coordinators must confine the key as well, or nothing would keep it to its accounts.
    pub(crate) async fn allow_budget(
        &self,
        key: Option<&[u8]>,
        budget: &Budget,
    ) -> Result<(), KeyRefusal> {
        let rights = self.ask(key, Some(budget.to_proto())).await?;
        if rights.is_confined() { Ok(()) } else { Err(Denied::Confined.into()) }
    }

    async fn ask(
        &self,
        key: Option<&[u8]>,
        budget: Option<proto::Budget>,
    ) -> Result<Arc<Rights>, KeyRefusal> {
        let answer = {
            let (since, answers) = &mut *self.answers.lock();
            if since.elapsed() > ANSWER_LASTS {
                (*since, *answers) = (Instant::now(), HashMap::new());
            }
            answers.entry((key.map(KeyHash::of), budget.clone())).or_default().clone()
        };
        // An outage is not remembered, as it may be over in a moment.
        let verify = async || match self.verify(key, budget).await {
            Err(refusal) if refusal.status.is_server_error() => Err(refusal),
            answer => Ok(answer),
        };
        answer.get_or_try_init(verify).await?.clone()
    }

    async fn verify(
        &self,
        key: Option<&[u8]>,
        budget: Option<proto::Budget>,
    ) -> Result<Arc<Rights>, KeyRefusal> {
        let key = key.map(str::from_utf8).transpose().map_err(|_| Denied::UnknownKey)?;
        let client =
            self.client.on_behalf_of(key, key.is_some()).map_err(|_| Denied::UnknownKey)?;
        let request = &VerifyKeyRequest { budget };
        let verified =
            client.keys(|mut keys| async move { keys.verify_key(request.clone()).await });
        let key = verified.await?.into_inner().key.unwrap_or_default();
        Ok(Arc::new(Rights {
            name: key.name,
            roles: key.roles.iter().filter_map(|role| role.parse::<Role>().ok()).collect(),
            accounts: (!key.accounts.is_empty()).then(|| key.accounts.into_iter().collect()),
        }))
    }
}
