//! Finds out, by trying, whether a primary can run Ritmo's scripts.

use std::sync::LazyLock;

use redis::Cmd;

use super::{barrier, health::Durability, node::Node};
use crate::{
    StoreError,
    script::{self, Script, WhenFull},
};

static TRIAL: LazyLock<Script> =
    LazyLock::new(|| Script::new("trial", "link.trial", WhenFull::Runs));

/// A script that meets a refused command keeps the writes before it, so none may start.
pub(super) async fn try_scripts(node: &Node, key: &str) -> Result<(), StoreError> {
    let complete = |command: &mut Cmd| _ = command.arg(1).arg(key).arg(script::commands()).arg("");
    let refused = async {
        node.command::<()>(&barrier::write(key, Durability::Fsync)).await?;
        node.run::<Vec<String>>(&TRIAL, &complete).await
    };
    match refused.await {
        Ok(refused) if !refused.is_empty() => Err(StoreError::Unavailable(format!(
            "it refuses commands that Ritmo's scripts need; allow {}",
            refused.join(", ")
        ))),
        Ok(_) | Err(StoreError::Moving) => Ok(()),
        Err(error) => Err(explain(error)),
    }
}

/// For the failure of one of the link's own scripts, which ask little else of Redis.
pub(super) fn explain(error: StoreError) -> StoreError {
    match error {
        StoreError::Script(cause) => StoreError::Unavailable(format!(
            "Ritmo needs EVAL and EVALSHA, with `#!lua` flags and redis.set_repl, and a trial \
             script failed: {cause}"
        )),
        other => other,
    }
}
