//! A coordinator that only does what a test tells it to, behind a link that can fail.

use std::{
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use futures_util::stream::{BoxStream, poll_fn};
use ritmo_client::{Acquire, Error, Permit};
use ritmo_proto::{
    self as proto, Answer, Ask, ExchangeRequest, ExchangeResponse, Refusal, ReportRequest,
    answer::Verdict,
    permits_server::{Permits, PermitsServer},
};
use ritmo_testkit::{Link, eventually};
use tokio::{sync::mpsc::UnboundedSender, task::JoinHandle};
use tonic::{
    Code, Request, Response, Status, Streaming,
    transport::{Server, server::TcpIncoming},
};
use tonic_health::server::HealthReporter;

type Out = UnboundedSender<Result<ExchangeResponse, Status>>;

#[derive(Default)]
pub struct Received {
    pub asks: Vec<(Ask, Out)>,
    pub reports: Vec<ReportRequest>,
    pub cancels: Vec<u64>,
    pub messages: usize,
    pub authorization: Option<String>,
    /// Grants every ask as it comes.
    pub generous: bool,
    /// Refuses every new stream with this.
    pub refusal: Option<Status>,
}

#[derive(Clone, Default)]
struct ScriptedPermits(Arc<Mutex<Received>>);

pub struct ScriptedCoordinator {
    pub link: Link,
    pub health: HealthReporter,
    service: ScriptedPermits,
}

pub fn spawn(acquire: Acquire) -> JoinHandle<Result<Permit, Error>> {
    tokio::spawn(acquire.into_future())
}

pub fn permit(id: &str, fresh_seconds: f64) -> Verdict {
    Verdict::Permit(proto::Permit { id: id.into(), fresh_seconds, ..Default::default() })
}

pub fn refusal(code: Code) -> Verdict {
    Verdict::Refusal(Refusal { code: code.into(), retry_seconds: 7.0, ..Default::default() })
}

fn answer((ask, out): &(Ask, Out), verdict: Verdict) {
    let answers = vec![Answer { id: ask.id, verdict: Some(verdict) }];
    let _ = out.send(Ok(ExchangeResponse { answers }));
}

impl ScriptedCoordinator {
    pub fn start() -> Self {
        Self::on(Server::builder())
    }

    pub fn generous() -> Self {
        let scripted = Self::start();
        scripted.seen().generous = true;
        scripted
    }

    /// It sends GOAWAY on each connection after `age`.
    pub fn aging(age: Duration) -> Self {
        Self::on(Server::builder().max_connection_age(age))
    }

    fn on(mut server: Server) -> Self {
        let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
        let link = Link::to(incoming.local_addr().unwrap());
        let (service, (health, checks)) =
            (ScriptedPermits::default(), tonic_health::server::health_reporter());
        let router = server.add_service(checks).add_service(PermitsServer::new(service.clone()));
        let incoming = incoming.with_nodelay(Some(true));
        tokio::spawn(router.serve_with_incoming_shutdown(incoming, std::future::pending()));
        Self { link, health, service }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.link.address())
    }

    pub fn seen(&self) -> MutexGuard<'_, Received> {
        self.service.0.lock().unwrap()
    }

    /// Waits for its ask number `n`, from 0.
    pub async fn ask(&self, n: usize) -> Ask {
        eventually("an ask", async || self.seen().asks.len() > n).await;
        self.seen().asks[n].0.clone()
    }

    pub async fn answer(&self, n: usize, verdict: Verdict) {
        self.ask(n).await;
        answer(&self.seen().asks[n], verdict);
    }

    /// Ends the stream of ask `n`, as a drain does.
    pub fn end_stream(&self, n: usize) {
        self.seen().asks[n].1.send(Err(Status::unavailable("stopping"))).unwrap();
    }

    pub async fn report(&self, permit_id: &str) -> ReportRequest {
        let find = || self.seen().reports.iter().find(|it| it.permit_id == permit_id).cloned();
        eventually("a report", async || find().is_some()).await;
        find().unwrap()
    }
}

impl ScriptedPermits {
    async fn read(self, mut requests: Streaming<ExchangeRequest>, out: Out) {
        while let Ok(Some(request)) = requests.message().await {
            let mut seen = self.0.lock().unwrap();
            seen.messages += 1;
            seen.reports.extend(request.reports);
            seen.cancels.extend(request.cancels);
            for ask in request.asks.into_iter().map(|ask| (ask, out.clone())) {
                if seen.generous {
                    answer(&ask, permit(&seen.asks.len().to_string(), 600.0));
                }
                seen.asks.push(ask);
            }
        }
        let _ = out.send(Err(Status::ok("")));
    }
}

#[tonic::async_trait]
impl Permits for ScriptedPermits {
    type ExchangeStream = BoxStream<'static, Result<ExchangeResponse, Status>>;

    async fn exchange(
        &self,
        request: Request<Streaming<ExchangeRequest>>,
    ) -> Result<Response<Self::ExchangeStream>, Status> {
        let mut seen = self.0.lock().unwrap();
        let key = request.metadata().get("authorization");
        seen.authorization = key.map(|key| key.to_str().unwrap().into());
        seen.refusal.clone().map_or(Ok(()), Err)?;
        let (out, mut responses) = tokio::sync::mpsc::unbounded_channel();
        tokio::spawn(self.clone().read(request.into_inner(), out));
        Ok(Response::new(Box::pin(poll_fn(move |cx| responses.poll_recv(cx)))))
    }

    async fn acquire(
        &self,
        _: Request<proto::AcquireRequest>,
    ) -> Result<Response<proto::AcquireResponse>, Status> {
        Err(Status::unimplemented("the SDK uses Exchange"))
    }

    async fn report(
        &self,
        _: Request<ReportRequest>,
    ) -> Result<Response<proto::ReportResponse>, Status> {
        Err(Status::unimplemented("the SDK uses Exchange"))
    }
}
