//! What is said of a sound file before it is queued.

use std::time::Duration;

use anyhow::Result;
use ritmo_campaign::{Campaign, Plan};
use ritmo_files::{Row, Summary, fold};

use super::after;
use crate::client_commands::{
    batches,
    output::{Output, warn},
    status, words,
};

/// What is no fault, but may not be what was meant.
pub fn remark_on(summary: &Summary) {
    if let Some(encoding) = summary.encoding.filter(|name| !name.starts_with("UTF")) {
        warn(format!("Read as {encoding}; --encoding names another."));
    }
    if fold(&summary.to_heading) != "to" {
        let sheet = summary.sheet.as_ref().map(|name| format!(" of the sheet {name}"));
        let place = format!("{}{}", summary.to_heading, sheet.unwrap_or_default());
        warn(format!("The numbers are from the column {}.", words::inert(&place)));
    }
    if !summary.ignored_headings.is_empty() {
        let headings = summary.ignored_headings.iter().map(|name| words::excerpt(name, 40));
        warn(format!("Ignored columns: {}.", words::inert(&Vec::from_iter(headings).join(", "))));
    }
    if summary.repeats > 0 {
        let rows = words::count(summary.repeats, "row");
        warn(format!("{rows} the same as an earlier one: each is a message of its own."));
    }
    if summary.merged > 0 {
        let rows = words::count(summary.merged, "row");
        warn(format!("{rows} the same as an earlier one, key and all: left out."));
    }
}

pub fn preview(summary: &Summary, out: &Output) -> Result<()> {
    let rows = summary.first_rows.iter().map(|Row { number, message, .. }| {
        let content = if message.text.is_empty() { &message.media_url } else { &message.text };
        [format!("  row {number}"), message.to.clone(), words::excerpt(content, 500)]
    });
    Ok(out.say(words::Table::default().lines(rows).trim_end())?)
}

fn in_time(seconds: f64) -> String {
    words::time(Duration::try_from_secs_f64(seconds).ok().and_then(after))
}

pub fn forecast(campaign: &Campaign, plan: Option<&Plan>) -> String {
    let (account, batch) = (words::inert(&campaign.account), words::argument(&campaign.batch));
    let count = campaign.summary().messages;
    let mut text = format!("{} for {account}, in batch {batch}", words::count(count, "message"));
    let Some(Plan { new, forecast, .. }) = plan else { return text + "." };
    if *new < count {
        text += &format!("; {new} new");
    }
    if let Some(hours) = &forecast.hours {
        text += &format!(".\nSending hours are {hours}");
        if forecast.opens_in_seconds > 0.0 {
            text += &format!("; they open in {}", words::duration(forecast.opens_in_seconds));
        }
    }
    if *new > 0 {
        let (span, end) = (words::duration(forecast.seconds), in_time(forecast.seconds));
        text += &format!(".\nExpected to finish in {span}, at {end}");
    }
    text + "."
}

/// What may keep the messages from going as they are expected to.
pub fn warn_of(campaign: &Campaign, plan: &Plan) {
    if let Some(repeat) = &plan.forgotten {
        let repeat = words::inert(&repeat.to_string());
        warn(format!("{repeat}, and their jobs have gone: left out. --again sends them too."));
    }
    if let Some(obstacle) = status::obstacle(&plan.account) {
        warn(format!("{}: {obstacle}", words::inert(&campaign.account)));
    }
    if plan.is_paused {
        let resume = batches::resume_command(&campaign.account, &campaign.batch);
        warn(format!("The batch is paused. To go on: {resume}"));
    }
    if plan.forecast.expiring > 0 {
        let rows = words::count(plan.forecast.expiring, "row");
        warn(format!("About {rows} would expire before being sent; set a later expires_at."));
    }
}
