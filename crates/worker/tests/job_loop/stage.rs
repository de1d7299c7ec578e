//! A real worker between the sandbox and a coordinator that hands its streams to the test.

use std::{collections::VecDeque, path::PathBuf, time::Duration};

use prometheus_client::registry::Registry;
use ritmo_client::Client;
use ritmo_core::{Providers, provider::ProviderConfig};
use ritmo_proto::{outbox_server::*, *};
use ritmo_sandbox::{Sandbox, Settings};
use ritmo_send::SendMetrics;
use ritmo_testkit::PATIENCE;
use ritmo_worker::{Worker, WorkerSettings};
use tempfile::TempDir;
use tokio::{
    sync::{mpsc, watch},
    task::JoinHandle,
    time::timeout,
};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tonic::{Request, Response, Status, Streaming, transport};

pub struct WorkerRig {
    pub sandbox: Sandbox,
    pub token_file: PathBuf,
    pub ready: watch::Receiver<bool>,
    pub stop: CancellationToken,
    pub worker: JoinHandle<()>,
    streams: mpsc::UnboundedReceiver<FakeStream>,
    _folder: TempDir,
}

impl WorkerRig {
    pub async fn new(capacity: u32) -> Self {
        Self::sending_to(None, capacity).await
    }

    /// With another provider than the sandbox, if `url` names one.
    pub async fn sending_to(url: Option<String>, capacity: u32) -> Self {
        let settings = Settings { limit: "1000/1s".parse().ok(), ..Settings::default() };
        let sandbox = Sandbox::start(settings).unwrap();
        let (base_url, timeout) = (url.or(Some(sandbox.url())), Some(Duration::from_secs(600)));
        let config = ProviderConfig { base_url, timeout, ..Default::default() };
        let providers = Providers::new([("zapster".into(), config)].into()).unwrap();

        let incoming = transport::server::TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
        let client = Client::new([format!("http://{}", incoming.local_addr().unwrap())]).unwrap();
        let (opened, streams) = mpsc::unbounded_channel();
        let service = OutboxServer::new(FakeCoordinator(opened));
        tokio::spawn(transport::Server::builder().serve_with_incoming(service, incoming));

        let folder = TempDir::new().unwrap();
        let token_file = folder.path().join("token");
        std::fs::write(&token_file, "old").unwrap();
        let accounts = serde_json::from_value(serde_json::json!({
            "shop": { "provider": "zapster", "instance": "phone", "token_file": token_file },
        }));
        let settings =
            WorkerSettings { name: "test".into(), capacity, sealing_keys: Default::default() };
        let metrics = SendMetrics::new(&mut Registry::default());
        let worker =
            Worker::new(client, &providers, accounts.unwrap(), settings, &metrics).unwrap();
        let (ready, stop) = (worker.ready(), CancellationToken::new());
        let worker = tokio::spawn(worker.run(stop.clone()));
        Self { sandbox, token_file, ready, stop, worker, streams, _folder: folder }
    }

    /// The next stream that the worker opens.
    pub async fn stream(&mut self) -> FakeStream {
        timeout(PATIENCE, self.streams.recv()).await.unwrap().unwrap()
    }
}

/// A job whose permit stays fresh for as long as a test runs.
pub fn job(attempt: &str, text: &str) -> Assignment {
    Assignment {
        attempt: attempt.into(),
        account: "shop".into(),
        job_id: format!("job-{attempt}"),
        message: Some(Message {
            to: "5511999999999".into(),
            text: text.into(),
            ..Default::default()
        }),
        permit: Some(Permit { id: attempt.into(), fresh_seconds: 600.0, ..Default::default() }),
        ..Default::default()
    }
}

/// Dropping it ends the stream.
pub struct FakeStream {
    pub hello: Hello,
    pub opened_draining: bool,
    pub heartbeat: AbortOnDropHandle<()>,
    requests: Streaming<WorkRequest>,
    responses: mpsc::UnboundedSender<Result<WorkResponse, Status>>,
    results: VecDeque<WorkResult>,
}

impl FakeStream {
    pub fn say(&self, response: WorkResponse) {
        self.responses.send(Ok(response)).unwrap();
    }

    pub fn assign(&self, assignments: impl Into<Vec<Assignment>>) {
        self.say(WorkResponse { assignments: assignments.into(), ..Default::default() });
    }

    pub async fn result(&mut self) -> WorkResult {
        self.read_until(|_, results| results > 0).await;
        self.results.pop_front().unwrap()
    }

    /// Waits for the worker to ask for a drain, and says that it is done.
    pub async fn finish_drain(&mut self) {
        self.read_until(|request, _| request.drain).await;
        self.say(WorkResponse { drained: true, ..Default::default() });
    }

    async fn read_until(&mut self, done: impl Fn(&WorkRequest, usize) -> bool) {
        let read = async {
            let mut request = WorkRequest::default();
            while !done(&request, self.results.len()) {
                request = self.requests.message().await.unwrap().unwrap();
                self.results.extend(request.results.drain(..));
            }
        };
        timeout(PATIENCE, read).await.unwrap();
    }
}

struct FakeCoordinator(mpsc::UnboundedSender<FakeStream>);

type WorkAnswer<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl Outbox for FakeCoordinator {
    type WorkStream = UnboundedReceiverStream<Result<WorkResponse, Status>>;
    type WatchStream = tokio_stream::Empty<Result<WatchResponse, Status>>;

    async fn work(&self, request: Request<Streaming<WorkRequest>>) -> WorkAnswer<Self::WorkStream> {
        let mut requests = request.into_inner();
        let first = requests.message().await?.unwrap();
        let (responses, queued) = mpsc::unbounded_channel();
        let beats = responses.clone();
        let heartbeat = AbortOnDropHandle::new(tokio::spawn(async move {
            while beats.send(Ok(WorkResponse::default())).is_ok() {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }));
        let (hello, opened_draining, results) =
            (first.hello.unwrap(), first.drain, first.results.into());
        let _ = self.0.send(FakeStream {
            hello,
            opened_draining,
            heartbeat,
            requests,
            responses,
            results,
        });
        Ok(Response::new(queued.into()))
    }

    async fn enqueue(&self, _: Request<EnqueueRequest>) -> WorkAnswer<EnqueueResponse> {
        Err(Status::unimplemented(""))
    }

    async fn get(&self, _: Request<GetRequest>) -> WorkAnswer<GetResponse> {
        Err(Status::unimplemented(""))
    }

    async fn watch(&self, _: Request<WatchRequest>) -> WorkAnswer<Self::WatchStream> {
        Err(Status::unimplemented(""))
    }

    async fn list(&self, _: Request<ListRequest>) -> WorkAnswer<ListResponse> {
        Err(Status::unimplemented(""))
    }

    async fn retry(&self, _: Request<RetryRequest>) -> WorkAnswer<RetryResponse> {
        Err(Status::unimplemented(""))
    }

    async fn resolve(&self, _: Request<ResolveRequest>) -> WorkAnswer<ResolveResponse> {
        Err(Status::unimplemented(""))
    }

    async fn cancel(&self, _: Request<CancelRequest>) -> WorkAnswer<CancelResponse> {
        Err(Status::unimplemented(""))
    }
}
