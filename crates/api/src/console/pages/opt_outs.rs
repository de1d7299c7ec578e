//! The people who asked an account not to message them.

use maud::{Markup, html};
use ritmo_campaign::{CampaignError, opt_outs};
use ritmo_core::{Invalid, access::Need};
use ritmo_files::{Country, Options};
use ritmo_proto::{ListOptOutsRequest, ListOptOutsResponse};

use super::remarks;
use crate::{
    console::{
        forms::{self, AccountChoice},
        links,
        parts::{self, Icon},
        reply::{Answer, Reply},
        search::{self, Meaning},
        visit::Visit,
    },
    problem::Problem,
    upload,
};

/// The faulty lines that a refused form points out.
const NAMED: usize = 20;

fn country(v: &Visit) -> Result<Option<Country>, Invalid> {
    upload::parse("country", v.given("country").map(|it| it.trim().into()))
}

fn here(v: &Visit) -> String {
    links::with("/optouts", &[("account", v.field("account"))])
}

fn people(v: &Visit, count: u64) -> String {
    v.count(count, ["person", "people"], ["pessoa", "pessoas"])
}

pub async fn show(v: &Visit) -> Answer {
    let (choice, title) = (AccountChoice::of(v).await?, v.say("Opt-outs", "Descadastros"));
    let lead = v.say(
        "These people get no campaigns or ordinary messages, only urgent ones such as codes.",
        "Estas pessoas não recebem campanhas nem mensagens comuns, só as urgentes, como códigos.",
    );
    let content = match choice.chosen(v) {
        Some(account) => list(v, account).await?,
        None if choice.is_empty() => super::accounts::none(v),
        None => parts::empty(
            Icon::Ban,
            v.say("Choose an account", "Escolha uma conta"),
            v.say("Each account has a list of its own.", "Cada conta tem a sua própria lista."),
        ),
    };
    let body = html! {
        (parts::heading(title, lead, html! {}))
        @if !choice.is_empty() {
            form.filters action="/optouts" {
                (choice.field(v, true))
                (forms::text(v, "q", v.say("Find a number", "Buscar um número"), "", false))
                button { (v.say("Show", "Mostrar")) }
            }
        }
        (content)
    };
    Ok(Reply::page(title, body))
}

async fn list(v: &Visit, account: &str) -> Result<Markup, Problem> {
    let readings = match v.field("q").trim() {
        "" => vec![Meaning::Recipient(String::new())],
        typed => search::meanings(v, typed).await?,
    };
    let mut page = ListOptOutsResponse::default();
    for meaning in readings {
        let Meaning::Recipient(to) = meaning else { continue };
        let request =
            ListOptOutsRequest { account: account.into(), to, page_token: v.field("page").into() };
        page = opt_outs::page(v.client()?, &request).await?;
        if !page.opt_outs.is_empty() {
            break;
        }
    }
    let total = people(v, page.total);
    Ok(html! {
        div.columns {
            div.stack {
                @if !page.opt_outs.is_empty() {
                    form method="post" action="/optouts" {
                        (forms::hidden(&[("account", account), ("do", "remove")]))
                        (table(v, &page))
                    }
                    small { (fill!(v, "{total} on the list.", "{total} na lista.")) }
                } @else if v.given("q").is_some() {
                    (parts::empty(
                        Icon::Check,
                        v.say("Not on the list", "Não está na lista"),
                        v.say(
                            "If you expected it here, try it with + and its country code.",
                            "Se esperava encontrá-lo, tente com + e o código do país.",
                        ),
                    ))
                } @else if page.total == 0 {
                    (parts::empty(
                        Icon::Ban,
                        v.say("Nobody has opted out", "Ninguém se descadastrou"),
                        v.say(
                            "Add people here when they ask you to stop.",
                            "Adicione aqui quem pedir para não receber mais.",
                        ),
                    ))
                }
                (parts::pager(v, &[("account", account)], &page.next_page_token))
            }
            @if v.may(Need::Enqueue) { (add_form(v, account)) }
        }
    })
}

fn table(v: &Visit, page: &ListOptOutsResponse) -> Markup {
    html! {
        table.rows {
            thead { tr {
                th { (v.say("Number", "Número")) } th { (v.say("Since", "Desde")) }
                @if v.may(Need::Edit) { th { span.unseen { (v.say("Action", "Ação")) } } }
            } }
            tbody {
                @for entry in &page.opt_outs {
                    @let to = parts::recipient(&entry.to);
                    tr {
                        td.to { (to) }
                        td.minor.when { (parts::time(entry.since)) }
                        @if v.may(Need::Edit) {
                            td.state.end {
                                button name="to" value=(to) { (v.say("Remove…", "Remover…")) }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn add_form(v: &Visit, account: &str) -> Markup {
    let is_refused = v.given("numbers").is_some();
    let country = if is_refused { country(v).unwrap_or_default() } else { None };
    let is_unread = |line: &String| ritmo_files::recipient(line, country.as_ref()).is_err();
    let unread = Vec::from_iter(v.lines("numbers").filter(is_unread).take(NAMED));
    let numbers = html! {
        textarea #numbers name="numbers" rows="3" aria-describedby="numbers-hint" {
            (v.field("numbers"))
        }
    };
    let hint = v.say(
        "One on each line. What is queued for them is cancelled too.",
        "Um por linha. O que está na fila para eles também é cancelado.",
    );
    html! {
        form.card.stack method="post" action="/optouts" {
            h2 { (v.say("Add people", "Adicionar pessoas")) }
            (forms::hidden(&[("account", account)]))
            (forms::country(v))
            (forms::labelled("numbers", v.say("Numbers", "Números"), hint, numbers))
            @if !unread.is_empty() {
                p.note.warn {
                    (v.say(
                        "Nobody was added. Mend these first: ",
                        "Ninguém foi adicionado. Corrija estes antes: ",
                    ))
                    b { (unread.join(" · ")) }
                }
            }
            div.actions {
                button.primary name="do" value="add" {
                    (v.say("Add to the list", "Adicionar à lista"))
                }
            }
            div.stack.apart {
                (forms::file(
                    v,
                    v.say(
                        "Or add a whole sheet of numbers.",
                        "Ou adicione uma planilha inteira de números.",
                    ),
                    false,
                ))
                div.actions {
                    button formaction="/optouts/import" data-upload="imported" {
                        (v.say("Add the sheet", "Adicionar a planilha"))
                    }
                }
                (forms::outlet(v, "imported"))
            }
        }
    }
}

pub async fn act(v: &Visit) -> Answer {
    let (client, account, to) = (v.client()?, v.field("account"), v.field("to"));
    let notice = match v.field("do") {
        "add" => {
            let written = Vec::from_iter(v.lines("numbers"));
            if written.is_empty() {
                return Err(Invalid::new("recipients", "is empty").into());
            }
            let plain = opt_outs::plain(&written, country(v)?.as_ref())?;
            added(v, opt_outs::add(client, account, &plain).await?)
        }
        "remove" if !forms::is_confirmed(v) => {
            let why = v.say(
                "Do this only if they asked to get messages again.",
                "Faça isso só se a pessoa pediu para voltar a receber mensagens.",
            );
            let question = fill!(v, "Take {to} off the list?", "Tirar {to} da lista?");
            return Ok(forms::confirm(
                v,
                &question,
                html! { p { (why) } },
                (v.say("Take off the list", "Tirar da lista"), false),
                &here(v),
            ));
        }
        "remove" => {
            opt_outs::remove(client, account, &opt_outs::plain(&[to.into()], None)?).await?;
            v.say("They can get messages again.", "A pessoa pode voltar a receber mensagens.")
                .into()
        }
        _ => return Err(forms::no_action()),
    };
    Ok(Reply::go(here(v), notice))
}

fn added(v: &Visit, count: u64) -> String {
    let count = people(v, count);
    fill!(v, "New on the list: {count}.", "Entraram na lista: {count}.")
}

/// Sound rows are added even beside faulty ones: nobody should be messaged for another row's fault.
pub async fn import(v: &Visit) -> Answer {
    let (client, account) = (v.client()?.clone(), v.field("account").to_owned());
    let options = Options { country: country(v)?, skip_invalid: true, ..Options::default() };
    let (file, turn) = v.file().await?;
    let import =
        async move { Ok::<_, Problem>(opt_outs::import(&client, &account, file, options).await) };
    let (faults, hidden, changed) = match upload::finish(turn, import).await? {
        Ok((summary, changed)) => (summary.skipped, summary.hidden, changed),
        Err(CampaignError::File(ritmo_files::Error::Rows { faults, .. })) => (faults, 0, 0),
        Err(other) => return Err(other.into()),
    };
    if faults.count + hidden == 0 {
        return Ok(Reply::go(here(v), added(v, changed)));
    }
    let (faulty, hidden) = (v.number(faults.count), v.number(hidden));
    let rest = fill!(
        v,
        "Not added: {faulty} with a fault, and {hidden} hidden. Mend or show those rows, and add the sheet again.",
        "Ficaram de fora: {faulty} com erro e {hidden} ocultas. Corrija ou exiba essas linhas e adicione a planilha de novo.",
    );
    Ok(Reply::Part(html! {
        p.note.warn { (added(v, changed)) " " (rest) }
        @if faults.count > 0 { (remarks::fault_table(v, &faults, "")) }
    }))
}
