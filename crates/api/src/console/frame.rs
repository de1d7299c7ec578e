//! What surrounds every page.

use maud::{DOCTYPE, Markup, html};
use ritmo_core::access::{Need, Rights};

use super::{
    assets,
    parts::{self, Icon},
    reply::Reply,
    visit::Visit,
};
use crate::problem::Problem;

pub fn page(v: &Visit, title: &str, notice: Option<&str>, alert: Markup, body: Markup) -> Markup {
    let offline = v.say(
        "Ritmo does not answer, so this page may be out of date. It keeps trying.",
        "O Ritmo não responde, então esta página pode estar desatualizada. Ela continua tentando.",
    );
    let tone = if v.rights().is_some() { "good" } else { "calm" };
    html! {
        (DOCTYPE)
        html lang=(v.say("en", "pt-BR")) {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Ritmo" }
                link rel="icon" href=(assets::address("icon.svg"));
                link rel="stylesheet" href=(assets::address("console.css"));
                script type="module" src=(assets::address("console.js")) {}
            }
            body.alone[v.rights().is_none()] {
                a.skip href="#main" { (v.say("Skip to the content", "Pular para o conteúdo")) }
                header.bar {
                    a.brand href="/" { img src=(assets::address("icon.svg")) alt=""; "Ritmo" }
                    @if let Some(rights) = v.rights() { (menu(v)) (viewer(v, rights)) }
                }
                main #main tabindex="-1" {
                    p #offline .note.warn role="status" hidden { (offline) }
                    @if let Some(notice) = notice {
                        p class={ "note " (tone) } role="status" { (notice) }
                    }
                    (alert)
                    (body)
                }
            }
        }
    }
}

fn menu(v: &Visit) -> Markup {
    let sections = [
        ("/", Need::Read, Icon::Pulse, v.say("Overview", "Visão geral")),
        ("/messages", Need::Follow, Icon::Bubble, v.say("Messages", "Mensagens")),
        ("/triage", Need::Read, Icon::Flag, v.say("Triage", "Triagem")),
        ("/campaigns", Need::Follow, Icon::Sheet, v.say("Campaigns", "Campanhas")),
        ("/optouts", Need::Read, Icon::Ban, v.say("Opt-outs", "Descadastros")),
        ("/accounts", Need::Read, Icon::Phone, v.say("Accounts", "Contas")),
        ("/keys", Need::Manage, Icon::Key, v.say("Keys", "Chaves")),
    ];
    let here = match Vec::from_iter(v.uri.path().split('/'))[..] {
        [_, "accounts", _, "campaigns", ..] => "campaigns",
        [_, "new-account"] => "accounts",
        [_, first, ..] => first,
        _ => "",
    };
    html! {
        nav aria-label=(v.say("Sections", "Seções")) {
            @for (path, need, icon, name) in sections {
                @if v.may(need) {
                    a href=(path) aria-current=[(path[1..] == *here).then_some("page")] {
                        (icon) (name)
                    }
                }
            }
        }
    }
}

/// A fleet with no keys has nobody to sign out.
fn viewer(v: &Visit, rights: &Rights) -> Markup {
    html! {
        @if !rights.name.is_empty() {
            form.viewer method="post" action="/sign-out" {
                span { (Icon::Key) bdi { (rights.name) } }
                button.quiet { (v.say("Sign out", "Sair")) }
            }
        }
    }
}

/// The page of a request that could not be served. One that may pass tries again by itself.
pub fn dead_end(v: &Visit, problem: &Problem) -> Reply {
    let title = match problem.status().as_u16() {
        403 => v.say("Not allowed", "Sem permissão"),
        404 => v.say("Not found", "Não encontrado"),
        503 => v.say("Not available right now", "Indisponível no momento"),
        _ => v.say("That did not work", "Não deu certo"),
    };
    let may_pass = problem.status().is_server_error() && !v.is_post;
    let body = html! {
        h1.first data-retry[may_pass] { (title) }
        @if may_pass {
            p { (v.say("This page tries again by itself.", "Esta página tenta de novo sozinha.")) }
        }
        p { (parts::link_button("/", v.say("Go to the start", "Ir para o início"))) }
    };
    Reply::page(title, body)
}
