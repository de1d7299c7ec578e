//! One message: whether it arrived, and its way from queued to read.

use maud::{Markup, html};
use prost_types::Timestamp;
use ritmo_core::access::Need;
use ritmo_proto::{AccountStatus, Attempt, GetRequest, Job, JobState};

use super::{account, triage};
use crate::{
    calls,
    console::{
        forms, links,
        parts::{self, Tone, fact},
        reply::{Answer, Reply},
        visit::Visit,
        words::{accounts, jobs},
    },
};

pub async fn show(v: &Visit) -> Answer {
    let request = GetRequest { job_id: v.field("id").into() };
    let job = calls::get(v.client()?, request).await?.job.unwrap_or_default();
    let status = match job.state() {
        JobState::Queued => account::status(v, &job.account, false).await.ok(),
        _ => None,
    };
    let (message, standing) = (job.message.clone().unwrap_or_default(), jobs::of_job(v, &job));
    let (to, here) = (parts::recipient(&message.to), links::message(&job.id));
    let is_out_of_reach = matches!(job.state(), JobState::Sent | JobState::Sending);
    let others = html! {
        @if v.may(Need::Read) {
            a href=(links::with("/messages", &[("q", &to)])) {
                (v.say("All messages to this number", "Todas as mensagens para este número"))
            }
        }
    };
    let title = html! { (v.say("Message to ", "Mensagem para ")) span.whole { (to) } };
    let body = html! {
        (parts::heading(title, others, parts::live_switch(v)))
        div #message .stack data-live {
            section class={ "verdict " (standing.tone.class()) } {
                div {
                    h2 { (standing.label) }
                    p {
                        (standing.why)
                        @if let Some(status) = &status { " " (why_late(v, &job, status)) }
                    }
                    @if let Some(advice) = jobs::advice(v, &job) { p { (advice) } }
                }
                @if v.may(Need::Edit) && !is_out_of_reach {
                    form.actions method="post" action="/triage" {
                        (forms::hidden(&[("id", &job.id), ("back", &here)]))
                        (triage::buttons(v, job.state()))
                    }
                }
            }
            div.columns {
                section.card.stack {
                    h2 { (v.say("Timeline", "Linha do tempo")) } (timeline(v, &job))
                }
                section.card.stack {
                    h2 { (v.say("Message", "Mensagem")) }
                    (parts::bubble(v, &message))
                    (details(v, &job))
                }
            }
        }
    };
    // A browser's history keeps titles, so this one names nobody.
    Ok(Reply::page(v.say("Message", "Mensagem"), body))
}

fn why_late(v: &Visit, job: &Job, status: &AccountStatus) -> Markup {
    let start = jobs::scheduled(job);
    let waiting = status.waiting_batches.iter().find(|it| it.batch == job.batch);
    html! {
        @match (start, waiting.map(|it| it.opens_at)) {
            (_, Some(None)) => (v.say("Its campaign is paused.", "A campanha dela está pausada.")),
            (Some(_), _) => {
                (v.say("It is scheduled for ", "Está agendada para ")) (parts::time(start)) "."
            }
            (_, Some(opens)) => {
                (v.say("Its sending hours open again: ", "O horário de envio reabre: "))
                (parts::time(opens))
                "."
            }
            _ => { (parts::account_link(&job.account)) ": " (accounts::of_account(v, status).why) }
        }
    }
}

fn step(tone: Tone, title: &str, time: Option<Timestamp>, details: Markup) -> Markup {
    html! {
        li class=(tone.class()) {
            div { b { (title) } " " (parts::time_to_the_second(time)) } (details)
        }
    }
}

fn timeline(v: &Visit, job: &Job) -> Markup {
    let (by, is_sent) = (&job.resolved_by, job.state() == JobState::Sent);
    let end = match job.state() {
        JobState::Sent if !by.is_empty() => {
            fill!(v, "Marked as sent by {by}", "Marcada como enviada por {by}")
        }
        JobState::Failed if !by.is_empty() => {
            fill!(v, "Marked as not sent by {by}", "Marcada como não enviada por {by}")
        }
        JobState::Cancelled => v.say("Cancelled", "Cancelada").into(),
        JobState::Expired => v.say("Expired", "Expirada").into(),
        _ => String::new(),
    };
    let is_on_its_way = (job.state().is_open() || is_sent) && job.undeliverable_at.is_none();
    let delivered = v.say("Reached their phone", "Chegou ao celular");
    let read = v.say("Read", "Lida");
    html! {
        ol.timeline {
            (step(Tone::Good, v.say("Queued", "Entrou na fila"), job.created_at, html! {}))
            @for attempt in &job.attempts { (attempt_step(v, attempt)) }
            @if !end.is_empty() {
                (step(
                    if is_sent { Tone::Good } else { Tone::Calm },
                    &end,
                    job.updated_at,
                    html! {},
                ))
            }
            @if job.state() == JobState::Queued { (ahead(v, v.say("Sent", "Enviada"))) }
            @if job.undeliverable_at.is_some() {
                (step(
                    Tone::Bad,
                    v.say("The provider gave up", "O provedor desistiu"),
                    job.undeliverable_at,
                    html! { small { code { (job.undeliverable_code) } } },
                ))
            }
            @if job.delivered_at.or(job.read_at).is_some() {
                (step(Tone::Good, delivered, job.delivered_at, html! {}))
            }
            @else if is_on_its_way { (ahead(v, delivered)) }
            @if job.read_at.is_some() { (step(Tone::Good, read, job.read_at, html! {})) }
            @else if is_on_its_way { (ahead(v, read)) }
        }
    }
}

fn ahead(v: &Visit, title: &str) -> Markup {
    html! { li.ahead { div { (title) " " small { (v.say("no word yet", "sem confirmação")) } } } }
}

fn attempt_step(v: &Visit, attempt: &Attempt) -> Markup {
    let Attempt { retried_by: by, status, code, worker, .. } = attempt;
    let (tone, title) = jobs::outcome(v, attempt.outcome());
    let has_code = !code.is_empty() && *code != format!("http_{status}");
    let answer = [(*status > 0).then(|| format!("HTTP {status}")), has_code.then(|| code.clone())];
    let details = html! {
        @if !by.is_empty() {
            small { (fill!(v, "Sent again at the request of {by}", "Reenviada a pedido de {by}")) }
        }
        small title={ "worker " (worker) } {
            (Vec::from_iter(answer.into_iter().flatten()).join(" · "))
        }
    };
    step(tone, title, attempt.ended_at.or(attempt.started_at), details)
}

fn details(v: &Visit, job: &Job) -> Markup {
    let Some(message) = &job.message else { return html! {} };
    let code = |text: &str| html! { @if !text.is_empty() { code { (text) } } };
    let batch = html! {
        @if !job.batch.is_empty() {
            a href=(links::campaign(&job.account, &job.batch)) { bdi { (job.batch) } }
        }
    };
    let message_id = job.attempts.iter().rfind(|it| !it.message_id.is_empty());
    let jaeger = v.shared.jaeger_url.as_ref().filter(|_| !job.trace_id.is_empty());
    let trace = html! {
        @if let Some(jaeger) = jaeger {
            a href={ (jaeger) "/trace/" (job.trace_id) } {
                (v.say("Open in Jaeger", "Abrir no Jaeger"))
            }
        }
    };
    html! {
        dl.facts {
            (fact(v.say("Account", "Conta"), parts::account_link(&job.account)))
            (fact(v.say("Campaign", "Campanha"), batch))
            (fact(v.say("Priority", "Prioridade"), jobs::priority(v, message.priority())))
            (fact(v.say("Not before", "Não antes de"), parts::time(message.not_before)))
            (fact(v.say("Deadline", "Prazo"), parts::time(message.expires_at)))
            (fact("ID", code(&job.id)))
            (fact(v.say("Key", "Chave"), code(&message.key)))
            (fact(
                v.say("Provider’s id", "ID no provedor"),
                code(message_id.map_or("", |it| &it.message_id)),
            ))
            (fact(v.say("Trace", "Rastreamento"), trace))
        }
    }
}
