//! One account on virtual time: real dispatchers, the real waiting code, and the real Lua on a real Redis.
//! Each coordinator has one worker. Times are in milliseconds.

use std::{cell::Cell, collections::BTreeMap, sync::Arc, time::Duration};

use prometheus_client::registry::Registry;
use ritmo_core::{
    Fingerprint, Providers,
    access::{Keys, Rights},
};
use ritmo_law::{End, Tuning};
use ritmo_proto::{
    Assignment, Counts, Hello, Message, Outcome, Priority, Serving, WorkRequest, WorkResult,
};
use ritmo_store::{
    Hint, RedisConfig, Store, StoreError,
    outbox::{Admit, Dispatch, Outbox},
    registry::Presence,
};
use ritmo_testkit::Redis;
use tokio::sync::{Mutex, broadcast, mpsc};

use crate::{
    Coordinator, Settings,
    dispatch::{
        Event, Inbox,
        dispatcher::{Dispatcher, Permits, StepReply, Unconfirmed},
        hello,
        worker::WorkerLink,
    },
    fault::Fault,
    waiting::{
        Granted, Ticket, Want,
        simulation::{
            server::START,
            stage::{self, Agenda, Stage, millis},
        },
    },
};

const ACCOUNT: &str = "shop";
const HEARTBEAT: f64 = 500.0;
/// The most coordinators in a test. It keeps their asks apart.
const SITES: u64 = 8;

thread_local! {
    static OUTBOX_TIME: Cell<f64> = const { Cell::new(START) };
}

struct StagePermits(Arc<Mutex<Stage>>, usize);

impl Permits for StagePermits {
    fn ask(&self, id: u64, want: Want) -> Result<Ticket, Fault> {
        let mut stage = self.0.try_lock().unwrap();
        let want = Want { pace: stage.pacing.clone(), ..want };
        stage.ask(self.1, id * SITES + self.1 as u64, want).ok_or(Fault::Stopping)
    }

    fn cancel(&self, ticket: &Ticket) {
        let mut stage = self.0.try_lock().unwrap();
        let now = stage.instant();
        stage.replicas[self.1].budgets.cancel(ticket, now);
    }

    fn give_back(&self, granted: &Granted) {
        let mut stage = self.0.try_lock().unwrap();
        let now = stage.instant();
        stage.replicas[self.1].budgets.give_back(granted, now);
    }
}

/// A coordinator and its worker.
pub struct Site {
    pub coordinator: Coordinator,
    pub inbox: Inbox,
    pub worker: Arc<WorkerLink>,
    /// When the worker's stream opened.
    opened: f64,
    /// It reads no assignment and says nothing.
    pub is_frozen: bool,
    dispatcher: Dispatcher,
    outbox: Outbox,
    events: mpsc::UnboundedReceiver<Event>,
    hints: broadcast::Receiver<Hint>,
    presence: Option<Presence>,
}

enum Next {
    Run(Dispatch),
    Reply(Dispatch, Box<StepReply>),
    Confirm(Unconfirmed),
    Answer(Assignment, Outcome, f64),
    Heartbeat,
}

pub struct Rig {
    pub sites: Vec<Site>,
    pub now: f64,
    /// The provider, given the time and whether it is a probe: the latency, and the outcome.
    pub provider: Box<dyn FnMut(f64, bool) -> (f64, Outcome)>,
    /// Given the time of a write, when it is durable.
    pub durable_at: fn(f64) -> f64,
    /// Of every so many steps and confirmations, one is done but answered with an error.
    pub fails_every: Option<u32>,
    /// When each message reached the provider, and its text.
    pub sent: Vec<(f64, String)>,
    /// For the streams that open from now on, in seconds.
    pub bulk_gap: (f64, f64),
    round_trip: f64,
    calls: u32,
    queued: usize,
    stage: Arc<Mutex<Stage>>,
    agenda: Agenda<(usize, Next)>,
    _redis: Redis,
}

impl Rig {
    pub async fn new(limit: &str, coordinators: usize, round_trip: f64) -> Self {
        OUTBOX_TIME.set(START);
        let (redis, providers) = (Redis::with(&[]), Providers::new(BTreeMap::new()).unwrap());
        let mut plan = providers.get("zapster").unwrap().plan.clone();
        plan.limits = limit.split(' ').map(|limit| limit.parse().unwrap()).collect();
        let mut stage = Stage::new(&stage::store(&redis), plan, Tuning::DEFAULT, coordinators);
        stage.redis.0 = round_trip / 2.0;
        let (now, stage) = (stage.instant(), Arc::new(Mutex::new(stage)));
        let site = |index| {
            let url = Some(redis.url().into());
            let config = RedisConfig { url, allow_job_loss: true, ..Default::default() };
            let store = Store::with_clock(&config, || OUTBOX_TIME.get()).unwrap();
            let settings = Settings {
                providers: providers.clone(),
                accounts: BTreeMap::new(),
                keys: Keys::default(),
                own_keys: Keys::default(),
                tls: None,
                retention: Duration::from_secs(86_400),
                max_backlog: u64::MAX,
                max_waiters: 1,
                upgrade_after: Duration::ZERO,
                event_json: |_| String::new(),
            };
            let (outbox, hints) = (store.outbox(ACCOUNT), store.hints());
            let coordinator = Coordinator::new(store, settings, &mut Registry::default());
            let ((inbox, events), permits) = (Inbox::new(), StagePermits(stage.clone(), index));
            let dispatcher = Dispatcher::new(
                coordinator.clone(),
                outbox.clone(),
                inbox.clone(),
                Box::new(permits),
                now,
            );
            let (worker, opened, is_frozen, presence) =
                (WorkerLink::new(&Hello::default(), now), 0.0, false, None);
            Site {
                coordinator,
                inbox,
                worker,
                opened,
                is_frozen,
                dispatcher,
                outbox,
                events,
                hints,
                presence,
            }
        };
        let mut rig = Self {
            sites: (0..coordinators).map(site).collect(),
            now: 0.0,
            provider: Box::new(|_, _| (80.0, Outcome::Sent)),
            durable_at: |written| written,
            fails_every: None,
            sent: Vec::new(),
            bulk_gap: (0.0, 0.0),
            round_trip,
            calls: 0,
            queued: 0,
            stage,
            agenda: Agenda::new(),
            _redis: redis,
        };
        for site in 0..coordinators {
            rig.connect(site, 1).await;
            rig.agenda.add(0.0, (site, Next::Heartbeat));
        }
        rig
    }

    /// The worker opens a stream, and holds no attempt from any earlier one.
    pub async fn connect(&mut self, index: usize, session: u64) {
        let serving = Serving {
            account: ACCOUNT.into(),
            provider: "zapster".into(),
            token_fingerprint: Fingerprint::of("token").to_string(),
            timeout_seconds: 60.0,
            bulk_gap_min_seconds: self.bulk_gap.0,
            bulk_gap_max_seconds: self.bulk_gap.1,
            ..Serving::default()
        };
        let (worker, accounts) = (format!("worker-{index}"), vec![serving]);
        let hello = Hello {
            worker,
            session,
            accounts,
            capacity: 4096,
            held_attempts: Vec::new(),
            ..Hello::default()
        };
        let (site, now) = (&mut self.sites[index], self.stage.lock().await.instant());
        (site.worker, site.opened, site.is_frozen) =
            (WorkerLink::new(&hello, now), self.now, false);
        site.worker.heard(&WorkRequest::default(), Duration::ZERO, now);
        let service =
            hello::check(&hello, &site.worker, &site.coordinator.directory).unwrap().remove(0);
        let anyone = Rights::of_anyone();
        let joined =
            site.coordinator.directory.join(&hello, &anyone, vec![service.registration.clone()]);
        site.presence = Some(joined.await.unwrap());
        site.inbox.send(Event::Joined(service, site.worker.reserve(0)));
    }

    pub fn disconnect(&mut self, index: usize) {
        self.sites[index].worker.close();
        self.sites[index].inbox.send(Event::Left);
    }

    /// Queues messages to as many people. Their texts count from 0 over all calls.
    pub async fn enqueue(&mut self, count: usize, priority: Priority) {
        let message = |n: usize| {
            let (text, priority) = (n.to_string(), priority.into());
            Message { to: text.clone(), key: text.clone(), text, priority, ..Message::default() }
        };
        let messages = Vec::from_iter((self.queued..self.queued + count).map(message));
        self.queued += count;
        let admit = Admit { max_backlog: 1 << 40, ..Admit::default() };
        self.sites[0].outbox.enqueue(&messages, admit).await.unwrap();
        self.sites.iter().for_each(|site| site.inbox.nudge());
    }

    pub async fn counts(&self) -> Counts {
        self.sites[0].outbox.counts("").await.unwrap()
    }

    /// The messages a second that reached the provider from `from` on.
    pub fn rate_since(&self, from: f64) -> f64 {
        1000.0 * self.sent.iter().filter(|(at, _)| *at >= from).count() as f64 / (self.now - from)
    }

    pub async fn run_until(&mut self, end: f64) {
        while self.now < end {
            let mut wake_at = end;
            for site in 0..self.sites.len() {
                wake_at = wake_at.min(self.tend(site).await);
            }
            let mut stage = self.stage.lock().await;
            let is_told = self.sites.iter().any(|site| !site.events.is_empty());
            let until = if is_told { self.now } else { wake_at.min(self.agenda.next_time()) };
            let decision = stage.run_until(until).await;
            let now;
            (self.now, now) = (stage.now, stage.instant());
            drop(stage);
            OUTBOX_TIME.set(START + self.now);
            if let Some((id, decision)) = decision {
                self.sites[(id % SITES) as usize].dispatcher.decided(id / SITES, decision, now);
            } else if self.agenda.next_time() <= self.now {
                let (site, next) = self.agenda.take().unwrap();
                self.perform(site, next).await;
            }
        }
    }

    /// Does what the site's task and its worker would do now. Returns when the task wakes again.
    async fn tend(&mut self, index: usize) -> f64 {
        let (site, now) = (&mut self.sites[index], self.stage.lock().await.instant());
        while let Ok(event) = site.events.try_recv() {
            site.dispatcher.hear(event, now);
        }
        if let Some(step) = site.dispatcher.act(now) {
            self.agenda.add(self.now + self.round_trip / 2.0, (index, Next::Run(step)));
        }
        let assignments = site.worker.next_response(usize::MAX).assignments;
        for assignment in assignments.into_iter().filter(|_| !site.is_frozen) {
            let permit = assignment.permit.as_ref().unwrap();
            let stale_at = site.opened + 1000.0 * (permit.waited_seconds + permit.fresh_seconds);
            assert!(self.now < stale_at, "a permit was stale when it was handed over");
            let (latency, outcome) = (self.provider)(self.now, assignment.message.is_none());
            self.sent.extend(assignment.message.clone().map(|message| (self.now, message.text)));
            self.agenda
                .add(self.now + latency, (index, Next::Answer(assignment, outcome, self.now)));
        }
        self.stage.lock().await.time_of(site.dispatcher.wake_at(now)).ceil() + 0.1
    }

    fn failure(&mut self) -> Result<(), StoreError> {
        self.calls += 1;
        let fails = self.fails_every.is_some_and(|every| self.calls.is_multiple_of(every));
        if fails { Err(StoreError::Unavailable("the reply was lost".into())) } else { Ok(()) }
    }

    async fn perform(&mut self, index: usize, next: Next) {
        let now = self.stage.lock().await.instant();
        match next {
            Next::Run(mut step) => {
                let reply = self.sites[index].outbox.dispatch(&mut step).await;
                let reply = self.failure().and(reply);
                self.agenda.add(
                    self.now + self.round_trip / 2.0,
                    (index, Next::Reply(step, Box::new(reply))),
                );
                self.pass_hints(index);
            }
            Next::Reply(step, reply) => {
                if let Some((unconfirmed, _)) =
                    self.sites[index].dispatcher.stepped(step, *reply, now)
                {
                    let confirmed_at = (self.durable_at)(self.now) + self.round_trip;
                    self.agenda.add(confirmed_at, (index, Next::Confirm(unconfirmed)));
                }
            }
            Next::Confirm(unconfirmed) => {
                let result = self.failure();
                self.sites[index].dispatcher.confirmed(unconfirmed, result, now);
            }
            Next::Answer(assignment, outcome, written) => {
                self.answer(index, assignment, outcome, written).await
            }
            Next::Heartbeat => {
                self.agenda.add(self.now + HEARTBEAT, (index, Next::Heartbeat));
                let site = &self.sites[index];
                if !site.is_frozen {
                    site.worker.heard(&WorkRequest::default(), millis(self.now - site.opened), now);
                }
            }
        }
    }

    /// Gives every site what one site's script has published.
    fn pass_hints(&mut self, from: usize) {
        while let Ok(hint) = self.sites[from].hints.try_recv() {
            let Hint::Outbox(hint) = hint else { continue };
            let store = &self.sites[from].coordinator.store;
            let Some(news) = store.news(&hint).filter(|it| store.has_caused(it)) else {
                continue;
            };
            for site in &self.sites {
                site.inbox.pass_on(news.clone(), &site.coordinator.store);
            }
        }
    }

    async fn answer(
        &mut self,
        index: usize,
        assignment: Assignment,
        outcome: Outcome,
        written: f64,
    ) {
        let (mut stage, site) = (self.stage.lock().await, &self.sites[index]);
        let end =
            if outcome == Outcome::Sent { stage.answer::<&str>(200, &[]) } else { End::NoAnswer };
        stage.report(index, assignment.permit.unwrap().id.parse().unwrap(), end, Some(written));
        let result = WorkResult {
            attempt: assignment.attempt,
            job_id: assignment.job_id,
            outcome: outcome.into(),
            token_fingerprint: Fingerprint::of("token").to_string(),
            ..WorkResult::default()
        };
        let request = WorkRequest { results: vec![result.clone()], ..WorkRequest::default() };
        site.worker.heard(&request, millis(self.now - site.opened), stage.instant());
        site.inbox.send(Event::Result(site.worker.clone(), Box::new(result), None));
    }
}
