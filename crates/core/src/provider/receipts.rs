//! Reads a provider's webhooks by its `[[providers.NAME.receipts]]` tables.
//!
//! A `*` in the pointer `state` stands for each item of a list, and gives a receipt for each. In the
//! table's other pointers it stands for that same item.

use std::borrow::Cow;

use prost_types::Timestamp;
use ritmo_proto::{Receipt, ReceiptKind};
use serde::Deserialize;
use serde_json::Value;

use super::check_pointer;
use crate::{
    Invalid, bounds,
    outcome::{Literals, plain},
};

const EACH: &str = "*";
/// As seconds this is the year 5138, and as milliseconds 1973.
const LEAST_MILLIS: f64 = 1e11;

/// One form of webhook. Where a field has several pointers, the first that finds a value counts.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ReceiptForm {
    when: Vec<Requirement>,
    state: String,
    sent: Literals,
    delivered: Literals,
    read: Literals,
    undeliverable: Literals,
    disconnected: Literals,
    connected: Literals,
    instance: Vec<String>,
    message_id: Vec<String>,
    /// Which of the id's parts between underscores is the one that the send was answered with.
    message_id_part: Option<usize>,
    reference: Vec<String>,
    to: Vec<String>,
    text: Vec<String>,
    time: Vec<String>,
    sent_at: Vec<String>,
    code: Vec<String>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Requirement {
    pointer: String,
    equals: Literals,
}

/// A webhook, and the items that the stars stand for.
struct Found<'a> {
    webhook: &'a Value,
    items: Vec<usize>,
}

impl ReceiptForm {
    pub(super) fn check(&self) -> Result<(), Invalid> {
        let stars = |pointer: &str| pointer.split('/').filter(|step| *step == EACH).count();
        let fields = [
            ("state", std::slice::from_ref(&self.state)),
            ("instance", &self.instance),
            ("message_id", &self.message_id),
            ("reference", &self.reference),
            ("to", &self.to),
            ("text", &self.text),
            ("time", &self.time),
            ("sent_at", &self.sent_at),
            ("code", &self.code),
        ];
        let pointers =
            fields.into_iter().flat_map(|(field, all)| all.iter().map(move |it| (field, it)));
        for (field, pointer) in pointers.chain(self.when.iter().map(|it| ("when", &it.pointer))) {
            check_pointer(field, &Some(pointer.clone()))?;
            if stars(pointer) > stars(&self.state) {
                return Err(Invalid::new(field, "has a * that `state` does not have"));
            }
        }
        let kinds =
            Vec::from_iter(self.kinds().into_iter().filter(|(_, states)| !states.0.is_empty()));
        if kinds.is_empty() {
            return Err(Invalid::new(
                "state",
                r#"needs its meanings, such as delivered = ["DELIVERED"]"#,
            ));
        }
        if self.message_id.is_empty() && kinds.iter().any(|(kind, _)| is_of_a_message(*kind)) {
            return Err(Invalid::new("message_id", "is needed to tell which message is meant"));
        }
        if self.message_id_part == Some(0) {
            return Err(Invalid::new("message_id_part", "counts from 1"));
        }
        Ok(())
    }

    fn kinds(&self) -> [(ReceiptKind, &Literals); 6] {
        [
            (ReceiptKind::Sent, &self.sent),
            (ReceiptKind::Delivered, &self.delivered),
            (ReceiptKind::Read, &self.read),
            (ReceiptKind::Undeliverable, &self.undeliverable),
            (ReceiptKind::Disconnected, &self.disconnected),
            (ReceiptKind::Connected, &self.connected),
        ]
    }

    /// What a webhook says in this form. One about anything else says nothing.
    pub fn read(&self, webhook: &Value) -> Vec<Receipt> {
        let mut all = vec![Found { webhook, items: Vec::new() }];
        let steps = Vec::from_iter(self.state.split('/'));
        for star in (0..steps.len()).filter(|at| steps[*at] == EACH) {
            let list = steps[..star].join("/");
            let items = |found: &Found| {
                let count = found.value(&list).and_then(Value::as_array).map_or(0, Vec::len);
                let outer = found.items.clone();
                (0..count).map(move |item| Found { webhook, items: [&outer[..], &[item]].concat() })
            };
            all = all.iter().flat_map(items).collect();
        }
        all.iter().filter_map(|found| self.receipt(found)).collect()
    }

    fn receipt(&self, found: &Found) -> Option<Receipt> {
        let (kind, _) =
            self.kinds().into_iter().find(|(_, states)| found.is(&self.state, states))?;
        if !self.when.iter().all(|it| found.is(&it.pointer, &it.equals)) {
            return None;
        }
        // Many receipts can share one field, so its size is checked before it is copied.
        let at_most = |bytes: usize, pointers: &[String]| {
            let text = found.first(pointers).unwrap_or_default();
            (text.len() <= bytes).then(|| text.into_owned())
        };
        let short = |pointers| at_most(bounds::KEY_BYTES, pointers);
        let mut message_id = short(&self.message_id)?;
        if let Some(part) = self.message_id_part {
            message_id = message_id.split('_').nth(part - 1)?.into();
        }
        if is_of_a_message(kind) && message_id.is_empty() {
            return None;
        }
        Some(Receipt {
            kind: kind.into(),
            message_id,
            instance: short(&self.instance)?,
            reference: short(&self.reference).unwrap_or_default(),
            to: short(&self.to).unwrap_or_default(),
            code: short(&self.code).unwrap_or_default(),
            text: at_most(4 * bounds::TEXT_CHARS, &self.text)?,
            time: short(&self.time).as_deref().and_then(time),
            sent_at: short(&self.sent_at).as_deref().and_then(time),
        })
    }
}

fn is_of_a_message(kind: ReceiptKind) -> bool {
    !matches!(kind, ReceiptKind::Disconnected | ReceiptKind::Connected)
}

impl<'a> Found<'a> {
    fn value(&self, pointer: &str) -> Option<&'a Value> {
        let mut items = self.items.iter();
        pointer.split('/').skip(1).try_fold(self.webhook, |value, step| match value {
            Value::Array(list) if step == EACH => list.get(*items.next()?),
            Value::Array(list) => list.get(step.parse::<usize>().ok()?),
            _ => value.get(step.replace("~1", "/").replace("~0", "~")),
        })
    }

    fn first(&self, pointers: &[String]) -> Option<Cow<'a, str>> {
        pointers.iter().find_map(|pointer| plain(self.value(pointer)?).filter(|it| !it.is_empty()))
    }

    fn is(&self, pointer: &str, any: &Literals) -> bool {
        self.value(pointer).and_then(plain).is_some_and(|value| any.find(&value).is_some())
    }
}

/// Unix seconds or milliseconds, or RFC 3339.
fn time(text: &str) -> Option<Timestamp> {
    let time = match text.parse::<f64>() {
        Ok(number) => {
            let millis = if number < LEAST_MILLIS { number * 1e3 } else { number } as i64;
            Timestamp { seconds: millis / 1000, nanos: (millis % 1000 * 1_000_000) as i32 }
        }
        Err(_) => text.parse().ok()?,
    };
    (1..LEAST_MILLIS as i64).contains(&time.seconds).then_some(time)
}

#[cfg(test)]
mod tests;
