//! `ritmo status --budgets`.

use ritmo_proto::BudgetTraffic;

use crate::client_commands::words::{self, Table};

pub fn table(budgets: &[BudgetTraffic]) -> String {
    if budgets.is_empty() {
        return "No budget has been in use in the last minute.".into();
    }
    let head = [
        "BUDGET",
        "RATE",
        "LIMIT",
        "WAITING",
        "PERMITS",
        "THROTTLED",
        "REFUSED",
        "CAUSE",
        "ACCOUNTS",
    ];
    let rows = [head.map(String::from)].into_iter().chain(budgets.iter().map(row));
    Table::default().lines(rows)
        + "\nPermits, throttled answers and refusals are of the last minute."
}

fn row(traffic: &BudgetTraffic) -> [String; 9] {
    let budget = traffic.budget.clone().unwrap_or_default();
    let cause = match budget.throttled_seconds {
        _ if budget.paused => "paused".into(),
        left if left > 0.0 => format!("throttled for {}", words::duration(left)),
        _ if traffic.waiters > 0 => "budget".into(),
        _ => "-".into(),
    };
    [
        budget.id.clone(),
        format!("{:.1}/s", traffic.permits_per_second),
        words::limits(&budget),
        traffic.waiters.to_string(),
        traffic.permits.to_string(),
        traffic.throttled.to_string(),
        traffic.refused.to_string(),
        cause,
        if traffic.accounts.is_empty() { "-".into() } else { traffic.accounts.join(", ") },
    ]
}
