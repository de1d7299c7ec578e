//! Whether a primary keeps what it is given. This is the one rule for an enqueue and a claim.

use std::{collections::HashMap, time::Duration};

use redis::Cmd;
use ritmo_proto::{Finding, Severity};

use super::info::Info;
use crate::StoreError;

const ACCEPT_LOSS: &str = "or set redis.allow_job_loss = true";

/// What makes a write durable on one primary.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Durability {
    /// `WAIT` for this many replicas: all that could be promoted.
    Replicas(usize),
    /// Redis fsyncs before it answers.
    Fsync,
    /// Redis fsyncs later, and `WAITAOF` waits for that.
    LateFsync,
}

impl Durability {
    pub fn waits(&self) -> bool {
        *self != Self::Fsync
    }

    /// The command that waits for a connection's last write, and how many copies it must report.
    pub fn wait_command(self, patience: Duration) -> (Cmd, usize) {
        let millis = patience.as_millis() as u64;
        match self {
            Self::Replicas(count) => (redis::cmd("WAIT").arg(count).arg(millis).take(), count),
            _ => (redis::cmd("WAITAOF").arg(1).arg(0).arg(millis).take(), 1),
        }
    }

    /// The same command for no copies, which shows whether Redis allows it and never blocks.
    pub fn trial_command(self) -> Cmd {
        match self {
            Self::Replicas(_) => redis::cmd("WAIT").arg(0).arg(1).take(),
            _ => redis::cmd("WAITAOF").arg(0).arg(0).arg(1).take(),
        }
    }
}

/// What is known of a primary.
pub(super) struct Facts {
    pub info: Info,
    /// The settings about fsync, which a managed Redis may not tell.
    pub settings: HashMap<String, String>,
    /// `redis.replicas`.
    pub configured: Option<usize>,
    /// How many replicas Sentinel or the Cluster could promote.
    pub promotable: usize,
    /// How many the primary has had.
    pub remembered: usize,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Health {
    /// `NotDurable` blames a setting, and `Unconfirmed` the replicas.
    pub durability: Result<Durability, StoreError>,
    /// How to mend a policy that lets Redis evict keys.
    pub eviction: Option<String>,
    /// Keys that the barrier may write.
    pub keys: Vec<String>,
    version: String,
    /// What could still go wrong, or cannot be seen, by subject.
    warnings: Vec<(&'static str, String)>,
    is_full: bool,
}

impl Default for Health {
    fn default() -> Self {
        Self {
            durability: Err(StoreError::Unconfirmed("it is yet to be examined".into())),
            eviction: None,
            keys: Vec::new(),
            version: String::new(),
            warnings: Vec::new(),
            is_full: false,
        }
    }
}

pub(super) fn stalled(durability: Durability) -> StoreError {
    StoreError::Unconfirmed(match durability {
        Durability::Replicas(count) => format!(
            "a write has not reached {count} replica(s) in time; mend them, or if Redis lists \
             replicas that are not there, set redis.replicas"
        ),
        _ => "a write was not fsynced in time; look at its disk, and at appendfsync".into(),
    })
}

/// The error for a Redis that refuses the command that `durability` rests on.
pub(super) fn cannot_wait(durability: Durability) -> StoreError {
    StoreError::NotDurable(match durability {
        Durability::Replicas(_) => format!(
            "it has a replica but refuses WAIT, so a failover could undo a write; allow WAIT, \
             {ACCEPT_LOSS}"
        ),
        _ => format!(
            "its appendfsync is not known to be `always`, and it refuses WAITAOF; set `appendfsync \
             always` and allow CONFIG GET, or run Redis 7.2 or later with WAITAOF allowed, \
             {ACCEPT_LOSS}"
        ),
    })
}

impl Facts {
    fn has_aof(&self) -> bool {
        self.info.number("aof_enabled") == Some(1)
    }

    fn is_set(&self, name: &str, value: &str) -> bool {
        self.settings.get(name).is_some_and(|it| it == value)
    }

    fn fsyncs_always(&self) -> bool {
        self.has_aof()
            && self.is_set("appendfsync", "always")
            && !self.is_set("no-appendfsync-on-rewrite", "yes")
    }

    fn attached(&self) -> usize {
        self.info.followers().iter().filter(|it| it.is_replica).count()
    }

    fn durability(&self) -> Result<Durability, StoreError> {
        let needed = match (self.configured, self.promotable) {
            (Some(count), _) | (None, count @ 1..) => count,
            (None, 0) => self.attached().max(self.remembered),
        };
        let followers = self.info.followers();
        let answering = followers.iter().filter(|it| it.is_replica && !it.is_silent).count();
        // A host that hides its replicas lists none, or one with no port. Then only WAIT can tell.
        let may_be_hidden = self.configured.is_some()
            && (self.info.number("connected_slaves").is_none()
                || followers.iter().any(|it| !it.is_replica));
        let refuse = |mend: &str| Err(StoreError::NotDurable(format!("{mend}, {ACCEPT_LOSS}")));
        match needed {
            1.. if answering >= needed || may_be_hidden => Ok(Durability::Replicas(needed)),
            1.. => Err(StoreError::Unconfirmed(format!(
                "only {answering} of its {needed} replica(s) answer, and one that is missing may \
                 have taken over; bring it back, or if it is gone for good, set redis.replicas = \
                 {answering}"
            ))),
            0 if self.fsyncs_always() => Ok(Durability::Fsync),
            0 if !self.has_aof() => refuse(
                "it has neither an append-only file nor a replica; set `appendonly yes` and \
                 `appendfsync always`, or add a replica",
            ),
            0 if self.is_set("appendfsync", "no") => {
                refuse("it never fsyncs; set `appendfsync always`")
            }
            0 => Ok(Durability::LateFsync),
        }
    }

    fn durability_warning(&self, durability: Durability) -> Option<&'static str> {
        let waits_for = if let Durability::Replicas(count) = durability { count } else { 0 };
        if self.configured.is_some() && waits_for < self.attached() {
            Some("redis.replicas is less than it has, so a failover can undo a job write")
        } else if durability.waits() && self.info.identity().is_hidden() {
            Some("INFO hides its run_id, so Ritmo cannot tell one primary from the next")
        } else if waits_for > 0 && !self.has_aof() {
            Some(
                "it has no append-only file, so if it restarts before a failover it goes back in \
                 time, and takes its replicas along; set `appendonly yes` and `appendfsync always`, \
                 or make sure that it never restarts as the primary",
            )
        } else if waits_for > 0 && !self.fsyncs_always() {
            Some(
                "its appendfsync is not known to be `always`, so if it restarts before a failover \
                 it can lose its last writes, and its replicas with it; set `appendfsync always`",
            )
        } else {
            None
        }
    }
}

impl Health {
    pub fn new(facts: &Facts, keys: Vec<String>) -> Self {
        let (info, durability) = (&facts.info, facts.durability());
        let doubt = durability.as_ref().ok().and_then(|it| facts.durability_warning(*it));
        let mut warnings = Vec::from_iter(doubt.map(|doubt| ("durability", doubt.to_owned())));

        // Where maxmemory is hidden there is one all the same.
        let (most, policy) = (info.number("maxmemory"), info.text("maxmemory_policy"));
        if most != Some(0) && policy.is_none() {
            let doubt = "INFO hides its maxmemory-policy; make sure that it is noeviction";
            warnings.push(("memory", doubt.into()));
        }
        let eviction = policy.filter(|it| most != Some(0) && it != "noeviction").map(|policy| {
            format!(
                "its maxmemory-policy is {policy}, so it may evict keys; set it to noeviction, \
                 {ACCEPT_LOSS}"
            )
        });
        let number = |key| info.number(key).unwrap_or_default();
        let used = number("used_memory").saturating_sub(number("mem_not_counted_for_evict"));
        let is_full = most.is_some_and(|most| most > 0 && used >= most);
        let version = info.text("redis_version").unwrap_or("unknown".into());
        Self { durability, eviction, keys, version, warnings, is_full }
    }

    pub fn barrier_key(&self, attempt: usize) -> String {
        self.keys.get(attempt % self.keys.len().max(1)).cloned().unwrap_or_default()
    }

    pub fn durability_if(&self, is_stalled: bool) -> Result<Durability, StoreError> {
        match self.durability.clone()? {
            durability if is_stalled && durability.waits() => Err(stalled(durability)),
            durability => Ok(durability),
        }
    }

    /// `allow_job_loss` excuses settings, and never a missing replica: that may be a failover.
    pub fn admits_jobs(&self, is_stalled: bool, allow_job_loss: bool) -> Result<(), StoreError> {
        match (&self.eviction, self.durability_if(is_stalled)) {
            (Some(eviction), _) if !allow_job_loss => Err(StoreError::NotDurable(eviction.clone())),
            (_, Err(StoreError::NotDurable(_))) if allow_job_loss => Ok(()),
            (_, durability) => durability.map(drop),
        }
    }

    pub fn findings(&self, address: &str, is_stalled: bool, allow_job_loss: bool) -> Vec<Finding> {
        let loss = if allow_job_loss { Severity::Warning } else { Severity::Error };
        let fine = |subject: &str, detail: &str| match self
            .warnings
            .iter()
            .find(|(about, _)| *about == subject)
        {
            Some((_, warning)) => (Severity::Warning, warning.clone()),
            None => (Severity::Unspecified, detail.to_owned()),
        };
        let durability = match self.durability_if(is_stalled) {
            Ok(Durability::Replicas(count)) => {
                fine("durability", &format!("every job write waits for {count} replica(s)"))
            }
            Ok(Durability::Fsync) => fine("durability", "every job write is fsynced"),
            Ok(Durability::LateFsync) => fine(
                "durability",
                "every job write waits for its fsync, which takes up to a second on `everysec`",
            ),
            Err(StoreError::NotDurable(mend)) => (loss, mend),
            Err(error) => (Severity::Error, error.to_string()),
        };
        let memory = match (&self.eviction, self.is_full) {
            (Some(eviction), _) => (loss, eviction.clone()),
            (None, true) => {
                (Severity::Error, "it is full and takes no new jobs; raise maxmemory".into())
            }
            (None, false) => fine("memory", "keys are never evicted"),
        };
        let redis =
            fine("redis", &format!("version {}, and it runs Ritmo's scripts", self.version));
        [("redis", redis), ("durability", durability), ("memory", memory)]
            .map(|(subject, (severity, detail))| {
                finding(subject, severity, format!("{address}: {detail}"))
            })
            .into()
    }
}

pub(super) fn finding(subject: &str, severity: Severity, detail: String) -> Finding {
    Finding { subject: subject.into(), severity: severity.into(), detail }
}
