//! Paces any HTTP client that is a tower service.

use std::{
    task::{Context, Poll},
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{Request, Response};
use http_body::Body;
use ritmo_core::bounds;
use ritmo_proto::Priority;
use tower::{BoxError, Layer, Service, ServiceExt};

use crate::{BODY_PATIENCE, Budget, Client, ReadAhead};

/// Makes each request wait for a permit, and reports its answer.
///
/// A [`Budget`] or a [`Priority`] in a request's extensions overrides the layer's own, and
/// [`Scopes`] there gives its keys. A failure to get a permit is a boxed [`Error`](crate::Error), and
/// nothing was sent. A throttled answer is reported and returned. Put retries outside this layer, so
/// that each try takes a permit.
///
/// The provider's rules get the start of any body that may explain a throttle, and you still get all
/// of it. They cannot read a compressed one, so put decompression inside this layer.
///
/// The layer cannot see when a request is written, so it is paced from its grant. And it checks its
/// permit before the inner client connects: after a slow connection a request can go out on a stale
/// permit, or in a pause that began meanwhile, and earn a 429. The proxy checks again once it is
/// connected.
///
/// ```
/// # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/client/live.rs"));
/// # #[tokio::main] async fn main() -> Result<(), tower::BoxError> {
/// # let live = Live::start().await; let url = live.url.clone();
/// # let http_client = tower::service_fn(async |_| Ok::<_, tower::BoxError>(http::Response::new(String::new())));
/// use ritmo_client::{Budget, Client, PaceLayer, Priority};
/// use tower::{Layer, ServiceExt};
///
/// let ritmo = Client::new([url])?;
/// let paced = PaceLayer::new(ritmo, Budget::token("zapster", "a token")).layer(http_client);
///
/// let request = http::Request::post("/v1/wa/messages").extension(Priority::Bulk).body("{}")?;
/// assert_eq!(paced.oneshot(request).await?.status(), 200);
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
pub struct PaceLayer {
    client: Client,
    budget: Budget,
    max_wait: Duration,
}

/// A request's key in each of the provider's scopes, such as `chat` and the recipient.
#[derive(Debug, Clone)]
pub struct Scopes(pub Vec<(String, String)>);

impl PaceLayer {
    /// Paces requests under `budget`.
    pub fn new(client: Client, budget: Budget) -> Self {
        Self { client, budget, max_wait: bounds::DEFAULT_WAIT }
    }

    /// Sets the longest wait for a permit. The default is 30 s.
    #[must_use]
    pub fn max_wait(self, max_wait: Duration) -> Self {
        Self { max_wait, ..self }
    }
}

impl<S> Layer<S> for PaceLayer {
    type Service = Pace<S>;

    fn layer(&self, inner: S) -> Pace<S> {
        Pace { layer: self.clone(), inner }
    }
}

/// The service of a [`PaceLayer`].
#[derive(Debug, Clone)]
pub struct Pace<S> {
    layer: PaceLayer,
    inner: S,
}

impl<S, B, R> Service<Request<B>> for Pace<S>
where
    S: Service<Request<B>, Response = Response<R>> + Clone + Send + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send,
    B: Send + 'static,
    R: Body<Data = Bytes, Error: Send> + Send + Unpin,
{
    type Response = Response<ReadAhead<R>>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    /// Always ready: a request that waits for its permit must not hold the inner service's room.
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let PaceLayer { client, budget, max_wait } = &self.layer;
        let acquire = client
            .acquire(request.extensions().get().unwrap_or(budget))
            .priority(request.extensions().get().copied().unwrap_or(Priority::Normal));
        let scopes = request.extensions().get::<Scopes>().into_iter().flat_map(|it| &it.0);
        let acquire = scopes.fold(acquire, |it, (name, key)| it.scope(name, key));
        let (max_wait, mut inner) = (*max_wait, self.inner.clone());
        Box::pin(async move {
            let began = Instant::now();
            let mut permit = loop {
                let wait = max_wait.saturating_sub(began.elapsed());
                let permit = acquire.clone().max_wait(wait).await?;
                inner.ready().await.map_err(Into::into)?;
                if permit.is_fresh() {
                    break permit;
                }
            };
            permit.sending();
            let (head, body) = inner.call(request).await.map_err(Into::into)?.into_parts();
            let mut body = ReadAhead::new(body);
            if permit.needs_body(head.status) {
                let start = body.start(bounds::REPORT_BODY, BODY_PATIENCE).await;
                permit.answered_with_body(head.status, &head.headers, start);
            } else {
                permit.answered(head.status, &head.headers);
            }
            Ok(Response::from_parts(head, body))
        })
    }
}
