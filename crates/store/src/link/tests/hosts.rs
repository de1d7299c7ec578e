//! Servers that hide things, refuse commands or cannot write.

use ritmo_testkit::Redis;

use super::{
    super::{
        health::{Facts, Health},
        info::Info,
    },
    *,
};

/// The worst that `check` says of a primary, and whether that takes jobs.
fn judge(info: &str, appendfsync: Option<&str>) -> (Severity, String, bool) {
    let settings = appendfsync.map(|it| ("appendfsync".into(), it.into())).into_iter().collect();
    let info = Info::parse(&info.replace(' ', "\r\n"));
    let facts = Facts { info, settings, configured: None, promotable: 0, remembered: 0 };
    let health = Health::new(&facts, Vec::new());
    let worst = health.findings("", false, false).into_iter().max_by_key(|it| it.severity).unwrap();
    (worst.severity(), worst.detail, health.admits_jobs(false, false).is_ok())
}

#[test]
fn what_cannot_be_seen_is_never_ok() {
    use Severity::{Error, Unspecified as Ok, Warning};
    let (run, aof, roomy) = ("run_id:a", "aof_enabled:1", "maxmemory:0");
    let replica = "slave0:ip=127.0.0.1,port=1,state=online,offset=9,lag=0";
    let phantom = "slave0:ip=0.0.0.0,port=0,state=online,offset=0,lag=0";
    let always = Some("always");
    for (info, appendfsync, expected, words) in [
        (&[run, aof, roomy, replica][..], always, Ok, ""),
        (&[run, aof, roomy, "maxmemory_policy:volatile-lru"], always, Ok, ""),
        (&[run, aof, "maxmemory_policy:noeviction"], always, Ok, ""),
        (&[run, aof, "maxmemory_policy:volatile-lru"], always, Error, "volatile-lru"),
        (&[run, aof], always, Warning, "hides its maxmemory-policy"),
        (&[run, roomy, replica], None, Warning, "no append-only file"),
        (&[run, aof, roomy, replica], None, Warning, "appendfsync"),
        (&[run, aof, roomy, replica], Some("everysec"), Warning, "appendfsync"),
        (&[aof, roomy, replica], always, Warning, "run_id"),
        (&[run, roomy, phantom], None, Error, "nor a replica"),
        (&[run, aof, roomy], Some("no"), Error, "never fsyncs"),
    ] {
        let (severity, detail, takes_jobs) = judge(&info.join(" "), appendfsync);
        assert_eq!((severity, takes_jobs), (expected, expected != Error), "{info:?}: {detail}");
        assert!(detail.contains(words), "{info:?}: {detail}");
    }
}

#[tokio::test]
async fn a_redis_that_cannot_run_the_scripts_is_found_out_at_the_start() {
    for gone in [&["EVAL"][..], &["FCALL", "EVALSHA"]] {
        let options = gone.iter().flat_map(|command| ["--rename-command", command, ""]);
        let redis = Redis::with(&options.chain(ALWAYS.iter().copied()).collect::<Vec<_>>());
        await_refusal(&link(redis.url()), "Ritmo needs EVAL and EVALSHA").await;
    }
}

#[tokio::test]
async fn commands_that_only_a_later_script_would_miss_are_named_at_the_start() {
    let redis = Redis::with(&[ALWAYS, &["--rename-command", "ZADD", ""]].concat());
    redis.query::<()>(&["ACL", "SETUSER", "default", "-publish", "-hexists"]).unwrap();
    await_refusal(&link(redis.url()), "allow HEXISTS, PUBLISH, ZADD").await;
}

#[tokio::test]
async fn a_redis_that_cannot_write_to_its_disk_says_so_until_it_can() {
    // No snapshot can take the place of a folder.
    let broken = ["--save", "3600 1", "--dbfilename", "appendonlydir"];
    let redis = Redis::with(&[ALWAYS, &broken].concat());
    let link = link(redis.url());
    await_service(&link, KEY).await;

    redis.query::<()>(&["BGSAVE"]).unwrap();
    await_refusal(&link, "if the disk is full").await;

    redis.query::<()>(&["CONFIG", "SET", "save", ""]).unwrap();
    await_service(&link, KEY).await;
}

#[tokio::test]
async fn a_write_that_cannot_be_made_durable_is_not_called_so() {
    let redis = Redis::with(&[]);
    let link = Link::new(&RedisConfig { allow_job_loss: true, ..config(redis.url()) }, None);
    let link = link.unwrap();
    let primary = link.primary(KEY).await.unwrap();
    assert_eq!((primary.can_confirm(), primary.confirm().await), (Ok(()), Ok(false)));
}

#[test]
fn a_server_name_without_tls_is_refused() {
    let tls_server_name = Some("redis.test".into());
    let config = RedisConfig { tls_server_name, ..config("redis://127.0.0.1:1".into()) };
    let error = Link::new(&config, None).err().unwrap().to_string();
    assert!(error.starts_with("redis.tls_server_name: needs"), "{error}");
}
