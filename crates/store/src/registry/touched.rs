//! What the latest changes of the registry bear on, so that following one costs no more with many
//! accounts than with few.

use std::collections::BTreeSet;

use super::{Contents, Record};

#[derive(Debug, Default, PartialEq)]
pub struct Touched {
    /// The accounts whose records or tokens have changed.
    pub accounts: BTreeSet<String>,
    pub keys: bool,
    /// Any account's orders may have changed: the copy has been read afresh, or an order given or moved.
    pub everything: bool,
}

impl Touched {
    /// Notes that the whole copy is about to be replaced.
    pub(super) fn note_reload(&mut self, old: &Contents, new: &Contents) {
        let stored = |contents: &Contents, name: &str| contents.account(name)?.stored().map(drop);
        let names = old.account_names().chain(new.account_names());
        let names = names.filter(|name| stored(old, name).or(stored(new, name)).is_some());
        self.accounts.extend(names.cloned());
        (self.everything, self.keys) = (true, true);
    }

    /// Notes a record that is about to be put into `contents`.
    pub(super) fn note(&mut self, record: &Record, contents: &Contents) {
        match record {
            Record::Account(name, new) => {
                let orders = |account: Option<&super::Account>| {
                    let restrained = account.filter(|it| !it.restraint.is_empty());
                    restrained.map(|it| (it.restraint.clone(), it.budget.clone()))
                };
                self.everything |= orders(contents.account(name)) != orders(new.as_ref());
                self.accounts.insert(name.clone());
            }
            Record::Token(token, owner) => {
                let holders = contents.by_token.of(token).chain(contents.owners.get(token));
                self.accounts.extend(holders.chain(owner).cloned());
            }
            Record::Budget(..) => self.everything = true,
            Record::Key(..) => self.keys = true,
        }
    }
}

#[cfg(test)]
mod tests {
    use ritmo_core::Fingerprint;
    use ritmo_proto::{AccountSettings, SealedToken};

    use super::{
        super::{Draft, Order, Origin, Registration},
        *,
    };

    fn put(draft: &mut Draft, name: &str, token: &str) {
        let settings = AccountSettings { provider: "zapster".into(), ..AccountSettings::default() };
        let fingerprint = Fingerprint::of(token).to_string();
        let token = SealedToken { fingerprint, ..SealedToken::default() };
        draft.register(&Registration::of_stored(name, settings, token).unwrap().0);
    }

    fn change(contents: &mut Contents, edit: impl FnOnce(&mut Draft)) -> Touched {
        let (records, mut touched) = (contents.draft(edit), Touched::default());
        records.iter().for_each(|record| touched.note(record, contents));
        records.into_iter().for_each(|record| _ = contents.put(record));
        touched
    }

    #[test]
    fn an_account_that_comes_changes_and_goes_touches_no_other_and_leaves_nothing() {
        let contents = &mut Contents::default();
        change(contents, |draft| put(draft, "shop", "shop"));
        let before = contents.clone();
        let only = || Touched { accounts: ["clinic".into()].into(), ..Touched::default() };
        assert_eq!(change(contents, |draft| put(draft, "clinic", "first")), only());
        assert_eq!(change(contents, |draft| put(draft, "clinic", "second")), only());
        let remove =
            |draft: &mut Draft| _ = draft.remove_account("clinic", "zapster", Origin::Purging);
        assert_eq!(change(contents, remove), only());
        assert_eq!(change(contents, |draft| draft.forget_account("clinic")), only());
        assert_eq!(*contents, before);

        let shop = contents.account("shop").unwrap().clone();
        assert!(change(contents, |it| it.order_account("shop", &shop, &Order::Pause)).everything);
    }
}
