//! Reads a caller's request: whose budget it spends, how it waits, and what is forwarded.

use std::{borrow::Cow, time::Duration};

use bytes::Bytes;
use http::{
    HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode, Version, header,
    request::Parts,
};
use ritmo_client::{Budget, Priority};
use ritmo_core::{
    Invalid,
    access::KEY_COOKIE,
    bounds,
    provider::{BudgetPer, Scope},
};
use ritmo_send::ProviderSender;

use crate::{fields, reply::Refusal};

/// These concern one connection, and so do those that `Connection` names.
const HOP_BY_HOP: [&str; 9] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// How one request asks for its permit.
pub(crate) struct PermitOptions {
    pub budget: Budget,
    pub priority: Priority,
    pub max_wait: Duration,
    /// Each with the request's key in it.
    pub scopes: Vec<(String, String)>,
}

/// Splits a request's target into a provider's name and the rest, with its query.
pub(crate) fn split(head: &Parts) -> (&str, &str) {
    let target = head.uri.path_and_query().map_or("", |target| target.as_str());
    let target = target.strip_prefix('/').unwrap_or_default();
    target.split_at(target.find(['/', '?']).unwrap_or(target.len()))
}

impl PermitOptions {
    /// Reads the `Ritmo-*` headers, and turns `head` into the one that the provider gets.
    pub fn read(
        head: &mut Parts,
        sender: &ProviderSender,
        max_wait: Duration,
    ) -> Result<Self, Refusal> {
        if head.method == Method::CONNECT {
            let status = StatusCode::METHOD_NOT_ALLOWED;
            return Err(Refusal::new(status, "no_tunnel", "the proxy opens no tunnel"));
        }
        let route = split(head).1;
        let token = sender.provider().token(route, &head.headers).map(Cow::into_owned);
        let target = sender.base_url().target(route);
        let stays = sender.base_url().path.is_empty() || !climbs(route);
        let outside = || Invalid::new("path", "leads outside the provider's base_url");
        head.uri = target.filter(|_| stays).ok_or_else(outside)?;
        head.version = Version::HTTP_11;
        head.extensions.clear();

        let headers = &mut head.headers;
        let priority = match text(headers, "Ritmo-Priority")? {
            Some(word) => Priority::from_word(word)
                .ok_or_else(|| Invalid::new("Ritmo-Priority", "must be urgent, normal or bulk"))?,
            None => Priority::Normal,
        };
        let max_wait = match text(headers, "Ritmo-Max-Wait")? {
            Some(seconds) => {
                let seconds = seconds.parse().unwrap_or(f64::NAN);
                bounds::seconds("Ritmo-Max-Wait", seconds, bounds::LONGEST_WAIT)?
            }
            None => max_wait,
        };
        let provider = sender.provider();
        let budget = match (text(headers, "Ritmo-Budget")?, token) {
            (Some(name), token) => {
                bounds::name("Ritmo-Budget", name)?;
                match token {
                    Some(token) => Budget::shared(&provider.name, name, token),
                    None => Budget::named(&provider.name, name),
                }
            }
            (None, Some(token)) => Budget::token(&provider.name, token),
            (None, None) => Budget::anonymous(&provider.name),
        };
        strip(headers);
        // The body is here already, so there is nothing to expect.
        headers.remove(header::EXPECT);
        Ok(Self { budget, priority, max_wait, scopes: Vec::new() })
    }

    /// Adds the instance and the scopes that the whole request shows, where the provider counts by those.
    pub async fn narrow(&mut self, request: &Request<Bytes>, sender: &ProviderSender) {
        let provider = sender.provider();
        if provider.budget_per == BudgetPer::Token && provider.scopes.is_empty() {
            return;
        }
        let target = request.uri().path_and_query().map_or("", |target| target.as_str());
        let route = target.strip_prefix(&sender.base_url().path).unwrap_or(target);
        let (headers, body) = (request.headers(), &fields::of(request).await);
        if provider.budget_per == BudgetPer::Instance {
            let instance = provider.instance_in(route, headers, body);
            self.budget = self.budget.instance(instance.unwrap_or_default());
        }
        let key_in = |scope: &Scope| {
            Some((scope.name.to_string(), provider.scope_key(scope, (route, headers, body))?))
        };
        self.scopes = provider.scopes.iter().filter_map(key_in).collect();
    }
}

/// An empty header counts as absent, since templates leave an unset value so.
fn text<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a str>, Invalid> {
    let value = headers.get(name).filter(|value| !value.is_empty());
    let text = value.map(|value| str::from_utf8(value.as_bytes())).transpose();
    text.map_err(|_| Invalid::new(name, "is not UTF-8"))
}

/// Whether a route holds a `..` segment, in any spelling that a server may resolve.
fn climbs(route: &str) -> bool {
    let path = route.split('?').next().unwrap_or_default();
    let path = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
    path.split(['/', '\\', ';']).any(|segment| segment == "..")
}

/// Removes the headers that end at the proxy, in either direction.
pub(crate) fn strip(headers: &mut HeaderMap) {
    let named = |name: &str| {
        let values = headers.get_all(header::CONNECTION).iter();
        let mut listed = values.flat_map(|value| value.as_bytes().split(|byte| *byte == b','));
        listed.any(|listed| listed.trim_ascii().eq_ignore_ascii_case(name.as_bytes()))
    };
    let ends = |name: &str| name.starts_with("ritmo-") || HOP_BY_HOP.contains(&name) || named(name);
    // Cookies know no ports, so a browser shows the console's here too, and would let a provider set it.
    let is_consoles = |name: &HeaderName, value: &HeaderValue| {
        (name == header::COOKIE || name == header::SET_COOKIE)
            && memchr::memmem::find(value.as_bytes(), KEY_COOKIE.as_bytes()).is_some()
    };
    let ending =
        headers.iter().filter(|(name, value)| ends(name.as_str()) || is_consoles(name, value));
    let ending: Vec<HeaderName> = ending.map(|(name, _)| name.clone()).collect();
    if headers.contains_key(header::TRANSFER_ENCODING) {
        headers.remove(header::CONTENT_LENGTH);
    }
    for name in ending {
        headers.remove(name);
    }
}
