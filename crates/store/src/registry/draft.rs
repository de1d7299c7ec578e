//! Decides how the records change when a worker brings an account or an operator gives an order.
//!
//! An order stays on the record that it was given to, so an account's orders go wherever the account
//! goes, in the same write, and leave nothing behind that could come back.

use std::{collections::BTreeMap, ops::Deref};

use ritmo_core::BudgetId;

use super::{Account, Contents, Order, Registration, StoredKey, records::Record};

/// Changes that are tried on the contents, and undone until Redis has taken them.
pub struct Draft<'a> {
    contents: &'a mut Contents,
    /// By field, each changed record as it was before.
    before: BTreeMap<String, Record>,
}

impl Deref for Draft<'_> {
    type Target = Contents;

    fn deref(&self) -> &Contents {
        self.contents
    }
}

impl Contents {
    /// The records that `edit` changes. The contents stay as they are.
    pub(super) fn draft(&mut self, edit: impl FnOnce(&mut Draft)) -> Vec<Record> {
        let mut draft = Draft { contents: self, before: BTreeMap::new() };
        edit(&mut draft);
        let Draft { contents, before } = draft;
        let undo = |old: Record| Some(contents.put(old.clone())).filter(|new| *new != old);
        before.into_values().filter_map(undo).collect()
    }
}

impl Draft<'_> {
    pub(crate) fn put(&mut self, record: Record) {
        let old = self.contents.put(record);
        self.before.entry(old.field().0).or_insert(old);
    }

    /// `None` removes the key.
    pub fn put_key(&mut self, name: &str, key: Option<StoredKey>) {
        self.put(Record::Key(name.into(), key));
    }

    fn change_account(&mut self, name: &str, change: impl FnOnce(&mut Account)) {
        if let Some(mut account) = self.account(name).cloned() {
            change(&mut account);
            self.put(Record::Account(name.into(), Some(account)));
        }
    }

    /// `unserved` is stored if no worker has brought the account yet.
    pub fn order_account(&mut self, name: &str, unserved: &Account, order: &Order) {
        let account = self.account(name).unwrap_or(unserved).clone();
        self.lift(&account.budget, order);
        self.put(Record::Account(name.into(), Some(account)));
        self.change_account(name, |account| account.restraint.obey(order));
    }

    pub fn order_budget(&mut self, id: &BudgetId, order: &Order) {
        let budget = self.resolve(id.clone());
        self.lift(&budget, order);
        self.restrain_budget(&budget, order);
    }

    fn restrain_budget(&mut self, budget: &BudgetId, order: &Order) {
        let mut restraint = self.budgets.get(budget).cloned().unwrap_or_default();
        restraint.obey(order);
        self.put(Record::Budget(budget.clone(), Some(restraint).filter(|it| !it.is_empty())));
    }

    /// A resume or a new cap is for the whole budget, whichever of its records held the old order.
    fn lift(&mut self, budget: &BudgetId, order: &Order) {
        let lifting = match order {
            Order::Pause => return,
            Order::Resume => Order::Resume,
            Order::Cap(_) => Order::Cap(Vec::new()),
        };
        self.restrain_budget(budget, &lifting);
        for name in Vec::from_iter(self.restrained.of(budget).cloned()) {
            self.change_account(&name, |account| account.restraint.obey(&lifting));
        }
    }

    /// Makes the account's record say what the worker says.
    pub fn register(&mut self, new: &Registration) {
        let name = &new.account;
        let old = self.account(name).cloned();
        let mut account =
            old.clone().unwrap_or_else(|| Account::without_token(&new.provider, name));
        if !new.instance.is_empty()
            || new.origin.stored().is_some()
            || new.disagreement(&account).is_some()
        {
            account.instance.clone_from(&new.instance);
        }
        (account.named, account.mean_bulk_gap) = (new.named.clone(), new.mean_bulk_gap);
        account.origin = new.origin.clone();
        let Ok(token) = &new.token else {
            // Without a token, a worker can only make the account known.
            account.budget = new.named.clone().unwrap_or(account.budget);
            let old = old.filter(|old| !old.is_removed());
            return self.put(Record::Account(name.clone(), old.or(Some(account))));
        };

        let budget = self.choose_budget(new, token, old.as_ref());
        let counted_in = self.resolve(token.clone());
        let retired = account.token.replace(token.clone()).filter(|retired| retired != token);
        self.put(Record::Account(name.clone(), Some(account)));
        self.move_to(name, &budget);
        if counted_in != budget {
            // One token is one budget, so the others that hold it come along.
            for other in Vec::from_iter(self.by_token.of(token).cloned()) {
                self.move_to(&other, &budget);
            }
            self.take_orders_along(name, &counted_in);
        }
        if self.owner(token).is_none_or(|owner| owner.token.as_ref() != Some(token)) {
            self.put(Record::Token(token.clone(), Some(name.clone())));
        }
        if let Some(retired) = retired
            && let Some(holder) = { self.by_token.of(&retired).next().cloned() }
        {
            self.put(Record::Token(retired, Some(holder)));
        }
    }

    fn choose_budget(
        &self,
        new: &Registration,
        token: &BudgetId,
        old: Option<&Account>,
    ) -> BudgetId {
        let others = |name: &&String| **name != new.account;
        let known = self.owner(token).map(|owner| &owner.budget);
        let named_by_another = known.filter(|known| known.is_named()).filter(|known| {
            let holders = self.owners.get(token).into_iter().chain(self.by_token.of(token));
            let mut holders = holders.filter(others).filter_map(|name| self.account(name));
            holders.any(|holder| holder.named.as_ref() == Some(known))
        });
        let kept_through_rotation = old.filter(|old| old.token.is_some()).map(|old| &old.budget);
        let kept_through_rotation = kept_through_rotation.filter(|budget| {
            let alone = !self.by_budget.of(budget).any(|name| others(&name));
            alone && !budget.is_named() && budget.provider() == new.provider
        });
        let budget = match &new.named {
            // Of two names for one token, the one that changed last holds.
            Some(name) if old.is_none_or(|old| old.named != new.named) => name,
            Some(name) => named_by_another.unwrap_or(name),
            None => match known {
                Some(known) if known.is_named() => named_by_another.unwrap_or(token),
                Some(known) => known,
                None => kept_through_rotation.unwrap_or(token),
            },
        };
        budget.clone()
    }

    fn move_to(&mut self, name: &str, budget: &BudgetId) {
        let Some(from) = self.account(name).map(|account| account.budget.clone()) else { return };
        if from != *budget {
            self.change_account(name, |account| account.budget = budget.clone());
            self.take_orders_along(name, &from);
        }
    }

    /// Puts on an account what was ordered for a budget that it or its token has left. That budget
    /// keeps the orders only if others can still spend it.
    fn take_orders_along(&mut self, name: &str, left: &BudgetId) {
        let Some(restraint) = self.budgets.get(left).cloned() else { return };
        self.change_account(name, |account| account.restraint.tighten(&restraint));
        if !left.is_named() && self.by_budget.of(left).next().is_none() {
            self.put(Record::Budget(left.clone(), None));
        }
    }
}
