//! Copies an answer as it streams to its caller, and keeps it if the caller may try again.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
    time::{Duration, Instant},
};

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use http_body_util::{BodyExt, Either, Full, Limited};
use hyper::body::{Body, Frame, SizeHint};
use ritmo_client::proto::ReplayVerb;
use ritmo_core::bounds::REPLAY_ANSWER_BYTES;
use ritmo_send::AnswerBody;

use super::{Caller, Note, kept};
use crate::reply::{Mark, MarkedAnswer};

/// No caller's time-out is shorter, so a quicker answer is taken as read once it is written.
const SHORTEST_TIMEOUT: Duration = Duration::from_millis(500);
/// A caller that has followed a stream for this long has had its answer.
const FOLLOWED: Duration = Duration::from_secs(5);

type Source = Either<Limited<AnswerBody>, Full<Bytes>>;

/// The body of any answer to a caller.
pub(crate) struct ReplyBody {
    source: Source,
    recording: Option<Box<Recording>>,
}

pub(crate) struct Recording {
    note: Note,
    status: StatusCode,
    mark: Mark,
    headers: HeaderMap,
    /// Gone once the body is too long or cut short.
    copy: Option<Vec<u8>>,
    is_whole: bool,
    /// Who gets the answer, and since when.
    reader: Option<(Caller, Instant)>,
}

impl Recording {
    /// Ends the note by what becomes of this answer.
    pub fn start((mut response, mark): MarkedAnswer, note: Note) -> MarkedAnswer {
        if mark == Mark::NotSent {
            note.release();
        } else {
            let (status, headers) = (response.status(), response.headers().clone());
            let (copy, is_whole, reader) = (Some(Vec::new()), false, None);
            let recording = Self { note, status, mark, headers, copy, is_whole, reader };
            response.body_mut().recording = Some(recording.into());
        }
        (response, mark)
    }

    fn add<E>(&mut self, frame: &Option<Result<Frame<Bytes>, E>>) {
        match (frame, &mut self.copy) {
            (None, _) => self.is_whole = true,
            (Some(Ok(frame)), Some(copy)) => {
                let data = frame.data_ref().map_or(&[][..], |data| data);
                match copy.len() + data.len() <= REPLAY_ANSWER_BYTES {
                    true => copy.extend_from_slice(data),
                    false => self.copy = None,
                }
            }
            _ => self.copy = None,
        }
    }

    /// Whether the first caller to read the answer ends its record.
    fn is_for_one(&self) -> bool {
        self.mark == Mark::Sent && !self.note.send.has_key()
    }

    fn end(mut self, was_read: bool) {
        let verb = match (self.is_for_one(), was_read) {
            (true, true) => return self.note.end_with(ReplayVerb::Forget, Vec::new()),
            (true, false) => ReplayVerb::KeepForOne,
            (false, _) => ReplayVerb::KeepForAll,
        };
        let rest = self.copy.as_deref().filter(|_| self.is_whole).map(|body| (&self.headers, body));
        let sealed = kept::seal(&self.note.send, (self.status, self.mark), rest);
        self.note.end_with(verb, sealed.unwrap_or_default());
    }
}

impl ReplyBody {
    pub fn streaming(body: Limited<AnswerBody>) -> Self {
        Self { source: Either::Left(body), recording: None }
    }

    /// The caller is still there, and the answer is about to be written to it.
    pub fn goes_to(&mut self, caller: &Caller) {
        if let Some(recording) = &mut self.recording {
            recording.reader = Some((caller.clone(), Instant::now()));
        }
    }
}

impl From<Bytes> for ReplyBody {
    fn from(body: Bytes) -> Self {
        Self { source: Either::Right(body.into()), recording: None }
    }
}

impl Body for ReplyBody {
    type Data = Bytes;
    type Error = <Source as Body>::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        let frame = ready!(Pin::new(&mut self.source).poll_frame(context));
        let more_follows = matches!(frame, Some(Ok(_))) && !self.source.is_end_stream();
        let followed = self.recording.take_if(|recording| {
            recording.add(&frame);
            let reader = recording.reader.as_ref();
            more_follows && reader.is_some_and(|(_, since)| since.elapsed() > FOLLOWED)
        });
        if let Some(recording) = followed {
            recording.end(true);
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.source.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.source.size_hint()
    }
}

impl Drop for ReplyBody {
    fn drop(&mut self) {
        let Some(mut recording) = self.recording.take() else { return };
        // With no runtime the process is ending, and the note lapses.
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        recording.is_whole |= self.source.is_end_stream();
        let Some((caller, _)) = recording.reader.take().filter(|_| recording.is_whole) else {
            let mut rest = std::mem::replace(&mut self.source, Either::Right(Full::default()));
            runtime.spawn(async move {
                let read = async {
                    while !recording.is_whole && recording.copy.is_some() {
                        recording.add(&rest.frame().await);
                    }
                };
                let _ = tokio::time::timeout(FOLLOWED, read).await;
                recording.end(false);
            });
            return;
        };
        if recording.is_for_one() && recording.note.send.arrived.elapsed() >= SHORTEST_TIMEOUT {
            let missed = caller.misses_answer();
            runtime.spawn(async move { recording.end(!missed.await) });
        } else {
            recording.end(true);
        }
    }
}
