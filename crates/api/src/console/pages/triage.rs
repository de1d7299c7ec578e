//! The messages that a person can act on.

use maud::{Markup, html};
use ritmo_core::access::Need;
use ritmo_proto::{Filter, JobState};

use super::messages;
use crate::console::{
    forms::{self, AccountChoice},
    links,
    parts::{self, Icon},
    reply::{Answer, Reply},
    visit::Visit,
    words::jobs,
};

const TABS: [JobState; 3] = [JobState::Unknown, JobState::Failed, JobState::Queued];

pub async fn show(v: &Visit) -> Answer {
    let asked = TABS.into_iter().find(|tab| tab.word() == v.field("state"));
    let of =
        |state: JobState| messages::page(v, Filter { state: state.into(), ..messages::filter(v) });
    let choice = AccountChoice::of(v).await?;
    let mut state = asked.unwrap_or(JobState::Unknown);
    let mut page = of(state).await?;
    if asked.is_none() && page.jobs.is_empty() && !choice.spans_many(v) {
        (state, page) = (JobState::Failed, of(JobState::Failed).await?);
    }
    let word = state.word();
    let kept =
        |word| [("account", v.field("account")), ("batch", v.field("batch")), ("state", word)];
    let tabs = TABS.map(|tab| (tab, tab.word()));
    let lead = match state {
        JobState::Unknown => v.say(
            "These may or may not have arrived. Look at the chat on the sending phone, then mark them.",
            "Estas podem ou não ter chegado. Veja a conversa no celular que envia e depois marque-as.",
        ),
        JobState::Failed => v.say(
            "These were not sent. Send them again once the cause is mended, or cancel them.",
            "Estas não foram enviadas. Envie de novo depois de resolver a causa, ou cancele.",
        ),
        _ => v.say(
            "These are waiting to be sent, and can still be cancelled.",
            "Estas aguardam o envio e ainda podem ser canceladas.",
        ),
    };
    let title = v.say("Triage", "Triagem");
    let body = html! {
        (parts::heading(title, lead, html! {}))
        div.subheading {
            nav.tabs aria-label=(v.say("State", "Situação")) {
                @for (tab, word) in &tabs {
                    a href=(links::with("/triage", &kept(word)))
                        aria-current=[(*tab == state).then_some("page")] {
                        (jobs::states(v, *tab).1)
                    }
                }
            }
            @if !choice.is_one() || v.given("batch").is_some() {
                form.filters action="/triage" {
                    (forms::hidden(&[("state", &word)]))
                    (choice.field(v, false))
                    (messages::batch_filter(v))
                    button { (v.say("Filter", "Filtrar")) }
                }
            }
        }
        @if page.jobs.is_empty() {
            (parts::empty(
                Icon::Check,
                v.say("Nothing to do here", "Nada a fazer aqui"),
                v.say(
                    "No message is in this state. Look at the other tabs, too.",
                    "Nenhuma mensagem está nesta situação. Veja também as outras abas.",
                ),
            ))
        } @else {
            form.stack method="post" action="/triage" {
                (forms::hidden(&kept(&word)))
                (messages::table(v, &page.jobs, true, !choice.is_one()))
                @if v.may(Need::Edit) {
                    div.actions.toolbar {
                        (buttons(v, state))
                        @if !page.next_page_token.is_empty() || v.given("page").is_some() {
                            label.choice {
                                input type="checkbox" name="all" value="yes";
                                (v.say(
                                    "Every message of this list, on all pages",
                                    "Todas desta lista, em todas as páginas",
                                ))
                            }
                        }
                    }
                }
            }
        }
        (parts::pager(v, &kept(&word), &page.next_page_token))
    };
    Ok(Reply::page(title, body))
}

/// What can be done with messages in a state.
pub fn buttons(v: &Visit, state: JobState) -> Markup {
    use JobState::*;
    html! {
        @if state == Unknown {
            button name="do" value="sent" { (v.say("Mark as sent", "Marcar como enviada")) }
            button name="do" value="unsent" {
                (v.say("Mark as not sent", "Marcar como não enviada"))
            }
        }
        @if matches!(state, Unknown | Failed | Cancelled | Expired) {
            button name="do" value="retry" { (v.say("Send again", "Enviar de novo")) }
        }
        @if matches!(state, Unknown | Failed | Queued) {
            button name="do" value="cancel" { (v.say("Cancel sending", "Cancelar envio")) }
        }
    }
}
