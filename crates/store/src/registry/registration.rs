//! An account as a worker describes it.

use std::time::Duration;

use ritmo_core::{BudgetId, Invalid, bounds};
use ritmo_proto::Serving;

use super::{Account, Origin};

const LONGEST_GAP: Duration = Duration::from_secs(86_400);
/// How much of a worker's word on a missing token is shown.
const PROBLEM_CHARS: usize = 300;

#[derive(Debug, Clone, PartialEq)]
pub struct Registration {
    pub account: String,
    pub provider: String,
    /// Empty if the worker has no token.
    pub token_fingerprint: String,
    pub origin: Origin,
    /// The budget that its token would have by itself, or why the worker has no token.
    pub(super) token: Result<BudgetId, String>,
    pub instance: String,
    pub(super) named: Option<BudgetId>,
    pub(super) mean_bulk_gap: Duration,
}

impl TryFrom<&Serving> for Registration {
    type Error = Invalid;

    fn try_from(serving: &Serving) -> Result<Self, Invalid> {
        let Serving { account, provider, token_fingerprint, instance, budget, .. } = serving;
        bounds::name("account", account)?;
        bounds::label("instance", instance)?;
        let problem = serving.token_problem.chars().filter(|it| !it.is_control());
        let problem: String = problem.take(PROBLEM_CHARS).collect();
        let token = if token_fingerprint.is_empty() && !problem.is_empty() {
            Err(problem)
        } else {
            Ok(BudgetId::of_token(provider, token_fingerprint)?)
        };
        let gap = |field, seconds| bounds::seconds(field, seconds, LONGEST_GAP);
        let least = gap("bulk_gap_min_seconds", serving.bulk_gap_min_seconds)?;
        let most = gap("bulk_gap_max_seconds", serving.bulk_gap_max_seconds)?.max(least);
        Ok(Self {
            account: account.clone(),
            provider: provider.clone(),
            token_fingerprint: token_fingerprint.clone(),
            origin: Origin::Workers,
            token,
            instance: instance.clone(),
            named: (!budget.is_empty()).then(|| BudgetId::named(provider, budget)).transpose()?,
            mean_bulk_gap: (least + most) / 2,
        })
    }
}

impl Registration {
    /// For a provider that counts each instance of a token by itself.
    pub fn counted_by_instance(self) -> Self {
        Self { token: self.token.map(|token| token.of_instance(&self.instance)), ..self }
    }

    /// The key in which it differs from the stored account. Tokens may differ, as they do during a
    /// rotation, and an instance that is not given differs from none.
    pub(super) fn disagreement(&self, account: &Account) -> Option<&'static str> {
        let both_given = !self.instance.is_empty() && !account.instance.is_empty();
        if self.origin.stored().is_some() != account.stored().is_some() {
            Some("token")
        } else if self.provider != account.budget.provider() {
            Some("provider")
        } else if both_given && self.instance != account.instance {
            Some("instance")
        } else if self.named != account.named {
            Some("budget")
        } else {
            None
        }
    }
}
