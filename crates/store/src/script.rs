//! The Lua scripts, each joined from its parts.

use std::sync::LazyLock;

pub(crate) struct Script {
    pub name: &'static str,
    pub text: String,
    pub sha: String,
    pub library: Option<Library>,
}

/// A script as a Redis function, which builds its closures once and not in every call.
pub(crate) struct Library {
    /// Holds the script's hash, so that two versions of Ritmo can share a Redis.
    pub function: String,
    pub text: String,
}

#[cfg(not(test))]
const CLOCK: &str = include_str!("../lua/clock.lua");
#[cfg(test)]
const CLOCK: &str = crate::test_clock::LUA;

/// A full Redis must still pace and drain.
const EVEN_WHEN_FULL: &str = "#!lua flags=allow-oom\n";
const ONLY_WITH_ROOM: &str = "#!lua\n";

impl Script {
    fn new(name: &'static str, flags: &str, parts: &[&str]) -> Self {
        let text = [flags, CLOCK, &parts.concat()].concat();
        let sha = redis::Script::new(&text).get_hash().to_owned();
        Self { name, text, sha, library: None }
    }

    /// `module` returns a function of the keys, the arguments and the clock.
    fn with_library(name: &'static str, module: &str) -> Self {
        let (build, call) = (format!("(function()\n{module}end)()"), "(KEYS, ARGV, clock)");
        let script = Self::new(name, EVEN_WHEN_FULL, &["return ", &build, call]);
        let function = format!("ritmo_{name}_{}", script.sha);
        let text = format!(
            "#!lua name={function}\nlocal built\n\
             redis.register_function({{ function_name = '{function}', flags = {{ 'allow-oom' }},\n\
             callback = function(KEYS, ARGV)\n{CLOCK}built = built or {build}\nreturn built{call}\nend }})"
        );
        Self { library: Some(Library { function, text }), ..script }
    }
}

macro_rules! lua {
    ($($path:literal),*) => { concat!($(include_str!(concat!("../lua/", $path, ".lua"))),*) };
}

macro_rules! scripts {
    ($($id:ident: $name:literal, $flags:ident, $parts:expr;)*) => {$(
        pub(crate) static $id: LazyLock<Script> = LazyLock::new(|| Script::new($name, $flags, &$parts));
    )*};
}

const BUDGET: &str = concat!(
    lua!("budget/1_state", "budget/2_slots", "budget/3_turns"),
    "local function load_lessons()\n",
    lua!("lessons/1_lessons", "lessons/2_limits", "lessons/3_sharing", "lessons/4_answers"),
    "end\n",
    lua!("budget/4_reports", "budget/5_step"),
);
const JOB: &str = lua!("outbox/shared/0_writes", "outbox/shared/1_job");
const QUEUE: &str = lua!("outbox/shared/2_queue");
const ATTEMPT: &str = lua!("outbox/shared/3_attempt");
const UPKEEP: &str = lua!("outbox/shared/4_upkeep");
const SELECT: &str = lua!("outbox/shared/5_select");

pub(crate) static STEP: LazyLock<Script> = LazyLock::new(|| Script::with_library("step", BUDGET));

scripts! {
    ENQUEUE: "enqueue", ONLY_WITH_ROOM, [JOB, QUEUE, lua!("outbox/enqueue")];
    LOOK: "look", EVEN_WHEN_FULL, [JOB, QUEUE, ATTEMPT, UPKEEP, lua!("outbox/look")];
    CLAIM: "claim", EVEN_WHEN_FULL, [JOB, QUEUE, ATTEMPT, UPKEEP, lua!("outbox/claim")];
    TALLY: "tally", EVEN_WHEN_FULL, [JOB, QUEUE, ATTEMPT, UPKEEP, lua!("outbox/tally")];
    SETTLE: "settle", EVEN_WHEN_FULL, [JOB, QUEUE, ATTEMPT, lua!("outbox/settle")];
    DISOWN: "disown", EVEN_WHEN_FULL, [JOB, QUEUE, ATTEMPT, lua!("outbox/disown")];
    UNHALT: "unhalt", EVEN_WHEN_FULL, [JOB, lua!("outbox/unhalt")];
    READ: "read", EVEN_WHEN_FULL, [JOB, SELECT, lua!("outbox/read")];
    RETRY: "retry", EVEN_WHEN_FULL, [JOB, QUEUE, SELECT, lua!("outbox/retry")];
    CANCEL: "cancel", EVEN_WHEN_FULL, [JOB, QUEUE, SELECT, lua!("outbox/cancel")];
    REGISTER: "register", EVEN_WHEN_FULL, [lua!("registry/register")];
    PRESENCE: "presence", EVEN_WHEN_FULL, [lua!("registry/presence")];
    PRESENT: "present", EVEN_WHEN_FULL, [lua!("registry/present")];
}
