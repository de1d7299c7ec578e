//! What all server streams share: a bound on their number, and an end when either side goes.

use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Response, Status};

use crate::{Coordinator, fault::Fault};

/// Open Exchange, Work, Watch and Follow streams at one coordinator.
pub const MOST_STREAMS: usize = 20_000;

pub type Outgoing<T> = ReceiverStream<Result<T, Status>>;

pub struct Sender<T>(mpsc::Sender<Result<T, Status>>);

impl<T> Sender<T> {
    /// Waits while the client is not reading, so that it cannot make us hoard messages.
    pub async fn send(&self, message: T) -> Result<(), Fault> {
        self.0.send(Ok(message)).await.map_err(|_| Fault::Stopping)
    }

    /// Ends the stream with a fault in what the client sent.
    pub async fn fail(&self, status: Status) -> Result<(), Fault> {
        self.0.send(Err(status)).await.map_err(|_| Fault::Stopping)
    }
}

impl Coordinator {
    /// Runs `serve` until it ends, its client goes, or the coordinator stops.
    pub(crate) fn open_stream<T, F>(
        &self,
        serve: impl FnOnce(Sender<T>) -> F,
    ) -> Result<Response<Outgoing<T>>, Status>
    where
        T: Send + 'static,
        F: Future<Output = Result<(), Fault>> + Send + 'static,
    {
        let place =
            self.streams.clone().try_acquire_owned().map_err(|_| Fault::Overloaded("streams"))?;
        let (sender, receiver) = mpsc::channel(4);
        let (serving, stopping) = (serve(Sender(sender.clone())), self.stopping.clone());
        tokio::spawn(async move {
            let result = tokio::select! {
                biased;
                result = serving => result,
                () = sender.closed() => Ok(()),
                () = stopping.cancelled() => Err(Fault::Stopping),
            };
            if let Err(fault) = result {
                let _ = sender.send(Err(fault.into())).await;
            }
            drop(place);
        });
        Ok(Response::new(ReceiverStream::new(receiver)))
    }
}
