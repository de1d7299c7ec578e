//! A workbook's cells read as a person sees them. `workbooks/make.py` makes the saved ones.

use std::io::{Cursor, Read, Write};

use ritmo_files::{Error, Options};
use rust_xlsxwriter::{Format, Workbook};
use zip::{ZipArchive, ZipWriter, write::SimpleFileOptions};

use crate::{check, faults_with, messages_with, with_text};

const OPENPYXL: &[u8] = include_bytes!("workbooks/openpyxl.xlsx");
const XLSX: &[u8] = include_bytes!("workbooks/libreoffice.xlsx");
const XLS: &[u8] = include_bytes!("workbooks/libreoffice.xls");
const ODS: &[u8] = include_bytes!("workbooks/libreoffice.ods");

fn brazilian() -> Options {
    Options { country: "BR".parse().ok(), skip_invalid: true, ..with_text("{Nome}: {Valor}") }
}

/// A workbook with one row, whose `Valor` has this format.
fn with_value(value: f64, format: &Format) -> Vec<u8> {
    let mut book = Workbook::new();
    let sheet = book.add_worksheet();
    sheet.write_row(0, 0, ["to", "Valor", "not_before"]).unwrap();
    sheet.write(1, 0, "+5511999990001").unwrap().write_with_format(1, 1, value, format).unwrap();
    book.save_to_buffer().unwrap()
}

/// The workbook with one part changed.
fn edited(file: &[u8], part: &str, edit: impl Fn(String) -> String) -> Vec<u8> {
    let (mut old, mut new) =
        (ZipArchive::new(Cursor::new(file)).unwrap(), ZipWriter::new(Cursor::new(Vec::new())));
    for index in 0..old.len() {
        let mut entry = old.by_index(index).unwrap();
        if entry.name_raw() != part.as_bytes() {
            new.raw_copy_file(entry).unwrap();
            continue;
        }
        let mut text = String::new();
        entry.read_to_string(&mut text).unwrap();
        let stored =
            SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
        new.start_file(part, stored).unwrap();
        new.write_all(edit(text).as_bytes()).unwrap();
    }
    new.finish().unwrap().into_inner()
}

/// The workbook with another size stated for its first sheet.
fn with_stated_size(size: u32) -> Vec<u8> {
    let (mut file, name) = (XLSX.to_vec(), b"xl/worksheets/sheet1.xml");
    let listed = file.windows(name.len()).rposition(|it| it == name).unwrap();
    file[listed - 22..listed - 18].copy_from_slice(&size.to_le_bytes());
    file
}

#[test]
fn every_form_gives_what_its_spreadsheet_shows() {
    let expected = [
        "5511999990001 Ana: 04/03/2027",
        "5521999990002 João: R$ 1.234,50",
        "5511999990003 Zé & Cia: 1,01",
        "5511999990004 Bia: 15%",
        "5511999990006 Caio: quinta-feira, 4 de março",
        "5511999990007 Davi: 09:30",
        "5511999990008 Eva: 01310-100",
        "5511999990009 Gil: 12,5",
        "5511999990010 Hugo: duas\nlinhas  e 😀",
        "5511999990011 Iara: 42",
    ];
    for (name, file, rows) in
        [("xlsx", XLSX, 10), ("xls", XLS, 10), ("ods", ODS, 10), ("openpyxl", OPENPYXL, 9)]
    {
        let messages = messages_with(file, &brazilian());
        let read = Vec::from_iter(messages.iter().map(|it| format!("{} {}", it.to, it.text)));
        assert_eq!(read, expected[..rows], "{name}");
        let summary = check(file, &brazilian()).unwrap().summary;
        assert_eq!((summary.hidden, summary.sheet.as_deref()), (1, Some("Clientes")), "{name}");
    }
}

#[test]
fn what_cannot_be_shown_is_refused_by_its_cell() {
    let options = Options { skip_invalid: false, ..brazilian() };
    for file in [XLSX, XLS, ODS] {
        let faults = faults_with(file, &options);
        assert_eq!(
            faults[0],
            "row 15 (cell C15): Valor: holds the error of a spreadsheet's formula"
        );
        assert!(faults[1].starts_with("row 16 (cell B16): to:") && faults.len() == 2, "{faults:?}");
    }
    let uncomputed = "row 14 (cell C14): Valor: holds a formula with no result";
    assert!(faults_with(OPENPYXL, &options)[0].starts_with(uncomputed));
    for (value, format, cause) in [
        (120_363_279_776_130_958.0, Format::new(), "has more than 15 digits"),
        (-1.0, Format::new().set_num_format("dd/mm/yyyy"), "has a number format"),
        (1.0, Format::new().set_num_format_index(30), "has a number format"),
        (0.0, Format::new().set_num_format("dd/mm/yyyy"), "has a number format"),
        (0.3, Format::new().set_num_format("# ?/?"), "has a number format"),
        (3.0, Format::new().set_num_format(r#""R$ "General"#), "has a number format"),
        (5.51199e12, Format::new().set_num_format("0.00E+00"), "is in scientific notation"),
        (0.0, Format::new().set_num_format("0;-0;"), "is empty"),
        (1.5, Format::new(), "looks different"),
        (46450.0, Format::new().set_num_format_index(14), "looks different"),
        (46450.0, Format::new().set_num_format("[$-407]mmmm"), "looks different"),
    ] {
        let fault = faults_with(with_value(value, &format), &with_text("{Valor}")).remove(0);
        assert!(fault.starts_with(&format!("row 2 (cell B2): Valor: {cause}")), "{fault}");
    }
}

#[test]
fn a_locale_decides_only_what_the_workbook_leaves_open() {
    let code = |code| Format::new().set_num_format(code);
    for (value, format, locale, shown) in [
        (46450.0, Format::new().set_num_format_index(14), "pt-BR", "04/03/2027"),
        (46450.0, Format::new().set_num_format_index(14), "en-US", "3/4/2027"),
        (46450.0, Format::new().set_num_format_index(16), "pt-BR", "04/mar"),
        (46450.999999, code("dd/mm hh:mm"), "", "05/03 00:00"),
        (0.75, code("hh:mm"), "", "18:00"),
        (-0.004, code(r#""R$" 0.00"#), "", "R$ 0,00"),
        (7.0, code("[$-416]General"), "", "7"),
        (46450.0, code("dd.mm.yy"), "", "04.03.27"),
        (46450.0, code("DD/MM/YYYY"), "", "04/03/2027"),
        (46450.375, code("yyyy-mm-dd h:mm:ss"), "", "2027-03-04 9:00:00"),
        (46450.0, code("[$-409]mmm d, yyyy"), "pt-BR", "Mar 4, 2027"),
        (46450.0, code(r"[$-F800]dddd\,\ mmmm\ dd\,\ yyyy"), "es-MX", "jueves, 4 de marzo de 2027"),
        (1234.5, code("#,##0.00"), "es-MX", "1,234.50"),
        (1234.5, code("R$ #,##0.00"), "", "R$ 1.234,50"),
        (-1234.5, code("[$R$-416] #,##0.00;-[$R$-416] #,##0.00"), "", "-R$ 1.234,50"),
        (
            99.9,
            code(r#"_-"R$"\ * #,##0.00_-;\-"R$"\ * #,##0.00_-;_-"R$"\ * "-"??_-;_-@_-"#),
            "",
            "R$ 99,90",
        ),
        (1234.5, code(r#"#,##0.00\ "€""#), "es-ES", "1.234,50 €"),
        (1_234_567_890.0, code(r#"000"."000"."000"-"00"#), "", "012.345.678-90"),
        (123_456_789_012_345.0, Format::new(), "", "123456789012345"),
        (1_234_567.0, code(r#"#,##0,"k""#), "pt-BR", "1.235k"),
        (999.0, code(r#"[<=999]0;0,"k""#), "", "999"),
        (1.5, code(r#""Sr. "@"#), "pt-BR", "1,5"),
    ] {
        let options = Options { locale: locale.parse().ok(), ..with_text("{Valor}") };
        assert_eq!(messages_with(with_value(value, &format), &options)[0].text, shown);
    }
}

#[test]
fn a_foreign_currency_has_the_marks_of_the_lists_country() {
    let file = with_value(1234.5, &Format::new().set_num_format("[$$-409]#,##0.00"));
    for (country, shown) in [("BR", "$1.234,50"), ("", "$1,234.50")] {
        let options = Options { country: country.parse().ok(), ..with_text("{Valor}") };
        assert_eq!(messages_with(&file, &options)[0].text, shown);
    }
}

#[test]
fn a_format_adds_to_a_text_or_hides_it() {
    for (code, shown) in [
        ("@", "Ana"),
        ("dd/mm/yyyy", "Ana"),
        ("0;-0;", "Ana"),
        ("0;0;0;General", "Ana"),
        (r#"_-* #,##0.00_-;\-* #,##0.00_-;_-* "-"??_-;_-@_-"#, "Ana"),
        (r#""Sra. "@"#, "Sra. Ana"),
        (r#"0;@\!"#, "Ana!"),
        (";;;", ""),
    ] {
        let mut book = Workbook::new();
        let (sheet, format) = (book.add_worksheet(), Format::new().set_num_format(code));
        sheet.write_row(0, 0, ["to", "text", "media_url"]).unwrap();
        sheet.write_row(1, 0, ["+5511999990001", "", "https://a.example/a.png"]).unwrap();
        sheet.write_with_format(1, 1, "Ana", &format).unwrap();
        let messages = messages_with(book.save_to_buffer().unwrap(), &Options::default());
        assert_eq!(messages[0].text, shown, "{code}");
    }
}

#[test]
fn a_row_with_no_height_is_hidden() {
    let flat = |xml: String| xml.replace(r#"<row r="4""#, r#"<row r="4" ht="0" customHeight="1""#);
    let file = edited(OPENPYXL, "xl/worksheets/sheet2.xml", flat);
    assert_eq!(check(file, &brazilian()).unwrap().summary.hidden, 2);
}

#[test]
fn rows_that_give_no_message_count_towards_the_limits() {
    let rows = format!(
        r#"<table:table-row table:number-rows-repeated="4000000000" table:visibility="filter">
        <table:table-cell><text:p>{}</text:p></table:table-cell></table:table-row></table:table>"#,
        "a".repeat(200_000)
    );
    let file = edited(ODS, "content.xml", |xml| xml.replace("</table:table>", &rows));
    assert!(faults_with(file, &brazilian())[0].contains("GiB of text"));
}

#[test]
fn a_date_cell_is_a_time_in_the_given_zone() {
    let file = with_value(46450.375, &Format::new().set_num_format("dd/mm/yyyy hh:mm"));
    let file = edited(&file, "xl/worksheets/sheet1.xml", |xml| xml.replace("r=\"B2\"", "r=\"C2\""));
    assert!(faults_with(&file, &with_text("a"))[0].ends_with("or pass --tz"));
    let options =
        Options { zone: ritmo_core::hours::zone("America/Sao_Paulo").ok(), ..with_text("a") };
    assert_eq!(
        messages_with(&file, &options)[0].not_before.unwrap().to_string(),
        "2027-03-04T12:00:00Z"
    );
}

#[test]
fn a_sheet_is_chosen_by_name_and_never_guessed() {
    let named = |name: &str| Options { sheet: Some(name.into()), ..brazilian() };
    for file in [XLSX, XLS, ODS] {
        assert_eq!(messages_with(file, &named("antiga"))[0].text, "Velho: 1");
        let fault = &faults_with(file, &named("Abril"))[0];
        assert!(fault.contains(r#"["Notas", "Clientes", "Antiga"] with --sheet"#), "{fault}");
    }
    let both = edited(OPENPYXL, "xl/workbook.xml", |xml| xml.replace("\"hidden\"", "\"visible\""));
    assert!(faults_with(both, &brazilian())[0].starts_with("has a list on several sheets"));
}

#[test]
fn a_workbook_past_a_limit_is_refused_before_it_is_held() {
    let huge = "a".repeat(5 << 20);
    let repeated = "<table:table-row table:number-rows-repeated=\"4000000000\"><table:table-cell \
        table:number-columns-repeated=\"4000000000\"><text:p>a</text:p></table:table-cell></table:table-row>";
    for (file, cause) in [
        (with_stated_size(3 << 30), "more than 2 GiB unpacked"),
        (with_stated_size(100), "damaged"),
        (edited(XLSX, "xl/sharedStrings.xml", |xml| xml.replace("Ana", &huge)), "a cell of more"),
        (edited(ODS, "content.xml", |xml| xml.replace("Ana", &huge)), "a cell of more"),
        (edited(ODS, "content.xml", |xml| xml.replace("Ana", &"<a>".repeat(100))), "damaged"),
        (
            edited(ODS, "content.xml", |xml| {
                xml.replace("</table:table>", &format!("{repeated}</table:table>"))
            }),
            "damaged",
        ),
    ] {
        let fault = &faults_with(file, &brazilian())[0];
        assert!(fault.contains(cause), "{fault}");
    }
}

#[test]
fn a_damaged_workbook_is_a_fault_of_the_file() {
    let mut random = fastrand::Rng::with_seed(1);
    for file in [XLSX, XLS, ODS] {
        assert!(faults_with(&file[..file.len() / 2], &brazilian())[0].contains("damaged"));
        for _ in 0..100 {
            let mut damaged = file.to_vec();
            damaged[random.usize(4..file.len())] = random.u8(..);
            assert!(!matches!(check(damaged, &brazilian()), Err(Error::Io(_))));
        }
    }
}

#[test]
fn an_xls_record_that_would_mislead_calamine_is_damage() {
    let (merged_cells, sheet_begins) = ([0xe5, 0], [9, 8, 16, 0, 0, 6, 16, 0]);
    let calculation_count = [0x0c, 0, 2, 0];
    for record in [&sheet_begins[..], &calculation_count] {
        let mut file = XLS.to_vec();
        let at = file.windows(record.len()).position(|it| it == record).unwrap();
        file[at..at + 2].copy_from_slice(&merged_cells);
        assert!(faults_with(file, &brazilian())[0].contains("damaged"));
    }
}

#[test]
fn any_number_format_is_shown_or_refused() {
    let parts = [
        "0",
        "#",
        "?",
        ",",
        ".",
        "%",
        ";",
        "E+",
        "/",
        " ",
        "\"",
        "\\",
        "_",
        "*",
        "@",
        "[",
        "]",
        "[h]",
        "[>5]",
        "[$-416]",
        "[$é",
        "d",
        "mmm",
        "yyyy",
        "hh",
        "ss",
        "AM/PM",
        "B2",
        "e",
        "€",
        "0000000000",
        ",,,,",
    ];
    let values = [0.0, -1.5, 0.999_999_9, 46450.5, 3e6, 9e14, 1e-300];
    let (mut random, mut book) = (fastrand::Rng::with_seed(2), Workbook::new());
    let sheet = book.add_worksheet();
    sheet.write_row(0, 0, ["to", "Valor"]).unwrap();
    for row in 1..=5000 {
        let code =
            String::from_iter((0..random.usize(1..8)).map(|_| parts[random.usize(..parts.len())]));
        let (value, format) =
            (values[random.usize(..values.len())], Format::new().set_num_format(code));
        sheet
            .write(row, 0, "+5511999990001")
            .unwrap()
            .write_with_format(row, 1, value, &format)
            .unwrap();
    }
    let options = Options { skip_invalid: true, ..with_text("{Valor}") };
    let summary = check(book.save_to_buffer().unwrap(), &options).unwrap().summary;
    assert_eq!(summary.messages + summary.skipped.count, 5000);
}
