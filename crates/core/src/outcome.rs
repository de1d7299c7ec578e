//! What a provider's answer means, by the rules of `docs/providers.md`.
//!
//! The worker, the proxy and Report all read answers here. A provider's free text is searched and
//! never kept, since it can repeat a number or a message.

use std::time::Duration;

use http::HeaderMap;
use ritmo_proto::{Outcome, Ruling};

use crate::{Invalid, provider::Scope};

mod body;
mod condition;
mod fields;
mod literals;
mod probe;
mod rule;
#[cfg(test)]
mod tests;

pub use condition::{AnswerField, ConditionConfig};
use fields::AnswerFields;
pub(crate) use fields::plain;
pub use literals::{Literals, Statuses};
pub use probe::of_probe;
pub use rule::{Rule, RuleConfig, WaitUnit};

/// A provider's answer. The body may be anything, or only its start.
#[derive(Debug, Clone, Copy)]
pub struct HttpAnswer<'a> {
    pub status: u16,
    pub headers: &'a HeaderMap,
    pub body: &'a [u8],
}

/// What the end of an attempt means.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Meaning {
    pub outcome: Outcome,
    /// The provider's error code, or Ritmo's own word. Safe to log.
    pub code: String,
    /// The provider's id for the message, which can hold a number.
    pub message_id: String,
    /// The wait that the rule gives. `Retry-After` is not in it.
    pub wait: Option<Duration>,
    /// The scope that the rule names, or nothing.
    pub scope: String,
    /// Whether a default rule decided by the words of the provider's free text.
    pub is_guess: bool,
    /// Which rule decided, for [`Answers::rule`].
    pub rule: Option<usize>,
}

impl Meaning {
    pub fn new(outcome: Outcome, code: impl Into<String>) -> Self {
        let (message_id, scope) = Default::default();
        Self {
            outcome,
            code: code.into(),
            message_id,
            wait: None,
            scope,
            is_guess: false,
            rule: None,
        }
    }

    /// What the budget needs to know of it.
    pub fn ruling(&self) -> Ruling {
        let wait_seconds = self.wait.map(|wait| wait.as_secs_f64());
        Ruling {
            throttled: self.outcome == Outcome::Throttled,
            wait_seconds,
            scope: self.scope.clone(),
        }
    }
}

/// How one provider's answers are read.
#[derive(Debug, Clone)]
pub struct Answers {
    /// The first that fits decides.
    rules: Vec<Rule>,
    error_code: Option<String>,
    message_id: Option<String>,
}

impl Answers {
    /// More rules than any provider needs. Each answer may be tried against all of them.
    const MOST_RULES: usize = 256;

    pub(crate) fn new(
        rules: Vec<Rule>,
        error_code: Option<String>,
        message_id: Option<String>,
    ) -> Result<Self, Invalid> {
        if rules.len() > Self::MOST_RULES {
            let problem = format!("takes at most {} rules, built in or not", Self::MOST_RULES);
            return Err(Invalid::new("answers", problem));
        }
        Ok(Self { rules, error_code, message_id })
    }

    pub(crate) fn check_scopes(&self, scopes: &[Scope]) -> Result<(), Invalid> {
        let is_unknown = |name: &String| scopes.iter().all(|scope| *scope.name != **name);
        match self.rules.iter().find(|rule| rule.scope.as_ref().is_some_and(is_unknown)) {
            Some(rule) => {
                Err(Invalid::new("scope", "is none of the provider's scopes").within(&rule.name))
            }
            None => Ok(()),
        }
    }

    pub fn read(&self, answer: HttpAnswer) -> Meaning {
        let fields = AnswerFields::new(answer, self.error_code.as_deref());
        let found = self.rules.iter().enumerate().find(|(_, rule)| rule.fits(&fields));
        let rule = found.map(|(_, rule)| rule);
        let outcome = match rule {
            Some(rule) => rule.outcome,
            None if (400..500).contains(&answer.status) => Outcome::Refused,
            None => Outcome::Unknown,
        };
        let mut meaning = Meaning { rule: found.map(|(at, _)| at), ..Meaning::new(outcome, "") };
        meaning.is_guess = rule.is_some_and(Rule::is_guess);
        meaning.scope = rule.and_then(|rule| rule.scope.clone()).unwrap_or_default();
        if outcome == Outcome::Sent {
            meaning.message_id = fields.message_id(self.message_id.as_deref());
        } else {
            let code = rule.and_then(|rule| rule.code(&fields));
            let code = code.or_else(|| fields.code().map(Into::into));
            meaning.code = code.unwrap_or_else(|| format!("http_{}", answer.status));
            meaning.wait = rule.and_then(|rule| rule.wait(&fields));
        }
        meaning
    }

    /// The rule that gave a meaning, unless none fitted.
    pub fn rule(&self, meaning: &Meaning) -> Option<&Rule> {
        self.rules.get(meaning.rule?)
    }

    /// The rules that an answer with this status may come to, up to one that takes them all.
    fn for_status(&self, status: u16) -> impl Iterator<Item = &Rule> {
        let mut is_decided = false;
        let rules = self.rules.iter().filter(move |rule| rule.takes(status));
        rules.take_while(move |rule| !std::mem::replace(&mut is_decided, rule.is_of_status_alone()))
    }

    /// Whether the body can change the outcome of an answer with this status, or its wait.
    pub fn needs_body(&self, status: u16) -> bool {
        self.for_status(status).any(Rule::reads_body)
    }

    /// Whether only the body can tell if a message with an answer of this status was delivered.
    pub fn is_in_doubt_without_body(&self, status: u16) -> bool {
        let may_deliver = |rule: &Rule| matches!(rule.outcome, Outcome::Sent | Outcome::Unknown);
        self.needs_body(status) && self.for_status(status).any(may_deliver)
    }

    /// Whether any answer with this status is `throttled`, or is about a scope.
    pub fn may_steer(&self, status: u16) -> bool {
        self.for_status(status).any(|it| it.outcome == Outcome::Throttled || it.scope.is_some())
    }

    /// Whether an answer can be `throttled` in spite of a 2xx status.
    pub fn success_may_throttle(&self) -> bool {
        (200..300)
            .flat_map(|status| self.for_status(status))
            .any(|it| it.outcome == Outcome::Throttled)
    }

    /// Whether a rule other than the defaults reads bodies.
    pub fn has_own_body_rules(&self) -> bool {
        self.rules.iter().any(|rule| !rule.is_default() && rule.reads_body())
    }
}
