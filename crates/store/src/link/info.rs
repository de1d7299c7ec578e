//! What `INFO` says. A managed Redis may leave any of it out.

use redis::{FromRedisValue, InfoDict, ParsingError, Value};

/// A replica reports to its primary every second. After this many it counts as silent.
const SILENT_AFTER_SECONDS: u64 = 3;

pub(super) struct Info(InfoDict);

/// Tells one run of a primary from any other server, and from itself after a spell as a replica.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Identity {
    run: String,
    predecessor: String,
}

/// A client that takes the primary's stream of writes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Follower {
    /// How much of the stream it has confirmed.
    pub offset: u64,
    pub is_silent: bool,
    /// A backup such as `redis-cli --rdb` listens on no port, and so can never take over.
    pub is_replica: bool,
}

impl FromRedisValue for Info {
    fn from_redis_value(value: Value) -> Result<Self, ParsingError> {
        InfoDict::from_redis_value(value).map(Self)
    }
}

impl Identity {
    pub fn is_hidden(&self) -> bool {
        self.run.is_empty()
    }

    pub fn number(&self) -> u32 {
        xxhash_rust::xxh3::xxh3_64(self.run.as_bytes()) as u32
    }
}

impl Info {
    pub fn parse(text: &str) -> Self {
        Self(InfoDict::new(text))
    }

    pub fn text(&self, key: &str) -> Option<String> {
        self.0.get(key)
    }

    pub fn number(&self, key: &str) -> Option<u64> {
        self.0.get(key)
    }

    pub fn replication_id(&self) -> String {
        self.text("master_replid").unwrap_or_default()
    }

    /// The replication id of the primary that this one took over from, or nothing.
    pub fn predecessor(&self) -> String {
        self.text("master_replid2").filter(|id| id.bytes().any(|it| it != b'0')).unwrap_or_default()
    }

    pub fn identity(&self) -> Identity {
        // The replication id is second best: it also changes when the first replica attaches.
        let run = self.text("run_id").unwrap_or_else(|| self.replication_id());
        Identity { run, predecessor: self.predecessor() }
    }

    pub fn is_replica(&self) -> bool {
        self.text("role").is_some_and(|role| role != "master")
    }

    /// Whether this is the same primary as ever. In time Redis forgets a predecessor.
    pub fn is_still(&self, before: &Identity) -> bool {
        let Identity { run, predecessor } = self.identity();
        !self.is_replica()
            && run == before.run
            && (predecessor.is_empty() || predecessor == before.predecessor)
    }

    /// Those that have had their first copy of the data.
    pub fn followers(&self) -> Vec<Follower> {
        let follower = |line: String| {
            let field = |name: &str| line.split(',').find_map(|it| it.strip_prefix(name));
            let number = |name| field(name).and_then(|it| it.parse().ok()).unwrap_or(0_u64);
            let (offset, is_silent) = (number("offset="), number("lag=") > SILENT_AFTER_SECONDS);
            let never_confirms = offset == 0 && is_silent;
            let is_replica = number("port=") != 0 && !never_confirms;
            (field("state=")? == "online").then_some(Follower { offset, is_silent, is_replica })
        };
        (0..).map_while(|n| self.text(&format!("slave{n}"))).filter_map(follower).collect()
    }
}
