//! The link against real servers.

mod barrier;
mod cluster;
mod hosts;
mod replicas;

use std::sync::LazyLock;

use ritmo_proto::Severity;
use ritmo_testkit::eventually;

use super::{Link, Primary};
use crate::{
    RedisConfig, StoreError,
    script::{Script, WhenFull},
};

const KEY: &str = "ritmo:{test}";
const ALWAYS: &[&str] = &["--appendonly", "yes", "--appendfsync", "always"];

/// Counts its runs in its one key.
static COUNT: LazyLock<Script> = LazyLock::new(|| {
    let source = "return function(keys, args)
          assert(#keys == 1)
          if args[1] == 'fail' then return redis.error_reply('BROKEN on purpose') end
          return redis.call('INCR', keys[1])
        end\n";
    Script::of_source("count", WhenFull::Runs, source)
});

fn config(url: String) -> RedisConfig {
    RedisConfig { url: Some(url.into()), ..RedisConfig::default() }
}

fn link(url: String) -> Link {
    Link::new(&config(url), None).unwrap()
}

async fn count(primary: &Primary, key: &str) -> Result<u64, StoreError> {
    primary.run(&COUNT, &[key], |_| {}).await
}

/// A write as an enqueue or a claim makes it.
async fn count_durably(link: &Link, key: &str) -> Result<u64, StoreError> {
    let primary = link.primary(key).await?;
    primary.can_confirm()?;
    let count = count(&primary, key).await?;
    assert!(primary.confirm().await?);
    Ok(count)
}

async fn await_service(link: &Link, key: &str) {
    eventually("a write is confirmed", async || count_durably(link, key).await.is_ok()).await;
}

/// Waits until writes are refused before they are made, for a cause that holds `words`.
async fn await_refusal(link: &Link, words: &str) {
    eventually(&format!("writes are refused with `{words}`"), async || {
        let refusal = link.primary(KEY).await.and_then(|primary| primary.can_confirm());
        refusal.is_err_and(|error| error.to_string().contains(words))
    })
    .await;
    let findings = link.check().await;
    let named =
        findings.iter().any(|it| it.severity() == Severity::Error && it.detail.contains(words));
    assert!(named, "{findings:#?}");
}
