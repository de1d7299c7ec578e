//! What both Rust and Lua must know. Scripts get it with `require('constants')`.

use ritmo_proto::{Cause, EventType, JobState, Outcome, Priority, ReplayFinding, ReplayVerb};

use crate::{keys, outbox};

/// The source of the module.
pub(crate) fn module() -> String {
    let fields = [
        ("cause", of_enum(Cause::word)),
        ("event", of_enum(EventType::word)),
        ("ledger", table(crate::ledger::layouts())),
        ("outcome", of_enum(Outcome::word)),
        ("replay_finding", of_enum(ReplayFinding::word)),
        ("replay_verb", of_enum(ReplayVerb::word)),
        ("replays", table(crate::replays::bounds())),
        ("state", of_enum(JobState::word)),
        // Lua counts from 1.
        ("rank", table(Priority::ALL.map(|it| (it.word().to_uppercase(), it.rank() + 1)))),
        // A time after all others, which is still a whole number.
        ("NEVER", (1_u64 << 52).to_string()),
        ("OUTBOX_FORMAT", "2".into()),
        ("OUTBOX_CHANNEL", format!("{:?}", keys::OUTBOX_CHANNEL)),
        ("FOLLOW_LASTS", outbox::FOLLOW_LASTS.as_millis().to_string()),
        ("WEBHOOK_LEASE", outbox::WEBHOOK_LEASE.as_millis().to_string()),
        ("DOUBT_TO_HALT", outbox::DOUBT_TO_HALT.to_string()),
        ("LONGEST_AHEAD", outbox::LONGEST_AHEAD.as_millis().to_string()),
        ("UNANSWERED_LASTS", outbox::UNANSWERED_LASTS.as_millis().to_string()),
        ("OBSTACLE_LASTS", outbox::OBSTACLE_LASTS.as_millis().to_string()),
    ];
    format!("return {}\n", table(fields))
}

/// The values of one of the API's enums, as in `state.QUEUED`.
fn of_enum<E: TryFrom<i32>>(word: fn(E) -> String) -> String {
    table((1..).map_while(|value| Some((word(E::try_from(value).ok()?).to_uppercase(), value))))
}

fn table(fields: impl IntoIterator<Item = (impl ToString, impl ToString)>) -> String {
    let field = |(name, value): (String, String)| format!("{name} = {value}");
    let fields = fields.into_iter().map(|(name, value)| (name.to_string(), value.to_string()));
    format!("{{ {} }}", fields.map(field).collect::<Vec<_>>().join(", "))
}
