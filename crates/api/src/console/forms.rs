//! Fields and buttons. A field shows what the request gave for it, so a refused form loses nothing.

use maud::{Markup, html};
use ritmo_core::access::Need;
use ritmo_proto::ListAccountsRequest;

use super::{reply::Reply, visit::Visit};
use crate::{calls, problem::Problem};

/// With more accounts than this, a name is typed and not picked.
const LISTED_ACCOUNTS: u32 = 100;

/// `control` has the id `name`. A hint that is not empty describes it.
pub fn labelled(name: &str, label: &str, hint: &str, control: Markup) -> Markup {
    html! {
        div.field {
            label for=(name) { (label) }
            (control)
            small id={ (name) "-hint" } { (hint) }
        }
    }
}

pub fn text(v: &Visit, name: &str, label: &str, hint: &str, is_required: bool) -> Markup {
    let input = html! {
        input id=(name) name=(name) value=(v.field(name)) required[is_required] autocomplete="off"
            autocapitalize="none" spellcheck="false" aria-describedby={ (name) "-hint" };
    };
    labelled(name, label, hint, input)
}

/// A provider's token, which no page ever holds.
pub fn token(label: &str, hint: &str) -> Markup {
    let input = html! {
        input #token name="token" type="password" required autocomplete="off"
            aria-describedby="token-hint";
    };
    labelled("token", label, hint, input)
}

/// `options` are values and their texts. If it `is_required`, an empty value is no choice.
pub fn select<A: AsRef<str>, B: AsRef<str>>(
    (name, chosen): (&str, &str),
    label: &str,
    is_required: bool,
    options: impl IntoIterator<Item = (A, B)>,
) -> Markup {
    let select = html! {
        select id=(name) name=(name) required[is_required] {
            @for (value, text) in options {
                option value=(value.as_ref()) selected[value.as_ref() == chosen] { (text.as_ref()) }
            }
        }
    };
    labelled(name, label, "", select)
}

pub fn hidden(fields: &[(&str, &str)]) -> Markup {
    html! { @for (name, value) in fields { input type="hidden" name=(name) value=(value); } }
}

/// The script fills in the viewer's zone.
pub fn zone() -> Markup {
    html! { input type="hidden" name="tz" value="UTC" data-zone; }
}

pub fn country(v: &Visit) -> Markup {
    // Browsers everywhere say en-US, and there a number from São Paulo would pass as 1 and ten digits.
    let likely = v.country().filter(|country| *country != "US");
    let input = html! {
        input #country .short name="country" value=[v.given("country").or(likely)] maxlength="3"
            autocomplete="off" aria-describedby="country-hint";
    };
    let hint =
        v.say("For numbers without a +, such as BR or 55.", "Para números sem +, como BR ou 55.");
    labelled("country", v.say("Country", "País"), hint, input)
}

/// A file that the script posts. It is not named, so it is no field of the form.
pub fn file(v: &Visit, hint: &str, is_required: bool) -> Markup {
    let input = html! {
        input #file type="file" required[is_required] aria-describedby="file-hint"
            accept=".xlsx,.xls,.ods,.csv,.tsv,.txt,.jsonl,.ndjson";
    };
    html! {
        (labelled("file", v.say("Sheet", "Planilha"), hint, input))
        noscript {
            p.note.warn {
                (v.say(
                    "Uploads need JavaScript. Turn it on, and reload this page.",
                    "O envio de arquivos precisa de JavaScript. Ative-o e recarregue a página.",
                ))
            }
        }
    }
}

/// Where the script puts the answer to an upload, and what it shows until then.
pub fn outlet(v: &Visit, id: &str) -> Markup {
    let busy = v.say(
        "Working on the sheet. Keep this page open…",
        "Processando a planilha. Mantenha esta página aberta…",
    );
    let failed = v.say(
        "The sheet did not get through. Check your connection, choose the file again, and try once more. Nothing is sent twice.",
        "A planilha não chegou. Verifique a conexão, escolha o arquivo de novo e tente outra vez. Nada é enviado em dobro.",
    );
    html! {
        div.outlet id=(id) tabindex="-1" aria-live="polite" data-busy=(busy) data-failed=(failed) {}
    }
}

/// A button that posts `do` and some fields to a page.
pub fn action(to: &str, what: &str, fields: &[(&str, &str)], text: &str) -> Markup {
    html! {
        form method="post" action=(to) { (hidden(fields)) button name="do" value=(what) { (text) } }
    }
}

/// The accounts that the viewer can pick from.
pub struct AccountChoice {
    pub names: Vec<String>,
    is_whole: bool,
}

impl AccountChoice {
    pub async fn of(v: &Visit) -> Result<Self, Problem> {
        if !v.may(Need::Read) {
            return Ok(Self { names: Vec::new(), is_whole: false });
        }
        let request = ListAccountsRequest { page_size: LISTED_ACCOUNTS, ..Default::default() };
        let page = calls::list_accounts(v.client()?, request).await?;
        let names = page.accounts.into_iter().map(|record| record.account).collect();
        Ok(Self { names, is_whole: page.next_page_token.is_empty() })
    }

    pub fn is_empty(&self) -> bool {
        self.is_whole && self.names.is_empty()
    }

    pub fn is_one(&self) -> bool {
        self.is_whole && self.names.len() == 1
    }

    /// Whether a list of jobs would have to look at many accounts.
    pub fn spans_many(&self, v: &Visit) -> bool {
        !self.is_whole && v.given("account").is_none()
    }

    /// The one that was asked for, or the only one.
    pub fn chosen<'a>(&'a self, v: &'a Visit) -> Option<&'a str> {
        v.given("account").or(self.names.first().filter(|_| self.is_one()).map(String::as_str))
    }

    /// Unless it `is_required`, it may be left at all accounts.
    pub fn field(&self, v: &Visit, is_required: bool) -> Markup {
        let chosen = self.chosen(v).unwrap_or_default();
        if self.is_one() {
            return hidden(&[("account", chosen)]);
        }
        let none = match is_required {
            true => v.say("Choose an account", "Escolha uma conta"),
            false => v.say("All accounts", "Todas as contas"),
        };
        let is_listed = chosen.is_empty() || self.names.iter().any(|name| name == chosen);
        let control = html! {
            @if self.is_whole && is_listed {
                select #account name="account" required[is_required] {
                    option value="" { (none) }
                    @for name in &self.names {
                        option value=(name) selected[name == chosen] { (name) }
                    }
                }
            } @else {
                input #account name="account" value=(chosen) placeholder=(none) required[is_required]
                    list="account-names" autocomplete="off" autocapitalize="none";
                datalist #account-names { @for name in &self.names { option value=(name) {} } }
            }
        };
        labelled("account", v.say("Account", "Conta"), "", control)
    }
}

/// Asks before something is done. Its button posts the same form again, confirmed.
pub fn confirm(
    v: &Visit,
    question: &str,
    details: Markup,
    (button, is_grave): (&str, bool),
    back: &str,
) -> Reply {
    let body = html! {
        form.card.narrow.stack method="post" action=(v.uri.path()) {
            h1 { (question) }
            (details)
            (hidden(&Vec::from_iter(v.fields())))
            div.actions {
                button.primary.danger[is_grave] name="confirmed" value="yes" { (button) }
                a.button href=(back) { (v.say("Go back", "Voltar")) }
            }
        }
    };
    Reply::page(question, body)
}

pub fn is_confirmed(v: &Visit) -> bool {
    v.field("confirmed") == "yes"
}

/// For a form whose `do` names no action.
pub fn no_action() -> Problem {
    ritmo_core::Invalid::new("do", "is no action of this page").into()
}
