//! How a token is shown to a provider, and found in a caller's request.

use std::borrow::Cow;

use http::{HeaderMap, HeaderName, HeaderValue, Request, header::AUTHORIZATION};
use secrecy::{ExposeSecret, SecretString};

use super::{
    header_name,
    path::{self, PathPlace, TOKEN},
};
use crate::Invalid;

/// Where a provider takes its token.
#[derive(Debug, Clone)]
pub(super) struct Auth {
    /// With the word before the token.
    header: Option<(HeaderName, String)>,
    in_path: Option<PathPlace>,
}

/// A token as its provider takes it.
#[derive(Debug, Clone)]
pub struct Credential {
    header: Option<(HeaderName, HeaderValue)>,
    token: SecretString,
}

impl Auth {
    /// A provider whose token is in the path gets a header only if it names one.
    pub fn new(
        header: Option<String>,
        scheme: Option<String>,
        in_path: Option<PathPlace>,
    ) -> Result<Self, Invalid> {
        let name = header.map(|name| header_name("auth_header", &name)).transpose()?;
        let name = name.or((in_path.is_none() || scheme.is_some()).then_some(AUTHORIZATION));
        // A scheme belongs to its header, so naming another header drops it.
        let usual = if name == Some(AUTHORIZATION) { "Bearer" } else { "" };
        let scheme = scheme.unwrap_or(usual.into());
        if !scheme.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Invalid::new("auth_scheme", "must be one word, such as Bearer"));
        }
        Ok(Self { header: name.map(|name| (name, scheme)), in_path })
    }

    pub fn credential(&self, token: &str) -> Result<Credential, Invalid> {
        let scheme = self.header.as_ref().map_or("", |(_, scheme)| scheme);
        let mut value = HeaderValue::from_str(format!("{scheme} {token}").trim_start())
            .map_err(|_| Invalid::new("token", "holds a character that no request can carry"))?;
        value.set_sensitive(true);
        let header = self.header.as_ref().map(|(name, _)| (name.clone(), value));
        Ok(Credential { header, token: token.into() })
    }

    pub fn may_come_in(&self, header: &HeaderName) -> bool {
        header == AUTHORIZATION || self.header.as_ref().is_some_and(|(name, _)| name == header)
    }

    /// `Authorization` counts everywhere, since Wappfy, for one, takes its dashboard's JWT there.
    pub fn find<'a>(&self, route: &'a str, headers: &'a HeaderMap) -> Option<Cow<'a, [u8]>> {
        let within = |header: &HeaderName, scheme: &str| {
            let value = headers.get(header)?.as_bytes();
            let token = match value.split_at_checked(scheme.len()) {
                Some((word, rest @ ([] | [b' ' | b'\t', ..])))
                    if word.eq_ignore_ascii_case(scheme.as_bytes()) =>
                {
                    rest
                }
                _ => value,
            };
            Some(token.trim_ascii()).filter(|token| !token.is_empty())
        };
        self.in_path.as_ref().and_then(|place| place.find(route)).or_else(|| {
            let own = self.header.as_ref().and_then(|(name, scheme)| within(name, scheme));
            own.or_else(|| within(&AUTHORIZATION, "Bearer")).map(Cow::Borrowed)
        })
    }
}

impl Credential {
    /// Puts the token into a request that an [`Instance`](super::Instance) made.
    pub fn show<B>(&self, request: &mut Request<B>) {
        if let Some((name, value)) = &self.header {
            request.headers_mut().insert(name, value.clone());
        }
        let target = request.uri().path_and_query().map_or("", |target| target.as_str());
        if target.contains(TOKEN)
            && let Ok(uri) =
                target.replace(TOKEN, &path::escape(self.token.expose_secret())).parse()
        {
            *request.uri_mut() = uri;
        }
    }

    /// Whether a word from the provider is this token, or a telling part of it.
    pub fn shows_in(&self, word: &str) -> bool {
        let token = self.token.expose_secret();
        word.len() >= 8 && token.len() >= 8 && (word.contains(token) || token.contains(word))
    }
}

impl PartialEq for Credential {
    fn eq(&self, other: &Self) -> bool {
        self.header == other.header && self.token.expose_secret() == other.token.expose_secret()
    }
}
