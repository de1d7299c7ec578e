//! The APIs that Ritmo paces: Zapster and Wappfy, and those from config.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use http::{HeaderMap, HeaderName, HeaderValue, header::AUTHORIZATION};
use serde::Deserialize;

use crate::{Invalid, Limit, bounds};

mod base_url;
mod built_in;
mod config;
mod instance;
mod template;
#[cfg(test)]
mod tests;

pub use base_url::BaseUrl;
pub use config::{BodyShape, ProbeConfig, ProviderConfig, SendConfig};
pub use instance::Instance;
use instance::Sending;
use template::Template;

/// When a request counts as having reached the provider.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Pacing {
    /// At its answer, or a guard after it was written, whichever is first.
    #[default]
    Guarded,
    /// Only at its answer.
    Strict,
}

/// How the budgets of one provider are paced.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Plan {
    /// Where a budget starts. Never empty, and shortest window first.
    pub limits: Vec<Limit>,
    /// Whether the limits came from config, so that headers cannot raise them.
    pub capped: bool,
    /// How many permits may go without spacing.
    pub burst: u32,
    pub strict: bool,
    /// The statuses that always mean "too many requests".
    pub throttle_statuses: Vec<u16>,
}

impl Plan {
    /// Whether an answer says that the request was refused for its rate.
    pub fn throttles(&self, status: u16, has_retry_after: bool) -> bool {
        self.throttle_statuses.contains(&status) || (has_retry_after && matches!(status, 403 | 503))
    }
}

/// An API: where it is, how it authenticates, its limits and how to send.
#[derive(Debug, Clone)]
pub struct Provider {
    pub name: String,
    pub plan: Plan,
    /// The plan for requests that carry no token.
    pub anonymous_plan: Plan,
    /// Absent for a provider that is used only through permits.
    pub base_url: Option<BaseUrl>,
    /// The certificates to trust instead of the system's.
    pub ca_file: Option<PathBuf>,
    /// The longest that one request may take, from connecting to the end of its answer.
    pub timeout: Duration,
    auth_header: HeaderName,
    auth_scheme: String,
    throttled_body: Template,
    sending: Option<Sending>,
    pub(crate) probe: Option<ProbeConfig>,
}

impl Provider {
    /// Above the 30 to 40 s outliers of WhatsApp gateways, in which the message does arrive.
    const TIMEOUT: Duration = Duration::from_secs(60);

    fn new(name: &str, config: ProviderConfig) -> Result<Self, Invalid> {
        let built_in = built_in::config(name, config.body_shape)?;
        let (plan, anonymous_plan) = config.plans(&built_in)?;
        let timeout = config.timeout.unwrap_or(Self::TIMEOUT);
        if !(Duration::from_millis(100)..=Duration::from_secs(600)).contains(&timeout) {
            return Err(Invalid::new("timeout", "must be from 100ms to 10m"));
        }
        let base_url = config.base_url.or(built_in.base_url);
        // A scheme belongs to its header, so naming another header drops it.
        let (header, scheme) = match config.auth_header.or(built_in.auth_header) {
            Some(header) if !header.eq_ignore_ascii_case("authorization") => (header, ""),
            _ => ("authorization".into(), "Bearer"),
        };
        let auth_scheme = config.auth_scheme.unwrap_or(scheme.into());
        if !auth_scheme.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Invalid::new("auth_scheme", "must be one word, such as Bearer"));
        }
        let throttled_body = config.throttled_body.or(built_in.throttled_body).unwrap_or_default();
        let sending = config.send.or(built_in.send).map(Sending::new).transpose();
        let probe = config.probe.or(built_in.probe);
        if let Some(probe) = &probe {
            instance::check_path("probe.path", &probe.path)?;
            instance::check_pointer("probe.state", &probe.state)?;
        }
        Ok(Self {
            name: name.into(),
            plan,
            anonymous_plan,
            base_url: base_url.map(|url| BaseUrl::new(&url, config.allow_http)).transpose()?,
            ca_file: config.ca_file,
            timeout,
            auth_header: instance::header_name("auth_header", &header)?,
            auth_scheme,
            throttled_body: Template::new("throttled_body", &throttled_body, &["{message}"])?,
            sending: sending.map_err(|fault| fault.within("send"))?,
            probe,
        })
    }

    /// The header that shows a token to this provider.
    pub fn credential(&self, token: &str) -> Result<(HeaderName, HeaderValue), Invalid> {
        let value = format!("{} {token}", self.auth_scheme);
        let mut value = HeaderValue::from_str(value.trim_start())
            .map_err(|_| Invalid::new("token", "holds a character that no header can carry"))?;
        value.set_sensitive(true);
        Ok((self.auth_header.clone(), value))
    }

    /// The token in a caller's request, without its scheme. `Authorization` counts everywhere,
    /// since Wappfy, for one, takes its dashboard's JWT there.
    pub fn token<'a>(&self, headers: &'a HeaderMap) -> Option<&'a [u8]> {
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
        within(&self.auth_header, &self.auth_scheme).or_else(|| within(&AUTHORIZATION, "Bearer"))
    }

    /// The JSON body of a 429 in this provider's own shape.
    pub fn throttled_body(&self, message: &str) -> String {
        self.throttled_body.fill(&[("{message}", message)]).to_string()
    }
}

/// Every provider, by name.
#[derive(Debug, Clone)]
pub struct Providers(BTreeMap<String, Arc<Provider>>);

impl Providers {
    /// The built-in providers, with the config laid over them. A fault names its key in full.
    pub fn new(mut config: BTreeMap<String, ProviderConfig>) -> Result<Self, Invalid> {
        for name in built_in::NAMES {
            config.entry(name.into()).or_default();
        }
        let all = config.into_iter().map(|(name, config)| {
            let key = format!("providers.{}", name.escape_debug());
            check_name(&key, &name)?;
            let provider = Provider::new(&name, config).map_err(|fault| fault.within(&key))?;
            Ok((name, Arc::new(provider)))
        });
        all.collect::<Result<_, _>>().map(Self)
    }

    pub fn get(&self, name: &str) -> Result<&Arc<Provider>, Invalid> {
        self.0.get(name).ok_or_else(|| {
            let known = self.0.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
            Invalid::new("provider", format!("is none of the configured providers: {known}"))
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Provider>> {
        self.0.values()
    }
}

/// A provider's name is part of proxy paths, budget ids and metric labels.
pub(crate) fn check_name(field: &str, name: &str) -> Result<(), Invalid> {
    bounds::name(field, name)?;
    let plain = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_');
    if !name.bytes().all(plain) {
        return Err(Invalid::new(field, "may hold only a-z, 0-9, - and _"));
    }
    Ok(())
}
