//! The made-up customers of `ritmo demo --console`.
//!
//! Their numbers are from +44 7700 900000 to 900999, which the United Kingdom keeps for fiction.
//! A marker in a text, such as `#dead`, tells the sandbox what to make of the message.

use std::{
    f64::consts::TAU,
    io::{Seek, Write},
    time::Duration,
};

use anyhow::{Error, Result};
use futures_util::future::join_all;
use ritmo_campaign::{Campaign, Wishes};
use ritmo_client::Client;
use ritmo_files::Options;
use ritmo_proto::{AccountSettings, AddOptOutsRequest, Message};
use ritmo_sandbox::Sandbox;
use tokio::time::{MissedTickBehavior, interval};

struct Customer {
    account: &'static str,
    provider: &'static str,
    /// `{n}` stands for a number that counts up.
    text: &'static str,
    /// Messages a second, in its quietest and its busiest moments.
    rates: (f64, f64),
    /// The seconds from one quiet moment to the next.
    cycle: f64,
    /// What one message in so many is marked with.
    marker: Option<(u32, &'static str)>,
    /// The markers of its first messages.
    mishaps: &'static [&'static str],
}

/// Its token is refused, so it is halted until a visitor gives it another.
const HALTED: &str = "gym";
/// A receipt would settle its `unknown` job.
const WITHOUT_RECEIPTS: &str = "bakery";
const CAMPAIGNER: &str = "bookshop";

const CUSTOMERS: [Customer; 5] = [
    Customer {
        account: WITHOUT_RECEIPTS,
        provider: "zapster",
        text: "Your order {n} is out of the oven and on its way.",
        rates: (0.6, 2.6),
        cycle: 130.0,
        marker: Some((110, "#429")),
        mishaps: &["#504"],
    },
    Customer {
        account: CAMPAIGNER,
        provider: "zapster",
        text: "The book that you reserved is here. Collect it with the code {n}.",
        rates: (0.1, 0.5),
        cycle: 70.0,
        marker: None,
        mishaps: &["#dead"],
    },
    Customer {
        account: "clinic",
        provider: "zapster",
        text: "Your appointment {n} is tomorrow at 10:30. Reply 1 to confirm it.",
        rates: (0.4, 1.6),
        cycle: 95.0,
        marker: Some((9, "#unread")),
        mishaps: &["#429", "#undeliverable"],
    },
    Customer {
        account: HALTED,
        provider: "zapster",
        text: "Your booking {n} for the evening class is confirmed.",
        rates: (0.02, 0.1),
        cycle: 200.0,
        marker: None,
        mishaps: &[""],
    },
    Customer {
        account: "school",
        provider: "wappfy",
        text: "Invoice {n} for this term is ready in the parents' portal.",
        rates: (0.2, 1.1),
        cycle: 170.0,
        marker: None,
        mishaps: &[],
    },
];

const TICK: Duration = Duration::from_millis(250);
/// At 3 a second they take five minutes.
const CAMPAIGN_ROWS: u32 = 900;
const CAMPAIGN_EVERY: Duration = Duration::from_secs(7 * 60);

fn number(n: u32) -> String {
    format!("+447700900{:03}", n % 1000)
}

impl Customer {
    fn message(&self, n: u32, marker: &str) -> Message {
        let text = self.text.replace("{n}", &(1001 + n).to_string());
        Message {
            to: number(37 * n + 7 * self.text.len() as u32),
            text: format!("{text} {marker}").trim_end().into(),
            key: format!("{}-order-{}", self.account, 1001 + n),
            ..Message::default()
        }
    }

    /// A visitor may remove the account or fill its backlog, so a refusal ends nothing.
    async fn keep_sending(&self, client: &Client) {
        let (mut ticks, mut n, mut due) = (interval(TICK), self.mishaps.len() as u32, 0.0);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let began = ticks.tick().await;
        loop {
            let turn = TAU * (ticks.tick().await - began).as_secs_f64() / self.cycle;
            // Two waves that seldom meet, so that no two minutes look alike.
            let height = 0.5 - 0.35 * turn.cos() + 0.15 * (4.3 * turn).sin();
            due += (self.rates.0 + (self.rates.1 - self.rates.0) * height) * TICK.as_secs_f64();
            while due >= 1.0 {
                let marker = self.marker.filter(|(every, _)| n.is_multiple_of(*every));
                let message = self.message(n, marker.map_or("", |(_, marker)| marker));
                let _ = client.enqueue(self.account, "", vec![message]).await;
                (n, due) = ((n + 1) % 10_000_000, due - 1.0);
            }
        }
    }
}

/// Stores the accounts, and queues what goes wrong for them. `webhook` gives an account's address
/// for receipts.
pub async fn open(
    client: &Client,
    sandbox: &Sandbox,
    webhook: impl Fn(&str) -> String,
) -> Result<()> {
    sandbox.revoke(&format!("{HALTED}-token"));
    for customer @ Customer { account, provider, .. } in &CUSTOMERS {
        let (provider, instance) = ((*provider).into(), format!("{account}-phone"));
        if *account != WITHOUT_RECEIPTS {
            let address = format!("{instance}={}", webhook(account)).parse().map_err(Error::msg)?;
            sandbox.change(|settings| settings.receipts.push(address));
        }
        let settings = AccountSettings { provider, instance, ..AccountSettings::default() };
        client.add_account(account, settings, &format!("{account}-token")).await?;
        for (marker, n) in customer.mishaps.iter().zip(0..) {
            client.enqueue(*account, "", vec![customer.message(n, marker)]).await?;
        }
    }
    let recipients = [12, 345, 678].map(number).into();
    let request = &AddOptOutsRequest { account: CAMPAIGNER.into(), recipients };
    client.campaigns(|mut api| async move { api.add_opt_outs(request.clone()).await }).await?;
    start_campaign(client, 1).await
}

/// It never returns.
pub async fn keep_sending(client: &Client) {
    let campaigns = async {
        for issue in 2.. {
            tokio::time::sleep(CAMPAIGN_EVERY).await;
            let _ = start_campaign(client, issue).await;
        }
    };
    tokio::join!(campaigns, join_all(CUSTOMERS.iter().map(|it| it.keep_sending(client))));
}

async fn start_campaign(client: &Client, issue: u32) -> Result<()> {
    let mut sheet = tempfile::tempfile()?;
    writeln!(sheet, "Phone,Shelf,Coupon")?;
    let shelves = ["history", "poetry", "science", "travel", "cooking"].iter().cycle();
    for (row, shelf) in (0..CAMPAIGN_ROWS).zip(shelves) {
        writeln!(sheet, "{},{shelf},READ{issue}-{row:03}", number(row))?;
    }
    sheet.rewind()?;
    let text = "New {Shelf} books are in. The coupon {Coupon} takes 15% off until Sunday.";
    let wishes = Wishes {
        account: CAMPAIGNER.into(),
        file_name: format!("newsletter-{issue}.csv").into(),
        reading: Options { text: Some(text.parse().map_err(Error::msg)?), ..Options::default() },
        ..Wishes::default()
    };
    let mut campaign = Campaign::read(client, sheet, wishes).await?;
    campaign.plan().await?;
    campaign.queue(|_| {}).await?;
    Ok(())
}
