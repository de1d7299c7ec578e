//! Limits inside a budget.

use std::sync::Arc;

use ritmo_core::{
    Providers,
    provider::{ProviderConfig, ScopeConfig},
};

use super::*;
use crate::{metrics::Meter, waiting::Pacing};

/// A budget with the scopes `chat` and `route`.
fn scoped(budget: &str, chat: &str, route: &str) -> Rig {
    let limits = |limit: &str| Some(vec![limit.parse().unwrap()]);
    let scope = |(name, limit): (&str, _)| {
        let key = Some(format!("header:{name}"));
        (name.into(), ScopeConfig { key, limits: limits(limit), burst: None })
    };
    let scopes = [("chat", chat), ("route", route)].map(scope).into();
    let config = ProviderConfig { limits: limits(budget), scopes, ..ProviderConfig::default() };
    let providers = Providers::new([("test".into(), config)].into()).unwrap();
    let (provider, mut rig) = (providers.get("test").unwrap(), Rig::new(plan(budget)));
    rig.pacing = Arc::new(Pacing::new(plan(budget), Meter::unseen()).with_scopes_of(provider));
    rig
}

impl Rig {
    fn within(&self, keys: &[(&str, &str)]) -> Want {
        let want = |(name, key): &(&str, &str)| self.pacing.scope(name).unwrap().want(key, true);
        Want { scopes: keys.iter().map(want).collect(), ..self.one() }
    }

    /// Answers each of so many permits at once. Returns when each ask got its own.
    async fn serve(&mut self, count: usize) -> Vec<(u64, f64)> {
        let mut times = Vec::new();
        for _ in 0..count {
            let (id, granted) = self.next().await;
            let (granted, now) = (granted.unwrap(), self.now);
            assert!(now < self.time_of(granted.stale_at));
            let end = self.answer::<&str>(200, &[]);
            self.report(id as usize % 3, granted.id(), end, Some(now));
            times.push((id, now));
        }
        times
    }

    fn keys(&self) -> usize {
        self.server.query(&["DBSIZE"]).unwrap()
    }
}

#[tokio::test]
async fn every_limit_holds_and_every_ask_is_served_in_any_mix_of_scopes() {
    for seed in 0..12 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let [budget, chat, route] = [rng.usize(2..20), rng.usize(1..4), rng.usize(1..10)];
        let mut rig =
            scoped(&format!("{budget}/1s"), &format!("{chat}/2s"), &format!("{route}/1s"));
        let keys = Vec::from_iter((0..90).map(|_| [rng.char('a'..='h'), rng.char('x'..='y')]));
        for (id, [chat, route]) in (0..).zip(&keys) {
            let want = rig.within(&[("chat", &chat.to_string()), ("route", &route.to_string())]);
            rig.ask(rng.usize(..3), id, Want { rank: rng.usize(..3), ..want });
        }
        let served = rig.serve(keys.len()).await;
        let most = |key: Option<char>, window| {
            let has_it = |id: u64| key.is_none_or(|key| keys[id as usize].contains(&key));
            most_within(
                &Vec::from_iter(served.iter().filter(|it| has_it(it.0)).map(|it| it.1)),
                window,
            )
        };
        assert!(most(None, 1000.0) <= budget, "seed {seed}");
        assert!(('a'..='h').all(|key| most(Some(key), 2000.0) <= chat), "seed {seed}");
        assert!(('x'..='y').all(|key| most(Some(key), 1000.0) <= route), "seed {seed}");
        let count = |key| keys.iter().filter(|it| it.contains(&key)).count() as f64;
        let needed = ('a'..='h').map(|key| 2.0 * count(key) / chat as f64);
        let needed = needed.chain(('x'..='y').map(|key| count(key) / route as f64));
        let least = needed.fold(90.0 / budget as f64, f64::max);
        assert!(rig.now < 2000.0 * least, "seed {seed}: {} ms for {least} s", rig.now);
    }
}

#[tokio::test]
async fn a_full_scope_holds_back_no_request_of_another() {
    let mut rig = scoped("10/1s", "1/1m", "5/1s");
    for id in 0..60 {
        let chat = if id < 50 { "busy".into() } else { id.to_string() };
        let want = rig.within(&[("chat", &chat), ("route", "send")]);
        rig.ask(0, id, want);
    }
    let served = rig.serve(11).await;
    assert_eq!(
        Vec::from_iter(served.iter().map(|it| it.0)),
        Vec::from_iter([0].into_iter().chain(50..60))
    );
    assert!(rig.now < 2200.0, "{served:?}");
    let busy = Want { max_wait: Some(Duration::from_secs(5)), ..rig.within(&[("chat", "busy")]) };
    assert!(matches!(rig.decide(0, busy).await, Err(Fault::Wait { cause: Cause::Scope, .. })));
}

#[tokio::test]
async fn an_answer_pauses_or_teaches_the_scope_that_it_names_and_no_other() {
    let policy = [("ratelimit-policy", "1;w=30")];
    for (status, lines) in [(429, [("retry-after", "30")]), (200, policy)] {
        let mut rig = scoped("100/1s", "50/1s", "50/1s");
        let asking = |rig: &Rig, chat| rig.within(&[("chat", chat), ("route", "send")]);
        let granted = rig.decide(0, asking(&rig, "a")).await.unwrap();
        let (end, now) = (rig.answer(status, &lines), rig.now);
        rig.report_on(1, granted.id(), (end, "chat"), Some(now));
        rig.pass(5.0).await;
        for (id, chat) in [(0, "a"), (1, "b"), (2, "b")] {
            let want = asking(&rig, chat);
            rig.ask(0, id, want);
        }
        let served = rig.serve(3).await;
        let seconds =
            Vec::from_iter(served.iter().map(|(id, at)| (*id, (at / 5000.0).round() * 5.0)));
        assert_eq!(seconds, [(1, 0.0), (2, 0.0), (0, 30.0)], "{status}");
    }
}

#[tokio::test]
async fn a_bulk_request_far_back_in_the_queue_does_not_keep_an_urgent_one_from_its_scope() {
    let mut rig = scoped("3/1s", "1/1s", "50/1s");
    for id in 0..=200 {
        let want = if id < 200 { rig.one() } else { rig.within(&[("chat", "a")]) };
        rig.ask(0, id, Want { rank: 2, ..want });
    }
    rig.serve(3).await;
    let urgent = Want { rank: 0, ..rig.within(&[("chat", "a")]) };
    rig.ask(0, 999, urgent);
    let served = rig.serve(199).await;
    assert!(served.iter().any(|(id, at)| *id == 999 && *at < 6000.0), "{served:?}");
    assert_eq!(served.last().unwrap().0, 200);
}

#[tokio::test]
async fn a_cancelled_ask_frees_its_scope_and_every_scope_expires() {
    let mut rig = scoped("1/2s", "1/1m", "50/1s");
    let keys = (rig.send(1).await, rig.keys()).1;
    let want = rig.within(&[("chat", "a")]);
    let ticket = rig.ask(0, 0, want).unwrap();
    rig.pass(100.0).await;
    let now = rig.instant();
    rig.replicas[0].budgets.cancel(&ticket, now);
    let granted = rig.decide(1, rig.within(&[("chat", "a")])).await.unwrap();
    assert!(rig.now < 2100.0, "{}", rig.now);
    assert_eq!(rig.keys(), keys + 1);
    let key = format!("ritmo:ledger:{{{}}}", granted.id().scopes[0].0.within(&rig.budget));
    assert!((60..100).contains(&rig.server.query::<i64>(&["TTL", &key]).unwrap()));
}
