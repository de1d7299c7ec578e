//! A provider's scopes: the `[providers.NAME.scopes.SCOPE]` tables, and which of them a request is in.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use http::{HeaderMap, HeaderName};
use percent_encoding::percent_decode_str;
use ritmo_proto::Message;
use serde::Deserialize;
use serde_json::Value;

use super::{Auth, Plan, Provider, ProviderConfig, check_name, header_name, path};
use crate::{Invalid, Limit, ScopeId, bounds, message};

/// How long a request keeps its scope's permit while it waits for its budget's. It covers the share
/// of a bulk request at 3/1s, which is one turn in ten.
pub const SCOPE_HELD_FOR: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScopeConfig {
    pub key: Option<String>,
    pub limits: Option<Vec<Limit>>,
    pub burst: Option<u32>,
}

/// Where a request shows its key.
#[derive(Debug, Clone, PartialEq, Eq)]
enum KeyPlace {
    /// With `send.group`, if the provider writes groups in a way of its own.
    Recipient(Option<String>),
    Body(String),
    /// Counted from 0.
    Segment(usize),
    Header(HeaderName),
}

#[derive(Debug, Clone)]
pub struct Scope {
    pub name: Arc<str>,
    pub plan: Plan,
    place: KeyPlace,
}

impl KeyPlace {
    fn new(key: &str, group: Option<&str>) -> Result<Self, Invalid> {
        let problem = r#"must be "recipient", "body:/POINTER", "path:NUMBER" or "header:NAME""#;
        let unfit = || Invalid::new("key", problem);
        match key.split_once(':').unwrap_or((key, "")) {
            ("recipient", "") => Ok(Self::Recipient(group.map(Into::into))),
            ("body", pointer) if pointer.starts_with('/') => Ok(Self::Body(pointer.into())),
            ("path", number) => {
                let index = number.parse::<usize>().ok().and_then(|it| it.checked_sub(1));
                index.map(Self::Segment).ok_or_else(unfit)
            }
            ("header", name) => header_name("key", name).map(Self::Header),
            _ => Err(unfit()),
        }
    }
}

impl Scope {
    /// What a table in config leaves out comes from the built-in one, or else from the budget's `plan`.
    pub(super) fn all(
        config: &ProviderConfig,
        built_in: &ProviderConfig,
        plan: &Plan,
    ) -> Result<Vec<Self>, Invalid> {
        let tables = BTreeMap::from_iter(built_in.scopes.iter().chain(&config.scopes));
        if tables.len() > bounds::SCOPES {
            return Err(Invalid::new("scopes", format!("takes at most {}", bounds::SCOPES)));
        }
        let group =
            config.send.as_ref().or(built_in.send.as_ref()).and_then(|it| it.group.as_deref());
        let one = |(name, table): (&String, &ScopeConfig)| {
            let field = format!("scopes.{}", name.escape_debug());
            check_name(&field, name)?;
            let capped = config.scopes.get(name).is_some_and(|it| it.limits.is_some());
            let start = built_in.scopes.get(name).unwrap_or(table);
            Self::new(name, table, start, Plan { capped, ..plan.clone() }, group)
                .map_err(|fault| fault.within(&field))
        };
        tables.into_iter().map(one).collect()
    }

    fn new(
        name: &str,
        set: &ScopeConfig,
        start: &ScopeConfig,
        plan: Plan,
        group: Option<&str>,
    ) -> Result<Self, Invalid> {
        let key = set.key.as_ref().or(start.key.as_ref());
        let place = KeyPlace::new(key.map_or("", |key| key.trim()), group)?;
        let (limits, burst) = match set.limits.as_ref().or(start.limits.as_ref()) {
            Some(limits) => (limits.clone(), 1),
            None => (plan.limits, plan.burst),
        };
        let burst = set.burst.or(start.burst).unwrap_or(burst);
        let Plan { capped, strict, .. } = plan;
        let plan = Plan { capped, strict, is_scope: true, ..Plan::new("limits", limits, burst)? };
        Ok(Self { name: name.into(), plan, place })
    }

    /// Every way of writing one recipient gives the same scope.
    pub fn id(&self, key: &str) -> ScopeId {
        match &self.place {
            KeyPlace::Recipient(group) => {
                ScopeId::new(self.name.clone(), &identity(key, group.as_deref()))
            }
            _ => ScopeId::new(self.name.clone(), key),
        }
    }

    /// Keys go to the coordinators, where no token may.
    pub(super) fn check_key(&self, auth: &Auth, token_path: &str) -> Result<(), Invalid> {
        let holds_token = match &self.place {
            KeyPlace::Header(name) => auth.may_come_in(name),
            KeyPlace::Segment(index) => {
                segment(token_path, *index).is_some_and(|it| it.contains(path::TOKEN))
            }
            KeyPlace::Recipient(_) | KeyPlace::Body(_) => false,
        };
        if holds_token {
            return Err(Invalid::new(
                format!("scopes.{}.key", self.name),
                "is where the token goes",
            ));
        }
        Ok(())
    }
}

impl Provider {
    /// A request's key in a scope, unless it shows none and so is outside it. `route` is what follows
    /// the base URL.
    pub fn scope_key(
        &self,
        scope: &Scope,
        (route, headers, body): (&str, &HeaderMap, &Value),
    ) -> Option<String> {
        let key = match &scope.place {
            KeyPlace::Recipient(_) => self.recipient_in(body)?,
            KeyPlace::Body(pointer) => match body.pointer(pointer)? {
                Value::Null => return None,
                Value::String(text) => text.clone(),
                other => other.to_string(),
            },
            KeyPlace::Segment(index) => {
                percent_decode_str(segment(route, *index)?).decode_utf8_lossy().into()
            }
            KeyPlace::Header(name) => String::from_utf8_lossy(headers.get(name)?.as_bytes()).into(),
        };
        Some(key).filter(|key| !key.is_empty())
    }

    /// For each scope, the key of the request that would send a message.
    pub fn scope_keys_of(&self, instance: &str, message: &Message) -> Vec<Option<String>> {
        let Some(sending) = &self.sending else { return Vec::new() };
        let Ok((route, body)) = sending.render(message, instance, "") else { return Vec::new() };
        let route = route.replace(path::INSTANCE, &path::escape(instance));
        let headers = sending.config.headers.iter().filter_map(|(name, value)| {
            Some((name.parse().ok()?, value.replace(path::INSTANCE, instance).parse().ok()?))
        });
        let request = (route.as_str(), &HeaderMap::from_iter(headers), &body);
        self.scopes.iter().map(|scope| self.scope_key(scope, request)).collect()
    }

    /// For each scope, whether all of an account's messages have one and the same key in it.
    pub fn scopes_of_all_messages(&self) -> Vec<bool> {
        let text = Message { to: "15550100001".into(), text: "a".into(), ..Message::default() };
        let other = Message { to: "15550100002".into(), text: "b".into(), ..Message::default() };
        let media = Message { media_url: "https://example.com/b.png".into(), ..other.clone() };
        let [first, others @ ..] = [text, other, media].map(|it| self.scope_keys_of("i", &it));
        let is_same = |(at, key): (usize, &Option<String>)| {
            key.is_some() && others.iter().all(|keys| keys.get(at).is_none_or(|it| it == key))
        };
        first.iter().enumerate().map(is_same).collect()
    }
}

/// The same for Ritmo's way to write a group and for the provider's.
fn identity(to: &str, group: Option<&str>) -> String {
    let identity = message::identity_of_written(to);
    let (before, after) = group.and_then(|form| form.split_once("{id}")).unwrap_or_default();
    match identity.strip_prefix(before).and_then(|id| id.strip_suffix(after)) {
        Some(id) if id.len() < identity.len() => format!("group:{id}"),
        _ => identity,
    }
}

fn segment(route: &str, index: usize) -> Option<&str> {
    route.split('?').next()?.split('/').skip(1).nth(index)
}
