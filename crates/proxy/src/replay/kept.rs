//! Seals an answer for Redis, and opens it for a retry. Answers repeat numbers and texts.

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode, header};
use ring::{
    aead::{Aad, CHACHA20_POLY1305, LessSafeKey, MAX_TAG_LEN, NONCE_LEN, Nonce, UnboundKey},
    rand::{self, SystemRandom},
};
use ritmo_core::bounds::REPLAY_ANSWER_BYTES;

use super::SendIdentity;
use crate::reply::{Mark, MarkedAnswer, Refusal};

/// The status, whether it says `sent`, and the headers and the body if they fitted.
type Fields<'a> = (u16, bool, Option<(Vec<(&'a str, &'a [u8])>, &'a [u8])>);

fn key(send: &SendIdentity) -> Option<LessSafeKey> {
    UnboundKey::new(&CHACHA20_POLY1305, send.seal.as_ref()).ok().map(LessSafeKey::new)
}

pub(super) fn seal(
    send: &SendIdentity,
    (status, mark): (StatusCode, Mark),
    rest: Option<(&HeaderMap, &[u8])>,
) -> Option<Vec<u8>> {
    let lines = rest.map(|(headers, body)| {
        let headers = headers.iter().filter(|(name, _)| *name != header::DATE);
        (Vec::from_iter(headers.map(|(name, value)| (name.as_str(), value.as_bytes()))), body)
    });
    let fields: Fields = (status.as_u16(), mark == Mark::Sent, lines);
    let mut sealed = postcard::to_extend(&fields, Vec::new()).ok()?;
    if sealed.len() + MAX_TAG_LEN + NONCE_LEN > REPLAY_ANSWER_BYTES {
        return seal(send, (status, mark), None);
    }
    let nonce: [u8; NONCE_LEN] = rand::generate(&SystemRandom::new()).ok()?.expose();
    let once = Nonce::assume_unique_for_key(nonce);
    key(send)?.seal_in_place_append_tag(once, Aad::empty(), &mut sealed).ok()?;
    sealed.extend(nonce);
    Some(sealed)
}

/// With nothing to open, all that is known is that the request may have been written.
pub(super) fn open(send: &SendIdentity, mut sealed: Vec<u8>) -> MarkedAnswer {
    let (mut response, mark) = read(send, &mut sealed).unwrap_or_else(|| {
        let message = "an earlier try of this request may have been carried out";
        Refusal::new(StatusCode::BAD_GATEWAY, "answer_lost", message)
            .marked(Mark::Unknown)
            .reply(None)
    });
    response.headers_mut().insert("ritmo-replayed", HeaderValue::from_static("true"));
    (response, mark)
}

fn read(send: &SendIdentity, sealed: &mut [u8]) -> Option<MarkedAnswer> {
    let (sealed, nonce) = sealed.split_last_chunk_mut()?;
    let opened =
        key(send)?.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), sealed);
    let (status, is_sent, rest): Fields = postcard::from_bytes(opened.ok()?).ok()?;
    let status = StatusCode::from_u16(status).ok()?;
    let mark = if is_sent { Mark::Sent } else { Mark::Unknown };
    let Some((headers, body)) = rest else {
        let message =
            "an earlier try got this status, with an answer that was too long or cut short";
        return Some(Refusal::new(status, "answer_not_kept", message).marked(mark).reply(None));
    };
    let mut response = Response::new(Bytes::copy_from_slice(body).into());
    *response.status_mut() = status;
    for (name, value) in headers {
        let line = (HeaderName::try_from(name).ok()?, HeaderValue::from_bytes(value).ok()?);
        response.headers_mut().append(line.0, line.1);
    }
    Some((response, mark))
}
