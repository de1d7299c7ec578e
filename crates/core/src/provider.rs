//! The APIs that Ritmo paces: those that are built in, and those from config.

use std::{borrow::Cow, collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use http::{HeaderMap, HeaderName};
use ritmo_proto::{Budget, Receipt, budget::Owner};
use serde_json::Value;

use crate::{Invalid, bounds, outcome::Answers};

mod base_url;
mod built_in;
mod config;
mod credential;
mod instance;
mod media;
mod path;
mod plan;
mod receipts;
mod scopes;
mod sending;
mod template;
#[cfg(test)]
mod tests;

pub use base_url::BaseUrl;
pub use config::{BodyShape, MediaConfig, ProbeConfig, ProviderConfig, SendConfig};
use credential::Auth;
pub use credential::Credential;
pub use instance::Instance;
use path::PathPlace;
pub use plan::{BudgetPer, InFlight, Pacing, Plan};
use receipts::ReceiptForm;
pub use scopes::{SCOPE_HELD_FOR, Scope, ScopeConfig};
use sending::Sending;
use template::Template;

/// An API: where it is, how it authenticates, its limits and how to send.
#[derive(Debug, Clone)]
pub struct Provider {
    pub name: String,
    pub plan: Plan,
    /// The plan for requests that carry no token.
    pub anonymous_plan: Plan,
    pub budget_per: BudgetPer,
    pub scopes: Vec<Scope>,
    /// Absent for a provider that is used only through permits.
    pub base_url: Option<BaseUrl>,
    /// The certificates to trust instead of the system's.
    pub ca_file: Option<PathBuf>,
    /// The longest that one request may take, from connecting to the end of its answer.
    pub timeout: Duration,
    pub answers: Answers,
    auth: Auth,
    instance_place: Option<PathPlace>,
    throttled_body: Template,
    receipts: Vec<ReceiptForm>,
    sending: Option<Arc<Sending>>,
    pub(crate) probe: Option<ProbeConfig>,
}

impl Provider {
    /// Above the 30 to 40 s outliers of WhatsApp gateways, in which the message does arrive.
    const TIMEOUT: Duration = Duration::from_secs(60);

    fn new(name: &str, config: ProviderConfig, defaults: &ProviderConfig) -> Result<Self, Invalid> {
        let built_in = built_in::config(name, config.body_shape)?;
        let timeout = config.timeout.unwrap_or(Self::TIMEOUT);
        if !(Duration::from_millis(100)..=Duration::from_secs(600)).contains(&timeout) {
            return Err(Invalid::new("timeout", "must be from 100ms to 10m"));
        }
        let (plan, anonymous_plan) = config.plans(&built_in, timeout)?;
        let scopes = Scope::all(&config, &built_in, &plan)?;
        let answers = config.answers(&built_in, defaults)?;
        answers.check_scopes(&scopes)?;
        let base_url = config.base_url.or(built_in.base_url);
        let throttled_body = config.throttled_body.or(built_in.throttled_body);
        let throttled_body = throttled_body.or(defaults.throttled_body.clone()).unwrap_or_default();
        let sending = config.send.or(built_in.send).map(Sending::new).transpose();
        let sending = sending.map_err(|fault| fault.within("send"))?.map(Arc::new);
        let send_path = sending.as_ref().map(|sending| sending.config.path.as_str());
        let probe = config.probe.or(built_in.probe);
        if let Some(probe) = &probe {
            path::check("probe.path", &probe.path)?;
            check_pointer("probe.state", &probe.state)?;
        }
        if let Some(token_path) = &config.token_path {
            path::check("token_path", token_path)?;
            if !token_path.contains(path::TOKEN) {
                return Err(Invalid::new("token_path", "must hold {token}, as in /bot{token}"));
            }
        }
        let token_path = config.token_path.as_deref().or(send_path);
        let token_place = token_path.and_then(|it| PathPlace::of(path::TOKEN, it));
        let receipts = config.receipts.or(built_in.receipts).unwrap_or_default();
        for (place, form) in receipts.iter().enumerate() {
            form.check().map_err(|fault| fault.within(&format!("receipts[{place}]")))?;
        }
        let auth_header = config.auth_header.or(built_in.auth_header);
        let auth = Auth::new(auth_header, config.auth_scheme, token_place)?;
        scopes.iter().try_for_each(|it| it.check_key(&auth, token_path.unwrap_or_default()))?;
        Ok(Self {
            name: name.into(),
            plan,
            anonymous_plan,
            budget_per: config.budget_per.or(built_in.budget_per).unwrap_or_default(),
            scopes,
            base_url: base_url.map(|url| BaseUrl::new(&url, config.allow_http)).transpose()?,
            ca_file: config.ca_file,
            timeout,
            answers,
            auth,
            instance_place: send_path.and_then(|it| PathPlace::of(path::INSTANCE, it)),
            throttled_body: Template::new("throttled_body", &throttled_body, &["{message}"])?,
            receipts,
            sending,
            probe,
        })
    }

    pub fn credential(&self, token: &str) -> Result<Credential, Invalid> {
        self.auth.credential(token)
    }

    /// The token in a caller's request. `route` is what follows the base URL, with its query.
    pub fn token<'a>(&self, route: &'a str, headers: &'a HeaderMap) -> Option<Cow<'a, [u8]>> {
        self.auth.find(route, headers)
    }

    /// The instance that picks a caller's budget, or nothing where the token alone does.
    pub fn counted_instance<'a>(&self, budget: &'a Budget) -> Result<&'a str, Invalid> {
        let has_token = matches!(budget.owner, Some(Owner::TokenFingerprint(_)))
            || !budget.for_token_fingerprint.is_empty();
        if self.budget_per == BudgetPer::Token || !has_token {
            return Ok("");
        }
        let problem = || format!("is missing: {} counts each instance by itself", self.name);
        budget.instance.as_deref().ok_or_else(|| Invalid::new("instance", problem()))
    }

    /// The instance in a caller's request, if that is shaped like this provider's send.
    pub fn instance_in(&self, route: &str, headers: &HeaderMap, body: &Value) -> Option<String> {
        let sending = self.sending.as_ref()?;
        let in_header = || {
            let mut all = sending.config.headers.iter();
            let (name, _) = all.find(|(_, value)| *value == path::INSTANCE)?;
            Some(headers.get(name)?.as_bytes().into())
        };
        let found = self.instance_place.as_ref().and_then(|it| it.find(route)).or_else(in_header);
        let found = found.map(|id| String::from_utf8_lossy(&id).into());
        found.or_else(|| sending.value_in(body, path::INSTANCE))
    }

    /// The recipient in a caller's body, if that is shaped like this provider's send.
    fn recipient_in(&self, body: &Value) -> Option<String> {
        let sending = self.sending.as_ref()?;
        sending.value_in(body, "{to}").or_else(|| sending.value_in(body, "{to_id}"))
    }

    pub fn has_receipts(&self) -> bool {
        !self.receipts.is_empty()
    }

    /// What one of this provider's webhooks says.
    pub fn receipts(&self, webhook: &Value) -> Vec<Receipt> {
        self.receipts.iter().flat_map(|form| form.read(webhook)).collect()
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
        for (name, _) in built_in::FILES {
            config.entry(name.into()).or_default();
        }
        let defaults = built_in::defaults()?;
        let all = config.into_iter().map(|(name, config)| {
            let key = format!("providers.{}", name.escape_debug());
            check_name(&key, &name)?;
            let provider =
                Provider::new(&name, config, &defaults).map_err(|fault| fault.within(&key))?;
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

pub(crate) fn check_pointer(field: &str, pointer: &Option<String>) -> Result<(), Invalid> {
    if pointer.as_ref().is_some_and(|pointer| !pointer.starts_with('/')) {
        return Err(Invalid::new(field, "must be a JSON pointer, such as /data/id"));
    }
    Ok(())
}

pub(crate) fn header_name(field: &str, name: &str) -> Result<HeaderName, Invalid> {
    name.parse().map_err(|_| Invalid::new(field, format!("{name:?} is not a header's name")))
}
