//! Lists with no text of their own: placeholders, usual headings, contact exports, skipped rows.

use ritmo_files::{Options, Template};
use ritmo_proto::Priority;

use crate::{check, faults, faults_with, messages, messages_with, with_text};

fn read(file: &str, options: &Options) -> Vec<String> {
    messages_with(file, options).iter().map(|it| format!("{} {}", it.to, it.text)).collect()
}

#[test]
fn placeholders_are_filled_from_any_kind_of_file() {
    let options = with_text(r"Olá {nome}, {{ Data }} \{ok\}");
    for file in [
        "Nome;Telefone;Data\n Ana ;5511999990001;4/3\n",
        "Contato\n\nData,Celular,NOME\n4/3,5511999990001,Ana\n",
        r#"{"Nome": "Ana", "phone": 5511999990001, "Data": "4/3", "other": [1]}"#,
    ] {
        assert_eq!(read(file, &options), ["5511999990001 Olá Ana, 4/3 {ok}"], "{file}");
    }
}

#[test]
fn a_placeholder_that_cannot_be_filled_is_a_fault() {
    let file = "Nome,to,Obs,obs\nAna,5511999990001\n ,5511999990002\n{Nome},5511999990003\n#N/D,5511999990004\n";
    let skipping = |text| Options { skip_invalid: true, ..with_text(text) };
    let unknown = r#"row 1: text: {Nme} names no column; there are ["Nome", "to", "Obs", "obs"]"#;
    assert_eq!(faults_with(file, &skipping("{Nme}")), [unknown]);
    assert_eq!(
        faults_with(file, &skipping("{Obs}")),
        ["row 1: text: {Obs} names two columns; rename one"]
    );
    let faults = faults_with(file, &with_text("Olá {Nome}"));
    let expected =
        ["row 3: Nome: is empty", "row 4: Nome: holds the name", "row 5: Nome: holds the error"];
    assert!(
        faults.len() == 3 && faults.iter().zip(expected).all(|(it, start)| it.starts_with(start)),
        "{faults:?}"
    );
    for text in ["Olá {Nome", "Olá Nome}", "{{Nome}"] {
        assert!(text.parse::<Template>().is_err(), "{text}");
    }
    let cut = "to,Nome,Obs\n5511999990001,Silva, Ana,\n";
    assert!(faults_with(cut, &with_text("{Nome}"))[0].contains("more than the header names"));
}

#[test]
fn a_text_cell_never_goes_out_with_the_name_of_a_column_in_braces() {
    let file = "to;text;Nome\n5511999990001;Olá {Nome} {{nome}} {x} {;Ana\n";
    assert_eq!(messages(file)[0].text, "Olá Ana Ana {x} {");
    assert!(faults(file.replace("Ana", ""))[0].starts_with("row 2: Nome: is empty"));
    assert!(faults(file.replace("{x}", "{text}"))[0].starts_with("row 2: text: holds the name"));
}

#[test]
fn one_usual_heading_needs_no_option_and_two_do() {
    for heading in ["Telefone", "TELÉFONO", "Phone number", "Móvil", "WhatsApp", "Cel.", "Número"]
    {
        assert_eq!(
            read(&format!("{heading}\n5511999990001\n"), &with_text("a")),
            ["5511999990001 a"]
        );
    }
    for headings in ["Número,Celular", "Número,Telefone (com DDD)", "Tel (fixo),Celular"] {
        let file = format!("{headings}\n12,5511999990001\n");
        assert_eq!(read(&file, &with_text("a")), ["5511999990001 a"], "{headings}");
    }
    let fault = &faults_with("Telefone,Celular\n5511999990001,5511999990002\n", &with_text("a"))[0];
    assert!(fault.ends_with(r#"["Telefone", "Celular"]; name one with --to-column"#), "{fault}");
}

#[test]
fn contact_exports_are_sent_to_their_mobiles() {
    let google = "First Name,Last Name,Labels,Phone 1 - Label,Phone 1 - Value,Phone 2 - Label,Phone 2 - Value\n\
        Ana,,* myContacts,Work,+55 11 3333-0001,Mobile,+55 11 99999-0001\n\
        Bia,,* myContacts ::: Clientes,,+55 11 99999-0002 ::: +55 11 99999-0003,,\n";
    let options = with_text("Oi {First Name}");
    assert_eq!(read(google, &options), ["5511999990001 Oi Ana", "5511999990002 Oi Bia"]);
    let named = Options { to_column: Some("Phone 1 - Value".into()), ..options.clone() };
    assert_eq!(read(google, &named), ["551133330001 Oi Ana", "5511999990002 Oi Bia"]);
    let outlook = "\"First Name\",\"Business Phone\",\"Home Phone\",\"Mobile Phone\",\"Primary Phone\"\r\n\
        \"Ana\",\"+551133330001\",,\"+55 (11) 99999-0001\",\r\n";
    assert_eq!(read(outlook, &options), ["5511999990001 Oi Ana"]);
}

#[test]
fn the_priority_of_an_outlook_contact_is_not_that_of_its_message() {
    let outlook = "First Name,Business Phone,Mobile Phone,Priority\n\
        Ana,,+5511999990001,Normal\nBia,,+5511999990002,Low\n";
    let priorities =
        |file| Vec::from_iter(messages_with(file, &with_text("a")).iter().map(|it| it.priority()));
    assert_eq!(priorities(outlook), [Priority::Bulk; 2]);
    assert_eq!(priorities("Mobile Phone,Priority\n+5511999990001,Normal\n"), [Priority::Normal]);
}

#[test]
fn skipping_leaves_out_bad_rows_but_not_a_quote_that_may_hide_good_ones() {
    let options = Options { skip_invalid: true, ..Options::default() };
    let mut checked = check("to,text,Obs\nbad,a,x\n5511999990001,b,\n", &options).unwrap();
    assert_eq!((checked.summary.messages, checked.summary.skipped.listed[0].row), (1, 2));
    let own = checked.sheet.chunks().unwrap().read().unwrap();
    assert!(own[0].cells == ["bad", "a", "x"] && own[0].fault.starts_with("to: "));
    assert!(own[1].fault.is_empty() && own[1].key.starts_with("file:"));
    let swallowing = "to,text\n5511999990001,a\n5511999990002,\"b\n5511999990003,c\n";
    assert!(faults_with(swallowing, &options)[0].contains("a quote is not closed"));
    assert_eq!(faults_with("to,text\nbad,a\n", &options).len(), 1);
}

#[test]
fn a_list_of_recipients_needs_no_header() {
    let options = Options { only_recipients: true, ..Options::default() };
    for file in
        ["+55 11 99999-0001\n5511999990002\n", "Nome;Celular\nAna;5511999990001\n;5511999990002"]
    {
        assert_eq!(read(file, &options), ["5511999990001 ", "5511999990002 "]);
    }
}

#[test]
fn a_mobile_with_and_without_its_ninth_digit_is_one_person() {
    let file = |first, second| format!("to,text\n+55 31 {first}-0001,a\n+55 31 {second}-0001,a\n");
    let fingerprints = |file: String, batch: &str| {
        let summary =
            check(file, &Options { batch: batch.into(), ..Options::default() }).unwrap().summary;
        assert_eq!(summary.repeats, 1);
        Vec::from_iter(summary.first_rows.iter().map(|row| row.fingerprint))
    };
    let mixed = fingerprints(file(98888, 8888), "one");
    assert!(mixed[0] != mixed[1] && mixed == fingerprints(file(8888, 8888), "another"));
}
