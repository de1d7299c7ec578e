//! A merged cell counts for every row that it covers. `workbooks/make.py` makes the saved ones.

use ritmo_files::Options;
use rust_xlsxwriter::{Format, Workbook};

use crate::{check, messages_with, with_text};

const SAVED: [(&str, &[u8]); 3] = [
    ("xlsx", include_bytes!("workbooks/merged.xlsx")),
    ("xls", include_bytes!("workbooks/merged.xls")),
    ("ods", include_bytes!("workbooks/merged.ods")),
];

#[test]
fn rows_share_a_merged_value_but_never_a_recipient() {
    let zone = ritmo_core::hours::zone("UTC").ok();
    let options = Options { zone, skip_invalid: true, ..with_text("{Nome} {Dia} {Sala}") };
    for (form, file) in SAVED {
        let read = messages_with(file, &options)
            .into_iter()
            .map(|message| format!("{} {}", message.text, message.not_before.unwrap_or_default()));
        let expected = [
            "Ana 04/03/2027 1 2027-03-04T09:30:00Z",
            "Bia 04/03/2027 2 2027-03-04T09:30:00Z",
            "Sr. Caio amanhã 3 1970-01-01T00:00:00Z",
            "Davi hoje 4 1970-01-01T00:00:00Z",
        ];
        assert_eq!(Vec::from_iter(read), expected, "{form}");
        let skipped = check(file, &options).unwrap().summary.skipped;
        let fault = skipped.listed[0].to_string();
        assert!(
            skipped.count == 1 && fault.starts_with("row 8 (cell B8): to: is merged"),
            "{fault}"
        );
    }
}

#[test]
fn what_the_file_keeps_under_a_merged_cell_is_not_read() {
    let mut book = Workbook::new();
    let sheet = book.add_worksheet();
    sheet.merge_range(1, 26, 2, 27, "", &Format::new()).unwrap();
    for (row, cells) in [
        (0, ["to", "text", "media_url"]),
        (1, ["+5511999990001", "seen", "https://a.example/covered.png"]),
        (2, ["+5511999990002", "covered", "https://a.example/covered.png"]),
    ] {
        sheet.write_row(row, 25, cells).unwrap();
    }
    let messages = messages_with(book.save_to_buffer().unwrap(), &Options::default());
    assert_eq!(Vec::from_iter(messages.into_iter().map(|it| it.text + &it.media_url)), ["seen"; 2]);
}
