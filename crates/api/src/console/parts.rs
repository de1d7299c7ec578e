//! Pieces that many pages show.

use maud::{Markup, Render, html};
use prost_types::Timestamp;
use ritmo_core::message::Recipient;
use ritmo_proto::{Counts, JobState};

use super::{links, visit::Visit, words};

/// How something is going, as a colour. Words always say the same beside it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Good,
    Busy,
    Calm,
    Warn,
    Bad,
}

impl Tone {
    pub fn class(self) -> &'static str {
        match self {
            Self::Good => "good",
            Self::Busy => "busy",
            Self::Calm => "calm",
            Self::Warn => "warn",
            Self::Bad => "bad",
        }
    }
}

#[derive(Clone, Copy)]
pub enum Icon {
    Pulse,
    Bubble,
    Flag,
    Sheet,
    Ban,
    Phone,
    Key,
    Check,
    Alert,
}

impl Render for Icon {
    fn render(&self) -> Markup {
        let path = match self {
            Self::Pulse => "M3 12h4l2.5-7 5 14 2.5-7h4",
            Self::Bubble => "M6 4h12a3 3 0 0 1 3 3v7a3 3 0 0 1-3 3H9l-6 4V7a3 3 0 0 1 3-3z",
            Self::Flag => "M5 21V4h14l-3 5 3 5H5",
            Self::Sheet => "M4 4h16v16H4zM4 10h16M4 15h16M10 4v16",
            Self::Ban => "M3 12a9 9 0 1 0 18 0 9 9 0 1 0-18 0M6 6l12 12",
            Self::Phone => {
                "M8 3h8a2 2 0 0 1 2 2v14a2 2 0 0 1-2 2H8a2 2 0 0 1-2-2V5a2 2 0 0 1 2-2M11 17h2"
            }
            Self::Key => "M3 16a4.5 4.5 0 1 0 9 0 4.5 4.5 0 1 0-9 0M11 13l9-9M16 8l3 3",
            Self::Check => "M5 13l5 5L19 7",
            Self::Alert => "M12 4l9 16H3zM12 10v4M12 17v.1",
        };
        html! { svg.icon viewBox="0 0 24 24" aria-hidden="true" { path d=(path) {} } }
    }
}

pub fn heading(title: impl Render, lead: impl Render, actions: Markup) -> Markup {
    html! {
        div.heading { div { h1 { bdi { (title) } } p { (lead) } } div.actions { (actions) } }
    }
}

/// The script shows it, and lets it stop the page's live parts.
pub fn live_switch(v: &Visit) -> Markup {
    html! {
        button #live .quiet type="button" aria-pressed="true" hidden { (v.say("Live", "Ao vivo")) }
    }
}

pub fn pill(tone: Tone, text: &str) -> Markup {
    html! { span class={ "pill " (tone.class()) } { (text) } }
}

pub fn link_button(address: &str, text: &str) -> Markup {
    html! { a.button href=(address) { (text) } }
}

pub fn empty(icon: Icon, title: &str, next: impl Render) -> Markup {
    html! { section.empty { (icon) h2 { (title) } p { (next) } } }
}

/// Links to the first and the next page of a list, which `kept` fields pick.
pub fn pager(v: &Visit, kept: &[(&str, &str)], next: &str) -> Markup {
    let to = |page| links::with(v.uri.path(), &[kept, &[("page", page)]].concat());
    html! {
        p.actions.pager {
            @if v.given("page").is_some() {
                (link_button(&to(""), v.say("First page", "Primeira página")))
            }
            @if !next.is_empty() { (link_button(&to(next), v.say("Next page", "Próxima página"))) }
        }
    }
}

pub fn account_link(account: &str) -> Markup {
    html! { a href=(links::account(account)) { bdi { (account) } } }
}

/// The script rewrites it for the viewer's zone and language.
pub fn time(time: Option<Timestamp>) -> Markup {
    clock(time, false)
}

pub fn time_to_the_second(time: Option<Timestamp>) -> Markup {
    clock(time, true)
}

fn clock(time: Option<Timestamp>, has_seconds: bool) -> Markup {
    html! {
        @if let Some(time) = time.and_then(|time| jiff::Timestamp::from_second(time.seconds).ok()) {
            time datetime=(time) data-seconds[has_seconds] { (time.strftime("%F %T UTC")) }
        }
    }
}

pub fn time_in(seconds: f64) -> Markup {
    let seconds = jiff::Timestamp::now().as_second().saturating_add(seconds.ceil() as i64);
    time(Some(Timestamp { seconds, nanos: 0 }))
}

/// A recipient in plain form, as people write it.
pub fn recipient(plain: &str) -> String {
    match (Recipient::of(plain), plain.len()) {
        (Recipient::Number(digits), length @ (12 | 13)) if digits.starts_with("55") => {
            let (start, end) = digits.split_at(length - 4);
            format!("+55 {} {}-{end}", &start[2..4], &start[4..])
        }
        (Recipient::Number(digits), _) => format!("+{digits}"),
        _ => plain.into(),
    }
}

/// A message as it looks on the phone. Its media is only named: a page fetches nothing from outside.
pub fn bubble(v: &Visit, message: &ritmo_proto::Message) -> Markup {
    html! {
        div.bubble {
            @if !message.media_url.is_empty() {
                p.attached { (v.say("Attachment: ", "Anexo: ")) code { (message.media_url) } }
            }
            @if !message.text.is_empty() { p dir="auto" { (message.text) } }
            @if !message.extra_json.is_empty() {
                p.attached {
                    (v.say("Other fields: ", "Outros campos: ")) code { (message.extra_json) }
                }
            }
        }
    }
}

/// A term and its value, unless that is empty.
pub fn fact(term: &str, value: impl Render) -> Markup {
    let value = value.render();
    html! { @if !value.0.is_empty() { div { dt { (term) } dd { (value) } } } }
}

/// The counts of an account or a batch. Each leads to its messages.
pub fn counts(v: &Visit, counts: &Counts, account: &str, batch: &str) -> Markup {
    let Counts { queued, sending, sent, failed, unknown, cancelled, expired } = *counts;
    let all = [
        (JobState::Sent, sent),
        (JobState::Queued, queued + sending),
        (JobState::Failed, failed),
        (JobState::Unknown, unknown),
        (JobState::Cancelled, cancelled),
        (JobState::Expired, expired),
    ];
    let address = |state: JobState| {
        let needs_a_person = matches!(state, JobState::Failed | JobState::Unknown);
        let path = if needs_a_person { "/triage" } else { "/messages" };
        links::with(path, &[("account", account), ("batch", batch), ("state", &state.word())])
    };
    html! {
        div.tiles {
            @for (state, count) in all {
                @let (tone, name) = words::jobs::states(v, state);
                @let tone = if count > 0 { tone } else { Tone::Calm };
                a class={ "tile " (tone.class()) } href=(address(state)) {
                    b { (v.number(count)) } " " span { (name) }
                }
            }
        }
    }
}
