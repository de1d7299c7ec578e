//! One caller's wait for a permit.

use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use ritmo_core::bounds;
use ritmo_proto::{Cause, Priority};
use tracing::Span;

use crate::{Budget, Client, Error, Permit, exchange::AskOptions, trace};

/// A request for a permit. Set its options, then await it.
#[derive(Debug, Clone)]
#[must_use = "nothing is asked for until it is awaited"]
pub struct Acquire {
    client: Client,
    budget: Budget,
    priority: Priority,
    cost: u32,
    max_wait: Duration,
    scopes: Vec<(String, String)>,
}

impl Acquire {
    pub(crate) fn new(client: Client, budget: Budget) -> Self {
        let (priority, max_wait) = (Priority::Normal, bounds::DEFAULT_WAIT);
        Self { client, budget, priority, cost: 1, max_wait, scopes: Vec::new() }
    }

    /// Sets its place among the waiters. The default is normal.
    pub fn priority(self, priority: Priority) -> Self {
        Self { priority, ..self }
    }

    /// Sets how many requests the provider counts this one as. The default is 1.
    pub fn cost(self, cost: u32) -> Self {
        Self { cost, ..self }
    }

    /// Sets the longest wait: zero only tries, the default is 30 s, and the most is an hour.
    pub fn max_wait(self, max_wait: Duration) -> Self {
        Self { max_wait, ..self }
    }

    /// Gives the request's key in one of the provider's scopes, such as `chat` and the recipient.
    pub fn scope(mut self, name: impl Into<String>, key: impl Into<String>) -> Self {
        self.scopes.push((name.into(), key.into()));
        self
    }

    async fn run(self) -> Result<Permit, Error> {
        bounds::seconds("max_wait", self.max_wait.as_secs_f64(), bounds::LONGEST_WAIT)?;
        let hash = self.budget.hash()?;
        let Self { client, budget, priority, cost, max_wait, scopes } = self;
        let (give_up, traceparent) =
            (Instant::now() + max_wait, trace::traceparent(&Span::current()));
        let options = AskOptions { budget, priority, cost, scopes, give_up, traceparent };
        loop {
            let arrived = client.streams().ask(hash, &options).await?;
            let permit = Permit::new(client.clone(), hash, arrived);
            if permit.is_fresh() {
                return Ok(permit);
            }
            if Instant::now() >= give_up {
                return Err(Error::Refused { retry_after: Duration::ZERO, cause: Cause::Budget });
            }
        }
    }
}

impl IntoFuture for Acquire {
    type Output = Result<Permit, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.run())
    }
}
