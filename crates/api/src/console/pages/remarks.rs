//! What a preview warns of, and the faults of a sheet.

use maud::{Markup, html};
use ritmo_campaign::{Campaign, Plan, batches, opt_outs};
use ritmo_core::access::Need;
use ritmo_files::Faults;
use ritmo_proto::{Cause, Counts, ListOptOutsRequest, Priority};

use crate::{
    console::{
        links,
        parts::{self, Tone},
        visit::Visit,
        words::{accounts, faults},
    },
    problem::Problem,
};

const LISTED_FAULTS: usize = 100;

/// What a preview must know beyond its plan.
#[derive(Default)]
pub struct Surroundings {
    /// The messages that a campaign of this name has sent or queued already.
    earlier: u64,
    /// The people on the account's opt-out list.
    opt_outs: u64,
    /// The previewed rows that are to one of them.
    pub skipped_rows: Vec<u64>,
}

impl Surroundings {
    pub async fn of(v: &Visit, campaign: &Campaign) -> Result<Self, Problem> {
        let (client, account) = (v.client()?, &campaign.account);
        let counts = batches::get(client, account, &campaign.batch).await?.counts;
        let Counts { queued, sending, sent, failed, unknown, .. } = counts.unwrap_or_default();
        let mut found =
            Self { earlier: queued + sending + sent + failed + unknown, ..Self::default() };
        let rows = if v.may(Need::Read) { &campaign.summary().first_rows[..] } else { &[] };
        for row in rows {
            let (account, to) = (account.clone(), row.message.to.clone());
            let request = ListOptOutsRequest { account, to, ..Default::default() };
            let page = opt_outs::page(client, &request).await?;
            found.opt_outs = page.total;
            if !page.opt_outs.is_empty() && row.message.priority() != Priority::Urgent {
                found.skipped_rows.push(row.number);
            }
        }
        Ok(found)
    }
}

/// What a person would be sorry to learn only afterwards.
pub fn remarks(v: &Visit, campaign: &Campaign, plan: &Plan, around: &Surroundings) -> Markup {
    let (summary, standing) = (campaign.summary(), accounts::of_account(v, &plan.account));
    let had = plan.already_there + plan.forgotten.as_ref().map_or(0, |it| it.rows);
    let counted = [
        (
            had,
            v.say(
                "Rows that this campaign has had before, which are not sent again",
                "Linhas que esta campanha já teve, e que não são enviadas de novo",
            ),
        ),
        (
            summary.repeats,
            v.say(
                "Rows that repeat an earlier one, so that person gets the message more than once",
                "Linhas repetidas, em que a pessoa recebe a mensagem mais de uma vez",
            ),
        ),
        (
            summary.hidden,
            v.say("Hidden rows, which are left out", "Linhas ocultas, que ficam de fora"),
        ),
        (
            plan.forecast.expiring,
            v.say(
                "Rows whose deadline is likely to pass before their turn",
                "Linhas cujo prazo deve acabar antes da vez delas",
            ),
        ),
    ];
    let (earlier, opt_outs) = (v.messages(around.earlier), v.number(around.opt_outs));
    let start = summary.first_rows.first().and_then(|row| row.message.not_before);
    let has_passed = start.is_some_and(|it| it.seconds < jiff::Timestamp::now().as_second());
    html! {
        @if around.earlier > 0 && plan.new > 0 {
            p.note.warn {
                a href=(links::campaign(&campaign.account, &campaign.batch)) {
                    bdi { (campaign.batch) }
                }
                (fill!(
                    v,
                    " already exists, with {earlier}. These would be added to it. For a separate campaign, change the name above.",
                    " já existe, com {earlier}. Estas seriam somadas a ela. Para uma campanha separada, mude o nome acima.",
                ))
            }
        }
        @if has_passed {
            p.note.warn {
                (v.say(
                    "The start has already passed, so sending begins at once: ",
                    "O início já passou, então o envio começa na hora: ",
                ))
                (parts::time(start))
            }
        }
        @if around.opt_outs > 0 {
            p.note.calm {
                (fill!(
                    v,
                    "Whoever has opted out is skipped when their turn comes, though counted here. People on this account’s list: {opt_outs}.",
                    "Quem se descadastrou não recebe, embora entre nesta contagem. Pessoas na lista desta conta: {opt_outs}.",
                ))
            }
        }
        @for (count, remark) in counted {
            @if count > 0 { p.note.warn { (remark) ": " b { (v.number(count)) } } }
        }
        @if plan.is_paused {
            p.note.warn {
                (v.say(
                    "A campaign of this name is paused, so these wait until it is resumed.",
                    "Uma campanha com este nome está pausada, então estas esperam até ela ser retomada.",
                ))
            }
        }
        @if standing.tone == Tone::Bad || plan.account.cause() == Cause::Paused {
            p.note.warn {
                (v.say(
                    "The account is not sending now, so it will finish later. ",
                    "A conta não está enviando agora, então o término vai atrasar. ",
                ))
                (standing.why)
            }
        }
    }
}

/// `to` is the heading of the numbers, or empty if that is not known.
pub fn fault_table(v: &Visit, all: &Faults, to: &str) -> Markup {
    let more = v.rows(all.count.saturating_sub(LISTED_FAULTS as u64));
    html! {
        div.scroll tabindex="0" role="group"
            aria-label=(v.say("Rows with a fault", "Linhas com erro")) {
            table.faults {
                thead {
                    tr {
                        th { (v.say("Row", "Linha")) }
                        th { (v.say("Column", "Coluna")) }
                        th { (v.say("What is wrong", "O que está errado")) }
                    }
                }
                tbody {
                    @for fault in all.listed.iter().take(LISTED_FAULTS) {
                        @let (field, problem) = (&fault.cause.field, &fault.cause.problem);
                        // A fault of the text's own begins with its placeholder.
                        @let placeholder = problem.split_inclusive('}').next().filter(|it| it.starts_with('{'));
                        tr {
                            td { @if placeholder.is_none() { (fault.row) } }
                            td {
                                @if field == "to" && !to.is_empty() { (to) }
                                @else { (placeholder.or(faults::field(v, field)).unwrap_or(field)) }
                                @if let Some(cell) = fault.cell() { " (" (cell) ")" }
                            }
                            td { (faults::plain(v, problem)) }
                        }
                    }
                }
            }
        }
        @if all.count > LISTED_FAULTS as u64 {
            small { (fill!(v, "And {more} more.", "E mais {more}.")) }
        }
    }
}
