//! One coordinator's gRPC API, through the generated clients alone.

use std::{fmt::Display, ops::Range, time::Instant};

use ritmo_core::Fingerprint;
use ritmo_proto::{
    AccountStatus, AcquireRequest, Budget, Counts, EnqueueRequest, GetRequest, Job, JobState,
    Message, Outcome, PauseRequest, Permit, ReportRequest, ResumeRequest, SetLimitRequest,
    StatusRequest, Target, admin_client::AdminClient, budget::Owner, events_client::EventsClient,
    outbox_client::OutboxClient, permits_client::PermitsClient, receipts_client::ReceiptsClient,
    report_request::Fate, target::Kind,
};
use ritmo_testkit::{PATIENCE, eventually};
use tonic::{
    Code, Request, Status,
    service::{Interceptor, interceptor::InterceptedService},
    transport::{Channel, Endpoint},
};
use tonic_types::StatusExt;

use super::ACCOUNT;

#[derive(Clone)]
pub struct Api {
    pub channel: Channel,
    key: Key,
}

#[derive(Clone)]
pub struct Key(Option<String>);

type Keyed = InterceptedService<Channel, Key>;

impl Interceptor for Key {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(key) = &self.0 {
            let value = format!("Bearer {key}").parse().unwrap();
            request.metadata_mut().insert("authorization", value);
        }
        Ok(request)
    }
}

impl Api {
    pub fn new(url: String) -> Self {
        Self::at(Endpoint::from_shared(url).unwrap())
    }

    pub fn at(endpoint: Endpoint) -> Self {
        Self { channel: endpoint.timeout(PATIENCE).connect_lazy(), key: Key(None) }
    }

    pub fn with_key(&self, key: &str) -> Self {
        Self { channel: self.channel.clone(), key: Key(Some(key.into())) }
    }

    pub fn permits(&self) -> PermitsClient<Keyed> {
        PermitsClient::with_interceptor(self.channel.clone(), self.key.clone())
    }

    pub fn outbox(&self) -> OutboxClient<Keyed> {
        OutboxClient::with_interceptor(self.channel.clone(), self.key.clone())
    }

    pub fn events(&self) -> EventsClient<Keyed> {
        EventsClient::with_interceptor(self.channel.clone(), self.key.clone())
    }

    pub fn receipts(&self) -> ReceiptsClient<Keyed> {
        ReceiptsClient::with_interceptor(self.channel.clone(), self.key.clone())
    }

    pub fn admin(&self) -> AdminClient<Keyed> {
        AdminClient::with_interceptor(self.channel.clone(), self.key.clone())
    }

    pub async fn acquire(&self, request: AcquireRequest) -> Result<Permit, Status> {
        Ok(self.permits().acquire(request).await?.into_inner().permit.unwrap())
    }

    pub async fn report(&self, report: ReportRequest) {
        self.permits().report(report).await.unwrap();
    }

    /// Gives the jobs' ids.
    pub async fn try_enqueue(
        &self,
        account: &str,
        batch: &str,
        messages: Vec<Message>,
    ) -> Result<Vec<String>, Status> {
        let (account, batch) = (account.into(), batch.into());
        let request = EnqueueRequest { account, batch, messages, ..EnqueueRequest::default() };
        let jobs = self.outbox().enqueue(request).await?.into_inner().jobs;
        Ok(jobs.into_iter().map(|job| job.job_id).collect())
    }

    /// Queues for [`ACCOUNT`], and gives the jobs' ids.
    pub async fn enqueue(&self, messages: Vec<Message>) -> Vec<String> {
        self.try_enqueue(ACCOUNT, "", messages).await.unwrap()
    }

    /// As a careful caller would: with keys, and again after each UNAVAILABLE.
    pub async fn enqueue_when_available(&self, account: &str, mut messages: Vec<Message>) {
        messages.iter_mut().for_each(|message| message.key = message.text.clone());
        eventually("the messages are acknowledged", async || {
            let result = self.try_enqueue(account, "", messages.clone()).await;
            assert!(matches!(code(result.clone()), Code::Ok | Code::Unavailable), "{result:?}");
            result.is_ok()
        })
        .await;
    }

    pub async fn enqueue_one(&self, message: Message) -> String {
        self.enqueue(vec![message]).await.remove(0)
    }

    pub async fn try_job(&self, id: &str) -> Result<Job, Status> {
        Ok(self.outbox().get(GetRequest { job_id: id.into() }).await?.into_inner().job.unwrap())
    }

    pub async fn job(&self, id: &str) -> Job {
        self.try_job(id).await.unwrap()
    }

    /// Waits until the job is in this state.
    pub async fn await_state(&self, id: &str, state: JobState) -> Job {
        let reached = async || self.try_job(id).await.is_ok_and(|job| job.state() == state);
        eventually(&format!("job {id} is {}", state.word()), reached).await;
        self.job(id).await
    }

    /// Waits until the job is neither queued nor sending.
    pub async fn settled(&self, id: &str) -> Job {
        let settled = async || self.try_job(id).await.is_ok_and(|job| !job.state().is_open());
        eventually(&format!("job {id} is settled"), settled).await;
        self.job(id).await
    }

    /// Pauses the budget of [`ACCOUNT`].
    pub async fn pause(&self) {
        self.admin().pause(PauseRequest { target: account() }).await.unwrap();
    }

    pub async fn resume(&self) {
        self.admin().resume(ResumeRequest { target: account(), held: false }).await.unwrap();
    }

    pub async fn set_limit(&self, limits: &[&str]) {
        let limits = limits.iter().map(ToString::to_string).collect();
        self.admin().set_limit(SetLimitRequest { target: account(), limits }).await.unwrap();
    }

    pub async fn try_status(&self, account: &str) -> Result<AccountStatus, Status> {
        let request = StatusRequest { account: account.into(), ..StatusRequest::default() };
        Ok(self.admin().status(request).await?.into_inner().accounts.remove(0))
    }

    /// Waits until the account's status passes `check`, and gives that status.
    pub async fn await_status(
        &self,
        account: &str,
        what: &str,
        check: impl Fn(&AccountStatus) -> bool,
    ) -> AccountStatus {
        let (mut passed, start) = (None, Instant::now());
        eventually(&format!("{account} {what}"), async || {
            let status = self.try_status(account).await;
            passed = status.clone().ok().filter(&check);
            assert!(passed.is_some() || start.elapsed() < PATIENCE, "never {what}: {status:?}");
            passed.is_some()
        })
        .await;
        passed.unwrap()
    }

    /// Waits until none of the account's jobs is queued or sending.
    pub async fn drained(&self, account: &str) -> Counts {
        let done = |status: &AccountStatus| {
            status.counts.is_some_and(|counts| counts.queued + counts.sending == 0)
        };
        self.await_status(account, "is drained", done).await.counts.unwrap()
    }
}

fn account() -> Option<Target> {
    Some(Target { kind: Some(Kind::Account(ACCOUNT.into())) })
}

pub fn code<T>(result: Result<T, Status>) -> Code {
    result.map_or_else(|status| status.code(), |_| Code::Ok)
}

/// The first field that the BadRequest of a refusal names.
#[track_caller]
pub fn faulty_field(status: &Status) -> String {
    let details = status.get_details_bad_request();
    details
        .unwrap_or_else(|| panic!("no BadRequest in {status:?}"))
        .field_violations
        .remove(0)
        .field
}

/// What became of a job's attempts, but for stale permits, which a busy machine causes at any time.
pub fn outcomes(job: &Job) -> Vec<Outcome> {
    let all = job.attempts.iter().map(|attempt| attempt.outcome());
    all.filter(|outcome| *outcome != Outcome::Returned).collect()
}

/// The phone number of the nth person.
pub fn number(person: usize) -> String {
    format!("55119{person:08}")
}

pub fn message(person: usize, text: impl Display) -> Message {
    Message { to: number(person), text: text.to_string(), ..Message::default() }
}

/// For each of these people, the text `hello N`.
pub fn messages(people: Range<usize>) -> Vec<Message> {
    people.map(|person| message(person, format!("hello {person}"))).collect()
}

/// The Zapster budget of a token.
fn budget(token: &str) -> Budget {
    let owner = Owner::TokenFingerprint(Fingerprint::of(token).to_string());
    Budget { provider: "zapster".into(), owner: Some(owner), ..Budget::default() }
}

/// Asks for a permit from a token's budget, and promises no report.
pub fn ask(token: &str, max_wait_seconds: f64) -> AcquireRequest {
    let (budget, max_wait_seconds) = (Some(budget(token)), Some(max_wait_seconds));
    AcquireRequest { budget, max_wait_seconds, ..AcquireRequest::default() }
}

/// Reports a request that was written and answered just now.
pub fn answered(permit: &Permit, status: u32, headers: &[(&str, &str)]) -> ReportRequest {
    let header = |&(name, value): &(&str, &str)| ritmo_proto::Header {
        name: name.into(),
        value: value.into(),
    };
    ReportRequest {
        permit_id: permit.id.clone(),
        fate: Some(Fate::Status(status)),
        headers: headers.iter().map(header).collect(),
        ..ReportRequest::default()
    }
}
