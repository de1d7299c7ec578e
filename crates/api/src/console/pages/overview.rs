//! What needs a person, and then how accounts and budgets are doing.

use maud::{Markup, html};
use ritmo_core::access::Need;
use ritmo_proto::{
    AccountStatus, AccountTotals, BudgetTraffic, Cause, CheckRequest, Finding, ResumeRequest,
    Reuse, Severity, StatusRequest, StatusResponse,
};

use super::account;
use crate::{
    calls,
    console::{
        chart, forms, links,
        parts::{self, Icon, Tone},
        reply::{Answer, Reply},
        visit::Visit,
        words::{accounts, faults},
    },
    problem::Problem,
};

/// The accounts that are shown, at first and when more are asked for.
const ACCOUNTS: [u32; 2] = [12, 100];
const BUDGETS: u32 = 6;

pub async fn show(v: &Visit) -> Answer {
    if !v.may(Need::Read) {
        return Ok(Reply::go("/messages", ""));
    }
    let (client, wants_more) = (v.client()?, v.given("more").is_some());
    let reuse = if v.is_live { Reuse::Answer } else { Reuse::Ranking }.into();
    let request = StatusRequest { history: true, reuse, ..Default::default() };
    let of_accounts = StatusRequest { limit: ACCOUNTS[usize::from(wants_more)], ..request.clone() };
    let of_budgets = StatusRequest { limit: BUDGETS, budgets: true, ..request };
    let sees_fleet = v.rights().is_some_and(|rights| !rights.is_confined());
    let (status, budgets, check) = tokio::join!(
        calls::status(client, of_accounts),
        when(sees_fleet, calls::status(client, of_budgets)),
        when(v.may(Need::Diagnose), calls::check(client, CheckRequest {})),
    );
    let findings = check?.findings;
    let title = v.say("Overview", "Visão geral");
    let lead = v.say(
        "What needs you, and how sending is going.",
        "O que precisa da sua atenção e como estão os envios.",
    );
    let body = html! {
        (parts::heading(title, lead, parts::live_switch(v)))
        div #overview .stack.wide data-live {
            @match &status {
                Ok(status) => {
                    (attention(v, status, &findings))
                    (account_cards(v, status, wants_more))
                    @match &budgets {
                        Ok(budgets) => (budget_cards(v, &budgets.budgets, &status.accounts)),
                        Err(problem) => (faults::alert(v, problem)),
                    }
                }
                // What is wrong with Redis is worth the most when nothing else can be read.
                Err(problem) => { (faults::alert(v, problem)) ul.tasks { (redis_tasks(v, &findings)) } }
            }
        }
    };
    Ok(Reply::page(title, body))
}

async fn when<T: Default>(
    is_wanted: bool,
    call: impl Future<Output = Result<T, Problem>>,
) -> Result<T, Problem> {
    if is_wanted { call.await } else { Ok(T::default()) }
}

/// Lets every held account go on.
pub async fn release(v: &Visit) -> Answer {
    if !forms::is_confirmed(v) {
        return Ok(account::confirm_release(v, "/"));
    }
    let request = ResumeRequest { held: true, ..Default::default() };
    let count = v.accounts(calls::resume(v.client()?, request).await?.accounts.len() as u64);
    Ok(Reply::go("/", fill!(v, "Resumed {count}.", "Envio retomado em {count}.")))
}

fn task(tone: Tone, title: Markup, details: Markup, action: Markup) -> Markup {
    html! { li class=(tone.class()) { (Icon::Alert) div { h3 { (title) } (details) } (action) } }
}

fn attention(v: &Visit, status: &StatusResponse, findings: &[Finding]) -> Markup {
    let totals = status.totals.unwrap_or_default();
    let is_held = status.accounts.iter().any(|it| it.cause() == Cause::Held);
    let tasks = html! {
        (redis_tasks(v, findings))
        @for account in &status.accounts { (account_task(v, account)) }
        (unlisted_task(v, &totals, status.accounts.len()))
        (job_tasks(v, &totals))
    };
    html! {
        @if !tasks.0.is_empty() {
            section aria-labelledby="attention" {
                div.subheading {
                    h2 #attention { (v.say("Needs a person", "Precisa de atenção")) }
                    @if is_held && v.may(Need::Steer) {
                        (forms::action("/", "release", &[], v.say("Resume all held accounts", "Retomar todas as contas retidas")))
                    }
                }
                ul.tasks { (tasks) }
            }
        } @else if !status.accounts.is_empty() {
            p.note.good.clear { (Icon::Check) (v.say("Nothing needs a person right now.", "Nada precisa de atenção agora.")) }
        }
    }
}

fn redis_tasks(v: &Visit, findings: &[Finding]) -> Markup {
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
            _ => v.say("Redis is not working as Ritmo needs it to.", "O Redis não está funcionando como o Ritmo precisa."),
        };
        let details = html! { p { (why) } (faults::technical(v, &finding.detail)) };
        task(tone, html! { (title) }, details, html! {})
    };
    html! { @for finding in findings.iter().filter(|it| it.severity() != Severity::Unspecified) { (one(finding)) } }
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
    let show = html! { @if v.given("more").is_none() { (parts::link_button("/?more=1", v.say("Show more", "Mostrar mais"))) } };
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
            "The provider gave no clear answer. Ritmo never sends these again by itself.",
            "O provedor não deu uma resposta clara. O Ritmo nunca as reenvia por conta própria.",
        )),
        (totals.failed_jobs, Tone::Bad, "failed", failed, v.say(
            "They were not sent. See why, then send them again or cancel them.",
            "Não foram enviadas. Veja o motivo e depois envie de novo ou cancele.",
        )),
    ];
    html! {
        @for (count, tone, state, title, why) in all {
            @if count > 0 {
                @let review = parts::link_button(&links::with("/triage", &[("state", state)]), v.say("Review", "Revisar"));
                (task(tone, html! { (title) }, html! { p { (why) } }, review))
            }
        }
    }
}

fn account_cards(v: &Visit, status: &StatusResponse, wants_more: bool) -> Markup {
    let totals = status.totals.unwrap_or_default();
    let all = u64::from(totals.with_a_problem + totals.busy + totals.idle);
    let (shown, of, queued) = (status.accounts.len(), v.number(all), v.messages(totals.open_jobs));
    // By backlog, as they come, they would change places at every refresh.
    let mut cards = Vec::from_iter(&status.accounts);
    cards.sort_by_key(|it| (accounts::of_account(v, it).tone != Tone::Bad, &it.account));
    html! {
        @if status.accounts.is_empty() { (super::accounts::none(v)) } @else {
            section aria-labelledby="accounts" {
                div.subheading {
                    h2 #accounts { (v.say("Accounts", "Contas")) small { (fill!(v, "{queued} queued", "{queued} na fila")) } }
                    (chart::legend(v))
                }
                div.cards {
                    @for status in cards {
                        @let counts = status.counts.unwrap_or_default();
                        @let title = html! { h3 { (parts::account_link(&status.account)) } };
                        @let queued = parts::fact(v.say("Queued", "Na fila"), v.number(counts.queued + counts.sending));
                        (account::card(v, status, title, queued, html! {}))
                    }
                }
                @if all > shown as u64 {
                    p.actions.pager {
                        span { (fill!(v, "The {shown} of {of} accounts that matter most now.", "As {shown} contas mais importantes agora, de {of}.")) }
                        @if !wants_more { (parts::link_button("/?more=1", v.say("Show more", "Mostrar mais"))) }
                        (parts::link_button("/accounts", v.say("All accounts", "Todas as contas")))
                    }
                }
            }
        }
    }
}

/// Those that no account's card shows, such as the proxy's.
fn budget_cards(v: &Visit, traffic: &[BudgetTraffic], shown: &[AccountStatus]) -> Markup {
    let is_shown = |id: &str| shown.iter().flat_map(|it| &it.budget).any(|budget| budget.id == id);
    let budgets = traffic.iter().filter_map(|it| Some((it, it.budget.as_ref()?)));
    let others = Vec::from_iter(budgets.filter(|(_, budget)| !is_shown(&budget.id)));
    let direct = v.say("Used through the proxy or an SDK", "Usado pelo proxy ou por um SDK");
    html! {
        @if !others.is_empty() {
            section aria-labelledby="budgets" {
                div.subheading { h2 #budgets { (v.say("Other busy budgets", "Outras cotas em uso")) } }
                div.cards {
                    @for (traffic, budget) in others {
                        @let standing = accounts::of_budget(v, budget, traffic.waiters);
                        article.card.standing {
                            header { h3.clipped title=(budget.id) { (budget.id) } (parts::pill(standing.tone, standing.label)) }
                            p { (standing.why) }
                            (chart::chart(v, budget))
                            dl.figures {
                                (parts::fact(v.say("Rate", "Ritmo"), accounts::rate(v, traffic.permits_per_second, Some(budget))))
                                (parts::fact(v.say("Waiting", "Esperando"), v.number(traffic.waiters)))
                                (parts::fact(v.say("429s a minute", "429 por minuto"), v.number(traffic.throttled)))
                            }
                            small { @if traffic.accounts.is_empty() { (direct) } @else { (traffic.accounts.join(", ")) } }
                        }
                    }
                }
            }
        }
    }
}
