//! One Exchange stream.

use std::collections::{HashMap, hash_map::Entry};

use ritmo_core::Invalid;
use ritmo_proto::{Answer, Ask, ExchangeRequest, ExchangeResponse, answer};
use tokio::sync::mpsc;
use tonic::Streaming;

use super::terms;
use crate::{
    access::Caller,
    fault::Fault,
    streams::Sender,
    trace,
    waiting::{Decision, Reply, Ticket},
};

/// Answers in one message, which keeps it well under the size that clients take.
const MOST_ANSWERS: usize = 4096;
const TRACEPARENT_BYTES: usize = 55;

/// An ask that has no answer yet.
struct OpenAsk {
    ticket: Ticket,
    traceparent: String,
    success_may_throttle: bool,
}

struct Exchange {
    caller: Caller,
    open: HashMap<u64, OpenAsk>,
    replies: mpsc::UnboundedSender<(u64, Decision)>,
    decisions: mpsc::UnboundedReceiver<(u64, Decision)>,
    answers: Vec<Answer>,
}

pub(super) async fn serve(
    caller: Caller,
    mut requests: Streaming<ExchangeRequest>,
    out: Sender<ExchangeResponse>,
) -> Result<(), Fault> {
    let (replies, decisions) = mpsc::unbounded_channel();
    let mut exchange =
        Exchange { caller, open: HashMap::new(), replies, decisions, answers: Vec::new() };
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
        let caller = self.caller.clone();
        // Reports first: the asks beside them may need the slots that they free.
        for report in &request.reports {
            let notice = terms::notice(&caller, report, &report.traceparent);
            if let Err(error) = notice.and_then(|notice| caller.waiting().report(notice, None)) {
                tracing::debug!(%error, "report dropped");
            }
        }
        let loaded = caller.budgets_loaded().await;
        for ask in request.asks {
            let id = ask.id;
            if let Err(fault) = loaded.clone().and_then(|()| self.ask(ask)) {
                self.answers
                    .push(Answer { id, verdict: Some(answer::Verdict::Refusal(fault.into())) });
            }
        }
        for OpenAsk { ticket, .. } in request.cancels.iter().filter_map(|id| self.open.remove(id)) {
            caller.waiting().cancel(&ticket);
        }
    }

    fn ask(&mut self, Ask { id, request, traceparent }: Ask) -> Result<(), Fault> {
        let Entry::Vacant(entry) = self.open.entry(id) else {
            return Err(Invalid::new("id", "belongs to an ask that is still open").into());
        };
        let want = terms::want(&self.caller, &request.unwrap_or_default())?;
        let success_may_throttle = want.pace.success_may_throttle;
        let ticket = self.caller.waiting().ask(want, Reply::Tagged(self.replies.clone(), id))?;
        let traceparent =
            if traceparent.len() == TRACEPARENT_BYTES { traceparent } else { String::new() };
        entry.insert(OpenAsk { ticket, traceparent, success_may_throttle });
        Ok(())
    }

    fn answer(&mut self, id: u64, decision: Decision) {
        let verdict = match (self.open.remove(&id), decision) {
            (Some(ask), Ok(granted)) => {
                trace::waited_for_permit(&ask.traceparent, &granted);
                answer::Verdict::Permit(terms::permit(&granted, ask.success_may_throttle))
            }
            (Some(_), Err(fault)) => answer::Verdict::Refusal(fault.into()),
            (None, Ok(granted)) => return self.caller.waiting().give_back(&granted),
            (None, Err(_)) => return,
        };
        self.answers.push(Answer { id, verdict: Some(verdict) });
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.open.drain().for_each(|(_, ask)| self.caller.waiting().cancel(&ask.ticket));
        while let Ok((id, decision)) = self.decisions.try_recv() {
            self.answer(id, decision);
        }
    }
}
