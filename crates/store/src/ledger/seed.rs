//! Starts a ledger from what an earlier format held, so that an upgrade gives no free refill.

use std::sync::LazyLock;

use ritmo_core::{BudgetId, Limit};
use ritmo_law::{Law, LimitInForce, Terms};
use ritmo_proto::LimitSource;

use super::wire;
use crate::{
    Store, StoreError, keys,
    script::{Script, WhenFull},
};

static SEED: LazyLock<Script> =
    LazyLock::new(|| Script::new("seed", "ledger.seed", WhenFull::Runs));

/// Times are Unix milliseconds on Redis's clock.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct LedgerSeed {
    /// The limits in force, shortest window first.
    pub limits: Vec<HeldSlots>,
    /// The limits that the provider's headers gave, and about when.
    pub learned: Vec<Limit>,
    pub learned_at: f64,
    pub throttled_until: f64,
}

#[derive(Debug, Clone, PartialEq)]
pub struct HeldSlots {
    pub limit: Limit,
    /// When each is free, and its cost.
    pub slots: Vec<(f64, u32)>,
}

impl Store {
    /// Does nothing if the budget has a ledger. Its next step brings the terms in force.
    pub async fn seed_ledger(&self, id: &BudgetId, seed: &LedgerSeed) -> Result<(), StoreError> {
        let mut terms = Terms { limits: Default::default(), gap: 0.0, room: None, keep_until: 0.0 };
        let limits = &seed.limits[..seed.limits.len().min(terms.limits.capacity())];
        let Some(shortest) = limits.first() else { return Ok(()) };
        terms.gap = 1000.0 / shortest.limit.rate();
        let in_force =
            |it: &HeldSlots| LimitInForce::whole((&it.limit).into(), LimitSource::BuiltIn);
        terms.limits.extend(limits.iter().map(in_force));
        let (mut packed, mut law, mut key) = (Vec::new(), Vec::new(), String::new());
        wire::put_terms(&terms, 1, Default::default(), &mut packed);
        Law::knowing(&seed.learned, seed.learned_at).encode(&mut law);
        keys::push_ledger(&mut key, id);
        let fill = |command: &mut redis::Cmd| {
            command.arg(&packed[..]).arg(&law[..]).arg(seed.throttled_until);
            for (limit, index) in limits.iter().zip(1..) {
                limit
                    .slots
                    .iter()
                    .for_each(|(free_at, cost)| _ = command.arg(index).arg(free_at).arg(cost));
            }
        };
        let keys = &[&key];
        self.0.on_primary(&key, |primary| async move { primary.run(&SEED, keys, fill).await }).await
    }
}
