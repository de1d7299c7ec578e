//! One campaign: its progress, its pause and its results.

use maud::{Markup, html};
use prost_types::Timestamp;
use ritmo_campaign::{CampaignError, batches};
use ritmo_core::access::Need;
use ritmo_files::Form;
use ritmo_proto::{AccountStatus, BatchStatus, Cause, Counts, Filter, JobState, ListRequest};

use super::account;
use crate::{
    calls,
    console::{
        forms, links,
        parts::{self, Tone, fact},
        reply::{Answer, Reply},
        visit::Visit,
        words::{accounts, jobs},
    },
    problem::Problem,
    routes,
};

pub async fn show(v: &Visit) -> Answer {
    let (account, name) = (v.field("account"), v.field("batch"));
    let batch = batches::get(v.client()?, account, name).await?;
    let (counts, here) = (batch.counts.unwrap_or_default(), links::campaign(account, name));
    if counts == Counts::default() {
        return Err(CampaignError::NoJobs.into());
    }
    let is_open = counts.queued + counts.sending > 0;
    let status = if is_open { Some(account::status(v, account, false).await?) } else { None };
    let (tone, label) = standing(v, &batch);
    let start = if is_open && counts.sent == 0 { start(v, &batch).await? } else { None };
    let everything = [
        ("account", account),
        ("batch", name),
        ("state", "queued"),
        ("all", "yes"),
        ("back", &here),
    ];
    let hours = batch.hours.as_ref().or(batch.bulk_hours.as_ref());
    let hours = hours.map(|it| format!("{} ({})", it.range, it.zone)).unwrap_or_default();
    let body = html! {
        (parts::heading(
            name,
            html! { (v.say("A campaign of ", "Campanha de ")) (parts::account_link(account)) },
            parts::live_switch(v),
        ))
        div #campaign .stack data-live {
            section class={ "verdict " (tone.class()) } {
                div { h2 { (label) } p { (why(v, &batch, status.as_ref(), start)) } }
                @if v.may(Need::Edit) {
                    div.actions {
                        @if batch.paused {
                            (forms::action(&here, "resume", &[], v.say("Resume", "Retomar")))
                        }
                        @else if is_open {
                            (forms::action(&here, "pause", &[], v.say("Pause", "Pausar")))
                        }
                        @if is_open {
                            (forms::action(
                                "/triage",
                                "cancel",
                                &everything,
                                v.say("Cancel the rest", "Cancelar o restante"),
                            ))
                        }
                    }
                }
            }
            section.card.stack {
                h2 { (v.say("Progress", "Progresso")) }
                (progress(v, &counts))
                (parts::counts(v, &counts, account, name))
                @if counts.cancelled > 0 {
                    small {
                        (v.say(
                            "Messages to people who have opted out count as cancelled.",
                            "Mensagens para quem se descadastrou contam como canceladas.",
                        ))
                    }
                }
                dl.facts {
                    (fact(v.say("Queued at", "Entrou na fila"), parts::time(batch.started_at)))
                    (fact(v.say("Sending hours", "Horário de envio"), hours))
                }
            }
        }
        @if v.may(Need::Read) {
            form.card.stack action={ (here) "/results" } {
                h2 { (v.say("Results", "Resultados")) }
                p {
                    (v.say(
                        "Your own sheet, with what became of each row so far.",
                        "A sua planilha, com o que aconteceu com cada linha até agora.",
                    ))
                }
                (forms::zone())
                div.actions {
                    button.primary name="format" value="xlsx" {
                        (v.say("Download for Excel", "Baixar para Excel"))
                    }
                    button name="format" value="csv" { (v.say("Download as CSV", "Baixar em CSV")) }
                }
            }
        }
    };
    Ok(Reply::page(name, body))
}

pub fn standing(v: &Visit, batch: &BatchStatus) -> (Tone, &'static str) {
    match batch.counts.unwrap_or_default() {
        Counts { queued: 0, sending: 0, sent: 0, .. } => {
            (Tone::Calm, v.say("Nothing sent", "Nada enviado"))
        }
        Counts { queued: 0, sending: 0, .. } => (Tone::Good, v.say("Finished", "Concluída")),
        _ if batch.paused => (Tone::Warn, v.say("Paused", "Pausada")),
        Counts { sending: 0, sent: 0, failed: 0, unknown: 0, .. } => {
            (Tone::Calm, v.say("Waiting to begin", "Aguardando início"))
        }
        _ => (Tone::Busy, v.say("Under way", "Em andamento")),
    }
}

/// When its first queued message may go, if that lies ahead.
async fn start(v: &Visit, batch: &BatchStatus) -> Result<Option<Timestamp>, Problem> {
    if !v.may(Need::Read) {
        return Ok(None);
    }
    let (account, batch, state) =
        (batch.account.clone(), batch.batch.clone(), JobState::Queued.into());
    let filter = Some(Filter { account, batch, state, ..Filter::default() });
    let request = ListRequest { filter, page_size: 1, ..ListRequest::default() };
    Ok(calls::list(v.client()?, request).await?.jobs.first().and_then(jobs::scheduled))
}

fn why(
    v: &Visit,
    batch: &BatchStatus,
    status: Option<&AccountStatus>,
    start: Option<Timestamp>,
) -> Markup {
    let Some(status) = status else {
        return html! {
            (v.say(
                "No message is left in the queue. The results say what became of each.",
                "Não há mais mensagens na fila. Os resultados mostram o que aconteceu com cada uma.",
            ))
        };
    };
    let opens =
        status.waiting_batches.iter().find(|it| it.batch == batch.batch).and_then(|it| it.opens_at);
    let left = v.duration(status.drain_seconds);
    html! {
        @if batch.paused {
            (v.say(
                "Nothing more of it is sent until it is resumed. The account’s other messages go on.",
                "Nada mais sai até que ela seja retomada. As outras mensagens da conta continuam.",
            ))
        } @else if start.is_some() {
            (v.say("It is scheduled for ", "Está agendada para ")) (parts::time(start)) "."
        } @else if opens.is_some() {
            (v.say(
                "It is outside its sending hours, which open again: ",
                "Está fora do horário de envio, que reabre: ",
            ))
            (parts::time(opens))
            "."
        } @else {
            (accounts::of_account(v, status).why)
            @if status.cause() == Cause::Budget {
                " "
                (fill!(
                    v,
                    "The account’s whole queue needs about {left} of sending.",
                    "A fila toda da conta leva cerca de {left} de envio.",
                ))
            }
        }
    }
}

/// A bar of the messages that have ended, by how they did.
pub fn progress(v: &Visit, counts: &Counts) -> Markup {
    let Counts { queued, sending, sent, failed, unknown, cancelled, expired } = *counts;
    let ended = [
        (JobState::Sent, sent),
        (JobState::Failed, failed),
        (JobState::Unknown, unknown),
        (JobState::Cancelled, cancelled + expired),
    ];
    let all = queued + sending + ended.iter().map(|(_, count)| count).sum::<u64>();
    let share = |count: u64| 100.0 * count as f64 / all.max(1) as f64;
    let bars = ended.into_iter().scan(0, |before, (state, count)| {
        *before += count;
        Some((jobs::states(v, state).0, share(*before - count), share(count)))
    });
    let (sent, all) = (v.number(sent), v.number(all));
    html! {
        div.progress {
            svg viewBox="0 0 100 1" preserveAspectRatio="none" aria-hidden="true" {
                @for (tone, x, width) in bars {
                    rect class=(tone.class()) x=(format!("{x:.2}")) width=(format!("{width:.2}")) height="1" {}
                }
            }
            small { (fill!(v, "{sent} of {all} sent", "Enviadas: {sent} de {all}")) }
        }
    }
}

pub async fn act(v: &Visit) -> Answer {
    let (client, account, batch) = (v.client()?, v.field("account"), v.field("batch"));
    let notice = match v.field("do") {
        "pause" => {
            batches::pause(client, account, batch).await?;
            v.say("The campaign is paused.", "A campanha foi pausada.")
        }
        "resume" => {
            batches::resume(client, account, batch).await?;
            v.say("The campaign goes on.", "A campanha foi retomada.")
        }
        _ => return Err(forms::no_action()),
    };
    Ok(Reply::go(links::campaign(account, batch), notice))
}

pub async fn results(v: &Visit) -> Answer {
    let (form, extension) =
        if v.field("format") == "csv" { (Form::Csv, "csv") } else { (Form::Xlsx, "xlsx") };
    let batch = (v.field("account").into(), v.field("batch").into());
    let mut file =
        routes::campaigns::results(v.client()?.clone(), batch, form, v.given("tz")).await?;
    let (name, word) = (links::segment(v.field("batch")), v.say("results", "resultados"));
    if let Ok(name) = format!("attachment; filename*=UTF-8''{name}-{word}.{extension}").try_into() {
        file.headers_mut().insert(http::header::CONTENT_DISPOSITION, name);
    }
    Ok(Reply::File(file))
}
