//! Which workers there are, and what each says it serves.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use prost::Message as _;
use ritmo_core::access::{Rights, Role};
use ritmo_proto::Hello;

use super::{Account, Opener, Registration, Registry};
use crate::{
    StoreError, keys,
    link::Primary,
    script::{Script, WhenFull},
};

static WORKERS: LazyLock<Script> =
    LazyLock::new(|| Script::new("registry_workers", "registry.workers", WhenFull::Runs));

/// What Redis keeps of a stream's Hello, and of the API key that it was opened with.
#[derive(prost::Message)]
pub(super) struct Announcement {
    #[prost(message, required, tag = "1")]
    hello: Hello,
    #[prost(string, tag = "2")]
    key_name: String,
    #[prost(string, repeated, tag = "3")]
    key_accounts: Vec<String>,
}

impl Announcement {
    pub fn new(hello: &Hello, rights: &Rights) -> Self {
        let hello = Hello { held_attempts: Vec::new(), marks: HashMap::new(), ..hello.clone() };
        let key_accounts = rights.accounts.iter().flatten().cloned().collect();
        Self { hello, key_name: rights.name.clone(), key_accounts }
    }
}

/// An [`Announcement`] that has been read.
pub(super) struct Announced {
    accounts: HashMap<String, Registration>,
    opener: Opener,
}

/// By worker and session. A Hello never changes and can be a megabyte, so each is read once.
pub(super) type Hellos = HashMap<(String, u64), Arc<Announced>>;

/// The workers of the whole fleet, at one moment.
pub struct Workers {
    registry: Registry,
    all: Vec<Listed>,
    /// How many streams had ever opened.
    pub(super) joins: u64,
}

struct Listed {
    name: String,
    /// False while it is between streams, or has not been missed for long.
    connected: bool,
    says: Arc<Announced>,
}

/// The connected workers that name one account.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct AccountWorkers {
    /// The token fingerprint of each that serves it.
    pub tokens: Vec<String>,
    /// A sentence on each that is refused.
    pub refused: Vec<String>,
    /// A sentence on each that cannot read its token.
    pub without_token: Vec<String>,
}

impl Registry {
    pub async fn workers(&self) -> Result<Workers, StoreError> {
        let primary = self.primary().await?;
        let (joins, listed): (u64, Vec<(String, u64, bool)>) =
            primary.run(&WORKERS, &keys::PRESENCE, |_| {}).await?;
        let (mut all, mut hellos) = (Vec::new(), Hellos::new());
        for (name, session, connected) in listed {
            let stream = (name.clone(), session);
            let known = self.0.hellos.lock().get(&stream).cloned();
            let says = match known {
                Some(says) => says,
                None => read_hello(&primary, &name).await?,
            };
            hellos.insert(stream, says.clone());
            all.push(Listed { name, connected, says });
        }
        *self.0.hellos.lock() = hellos;
        Ok(Workers { registry: self.clone(), all, joins })
    }
}

async fn read_hello(primary: &Primary, worker: &str) -> Result<Arc<Announced>, StoreError> {
    let [.., hellos] = keys::PRESENCE;
    let hello: Option<Vec<u8>> =
        primary.command(redis::cmd("HGET").arg(hellos).arg(worker)).await?;
    let Announcement { hello, key_name, key_accounts } =
        Announcement::decode(&hello.unwrap_or_default()[..]).unwrap_or_default();
    let accounts = hello.accounts.iter().filter_map(|serving| Registration::try_from(serving).ok());
    let accounts = accounts.map(|it| (it.account.clone(), it)).collect();
    let confined_to = (!key_accounts.is_empty()).then(|| key_accounts.into_iter().collect());
    let rights = Rights { name: key_name, roles: [Role::Worker].into(), accounts: confined_to };
    Ok(Arc::new(Announced { accounts, opener: Opener::new(&hello, rights) }))
}

impl Workers {
    pub fn of(&self, account: &str) -> AccountWorkers {
        let (contents, mut workers) = (self.registry.read(), AccountWorkers::default());
        let stored = contents.account(account).and_then(|it| Some((it, &it.stored()?.token)));
        for Listed { name, says, .. } in self.all.iter().filter(|it| it.connected) {
            let Some((record, token)) = stored else { break };
            match says.opener.serves(account, record) {
                Some(Ok(())) => workers.tokens.push(token.fingerprint.clone()),
                Some(Err(lack)) => {
                    workers.without_token.push(format!("worker {name} lacks {lack}"))
                }
                None => {}
            }
        }
        // Workers that are not meant for stored accounts are no problem while others serve them.
        if !workers.tokens.is_empty() {
            workers.without_token.clear();
        }
        for (Listed { name, .. }, says) in self.naming(account).filter(|(it, _)| it.connected) {
            let differs = contents.account(account).and_then(|stored| says.disagreement(stored));
            match (&says.token, differs) {
                (Err(problem), _) => {
                    workers.without_token.push(format!("worker {name} has no token: {problem}"));
                }
                (Ok(_), Some(_)) if stored.is_some() => workers.refused.push(format!(
                    "worker {name} has the account in its config, where it is ignored: it is stored"
                )),
                (Ok(_), Some(key)) => workers.refused.push(format!(
                    "worker {name} is refused: an earlier worker gives the account another `{key}`"
                )),
                (Ok(_), None) => workers.tokens.push(says.token_fingerprint.clone()),
            }
        }
        workers
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// A worker that is not gone, and whose config names the account.
    pub fn that_names(&self, account: &str) -> Option<&str> {
        self.naming(account).next().map(|(worker, _)| &*worker.name)
    }

    /// Whether the config of a connected worker names the account.
    pub fn is_named_now(&self, account: &str) -> bool {
        self.naming(account).any(|(worker, _)| worker.connected)
    }

    /// Those of the workers that are not gone.
    pub fn openers(&self) -> impl Iterator<Item = &Opener> {
        self.all.iter().map(|worker| &worker.says.opener)
    }

    /// A worker that is not gone, and that shows no API key.
    pub fn without_key(&self) -> Option<&str> {
        self.all.iter().find(|it| it.says.opener.rights.name.is_empty()).map(|worker| &*worker.name)
    }

    /// A worker that is not gone, and that has the account as it is stored.
    pub(super) fn holder(&self, account: &str, stored: &Account) -> Option<&str> {
        let mut naming = self.naming(account);
        naming.find(|(_, says)| says.disagreement(stored).is_none()).map(|(it, _)| &*it.name)
    }

    fn naming(&self, account: &str) -> impl Iterator<Item = (&Listed, &Registration)> {
        self.all.iter().filter_map(move |worker| Some((worker, worker.says.accounts.get(account)?)))
    }
}
