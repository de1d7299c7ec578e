//! Leave to make one request now.

use std::{mem, time::Instant};

use http::{HeaderMap, StatusCode};
use ritmo_proto::Cause;

use crate::{Client, exchange::ArrivedPermit, report::Fate};

/// Leave to make one request now. It reports itself exactly once.
///
/// Dropped before [`written`](Self::written) or [`sending`](Self::sending), it is reported as
/// unused and its slot is free again. Dropped after, it is reported as unanswered.
#[derive(Debug)]
#[must_use = "a permit that is dropped goes back unused"]
pub struct Permit {
    client: Client,
    hash: u64,
    arrived: ArrivedPermit,
    usage: Usage,
}

#[derive(Debug, Clone, Copy)]
enum Usage {
    Unused,
    Sending,
    Written(Instant),
    Reported,
}

impl Permit {
    pub(crate) fn new(client: Client, hash: u64, arrived: ArrivedPermit) -> Self {
        Self { client, hash, arrived, usage: Usage::Unused }
    }

    /// When it goes stale. Do not write the request after that: drop it and ask again.
    pub fn deadline(&self) -> Instant {
        self.arrived.deadline
    }

    /// Whether the request may still be written.
    pub fn is_fresh(&self) -> bool {
        Instant::now() < self.deadline()
    }

    /// What the wait for it was for, if there was one.
    pub fn cause(&self) -> Cause {
        self.arrived.cause
    }

    /// Whether an answer with this status may be a throttle that only its body explains.
    pub fn needs_body(&self, status: StatusCode) -> bool {
        status.as_u16() >= 400 || self.arrived.success_may_throttle
    }

    /// Notes that an HTTP client has the request and will write it at a moment that you cannot
    /// see. The request is then paced from its grant, so hand it over promptly.
    pub fn sending(&mut self) {
        self.usage = Usage::Sending;
    }

    /// Notes that the request is being written now, on a connection that is already open.
    pub fn written(&mut self) {
        self.written_at(Instant::now());
    }

    /// Notes when the request was written.
    pub fn written_at(&mut self, moment: Instant) {
        self.usage = Usage::Written(moment);
    }

    /// Reports the answer, whose head came just now.
    pub fn answered(self, status: StatusCode, headers: &HeaderMap) {
        let fate = Fate::answered(self.written_moment(), status, headers);
        self.report(fate);
    }

    /// Reports the answer with its body, or the start of it, for a provider whose rules read bodies.
    /// The first 4 KiB go to the coordinator, which never stores them.
    pub fn answered_with_body(self, status: StatusCode, headers: &HeaderMap, body: &[u8]) {
        let fate = Fate::answered_with_body(self.written_moment(), status, headers, body);
        self.report(fate);
    }

    /// Reports that the request may have been written, and that no answer came.
    pub fn no_answer(self) {
        let fate = Fate::no_answer(self.written_moment());
        self.report(fate);
    }

    /// Reports a fate that was noted elsewhere.
    pub fn report(mut self, fate: Fate) {
        self.send(fate);
    }

    fn written_moment(&self) -> Option<Instant> {
        if let Usage::Written(moment) = self.usage { Some(moment) } else { None }
    }

    fn send(&mut self, fate: Fate) {
        self.usage = Usage::Reported;
        self.client.streams().report(self.hash, mem::take(&mut self.arrived.id), fate);
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        match self.usage {
            Usage::Unused => self.send(Fate::Unused),
            Usage::Sending | Usage::Written(_) => self.send(Fate::no_answer(self.written_moment())),
            Usage::Reported => {}
        }
    }
}
