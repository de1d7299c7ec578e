//! What is ambiguous or damaged is refused, with its cause and row.

use ritmo_files::{Error, LISTED_FAULTS, Options, ROW_BYTES};

use crate::{check, faults};

/// Checks the start of each fault, and that none repeats a number or a text.
#[track_caller]
fn assert_faults(file: impl AsRef<[u8]>, expected: &[&str]) {
    let faults = faults(file);
    assert_eq!(faults.len(), expected.len(), "{faults:#?}");
    for (fault, start) in faults.iter().zip(expected) {
        assert!(fault.starts_with(start), "{fault}");
        assert!(!fault.contains("canary") && !fault.contains("99999"), "{fault}");
    }
}

#[test]
fn every_damaged_cell_is_reported_in_one_run() {
    let file = "to;text;not_before;priority\n\
        5,51199E+12;canary\n\
        5511999999999;canary;2027-03-04 09:00\n\
        5511999999999;canary;03/04/2027\n\
        5511999999999;canary;46450\n\
        5511999999999;canary;;high\n\
        5511999999999;\n\
        ;canary\n\
        5511999999999;#N/D\n\
        5511999999999;can\u{fffd}ry\n\
        11 99999-9999;canary\n\
        5511999999999;canary, JoÃ£o\n\
        5511999999999;ATÉ AMANHÃ…\n";
    let expected = [
        "row 2: to: is in scientific notation",
        "row 3: not_before: has no time zone",
        "row 4: not_before: is ambiguous",
        "row 5: not_before: is not a time",
        "row 6: priority: must be",
        "row 7: text: is empty",
        "row 8: to: is empty",
        "row 9: text: holds the error",
        "row 10: text: has a character that was lost",
        "row 11: to: may lack its country code",
        "row 12: text: has garbled accents",
    ];
    assert_faults(file, &expected);
}

#[test]
fn a_file_that_joins_two_encodings_is_not_sent_garbled() {
    let file = b"to,text\n5511999999999,Jo\xc3\xa3o\n5511999999999,Jo\xe3o\n";
    assert_faults(file, &["row 2: text: has garbled accents"]);
}

#[test]
fn rows_have_the_numbers_that_a_spreadsheet_shows() {
    let file = "\nTitle\n\nto;text\n5511999999999;\"a\n\nb\"\n\n;\n  \nbad;canary\n";
    for line_end in ["\n", "\r\n", "\r"] {
        for first_line in ["", "sep=;\n"] {
            assert_faults([first_line, file].concat().replace('\n', line_end), &["row 9: to:"]);
        }
    }
}

#[test]
fn a_text_that_a_separator_would_cut_is_refused() {
    for file in [
        "to,text\n5511999999999,Hello, canary\n",
        "to,text,,\n5511999999999,Hello, canary,\n",
        "to,text,name\n5511999999999,Hello, canary,\n",
    ] {
        assert_faults(file, &["row 2: cells: there are more than the header names"]);
    }
}

#[test]
fn a_stray_quote_neither_swallows_rows_nor_vanishes() {
    for rows in [
        "5511999999999,\"canary\n5511999999998,canary\n",
        "5511999999999,\"canary\n5511999999998,\"canary\"\n",
        "5511999999999,\"canary\"\"\n",
        "5511999999999,\"Hello\" canary\n",
        "5511999999999,\"a \"canary\" b\"\n",
        "5511999999999,\"",
    ] {
        assert_faults(format!("to,text\n{rows}"), &["row 2: cells: a quote is not closed"]);
    }
}

#[test]
fn a_row_past_the_limit_ends_the_check() {
    let long = "canary\n".repeat(ROW_BYTES / 6);
    assert_faults(format!("to,text\n5511999999999,\"{long}"), &["row 2: cells: the row runs past"]);
    let wide = ",".repeat(ROW_BYTES + 1);
    assert_faults(format!("to,text\n{wide}"), &["row 2: cells: the row runs past"]);
    let json = format!("{{\"text\":\"{}\"}}", "a".repeat(ROW_BYTES));
    assert_faults(json, &["row 1: json: the line is longer"]);
}

#[test]
fn a_header_that_is_doubled_missing_or_sorted_down_is_refused() {
    assert_faults("to,text,Text\n5511999999999,a,b\n", &["row 1: text: is given twice"]);
    assert_faults("5511999999999,canary\ncanary,canary,\n", &["has no header"]);
    assert_faults("5511999999999,canary\nto,text\n", &["row 1: to: is above the header"]);
    let fault = &faults("Clientes\nTelefone;Mensagem\n5511999999999;a\n")[0];
    assert!(fault.contains(r#"["Telefone", "Mensagem"]"#) && fault.contains("--to-column"));
}

#[test]
fn a_file_of_another_kind_or_with_no_rows_says_so() {
    assert_faults(b"PK\x03\x04\x14\0", &["is a damaged or unfinished workbook"]);
    assert_faults("[\n  {\"to\": 1}\n]", &["is one JSON array"]);
    assert_faults("t\0o\0,\0", &["is not text, or is UTF-16"]);
    assert_faults("", &["holds no messages"]);
    assert_faults("to,text\n,\n", &["holds no messages"]);
}

#[test]
fn a_bad_json_line_is_reported_by_its_number() {
    let file = r#"{"to": 5.511e12, "text": "canary"}

        {"to": "5511999999999", "text": "canary"
        "canary"
        {"to": "5511999999999", "to": "5511999999998", "text": "canary"}
        {"to": "5511999999999", "text": ["canary"]}
        {"to": "5511999999999", "text": "canary \ud83d"}
        {"to": "5511999999999", "extra_json": ["canary"]}"#;
    let expected = [
        "row 1: to: is in scientific notation",
        "row 3: json:",
        "row 4: json:",
        "row 5: to: is given twice",
        "row 6: text: must be a string",
        "row 7: text: holds half",
        "row 8: extra_json: must be a JSON object",
    ];
    assert_faults(file, &expected);
}

#[test]
fn faults_past_the_listed_ones_are_counted() {
    let file = format!("to,text\n{}", "x,y\n".repeat(LISTED_FAULTS + 5));
    let Err(Error::Rows { faults, .. }) = check(file, &Options::default()) else {
        panic!("no faults")
    };
    assert_eq!((faults.listed.len(), faults.count as usize), (LISTED_FAULTS, LISTED_FAULTS + 5));
}

#[test]
fn garbled_capitals_signs_and_emoji_are_refused() {
    for text in [
        "PROMOÃ‡ÃƒO",
        "JOSÃ‰",
        "SÃ“",
        "ðŸ˜€",
        "itâ€™s",
        "nÂº",
        "Ã\u{a0}s 10h",
        "Ã”nibus",
        "Olá, JoÃ£o 😀",
        "ÐŸÑ€Ð¸Ð²ÐµÑ‚",
    ] {
        assert_faults(format!("to;text\n5511999999999;{text}\n"), &["row 2: text: has garbled"]);
    }
}

#[test]
fn sound_accents_before_punctuation_are_not_taken_for_garbled() {
    let words = ["SÃO", "AMANHÃ", "IRMÃ", "MAÇÃ", "É", "VOCÊ", "SÓ", "AÍ", "até", "amanhã", "Spaß"];
    for word in words {
        for after in ["", "!", "…", "”", "’", "»", "—", "™", "®", "\u{a0}hoje", "…”", "\u{a0}–"]
        {
            for text in [format!("{word}{after}"), format!("“{word}{after}")] {
                assert_eq!(
                    crate::messages(format!("to;text\n5511999999999;{text}\n"))[0].text,
                    text
                );
            }
        }
    }
}

#[test]
fn a_row_with_a_damaged_number_is_neither_a_title_nor_a_header() {
    for to in ["11 99999-9999", "5,51199E+12"] {
        assert_faults(format!("{to};canary\nto;text\n"), &["row 1: to: is above the header"]);
    }
    for row in ["5,51199E+12;canary", "canary;5,51199E+12", "canary,+55 11", "canary\t(11) 9999"] {
        assert_faults(format!("{row}\n"), &["has no header"]);
    }
    let titled = "Lista de 03/04/2027\nto;text\n5511999999999;a\n";
    assert_eq!(crate::messages(titled).len(), 1);
}
