//! The list of accounts, and adding one.

use maud::{Markup, html};
use ritmo_core::access::Need;
use ritmo_proto::{AccountRecord, AccountSettings, ListAccountsRequest};
use tonic::Code;

use crate::{
    calls,
    console::{
        forms, links,
        parts::{self, Icon},
        reply::{Answer, Reply},
        visit::Visit,
    },
};

const PAGE: u32 = 50;

pub async fn show(v: &Visit) -> Answer {
    if let Some(name) = v.given("account") {
        return Ok(Reply::go(links::account(name.trim()), ""));
    }
    let request = ListAccountsRequest { page_size: PAGE, page_token: v.field("page").into() };
    let page = calls::list_accounts(v.client()?, request).await?;
    let title = v.say("Accounts", "Contas");
    let lead = v.say(
        "Each is a WhatsApp number that sends, at one provider.",
        "Cada uma é um número de WhatsApp que envia, em um provedor.",
    );
    let body = html! {
        (parts::heading(title, lead, add_button(v)))
        @if !page.next_page_token.is_empty() || v.given("page").is_some() {
            form.filters action="/accounts" {
                (forms::text(v, "account", v.say("Open by name", "Abrir pelo nome"), "", true))
                button { (v.say("Open", "Abrir")) }
            }
        }
        @if page.accounts.is_empty() { (none(v)) } @else {
            table.rows {
                thead { tr {
                    th { (v.say("Account", "Conta")) } th { (v.say("Provider", "Provedor")) }
                    th { (v.say("Instance", "Instância")) } th { (v.say("Kept in", "Definida em")) }
                } }
                tbody {
                    @for record in &page.accounts {
                        @let settings = record.settings.clone().unwrap_or_default();
                        tr {
                            td.name { (parts::account_link(&record.account)) }
                            td.state { (settings.provider) }
                            td.minor data-label=(v.say("Instance", "Instância")) { (settings.instance) }
                            td.minor data-label=(v.say("Kept in", "Definida em")) {
                                (kept_in(v, record))
                            }
                        }
                    }
                }
            }
        }
        (parts::pager(v, &[], &page.next_page_token))
    };
    Ok(Reply::page(title, body))
}

pub fn kept_in(v: &Visit, record: &AccountRecord) -> &'static str {
    match record {
        AccountRecord { stored: true, .. } => v.say("Ritmo’s database", "Banco de dados do Ritmo"),
        AccountRecord { abandoned: true, .. } => {
            v.say("No longer in the config file", "Saiu do arquivo de configuração")
        }
        _ => v.say("The config file", "Arquivo de configuração"),
    }
}

fn add_button(v: &Visit) -> Markup {
    html! {
        @if v.may(Need::Manage) {
            a.button.primary href="/new-account" { (v.say("Add an account", "Adicionar conta")) }
        }
    }
}

pub fn none(v: &Visit) -> Markup {
    let next = html! {
        @if v.may(Need::Manage) {
            a href="/new-account" { (v.say("Add the first one", "Adicione a primeira")) }
            (v.say(
                ", with the token that your provider gave you.",
                ", com o token que o seu provedor forneceu.",
            ))
        } @else {
            (v.say("Ask an admin to add one.", "Peça a um administrador para adicionar uma."))
        }
    };
    parts::empty(Icon::Phone, v.say("No accounts yet", "Ainda não há contas"), next)
}

pub async fn show_new(v: &Visit) -> Answer {
    v.require(Need::Manage)?;
    let title = v.say("Add an account", "Adicionar conta");
    let providers = v.shared.providers.iter().filter(|it| it.base_url.is_some());
    // A default would send a token to a provider that it is not for.
    let none = ("", v.say("Choose a provider", "Escolha um provedor"));
    let providers = [none].into_iter().chain(providers.map(|it| (&*it.name, &*it.name)));
    let body = html! {
        (parts::heading(
            title,
            v.say(
                "It can send as soon as it is added.",
                "Ela pode enviar assim que for adicionada.",
            ),
            html! {},
        ))
        form.card.narrow.stack method="post" action="/new-account" {
            (forms::text(
                v,
                "account",
                v.say("Name", "Nome"),
                v.say(
                    "Such as the customer’s. It cannot be changed.",
                    "Por exemplo, o do cliente. Não pode ser alterado.",
                ),
                true,
            ))
            (forms::select(
                ("provider", v.field("provider")),
                v.say("Provider", "Provedor"),
                true,
                providers,
            ))
            (forms::text(
                v,
                "instance",
                v.say("Instance", "Instância"),
                v.say(
                    "The provider’s id for the phone that sends.",
                    "O ID, no provedor, do celular que envia.",
                ),
                false,
            ))
            (forms::token("Token", token_hint(v)))
            details open[v.is_post] {
                summary { (v.say("More settings", "Mais opções")) }
                div.stack {
                    (forms::text(
                        v,
                        "bulk_gap",
                        v.say(
                            "Gap between campaign messages",
                            "Intervalo entre mensagens de campanha",
                        ),
                        v.say(
                            "A random wait, such as 30s..60s.",
                            "Uma espera aleatória, como 30s..60s.",
                        ),
                        false,
                    ))
                    (forms::text(
                        v,
                        "budget",
                        v.say("Shared limit", "Limite compartilhado"),
                        v.say(
                            "Give one name to accounts that the provider counts together.",
                            "Dê o mesmo nome a contas que o provedor conta juntas.",
                        ),
                        false,
                    ))
                    label.choice {
                        input type="checkbox" name="revive" value="yes"
                            checked[v.given("revive").is_some()];
                        (v.say(
                            "Bring back a removed account of this name, with its messages and opt-outs",
                            "Restaurar uma conta removida com este nome, com suas mensagens e descadastros",
                        ))
                    }
                }
            }
            div.actions { button.primary { (v.say("Add the account", "Adicionar a conta")) } }
        }
    };
    Ok(Reply::page(title, body))
}

pub fn token_hint(v: &Visit) -> &'static str {
    v.say(
        "It is encrypted at once, and never shown again.",
        "Ele é criptografado na hora e nunca mais é exibido.",
    )
}

pub async fn add(v: &Visit) -> Answer {
    let [name, provider, instance, budget, bulk_gap] =
        ["account", "provider", "instance", "budget", "bulk_gap"]
            .map(|it| v.field(it).trim().to_owned());
    let settings = AccountSettings { provider, instance, budget, bulk_gap };
    let (client, token) = (v.client()?, v.field("token").trim());
    // Reviving alone would also replace an account that is in use.
    match client.add_account(&name, settings.clone(), token).await {
        Err(error) if error.code() == Code::FailedPrecondition && v.given("revive").is_some() => {
            client.revive_account(&name, settings, token).await?
        }
        added => added?,
    };
    Ok(Reply::go(
        links::account(&name),
        v.say("The account has been added.", "A conta foi adicionada."),
    ))
}
