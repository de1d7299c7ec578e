//! The built-in providers' webhooks, in the shapes that their docs and source give.

use serde_json::json;

use super::*;
use crate::{Providers, provider::ProviderConfig};

/// Each receipt on a line: its kind, and the fields that it has.
fn read(provider: &str, webhook: &Value) -> Vec<String> {
    let providers = Providers::new(Default::default()).unwrap();
    let line = |it: Receipt| {
        let kind = format!("{:?}", it.kind());
        let [time, sent_at] =
            [it.time, it.sent_at].map(|it| it.map(|it| it.to_string()).unwrap_or_default());
        let fields = [
            kind,
            it.instance,
            it.message_id,
            it.reference,
            it.to,
            it.text,
            it.code,
            time,
            sent_at,
        ];
        Vec::from_iter(fields.into_iter().filter(|field| !field.is_empty())).join(" ")
    };
    providers.get(provider).unwrap().receipts(webhook).into_iter().map(line).collect()
}

#[test]
fn one_webhook_of_meta_holds_the_statuses_of_several_numbers() {
    let change = |number: &str, statuses: Value| json!({ "field": "messages", "value": { "metadata": { "phone_number_id": number }, "statuses": statuses } });
    let read_it = json!({ "id": "wamid.A", "status": "read", "timestamp": "1798876543", "biz_opaque_callback_data": "shop-7/2" });
    let failed = json!({ "id": "wamid.B", "status": "failed", "errors": [{ "code": 131026 }] });
    let incoming = json!({ "field": "messages", "value": { "messages": [{ "id": "wamid.C" }] } });
    let webhook = json!({ "entry": [
        { "changes": [incoming, change("100", json!([{ "id": "wamid.D", "status": "deleted" }, read_it]))] },
        { "changes": [change("200", json!([failed]))] },
    ] });
    let expected =
        ["Read 100 wamid.A shop-7/2 2027-01-02T07:55:43Z", "Undeliverable 200 wamid.B 131026"];
    assert_eq!(read("meta", &webhook), expected);
}

#[test]
fn zapster_tells_of_messages_and_of_its_instance() {
    let data = json!({ "id": "3EB0", "recipient": { "id": "5511999999999" }, "content": { "text": "olá" } });
    let event = |kind| json!({ "id": "e1", "type": kind, "created_at": "2027-01-02T09:00:00.250-03:00", "data": data });
    let expected = ["Delivered 3EB0 5511999999999 olá 2027-01-02T12:00:00.250Z"];
    assert_eq!(read("zapster", &event("message.delivered")), expected);
    assert_eq!(
        read("zapster", &event("instance.disconnected")),
        ["Disconnected 2027-01-02T12:00:00.250Z"]
    );
    assert_eq!(read("zapster", &event("message.received")), [""; 0]);
}

#[test]
fn evolution_s_local_time_and_the_messages_that_it_received_are_left_out() {
    let event = |event, data| json!({ "event": event, "instance": "shop", "date_time": "2027-01-02T09:00:00.000Z", "data": data });
    let update = |from_me| {
        event(
            "messages.update",
            json!({ "keyId": "BAE5", "fromMe": from_me, "status": "DELIVERY_ACK" }),
        )
    };
    assert_eq!(read("evolution", &update(true)), ["Delivered shop BAE5"]);
    assert_eq!(read("evolution", &update(false)), [""; 0]);
    let key = json!({ "id": "BAE5", "remoteJid": "5511999999999@s.whatsapp.net", "fromMe": true });
    let sent = json!({ "key": key, "message": { "imageMessage": { "caption": "olá" } }, "messageTimestamp": 1798876543 });
    let expected = ["Sent shop BAE5 5511999999999@s.whatsapp.net olá 2027-01-02T07:55:43Z"];
    assert_eq!(read("evolution", &event("send.message", sent)), expected);
    let state =
        |state| read("evolution", &event("connection.update", json!({ "state": state }))).concat();
    assert_eq!(
        ["close", "connecting", "open"].map(state),
        ["Disconnected shop", "", "Connected shop"]
    );
}

#[test]
fn a_state_is_read_in_any_letter_case_and_a_number_in_any_form() {
    for (status, kind) in [
        ("read", "Read"),
        ("Delivery_Ack", "Delivered"),
        ("DELIVERED", "Delivered"),
        ("FAILED", "Undeliverable"),
    ] {
        let data = json!({ "keyId": "a", "fromMe": "True", "status": status });
        let webhook = json!({ "event": "Messages.Update", "data": data });
        assert_eq!(read("evolution", &webhook), [format!("{kind} a")]);
    }
    for ack in [json!(2), json!(2.0), json!("2")] {
        let payload = json!({ "id": "a", "fromMe": true, "ack": ack });
        let webhook = json!({ "event": "message.ack", "engine": "webjs", "payload": payload });
        assert_eq!(read("waha", &webhook), ["Delivered a"]);
    }
}

#[test]
fn waha_s_ids_are_those_that_each_engine_answers_a_send_with() {
    let payload = json!({ "id": "true_5511999999999@c.us_3EB0", "fromMe": true, "ack": -1 });
    let ack = |engine| json!({ "event": "message.ack", "session": "default", "engine": engine, "payload": payload });
    assert_eq!(read("waha", &ack("WEBJS")), ["Undeliverable default true_5511999999999@c.us_3EB0"]);
    assert_eq!(read("waha", &ack("NOWEB")), ["Undeliverable default 3EB0"]);
    let failed = json!({ "event": "session.status", "session": "default", "payload": { "status": "FAILED" } });
    assert_eq!(read("waha", &failed), ["Disconnected default"]);
}

#[test]
fn a_time_is_read_in_any_usual_form_or_not_at_all() {
    for text in ["1798876543", "1798876543000", "1798876543.0", "2027-01-02T04:55:43-03:00"] {
        assert_eq!(time(text), Some(Timestamp { seconds: 1_798_876_543, nanos: 0 }), "{text}");
    }
    for text in ["", "0", "-5", "NaN", "inf", "1e30", "yesterday", "1960-01-01T00:00:00Z"] {
        assert_eq!(time(text), None, "{text}");
    }
}

#[test]
fn a_faulty_table_is_refused_by_its_key() {
    for (table, key) in [
        ("state = 'status'\nread = ['r']\nmessage_id = ['/id']", "state"),
        ("state = '/status'\nmessage_id = ['/id']", "state"),
        ("state = '/status'\nread = ['r']", "message_id"),
        ("state = '/status'\nread = ['r']\nmessage_id = ['/all/*/id']", "message_id"),
        (
            "state = '/s'\nread = ['r']\nmessage_id = ['/id']\nmessage_id_part = 0",
            "message_id_part",
        ),
    ] {
        let config: ProviderConfig = toml::from_str(&format!("[[receipts]]\n{table}")).unwrap();
        let fault = Providers::new([("wappfy".into(), config)].into()).unwrap_err();
        assert_eq!(fault.field, format!("providers.wappfy.receipts[0].{key}"));
    }
}
