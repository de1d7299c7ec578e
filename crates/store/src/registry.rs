//! What the whole fleet must know: accounts, the budgets that tokens are counted in, live workers.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use prost::Message as _;
use ritmo_core::BudgetId;
use ritmo_proto::{Hello, Serving};

use crate::{Store, StoreError, keys, script};

/// Accounts in one script call, which keeps it to a few milliseconds.
const CHUNK: usize = 100;

/// An account as a worker describes it.
#[derive(Debug, Clone)]
pub struct Registration {
    pub account: String,
    /// The budget that its token would have by itself.
    pub token: BudgetId,
    pub named: Option<BudgetId>,
    pub mean_bulk_gap: Duration,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Account {
    pub budget: BudgetId,
    pub mean_bulk_gap: Duration,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Registry {
    /// Changes whenever the rest does.
    pub version: Option<u64>,
    pub accounts: BTreeMap<String, Account>,
    aliases: HashMap<BudgetId, BudgetId>,
}

impl Registry {
    /// The budget that `id` is counted in: its account's, or else itself.
    pub fn resolve(&self, id: BudgetId) -> BudgetId {
        // Two steps at most: a new token to its account's first one, and that to a name.
        let step = |id| self.aliases.get(&id).cloned().unwrap_or(id);
        if self.aliases.is_empty() { id } else { step(step(id)) }
    }
}

fn account(record: &str) -> Option<Account> {
    let (gap, budget) = record.split_once(' ')?.1.split_once(' ')?;
    Some(Account {
        budget: budget.parse().ok()?,
        mean_bulk_gap: Duration::from_millis(gap.parse().ok()?),
    })
}

impl Store {
    /// Records accounts. Returns the old and the new budget of each that moved.
    pub async fn register(
        &self,
        accounts: &[Registration],
    ) -> Result<Vec<(BudgetId, BudgetId)>, StoreError> {
        let (line, mut moved) = (self.0.primary(keys::ACCOUNTS).await?, Vec::new());
        for chunk in accounts.chunks(CHUNK) {
            let fill = |command: &mut redis::Cmd| {
                for it in chunk {
                    command
                        .arg(&it.account)
                        .arg(it.token.as_str())
                        .arg(it.named.as_ref().map_or("", BudgetId::as_str));
                    command.arg(it.mean_bulk_gap.as_millis() as u64);
                }
            };
            let keys = [keys::ACCOUNTS, keys::ALIASES, keys::BUDGET_USERS, keys::REGISTRY_VERSION];
            let pairs: Vec<(String, String)> = line.run(&script::REGISTER, &keys, fill).await?;
            moved.extend(
                pairs.iter().filter_map(|(old, new)| old.parse().ok().zip(new.parse().ok())),
            );
        }
        Ok(moved)
    }

    /// Reads the registry, unless it is still at `version`.
    pub async fn registry_since(&self, known: Option<u64>) -> Result<Option<Registry>, StoreError> {
        let line = self.0.primary(keys::ACCOUNTS).await?;
        let version = line.command(redis::cmd("GET").arg(keys::REGISTRY_VERSION)).await?;
        if version == known {
            return Ok(None);
        }
        let accounts: HashMap<String, String> =
            line.command(redis::cmd("HGETALL").arg(keys::ACCOUNTS)).await?;
        let aliases: HashMap<String, String> =
            line.command(redis::cmd("HGETALL").arg(keys::ALIASES)).await?;
        Ok(Some(Registry {
            version,
            accounts: accounts
                .into_iter()
                .filter_map(|(name, record)| Some((name, account(&record)?)))
                .collect(),
            aliases: aliases
                .iter()
                .filter_map(|(from, to)| from.parse().ok().zip(to.parse().ok()))
                .collect(),
        }))
    }

    /// Notes that a worker's stream lives for `span` more; zero ends it. Returns whether Redis knows
    /// what it serves, which `introduce` tells it.
    pub async fn note_presence(
        &self,
        hello: &Hello,
        span: Duration,
        introduce: bool,
    ) -> Result<bool, StoreError> {
        let serving = || Hello { held_attempts: Vec::new(), ..hello.clone() }.encode_to_vec();
        let serving = if introduce { serving() } else { Vec::new() };
        let fill = |command: &mut redis::Cmd| {
            command.arg(format!("{} {}", hello.worker, hello.session));
            command.arg(span.as_millis() as u64).arg(&serving[..]);
        };
        self.0
            .primary(keys::STREAMS)
            .await?
            .run(&script::PRESENCE, &[keys::STREAMS, keys::SERVING], fill)
            .await
    }

    /// For each account, the token fingerprints of the live workers that serve it.
    pub async fn workers(&self) -> Result<HashMap<String, Vec<String>>, StoreError> {
        let streams: Vec<Vec<u8>> = self
            .0
            .primary(keys::STREAMS)
            .await?
            .run(&script::PRESENT, &[keys::STREAMS, keys::SERVING], |_| {})
            .await?;
        let mut hellos: Vec<_> =
            streams.iter().filter_map(|hello| Hello::decode(&hello[..]).ok()).collect();
        // A worker's last stream may outlive its coordinator by a few seconds.
        hellos.sort_by(|a, b| (&a.worker, b.session).cmp(&(&b.worker, a.session)));
        hellos.dedup_by(|later, first| later.worker == first.worker);
        let mut workers = HashMap::<_, Vec<_>>::new();
        for Serving { account, token_fingerprint, .. } in
            hellos.into_iter().flat_map(|hello| hello.accounts)
        {
            workers.entry(account).or_default().push(token_fingerprint);
        }
        Ok(workers)
    }
}
