//! The latest campaigns.

use maud::html;
use ritmo_core::access::Need;
use ritmo_proto::ListBatchesRequest;

use super::campaign;
use crate::{
    calls,
    console::{
        forms::AccountChoice,
        links,
        parts::{self, Icon},
        reply::{Answer, Reply},
        visit::Visit,
    },
};

const MOST: u32 = 50;

pub async fn show(v: &Visit) -> Answer {
    let new = links::with("/campaigns/new", &[("account", v.field("account"))]);
    if !v.may(Need::Read) {
        return Ok(Reply::go(new, ""));
    }
    let request = ListBatchesRequest { account: v.field("account").into(), limit: MOST };
    let batches = calls::list_batches(v.client()?, request).await?.batches;
    let (choice, title) = (AccountChoice::of(v).await?, v.say("Campaigns", "Campanhas"));
    let lead = v.say(
        "Send a sheet of messages, and see how each went.",
        "Envie uma planilha de mensagens e veja o resultado de cada uma.",
    );
    let start = html! {
        @if v.may(Need::Enqueue) {
            a.button.primary href=(new) { (v.say("New campaign", "Nova campanha")) }
        }
    };
    let next = match v.may(Need::Enqueue) {
        true => v.say(
            "Press “New campaign”, and upload a sheet with a column of phone numbers.",
            "Clique em “Nova campanha” e envie uma planilha com uma coluna de telefones.",
        ),
        false => v.say(
            "They show up here once someone starts one.",
            "Elas aparecem aqui quando alguém iniciar uma.",
        ),
    };
    let body = html! {
        (parts::heading(title, lead, start))
        @if !choice.is_one() {
            form.filters action="/campaigns" {
                (choice.field(v, false)) button { (v.say("Filter", "Filtrar")) }
            }
        }
        @if batches.is_empty() {
            (parts::empty(Icon::Sheet, v.say("No campaigns yet", "Ainda não há campanhas"), next))
        } @else {
            table.rows {
                thead { tr {
                    th { (v.say("Campaign", "Campanha")) }
                    th { (v.say("Progress", "Progresso")) }
                    th { (v.say("State", "Situação")) }
                    @if !choice.is_one() { th { (v.say("Account", "Conta")) } }
                    th { (v.say("Queued at", "Entrou na fila")) }
                } }
                tbody {
                    @for batch in &batches {
                        @let (tone, label) = campaign::standing(v, batch);
                        tr {
                            td.name {
                                a href=(links::campaign(&batch.account, &batch.batch)) {
                                    bdi { (batch.batch) }
                                }
                            }
                            td.text { (campaign::progress(v, &batch.counts.unwrap_or_default())) }
                            td.state { (parts::pill(tone, label)) }
                            @if !choice.is_one() { td.minor { bdi { (batch.account) } } }
                            td.minor.when { (parts::time(batch.started_at)) }
                        }
                    }
                }
            }
        }
        @if batches.len() == MOST as usize {
            p.pager {
                (fill!(
                    v,
                    "These are the newest {MOST}. Choose an account to see more of its own.",
                    "Estas são as {MOST} mais recentes. Escolha uma conta para ver mais dela.",
                ))
            }
        }
    };
    Ok(Reply::page(title, body))
}
