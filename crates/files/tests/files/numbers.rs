//! A national number never goes to another country.

use ritmo_files::{Country, recipient};

fn read(to: &str, country: &str) -> Result<String, String> {
    let country = (!country.is_empty()).then(|| country.parse::<Country>().unwrap());
    recipient(to, country.as_ref()).map_err(|fault| fault.problem)
}

#[test]
fn without_a_country_what_may_be_national_is_refused() {
    for to in [
        "11 99999-9999",
        "11999999999",
        "79999999999",
        "51999999999",
        "55999999999",
        "1133334444",
        "011999999999",
        "(415) 555-2671",
    ] {
        assert!(read(to, "").unwrap_err().contains("--country"), "{to}");
    }
}

#[test]
fn a_number_that_shows_its_country_code_needs_no_country() {
    for (to, plain) in [
        ("+51 999 999 999", "51999999999"),
        ("14155552671", "14155552671"),
        ("551133334444", "551133334444"),
        ("55 11 99999-9999", "5511999999999"),
        ("=\"5511999999999\"", "5511999999999"),
        ("5,511999990001E+12", "5511999990001"),
        ("551133334444,000", "551133334444"),
        ("5511999999999.0000", "5511999999999"),
        ("5.511.999.999.000", "5511999999000"),
        ("5.511.999.999.000,000", "5511999999000"),
        ("5,511,999,999,999.00", "5511999999999"),
    ] {
        assert_eq!(read(to, "").as_deref(), Ok(plain));
    }
}

#[test]
fn a_country_completes_national_numbers_and_leaves_whole_ones() {
    for (country, to, plain) in [
        ("BR", "(11) 99999-9999", "5511999999999"),
        ("55", "011 3333-4444", "551133334444"),
        ("+55", "5511999999999", "5511999999999"),
        ("BR", "0055 11 99999-9999", "5511999999999"),
        ("BR", "(55) 99999-9999", "5555999999999"),
        ("BR", "55 3333-4444", "555533334444"),
        ("BR", "55 55 99999-9999", "5555999999999"),
        ("BR", "553199998888", "553199998888"),
        ("BR", "+1 415 555 2671", "14155552671"),
        ("BR", "11999999999.000", "5511999999999"),
        ("BR", "1199999.0000", "5511999990000"),
        ("BR", "041 11 99999-0003", "5511999990003"),
        ("BR", "0 15 21 3333-4444", "552133334444"),
        ("AR", "011 15 2345-6789", "5491123456789"),
        ("PE", "51999999999", "51999999999"),
        ("PT", "912 345 678", "351912345678"),
        ("US", "1 (416) 555-2671", "14165552671"),
        ("GB", "07911 123456", "447911123456"),
        ("FR", "06.12.34.56.00", "33612345600"),
    ] {
        assert_eq!(read(to, country).as_deref(), Ok(plain), "{to}");
    }
}

#[test]
fn a_country_refuses_what_is_not_one_of_its_numbers() {
    for to in [
        "99999-9999",
        "14155552671",
        "17735551234",
        "351912345678",
        "55119999999",
        "119999999999",
        "041 11 9999-003",
    ] {
        assert!(read(to, "BR").unwrap_err().contains("not a number of +55"), "{to}");
    }
    assert!(read("4921 1234567", "DE").unwrap_err().contains("two numbers"));
    assert!("Brasil".parse::<Country>().is_err() && "999".parse::<Country>().is_err());
}

#[test]
fn decimals_never_become_digits() {
    for to in ["551133334444,500", "551133334444.500", "+551133334444.000"] {
        assert!(read(to, "").is_err(), "{to}");
    }
}
