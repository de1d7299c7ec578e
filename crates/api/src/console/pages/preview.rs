//! The last step of a new campaign: its first messages, its faults and its finish time; and its start.

use std::path::Path;

use jiff::civil::DateTime;
use maud::{Markup, html};
use ritmo_campaign::{Campaign, CampaignError, Plan, Wishes};
use ritmo_core::{Invalid, hours};
use serde_json::Map;

use super::{
    new_campaign::step,
    remarks::{Surroundings, fault_table, remarks},
};
use crate::{
    console::{
        forms, links,
        parts::{self, Tone, fact},
        reply::{Answer, Reply},
        visit::Visit,
    },
    input,
    problem::Problem,
    routes::campaigns::{self, FileQuery},
    upload,
};

/// The form, read as the query that the API takes. Faulty rows are left out, as the start button says.
fn wishes(v: &Visit) -> Result<Wishes, Invalid> {
    // The name goes in as the file's: a `batch` would switch off the check for a repeated sheet.
    let extension = Path::new(v.field("file")).extension().unwrap_or_default().to_string_lossy();
    let title = v.field("title").trim().replace('/', "-");
    ritmo_core::bounds::name("name", &title)?;
    if title.bytes().all(|byte| byte == b'.') {
        return Err(Invalid::new("name", "is only dots, which no address can hold"));
    }
    let name = format!("{title}.{extension}");
    let range = format!("{}-{}", v.field("opens"), v.field("closes"));
    let start = v.given("start").map(|start| local_time(start, v.field("tz"))).transpose()?;
    let text = if v.given("text_column").is_some() { "" } else { v.field("text") };
    let same = ["sheet", "to_column", "text_column", "country", "media_url", "tz"];
    let query = same.map(|name| (name, v.field(name))).into_iter().chain([
        ("name", name.as_str()),
        ("text", text),
        ("hours", if range == "-" { "" } else { &range }),
        ("not_before", start.as_deref().unwrap_or_default()),
    ]);
    let given = query.filter(|(_, value)| !value.is_empty());
    let mut query = Map::from_iter(given.map(|(name, value)| (name.into(), value.into())));
    query.insert("again".into(), v.given("again").is_some().into());
    query.insert("skip_invalid".into(), true.into());
    input::object::<FileQuery>(query)?.wishes(v.field("account").into())
}

fn local_time(typed: &str, zone: &str) -> Result<String, Invalid> {
    let zone = hours::zone(zone)?;
    let time = typed.parse().and_then(|time: DateTime| zone.to_timestamp(time));
    Ok(time
        .map_err(|_| Invalid::new("not_before", "is not a time such as 2027-03-04T09:00"))?
        .to_string())
}

pub async fn show(v: &Visit) -> Answer {
    let (client, wishes) = (v.client()?.clone(), wishes(v)?);
    let (file, turn) = v.file().await?;
    let rehearse = async move {
        let mut campaign = Campaign::read(&client, file, wishes).await?;
        let plan = campaign.plan().await?;
        Ok::<_, CampaignError>((campaign, plan))
    };
    let content = match upload::finish(turn, async { Ok::<_, Problem>(rehearse.await) }).await? {
        Ok((campaign, plan)) => {
            preview(v, &campaign, &plan, &Surroundings::of(v, &campaign).await?)
        }
        Err(error) => obstacle(v, error)?,
    };
    Ok(Reply::Part(html! {
        section.card.stack { (step(3, v.say("Check and start", "Confira e inicie"))) (content) }
    }))
}

pub async fn start(v: &Visit) -> Answer {
    let (client, wishes) = (v.client()?.clone(), wishes(v)?);
    let (file, turn) = v.file().await?;
    let queue = async move {
        let mut campaign = Campaign::read(&client, file, wishes).await?;
        campaign.plan().await?;
        let queued = campaigns::queue(&mut campaign).await?.queued;
        Ok::<_, Problem>((links::campaign(&campaign.account, &campaign.batch), queued))
    };
    let (page, queued) = upload::finish(turn, queue).await?;
    let queued = v.messages(queued);
    Ok(Reply::go(
        page,
        fill!(v, "The campaign has started, with {queued}.", "A campanha começou, com {queued}."),
    ))
}

fn preview(v: &Visit, campaign: &Campaign, plan: &Plan, around: &Surroundings) -> Markup {
    let (summary, forecast) = (campaign.summary(), &plan.forecast);
    let (count, faulty) = (v.messages(plan.new), v.rows(summary.skipped.count));
    let start = match summary.skipped.count {
        0 => fill!(v, "Start sending {count}", "Iniciar o envio de {count}"),
        _ => fill!(
            v,
            "Leave out {faulty} and start sending {count}",
            "Ignorar {faulty} e iniciar o envio de {count}"
        ),
    };
    let hours = forecast.hours.as_ref().map(ritmo_proto::SendingHours::from);
    html! {
        div.chat {
            @for row in &summary.first_rows {
                div {
                    small { (v.say("To ", "Para ")) (parts::recipient(&row.message.to)) }
                    @if around.skipped_rows.contains(&row.number) {
                        " "
                        (parts::pill(
                            Tone::Warn,
                            v.say("Opted out: skipped", "Descadastro: não recebe"),
                        ))
                    }
                    (parts::bubble(v, &row.message))
                }
            }
        }
        dl.figures {
            (fact(v.say("Campaign", "Campanha"), &campaign.batch))
            (fact(v.say("To send", "A enviar"), v.number(plan.new)))
            (fact(v.say("Rows with a fault", "Linhas com erro"), v.number(summary.skipped.count)))
            @if plan.new > 0 {
                (fact(
                    v.say("Should finish", "Previsão de término"),
                    parts::time_in(forecast.seconds),
                ))
            }
            (fact(
                v.say("Sending hours", "Horário de envio"),
                hours.map(|it| it.range).unwrap_or_default(),
            ))
        }
        (remarks(v, campaign, plan, around))
        @if summary.skipped.count > 0 { (fault_table(v, &summary.skipped, &summary.to_heading)) }
        (forms::hidden(&[("again", v.field("again"))]))
        div.actions {
            @if plan.new > 0 { button.primary formaction="/campaigns/start" { (start) } } @else {
                (parts::link_button(
                    &links::campaign(&campaign.account, &campaign.batch),
                    v.say("Open the campaign", "Abrir a campanha"),
                ))
            }
        }
    }
}

/// A sheet that cannot go as it is, for a reason that its owner can mend or overrule.
fn obstacle(v: &Visit, error: CampaignError) -> Result<Markup, Problem> {
    let again = html! {
        div.actions {
            button name="again" value="true" {
                (v.say("Preview it all the same", "Ver a prévia mesmo assim"))
            }
        }
    };
    Ok(match error {
        CampaignError::File(ritmo_files::Error::Rows { faults, .. }) => html! {
            p.note.bad {
                (v.say(
                    "This sheet cannot be sent as it is. Mend what is listed here, and try again.",
                    "Esta planilha não pode ser enviada assim. Corrija o que está listado e tente de novo.",
                ))
            }
            (fault_table(v, &faults, v.field("to_column")))
        },
        CampaignError::Repeat(repeat) => {
            let (rows, of, batch) = (v.number(repeat.rows), v.number(repeat.of), &repeat.batch);
            let said = fill!(
                v,
                "This looks like a repeat: {rows} of its {of} messages were in the campaign “{batch}”. Those people would get them twice. It started: ",
                "Parece repetida: {rows} das {of} mensagens estavam na campanha “{batch}”. Essas pessoas receberiam em dobro. Ela começou: ",
            );
            html! { p.note.warn { (said) (parts::time(Some(repeat.queued_at))) } (again) }
        }
        CampaignError::OtherText(queued) => {
            let queued = v.messages(queued);
            let said = fill!(
                v,
                "A campaign of this name still has {queued} queued, with another text. Cancel the rest of it first, or people will get both.",
                "Uma campanha com este nome ainda tem {queued} na fila, com outro texto. Cancele o restante dela antes, ou as pessoas receberão as duas.",
            );
            html! { p.note.warn { (said) } (again) }
        }
        other => return Err(other.into()),
    })
}
