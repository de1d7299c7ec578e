//! Serves gRPC, and keeps up with Redis meanwhile.

use std::{convert::Infallible, pin::pin, time::Duration};

use futures_util::stream::unfold;
use ritmo_core::bounds;
use ritmo_listener::{Acceptor, Silence};
use ritmo_proto::{
    accounts_server::AccountsServer, admin_server::AdminServer, api_keys_server::ApiKeysServer,
    campaigns_server::CampaignsServer, events_server::EventsServer, outbox_server::OutboxServer,
    permits_server::PermitsServer, receipts_server::ReceiptsServer, replays_server::ReplaysServer,
};
use ritmo_store::Hint;
use tokio::{net::TcpListener, sync::Notify, time::timeout};
use tokio_util::sync::CancellationToken;
use tonic::transport::{Error, Server};
use tonic_health::{ServingStatus, server::HealthReporter};

use crate::{Coordinator, access::Gate};

/// After this, or up to half as long again, a client is asked to reconnect, so that new
/// coordinators get their share. Its open calls and streams go on.
const CONNECTION_AGE: Duration = Duration::from_secs(120);
const STREAMS_PER_CONNECTION: u32 = 100_000;
const PING_EVERY: Duration = Duration::from_secs(10);
const PING_TIMEOUT: Duration = Duration::from_secs(20);
/// Pings begin only after the TLS and HTTP/2 handshakes, so those need a limit of their own.
const SILENCE: Silence = Silence {
    at_first: Duration::from_secs(5),
    later: Some(PING_EVERY.saturating_add(PING_TIMEOUT)),
};
/// How long a stop waits for open calls, and then for reports to reach Redis.
const LINGER: Duration = Duration::from_secs(3);
/// The timer behind hints about the registry.
const REFRESH_EVERY: Duration = Duration::from_secs(5);

impl Coordinator {
    /// Serves until `stop`. Then it refuses its waiters and ends its streams, so that they move on.
    pub async fn serve(&self, listener: TcpListener, stop: CancellationToken) -> Result<(), Error> {
        let (health, health_service) = tonic_health::server::health_reporter();
        self.set_ready(&health, false).await;
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(ritmo_proto::DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        let mut server = Server::builder()
            .max_connection_age(CONNECTION_AGE.mul_f64(1.0 + fastrand::f64() / 2.0))
            .max_concurrent_streams(STREAMS_PER_CONNECTION)
            // Waiters may all cancel at once, which must not look like an attack.
            .http2_max_pending_accept_reset_streams(Some(STREAMS_PER_CONNECTION as usize))
            .http2_keepalive_interval(Some(PING_EVERY))
            .http2_keepalive_timeout(Some(PING_TIMEOUT));
        if let Some(tls) = self.tls.clone() {
            server = server.tls_config(tls)?;
        }
        let gate = Gate::new(self.clone());
        let router = server
            .add_service(health_service)
            .add_optional_service(reflection().build_v1().ok())
            .add_optional_service(reflection().build_v1alpha().ok())
            .add_service(
                PermitsServer::new(gate.clone()).max_decoding_message_size(bounds::GRPC_BYTES),
            )
            .add_service(
                OutboxServer::new(gate.clone()).max_decoding_message_size(bounds::GRPC_BYTES),
            )
            .add_service(CampaignsServer::new(gate.clone()))
            .add_service(ReplaysServer::new(gate.clone()))
            .add_service(AccountsServer::new(gate.clone()))
            .add_service(ApiKeysServer::new(gate.clone()))
            .add_service(EventsServer::new(gate.clone()))
            .add_service(ReceiptsServer::new(gate.clone()))
            .add_service(AdminServer::new(gate));
        let incoming =
            unfold(Acceptor::new(listener, "coordinator", SILENCE), async |mut listener| {
                Some((Ok::<_, Infallible>(listener.accept().await), listener))
            });
        let mut serving =
            pin!(router.serve_with_incoming_shutdown(incoming, self.stopping.cancelled()));

        let this = self.clone();
        let orders = move |budget: &_| this.directory.orders(budget);
        let waiting = tokio::spawn(self.waiting.clone().run(self.store.clone(), orders));
        let result = tokio::select! {
            result = &mut serving => Some(result),
            () = self.follow_readiness(&health) => None,
            () = self.store.keep_upgraded(self.upgrade_after) => None,
            () = self.follow_hints() => None,
            () = self.follow_registry() => None,
            () = self.publish_traffic() => None,
            () = stop.cancelled() => None,
        };
        self.set_ready(&health, false).await;
        self.waiting.close();
        self.stopping.cancel();
        let result = match result {
            Some(result) => result,
            // A health watch never ends by itself.
            None => timeout(LINGER, serving).await.unwrap_or(Ok(())),
        };
        let _ = timeout(LINGER, self.waiting.flush()).await;
        waiting.abort();
        result
    }

    async fn set_ready(&self, health: &HealthReporter, ready: bool) {
        self.ready.send_replace(ready);
        self.metrics.ready.set(ready.into());
        let status = if ready { ServingStatus::Serving } else { ServingStatus::NotServing };
        for service in ["", "ritmo.v1.Permits", "ritmo.v1.Outbox", "ritmo.v1.Admin"] {
            health.set_service_status(service, status).await;
        }
    }

    async fn follow_readiness(&self, health: &HealthReporter) {
        for ready in [true, false].into_iter().cycle() {
            self.store.until_ready_is(ready).await;
            self.set_ready(health, ready).await;
        }
    }

    async fn follow_hints(&self) {
        let mut hints = self.store.hints();
        // Reading the registry can take long while its shard is away, and outboxes must not wait.
        let reread = Notify::new();
        let listen = async {
            loop {
                match hints.recv().await.unwrap_or(Hint::Everything) {
                    Hint::Outbox(hint) => self.hear_of_outbox(&hint),
                    Hint::Registry => reread.notify_one(),
                    Hint::Everything => {
                        reread.notify_one();
                        self.waiting.recheck();
                        self.nudge_dispatchers();
                        self.restart_feeds();
                    }
                }
            }
        };
        let read = async {
            loop {
                let _ = self.directory.refresh().await;
                let _ = timeout(REFRESH_EVERY, reread.notified()).await;
            }
        };
        tokio::join!(listen, read);
    }
}
