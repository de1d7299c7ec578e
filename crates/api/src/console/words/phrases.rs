//! Finds the plain words for a sentence of a coordinator or of the file reader, which speak only English.

use std::sync::LazyLock;

use crate::console::language::Language;

fn paragraphs() -> impl Iterator<Item = Vec<&'static str>> {
    let all = include_str!("phrases.txt").split("\n\n");
    all.filter(|text| !text.starts_with('#')).map(|text| text.lines().collect())
}

pub fn find(v: &Language, said: &str) -> Option<&'static str> {
    static PHRASES: LazyLock<Vec<[&str; 3]>> =
        LazyLock::new(|| paragraphs().filter_map(|lines| lines.try_into().ok()).collect());
    let [_, english, portuguese] = *PHRASES.iter().find(|[part, ..]| said.contains(part))?;
    Some(v.say(english, portuguese))
}

#[cfg(test)]
mod tests {
    use std::{fs, path::Path};

    use super::*;

    fn source(path: &Path) -> String {
        let name = path.to_string_lossy();
        match fs::read_dir(path) {
            Ok(entries) => entries.map(|entry| source(&entry.unwrap().path())).collect(),
            _ if name.ends_with(".rs") || name.ends_with(".lua") => {
                fs::read_to_string(path).unwrap()
            }
            _ => String::new(),
        }
    }

    #[test]
    fn every_phrase_is_in_both_languages_and_for_something_that_ritmo_still_says() {
        let source = source(Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap());
        for lines in paragraphs() {
            let [part, english, portuguese] = lines[..] else { panic!("{lines:?}") };
            assert!(source.contains(part), "nothing says {part:?} any more");
            assert_eq!(find(&Language::English, part), Some(english), "an earlier one hides it");
            assert_ne!(english, portuguese);
        }
    }
}
