//! The faults, and the seeded choice among them.

use std::{
    collections::BTreeSet,
    time::{Duration, SystemTime},
};

use fastrand::Rng;
use ritmo_testkit::{Link, Redis, RedisSet, SlotMove, Topology};
use tokio::time::sleep;

use super::stage::{Setup, Stage};

/// What [`Damage::Delay`] adds each way.
pub const LINK_DELAY: Duration = Duration::from_millis(150);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    KillWorker(usize),
    FreezeWorker(usize),
    KillCoordinator(usize),
    FreezeCoordinator(usize),
    CoordinatorLink(usize, Damage),
    ProviderLink(Damage),
    KillRedis(usize),
    FreezeRedis(usize),
    RedisLink(usize, Damage),
    FlushScripts,
    /// A planned one, of this shard.
    FailOver(usize),
    /// The slot of the nth of the keys in use is half moved, and the mend moves the rest.
    MoveSlot(usize),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Damage {
    Cut,
    BlackHole,
    SwallowAnswers,
    Delay,
}

/// A fault, from its start until it was mended.
#[derive(Debug, Clone, Copy)]
pub struct Struck {
    pub fault: Fault,
    pub from: SystemTime,
    pub until: SystemTime,
}

pub struct Nemesis {
    rng: Rng,
    struck: Vec<Struck>,
}

impl Nemesis {
    pub fn new(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed), struck: Vec::new() }
    }

    pub fn struck(&self) -> &[Struck] {
        &self.struck
    }

    /// Causes a fault in Ritmo, one in Redis, or both at once; mends them; and waits for health.
    /// Redis gets one at a time, since it promises nothing when it loses two copies.
    pub async fn strike(&mut self, stage: &mut Stage) {
        let (ours, theirs) = (self.in_ritmo(), self.in_redis(stage));
        let faults = match self.rng.u8(..5) {
            0 => vec![theirs],
            1 => vec![theirs, ours],
            _ => vec![ours],
        };
        // A long one outlasts the provider's timeout, and makes Redis fail over.
        let length = if self.rng.u8(..4) == 0 { 3000..4500 } else { 50..1200 };
        let length = Duration::from_millis(self.rng.u64(length));
        sleep(Duration::from_millis(self.rng.u64(300..900))).await;

        println!("fault {}: {faults:?} for {length:?}", self.struck.len() + 1);
        let from = SystemTime::now();
        let moves: Vec<_> = faults.iter().filter_map(|fault| fault.cause(stage)).collect();
        sleep(length).await;
        moves.into_iter().for_each(SlotMove::finish);
        faults.iter().for_each(|fault| fault.mend(stage));
        let until = SystemTime::now();
        self.struck.extend(faults.into_iter().map(|fault| Struck { fault, from, until }));
        stage.await_health().await;
        stage.end_halts().await;
    }

    fn in_ritmo(&mut self) -> Fault {
        let (which, damage) = (self.rng.usize(..3), self.damage());
        match self.rng.u8(..7) {
            0 => Fault::KillWorker(which),
            1 => Fault::FreezeWorker(which),
            2 => Fault::KillCoordinator(which),
            3 => Fault::FreezeCoordinator(which),
            4 => Fault::ProviderLink(damage),
            _ => Fault::CoordinatorLink(which, damage),
        }
    }

    fn in_redis(&mut self, stage: &Stage) -> Fault {
        let redis = &stage.fleet.redis;
        let is_primary = |node: &usize| redis.nodes[*node].is_primary();
        let (primaries, replicas): (Vec<_>, Vec<_>) = (0..redis.nodes.len()).partition(is_primary);
        let (pick, spare_primary) = (self.rng.usize(..6), self.rng.u8(..4) == 0);
        let among = if spare_primary && !replicas.is_empty() { replicas } else { primaries };
        let (node, damage) = (among[pick % among.len()], self.damage());
        let (is_special, kind) = (self.rng.bool(), self.rng.u8(..7));
        match kind {
            _ if is_special && stage.setup == Setup::Resharding => {
                Fault::MoveSlot(self.rng.usize(..1000))
            }
            0..4 if is_special && redis.front.is_some() => Fault::FailOver(0),
            0 | 1 => Fault::KillRedis(node),
            2 => Fault::FreezeRedis(node),
            3 => Fault::FlushScripts,
            4 if redis.topology != Topology::Single => Fault::FailOver(pick % 3),
            _ => Fault::RedisLink(node, damage),
        }
    }

    fn damage(&mut self) -> Damage {
        [Damage::Cut, Damage::BlackHole, Damage::SwallowAnswers, Damage::Delay][self.rng.usize(..4)]
    }
}

impl Fault {
    fn cause(self, stage: &Stage) -> Option<SlotMove<'_>> {
        let redis = &stage.fleet.redis;
        let flush = |node: &Redis| {
            node.query::<()>(&["SCRIPT", "FLUSH"]).unwrap();
            // A replica refuses this, and gets it from its primary.
            let _ = node.query::<()>(&["FUNCTION", "FLUSH"]);
        };
        match self {
            Self::KillWorker(which) => stage.workers[which].kill(),
            Self::FreezeWorker(which) => stage.workers[which].freeze(),
            Self::KillCoordinator(which) => stage.coordinators[which].kill(),
            Self::FreezeCoordinator(which) => stage.coordinators[which].freeze(),
            Self::CoordinatorLink(which, damage) => damage.to(&stage.links[which]),
            Self::ProviderLink(damage) => damage.to(&stage.provider_link),
            Self::KillRedis(node) => redis.nodes[node].kill(),
            Self::FreezeRedis(node) => redis.nodes[node].freeze(),
            Self::RedisLink(node, damage) => damage.to(&redis.links[node]),
            Self::FlushScripts => redis.nodes.iter().for_each(flush),
            Self::FailOver(shard) => redis.fail_over(shard),
            Self::MoveSlot(nth) => {
                let tags = hash_tags(redis);
                let moving = redis.start_move(&tags[nth % tags.len()]);
                moving.carry(10);
                return Some(moving);
            }
        }
        None
    }

    fn mend(self, stage: &mut Stage) {
        let redis = &stage.fleet.redis;
        match self {
            Self::KillWorker(which) => stage.workers[which].respawn(),
            Self::FreezeWorker(which) => stage.workers[which].thaw(),
            Self::KillCoordinator(which) => stage.coordinators[which].respawn(),
            Self::FreezeCoordinator(which) => stage.coordinators[which].thaw(),
            Self::CoordinatorLink(which, _) => stage.links[which].heal(),
            Self::ProviderLink(_) => stage.provider_link.heal(),
            Self::KillRedis(node) => redis.nodes[node].restart(),
            Self::FreezeRedis(node) => redis.nodes[node].thaw(),
            Self::RedisLink(node, _) => redis.links[node].heal(),
            Self::FailOver(_) => redis.reunite(),
            Self::FlushScripts | Self::MoveSlot(_) => {}
        }
    }
}

/// One for each slot that holds any of Ritmo's keys.
fn hash_tags(redis: &RedisSet) -> Vec<String> {
    let keys = |node: &Redis| node.query::<Vec<String>>(&["KEYS", "*"]).unwrap();
    let tag = |key: String| key.split(['{', '}']).nth(1).unwrap_or(&key).to_owned();
    let tags: BTreeSet<_> = redis.primaries().into_iter().flat_map(keys).map(tag).collect();
    tags.into_iter().collect()
}

impl Damage {
    fn to(self, link: &Link) {
        match self {
            Self::Cut => link.cut(),
            Self::BlackHole => link.black_hole(),
            Self::SwallowAnswers => link.swallow_answers(),
            Self::Delay => link.delay(LINK_DELAY),
        }
    }
}
