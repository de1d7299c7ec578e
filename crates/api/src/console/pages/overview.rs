//! What needs a person, and then how accounts and budgets are doing.

use maud::{Markup, html};
use ritmo_core::access::Need;
use ritmo_proto::{
    AccountStatus, BudgetTraffic, CheckRequest, ResumeRequest, Reuse, StatusRequest, StatusResponse,
};

use super::{account, account_actions, attention};
use crate::{
    calls,
    console::{
        chart, forms,
        parts::{self, Tone},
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
                    (attention::section(v, status, &findings))
                    (account_cards(v, status, wants_more))
                    @match &budgets {
                        Ok(budgets) => (budget_cards(v, &budgets.budgets, &status.accounts)),
                        Err(problem) => (faults::alert(v, problem)),
                    }
                }
                // What is wrong with Redis is worth the most when nothing else can be read.
                Err(problem) => {
                    (faults::alert(v, problem)) ul.tasks { (attention::redis_tasks(v, &findings)) }
                }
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
        return Ok(account_actions::confirm_release(v, "/"));
    }
    let request = ResumeRequest { held: true, ..Default::default() };
    let count = v.accounts(calls::resume(v.client()?, request).await?.accounts.len() as u64);
    Ok(Reply::go("/", fill!(v, "Resumed {count}.", "Envio retomado em {count}.")))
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
                    h2 #accounts {
                        (v.say("Accounts", "Contas"))
                        small { (fill!(v, "{queued} queued", "{queued} na fila")) }
                    }
                    (chart::legend(v))
                }
                div.cards {
                    @for status in cards {
                        @let counts = status.counts.unwrap_or_default();
                        @let title = html! { h3 { (parts::account_link(&status.account)) } };
                        @let queued = parts::fact(
                            v.say("Queued", "Na fila"),
                            v.number(counts.queued + counts.sending),
                        );
                        (account::card(v, status, title, queued, html! {}))
                    }
                }
                @if all > shown as u64 {
                    p.actions.pager {
                        span {
                            (fill!(
                                v,
                                "The {shown} of {of} accounts that matter most now.",
                                "As {shown} contas mais importantes agora, de {of}.",
                            ))
                        }
                        @if !wants_more {
                            (parts::link_button("/?more=1", v.say("Show more", "Mostrar mais")))
                        }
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
                div.subheading {
                    h2 #budgets { (v.say("Other busy budgets", "Outras cotas em uso")) }
                }
                div.cards {
                    @for (traffic, budget) in others {
                        @let standing = accounts::of_budget(v, budget, traffic.waiters);
                        article.card.standing {
                            header {
                                h3.clipped title=(budget.id) { (budget.id) }
                                (parts::pill(standing.tone, standing.label))
                            }
                            p { (standing.why) }
                            (chart::chart(v, budget))
                            dl.figures {
                                (parts::fact(
                                    v.say("Rate", "Velocidade"),
                                    accounts::rate(v, traffic.permits_per_second, Some(budget)),
                                ))
                                (parts::fact(
                                    v.say("Waiting", "Esperando"),
                                    v.number(traffic.waiters),
                                ))
                                (parts::fact(
                                    v.say("429s a minute", "429 por minuto"),
                                    v.number(traffic.throttled),
                                ))
                            }
                            small {
                                @if traffic.accounts.is_empty() {
                                    (direct)
                                } @else {
                                    (traffic.accounts.join(", "))
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}
