//! The job loop: keeps one `Work` stream open to some coordinator, for as long as it runs.

use std::{
    collections::{BTreeMap, HashMap},
    time::{Duration, Instant},
};

use ritmo_client::Client;
use ritmo_core::{Invalid, Providers, bounds};
use ritmo_proto::Mark;
use ritmo_seal::SealingKeys;
use ritmo_send::SendMetrics;
use tokio::sync::{Mutex, watch};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{AccountConfig, account::ConfiguredAccount};

mod attempt;
mod held;
mod stored;
mod stream;
mod tokens;

use held::Held;
use stored::StoredAccounts;
use tokens::Tokens;

/// The pauses after all coordinators have failed. The longest keeps recovery well within 2 s.
const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// How long a stopping worker that holds nothing looks for a coordinator, to disown any attempt
/// that was lost on its way here. Such an attempt would otherwise become `unknown`.
const FAREWELL: Duration = Duration::from_secs(3);
/// Results and ids of this many attempts fit well within one gRPC message.
const MOST_CAPACITY: u32 = 10_000;

/// The `[worker]` table.
#[derive(Debug, Clone)]
pub struct WorkerSettings {
    /// Shown in each job's attempts, with a suffix that is unique to this run.
    pub name: String,
    /// How many sends it has in flight at most.
    pub capacity: u32,
    /// With any, it also sends for the stored accounts whose tokens they open.
    pub sealing_keys: SealingKeys,
}

/// Takes jobs with their permits from the outbox, sends them, and reports each result.
pub struct Worker {
    client: Client,
    state: WorkerState,
    rotations: watch::Sender<Tokens>,
}

/// What outlives a stream.
struct WorkerState {
    id: String,
    capacity: u32,
    session: u64,
    held: Held,
    /// By account: how far Redis had got, which shows if it goes back in time.
    marks: HashMap<String, Mark>,
    tokens: watch::Receiver<Tokens>,
    stored: StoredAccounts,
    ready: watch::Sender<bool>,
    /// When a coordinator last said anything.
    heard: Option<Instant>,
    drained: bool,
}

impl Worker {
    /// Checks the accounts' settings. Nothing after this is fatal, not even a missing token.
    pub fn new(
        client: Client,
        providers: &Providers,
        accounts: BTreeMap<String, AccountConfig>,
        settings: WorkerSettings,
        metrics: &SendMetrics,
    ) -> Result<Self, Invalid> {
        let id = format!("{}-{:012x}", settings.name, fastrand::u64(..1 << 48));
        bounds::name("worker.name", &id)?;
        if !(1..=MOST_CAPACITY).contains(&settings.capacity) {
            let problem = format!("must be from 1 to {MOST_CAPACITY}");
            return Err(Invalid::new("worker.capacity", problem));
        }
        let (rotations, tokens) =
            watch::channel(Tokens::read(ConfiguredAccount::all(providers, accounts, metrics)?));
        let state = WorkerState {
            id,
            capacity: settings.capacity,
            session: 0,
            held: Held::default(),
            marks: HashMap::new(),
            tokens,
            stored: StoredAccounts::new(settings.sealing_keys, providers, metrics)?,
            ready: watch::Sender::new(false),
            heard: None,
            drained: false,
        };
        Ok(Self { client, state, rotations })
    }

    /// Follows whether a stream is open and has answered.
    pub fn ready(&self) -> watch::Receiver<bool> {
        self.state.ready.subscribe()
    }

    /// Works until `stop`, then finishes its sends and delivers their results.
    pub async fn run(self, stop: CancellationToken) {
        let _rereading = AbortOnDropHandle::new(tokio::spawn(tokens::reread(self.rotations)));
        let mut shared = Mutex::new(self.state);
        let (mut pause, mut complaint) = (FIRST_PAUSE, None);
        loop {
            let began = Instant::now();
            // The whole stream runs inside the call, so that the client shuns a coordinator that
            // fails midway. Its list of the others is old by then, so the next try starts afresh.
            let ended = self.client.outbox(|outbox| async {
                let mut state = shared.lock().await;
                if state.heard > Some(began) { Ok(()) } else { state.stream(outbox, &stop).await }
            });
            let ended = ended.await;
            let state = shared.get_mut();
            let answered = state.heard > Some(began);
            if answered {
                complaint = None;
            }
            if let Err(error) = &ended {
                state.set_ready(false);
                if complaint.replace(error.code()) != Some(error.code()) {
                    tracing::warn!(%error, "no coordinator");
                }
            }
            let given_up = ended.is_err() && state.heard.is_none_or(|at| at.elapsed() > FAREWELL);
            if stop.is_cancelled() && state.held.is_empty() && (state.drained || given_up) {
                return;
            }
            // A stream that ends as soon as it opens must not be spun on, whoever ended it.
            if answered && began.elapsed() > LONGEST_PAUSE {
                pause = FIRST_PAUSE;
            } else {
                tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        }
    }
}

impl WorkerState {
    fn set_ready(&self, ready: bool) {
        self.ready.send_if_modified(|now| std::mem::replace(now, ready) != ready);
    }
}
