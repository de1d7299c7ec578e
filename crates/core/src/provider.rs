//! The APIs that Ritmo paces: Zapster and Wappfy, and those from config.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde::Deserialize;

use crate::{Invalid, Limit, bounds};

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

/// A `[providers.NAME]` table.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProviderConfig {
    pub base_url: Option<String>,
    pub limits: Option<Vec<Limit>>,
    pub burst: Option<u32>,
    pub pacing: Pacing,
    #[serde(with = "humantime_serde")]
    pub timeout: Option<Duration>,
}

#[derive(Debug, Clone)]
pub struct Provider {
    pub name: String,
    pub plan: Plan,
    /// The plan for requests that carry no token.
    pub anonymous_plan: Plan,
}

/// Every provider, by name.
#[derive(Debug, Clone)]
pub struct Providers(BTreeMap<String, Arc<Provider>>);

impl Providers {
    /// The built-in providers, with the config laid over them.
    pub fn new(mut config: BTreeMap<String, ProviderConfig>) -> Result<Self, Invalid> {
        let mut all = BTreeMap::new();
        for (name, limit) in
            [("zapster", Limit::built_in(3, 1)), ("wappfy", Limit::built_in(100, 60))]
        {
            let config = config.remove(name).unwrap_or_default();
            let plan = Plan {
                capped: config.limits.is_some(),
                limits: Limit::ordered(config.limits.unwrap_or(vec![limit]))?,
                burst: config.burst.unwrap_or(1),
                strict: config.pacing == Pacing::Strict,
                throttle_statuses: vec![429],
            };
            let provider = Provider { name: name.into(), anonymous_plan: plan.clone(), plan };
            all.insert(name.to_owned(), Arc::new(provider));
        }
        Ok(Self(all))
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
