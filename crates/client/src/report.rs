//! Turns what became of a request into a report.

use std::{
    fmt,
    time::{Duration, Instant},
};

use http::{HeaderMap, StatusCode};
use ritmo_core::{bounds, headers};
use ritmo_proto::{Header, ReportRequest, Ruling, report_request};

/// No rate-limit header is this long. The cap keeps a batch of reports inside one gRPC message.
pub(crate) const HEADER_BYTES: usize = 1024;
/// Headers that can hold a token or a session, and so never go to a coordinator.
const PRIVATE: [&str; 5] = ["authorization", "content-location", "link", "location", "set-cookie"];

/// What became of a permit. It holds moments, which become ages only as the report is sent.
///
/// A request whose `written` is unknown is paced from its grant.
#[derive(Debug, Clone, PartialEq)]
pub enum Fate {
    /// Nothing was written.
    Unused,
    /// The request was written, or may have been, and no answer came.
    NoAnswer { written: Option<Instant>, gave_up: Instant },
    /// The head of an answer came.
    Answered {
        written: Option<Instant>,
        answered: Instant,
        status: u16,
        headers: Vec<Header>,
        content: Content,
    },
}

/// What a report says of an answer, besides its head.
#[derive(Clone, PartialEq)]
pub enum Content {
    /// The start of its body, which may be empty, for the coordinator to read.
    Body(Vec<u8>),
    /// What the caller has made of it, by the provider's rules.
    Ruling(Ruling),
}

impl fmt::Debug for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Body(start) => write!(f, "Body({} bytes)", start.len()),
            Self::Ruling(ruling) => ruling.fmt(f),
        }
    }
}

impl Fate {
    /// The caller gives up now.
    pub fn no_answer(written: Option<Instant>) -> Self {
        Self::NoAnswer { written, gave_up: Instant::now() }
    }

    /// An answer came just now. Only its rate-limit headers are kept.
    pub fn answered(written: Option<Instant>, status: StatusCode, headers: &HeaderMap) -> Self {
        let (headers, content) = (lines(headers, headers::is_read), Content::Body(Vec::new()));
        let (answered, status) = (Instant::now(), status.as_u16());
        Self::Answered { written, answered, status, headers, content }
    }

    /// An answer came just now. All that the provider's rules may read is kept: the start of its
    /// body, and its headers but for cookies and addresses.
    pub fn answered_with_body(
        written: Option<Instant>,
        status: StatusCode,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Self {
        let headers = lines(headers, |name| !PRIVATE.contains(&name));
        let content = Content::Body(body[..body.len().min(bounds::REPORT_BODY)].into());
        let (answered, status) = (Instant::now(), status.as_u16());
        Self::Answered { written, answered, status, headers, content }
    }

    /// Notes what the provider's rules made of the answer, if one came.
    pub fn rule(&mut self, ruling: Ruling) {
        if let Self::Answered { content, .. } = self {
            *content = Content::Ruling(ruling);
        }
    }

    /// Whether the answer was an error, which may pause the whole fleet.
    pub(crate) fn is_error(&self) -> bool {
        matches!(
            self,
            Self::Answered { status: 400.., .. }
                | Self::Answered { content: Content::Ruling(Ruling { throttled: true, .. }), .. }
        )
    }

    /// The report as it is sent at `now`.
    pub fn into_request(self, permit_id: String, now: Instant) -> ReportRequest {
        let (mut body, mut ruling) = (Vec::new(), None);
        let (fate, written, ended, headers) = match self {
            Self::Unused => (report_request::Fate::Unused(true), None, now, Vec::new()),
            Self::NoAnswer { written, gave_up } => {
                (report_request::Fate::NoAnswer(true), written, gave_up, Vec::new())
            }
            Self::Answered { written, answered, status, headers, content } => {
                match content {
                    Content::Body(start) => body = start,
                    Content::Ruling(made) => ruling = Some(made),
                }
                (report_request::Fate::Status(status.into()), written, answered, headers)
            }
        };
        let ago = |then| now.saturating_duration_since(then).as_secs_f64();
        ReportRequest {
            permit_id,
            fate: Some(fate),
            headers,
            written_seconds_ago: written.map(ago),
            answered_seconds_ago: ago(ended),
            traceparent: String::new(),
            body,
            ruling,
        }
    }
}

fn lines(headers: &HeaderMap, is_wanted: fn(&str) -> bool) -> Vec<Header> {
    headers
        .iter()
        .filter(|(name, value)| value.len() <= HEADER_BYTES && is_wanted(name.as_str()))
        .filter_map(|(name, value)| {
            Some(Header { name: name.as_str().into(), value: value.to_str().ok()?.into() })
        })
        .take(bounds::REPORT_HEADERS)
        .collect()
}

/// When a permit goes stale, given the moment from which its `waited_seconds` count.
/// A permit whose times make no sense is stale already.
pub fn deadline(asked: Instant, permit: &ritmo_proto::Permit) -> Instant {
    Duration::try_from_secs_f64(permit.waited_seconds + permit.fresh_seconds)
        .ok()
        .and_then(|life| asked.checked_add(life))
        .unwrap_or(asked)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ages_are_measured_when_the_report_is_sent() {
        let written = Instant::now();
        let gave_up = written + Duration::from_secs(1);
        let fate = Fate::NoAnswer { written: Some(written), gave_up };
        let request = fate.into_request("p".into(), written + Duration::from_secs(3));
        assert_eq!((request.written_seconds_ago, request.answered_seconds_ago), (Some(3.0), 2.0));
    }

    #[test]
    fn a_permit_with_absurd_times_is_stale_already() {
        let asked = Instant::now();
        for fresh_seconds in [f64::NAN, -1.0, 1e300] {
            let permit = ritmo_proto::Permit { fresh_seconds, ..Default::default() };
            assert_eq!(deadline(asked, &permit), asked);
        }
    }
}
