//! Lays `RITMO_SECTION__KEY` variables over the file, and remembers where each key was set.
//!
//! The `config` crate's `Environment` would lower-case names, so that no variable could reach an
//! account called `My-Shop`, and it does not say which variable a value came from.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use config::{FileFormat, Format, Map, Value, ValueKind};
use ritmo_core::Invalid;

const PREFIX: &str = "RITMO_";
const SEPARATOR: &str = "__";
/// The tables whose keys are names that the user chose, and whose letter case counts.
const NAMED: [&str; 2] = ["accounts", "auth.keys"];

type Table = Map<String, Value>;
pub type Variables = BTreeMap<String, OsString>;

/// This process's `RITMO_` variables.
pub fn variables() -> Variables {
    let named =
        std::env::vars_os().map(|(name, value)| (name.to_string_lossy().into_owned(), value));
    named.filter(|(name, _)| name.starts_with(PREFIX)).collect()
}

#[derive(Default)]
pub struct Origins {
    file: PathBuf,
    in_file: Vec<String>,
    /// The variable that set each key.
    variables: BTreeMap<String, String>,
}

impl Origins {
    pub fn blame(&self, Invalid { field, problem }: Invalid) -> anyhow::Error {
        // A key that is missing from a named table, such as an account, was due beside the others.
        let named = field.rsplit_once('.').map(|(table, _)| table).filter(|it| it.contains('.'));
        let origin = self.of(&field, "from").or_else(|| self.of(named?, "beside"));
        let field = field.replace(char::is_control, "?");
        anyhow!("{field}{}: {problem}", origin.unwrap_or_default())
    }

    /// Where this key was set, or the list that holds it, or a key under it.
    fn of(&self, field: &str, preposition: &str) -> Option<String> {
        let under = |inner: &str, outer: &str| {
            let rest = inner.strip_prefix(outer);
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        let related = |key: &String| under(field, key) || under(key, field);
        match self.variables.iter().find(|(key, _)| related(key)) {
            Some((_, name)) => Some(format!(" ({preposition} {name})")),
            None => {
                self.in_file.iter().any(related).then(|| format!(" (in {})", self.file.display()))
            }
        }
    }
}

pub fn merge(file: Option<&Path>, variables: &Variables) -> Result<(Value, Origins)> {
    let mut tree = file.map(read).transpose()?.unwrap_or_default();
    let file = file.map(Into::into).unwrap_or_default();
    let mut origins = Origins { file, in_file: keys(&tree), variables: BTreeMap::new() };
    let tokens = token_variables(&tree, variables);
    for (name, value) in variables {
        // Kubernetes sets RITMO_PORT and the like for a Service of that name. Compose sets an empty
        // variable for each one that it was not given.
        let Some(path) = name.strip_prefix(PREFIX).filter(|path| path.contains(SEPARATOR)) else {
            continue;
        };
        if value.is_empty() || tokens.contains(name) {
            continue;
        }
        let value = value.to_str().with_context(|| format!("{name} is not UTF-8"))?;
        let key = set(&mut tree, "", path, value.trim_end_matches(['\r', '\n']))
            .with_context(|| format!("{name} cannot be used"))?;
        origins.variables.insert(key, name.clone());
    }
    Ok((Value::new(None, tree), origins))
}

fn read(file: &Path) -> Result<Table> {
    let name = file.display();
    let bytes = fs::read(file).with_context(|| format!("cannot read the config file {name}"))?;
    let (text, _, damaged) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!damaged, "{name} is not UTF-8, which TOML requires; save it as UTF-8");
    FileFormat::Toml.parse(None, &text).map_err(|error| {
        // The parser quotes the faulty line, which may hold a secret, behind a gutter of `|`.
        let error = error.to_string();
        let quoted =
            |line: &str| line.trim_start_matches(char::is_numeric).trim_start().starts_with('|');
        let lines = error.lines().filter(|line| !quoted(line)).collect::<Vec<_>>();
        anyhow!("{name}: {}", lines.join(": "))
    })
}

/// The full key of every value, and of every empty table.
fn keys(tree: &Table) -> Vec<String> {
    let below = |(name, value): (&String, &Value)| match table(value) {
        Some(inner) if !inner.is_empty() => {
            keys(inner).iter().map(|key| format!("{name}.{key}")).collect()
        }
        _ => vec![name.clone()],
    };
    tree.iter().flat_map(below).collect()
}

/// The variables that accounts read their tokens from. They are not keys, whatever they look like.
fn token_variables(tree: &Table, variables: &Variables) -> Vec<String> {
    let in_file = tree.get("accounts").and_then(table).into_iter().flat_map(Table::values);
    let in_file = in_file.filter_map(|account| Some(table(account)?.get("token_env")?.to_string()));
    let set = variables.iter().filter(|(name, _)| name.ends_with("__TOKEN_ENV"));
    in_file.chain(set.map(|(_, value)| value.to_string_lossy().into())).collect()
}

fn table(value: &Value) -> Option<&Table> {
    match &value.kind {
        ValueKind::Table(table) => Some(table),
        _ => None,
    }
}

/// Sets the key at `path` under the table whose key is `parent`, and returns the key in full.
fn set(tree: &mut Table, parent: &str, path: &str, value: &str) -> Result<String> {
    let (word, rest) = path.split_once(SEPARATOR).map_or((path, None), |(a, b)| (a, Some(b)));
    let name = spelling(tree, parent, word)?;
    let key = if parent.is_empty() { name.clone() } else { format!("{parent}.{name}") };
    let Some(rest) = rest else {
        tree.insert(name, value.into());
        return Ok(key);
    };
    match &mut tree.entry(name).or_insert_with(|| Table::new().into()).kind {
        ValueKind::Table(inner) => set(inner, &key, rest, value),
        _ => bail!("{key} is set to a value, and so cannot be a table"),
    }
}

/// The key that a word of a variable's name stands for. Shells allow no dashes or dots there, and
/// custom wants capitals, so `MY_SHOP` finds `My-Shop`.
fn spelling(tree: &Table, parent: &str, word: &str) -> Result<String> {
    if tree.contains_key(word) {
        return Ok(word.into());
    }
    let fold = |sign: char| if "-. ".contains(sign) { '_' } else { sign.to_ascii_lowercase() };
    let alike = tree.keys().filter(|key| key.chars().map(fold).eq(word.chars().map(fold)));
    let alike = alike.collect::<Vec<_>>();
    match alike.as_slice() {
        [key] => Ok(key.to_string()),
        [] if NAMED.contains(&parent) && word.contains(char::is_lowercase) => Ok(word.into()),
        [] => Ok(word.to_lowercase()),
        _ => bail!("{word} could mean more than one name under {parent}"),
    }
}
