//! Which heading, or JSON key, stands for which field of a message.

use std::{cell::Cell, collections::HashMap};

use ritmo_core::Invalid;
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

use crate::{Options, cells::is_blank, fields::Field};

/// Headings that can only mean a phone, folded. Outlook's is `Mobile Phone`, in each language.
#[rustfmt::skip]
const PHONES: [&str; 37] = [
    "telefone", "telefones", "fone", "tel", "celular", "cel", "telemovel", "telefonecelular",
    "numerodetelefone", "numerodotelefone", "numerodecelular", "numerodocelular", "numerodetelemovel",
    "telefono", "movil", "telefonomovil", "telefonocelular", "numerodetelefono", "numerodemovil",
    "phone", "phonenumber", "telephone", "telephonenumber", "mobile", "mobilephone", "mobilenumber",
    "cell", "cellphone",
    "whatsapp", "whats", "zap", "wpp", "whatsappnumber", "numerowhatsapp", "numerodewhatsapp",
    "numerodowhatsapp", "telefonewhatsapp",
];
/// Headings that mean a phone in a file with none of those.
const LIKELY_PHONES: [&str; 6] =
    ["numero", "number", "contato", "contacto", "destinatario", "recipient"];
/// How Google's export labels a mobile.
const MOBILE_LABELS: [&str; 5] = ["mobile", "cell", "celular", "movil", "movel"];

/// The name of a column, as a placeholder gives it.
#[derive(Debug, Clone)]
pub struct Name {
    written: String,
    folded: String,
}

impl Name {
    pub fn new(written: &str) -> Self {
        Self { written: written.into(), folded: fold(written) }
    }
}

/// What a row of headings means.
pub struct Columns {
    pub headings: Vec<String>,
    /// The first column of each folded heading, and whether there is another.
    places: HashMap<String, (usize, bool)>,
    /// The columns of each field. More than one is a fault.
    fields: [Vec<usize>; Field::ALL.len()],
    /// In Google's export: each column of numbers, and that of their label.
    phones: Vec<(usize, Option<usize>)>,
    /// For each column, whether it has been put into a text.
    filled: Vec<Cell<bool>>,
}

impl Columns {
    pub fn new(headings: Vec<String>, options: &Options) -> Self {
        let folded = Vec::from_iter(headings.iter().map(|heading| fold(heading)));
        let all = |names: &[&str]| {
            Vec::from_iter((0..folded.len()).filter(|at| names.contains(&folded[*at].as_str())))
        };
        let mut fields = Field::ALL.map(|field| match (field, &options.to_column) {
            (Field::To, Some(given)) => all(&[&fold(given)]),
            (Field::Text, _) if options.text.is_some() => Vec::new(),
            (Field::Text, _) => all(&[&fold(options.text_column.as_deref().unwrap_or("text"))]),
            _ => all(&[&fold(field.name())]),
        });
        let mut places = HashMap::<_, (usize, bool)>::new();
        for (at, name) in folded.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
            places.entry(name.clone()).and_modify(|place| place.1 = true).or_insert((at, false));
        }
        // Outlook's export gives every contact a `Priority`, which is not that of a message.
        if ["mobilephone", "businessphone"].iter().all(|it| places.contains_key(*it)) {
            fields[Field::Priority as usize].clear();
        }
        let mut phones = Vec::new();
        if fields[Field::To as usize].is_empty() && options.to_column.is_none() {
            let place = |n, part| places.get(&format!("phone{n}{part}")).map(|place| place.0);
            let phone = |n| Some((place(n, "value")?, place(n, "label").or(place(n, "type"))));
            phones.extend((1..).map_while(phone));
            let google = phones.iter().take(1).map(|phone| phone.0).collect();
            // Such as `Telefone (com DDD)`.
            let bare = |at: usize| folded[at].split_once('(').map(|(name, _)| name);
            let has_remark = |at: &usize| bare(*at).is_some_and(|name| PHONES.contains(&name));
            let with_remark = (0..folded.len()).filter(has_remark).collect();
            let usual = [google, all(&PHONES), with_remark, all(&LIKELY_PHONES)];
            fields[Field::To as usize] =
                usual.into_iter().find(|it| !it.is_empty()).unwrap_or_default();
        }
        Self { filled: vec![Cell::new(false); headings.len()], headings, places, fields, phones }
    }

    pub fn of(&self, field: Field) -> Option<usize> {
        self.fields[field as usize].first().copied()
    }

    /// The column of a row's recipient. Of a contact's numbers, that is the first mobile, if any.
    pub fn recipient(&self, cells: &[String]) -> Option<usize> {
        let mut given = self.phones.iter().filter(|it| !cells.get(it.0).is_none_or(is_blank));
        let is_mobile = |label: &String| MOBILE_LABELS.iter().any(|it| fold(label).contains(it));
        let mobile =
            given.clone().find(|it| it.1.and_then(|at| cells.get(at)).is_some_and(is_mobile));
        mobile.or(given.next()).map(|it| it.0).or(self.of(Field::To))
    }

    pub fn has(&self, name: &Name) -> bool {
        self.places.contains_key(&name.folded)
    }

    /// The column that fills a placeholder.
    pub fn named(&self, name: &Name) -> Result<usize, Invalid> {
        let problem = match self.places.get(&name.folded) {
            Some((column, false)) => {
                self.filled[*column].set(true);
                return Ok(*column);
            }
            Some(_) => "names two columns; rename one".into(),
            None => format!("names no column; there are {}", self.listed(0..self.headings.len())),
        };
        Err(Invalid::new("text", format!("{{{}}} {problem}", name.written)))
    }

    pub fn check_unique(&self) -> Result<(), Invalid> {
        let Some(field) = Field::ALL.into_iter().find(|it| self.fields[*it as usize].len() > 1)
        else {
            return Ok(());
        };
        let columns = &self.fields[field as usize];
        if fold(&self.headings[columns[0]]) == fold(&self.headings[columns[1]]) {
            return Err(field.fault("is given twice; rename or remove one"));
        }
        let found = self.listed(columns.iter().copied());
        Err(field.fault(&format!("could be any of {found}; name one with --to-column")))
    }

    /// The columns that have been put into a text.
    pub fn filled(&self) -> impl Iterator<Item = usize> {
        (0..self.headings.len()).filter(|at| self.filled[*at].get())
    }

    /// The headings that nothing has been read from, among which a misspelt one would be.
    pub fn ignored(&self) -> impl Iterator<Item = &str> {
        let is_read = |at: &usize| {
            self.filled[*at].get()
                || self.fields.iter().any(|columns| columns.contains(at))
                || self.phones.iter().any(|phone| phone.0 == *at || phone.1 == Some(*at))
        };
        let unread = (0..self.headings.len()).filter(move |at| !is_read(at));
        unread.map(|at| self.headings[at].trim()).filter(|heading| !heading.is_empty())
    }

    fn listed(&self, columns: impl Iterator<Item = usize>) -> String {
        let headings = columns.map(|at| self.headings[at].trim()).filter(|it| !it.is_empty());
        let short = |heading: &str| String::from_iter(heading.chars().take(40));
        format!("{:?}", Vec::from_iter(headings.take(30).map(short)))
    }
}

/// Makes `Not Before`, `notBefore` and `not_before` alike, and `Número` and `numero`.
pub fn fold(heading: &str) -> String {
    let telling = |c: &char| {
        !(c.is_whitespace() || matches!(c, '_' | '-' | '\u{feff}') || is_combining_mark(*c))
    };
    let folded = String::from_iter(heading.nfd().filter(telling).flat_map(char::to_lowercase));
    folded.trim_end_matches(['.', ':']).into()
}
