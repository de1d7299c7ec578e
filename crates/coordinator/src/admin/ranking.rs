//! Puts the accounts that need a person first, without reading each one's whole status.

use std::cmp::Reverse;

use ritmo_proto::AccountTotals;
use ritmo_store::{StoreError, outbox::Glance, registry::Workers};

use super::status::{PATIENCE, RATE_OVER, tokens_or_any};
use crate::access::AllowedAccount;

/// The worst first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    CannotSend,
    NeedsAPerson,
    Busy,
    Idle,
}

#[derive(Debug, Clone, Default)]
pub struct Ranking {
    /// By their standing, then by their backlog, and then by name.
    pub names: Vec<String>,
    pub totals: AccountTotals,
}

pub async fn rank(
    accounts: Vec<AllowedAccount>,
    all_workers: &Result<Workers, StoreError>,
) -> Ranking {
    let Some(coordinator) = accounts.first().map(|it| it.coordinator().clone()) else {
        return Ranking::default();
    };
    let of =
        |it: &AllowedAccount| all_workers.as_ref().map(|all| all.of(it.name())).unwrap_or_default();
    let workers = Vec::from_iter(accounts.iter().map(of));
    let outboxes = accounts.iter().zip(&workers);
    let outboxes =
        Vec::from_iter(outboxes.map(|(it, workers)| (it.outbox(), tokens_or_any(workers))));
    let glances = coordinator.store.glance(&outboxes, RATE_OVER, PATIENCE).await;

    let (mut ranked, mut totals) = (Vec::new(), AccountTotals::default());
    for ((account, workers), glance) in accounts.into_iter().zip(&workers).zip(glances) {
        let Glance {
            is_stopped,
            has_jobs,
            has_failing_webhook,
            open,
            failed,
            unknown,
            has_sent_lately,
        } = glance.unwrap_or_default();
        let needs_a_person = has_failing_webhook || failed + unknown > 0;
        let (directory, name) = (&coordinator.directory, account.name());
        let budget = directory.read().account(name).map(|record| record.budget.clone());
        let is_paused = budget.is_some_and(|budget| directory.orders(&budget).paused);
        let has_redis = glance.is_some() && account.outbox().can_confirm().await.is_ok();
        let has_faulty_worker = workers.refused.len() + workers.without_token.len() > 0;
        let is_unserved = workers.tokens.is_empty() && all_workers.is_ok();
        let is_out_of_use =
            is_unserved && has_redis && !has_faulty_worker && !directory.is_kept(name);
        let standing = match () {
            () if is_out_of_use && !has_jobs => continue,
            () if is_out_of_use && open == 0 && !needs_a_person => Standing::Idle,
            () if is_stopped || is_paused || is_unserved || !has_redis => Standing::CannotSend,
            () if needs_a_person || has_faulty_worker => Standing::NeedsAPerson,
            () if open > 0 || has_sent_lately => Standing::Busy,
            () => Standing::Idle,
        };
        *match standing {
            Standing::CannotSend | Standing::NeedsAPerson => &mut totals.with_a_problem,
            Standing::Busy => &mut totals.busy,
            Standing::Idle => &mut totals.idle,
        } += 1;
        totals.cannot_send += u32::from(standing == Standing::CannotSend);
        totals.open_jobs += open;
        totals.failed_jobs += failed;
        totals.unknown_jobs += unknown;
        ranked.push(((standing, Reverse(open)), account));
    }
    ranked.sort_by_key(|(place, _)| *place);
    Ranking { names: ranked.iter().map(|(_, it)| it.name().to_owned()).collect(), totals }
}
