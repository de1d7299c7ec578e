//! The `[providers.NAME]` table, as `docs/providers.md` describes it.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use serde::Deserialize;

use super::{BudgetPer, InFlight, Pacing, Plan, ScopeConfig};
use crate::{
    Invalid, Limit, bounds,
    outcome::{Answers, Rule, RuleConfig, Statuses},
};

/// A `[providers.NAME]` table. What it leaves out comes from the built-in provider of that name.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProviderConfig {
    pub base_url: Option<String>,
    /// Lets tokens travel unencrypted to a host other than loopback.
    pub allow_http: bool,
    pub ca_file: Option<PathBuf>,
    #[serde(with = "humantime_serde")]
    pub timeout: Option<Duration>,
    pub limits: Option<Vec<Limit>>,
    pub anonymous_limits: Option<Vec<Limit>>,
    pub burst: Option<u32>,
    pub pacing: Pacing,
    pub budget_per: Option<BudgetPer>,
    pub max_in_flight: Option<u32>,
    pub scopes: BTreeMap<String, ScopeConfig>,
    /// Statuses that mean "too many requests", besides 429.
    pub throttle_statuses: Vec<u16>,
    pub answers: Vec<RuleConfig>,
    pub auth_header: Option<String>,
    pub auth_scheme: Option<String>,
    /// Where the proxy finds a token in a path, if `send.path` does not show that.
    pub token_path: Option<String>,
    /// The JSON of the proxy's own 429.
    pub throttled_body: Option<String>,
    pub body_shape: Option<BodyShape>,
    pub send: Option<SendConfig>,
    pub probe: Option<ProbeConfig>,
    pub receipts: Option<Vec<super::receipts::ReceiptForm>>,
}

/// Which of the two bodies in Wappfy's documentation is sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum BodyShape {
    Reference,
    Guide,
}

/// How a message becomes a POST. Bodies are JSON in a string, since config folds the case of keys.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SendConfig {
    pub path: String,
    pub headers: BTreeMap<String, String>,
    pub text_body: String,
    pub media_path: Option<String>,
    pub media_body: Option<String>,
    pub image: MediaConfig,
    pub video: MediaConfig,
    pub audio: MediaConfig,
    pub document: MediaConfig,
    /// How a number is written, around `{id}`.
    pub person: Option<String>,
    /// How a group is written, around `{id}`.
    pub group: Option<String>,
    /// Other top-level keys that would pick the recipient or the instance.
    pub reserved: Vec<String>,
    /// A JSON pointer into a 2xx answer.
    pub message_id: Option<String>,
    /// A JSON pointer into any other answer.
    pub error_code: Option<String>,
}

impl SendConfig {
    pub(super) fn media(&self) -> [&MediaConfig; 4] {
        [&self.image, &self.video, &self.audio, &self.document]
    }
}

/// Where one media type differs from `media_path` and `media_body`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MediaConfig {
    pub path: Option<String>,
    pub body: Option<String>,
}

/// The harmless GET that shows whether a halted account is well again.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProbeConfig {
    pub path: String,
    /// A JSON pointer to the instance's state.
    pub state: Option<String>,
    /// The states in which it cannot send, besides the usual words.
    pub not_connected: Vec<String>,
}

impl ProviderConfig {
    /// The plans for requests with a token and without.
    pub(super) fn plans(
        &self,
        built_in: &Self,
        timeout: Duration,
    ) -> Result<(Plan, Plan), Invalid> {
        let in_flight = match self.max_in_flight.or(built_in.max_in_flight) {
            None => InFlight::default(),
            Some(most @ 1..=bounds::IN_FLIGHT) => InFlight { most: most as u16, longest: timeout },
            Some(_) => {
                let problem = format!("must be from 1 to {}", bounds::IN_FLIGHT);
                return Err(Invalid::new("max_in_flight", problem));
            }
        };
        let plan = |field: &str, set: &Option<Vec<Limit>>, start: &Option<Vec<Limit>>| {
            let limits = set.clone().or(start.clone()).unwrap_or_default();
            let plan = Plan::new(field, limits, self.burst.unwrap_or(1))?;
            let (capped, strict) = (set.is_some(), self.pacing == Pacing::Strict);
            Ok::<_, Invalid>(Plan { capped, strict, in_flight, ..plan })
        };
        let with_token = plan("limits", &self.limits, &built_in.limits)?;
        let anonymous = match (&self.anonymous_limits, &built_in.anonymous_limits) {
            (None, None) => with_token.clone(),
            (set, start) => plan("anonymous_limits", set, start)?,
        };
        Ok((with_token, anonymous))
    }

    /// What config says comes first, then what is built in, and then the defaults.
    pub(super) fn answers(&self, built_in: &Self, defaults: &Self) -> Result<Answers, Invalid> {
        if self.throttle_statuses.iter().any(|status| !(400..600).contains(status)) {
            return Err(Invalid::new("throttle_statuses", "takes statuses from 400 to 599"));
        }
        let mut rules = Rule::all("answers", self.answers.clone())?;
        if !self.throttle_statuses.is_empty() {
            let status = Statuses(self.throttle_statuses.iter().map(|one| *one..=*one).collect());
            let rule = RuleConfig { status, means: "throttled".into(), ..RuleConfig::default() };
            rules.push(Rule::new("throttle_statuses".into(), rule)?);
        }
        rules.extend(Rule::all("built-in answers", built_in.answers.clone())?);
        rules.extend(Rule::all(Rule::DEFAULTS, defaults.answers.clone())?);
        let send = self.send.as_ref().or(built_in.send.as_ref());
        let pointers = send.map(|send| (send.error_code.clone(), send.message_id.clone()));
        let (error_code, message_id) = pointers.unwrap_or_default();
        Answers::new(rules, error_code, message_id)
    }
}
