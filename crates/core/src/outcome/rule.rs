//! A `[[providers.NAME.answers]]` table: which answers it fits, and what they mean.

use std::time::Duration;

use ritmo_proto::Outcome;
use serde::Deserialize;

use super::{
    AnswerField, ConditionConfig, Literals, Statuses,
    condition::Condition,
    fields::{AnswerFields, is_safe},
};
use crate::Invalid;

/// What a rule can mean. The other outcomes are those of a request that was never written.
const MEANINGS: [Outcome; 8] = [
    Outcome::Sent,
    Outcome::Throttled,
    Outcome::BadToken,
    Outcome::BadAccount,
    Outcome::BadRecipient,
    Outcome::Rejected,
    Outcome::Refused,
    Outcome::Unknown,
];

/// It repeats the keys of [`ConditionConfig`], since serde cannot both flatten and refuse unknown keys.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RuleConfig {
    pub status: Statuses,
    pub pointer: Option<String>,
    pub header: Option<String>,
    pub field: Option<AnswerField>,
    pub equals: Option<Literals>,
    pub contains: Option<Literals>,
    pub starts_with: Option<Literals>,
    pub also: Vec<ConditionConfig>,
    pub unless: Vec<ConditionConfig>,
    pub means: String,
    /// Stands in for the provider's own code.
    pub code: Option<String>,
    /// A JSON pointer, or a duration.
    pub wait: Option<String>,
    pub wait_unit: WaitUnit,
    /// The scope that the answer's wait and rate-limit headers are about, in place of the budget.
    pub scope: Option<String>,
}

/// What a bare number at `wait` counts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WaitUnit {
    #[default]
    S,
    Ms,
}

#[derive(Debug, Clone)]
enum RuleWait {
    Fixed(Duration),
    At(String, WaitUnit),
}

/// A checked [`RuleConfig`].
#[derive(Debug, Clone)]
pub struct Rule {
    /// Where it is written, such as `answers[2]`.
    pub name: String,
    pub outcome: Outcome,
    pub(super) scope: Option<String>,
    condition: Condition,
    also: Vec<Condition>,
    unless: Vec<Condition>,
    code: Option<String>,
    wait: Option<RuleWait>,
}

impl Rule {
    /// How the names of the default rules start.
    pub(crate) const DEFAULTS: &str = "default answers";

    /// Checks a list of rules, which are named after it.
    pub(crate) fn all(list: &str, configs: Vec<RuleConfig>) -> Result<Vec<Self>, Invalid> {
        let named = |(at, config)| Self::new(format!("{list}[{at}]"), config);
        configs.into_iter().enumerate().map(named).collect()
    }

    pub(crate) fn new(name: String, config: RuleConfig) -> Result<Self, Invalid> {
        let within = |fault: Invalid| fault.within(&name);
        let RuleConfig { status, pointer, header, field, equals, contains, starts_with, .. } =
            config;
        let own = ConditionConfig { status, pointer, header, field, equals, contains, starts_with };
        let condition = Condition::new(own).map_err(within)?;
        let conditions = |key, configs: Vec<ConditionConfig>| {
            let one = |(at, config)| {
                Condition::new(config).map_err(|it| it.within(&format!("{name}.{key}[{at}]")))
            };
            configs.into_iter().enumerate().map(one).collect::<Result<Vec<_>, _>>()
        };
        let (also, unless) =
            (conditions("also", config.also)?, conditions("unless", config.unless)?);
        let outcome = outcome(&config.means).map_err(within)?;
        if config.code.as_ref().is_some_and(|code| !is_safe(code)) {
            return Err(within(Invalid::new("code", "must be one word, with at most six digits")));
        }
        let wait = config.wait.map(|text| wait(text, config.wait_unit, outcome));
        let wait = wait.transpose().map_err(within)?;
        Ok(Self {
            name,
            outcome,
            scope: config.scope,
            condition,
            also,
            unless,
            code: config.code,
            wait,
        })
    }

    pub fn is_default(&self) -> bool {
        self.name.starts_with(Self::DEFAULTS)
    }

    pub(super) fn is_guess(&self) -> bool {
        self.is_default() && self.condition.is_of_free_text()
    }

    pub(super) fn takes(&self, status: u16) -> bool {
        self.condition.takes(status)
    }

    pub(super) fn is_of_status_alone(&self) -> bool {
        self.condition.is_of_status_alone() && self.also.is_empty() && self.unless.is_empty()
    }

    pub(super) fn reads_body(&self) -> bool {
        matches!(self.wait, Some(RuleWait::At(..)))
            || self.condition.reads_body()
            || self.also.iter().chain(&self.unless).any(Condition::reads_body)
    }

    pub(super) fn fits(&self, fields: &AnswerFields) -> bool {
        self.condition.holds(fields)
            && self.also.iter().all(|it| it.holds(fields))
            && !self.unless.iter().any(|it| it.holds(fields))
    }

    /// Its own code, or the value that it looked for in an answer that has no other.
    pub(super) fn code(&self, fields: &AnswerFields) -> Option<String> {
        let equalled = self.condition.equalled(fields).filter(|value| is_safe(value));
        self.code.as_deref().or(equalled.filter(|_| fields.code().is_none())).map(Into::into)
    }

    pub(super) fn wait(&self, fields: &AnswerFields) -> Option<Duration> {
        let (text, unit) = match self.wait.as_ref()? {
            RuleWait::Fixed(wait) => return Some(*wait),
            RuleWait::At(pointer, unit) => (fields.at(pointer)?, unit),
        };
        match (text.trim().parse::<f64>(), unit) {
            (Ok(seconds), WaitUnit::S) => Duration::try_from_secs_f64(seconds).ok(),
            (Ok(millis), WaitUnit::Ms) => Duration::try_from_secs_f64(millis / 1e3).ok(),
            (Err(_), _) => humantime::parse_duration(text.trim()).ok(),
        }
    }
}

fn outcome(word: &str) -> Result<Outcome, Invalid> {
    Outcome::from_word(word.trim()).filter(|outcome| MEANINGS.contains(outcome)).ok_or_else(|| {
        Invalid::new("means", format!("must be one of {}", MEANINGS.map(Outcome::word).join(", ")))
    })
}

fn wait(text: String, unit: WaitUnit, outcome: Outcome) -> Result<RuleWait, Invalid> {
    if outcome != Outcome::Throttled {
        return Err(Invalid::new("wait", r#"goes only with means = "throttled""#));
    }
    if text.starts_with('/') {
        return Ok(RuleWait::At(text, unit));
    }
    humantime::parse_duration(text.trim()).map(RuleWait::Fixed).map_err(|_| {
        Invalid::new("wait", "must be a JSON pointer, such as /retry_after, or a time, such as 6s")
    })
}
