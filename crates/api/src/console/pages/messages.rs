//! Finds messages by a number, a key or an id.

use maud::{Markup, html};
use ritmo_core::{access::Need, bounds};
use ritmo_files::Country;
use ritmo_proto::{Filter, GetRequest, Job, JobState, ListRequest, ListResponse};

use crate::{
    calls,
    console::{
        forms::{self, AccountChoice},
        links,
        parts::{self, Icon},
        reply::{Answer, Reply},
        visit::Visit,
        words::jobs,
    },
    problem::Problem,
};

const PAGE: u32 = 25;
const EXCERPT_CHARS: usize = 120;
/// Where a number without a country code is also looked for, since many there browse in English.
const HOME: &str = "BR";

pub async fn show(v: &Visit) -> Answer {
    let typed = v.field("q").trim();
    if looks_like_an_id(typed)
        && calls::get(v.client()?, GetRequest { job_id: typed.into() }).await.is_ok()
    {
        return Ok(Reply::go(links::message(typed), ""));
    }
    let title = v.say("Messages", "Mensagens");
    let (choice, may_list) = (AccountChoice::of(v).await?, v.may(Need::Read));
    let page = if may_list { search(v, typed).await? } else { ListResponse::default() };
    let kept = ["q", "account", "state", "batch"].map(|name| (name, v.field(name)));
    let states = (0..).map_while(|number| JobState::try_from(number).ok());
    let value =
        |state: JobState| if state == JobState::Unspecified { String::new() } else { state.word() };
    let states = states.map(|state| (value(state), jobs::states(v, state).1));
    let label = match may_list {
        true => v.say("Number, key or id", "Número, chave ou ID"),
        false => v.say("The message’s id", "ID da mensagem"),
    };
    let input = html! {
        input #q name="q" type="search" value=(typed) placeholder=[may_list.then_some("(11) 99999-9999")] autocomplete="off";
    };
    let body = html! {
        (parts::heading(title, v.say("Did they get it? Type the number as you have it.", "A pessoa recebeu? Digite o número do jeito que você tem."), html! {}))
        form.filters role="search" action="/messages" {
            (forms::labelled("q", label, "", input))
            @if may_list {
                (choice.field(v, false))
                (forms::select(("state", v.field("state")), v.say("State", "Situação"), states))
                (batch_filter(v))
            }
            button.primary { (v.say("Search", "Buscar")) }
        }
        @if page.jobs.is_empty() { (nothing(v, typed)) } @else { (table(v, &page.jobs, false, !choice.is_one())) }
        (parts::pager(v, &kept, &page.next_page_token))
    };
    Ok(Reply::page(title, body))
}

/// Shown only once a campaign's page has led here.
pub fn batch_filter(v: &Visit) -> Markup {
    html! { @if v.given("batch").is_some() { (forms::text(v, "batch", v.say("Campaign", "Campanha"), "", false)) } }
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

/// Tries each thing that the text may be, the likeliest first.
async fn search(v: &Visit, typed: &str) -> Result<ListResponse, Problem> {
    if typed.is_empty() {
        return page(v, filter(v)).await;
    }
    let numbers = numbers(v, typed).await?;
    let is_only_a_number = !numbers.is_empty() && typed.contains(['+', '(', ' ']);
    let mut tries = Vec::from_iter(numbers.into_iter().map(|to| Filter { to, ..filter(v) }));
    if !is_only_a_number && typed.len() <= bounds::KEY_BYTES {
        tries.push(Filter { key: typed.into(), ..filter(v) });
        tries.push(Filter { message_id: typed.into(), ..filter(v) });
    }
    for filter in tries {
        let found = page(v, filter).await?;
        if !found.jobs.is_empty() {
            return Ok(found);
        }
    }
    Ok(ListResponse::default())
}

/// The recipients that a text may stand for.
pub async fn numbers(v: &Visit, typed: &str) -> std::io::Result<Vec<String>> {
    let (typed, country) = (typed.to_owned(), v.country().map(String::from));
    // The numbering plans take a while to load, the first time.
    Ok(tokio::task::spawn_blocking(move || readings(&typed, country.as_deref())).await?)
}

fn readings(typed: &str, country: Option<&str>) -> Vec<String> {
    if let Ok(plain) = ritmo_files::recipient(typed, None) {
        return vec![plain];
    }
    let countries = country.into_iter().chain([HOME]).filter_map(|it| it.parse::<Country>().ok());
    let national = countries.map(|country| ritmo_files::recipient(typed, Some(&country)));
    // Brazil's numbering plan no longer knows mobiles without their ninth digit, but WhatsApp does.
    let with_code = ritmo_files::recipient(&format!("+55{typed}"), None);
    let short = with_code.into_iter().filter(|plain| plain.len() == 12);
    let bare = ritmo_core::message::recipient(typed);
    let mut all = Vec::from_iter(national.flatten().chain(short).chain(bare));
    all.dedup();
    all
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
            v.say("They show up here once a campaign or a program sends some.", "Elas aparecem aqui quando uma campanha ou um programa enviar alguma."),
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
                @if can_tick { th.tick { label { input type="checkbox" data-all; span { (v.say("Select all on this page", "Marcar todas desta página")) } } } }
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
                        @if can_tick { td.tick { input type="checkbox" name="id" value=(job.id) aria-label=(fill!(v, "Select the message to {to}", "Marcar a mensagem para {to}")); } }
                        td.to { a href=(links::message(&job.id)) { (to) } }
                        td.text {
                            span.clipped dir="auto" { (text) }
                            @if let Some(last) = job.attempts.last().filter(|_| is_triage) { small { (jobs::outcome(v, last.outcome()).1) } }
                        }
                        td.state { (parts::pill(standing.tone, standing.label)) }
                        @if has_accounts { td.minor { bdi { (job.account) } } }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_found_as_people_type_it_whatever_their_browser_says() {
        for typed in ["(11) 99999-0001", "11999990001", "011 99999 0001", "+55 11 99999-0001"] {
            for country in [None, Some("BR"), Some("US"), Some("ZZ")] {
                assert!(readings(typed, country).contains(&"5511999990001".into()), "{typed}");
            }
        }
        assert_eq!(readings("(212) 555-0123", Some("US"))[0], "12125550123");
        assert!(readings("order-17", Some("BR")).is_empty());
    }
}
