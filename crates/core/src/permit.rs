//! The ids of permits.
//!
//! An id holds all that is needed to judge its report, so any coordinator can take that, however
//! late. Its checksum tells an id that was granted from one that was garbled or made up. It is no
//! secret: who may report at all is decided by API keys.

use std::{fmt, str::FromStr};

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::{BudgetId, Invalid, ScopeId, bounds};

/// The bytes of a stamp, and those of a stamp with its checksum.
const STAMP: usize = 22;
const CHECKED: usize = STAMP + 4;

/// What the ledger knew when it granted a permit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Stamp {
    /// Permits are numbered in the order of their grants, and each takes as many numbers as it costs.
    pub number: u64,
    pub cost: u32,
    /// When it could first be used, in milliseconds on the ledger's clock.
    pub granted: u64,
    /// The slots of the shortest limit that were then taken, with its own.
    pub held: u32,
}

impl Stamp {
    /// The number of the next permit.
    pub fn end(&self) -> u64 {
        self.number.saturating_add(self.cost.into())
    }

    /// Reads the digits of a stamp that the ledger called `owner` gave.
    fn read(owner: &str, digits: &str) -> Option<Self> {
        let mut bytes = [0; CHECKED];
        hex::decode_to_slice(digits, &mut bytes).ok()?;
        let field = |from: usize, to: usize| {
            bytes[from..to].iter().fold(0, |value, byte| value << 8 | u64::from(*byte))
        };
        let (cost, held) = (field(8, 12) as u32, field(18, 22) as u32);
        let stamp = Self { number: field(0, 8), cost, granted: field(12, 18), held };
        let is_intact = bytes[STAMP..] == checksum(owner, &bytes[..STAMP]);
        // Redis's Lua holds a number as a float.
        let is_possible = stamp.number < 1 << f64::MANTISSA_DIGITS && cost > 0;
        (is_intact && is_possible).then_some(stamp)
    }

    fn write(self, owner: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { number, cost, granted, held } = self;
        let (mut bytes, mut digits) = ([0; CHECKED], [0; 2 * CHECKED]);
        bytes[..8].copy_from_slice(&number.to_be_bytes());
        bytes[8..12].copy_from_slice(&cost.to_be_bytes());
        bytes[12..18].copy_from_slice(&granted.to_be_bytes()[2..]);
        bytes[18..STAMP].copy_from_slice(&held.to_be_bytes());
        let sum = checksum(owner, &bytes[..STAMP]);
        bytes[STAMP..].copy_from_slice(&sum);
        hex::encode_to_slice(bytes, &mut digits).map_err(|_| fmt::Error)?;
        f.write_str(str::from_utf8(&digits).map_err(|_| fmt::Error)?)
    }
}

/// Written as `BUDGET#STAMP`, and then `,SCOPE=STAMP` for each scope.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PermitId {
    pub budget: BudgetId,
    pub stamp: Stamp,
    pub scopes: Vec<(ScopeId, Stamp)>,
}

fn checksum(owner: &str, stamp: &[u8]) -> [u8; 4] {
    (xxh3_64_with_seed(owner.as_bytes(), xxh3_64(stamp)) as u32).to_be_bytes()
}

impl FromStr for PermitId {
    type Err = Invalid;

    fn from_str(id: &str) -> Result<Self, Invalid> {
        let scope = |part: &str| {
            let (scope, digits) = part.split_once('=')?;
            Some((scope.parse().ok()?, Stamp::read(scope, digits)?))
        };
        let read = || {
            let (budget, stamps) = id.rsplit_once('#')?;
            let mut parts = stamps.splitn(1 + bounds::SCOPES, ',');
            let stamp = Stamp::read(budget, parts.next()?)?;
            let scopes = parts.map(scope).collect::<Option<_>>()?;
            Some(Self { budget: budget.parse().ok()?, stamp, scopes })
        };
        read()
            .ok_or_else(|| Invalid::new("permit_id", "is not the id of a permit that was granted"))
    }
}

impl fmt::Display for PermitId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.budget.as_str())?;
        f.write_str("#")?;
        self.stamp.write(self.budget.as_str(), f)?;
        self.scopes.iter().try_for_each(|(scope, stamp)| {
            write!(f, ",{scope}=")?;
            stamp.write(&scope.to_string(), f)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn permit(name: &str) -> PermitId {
        let stamp =
            Stamp { number: 1_798_000_000_000_001, cost: 7, granted: 1_798_000_000_123, held: 9 };
        let scopes = vec![(ScopeId::new("chat".into(), "5511999990001"), stamp)];
        PermitId { budget: BudgetId::named("wappfy", name).unwrap(), stamp, scopes }
    }

    #[test]
    fn an_id_survives_any_budget_name() {
        let id = permit("a:b#7,= {é}");
        assert_eq!(id.to_string().parse(), Ok(id));
    }

    #[test]
    fn an_id_with_any_character_changed_is_refused() {
        let id = permit("shop").to_string();
        for (at, old) in id.char_indices() {
            let new = if old == '1' { "2" } else { "1" };
            let changed = [&id[..at], new, &id[at + 1..]].concat();
            assert!(changed.parse::<PermitId>().is_err(), "{changed}");
        }
    }
}
