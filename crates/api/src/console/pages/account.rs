//! One account: how it is doing, its orders, its token and its removal.

use maud::{Markup, html};
use ritmo_core::access::Need;
use ritmo_proto::{
    AccountRecord, AccountStatus, Cause, LimitSource, PauseRequest, RemoveAccountRequest,
    ResumeRequest, SetLimitRequest, StatusRequest, Target, target::Kind,
};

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
                    (fact(v.say("Rate", "Ritmo"), accounts::rate(v, status.sent_per_second, budget)))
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
        @for said in &status.problems { div.note.warn { (faults::plain(v, said)) } }
        div.subheading.apart {
            (chart::legend(v))
            @if v.may(Need::Steer) {
                div.actions {
                    @if is_paused || matches!(status.cause(), Cause::Halted | Cause::Held) {
                        (forms::action(here, "resume", &[], v.say("Resume sending", "Retomar o envio")))
                    }
                    @if !is_paused {
                        (forms::action(here, "pause", &[], v.say("Pause sending", "Pausar o envio")))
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
                    @else { a href=(links::campaign(name, &waiting.batch)) { bdi { (waiting.batch) } } }
                    " · " (v.messages(waiting.queued)) " · "
                    @if waiting.opens_at.is_some() { (v.say("goes on: ", "continua: ")) (parts::time(waiting.opens_at)) }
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
    let input = html! { input #limits name="limits" value=(v.given("limits").unwrap_or(&own)) autocomplete="off" aria-describedby="limits-hint"; };
    html! {
        section.card.stack {
            h2 { (v.say("Limits", "Limites")) }
            dl.facts { @for limit in all { (fact(&accounts::limit(v, limit), accounts::source(v, limit.source()))) } }
            @if v.may(Need::Steer) {
                form.stack method="post" action=(here) {
                    (forms::labelled("limits", v.say("Your own limit", "Seu próprio limite"), hint, input))
                    div.actions { button name="do" value="limit" { (v.say("Save the limit", "Salvar o limite")) } }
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
                    div.actions { button name="do" value="token" { (v.say("Replace the token", "Trocar o token")) } }
                }
            }
            @if v.may(Need::Manage) && (record.stored || record.abandoned) {
                div.actions.apart { (forms::action(here, "remove", &[], v.say("Remove the account…", "Remover a conta…"))) }
            }
        }
    }
}

pub async fn act(v: &Visit) -> Answer {
    let (client, name) = (v.client()?, v.field("account"));
    let (target, here) =
        (Some(Target { kind: Some(Kind::Account(name.into())) }), links::account(name));
    let notice = match v.field("do") {
        "pause" => {
            calls::pause(client, PauseRequest { target }).await?;
            v.say(
                "Sending is paused, also for any account that shares this one’s limit.",
                "O envio foi pausado, inclusive nas contas que dividem o limite com esta.",
            )
        }
        "resume" => {
            if !forms::is_confirmed(v) && status(v, name, false).await?.cause() == Cause::Held {
                return Ok(confirm_release(v, &here));
            }
            calls::resume(client, ResumeRequest { target, held: false }).await?;
            v.say("Sending has been resumed.", "O envio foi retomado.")
        }
        "limit" => {
            let limits = v.field("limits").split([' ', ',']).filter(|it| !it.is_empty());
            calls::set_limit(
                client,
                SetLimitRequest { target, limits: limits.map(Into::into).collect() },
            )
            .await?;
            v.say("The limit has been saved.", "O limite foi salvo.")
        }
        "token" => {
            client.rotate_token(name, v.field("token").trim()).await?;
            v.say("The token has been replaced.", "O token foi trocado.")
        }
        "remove" if !forms::is_confirmed(v) => return Ok(confirm_removal(v, name, &here)),
        "remove" => {
            let (cancel, purge) = (v.field("jobs") == "cancel", v.field("jobs") == "purge");
            calls::remove_account(
                client,
                RemoveAccountRequest { account: name.into(), cancel, purge },
            )
            .await?;
            return Ok(Reply::go(
                "/accounts",
                v.say("The account has been removed.", "A conta foi removida."),
            ));
        }
        _ => return Err(forms::no_action()),
    };
    Ok(Reply::go(here, notice))
}

pub fn confirm_release(v: &Visit, back: &str) -> Reply {
    let why = v.say(
        "The database went back to an older copy. Queued messages that were sent after that copy was made will arrive twice.",
        "O banco de dados voltou a uma cópia antiga. Mensagens na fila que foram enviadas depois dessa cópia chegarão duas vezes.",
    );
    let (question, button) =
        v.say(("Resume sending?", "Resume sending"), ("Retomar o envio?", "Retomar o envio"));
    forms::confirm(v, question, html! { p.note.warn { (why) } }, (button, true), back)
}

fn confirm_removal(v: &Visit, name: &str, back: &str) -> Reply {
    let choices = [
        (
            "keep",
            v.say(
                "Remove it only if nothing is left to send",
                "Remover só se não houver nada para enviar",
            ),
        ),
        (
            "cancel",
            v.say(
                "Cancel what is queued, and keep its history",
                "Cancelar o que está na fila e manter o histórico",
            ),
        ),
        (
            "purge",
            v.say(
                "Delete everything, its messages and opt-outs too",
                "Apagar tudo, inclusive mensagens e descadastros",
            ),
        ),
    ];
    let details = html! {
        p { (v.say("Its token is forgotten, and keys that were only for it are revoked.", "O token é esquecido, e as chaves que eram só dela são revogadas.")) }
        fieldset {
            legend { (v.say("Its messages", "As mensagens dela")) }
            @for (value, text) in choices { label.choice { input type="radio" name="jobs" value=(value) checked[value == "keep"]; (text) } }
        }
    };
    let question = fill!(v, "Remove the account {name}?", "Remover a conta {name}?");
    forms::confirm(
        v,
        &question,
        details,
        (v.say("Remove the account", "Remover a conta"), true),
        back,
    )
}
