//! Which heading, or JSON key, stands for which field of a message.

use ritmo_core::Invalid;
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

use crate::{Options, fields::Field};

/// The headings to look for, in the order of [`Field::ALL`].
pub struct Headings(Vec<String>);

/// The field of each column, or none for a column that is ignored.
pub struct Columns(pub Vec<Option<Field>>);

impl Headings {
    pub fn new(options: &Options) -> Self {
        let given = |field| match field {
            Field::To => options.to_column.as_deref(),
            Field::Text => options.text_column.as_deref(),
            _ => None,
        };
        Self(Field::ALL.map(|field| fold(given(field).unwrap_or(field.name()))).into())
    }

    pub fn columns<'a>(&self, headings: impl IntoIterator<Item = &'a String>) -> Columns {
        let field = |heading: &String| {
            let heading = fold(heading);
            Field::ALL.into_iter().zip(&self.0).find(|(_, name)| **name == heading).map(|f| f.0)
        };
        Columns(headings.into_iter().map(field).collect())
    }
}

impl Columns {
    pub fn of(&self, field: Field) -> Option<usize> {
        self.0.iter().position(|column| *column == Some(field))
    }

    pub fn check_unique(&self) -> Result<(), Invalid> {
        let twice = |field: &Field| self.0.iter().flatten().filter(|f| *f == field).count() > 1;
        match Field::ALL.into_iter().find(twice) {
            Some(field) => Err(field.fault("is given twice; rename or remove one")),
            None => Ok(()),
        }
    }
}

/// Makes `Not Before`, `notBefore` and `not_before` alike, and `Número` and `numero`.
fn fold(heading: &str) -> String {
    let telling =
        |c: &char| !(c.is_whitespace() || matches!(c, '_' | '-') || is_combining_mark(*c));
    heading.nfd().filter(telling).flat_map(char::to_lowercase).collect()
}
