//! Follows an account's events.

use std::collections::VecDeque;

use ritmo_proto::{Event, FollowRequest, FollowResponse};
use tonic::Streaming;

use crate::{Client, Error, outbox::RESUME_AFTER};

impl Client {
    /// Follows an account's events after a cursor. An empty one starts at the oldest event, and `now`
    /// skips all so far.
    pub fn follow(&self, account: impl Into<String>, after: impl Into<String>) -> Follow {
        let request = FollowRequest { account: account.into(), after: after.into() };
        let cursor = request.after.clone();
        Follow { client: self.clone(), request, stream: None, events: VecDeque::new(), cursor }
    }
}

/// An account's events, in order and each once. It moves to another coordinator when its own goes away.
#[derive(Debug)]
#[must_use = "nothing is followed until `next` is called"]
pub struct Follow {
    client: Client,
    /// Goes on after the last event that has come.
    request: FollowRequest,
    stream: Option<Streaming<FollowResponse>>,
    events: VecDeque<Event>,
    cursor: String,
}

impl Follow {
    /// Waits for the next event. After [`Error::Unavailable`], call it again to go on. It is safe
    /// to cancel.
    pub async fn next(&mut self) -> Result<Event, Error> {
        loop {
            if let Some(event) = self.events.pop_front() {
                self.cursor.clone_from(&event.cursor);
                return Ok(event);
            }
            let Some(stream) = &mut self.stream else {
                self.open().await?;
                continue;
            };
            match stream.message().await.map_err(Error::from) {
                Ok(Some(response)) => self.take(response),
                Ok(None) | Err(Error::Unavailable(_)) => {
                    self.stream = None;
                    tokio::time::sleep(RESUME_AFTER).await;
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Where to go on after the last event that [`Self::next`] has given.
    pub fn cursor(&self) -> &str {
        &self.cursor
    }

    /// Connects now, and not at the first [`Self::next`]. That fixes what `now` means.
    pub async fn open(&mut self) -> Result<(), Error> {
        let request = &self.request;
        // The first response is read as a part of the call, so that a fault in it fails over too.
        let opened = self.client.events(|mut events| async move {
            let mut stream = events.follow(request.clone()).await?.into_inner();
            Ok((stream.message().await?, stream))
        });
        let (first, stream) = opened.await?;
        self.stream = Some(stream);
        first.into_iter().for_each(|first| self.take(first));
        Ok(())
    }

    fn take(&mut self, response: FollowResponse) {
        self.events.extend(response.events);
        if self.events.is_empty() {
            self.cursor.clone_from(&response.cursor);
        }
        self.request.after = response.cursor;
    }
}
