//! What each provider's webhooks look like. The provider files mark which parts are guesses.

use std::time::SystemTime;

use serde_json::{Value, json};

use crate::{Arrival, Dialect};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Sent,
    Delivered,
    Read,
    Undeliverable,
}

impl Stage {
    fn pick<T: Copy>(self, each: [T; 4]) -> T {
        each[self as usize]
    }
}

pub fn of_message(arrival: &Arrival, stage: Stage) -> Option<Value> {
    let Arrival { instance, to, text, message_id: id, .. } = arrival;
    let word = stage.pick(["sent", "delivered", "read", "failed"]);
    Some(match arrival.provider {
        Dialect::Zapster => {
            let data = json!({ "id": id, "type": "text", "recipient": { "id": to }, "content": { "text": text } });
            zapster(&format!("message.{word}"), data)
        }
        Dialect::Wappfy => json!({
            "event": format!("message.{word}"), "instance_id": instance, "timestamp": now(), "data": { "message_id": id },
        }),
        Dialect::Meta => meta(arrival, word),
        Dialect::Evolution => {
            let jid = arrival.jid();
            let status = stage.pick(["PENDING", "DELIVERY_ACK", "READ", "ERROR"]);
            if stage == Stage::Sent {
                let data = json!({
                    "key": { "remoteJid": jid, "fromMe": true, "id": id }, "status": status,
                    "message": { "conversation": text }, "messageTimestamp": seconds(),
                });
                evolution("send.message", instance, data)
            } else {
                let data =
                    json!({ "keyId": id, "remoteJid": jid, "fromMe": true, "status": status });
                evolution("messages.update", instance, data)
            }
        }
        Dialect::Waha => {
            let (ack, name) =
                stage.pick([(1, "SERVER"), (2, "DEVICE"), (3, "READ"), (-1, "ERROR")]);
            let payload = json!({
                "id": format!("true_{to}_{id}"), "timestamp": seconds(), "fromMe": true, "to": to, "body": text,
                "ack": ack, "ackName": name,
            });
            waha("message.ack", instance, payload)
        }
        Dialect::Telegram => return None,
    })
}

pub fn of_instance(dialect: Dialect, instance: &str, connected: bool) -> Option<Value> {
    let pick = |up: &'static str, down| if connected { up } else { down };
    Some(match dialect {
        Dialect::Zapster => zapster(pick("instance.connected", "instance.disconnected"), json!({})),
        Dialect::Evolution => {
            let data = json!({ "instance": instance, "state": pick("open", "close") });
            evolution("connection.update", instance, data)
        }
        Dialect::Waha => {
            let payload = json!({ "name": instance, "status": pick("WORKING", "SCAN_QR_CODE") });
            waha("session.status", instance, payload)
        }
        Dialect::Wappfy | Dialect::Meta | Dialect::Telegram => return None,
    })
}

fn zapster(kind: &str, data: Value) -> Value {
    json!({ "id": format!("{:x}", fastrand::u64(..)), "type": kind, "created_at": now(), "data": data })
}

fn evolution(event: &str, instance: &str, data: Value) -> Value {
    json!({ "event": event, "instance": instance, "data": data, "date_time": now() })
}

fn waha(event: &str, session: &str, payload: Value) -> Value {
    json!({ "event": event, "session": session, "engine": "WEBJS", "payload": payload })
}

fn meta(Arrival { instance, to, message_id, reference, .. }: &Arrival, word: &str) -> Value {
    let mut status = json!({
        "id": message_id, "status": word, "timestamp": seconds().to_string(), "recipient_id": to,
        "recipient_user_id": format!("BR.{to}"),
    });
    if !reference.is_empty() {
        status["biz_opaque_callback_data"] = json!(reference);
    }
    if word == "failed" {
        let title = "Message undeliverable";
        status["errors"] = json!([{ "code": 131_026, "title": title, "message": title, "error_data": { "details": title } }]);
    }
    let value = json!({
        "messaging_product": "whatsapp",
        "metadata": { "display_phone_number": "15550000000", "phone_number_id": instance },
        "contacts": [{ "wa_id": to, "user_id": format!("BR.{to}") }],
        "statuses": [status],
    });
    let changes = [json!({ "field": "messages", "value": value })];
    json!({ "object": "whatsapp_business_account", "entry": [{ "id": "100000000000000", "changes": changes }] })
}

fn now() -> String {
    humantime::format_rfc3339_millis(SystemTime::now()).to_string()
}

fn seconds() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}
