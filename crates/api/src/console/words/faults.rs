//! Why something was refused, and what to do next.

use maud::{Markup, html};

use super::phrases;
use crate::{console::language::Language, problem::Problem};

pub fn alert(v: &Language, problem: &Problem) -> Markup {
    let name = problem.errors.first().map_or("", |fault| &fault.field);
    let name = name.trim_start_matches("settings.");
    // Of `recipients[0]`, people would say the first.
    let place = name.split(['[', ']']).nth(1).and_then(|place| place.parse::<u32>().ok());
    let place = place.map(|place| format!(" {}", u64::from(place) + 1)).unwrap_or_default();
    let plain = phrases::find(v, &problem.detail).unwrap_or_else(|| of_status(v, problem));
    html! {
        div.note.bad role="alert" data-field=(name) {
            p { @if let Some(field) = field(v, name) { b { (field) (place) ": " } } (plain) }
            (technical(v, &problem.detail))
        }
    }
}

/// Ritmo's own words, which are English and which an operator will ask for.
pub fn technical(v: &Language, said: &str) -> Markup {
    html! {
        details.technical {
            summary { (v.say("Technical detail", "Detalhe técnico")) } code lang="en" { (said) }
        }
    }
}

/// For one of `AccountStatus.problems`.
pub fn of_problem(v: &Language, said: &str) -> &'static str {
    phrases::find(v, said).unwrap_or(v.say(
        "Something is wrong with its setup. Show the detail to whoever runs Ritmo.",
        "Há algo errado na configuração. Mostre o detalhe a quem cuida do Ritmo.",
    ))
}

/// One of Ritmo's sentences in plain words, or else as it is.
pub fn plain(v: &Language, said: &str) -> Markup {
    html! {
        @if let Some(plain) = phrases::find(v, said) { (plain) } @else { span lang="en" { (said) } }
    }
}

#[rustfmt::skip]
fn of_status(v: &Language, problem: &Problem) -> &'static str {
    match problem.status().as_u16() {
        401 => v.say("That key is wrong, or has been revoked. Check it, or ask for a new one.",
            "Essa chave está errada ou foi revogada. Confira ou peça uma nova."),
        403 => v.say("Your key does not allow this. Ask an admin for one that does.",
            "Sua chave não permite isso. Peça a um administrador uma que permita."),
        404 => v.say("It is not there. Check the name; old messages are also deleted after a while.",
            "Isso não existe. Confira o nome; mensagens antigas também são apagadas depois de um tempo."),
        409 => v.say("That cannot be done as things stand. Reload the page to see how they are now.",
            "Não dá para fazer isso no momento. Recarregue a página para ver a situação atual."),
        413 => v.say(
            "That is too large. Split it, and try again.",
            "É grande demais. Divida e tente de novo.",
        ),
        429 => v.say("The queue is full. Try again once some messages have gone.",
            "A fila está cheia. Tente de novo quando algumas mensagens tiverem saído."),
        408 | 500.. => v.say("Ritmo could not do this just now. Try again in a moment; if it lasts, tell whoever runs Ritmo.",
            "O Ritmo não conseguiu fazer isso agora. Tente de novo em instantes; se continuar, avise quem cuida do Ritmo."),
        _ => v.say(
            "This was not accepted. Check it, and try again.",
            "Isso não foi aceito. Confira e tente de novo.",
        ),
    }
}

/// The label of a field that the API names.
pub fn field(v: &Language, name: &str) -> Option<&'static str> {
    Some(match name.split('[').next()? {
        "to" | "recipients" => v.say("Number", "Número"),
        "text" => v.say("Text", "Texto"),
        "media_url" => v.say("Attachment", "Anexo"),
        "priority" => v.say("Priority", "Prioridade"),
        "key" => v.say("Key", "Chave"),
        "not_before" => v.say("Start", "Início"),
        "expires_at" => v.say("Deadline", "Prazo"),
        "cells" => v.say("Cells", "Células"),
        "body" => v.say("Sheet", "Planilha"),
        "account" | "accounts" => v.say("Account", "Conta"),
        "batch" | "name" => v.say("Name", "Nome"),
        "country" => v.say("Country", "País"),
        "hours" => v.say("Sending hours", "Horário de envio"),
        "limits" => v.say("Limit", "Limite"),
        "roles" => v.say("Roles", "Permissões"),
        "provider" => v.say("Provider", "Provedor"),
        "instance" => v.say("Instance", "Instância"),
        "token" => "Token",
        "budget" => v.say("Shared limit", "Limite compartilhado"),
        "bulk_gap" => {
            v.say("Gap between campaign messages", "Intervalo entre mensagens de campanha")
        }
        _ => return None,
    })
}
