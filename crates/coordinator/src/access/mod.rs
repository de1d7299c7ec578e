//! The one check of who may do what.
//!
//! The services are implemented on a [`Gate`], which shows nothing of the coordinator behind it. It
//! checks a call's key and gives the handler a [`Caller`], and only that leads on to an account, a
//! budget or the fleet. So a handler that forgets the check does not compile.

mod caller;
mod keyring;
mod keys;

pub use caller::{AllowedAccount, Caller};
pub use keyring::Keyring;
use ritmo_core::access::{self, Denied, Need};
use tonic::{Code, Request, Response, Status, metadata::MetadataMap};
use tracing::Instrument;

use crate::{
    Coordinator,
    fault::Fault,
    streams::{Outgoing, Sender},
    trace,
};

#[derive(Clone)]
pub struct Gate(Coordinator);

impl Gate {
    pub fn new(coordinator: Coordinator) -> Self {
        Self(coordinator)
    }

    /// Checks the key of a unary call, and runs it in its span.
    pub async fn call<In, Out, F>(
        &self,
        (service, method): (&str, &str),
        need: Need,
        request: Request<In>,
        handle: impl FnOnce(Caller, In) -> F,
    ) -> Result<Response<Out>, Status>
    where
        F: Future<Output = Result<Out, Fault>>,
    {
        let (metadata, _, request) = request.into_parts();
        let caller = self.caller(&metadata, need).await?;
        let span = trace::rpc(service, method, &metadata);
        let mut end = trace::RpcEnd { span: &span, code: Code::Cancelled };
        let result = handle(caller, request).instrument(span.clone()).await.map_err(Status::from);
        end.code = result.as_ref().map_or_else(Status::code, |_| Code::Ok);
        result.map(Response::new)
    }

    /// Checks the key of a stream, and serves it for as long as that key has the same rights.
    pub async fn stream<In, Out, F>(
        &self,
        need: Need,
        request: Request<In>,
        serve: impl FnOnce(Caller, In, Sender<Out>) -> F,
    ) -> Result<Response<Outgoing<Out>>, Status>
    where
        Out: Send + 'static,
        F: Future<Output = Result<(), Fault>> + Send + 'static,
    {
        let (metadata, _, request) = request.into_parts();
        let caller = self.caller(&metadata, need).await?;
        let revoked = self.0.keyring.revocation(shown_key(&metadata), &caller.rights);
        self.0.open_stream(|out| {
            // Each future around this one would otherwise hold a copy of it, for every open stream.
            let serving = revoked.run_until_cancelled_owned(Box::pin(serve(caller, request, out)));
            async { serving.await.unwrap_or(Err(Denied::UnknownKey.into())) }
        })
    }

    /// Checks the key of a call that has no span.
    pub async fn caller(&self, metadata: &MetadataMap, need: Need) -> Result<Caller, Fault> {
        let rights = self.0.keyring.check(shown_key(metadata), need).await?;
        // A listener that is guarded by keys alone must not pass its callers into an open fleet.
        if rights.name.is_empty() && metadata.contains_key(ritmo_proto::KEY_REQUIRED) {
            return Err(Denied::UnknownKey.into());
        }
        Ok(Caller { coordinator: self.0.clone(), rights })
    }
}

fn shown_key(metadata: &MetadataMap) -> Option<&[u8]> {
    access::bearer(metadata.get("authorization")?.as_bytes())
}

impl Coordinator {
    /// The same check, for another listener of this process.
    pub async fn check_key(&self, key: Option<&[u8]>, need: Need) -> Result<(), Status> {
        Ok(self.keyring.check(key, need).await.map(drop)?)
    }
}
