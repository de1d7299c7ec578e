//! One account: how it is doing, its limits and its settings.

use maud::{Markup, html};
use ritmo_core::access::Need;
use ritmo_proto::{AccountRecord, AccountStatus, Cause, LimitSource, StatusRequest};

use crate::{
    calls,
    console::{
        chart, forms, links,
        parts::{self, fact},
        reply::{Answer, Reply},
        visit::Visit,
        words::{accounts, faults},
    },
    documents::budgets,
    problem::Problem,
};

pub async fn status(v: &Visit, account: &str, history: bool) -> Result<AccountStatus, Problem> {
    let request = StatusRequest { account: account.into(), history, ..Default::default() };
    Ok(calls::status(v.client()?, request).await?.accounts.pop().unwrap_or_default())
}

/// Its cause, its chart and its rate, which `figures` follow.
pub fn card(
    v: &Visit,
    status: &AccountStatus,
    title: Markup,
    figures: Markup,
    end: Markup,
) -> Markup {
    let (standing, budget) = (accounts::of_account(v, status), status.budget.as_ref());
    html! {
        article.card.standing {
            header { (title) (parts::pill(standing.tone, standing.label)) }
            p { (standing.why) }
            @if let Some(budget) = budget { (chart::chart(v, budget)) }
            @if status.counts.is_some() {
                dl.figures {
                    (fact(
                        v.say("Rate", "Velocidade"),
                        accounts::rate(v, status.sent_per_second, budget),
                    ))
                    (figures)
                    @if status.cause() == Cause::Budget {
                        (fact(v.say("Time left", "Falta"), v.duration(status.drain_seconds)))
                    }
                }
            }
            (end)
        }
    }
}

fn right_now(v: &Visit, status: &AccountStatus, here: &str) -> Markup {
    let is_paused = status.budget.as_ref().is_some_and(|budget| budget.paused);
    let figures = html! {
        (fact(v.say("Longest wait", "Maior espera"), v.duration(status.oldest_wait_seconds)))
        (fact("Workers", v.number(status.workers)))
    };
    let end = html! {
        @if !status.halt_reason.is_empty() { (faults::technical(v, &status.halt_reason)) }
        @for said in &status.problems {
            div.note.warn { p { (faults::of_problem(v, said)) } (faults::technical(v, said)) }
        }
        div.subheading.apart {
            (chart::legend(v))
            @if v.may(Need::Steer) {
                div.actions {
                    @if is_paused || matches!(status.cause(), Cause::Halted | Cause::Held) {
                        (forms::action(
                            here,
                            "resume",
                            &[],
                            v.say("Resume sending", "Retomar o envio"),
                        ))
                    }
                    @if !is_paused {
                        (forms::action(
                            here,
                            "pause",
                            &[],
                            v.say("Pause sending", "Pausar o envio"),
                        ))
                    }
                }
            }
        }
    };
    card(v, status, html! { h2 { (v.say("Right now", "Agora")) } }, figures, end)
}

pub async fn show(v: &Visit) -> Answer {
    let (name, here) = (v.field("account"), links::account(v.field("account")));
    let status = status(v, name, true).await?;
    // A removed account has no record, but may still have jobs to look at.
    let wants_record = v.may(Need::Read) && !v.is_live;
    let record = if wants_record { v.client()?.account(name).await.ok() } else { None };
    let to = |path| links::with(path, &[("account", name)]);
    let actions = html! {
        (parts::live_switch(v))
        @if v.may(Need::Read) {
            (parts::link_button(&to("/campaigns"), v.say("Campaigns", "Campanhas")))
            (parts::link_button(&to("/optouts"), v.say("Opt-outs", "Descadastros")))
        }
    };
    let body = html! {
        (parts::heading(name, &status.provider, actions))
        div #account .stack data-live {
            (right_now(v, &status, &here))
            @if let Some(counts) = &status.counts { (parts::counts(v, counts, name, "")) }
            @for waiting in &status.waiting_batches {
                p.note.calm {
                    @if waiting.batch.is_empty() { (v.say("Bulk messages", "Mensagens em massa")) }
                    @else {
                        a href=(links::campaign(name, &waiting.batch)) { bdi { (waiting.batch) } }
                    }
                    " · " (v.messages(waiting.queued)) " · "
                    @if waiting.opens_at.is_some() {
                        (v.say("goes on: ", "continua: ")) (parts::time(waiting.opens_at))
                    }
                    @else { (v.say("paused", "pausada")) }
                }
            }
        }
        div.columns {
            (limits(v, &status, &here))
            @if let Some(record) = &record { (settings(v, record, &here)) }
        }
    };
    Ok(Reply::page(name, body))
}

fn limits(v: &Visit, status: &AccountStatus, here: &str) -> Markup {
    let all = status.budget.as_ref().map_or(&[][..], |budget| &budget.limits);
    let own = Vec::from_iter(
        all.iter().filter(|it| it.source() == LimitSource::Operator).map(budgets::limit),
    )
    .join(" ");
    let hint = v.say(
        "Such as 2/1s, or 2/1s 500/1h. Empty removes it. A lower limit from the provider still holds.",
        "Como 2/1s, ou 2/1s 500/1h. Em branco, remove. Um limite menor do provedor continua valendo.",
    );
    let input = html! {
        input #limits name="limits" value=(v.given("limits").unwrap_or(&own)) autocomplete="off"
            aria-describedby="limits-hint";
    };
    html! {
        section.card.stack {
            h2 { (v.say("Limits", "Limites")) }
            dl.facts {
                @for limit in all {
                    (fact(&accounts::limit(v, limit), accounts::source(v, limit.source())))
                }
            }
            @if v.may(Need::Steer) {
                form.stack method="post" action=(here) {
                    (forms::labelled(
                        "limits",
                        v.say("Your own limit", "Seu próprio limite"),
                        hint,
                        input,
                    ))
                    div.actions {
                        button name="do" value="limit" {
                            (v.say("Save the limit", "Salvar o limite"))
                        }
                    }
                }
            }
        }
    }
}

fn settings(v: &Visit, record: &AccountRecord, here: &str) -> Markup {
    let settings = record.settings.clone().unwrap_or_default();
    html! {
        section.card.stack {
            h2 { (v.say("Settings", "Configuração")) }
            dl.facts {
                (fact(v.say("Provider", "Provedor"), settings.provider))
                (fact(v.say("Instance", "Instância"), settings.instance))
                (fact(v.say("Shared limit", "Limite compartilhado"), settings.budget))
                (fact(v.say("Campaign gap", "Intervalo em campanhas"), settings.bulk_gap))
                (fact(v.say("Kept in", "Definida em"), super::accounts::kept_in(v, record)))
            }
            @if v.may(Need::Manage) && record.stored {
                form.stack method="post" action=(here) {
                    (forms::token(v.say("New token", "Novo token"), super::accounts::token_hint(v)))
                    div.actions {
                        button name="do" value="token" {
                            (v.say("Replace the token", "Trocar o token"))
                        }
                    }
                }
            }
            @if v.may(Need::Manage) && (record.stored || record.abandoned) {
                div.actions.apart {
                    (forms::action(
                        here,
                        "remove",
                        &[],
                        v.say("Remove the account…", "Remover a conta…"),
                    ))
                }
            }
        }
    }
}
