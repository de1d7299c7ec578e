//! Lists, makes and revokes keys.

use maud::{Markup, html};
use ritmo_proto::{AddKeyRequest, AddKeyResponse, ApiKey, ListKeysRequest, RemoveKeyRequest};

use crate::{
    calls,
    console::{
        forms,
        parts::{self, Icon},
        reply::{Answer, Reply},
        visit::Visit,
    },
};

const PAGE: usize = 50;
/// The accounts that a row names.
const NAMED: usize = 5;

/// Each role, its name and what it is for.
#[rustfmt::skip]
fn roles(v: &Visit) -> [(&'static str, &'static str, &'static str); 7] {
    [
        (
            "read",
            v.say("Read", "Ler"),
            v.say("Search messages and see results", "Buscar mensagens e ver resultados"),
        ),
        (
            "enqueue",
            v.say("Send", "Enviar"),
            v.say("Send messages and campaigns", "Enviar mensagens e campanhas"),
        ),
        ("admin", v.say("Admin", "Administrar"), v.say("Do everything", "Fazer tudo")),
        (
            "permits",
            "Proxy",
            v.say(
                "For programs that use the proxy or ask for permits",
                "Para programas que usam o proxy ou pedem permissões de envio",
            ),
        ),
        (
            "receipts",
            v.say("Receipts", "Confirmações"),
            v.say(
                "For a provider that reports deliveries",
                "Para um provedor que informa as entregas",
            ),
        ),
        ("worker", "Worker", v.say("For Ritmo’s workers", "Para os workers do Ritmo")),
        ("metrics", v.say("Metrics", "Métricas"), v.say("For Prometheus", "Para o Prometheus")),
    ]
}

pub async fn show(v: &Visit) -> Answer {
    let all = calls::list_keys(v.client()?, ListKeysRequest {}).await?.keys;
    let rest = &all[all.partition_point(|key| key.name.as_str() < v.field("page"))..];
    let next = rest.get(PAGE).map_or("", |key| &key.name);
    let title = v.say("Keys", "Chaves");
    let lead = v.say(
        "A key signs a person in, or lets a program call Ritmo.",
        "Uma chave permite que uma pessoa entre ou que um programa use o Ritmo.",
    );
    let open = v.say(
        "Whoever can reach this address can do everything. Make an admin’s key first; from then on everyone needs a key.",
        "Quem acessa este endereço pode fazer tudo. Crie primeiro uma chave de administrador; a partir daí todos precisam de chave.",
    );
    let body = html! {
        (parts::heading(title, lead, html! {}))
        @if all.is_empty() {
            (parts::empty(Icon::Key, v.say("No keys yet", "Ainda não há chaves"), open))
        } @else {
            table.rows {
                thead { tr {
                    th { (v.say("Name", "Nome")) }
                    th { (v.say("Roles", "Permissões")) }
                    th { (v.say("Accounts", "Contas")) }
                    th { span.unseen { (v.say("Action", "Ação")) } }
                } }
                tbody { @for key in rest.iter().take(PAGE) { (row(v, key)) } }
            }
        }
        (parts::pager(v, &[], next))
        (form(v))
    };
    Ok(Reply::page(title, body))
}

fn row(v: &Visit, key: &ApiKey) -> Markup {
    let held = roles(v).into_iter().filter(|role| key.roles.iter().any(|it| it == role.0));
    html! {
        tr {
            td.name { bdi { (key.name) } }
            td.minor data-label=(v.say("Roles", "Permissões")) {
                (Vec::from_iter(held.map(|role| role.1)).join(", "))
            }
            td.minor data-label=(v.say("Accounts", "Contas")) {
                @match key.accounts.len() {
                    0 => (v.say("All accounts", "Todas as contas")),
                    1..=NAMED => (key.accounts.join(", ")),
                    count => (v.accounts(count as u64)),
                }
            }
            td.state.end {
                @if key.in_config {
                    small { (v.say("In the config file", "No arquivo de configuração")) }
                }
                @else {
                    (forms::action(
                        "/keys",
                        "revoke",
                        &[("revoke", &key.name)],
                        v.say("Revoke…", "Revogar…"),
                    ))
                }
            }
        }
    }
}

fn form(v: &Visit) -> Markup {
    let hint = v.say(
        "One name on each line. Its holder sees only these. Leave it empty for all accounts.",
        "Um nome por linha. Quem tiver a chave vê só estas. Deixe em branco para todas as contas.",
    );
    let accounts = html! {
        textarea #accounts name="accounts" rows="2" aria-describedby="accounts-hint" {
            (v.field("accounts"))
        }
    };
    html! {
        form.card.narrow.stack method="post" action="/keys" {
            h2 { (v.say("Make a key", "Criar uma chave")) }
            (forms::text(
                v,
                "name",
                v.say("Name", "Nome"),
                v.say("Who or what will hold it.", "Quem ou o que vai usá-la."),
                true,
            ))
            fieldset {
                legend { (v.say("Roles", "Permissões")) }
                @for (role, name, what) in roles(v) {
                    label.choice {
                        input type="checkbox" name="role" value=(role)
                            checked[v.all("role").any(|it| it == role)];
                        span { (name) " " small { (what) } }
                    }
                }
            }
            (forms::labelled(
                "accounts",
                v.say("Only these accounts", "Só estas contas"),
                hint,
                accounts,
            ))
            div.actions {
                button.primary name="do" value="add" { (v.say("Make the key", "Criar a chave")) }
            }
        }
    }
}

pub async fn act(v: &Visit) -> Answer {
    let (client, name) = (v.client()?, v.field("revoke"));
    match v.field("do") {
        "add" => {
            let (accounts, roles) =
                (v.lines("accounts").collect(), v.all("role").map(Into::into).collect());
            let key = Some(ApiKey {
                name: v.field("name").trim().into(),
                roles,
                accounts,
                in_config: false,
            });
            Ok(made(v, calls::add_key(client, AddKeyRequest { key }).await?))
        }
        "revoke" if !forms::is_confirmed(v) => {
            let why = v.say(
                "Whoever holds it is locked out at once. This cannot be undone.",
                "Quem a usa perde o acesso na hora. Não dá para desfazer.",
            );
            let question = fill!(v, "Revoke the key {name}?", "Revogar a chave {name}?");
            Ok(forms::confirm(
                v,
                &question,
                html! { p { (why) } },
                (v.say("Revoke the key", "Revogar a chave"), true),
                "/keys",
            ))
        }
        "revoke" => {
            calls::remove_key(client, RemoveKeyRequest { name: name.into() }).await?;
            Ok(Reply::go("/keys", v.say("The key has been revoked.", "A chave foi revogada.")))
        }
        _ => Err(forms::no_action()),
    }
}

/// The first key closes the fleet, so whoever made it is signed in with it.
fn made(v: &Visit, AddKeyResponse { secret, is_first, .. }: AddKeyResponse) -> Reply {
    let title = v.say("Copy the key now", "Copie a chave agora");
    let body = html! {
        section.card.narrow.stack {
            h1 { (title) }
            p {
                (v.say(
                    "It is shown only this once. If it gets lost, revoke it and make another.",
                    "Ela só aparece desta vez. Se for perdida, revogue-a e crie outra.",
                ))
            }
            code #secret .secret { (secret) }
            @if is_first {
                p.note.warn {
                    (v.say(
                        "From now on everyone needs a key. This browser is signed in with this one.",
                        "A partir de agora todos precisam de chave. Este navegador já entrou com esta.",
                    ))
                }
            }
            div.actions {
                button.primary type="button" data-copy="secret"
                    data-done=(v.say("Copied", "Copiada")) hidden {
                    (v.say("Copy", "Copiar"))
                }
                (parts::link_button("/keys", v.say("Done", "Concluir")))
            }
        }
    };
    let page = Reply::page(title, body);
    if is_first { page.with_key(&secret) } else { page }
}
