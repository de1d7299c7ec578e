//! Queues messages and follows them.

use std::time::Duration;

use ritmo_core::random_key;
use ritmo_proto::{
    Batch, EnqueueRequest, Enqueued, Message, WatchRequest, WatchResponse, watch_request::Subject,
    watch_response::Update,
};
use tonic::Streaming;

use crate::{Client, Error};

/// The pause before a broken stream is opened again, so that a stopping coordinator is not spun on.
pub(crate) const RESUME_AFTER: Duration = Duration::from_millis(50);

impl Client {
    /// Queues up to 1,000 messages for an account, and returns once they are durable.
    ///
    /// A message with no key gets a random one, so failing over never queues it twice. To call
    /// again safely after an [`Error::Unavailable`], set the keys yourself.
    pub async fn enqueue(
        &self,
        account: impl Into<String>,
        batch: impl Into<String>,
        messages: impl IntoIterator<Item = Message>,
    ) -> Result<Vec<Enqueued>, Error> {
        let messages = messages.into_iter().map(with_key).collect();
        let request = EnqueueRequest {
            account: account.into(),
            batch: batch.into(),
            messages,
            ..EnqueueRequest::default()
        };
        let response = self.outbox(|mut outbox| {
            let request = request.clone();
            async move { outbox.enqueue(request).await }
        });
        Ok(response.await?.into_inner().jobs)
    }

    /// Follows a job or a batch until nothing in it is queued or sending.
    pub fn watch(&self, subject: Subject) -> Watch {
        Watch { client: self.clone(), subject, stream: None, finished: false }
    }

    /// Follows one job.
    pub fn watch_job(&self, job_id: impl Into<String>) -> Watch {
        self.watch(Subject::JobId(job_id.into()))
    }

    /// Follows the counts of one batch.
    pub fn watch_batch(&self, account: impl Into<String>, batch: impl Into<String>) -> Watch {
        self.watch(Subject::Batch(Batch { account: account.into(), name: batch.into() }))
    }
}

fn with_key(mut message: Message) -> Message {
    if message.key.is_empty() {
        message.key = random_key();
    }
    message
}

/// The changes of a job or a batch. It moves to another coordinator when its own goes away.
#[derive(Debug)]
#[must_use = "nothing is watched until `next` is called"]
pub struct Watch {
    client: Client,
    subject: Subject,
    stream: Option<Streaming<WatchResponse>>,
    finished: bool,
}

impl Watch {
    /// The subject as it is now, then after its events, then `None`. An update may repeat.
    /// After [`Error::Unavailable`], call it again to go on. It is safe to cancel.
    pub async fn next(&mut self) -> Result<Option<Update>, Error> {
        while !self.finished {
            let response = match &mut self.stream {
                Some(stream) => stream.message().await.map_err(Error::from),
                None => Ok(self.open().await?),
            };
            match response {
                Ok(Some(WatchResponse { update: Some(update) })) => {
                    self.finished = !update.is_open();
                    return Ok(Some(update));
                }
                Ok(_) | Err(Error::Unavailable(_)) => self.stream = None,
                Err(error) => return Err(error),
            }
            tokio::time::sleep(RESUME_AFTER).await;
        }
        Ok(None)
    }

    /// Reads the first update as a part of the call, so that a fault in it fails over too.
    async fn open(&mut self) -> Result<Option<WatchResponse>, Error> {
        let subject = &self.subject;
        let opened = self.client.outbox(|mut outbox| {
            let request = WatchRequest { subject: Some(subject.clone()) };
            async move {
                let mut stream = outbox.watch(request).await?.into_inner();
                Ok((stream.message().await?, stream))
            }
        });
        let (first, stream) = opened.await?;
        self.stream = Some(stream);
        Ok(first)
    }
}
