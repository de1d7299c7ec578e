//! One task for each account that needs one. It starts with a message, and ends when it has no work.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

type Senders<M> = Arc<Mutex<HashMap<String, mpsc::UnboundedSender<M>>>>;

pub struct Tasks<M>(Senders<M>);

impl<M> Default for Tasks<M> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

/// A task's end of its channel.
pub struct Mailbox<M> {
    pub messages: mpsc::UnboundedReceiver<M>,
    account: String,
    senders: Senders<M>,
}

impl<M> Mailbox<M> {
    /// Returns whether the task may end, as it may unless a message waits.
    pub fn close(&self) -> bool {
        let mut senders = self.senders.lock();
        self.messages.is_empty() && senders.remove(&self.account).is_some()
    }
}

impl<M> Tasks<M> {
    /// Sends a message to the account's task, which it starts if there is none.
    pub fn tell<F: Future<Output = ()> + Send + 'static>(
        &self,
        account: &str,
        message: M,
        stop: &CancellationToken,
        start: impl FnOnce(Mailbox<M>) -> F,
    ) {
        let mut senders = self.0.lock();
        let sender = senders.entry(account.into()).or_insert_with(|| {
            let (sender, messages) = mpsc::unbounded_channel();
            let mailbox = Mailbox { messages, account: account.into(), senders: self.0.clone() };
            tokio::spawn(stop.clone().run_until_cancelled_owned(start(mailbox)));
            sender
        });
        // It fails only once the coordinator is stopping.
        let _ = sender.send(message);
    }

    pub fn tell_if_running(&self, account: &str, message: M) {
        let _ = self.0.lock().get(account).map(|sender| sender.send(message));
    }

    pub fn tell_all(&self, message: impl Fn() -> M) {
        self.0.lock().values().for_each(|sender| _ = sender.send(message()));
    }
}
