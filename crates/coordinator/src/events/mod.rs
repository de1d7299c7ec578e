//! The `Events` service, and the reading of events that it shares with Watch and webhooks.

mod feed;
mod follow;
mod poster;
mod tasks;
mod webhooks;

pub use feed::Topic;
pub use poster::EventJson;
use ritmo_core::{access::Need, bounds};
use ritmo_proto::{
    FollowRequest, FollowResponse, GetWebhookRequest, GetWebhookResponse, ReadRequest,
    ReadResponse, RemoveWebhookRequest, RemoveWebhookResponse, SetWebhookRequest,
    SetWebhookResponse, events_server::Events,
};
use ritmo_store::outbox::News;
use tonic::{Request, Response, Status};
pub use webhooks::problem as webhook_problem;

use self::{feed::Call, poster::Courier, tasks::Tasks};
use crate::{
    Coordinator,
    access::{Caller, Gate},
    fault::Fault,
    streams::Outgoing,
};

const DEFAULT_PAGE: usize = 100;

/// This coordinator's tasks that read events. An account has them only while they have work.
pub struct Readers {
    feeds: Tasks<Call>,
    posters: Tasks<()>,
    courier: Courier,
}

impl Readers {
    pub fn new(event_json: EventJson) -> Self {
        let (feeds, posters) = Default::default();
        Self { feeds, posters, courier: Courier::new(event_json) }
    }
}

impl Coordinator {
    pub(crate) fn hear_of_events(&self, news: &News) {
        if news.events {
            self.readers.feeds.tell_if_running(&news.account, Call::Look);
        }
        if news.webhook {
            let start = |inbox| poster::run(self.clone(), self.store.outbox(&news.account), inbox);
            self.readers.posters.tell(&news.account, (), &self.stopping, start);
        }
    }

    /// Has those who watch or follow an account find out that it has been purged.
    pub(crate) fn restart_feed(&self, account: &str) {
        self.readers.feeds.tell_if_running(account, Call::Restart);
    }

    /// After hints may have been lost, or Redis may have taken events back.
    pub(crate) fn restart_feeds(&self) {
        self.readers.feeds.tell_all(|| Call::Restart);
    }
}

#[tonic::async_trait]
impl Events for Gate {
    type FollowStream = Outgoing<FollowResponse>;

    async fn read(&self, request: Request<ReadRequest>) -> Result<Response<ReadResponse>, Status> {
        self.call(("Events", "Read"), Need::Read, request, read).await
    }

    async fn follow(
        &self,
        request: Request<FollowRequest>,
    ) -> Result<Response<Self::FollowStream>, Status> {
        self.stream(Need::Read, request, follow::serve).await
    }

    async fn set_webhook(
        &self,
        request: Request<SetWebhookRequest>,
    ) -> Result<Response<SetWebhookResponse>, Status> {
        self.call(("Events", "SetWebhook"), Need::Manage, request, webhooks::set).await
    }

    async fn get_webhook(
        &self,
        request: Request<GetWebhookRequest>,
    ) -> Result<Response<GetWebhookResponse>, Status> {
        self.call(("Events", "GetWebhook"), Need::Manage, request, webhooks::get).await
    }

    async fn remove_webhook(
        &self,
        request: Request<RemoveWebhookRequest>,
    ) -> Result<Response<RemoveWebhookResponse>, Status> {
        self.call(("Events", "RemoveWebhook"), Need::Manage, request, webhooks::remove).await
    }
}

async fn read(caller: Caller, request: ReadRequest) -> Result<ReadResponse, Fault> {
    let outbox = caller.account(&request.account).await?.outbox();
    let size = match request.page_size as usize {
        0 => DEFAULT_PAGE,
        size => size.min(bounds::PAGE),
    };
    let page = outbox.events(outbox.after(&request.after)?, size).await?;
    let events = page.events.into_iter().map(|(_, event)| event).collect();
    Ok(ReadResponse { events, cursor: outbox.cursor(page.next), more: page.more })
}
