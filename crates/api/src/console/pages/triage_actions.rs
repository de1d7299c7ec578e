//! Retries, cancels and resolves messages, one or many, after asking.

use futures_util::{StreamExt, TryStreamExt, stream};
use maud::html;
use ritmo_campaign::batches;
use ritmo_core::{Invalid, random_key};
use ritmo_proto::{
    CancelRequest, Counts, Filter, GetRequest, Job, JobState, ResolveRequest, RetryRequest, Reuse,
    Selection, StatusRequest,
};

use super::{account, messages};
use crate::{
    calls,
    console::{
        forms, links, parts,
        reply::{Answer, Reply},
        visit::Visit,
        words::jobs,
    },
    problem::Problem,
};

/// The ticked messages that are read at once.
const AT_ONCE: usize = 25;
/// Those that a question names.
const NAMED: usize = 5;

pub async fn act(v: &Visit) -> Answer {
    let (client, selection) = (v.client()?, selection(v)?);
    let list = links::with("/triage", &["account", "batch", "state"].map(|it| (it, v.field(it))));
    let back = links::own(v.field("back")).unwrap_or(&list);
    if !forms::is_confirmed(v) {
        return question(v, &selection, back).await;
    }
    let (jobs, by) = (Some(selection), v.name());
    let (changed, done) = match v.field("do") {
        "retry" => {
            let request_id = v.field("request").into();
            let request = RetryRequest { jobs, by, request_id, expires_at: None };
            (calls::retry(client, request).await?.changed, v.say("Queued again", "De volta à fila"))
        }
        "cancel" => {
            let changed = calls::cancel(client, CancelRequest { jobs }).await?.changed;
            (changed, v.say("Cancelled", "Envio cancelado"))
        }
        word @ ("sent" | "unsent") => {
            let state = if word == "sent" { JobState::Sent } else { JobState::Failed };
            let request = ResolveRequest { jobs, state: state.into(), by };
            (calls::resolve(client, request).await?.changed, v.say("Marked", "Marcação feita"))
        }
        _ => return Err(forms::no_action()),
    };
    let notice = match changed {
        0 => fill!(
            v,
            "Nothing changed: that was already done, or came too late.",
            "Nada mudou: isso já tinha sido feito ou chegou tarde demais."
        ),
        _ => format!("{done}: {}.", v.messages(changed)),
    };
    Ok(Reply::go(back, notice))
}

fn selection(v: &Visit) -> Result<Selection, Invalid> {
    if v.given("all").is_some() {
        let mut filter = messages::filter(v);
        // With no state, a cancel also calls back the jobs that were claimed ahead.
        if v.field("do") == "cancel"
            && filter.state() == JobState::Queued
            && !filter.account.is_empty()
        {
            filter.set_state(JobState::Unspecified);
        }
        return Ok(Selection { job_ids: Vec::new(), filter: Some(filter) });
    }
    match Vec::from_iter(v.all("id").map(String::from)) {
        none if none.is_empty() => Err(Invalid::new("id", "no message is selected")),
        job_ids => Ok(Selection { job_ids, filter: None }),
    }
}

async fn question(v: &Visit, selection: &Selection, back: &str) -> Answer {
    let which = match selection.job_ids.len() {
        0 => v.say("every message of the list", "todas as mensagens da lista").into(),
        count => v.messages(count as u64),
    };
    let (ticked, filter) = (ticked(v, selection).await?, messages::filter(v));
    let total = if selection.filter.is_some() { total(v, &filter).await? } else { None };
    let has_doubtful = ticked.iter().any(jobs::may_have_arrived)
        || selection.filter.as_ref().is_some_and(|filter| filter.state() != JobState::Failed);
    let may_double = v.field("do") == "retry" && has_doubtful;
    let (question, why, button) = match v.field("do") {
        "retry" if may_double => (
            fill!(v, "Send {which} again?", "Enviar {which} de novo?"),
            v.say(
                "The provider may already have delivered it, so it may arrive twice. If you can, look at the chat first.",
                "O provedor pode já ter feito a entrega, então a mensagem pode chegar duas vezes. Se puder, veja a conversa antes.",
            ),
            v.say(
                "Send again, even if it arrives twice",
                "Enviar de novo, mesmo que chegue duas vezes",
            ),
        ),
        "retry" => (
            fill!(v, "Send {which} again?", "Enviar {which} de novo?"),
            v.say(
                "The last attempt did not get through, so it is safe to make another.",
                "A última tentativa não chegou ao destino, então é seguro fazer outra.",
            ),
            v.say("Send again", "Enviar de novo"),
        ),
        "cancel" => (
            fill!(v, "Cancel {which}?", "Cancelar {which}?"),
            v.say(
                "Nothing more is tried. What has already gone out cannot be called back.",
                "Não haverá novas tentativas. O que já saiu não pode ser desfeito.",
            ),
            v.say("Cancel sending", "Cancelar envio"),
        ),
        "sent" => (
            fill!(v, "Mark {which} as sent?", "Confirmar o envio de {which}?"),
            v.say(
                "Do this once you have seen it in the chat. It sends nothing, and cannot be undone.",
                "Faça isso depois de ver na conversa. Nada é enviado, e não dá para desfazer.",
            ),
            v.say("Mark as sent", "Marcar como enviada"),
        ),
        "unsent" => (
            fill!(v, "Mark {which} as not sent?", "Confirmar que não houve envio de {which}?"),
            v.say(
                "It then counts as failed, and you can send it again from there.",
                "Ela passa a contar como falha, e você pode enviar de novo por lá.",
            ),
            v.say("Mark as not sent", "Marcar como não enviada"),
        ),
        _ => return Err(forms::no_action()),
    };
    let details = html! {
        @if selection.filter.is_some() {
            dl.facts {
                @if let Some(total) = total {
                    (parts::fact(
                        v.say("Right now", "Neste momento"),
                        html! { b { (v.messages(total)) } },
                    ))
                }
                (parts::fact(
                    v.say("Account", "Conta"),
                    v.given("account").unwrap_or(v.say("All accounts", "Todas as contas")),
                ))
                (parts::fact(v.say("Campaign", "Campanha"), &filter.batch))
                (parts::fact(v.say("State", "Situação"), jobs::states(v, filter.state()).1))
            }
        }
        dl.facts {
            @for (to, text) in ticked.iter().take(NAMED).map(|job| messages::summary(v, job)) {
                (parts::fact(&to, html! { span.clipped dir="auto" { (text) } }))
            }
            @if ticked.len() > NAMED {
                (parts::fact("…", format!("+{}", v.messages((ticked.len() - NAMED) as u64))))
            }
        }
        p.note[may_double].warn[may_double] { (why) }
        // With it, a second click or a reload retries nothing twice.
        (forms::hidden(&[("request", &random_key())]))
    };
    let is_grave = may_double || v.field("do") == "cancel";
    Ok(forms::confirm(v, &question, details, (button, is_grave), back))
}

/// They are read again, as one may have become unknown since it was listed.
async fn ticked(v: &Visit, selection: &Selection) -> Result<Vec<Job>, Problem> {
    let client = v.client()?;
    let get = |job_id| calls::get(client, GetRequest { job_id });
    let all = stream::iter(selection.job_ids.clone()).map(get).buffered(AT_ONCE);
    all.map_ok(|found| found.job.unwrap_or_default()).try_collect().await
}

/// How many messages a list has, where something counts them.
async fn total(v: &Visit, filter: &Filter) -> Result<Option<u64>, Problem> {
    let counts = match (filter.account.as_str(), filter.batch.as_str()) {
        ("", "") => {
            let request =
                StatusRequest { limit: 1, reuse: Reuse::Ranking.into(), ..Default::default() };
            calls::status(v.client()?, request).await?.totals.map(|all| Counts {
                queued: all.open_jobs,
                failed: all.failed_jobs,
                unknown: all.unknown_jobs,
                ..Counts::default()
            })
        }
        ("", _) => None,
        (name, "") => account::status(v, name, false).await?.counts,
        (name, batch) => batches::get(v.client()?, name, batch).await?.counts,
    };
    Ok(counts.and_then(|counts| match filter.state() {
        JobState::Queued => Some(counts.queued),
        JobState::Failed => Some(counts.failed),
        JobState::Unknown => Some(counts.unknown),
        _ => None,
    }))
}
