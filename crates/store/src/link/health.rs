//! Whether a primary keeps what it is given.

use redis::InfoDict;
use ritmo_proto::{Finding, Severity};

use crate::StoreError;

/// What makes a write durable on one primary.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Durability {
    /// `WAIT` for this many replicas: all that could be promoted.
    Replicas(usize),
    /// Redis fsyncs before it answers.
    Fsync,
    /// Redis writes before it answers and fsyncs later. From 7.2, `WAITAOF` can wait for that.
    LateFsync {
        can_wait: bool,
    },
    None,
}

#[derive(Debug, Clone)]
pub(crate) struct Health {
    pub durability: Durability,
    version: String,
    /// The policy, if it lets Redis evict keys.
    evicts: Option<String>,
    full: bool,
}

const ACCEPT_LOSS: &str = "or set redis.allow_job_loss = true";

impl Health {
    /// `fsync` is `appendfsync`, which a managed Redis may not tell.
    pub(super) fn new(
        info: &InfoDict,
        fsync: Option<&str>,
        heirs: usize,
    ) -> Result<Self, StoreError> {
        let text = |key: &str| info.get::<String>(key).unwrap_or_default();
        let number = |key: &str| info.get::<u64>(key).unwrap_or_default();
        let version = text("redis_version");
        let release: Vec<u32> = version.split('.').filter_map(|part| part.parse().ok()).collect();
        if release < vec![7] {
            return Err(StoreError::unavailable(format!(
                "Ritmo needs Redis 7 or later, and this is {version}"
            )));
        }
        if text("role") != "master" {
            return Err(StoreError::unavailable("it is a replica, and Ritmo needs the primary"));
        }
        if number("loading") == 1 {
            return Err(StoreError::unavailable("it is loading its data"));
        }
        let online = (0..number("connected_slaves"))
            .filter(|n| text(&format!("slave{n}")).contains("state=online"));
        let replicas = if heirs > 0 { heirs } else { online.count() };
        let durability = match (replicas, number("aof_enabled"), fsync) {
            (1.., ..) => Durability::Replicas(replicas),
            (_, 0, _) => Durability::None,
            (_, _, Some("always")) => Durability::Fsync,
            _ => Durability::LateFsync { can_wait: release >= vec![7, 2] && fsync != Some("no") },
        };
        let (most, policy) = (number("maxmemory"), text("maxmemory_policy"));
        let evicts = (most > 0 && policy != "noeviction").then_some(policy);
        let full = most > 0
            && number("used_memory").saturating_sub(number("mem_not_counted_for_evict")) >= most;
        Ok(Self { durability, version, evicts, full })
    }

    /// Why jobs are not safe here, and how to mend it.
    pub fn danger(&self) -> Option<String> {
        self.eviction().or_else(|| self.volatility())
    }

    fn eviction(&self) -> Option<String> {
        let policy = self.evicts.as_ref()?;
        Some(format!(
            "its maxmemory-policy is {policy}, so it may evict keys; set it to noeviction, {ACCEPT_LOSS}"
        ))
    }

    fn volatility(&self) -> Option<String> {
        (self.durability == Durability::None).then(|| {
            format!(
                "it has neither an append-only file nor a replica; \
                 set `appendonly yes` and `appendfsync always`, or add a replica, {ACCEPT_LOSS}"
            )
        })
    }

    pub(super) fn findings(&self, address: &str, allow_job_loss: bool) -> Vec<Finding> {
        let loss = if allow_job_loss { Severity::Warning } else { Severity::Error };
        let fine = |detail: String| (Severity::Unspecified, detail);
        let durability = match self.durability {
            Durability::Replicas(count) => {
                fine(format!("every job write waits for {count} replica(s)"))
            }
            Durability::Fsync => fine("every job write is fsynced".into()),
            Durability::LateFsync { .. } => (
                Severity::Warning,
                "appendfsync is not known to be `always`, so a power cut can undo the last second \
                 and resend its messages; set `appendfsync always`"
                    .into(),
            ),
            Durability::None => (loss, self.volatility().unwrap_or_default()),
        };
        let memory = match (self.eviction(), self.full) {
            (Some(eviction), _) => (loss, eviction),
            (None, true) => {
                (Severity::Error, "it is full and takes no new jobs; raise maxmemory".into())
            }
            (None, false) => fine("keys are never evicted".into()),
        };
        [
            ("redis", fine(format!("version {}", self.version))),
            ("durability", durability),
            ("memory", memory),
        ]
        .map(|(subject, (severity, detail))| {
            finding(subject, severity, format!("{address}: {detail}"))
        })
        .into()
    }
}

pub(super) fn finding(subject: &str, severity: Severity, detail: String) -> Finding {
    Finding { subject: subject.into(), severity: severity.into(), detail }
}
