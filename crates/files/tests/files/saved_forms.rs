//! However a file was saved, it gives the messages of a clean one, with the same keys.

use encoding_rs::WINDOWS_1252;
use ritmo_files::Options;
use ritmo_proto::Priority;

use crate::{check, messages, messages_with};

const CLEAN: &str =
    "to,text\n5511999990001,\"Olá, João\"\n5521999990002,\"Um; \"\"dois\"\"\ntrês\"\n";
const EXCEL: &str =
    "to;text\r\n5511999990001;Olá, João\r\n5521999990002;\"Um; \"\"dois\"\"\r\ntrês\"\r\n";

fn utf_16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn a_clean_file_gives_its_rows_as_bulk_messages() {
    let messages = messages(CLEAN);
    let read: Vec<_> = messages.iter().map(|m| (&*m.to, &*m.text, m.priority())).collect();
    let expected = [
        ("5511999990001", "Olá, João", Priority::Bulk),
        ("5521999990002", "Um; \"dois\"\ntrês", Priority::Bulk),
    ];
    assert_eq!(read, expected);
}

#[test]
fn every_encoding_gives_the_same_messages() {
    let marked = format!("\u{feff}{EXCEL}");
    for (name, file) in [
        ("UTF-8 with a mark", marked.clone().into_bytes()),
        ("Windows-1252", WINDOWS_1252.encode(EXCEL).0.into_owned()),
        ("UTF-16LE", utf_16(&marked, u16::to_le_bytes)),
        ("UTF-16BE", utf_16(&marked, u16::to_be_bytes)),
    ] {
        assert!(messages(file) == messages(CLEAN), "{name}");
    }
}

#[test]
fn a_named_encoding_reads_a_file_with_no_mark() {
    let options =
        Options { encoding: ritmo_files::encoding("utf-16le").ok(), ..Options::default() };
    assert!(messages_with(utf_16(EXCEL, u16::to_le_bytes), &options) == messages(CLEAN));
}

#[test]
fn one_windows_1252_word_is_read_right_wherever_it_is() {
    let plain = "5511999990001;Hello\n".repeat(20_000);
    for text in
        ["não", "É", "às 9h", "nº 1", "50 €", "“sim”", "ação", "pôr", "você", "mañana", "SÃO"]
    {
        let above = if text == "não" { &plain } else { "" };
        let file = format!("to;text\n{above}5511999990001;{text}\n");
        assert_eq!(messages(WINDOWS_1252.encode(&file).0).last().unwrap().text, text);
    }
}

#[test]
fn every_layout_gives_the_same_messages() {
    let second = "\"Um; \"\"dois\"\"\ntrês\"";
    for file in [
        EXCEL.to_owned(),
        CLEAN.replace('\n', "\r"),
        CLEAN.trim_end().to_owned(),
        CLEAN.replace('á', "a\u{301}"),
        format!("sep=;\r\n{EXCEL}"),
        format!("Campanha de março, 2027;\r\n;\r\n{EXCEL};\r\n\r\n  \r\n"),
        format!("TO \t Text\n+55 (11) 99999-0001\tOlá, João\n\n'5521999990002\t{second}\n"),
        format!("to, text\n5511999990001, \" Olá, João\" \n5521999990002.0, {second}\n"),
        format!("to;text\n5511999990001;Olá, João;\n5.521.999.990.002,00;{second};\n"),
        format!(";nome;text;to;\n0;Ana;Olá, João;5511999990001;\n1;;{second};5521999990002\n"),
        concat!(
            "\u{feff}{\"To\": 5511999990001, \"text\": \"Ol\\u00e1, João\", \"key\": null}\r\n\r\n",
            r#"{"name": {}, "text": "Um; \"dois\"\ntrês", "to": "+55 21 99999-0002"}"#
        )
        .to_owned(),
    ] {
        assert!(messages(&file) == messages(CLEAN), "{file}");
    }
}

#[test]
fn other_headings_and_national_numbers_need_only_options() {
    let file = EXCEL.replace("to;text", "NÚMERO;Mensagem;text").replace("\n55", "\n");
    let options = Options {
        to_column: Some("numero".into()),
        text_column: Some("mensagem".into()),
        country: "br".parse().ok(),
        ..Options::default()
    };
    assert!(messages_with(&file, &options) == messages(CLEAN));
    let ignored = check(&file, &options).unwrap().summary.ignored_headings;
    assert_eq!(Vec::from_iter(ignored), ["text"]);
}

#[test]
fn the_optional_columns_are_read_alike_from_both_formats() {
    let csv = "to;Media URL;Priority;key;Not Before;expiresAt;extra_json\n\
        12036@g.us;https://a.example/a.png;URGENT;7;2027-03-04 09:00-03:00;2027-03-04T13:00Z;{\"a\": 1}";
    let json = r#"{"to": "group:12036", "media_url": "https://a.example/a.png", "priority": "urgent",
        "key": 7, "not_before": "2027-03-04T17:30:00+0530", "expires_at": "2027-03-04T13:00:00Z",
        "extra_json": {"a":1}}"#;
    let [message] = &messages(csv)[..] else { panic!("not one message") };
    assert_eq!((&*message.to, &*message.media_url), ("group:12036", "https://a.example/a.png"));
    assert_eq!((message.priority(), &*message.key), (Priority::Urgent, "7"));
    assert_eq!(message.not_before.unwrap().to_string(), "2027-03-04T12:00:00Z");
    assert_eq!(message.expires_at.unwrap().to_string(), "2027-03-04T13:00:00Z");
    assert_eq!(message.extra_json, r#"{"a":1}"#);
    assert!(messages(json.replace('\n', "")) == messages(csv));
}
