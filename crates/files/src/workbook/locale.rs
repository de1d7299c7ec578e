//! What a spreadsheet takes from the computer that shows it, and so does not store.

use std::str::FromStr;

/// The regional settings that a workbook is seen with.
#[derive(Debug, Clone, Copy)]
pub struct Locale {
    pub(super) tag: &'static str,
    /// Windows's number for it, which a format can name.
    id: u32,
    calling_code: &'static str,
    pub(super) decimal: char,
    pub(super) thousands: char,
    pub(super) short_date: &'static str,
    pub(super) language: &'static Language,
}

#[derive(Debug)]
pub(super) struct Language {
    pub months: [&'static str; 12],
    pub short_months: [&'static str; 12],
    /// From Sunday.
    pub days: [&'static str; 7],
    pub short_days: [&'static str; 7],
    pub truth: [&'static str; 2],
}

#[rustfmt::skip]
const PORTUGUESE: Language = Language {
    months: ["janeiro", "fevereiro", "março", "abril", "maio", "junho", "julho", "agosto", "setembro", "outubro", "novembro", "dezembro"],
    short_months: ["jan", "fev", "mar", "abr", "mai", "jun", "jul", "ago", "set", "out", "nov", "dez"],
    days: ["domingo", "segunda-feira", "terça-feira", "quarta-feira", "quinta-feira", "sexta-feira", "sábado"],
    short_days: ["dom", "seg", "ter", "qua", "qui", "sex", "sáb"],
    truth: ["FALSO", "VERDADEIRO"],
};

#[rustfmt::skip]
const SPANISH: Language = Language {
    months: ["enero", "febrero", "marzo", "abril", "mayo", "junio", "julio", "agosto", "septiembre", "octubre", "noviembre", "diciembre"],
    short_months: ["ene", "feb", "mar", "abr", "may", "jun", "jul", "ago", "sep", "oct", "nov", "dic"],
    days: ["domingo", "lunes", "martes", "miércoles", "jueves", "viernes", "sábado"],
    short_days: ["dom", "lun", "mar", "mié", "jue", "vie", "sáb"],
    truth: ["FALSO", "VERDADERO"],
};

#[rustfmt::skip]
const ENGLISH: Language = Language {
    months: ["January", "February", "March", "April", "May", "June", "July", "August", "September", "October", "November", "December"],
    short_months: ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"],
    days: ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"],
    short_days: ["Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat"],
    truth: ["FALSE", "TRUE"],
};

const fn locale(
    (tag, id, calling_code): (&'static str, u32, &'static str),
    [thousands, decimal]: [char; 2],
    short_date: &'static str,
    language: &'static Language,
) -> Locale {
    Locale { tag, id, calling_code, decimal, thousands, short_date, language }
}

pub(super) const BRAZIL: Locale =
    locale(("pt-BR", 0x416, "55"), ['.', ','], "dd/mm/yyyy", &PORTUGUESE);
pub(super) const USA: Locale = locale(("en-US", 0x409, "1"), [',', '.'], "m/d/yyyy", &ENGLISH);

const ALL: [Locale; 10] = [
    BRAZIL,
    locale(("pt-PT", 0x816, "351"), ['\u{a0}', ','], "dd/mm/yyyy", &PORTUGUESE),
    locale(("es-AR", 0x2c0a, "54"), ['.', ','], "d/m/yyyy", &SPANISH),
    locale(("es-CL", 0x340a, "56"), ['.', ','], "dd-mm-yyyy", &SPANISH),
    locale(("es-CO", 0x240a, "57"), ['.', ','], "d/mm/yyyy", &SPANISH),
    locale(("es-ES", 0xc0a, "34"), ['.', ','], "dd/mm/yyyy", &SPANISH),
    locale(("es-MX", 0x80a, "52"), [',', '.'], "dd/mm/yyyy", &SPANISH),
    locale(("es-PE", 0x280a, "51"), [',', '.'], "d/mm/yyyy", &SPANISH),
    locale(("en-GB", 0x809, "44"), [',', '.'], "dd/mm/yyyy", &ENGLISH),
    USA,
];

impl FromStr for Locale {
    type Err = String;

    fn from_str(tag: &str) -> Result<Self, String> {
        let found = ALL.into_iter().find(|it| it.tag.eq_ignore_ascii_case(&tag.replace('_', "-")));
        found.ok_or_else(|| format!("must be one of {}", ALL.map(|it| it.tag).join(", ")))
    }
}

impl Locale {
    pub(super) fn of_calling_code(code: &str) -> Option<Self> {
        ALL.into_iter().find(|it| it.calling_code == code)
    }

    /// As a format names it: `416` or `pt-BR`.
    pub(super) fn named(name: &str) -> Option<Self> {
        let id = u32::from_str_radix(name, 16).ok().map(|id| id & 0xffff);
        ALL.into_iter().find(|it| Some(it.id) == id).or_else(|| name.parse().ok())
    }

    pub(super) fn long_date(&self) -> &'static str {
        match self.tag {
            "en-US" => "dddd, mmmm d, yyyy",
            "en-GB" => "dd mmmm yyyy",
            _ => r#"dddd, d "de" mmmm "de" yyyy"#,
        }
    }

    pub(super) fn long_time(&self) -> &'static str {
        if self.tag == USA.tag { "h:mm:ss AM/PM" } else { "hh:mm:ss" }
    }
}
