use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

/// 1707580770 since the epoch.
const DATE: &str = "Date: Sat, 10 Feb 2024 15:59:30 GMT";

fn hints(lines: &[&str]) -> Hints {
    let now = UNIX_EPOCH + Duration::from_secs(1_707_580_790);
    read(lines.iter().map(|line| line.split_once(':').unwrap()), now)
}

fn ms(milliseconds: u64) -> Option<Duration> {
    Some(Duration::from_millis(milliseconds))
}

fn level(limit: u64, remaining: u64, reset: u64, policies: &[&str]) -> Hints {
    Hints {
        retry_after: None,
        limit: Some(limit),
        remaining: Some(remaining),
        reset: ms(reset * 1000),
        policies: policies.iter().map(|policy| policy.parse().unwrap()).collect(),
    }
}

#[test]
fn zapster_speaks_draft_6() {
    let lines = [
        "RateLimit-Policy: 3;w=1",
        "RateLimit-Limit: 3",
        "ratelimit-remaining: 2",
        "RATELIMIT-RESET: 1",
    ];
    assert_eq!(hints(&lines), level(3, 2, 1, &["3/1s"]));
}

#[test]
fn wappfys_reset_counts_from_the_answers_own_date_or_else_from_now() {
    let lines = [
        "X-RateLimit-Limit: 100",
        "X-RateLimit-Remaining: 87",
        "X-RateLimit-Reset: 1707580800",
        DATE,
    ];
    assert_eq!(hints(&lines), level(100, 87, 30, &[]));
    assert_eq!(hints(&lines[..3]), level(100, 87, 10, &[]));
}

#[test]
fn draft_3_gives_the_binding_limit_and_then_policies() {
    let read = hints(&[
        "RateLimit-Limit: 50, 50;w=60, 10;w=1",
        "RateLimit-Remaining: 4",
        "RateLimit-Reset: 9",
    ]);
    assert_eq!(read, level(50, 4, 9, &["10/1s", "50/1m"]));
}

#[test]
fn draft_7_may_leave_out_remaining() {
    assert_eq!(hints(&["RateLimit: limit=100, remaining=50, reset=5"]), level(100, 50, 5, &[]));
    assert_eq!(hints(&["RateLimit: limit=100, reset=5"]).remaining, None);
}

#[test]
fn draft_8_joins_lists_by_name_and_counts_only_requests() {
    let read = hints(&[
        r#"RateLimit: "burst"; r=8; t=1, "bytes";r=0;t=500"#,
        r#"RateLimit: "a,\"b\";r=1"; r=5; t=30; pk=:cHJvamVjdA==:"#,
        r#"RateLimit-Policy: "burst"; q=10; w=1, "bytes";q=9;qu="content-bytes";w=600"#,
        r#"RateLimit-Policy: "a,\"b\";r=1"; q=100; qu="requests"; w=60"#,
    ]);
    assert_eq!(read, level(100, 5, 30, &["10/1s", "100/1m"]));
}

#[test]
fn a_wait_is_a_delay_an_epoch_or_a_date() {
    for (value, wait) in [
        ("58", 58_000),
        ("0", 0),
        ("0.493", 493),
        ("1707580800", 30_000),
        ("1707580800.123", 30_123),
        ("1707580800706", 30_706),
        ("1707580760", 0),
        ("Sat, 10 Feb 2024 16:00:00 GMT", 30_000),
        ("315360000", 315_360_000_000),
    ] {
        let read =
            hints(&[&format!("Retry-After: {value}"), &format!("RateLimit-Reset: {value}"), DATE]);
        assert_eq!((read.retry_after, read.reset), (ms(wait), ms(wait)), "{value}");
    }
}

#[test]
fn a_header_sent_twice_gives_the_lowest_remaining_and_the_longest_wait() {
    let read = hints(&[
        "X-RateLimit-Remaining: 7, 5",
        "X-Rate-Limit-Remaining: 6",
        "X-RateLimit-Limit: 20, 10",
        "X-RateLimit-Reset: 7, 9",
        "RateLimit-Policy: 9;w=1, 7;w=1, 8;w=1",
        "Retry-After: Sat, 10 Feb 2024 15:59:40 GMT, Sat, 10 Feb 2024 16:00:00 GMT",
        "Retry-After: 7",
        DATE,
    ]);
    assert_eq!(read, Hints { retry_after: ms(30_000), ..level(10, 5, 9, &["7/1s"]) });
}

#[test]
fn junk_is_left_out_and_is_not_zero() {
    for junk in ["", "soon", "-1", "1e3", "NaN", "inf", "1.2.3", "٣", &"9".repeat(400)] {
        let names = ["Retry-After", "RateLimit-Limit", "RateLimit-Remaining", "RateLimit-Reset"];
        let mut lines = names.map(|name| format!("{name}: {junk}")).to_vec();
        lines.push(format!("RateLimit-Policy: {junk};w=1, 3;w={junk}, 0;w=1, 3;w=0"));
        assert_eq!(hints(&lines.iter().map(String::as_str).collect::<Vec<_>>()), Hints::default());
    }
    assert_eq!(hints(&["Retry-After: 1000000000"]).retry_after, None);
}

#[test]
fn a_cached_answer_says_nothing() {
    assert_eq!(hints(&["RateLimit-Remaining: 0", "Age: 12"]), Hints::default());
    assert_eq!(hints(&["RateLimit-Remaining: 0", "Age: 0"]).remaining, Some(0));
}

#[test]
fn other_headers_are_not_read() {
    for name in ["Set-Cookie", "X-RateLimit-Token", "RateLimité", "é", ""] {
        assert!(!is_read(name), "{name}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_headers_give_bounded_waits_and_policies_that_apply_together(
        lines in prop::collection::vec(
            (
                "(X-)?RateLimit(-Limit|-Remaining|-Reset|-Policy)?|Retry-After|Date|\\PC{0,14}",
                r#"([0-9]{1,22}|[0-9]{1,2};w=[0-9]{1,3},|[.,;= "\\]|;[wqrt]=|limit=|reset=|GMT|\PC){0,12}"#,
            ),
            0..10,
        )
    ) {
        let read = read(lines.iter().map(|(name, value)| (&**name, &**value)), UNIX_EPOCH);
        prop_assert!(read.retry_after.max(read.reset) <= Some(Duration::from_secs(1_000_000_000_000)));
        prop_assert_eq!(Limit::ordered(read.policies.clone()), Ok(read.policies));
    }
}
