//! The generated types of Ritmo's gRPC API, package `ritmo.v1`.
#![allow(clippy::large_enum_variant, reason = "generated code")]

use std::fmt;

tonic::include_proto!("ritmo.v1");

/// The encoded `FileDescriptorSet` of the API, for reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// Metadata with which a call is refused unless its key is known, even where no keys are asked for.
pub const KEY_REQUIRED: &str = "ritmo-key-required";

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Message").field("priority", &self.priority()).finish_non_exhaustive()
    }
}

impl fmt::Debug for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receipt").field("kind", &self.kind()).finish_non_exhaustive()
    }
}

/// Gives an enum the short names that people read and type: `bulk` for `PRIORITY_BULK`.
macro_rules! words {
    ($($name:ident $prefix:literal),*) => {$(
        impl $name {
            /// The short lower-case name.
            pub fn word(self) -> String {
                self.as_str_name().trim_start_matches($prefix).to_ascii_lowercase()
            }

            /// Reads a short name in any letter case.
            pub fn from_word(word: &str) -> Option<Self> {
                Self::from_str_name(&format!("{}{}", $prefix, word.to_ascii_uppercase()))
                    .filter(|value| *value != Self::Unspecified)
            }
        }
    )*};
}

words!(ReplayFinding "REPLAY_FINDING_", ReplayVerb "REPLAY_VERB_");
words!(
    Priority "PRIORITY_", Cause "CAUSE_", JobState "JOB_STATE_", Outcome "OUTCOME_",
    LimitSource "LIMIT_SOURCE_", EventType "EVENT_TYPE_"
);

impl Priority {
    /// The priorities, best first.
    pub const ALL: [Self; 3] = [Self::Urgent, Self::Normal, Self::Bulk];

    /// The index into [`Self::ALL`]. An unspecified priority is normal.
    pub fn rank(self) -> usize {
        match self {
            Self::Urgent => 0,
            Self::Normal | Self::Unspecified => 1,
            Self::Bulk => 2,
        }
    }
}

impl JobState {
    /// Whether the job may still be sent without a person asking.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Queued | Self::Sending)
    }
}

impl watch_response::Update {
    /// Whether something in the watch's subject is queued or sending, so that the watch goes on.
    pub fn is_open(&self) -> bool {
        match self {
            Self::Job(job) => job.state().is_open(),
            Self::Counts(counts) => counts.queued + counts.sending > 0,
        }
    }
}

impl Mark {
    /// The mark that is behind neither.
    pub fn join(self, other: Self) -> Self {
        Self { sends: self.sends.max(other.sends), changes: self.changes.max(other.changes) }
    }
}
