//! The rules on records in memory, and the real Lua on a real Redis with an injected clock.

mod budgets;
mod copies;
mod workers;

use ritmo_core::{BudgetId, Fingerprint};
use ritmo_proto::Serving;

use super::{Order, Registration};

/// A Zapster account with this token, the instance `phone`, and this budget name or none.
fn serving(account: &str, token: &str, budget: &str) -> Serving {
    Serving {
        account: account.into(),
        provider: "zapster".into(),
        instance: "phone".into(),
        token_fingerprint: Fingerprint::of(token).to_string(),
        budget: budget.into(),
        ..Serving::default()
    }
}

fn registration(serving: &Serving) -> Registration {
    serving.try_into().unwrap()
}

fn token(token: &str) -> BudgetId {
    BudgetId::of_token("zapster", &Fingerprint::of(token).to_string()).unwrap()
}

fn named(name: &str) -> BudgetId {
    BudgetId::named("zapster", name).unwrap()
}

fn cap(limits: &[&str]) -> Order {
    Order::Cap(limits.iter().map(|limit| limit.parse().unwrap()).collect())
}
