//! The demo's coordinators and workers. They share a process, and nothing else but gRPC and Redis.

use anyhow::{Result, ensure};
use ritmo_client::Client;
use ritmo_proto::{Message, watch_response::Update};
use ritmo_sandbox::Sandbox;
use ritmo_worker::AccountConfig;

use super::{COORDINATORS, INSTANCE, SENDERS, TOKEN, config_for};
use crate::{
    private_redis::PrivateRedis,
    serve::{Parts, Running},
};

const ACCOUNT: &str = "demo";
const BATCH: &str = "orders";

pub struct Fleet {
    client: Client,
    /// Coordinators first.
    members: Vec<Running>,
}

impl Fleet {
    pub async fn start(redis: &PrivateRedis, sandbox: &Sandbox) -> Result<Self> {
        let mut config = config_for(sandbox)?;
        config
            .accounts
            .insert(ACCOUNT.into(), AccountConfig::with_token("zapster", TOKEN, INSTANCE));

        let (mut members, redis, none) = (Vec::new(), redis.config(), Parts::default());
        for _ in 0..COORDINATORS {
            members.push(Running::start(&config, Parts { coordinator: true, ..none }, &redis)?);
        }
        config.coordinator.urls = members.iter().map(|one| one.coordinator_url.clone()).collect();
        for coordinator in &members {
            coordinator.ready().await;
        }
        for number in 1..=SENDERS {
            config.worker.name = format!("worker-{number}");
            members.push(Running::start(&config, Parts { worker: true, ..none }, &redis)?);
        }
        for member in &members {
            member.ready().await;
        }
        Ok(Self { client: config.client(&[])?, members })
    }

    /// Queues the messages, and waits until none is queued or sending.
    pub async fn send(&self, messages: &[Message]) -> Result<()> {
        self.client.enqueue(ACCOUNT, BATCH, messages.to_vec()).await?;
        let mut watch = self.client.watch_batch(ACCOUNT, BATCH);
        let mut sent = 0;
        while let Some(Update::Counts(counts)) = watch.next().await? {
            sent = counts.sent;
        }
        ensure!(sent == messages.len() as u64, "Ritmo sent {sent} of {} messages", messages.len());
        Ok(())
    }

    pub async fn drain(mut self) {
        for member in self.members.iter_mut().rev() {
            member.drain().await;
        }
    }
}
