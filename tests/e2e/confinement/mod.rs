//! A key for one account gets nothing of another, through any operation of any interface.

mod interfaces;

use std::collections::BTreeMap;

use interfaces::Interfaces;
use ritmo_core::{BudgetId, Fingerprint, access::Denied};
use ritmo_proto::{
    CancelRequest, Filter, Hello, JobState, ListRequest, PauseRequest, ReplayFinding, ReplayStep,
    ReplayVerb, RetryRequest, Selection, StepRequest, Target, WorkRequest, target::Kind,
};
use ritmo_testkit::Redis;
use tonic::Code;

use crate::{
    harness::{
        ACCOUNT, Api, Fleet, Server, TOKEN, ask, code, eventually, message, messages, send_through,
    },
    private_redis::url,
    stored_accounts::{add, seal_with},
};

const TABLE: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/e2e/confinement/operations.txt");
const ROOT: &str = "root-key";
/// Has every role that a confined key can have, for [`ACCOUNT`] alone.
const CONFINED: &str = "confined-key";
const OTHER: &str = "clinic";

fn fleet(roles: &str) -> Fleet {
    let mut fleet = Fleet::new();
    seal_with(&mut fleet, "a");
    fleet.set("auth.keys.root.key", ROOT).set("auth.keys.root.roles", "admin");
    fleet.set("auth.keys.confined.key", CONFINED).set("auth.keys.confined.roles", roles);
    fleet.set("auth.keys.confined.accounts", ACCOUNT);
    fleet
}

/// What the table's placeholders stand for.
struct Subject(Vec<(&'static str, String)>);

impl Subject {
    async fn new(account: &str, job: &str, root: &Api) -> Self {
        let token = format!("{account}-token");
        let fingerprint = Fingerprint::of(&token).to_string();
        let budget = BudgetId::of_token("zapster", &fingerprint).unwrap();
        Self(vec![
            ("/budgets/{id}", format!("/budgets/{budget}")),
            ("{budget}", budget.to_string()),
            ("{permit}", root.acquire(ask(&token, 5.0)).await.unwrap().id),
            ("{fingerprint}", fingerprint),
            ("{token}", token),
            ("{id}", job.into()),
            ("{job}", job.into()),
            ("{account}", account.into()),
            ("{name}", account.into()),
            ("{batch}", "batch".into()),
            ("{secret}", CONFINED.into()),
        ])
    }

    fn fill(&self, text: &str) -> String {
        self.0.iter().fold(text.into(), |text, (name, value)| text.replace(name, value))
    }
}

/// The other account's jobs and orders, and all the keys, as Redis holds them.
fn stored(redis: &Redis) -> BTreeMap<String, Vec<u8>> {
    let keys: Vec<String> = redis.query(&["KEYS", &format!("ritmo:outbox:{{{OTHER}}}:*")]).unwrap();
    let dump = |key: String| (key.clone(), redis.query(&["DUMP", &key]).unwrap());
    let mut all: BTreeMap<String, Vec<u8>> =
        redis.query(&["HGETALL", "ritmo:{registry}:records"]).unwrap();
    all.extend(keys.into_iter().filter(|key| !key.contains(":session:")).map(dump));
    all
}

#[tokio::test]
async fn no_operation_of_any_interface_gives_a_key_anything_of_another_account() {
    let mut fleet = fleet("admin");
    let (coordinator, _worker) = fleet.pair().await;
    let proxy = fleet.proxy().await;
    let off_loopback = fleet.with("telemetry.listen", "0.0.0.0:0").spawn(&["worker"]);
    let root = coordinator.api().with_key(ROOT);
    add(&fleet, OTHER, "clinic-token").await;
    fleet.run(&["keys", "add", OTHER, "--role", "read", "--account", OTHER]).await.success();
    let mut queued = message(3, "canary");
    queued.not_before =
        Some((std::time::SystemTime::now() + ritmo_core::bounds::LONGEST_WAIT).into());
    let jobs = vec![message(1, "canary #invalid"), message(2, "canary #504"), queued];
    let jobs = root.try_enqueue(OTHER, "batch", jobs).await.unwrap();
    root.await_state(&jobs[0], JobState::Failed).await;
    root.await_state(&jobs[1], JobState::Unknown).await;
    root.settled(&root.try_enqueue(ACCOUNT, "batch", messages(1..2)).await.unwrap()[0]).await;
    root.await_status(OTHER, "is served by both", |it| it.workers == 2).await;
    eventually("it listens", async || url(&off_loopback.log(), "telemetry").is_some()).await;
    let metrics_url =
        url(&off_loopback.log(), "telemetry").unwrap().replace("0.0.0.0", "127.0.0.1");
    let (coordinator, proxy, metrics_url) = (&coordinator, &proxy, metrics_url + "/metrics");
    let interfaces = Interfaces { coordinator, proxy, cli: &fleet, metrics_url };

    fleet.write("people.csv", "to,text\n+5511999990000,forged\n");
    let text = std::fs::read_to_string(TABLE).unwrap();
    let lines = text.lines().filter(|it| it.contains('|') && !it.starts_with('#'));
    let mut table = Vec::from_iter(lines.map(|line| {
        let mut cells = line.split('|').map(str::trim);
        [(); 3].map(|()| cells.next().unwrap_or_default().to_owned())
    }));
    let mut faults = Vec::new();
    for (operation, input) in interfaces.operations().await {
        match input {
            _ if table.iter().any(|[listed, ..]| *listed == operation) => {}
            Some(input) => table.push([operation, input.into(), String::new()]),
            None => faults.push(format!("{operation} needs a line in operations.txt")),
        }
    }

    let other = Subject::new(OTHER, &jobs[1], &root).await;
    let nobody = Subject::new("nobody", "nobody-1", &root).await;
    let signs = [OTHER, "canary", &other.fill("{budget}")];
    let shows_other = |said: &String| signs.iter().any(|sign| said.contains(sign));
    let (before, arrivals) = (stored(fleet.redis.primaries()[0]), fleet.sandbox.score().arrivals);
    for [operation, input, expected] in &table {
        let call = async |subject: &Subject, key| {
            interfaces.call(&subject.fill(operation), &subject.fill(input), key).await
        };
        let answer = call(&other, CONFINED).await;
        let is_right = match (expected.as_str(), &answer) {
            ("", Err(said)) => {
                // The words must not tell an account that exists from one that does not.
                let of_nobody =
                    call(&nobody, CONFINED).await.map_err(|it| it.replace("nobody", OTHER));
                let refusals = [Denied::Confined, Denied::FleetOnly];
                refusals.iter().any(|it| said.contains(&it.to_string())) && of_nobody == answer
            }
            ("own", Ok(said)) => {
                !shows_other(said) && call(&other, ROOT).await.is_ok_and(|it| shows_other(&it))
            }
            ("unseen", Ok(said)) => !shows_other(said),
            _ => false,
        };
        faults.extend((!is_right).then(|| format!("{operation} | {input} gave {answer:?}")));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(stored(fleet.redis.primaries()[0]) == before, "the other account has changed");
    assert_eq!(fleet.sandbox.score().arrivals, arrivals);
    root.acquire(ask("clinic-token", 5.0)).await.expect("no report has paused its budget");
}

#[tokio::test]
async fn a_confined_sender_lists_cancels_and_retries_its_own_jobs_and_no_others() {
    let mut fleet = fleet("enqueue");
    let coordinator = fleet.account(OTHER, "clinic-token").coordinator().await;
    let (root, own) = (coordinator.api().with_key(ROOT), coordinator.api().with_key(CONFINED));
    let theirs = root.try_enqueue(OTHER, "batch", messages(0..3)).await.unwrap();
    own.try_enqueue(ACCOUNT, "batch", messages(0..2)).await.unwrap();
    let pick = |state: JobState| {
        let filter = Filter { batch: "batch".into(), state: state.into(), ..Filter::default() };
        Some(Selection { filter: Some(filter), ..Selection::default() })
    };

    assert_eq!(own.outbox().list(ListRequest::default()).await.unwrap().get_ref().jobs.len(), 2);
    let cancel = CancelRequest { jobs: pick(JobState::Queued) };
    assert_eq!(own.outbox().cancel(cancel).await.unwrap().get_ref().changed, 2);
    let retry = RetryRequest { jobs: pick(JobState::Cancelled), ..RetryRequest::default() };
    assert_eq!(own.outbox().retry(retry).await.unwrap().get_ref().changed, 2);
    assert_eq!(root.job(&theirs[0]).await.state(), JobState::Queued);
}

#[tokio::test]
async fn a_confined_worker_sends_only_for_its_accounts_even_with_the_sealing_key() {
    let mut fleet = fleet("worker");
    let (coordinator, full) = fleet.pair().await;
    let root = coordinator.api().with_key(ROOT);
    add(&fleet, OTHER, "clinic-token").await;
    full.stop().await;
    let _confined = Server::start(&fleet.with("client.api_key", CONFINED), "worker").await;
    root.try_enqueue(OTHER, "", messages(0..1)).await.unwrap();
    root.settled(&root.enqueue_one(message(1, "own")).await).await;
    assert_eq!(root.try_status(OTHER).await.unwrap().workers, 0);
    assert_eq!(fleet.delivered(), ["own"]);

    // Nor can it move its own account into another's budget, by claiming that token.
    let serving = ritmo_proto::Serving {
        account: ACCOUNT.into(),
        provider: "zapster".into(),
        token_fingerprint: Fingerprint::of("clinic-token").to_string(),
        ..Default::default()
    };
    let hello = Some(Hello { worker: "w".into(), accounts: vec![serving], ..Hello::default() });
    let opening = futures_util::stream::iter([WorkRequest { hello, ..WorkRequest::default() }]);
    let work = coordinator.api().with_key(CONFINED).outbox().work(opening).await;
    assert_eq!(code(work.unwrap().into_inner().message().await), Code::PermissionDenied);
}

#[tokio::test]
async fn a_confined_admin_pauses_its_own_budget_only_while_no_other_account_shares_it() {
    let mut fleet = fleet("admin");
    let (coordinator, _worker) = fleet.pair().await;
    let own = coordinator.api().with_key(CONFINED);
    own.await_status(ACCOUNT, "is served", |it| it.workers == 1).await;
    own.pause().await;
    own.resume().await;
    add(&fleet, OTHER, TOKEN).await;
    let target = Some(Target { kind: Some(Kind::Account(ACCOUNT.into())) });
    assert_eq!(code(own.admin().pause(PauseRequest { target }).await), Code::PermissionDenied);
}

#[tokio::test]
async fn a_confined_key_is_told_that_even_its_own_webhook_needs_a_key_for_all_accounts() {
    let mut fleet = fleet("admin");
    let _coordinator = fleet.coordinator().await;
    let said = fleet.with("client.api_key", CONFINED).run(&["webhooks", "show", ACCOUNT]).await;
    assert!(said.failure().contains("needs one for all accounts"));
}

#[tokio::test]
async fn a_proxy_with_a_confined_key_knows_retries_and_reaches_no_other_proxys_notes() {
    let mut fleet = fleet("permits");
    let (coordinator, _worker) = fleet.pair().await;
    coordinator.api().with_key(ROOT).await_status(ACCOUNT, "is served", |it| it.workers == 1).await;
    let proxy = Server::start(&fleet.with("client.api_key", CONFINED), "proxy").await;
    for is_repeat in [false, true] {
        let headers = [("ritmo-key", CONFINED), ("idempotency-key", "1")];
        let answer = send_through(&proxy, TOKEN, "own", &headers).await;
        assert_eq!(answer.status(), 200, "{}", answer.body());
        assert_eq!(answer.headers().contains_key("ritmo-replayed"), is_repeat);
    }

    let claim = async |key: &str, holder| {
        let (verb, token, name) = (ReplayVerb::Claim.into(), vec![1; 8], vec![2; 16]);
        let step =
            ReplayStep { verb, token, name, content: vec![3; 16], holder, ..Default::default() };
        let request = &StepRequest { steps: vec![step] };
        let client =
            ritmo_client::Client::builder([coordinator.url()]).api_key(key).build().unwrap();
        let found = client.replays(|mut it| async move { it.step(request.clone()).await }).await;
        found.unwrap().into_inner().results[0].finding()
    };
    let found = [claim(ROOT, 1).await, claim(CONFINED, 2).await, claim(ROOT, 3).await];
    assert_eq!(found, [ReplayFinding::New, ReplayFinding::New, ReplayFinding::UnderWay]);
}
