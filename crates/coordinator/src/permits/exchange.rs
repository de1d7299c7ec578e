//! One Exchange stream.

use std::collections::{HashMap, hash_map::Entry};

use ritmo_core::Invalid;
use ritmo_proto::{Answer, Ask, ExchangeRequest, ExchangeResponse, answer};
use tokio::sync::mpsc;
use tonic::Streaming;

use super::terms;
use crate::{
    Coordinator,
    fault::Fault,
    streams::Sender,
    trace,
    waiting::{Decision, Reply, Ticket},
};

/// Answers in one message, which keeps it well under the size that clients take.
const MOST_ANSWERS: usize = 4096;
const TRACEPARENT_BYTES: usize = 55;

struct Exchange {
    coordinator: Coordinator,
    /// The ticket and the traceparent of each ask that has no answer yet.
    open: HashMap<u64, (Ticket, String)>,
    replies: mpsc::UnboundedSender<(u64, Decision)>,
    decisions: mpsc::UnboundedReceiver<(u64, Decision)>,
    answers: Vec<Answer>,
}

pub(super) async fn serve(
    coordinator: Coordinator,
    mut requests: Streaming<ExchangeRequest>,
    out: Sender<ExchangeResponse>,
) -> Result<(), Fault> {
    let (replies, decisions) = mpsc::unbounded_channel();
    let mut exchange =
        Exchange { coordinator, open: HashMap::new(), replies, decisions, answers: Vec::new() };
    let (mut arrived, mut listening) = (Vec::new(), true);
    while listening || !exchange.open.is_empty() {
        tokio::select! {
            biased;
            _ = exchange.decisions.recv_many(&mut arrived, MOST_ANSWERS) => {
                arrived.drain(..).for_each(|(id, decision)| exchange.answer(id, decision));
            }
            request = requests.message(), if listening => match request {
                Ok(Some(request)) => exchange.take(request).await,
                Ok(None) => listening = false,
                Err(status) => return out.fail(status).await,
            },
        }
        while !exchange.answers.is_empty() {
            let rest = exchange.answers.split_off(exchange.answers.len().min(MOST_ANSWERS));
            out.send(ExchangeResponse { answers: std::mem::replace(&mut exchange.answers, rest) })
                .await?;
        }
    }
    Ok(())
}

impl Exchange {
    async fn take(&mut self, request: ExchangeRequest) {
        let shared = self.coordinator.clone();
        // Reports first: the asks beside them may need the slots that they free.
        for report in &request.reports {
            let notice =
                terms::notice(&shared.directory, report, &report.traceparent).map_err(Fault::from);
            if let Err(error) = notice.and_then(|notice| shared.waiting.report(notice, None)) {
                tracing::debug!(%error, "report dropped");
            }
        }
        let loaded = shared.directory.loaded().await.map_err(Fault::from);
        for ask in request.asks {
            let id = ask.id;
            if let Err(fault) = loaded.clone().and_then(|()| self.ask(ask)) {
                self.answers
                    .push(Answer { id, verdict: Some(answer::Verdict::Refusal(fault.into())) });
            }
        }
        for (ticket, _) in request.cancels.iter().filter_map(|id| self.open.remove(id)) {
            shared.waiting.cancel(&ticket);
        }
    }

    fn ask(&mut self, Ask { id, request, traceparent }: Ask) -> Result<(), Fault> {
        let Entry::Vacant(entry) = self.open.entry(id) else {
            return Err(Invalid::new("id", "belongs to an ask that is still open").into());
        };
        let want = terms::want(&self.coordinator.directory, &request.unwrap_or_default())?;
        let ticket = self.coordinator.waiting.ask(want, Reply::Tagged(self.replies.clone(), id))?;
        entry.insert((
            ticket,
            if traceparent.len() == TRACEPARENT_BYTES { traceparent } else { String::new() },
        ));
        Ok(())
    }

    fn answer(&mut self, id: u64, decision: Decision) {
        let verdict = match (self.open.remove(&id), decision) {
            (Some((_, traceparent)), Ok(granted)) => {
                trace::waited_for_permit(&traceparent, &granted);
                answer::Verdict::Permit(terms::permit(&granted))
            }
            (Some(_), Err(fault)) => answer::Verdict::Refusal(fault.into()),
            (None, Ok(granted)) => return self.coordinator.waiting.give_back(&granted),
            (None, Err(_)) => return,
        };
        self.answers.push(Answer { id, verdict: Some(verdict) });
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.open.drain().for_each(|(_, (ticket, _))| self.coordinator.waiting.cancel(&ticket));
        while let Ok((id, decision)) = self.decisions.try_recv() {
            self.answer(id, decision);
        }
    }
}
