//! Which budget a token is counted in, and which orders bind it.

use proptest::{prelude::*, test_runner::RngSeed};

use super::*;
use crate::registry::{Account, Contents, Draft};

#[derive(Default)]
struct Fleet(Contents);

impl Fleet {
    /// Returns how many records changed.
    fn edit(&mut self, edit: impl FnOnce(&mut Draft)) -> usize {
        let before = self.0.clone();
        let records = self.0.draft(edit);
        assert_eq!(self.0, before, "a draft changes nothing by itself");
        records.into_iter().map(|record| self.0.put(record)).count()
    }

    fn register(&mut self, account: &str, token: &str, budget: &str) -> usize {
        self.edit(|draft| draft.register(&registration(&serving(account, token, budget))))
    }

    fn order(&mut self, account: &str, order: Order) {
        let unserved = Account::without_token("zapster", account);
        self.edit(|draft| draft.order_account(account, &unserved, &order));
    }

    fn order_budget(&mut self, id: BudgetId, order: Order) {
        self.edit(|draft| draft.order_budget(&id, &order));
    }

    fn budget(&self, account: &str) -> BudgetId {
        self.0.account(account).unwrap().budget.clone()
    }

    /// Whether the account's budget is paused, and its cap.
    fn orders(&self, account: &str) -> (bool, String) {
        let orders = self.0.orders(&self.budget(account));
        (orders.paused, Vec::from_iter(orders.cap.iter().map(ToString::to_string)).join(" "))
    }
}

#[test]
fn every_token_of_an_account_follows_it_from_budget_to_budget() {
    let mut fleet = Fleet::default();
    for (latest, name, budget) in [
        ("one", "", token("one")),
        ("two", "", token("one")),
        ("two", "company", named("company")),
        ("three", "group", named("group")),
        ("three", "", token("three")),
    ] {
        fleet.register("shop", latest, name);
        assert_eq!(fleet.budget("shop"), budget);
        assert_eq!(
            [token("one"), token(latest)].map(|id| fleet.0.resolve(id)),
            [budget.clone(), budget]
        );
    }
}

#[test]
fn an_account_that_replaces_a_shared_token_leaves_with_its_orders_alone() {
    let mut fleet = Fleet::default();
    fleet.register("a", "shared", "");
    fleet.register("b", "shared", "");
    fleet.order("a", Order::Pause);
    assert!(fleet.orders("b").0);

    fleet.register("a", "own", "");
    assert_eq!(
        (fleet.budget("a"), fleet.0.resolve(token("shared"))),
        (token("own"), token("shared"))
    );
    assert_eq!((fleet.orders("a").0, fleet.orders("b").0), (true, false));
    let still_on_the_old_token = registration(&serving("a", "shared", ""));
    assert_eq!(fleet.0.budget_for(&still_on_the_old_token), Some(token("own")));
    fleet.order("a", Order::Resume);
    assert_eq!(fleet.0.budget_for(&still_on_the_old_token), Some(token("shared")));
}

#[test]
fn orders_are_not_lost_in_a_move_and_do_not_come_back_with_the_next() {
    let through_the_account: fn(&mut Fleet, Order) = |fleet, order| fleet.order("shop", order);
    let through_the_token: fn(&mut Fleet, Order) = |it, order| it.order_budget(token("t"), order);
    for give in [through_the_account, through_the_token] {
        for before_any_worker in [true, false] {
            let mut fleet = Fleet::default();
            if !before_any_worker {
                fleet.register("shop", "t", "");
            }
            give(&mut fleet, Order::Pause);
            give(&mut fleet, cap(&["2/1s"]));
            fleet.register("shop", "t", "company");
            assert_eq!(fleet.orders("shop"), (true, "2/1s".into()));

            fleet.order("shop", Order::Resume);
            fleet.order("shop", cap(&[]));
            fleet.register("shop", "t", "");
            assert_eq!(fleet.orders("shop"), (false, String::new()));
        }
    }
}

#[test]
fn a_named_budget_keeps_its_own_orders_when_an_account_leaves_with_them() {
    let mut fleet = Fleet::default();
    fleet.register("shop", "t", "company");
    fleet.order_budget(named("company"), Order::Pause);
    fleet.register("shop", "t", "");
    assert!(fleet.orders("shop").0);
    fleet.order("shop", Order::Resume);
    assert_eq!((fleet.orders("shop").0, fleet.0.orders(&named("company")).paused), (false, true));
}

#[test]
fn accounts_that_join_bring_the_stricter_cap_and_one_order_replaces_all() {
    let mut fleet = Fleet::default();
    fleet.order("a", cap(&["2/1s", "90/1m"]));
    fleet.order("b", cap(&["5/1s", "50/1m", "500/1h"]));
    fleet.order("b", Order::Pause);
    fleet.register("a", "one", "company");
    fleet.register("b", "two", "company");
    assert_eq!(fleet.orders("a"), (true, "2/1s 50/1m 500/1h".into()));
    fleet.order("a", cap(&["9/1s"]));
    fleet.order("a", Order::Resume);
    assert_eq!(fleet.orders("b"), (false, "9/1s".into()));
}

#[test]
fn a_name_takes_no_token_from_its_account_or_its_orders() {
    let mut fleet = Fleet::default();
    fleet.register("shop", "old", "");
    fleet.register("shop", "new", "");
    fleet.order_budget(token("paused"), Order::Pause);
    fleet.order_budget(token("capped"), cap(&["1/1s"]));
    let under_a_name = |fleet: &Fleet, it| fleet.0.resolve_named(named("team"), token(it));
    assert_eq!(
        ["old", "new", "paused", "capped", "free"].map(|it| under_a_name(&fleet, it)),
        [token("old"), token("old"), token("paused"), token("capped"), named("team")]
    );
    fleet.order_budget(named("team"), Order::Pause);
    assert_eq!(under_a_name(&fleet, "capped"), named("team"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_history_keeps_one_budget_for_a_token_and_only_a_resume_ends_a_pause(
        steps in prop::collection::vec((0..6, 0..3_usize, 0..4_usize, 0..3_usize), 1..40),
    ) {
        let (accounts, tokens, names) = (["a", "b", "c"], ["1", "2", "3", "4"], ["", "x", "y"]);
        let (mut fleet, mut config) = (Fleet::default(), [None; 3]);
        let mut paused = [false; 3];
        for (step, who, which, name) in steps {
            let budget_of = |fleet: &Fleet, who: usize| fleet.0.account(accounts[who]).map(|it| it.budget.clone());
            match step {
                0 => {
                    fleet.order(accounts[who], Order::Pause);
                    paused[who] = true;
                }
                1 => {
                    fleet.order(accounts[who], Order::Resume);
                    (0..3).for_each(|other| paused[other] &= budget_of(&fleet, other) != budget_of(&fleet, who));
                }
                _ => {
                    fleet.register(accounts[who], tokens[which], names[name]);
                    config[who] = Some((tokens[which], names[name]));
                }
            }
            for (who, config) in config.iter().enumerate() {
                let Some(budget) = budget_of(&fleet, who) else { continue };
                let ordered = (0..3).any(|other| paused[other] && budget_of(&fleet, other).as_ref() == Some(&budget));
                prop_assert_eq!(fleet.0.orders(&budget).paused, ordered);
                if let Some((latest, _)) = config {
                    prop_assert_eq!(fleet.0.resolve(token(latest)), budget);
                }
            }
        }
        // Workers register again with every stream, which must not move budgets to and fro.
        let mut again = || -> usize {
            let served = accounts.iter().zip(config).filter_map(|(account, it)| Some((account, it?)));
            served.map(|(account, (token, name))| fleet.register(account, token, name)).sum()
        };
        again();
        prop_assert_eq!(again(), 0);
    }
}
