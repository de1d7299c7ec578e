//! The top of the overview: what needs a person.

use maud::{Markup, html};
use ritmo_core::access::Need;
use ritmo_proto::{AccountStatus, AccountTotals, Cause, Finding, Severity, StatusResponse};

use crate::console::{
    forms, links,
    parts::{self, Icon, Tone},
    visit::Visit,
    words::{accounts, faults},
};

fn task(tone: Tone, title: Markup, details: Markup, action: Markup) -> Markup {
    html! { li class=(tone.class()) { (Icon::Alert) div { h3 { (title) } (details) } (action) } }
}

pub fn section(v: &Visit, status: &StatusResponse, findings: &[Finding]) -> Markup {
    let totals = status.totals.unwrap_or_default();
    let is_held = status.accounts.iter().any(|it| it.cause() == Cause::Held);
    let blames_redis = findings.iter().any(|finding| finding.severity() == Severity::Error);
    let is_explained = |status| blames_redis && accounts::cause(status) == Cause::Redis;
    let tasks = html! {
        (redis_tasks(v, findings))
        @for account in &status.accounts {
            @if !is_explained(account) { (account_task(v, account)) }
        }
        @if !blames_redis { (unlisted_task(v, &totals, status.accounts.len())) }
        (job_tasks(v, &totals))
    };
    html! {
        @if !tasks.0.is_empty() {
            section aria-labelledby="attention" {
                div.subheading {
                    h2 #attention { (v.say("Needs a person", "Precisa de atenção")) }
                    @if is_held && v.may(Need::Steer) {
                        (forms::action(
                            "/",
                            "release",
                            &[],
                            v.say("Resume all held accounts", "Retomar todas as contas retidas"),
                        ))
                    }
                }
                ul.tasks { (tasks) }
            }
        } @else if !status.accounts.is_empty() {
            p.note.good.clear {
                (Icon::Check)
                (v.say("Nothing needs a person right now.", "Nada precisa de atenção agora."))
            }
        }
    }
}

pub fn redis_tasks(v: &Visit, findings: &[Finding]) -> Markup {
    let one = |finding: &Finding| {
        let (tone, title) = match finding.severity() {
            Severity::Error => (
                Tone::Bad,
                v.say("The database is in trouble", "O banco de dados está com problema"),
            ),
            _ => (Tone::Warn, v.say("The database is at risk", "O banco de dados está em risco")),
        };
        let why = match finding.subject.as_str() {
            "durability" => v.say(
                "Redis cannot promise to keep what it is given, so messages could be lost or refused.",
                "O Redis não garante guardar o que recebe, então mensagens podem ser perdidas ou recusadas.",
            ),
            "memory" => v.say(
                "Redis is full, or may throw messages away when it is.",
                "O Redis está cheio ou pode descartar mensagens quando encher.",
            ),
            _ => faults::of_problem(v, &finding.detail),
        };
        let details = html! { p { (why) } (faults::technical(v, &finding.detail)) };
        task(tone, html! { (title) }, details, html! {})
    };
    html! {
        @for finding in findings.iter().filter(|it| it.severity() != Severity::Unspecified) {
            (one(finding))
        }
    }
}

fn account_task(v: &Visit, status: &AccountStatus) -> Markup {
    let standing = accounts::of_account(v, status);
    let is_stopped = standing.tone == Tone::Bad || status.cause() == Cause::Paused;
    let (tone, label, why) = match () {
        () if is_stopped => (standing.tone, standing.label, standing.why.as_str()),
        () if status.problems.is_empty() => return html! {},
        () => (
            Tone::Warn,
            v.say("Has a problem", "Com problema"),
            v.say(
                "It can send, but something is wrong with its setup.",
                "Ela consegue enviar, mas há algo errado na configuração.",
            ),
        ),
    };
    let title = html! { bdi { (status.account) } " · " (label) };
    let open = parts::link_button(
        &links::account(&status.account),
        v.say("Open the account", "Abrir a conta"),
    );
    task(tone, title, html! { p { (why) } }, open)
}

fn unlisted_task(v: &Visit, totals: &AccountTotals, listed: usize) -> Markup {
    let more = u64::from(totals.cannot_send).saturating_sub(listed as u64);
    let title = v.count(
        more,
        ["more account cannot send", "more accounts cannot send"],
        ["outra conta não consegue enviar", "outras contas não conseguem enviar"],
    );
    let show = html! {
        @if v.given("more").is_none() {
            (parts::link_button("/?more=1", v.say("Show more", "Mostrar mais")))
        }
    };
    html! { @if more > 0 { (task(Tone::Bad, html! { (title) }, html! {}, show)) } }
}

fn job_tasks(v: &Visit, totals: &AccountTotals) -> Markup {
    let unknown = v.count(
        totals.unknown_jobs,
        ["message may or may not have arrived", "messages may or may not have arrived"],
        ["mensagem pode ou não ter chegado", "mensagens podem ou não ter chegado"],
    );
    let failed = v.count(
        totals.failed_jobs,
        ["message failed", "messages failed"],
        ["mensagem falhou", "mensagens falharam"],
    );
    let all = [
        (totals.unknown_jobs, Tone::Warn, "unknown", unknown, v.say(
            "The provider gave no clear answer. In doubt, Ritmo never sends again by itself.",
            "O provedor não deu uma resposta clara. Na dúvida, o Ritmo nunca reenvia por conta própria.",
        )),
        (totals.failed_jobs, Tone::Bad, "failed", failed, v.say(
            "See why, then send again or cancel.",
            "Veja o motivo e depois envie de novo ou cancele.",
        )),
    ];
    html! {
        @for (count, tone, state, title, why) in all {
            @if count > 0 {
                @let review = parts::link_button(
                    &links::with("/triage", &[("state", state)]),
                    v.say("Review", "Revisar"),
                );
                (task(tone, html! { (title) }, html! { p { (why) } }, review))
            }
        }
    }
}
