//! The first steps of a campaign: the sheet, its columns and the text.
//!
//! The file stays in the browser, and the script posts it with each step. So nobody's list waits on
//! a server for a start that never comes.

use maud::{Markup, html};
use ritmo_campaign::CampaignError;
use ritmo_core::access::Need;
use ritmo_files::{Outline, fold};

use crate::{
    console::{
        forms::{self, AccountChoice},
        parts,
        reply::{Answer, Reply},
        visit::Visit,
    },
    upload,
};

/// Headings that are offered as the text, folded.
const TEXTS: [&str; 4] = ["text", "texto", "message", "mensagem"];
/// The text travels in an address, which has a limit.
const TEXT_CHARS: usize = 4096;

pub async fn show(v: &Visit) -> Answer {
    v.require(Need::Enqueue)?;
    let (choice, title) = (AccountChoice::of(v).await?, v.say("New campaign", "Nova campanha"));
    let lead = v.say(
        "Nothing is sent until you have seen a preview and pressed start.",
        "Nada é enviado até você ver a prévia e iniciar.",
    );
    let hint = v.say(
        "Excel, LibreOffice or CSV, with a row of column names and a column of phone numbers.",
        "Excel, LibreOffice ou CSV, com uma linha de nomes de colunas e uma coluna de telefones.",
    );
    let body = html! {
        (parts::heading(title, lead, html! {}))
        @if choice.is_empty() { (super::accounts::none(v)) } @else {
            form.stack.medium method="post" action="/campaigns/preview" data-upload="preview" {
                section.card.stack data-reads="/campaigns/columns" data-into="columns" {
                    (step(1, v.say("Choose the sheet", "Escolha a planilha")))
                    (choice.field(v, true))
                    (forms::file(v, hint, true))
                }
                (forms::outlet(v, "columns"))
                (forms::outlet(v, "preview"))
            }
        }
    };
    Ok(Reply::page(title, body))
}

pub fn step(number: u8, title: &str) -> Markup {
    html! { h2.step { span { (number) } " " (title) } }
}

pub async fn columns(v: &Visit) -> Answer {
    v.require(Need::Enqueue)?;
    let (file, turn) = v.file().await?;
    let survey = async {
        let outlines = tokio::task::spawn_blocking(move || ritmo_files::outline(file)).await;
        Ok::<_, CampaignError>(outlines.map_err(std::io::Error::from)??)
    };
    let outlines = upload::finish(turn, survey).await?;
    let asked = outlines.iter().find(|it| it.sheet.as_deref() == v.given("sheet"));
    let outline = asked.or(outlines.iter().find(|it| it.to.is_some())).or(outlines.first());
    let sheet = outline.and_then(|it| it.sheet.as_deref()).unwrap_or_default();
    let sheets = outlines.iter().flat_map(|it| &it.sheet).map(|name| (name, name));
    let stem =
        std::path::Path::new(v.field("file")).file_stem().unwrap_or_default().to_string_lossy();
    let name = html! { input #title name="title" value=(stem) required autocomplete="off"; };
    Ok(Reply::Part(html! {
        section.card.stack {
            (step(2, v.say("Write the message", "Escreva a mensagem")))
            @if outlines.len() > 1 {
                div data-reads="/campaigns/columns" data-into="columns" {
                    (forms::select(("sheet", sheet), v.say("Tab", "Aba"), false, sheets))
                }
            }
            (forms::labelled("title", v.say("Name of the campaign", "Nome da campanha"), "", name))
            @if let Some(outline) = outline { (content(v, outline)) } @else { (forms::country(v)) }
            (options(v))
            div.actions { button.primary { (v.say("Preview", "Ver prévia")) } }
        }
    }))
}

fn content(v: &Visit, outline: &Outline) -> Markup {
    let headings = &outline.headings;
    let text_column = headings.iter().find(|it| TEXTS.contains(&fold(it).as_str()));
    let own = (String::new(), v.say("One text for everyone", "Um texto para todos").to_owned());
    let of_column =
        |name: &String| (name.clone(), fill!(v, "The column “{name}”", "A coluna “{name}”"));
    let texts = [own].into_iter().chain(headings.iter().map(of_column));
    let numbers = html! {
        select #to_column name="to_column" required[outline.to.is_none()] {
            // Left to itself, the reader picks the mobile among a contact's several numbers.
            option value="" {
                (outline.to.as_deref().unwrap_or(v.say("Choose a column", "Escolha uma coluna")))
            }
            @for name in headings.iter().filter(|it| Some(*it) != outline.to.as_ref()) {
                option value=(name) { (name) }
            }
        }
    };
    let text = html! {
        textarea #text name="text" rows="5" maxlength=(TEXT_CHARS) aria-describedby="text-hint" {
            (v.field("text"))
        }
    };
    let hint = v.say(
        "Press a column to put each person’s own value into the text.",
        "Clique em uma coluna para colocar no texto o valor de cada pessoa.",
    );
    html! {
        div.pair {
            (forms::labelled(
                "to_column",
                v.say("Column of phone numbers", "Coluna dos telefones"),
                "",
                numbers,
            ))
            (forms::country(v))
        }
        (forms::select(
            ("text_column", text_column.map_or("", String::as_str)),
            v.say("What to send", "O que enviar"),
            false,
            texts,
        ))
        div.own-text {
            (forms::labelled("text", v.say("Text", "Texto"), hint, text))
            div.chips {
                @for name in headings.iter().filter(|it| !it.contains(['{', '}'])) {
                    button type="button" data-insert={ "{" (name) "}" } { (name) }
                }
            }
        }
    }
}

fn options(v: &Visit) -> Markup {
    let input = |name: &str, kind: &str, label: &str| {
        forms::labelled(
            name,
            label,
            "",
            html! { input id=(name) name=(name) type=(kind) value=(v.field(name)); },
        )
    };
    let media = v.say(
        "The web address of a picture or a file, for everyone.",
        "O endereço de uma imagem ou arquivo, para todos.",
    );
    html! {
        details {
            summary {
                (v.say("Attachment, start and sending hours", "Anexo, início e horário de envio"))
            }
            div.stack {
                (forms::text(v, "media_url", v.say("Attachment", "Anexo"), media, false))
                (input(
                    "start",
                    "datetime-local",
                    v.say("Start no earlier than", "Começar a partir de"),
                ))
                div.pair {
                    (input("opens", "time", v.say("Each day, send from", "A cada dia, enviar das")))
                    (input("closes", "time", v.say("Until", "Até")))
                }
                small {
                    (v.say("Times are in your zone: ", "Os horários seguem o seu fuso: "))
                    span data-zone { "UTC" }
                }
            }
        }
        (forms::zone())
    }
}
