// A real coordinator on a real Redis. The rustdoc examples include this file too.

pub struct Live {
    pub url: String,
    pub stop: tokio_util::sync::CancellationToken,
    pub redis: std::sync::Arc<ritmo_testkit::Redis>,
}

impl Live {
    /// It knows the account `shop`, which no worker serves.
    pub async fn start() -> Self {
        Self::on(ritmo_testkit::Redis::start().into()).await
    }

    pub async fn on(redis: std::sync::Arc<ritmo_testkit::Redis>) -> Self {
        let config =
            ritmo_store::RedisConfig { url: Some(redis.url().into()), ..Default::default() };
        let settings = ritmo_coordinator::Settings {
            providers: ritmo_core::Providers::new(Default::default()).unwrap(),
            accounts: [("shop".into(), "zapster".into())].into(),
            own_keys: Default::default(),
            keys: Default::default(),
            tls: None,
            retention: std::time::Duration::from_secs(3600),
            max_backlog: 1000,
            max_waiters: 1000,
            upgrade_after: std::time::Duration::ZERO,
            event_json: |_| String::new(),
        };
        let store = ritmo_store::Store::new(&config).unwrap();
        let mut metrics = prometheus_client::registry::Registry::default();
        let coordinator = ritmo_coordinator::Coordinator::new(store, settings, &mut metrics);
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (stop, mut ready) = (tokio_util::sync::CancellationToken::new(), coordinator.ready());
        let stopped = stop.clone();
        tokio::spawn(async move { coordinator.serve(listener, stopped).await });
        ready.wait_for(|ready| *ready).await.unwrap();
        Self { url, stop, redis }
    }
}
