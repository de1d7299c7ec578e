//! The ids of budgets and permits print as text that reads back the same.
#![no_main]

use ritmo_core::{BudgetId, PermitId, ScopeId, Stamp};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(permit) = text.parse::<PermitId>() {
        assert_eq!(permit.to_string().parse(), Ok(permit));
    }
    let budgets = [BudgetId::named("zapster", text), BudgetId::of_token("zapster", text)];
    for budget in budgets.into_iter().flatten() {
        assert!(budget.provider() == "zapster" && !budget.is_anonymous());
        let stamp = Stamp { number: 7, cost: 1, ..Stamp::default() };
        let scopes = vec![(ScopeId::new("chat".into(), text), stamp)];
        let permit = PermitId { budget, stamp, scopes };
        assert_eq!(permit.to_string().parse(), Ok(permit));
    }
});
