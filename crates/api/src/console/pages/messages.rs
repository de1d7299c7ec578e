//! Finds messages by a number, a key or an id.

use maud::{Markup, html};
use ritmo_core::access::Need;
use ritmo_proto::{Filter, GetRequest, Job, JobState, ListRequest, ListResponse};

use crate::{
    calls,
    console::{
        forms::{self, AccountChoice},
        links,
        parts::{self, Icon},
        reply::{Answer, Reply},
        search::{self, Meaning},
        visit::Visit,
        words::jobs,
    },
    problem::Problem,
};

const PAGE: u32 = 25;
const EXCERPT_CHARS: usize = 120;

pub async fn show(v: &Visit) -> Answer {
    let typed = v.field("q").trim();
    if looks_like_an_id(typed)
        && calls::get(v.client()?, GetRequest { job_id: typed.into() }).await.is_ok()
    {
        return Ok(Reply::go(links::message(typed), ""));
    }
    let title = v.say("Messages", "Mensagens");
    let (choice, may_list) = (AccountChoice::of(v).await?, v.may(Need::Read));
    let (page, others) =
        if may_list { find(v, typed, choice.spans_many(v)).await? } else { Default::default() };
    let kept = ["q", "as", "account", "state", "batch"].map(|name| (name, v.field(name)));
    let states = (0..).map_while(|number| JobState::try_from(number).ok());
    let value =
        |state: JobState| if state == JobState::Unspecified { String::new() } else { state.word() };
    let states = states.map(|state| (value(state), jobs::states(v, state).1));
    let label = match may_list {
        true => v.say("Number, key or id", "Número, chave ou ID"),
        false => v.say("The message’s id", "ID da mensagem"),
    };
    let input = html! {
        input #q name="q" type="search" value=(typed)
            placeholder=[may_list.then_some("(11) 99999-9999")] autocomplete="off";
    };
    let body = html! {
        (parts::heading(
            title,
            v.say(
                "Did they get it? Type the number as you have it.",
                "A pessoa recebeu? Digite o número do jeito que você tem.",
            ),
            html! {},
        ))
        form.filters role="search" action="/messages" {
            (forms::labelled("q", label, "", input))
            @if may_list {
                (choice.field(v, false))
                (forms::select(
                    ("state", v.field("state")),
                    v.say("State", "Situação"),
                    false,
                    states,
                ))
                (batch_filter(v))
            }
            button.primary { (v.say("Search", "Buscar")) }
        }
        (others)
        @if page.jobs.is_empty() {
            (nothing(v, typed))
        } @else {
            (table(v, &page.jobs, false, !choice.is_one()))
        }
        (parts::pager(v, &kept, &page.next_page_token))
    };
    Ok(Reply::page(title, body))
}

/// Shown only once a campaign's page has led here.
pub fn batch_filter(v: &Visit) -> Markup {
    html! {
        @if v.given("batch").is_some() {
            (forms::text(v, "batch", v.say("Campaign", "Campanha"), "", false))
        }
    }
}

fn looks_like_an_id(typed: &str) -> bool {
    typed.rsplit_once('-').is_some_and(|(_, number)| number.parse::<u64>().is_ok())
}

/// The request's `account`, `batch` and `state`.
pub fn filter(v: &Visit) -> Filter {
    let state = JobState::from_word(v.field("state")).unwrap_or_default().into();
    Filter {
        account: v.field("account").into(),
        batch: v.field("batch").into(),
        state,
        ..Filter::default()
    }
}

pub async fn page(v: &Visit, filter: Filter) -> Result<ListResponse, Problem> {
    let (filter, page_token) = (Some(filter), v.field("page").into());
    calls::list(
        v.client()?,
        ListRequest { filter, page_size: PAGE, page_token, newest_first: true },
    )
    .await
}

/// Tries what the text may mean, from the field `as` on. Each try may look at every account, so in a
/// large fleet it makes one, and returns buttons for the others.
async fn find(v: &Visit, typed: &str, is_costly: bool) -> Result<(ListResponse, Markup), Problem> {
    if typed.is_empty() {
        return Ok((page(v, filter(v)).await?, html! {}));
    }
    let (meanings, first) = (search::meanings(v, typed).await?, v.field("as").parse().unwrap_or(0));
    for meaning in meanings.iter().skip(first).take(if is_costly { 1 } else { usize::MAX }) {
        let filter = match meaning {
            Meaning::Recipient(to) => Filter { to: to.clone(), ..filter(v) },
            Meaning::Key => Filter { key: typed.into(), ..filter(v) },
            Meaning::MessageId => Filter { message_id: typed.into(), ..filter(v) },
        };
        let found = page(v, filter).await?;
        if !found.jobs.is_empty() {
            return Ok((found, html! {}));
        }
    }
    let is_numeric = typed.chars().all(|c| c.is_ascii_digit() || "+()-. ".contains(c));
    let others = html! {
        @if is_numeric && !matches!(meanings.first(), Some(Meaning::Recipient(_))) {
            p.note.warn {
                (v.say(
                    "That is not a whole phone number. Add its area code, or + and its country code.",
                    "Esse não é um número de telefone completo. Inclua o DDD, ou + e o código do país.",
                ))
            }
        }
        @if is_costly && meanings.len() > 1 {
            form.actions action="/messages" {
                (forms::hidden(&["q", "state", "batch"].map(|name| (name, v.field(name)))))
                (v.say("Search for it as:", "Buscar como:"))
                @for (place, meaning) in meanings.iter().enumerate() {
                    @if place != first { button name="as" value=(place) { (meaning.label(v)) } }
                }
            }
        }
    };
    Ok((ListResponse::default(), others))
}

fn nothing(v: &Visit, typed: &str) -> Markup {
    let is_filtered = !typed.is_empty() || filter(v) != Filter::default();
    let (title, next) = match () {
        () if !v.may(Need::Read) => (
            v.say("Open a message by its id", "Abra uma mensagem pelo ID"),
            v.say(
                "Your key may open a message whose whole id you have. To search by number, ask for a key that may read.",
                "Sua chave abre uma mensagem se você tiver o ID completo. Para buscar por número, peça uma chave de leitura.",
            ),
        ),
        () if is_filtered => (
            v.say("No message found", "Nenhuma mensagem encontrada"),
            v.say(
                "Type the whole number with its area code, or with + and its country code, and try all accounts and states. Old messages are deleted after a while.",
                "Digite o número completo com DDD, ou com + e o código do país, e tente todas as contas e situações. Mensagens antigas são apagadas depois de um tempo.",
            ),
        ),
        () => (
            v.say("No messages yet", "Ainda não há mensagens"),
            v.say(
                "They show up here once a campaign or a program sends some.",
                "Elas aparecem aqui quando uma campanha ou um programa enviar alguma.",
            ),
        ),
    };
    parts::empty(Icon::Bubble, title, next)
}

/// In triage each row can be ticked, and says what its last attempt met.
pub fn table(v: &Visit, all: &[Job], is_triage: bool, has_accounts: bool) -> Markup {
    let can_tick = is_triage && v.may(Need::Edit);
    html! {
        table.rows.jobs.ticked[can_tick] {
            thead { tr {
                @if can_tick {
                    th.tick {
                        label {
                            input type="checkbox" data-all;
                            span { (v.say("Select all on this page", "Marcar todas desta página")) }
                        }
                    }
                }
                th { (v.say("To", "Para")) }
                th { (v.say("Message", "Mensagem")) }
                th { (v.say("State", "Situação")) }
                @if has_accounts { th { (v.say("Account", "Conta")) } }
                th { (v.say("Queued at", "Entrou na fila")) }
            } }
            tbody {
                @for job in all {
                    @let (to, text) = summary(v, job);
                    @let standing = jobs::of_job(v, job);
                    tr {
                        @if can_tick {
                            td.tick {
                                input type="checkbox" name="id" value=(job.id)
                                    aria-label=(fill!(
                                        v,
                                        "Select the message to {to}",
                                        "Marcar a mensagem para {to}",
                                    ));
                            }
                        }
                        td.to { a href=(links::message(&job.id)) { (to) } }
                        td.text {
                            span.clipped dir="auto" { (text) }
                            @if let Some(last) = job.attempts.last().filter(|_| is_triage) {
                                small { (jobs::outcome(v, last.outcome()).1) }
                            }
                        }
                        td.state { (parts::pill(standing.tone, standing.label)) }
                        @if has_accounts {
                            td.minor.account { bdi.clipped title=(job.account) { (job.account) } }
                        }
                        td.minor.when { (parts::time(job.created_at)) }
                    }
                }
            }
        }
    }
}

/// Its recipient, and the start of its text.
pub fn summary(v: &Visit, job: &Job) -> (String, String) {
    let Some(message) = &job.message else { return Default::default() };
    let text = match message.text.as_str() {
        "" => v.say("(no text)", "(sem texto)"),
        text => text,
    };
    (parts::recipient(&message.to), text.chars().take(EXCERPT_CHARS).collect())
}
