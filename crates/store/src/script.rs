//! Bundles the Lua modules in `lua/` into scripts.
//!
//! A module names what it needs, as in `local queue = require('outbox.queue')`, and returns a table.
//! A script is a module that returns `function(keys, args, now)`. Where Redis allows functions, the
//! modules are built once and outlive a call, so they must keep no state.

use std::collections::BTreeSet;

use include_dir::{Dir, include_dir};

use crate::{constants, keys::ABSENT};

static MODULES: Dir = include_dir!("$CARGO_MANIFEST_DIR/lua");

pub(crate) struct Script {
    pub name: &'static str,
    pub text: String,
    pub sha: String,
    pub library: Library,
}

/// A script as a Redis function, which builds its modules once and not in every call.
pub(crate) struct Library {
    /// Holds the script's hash, so that two versions of Ritmo can share a Redis.
    pub function: String,
    pub text: String,
}

/// What a script does when Redis is at its `maxmemory`.
#[derive(Clone, Copy)]
pub(crate) enum WhenFull {
    /// A full Redis must still pace and drain.
    Runs,
    IsRefused,
}

impl Script {
    /// `name` is what metrics call the script, and `module` is such as `ledger.step`.
    pub fn new(name: &'static str, module: &str, when_full: WhenFull) -> Self {
        Self::of_source(name, when_full, &format!("return require('{module}')\n"))
    }

    pub fn of_source(name: &'static str, when_full: WhenFull, source: &str) -> Self {
        let mut modules = Vec::new();
        add_module("clock", &mut modules);
        requires(source).for_each(|module| add_module(module, &mut modules));
        let modules: String = modules
            .iter()
            .map(|(name, source)| format!("modules['{name}'] = (function()\n{source}end)()\n"))
            .collect();
        let build = format!(
            "(function()\nlocal modules = {{}}\n\
             local function require(name) return modules[name] end\n{modules}\
             local clock, script = require('clock'), (function()\n{source}end)()\n\
             return function(keys, args)\n\
             if string.find(keys[#keys] or '', '^{ABSENT}') then keys[#keys] = nil end\n\
             return script(keys, args, clock(args))\nend\nend)()"
        );
        let (shebang, flags) = match when_full {
            WhenFull::Runs => ("#!lua flags=allow-oom", "'allow-oom'"),
            WhenFull::IsRefused => ("#!lua", ""),
        };
        let text = format!("{shebang}\nreturn {build}(KEYS, ARGV)");
        let sha = redis::Script::new(&text).get_hash().to_owned();
        let function = format!("ritmo_{name}_{sha}");
        // While a library loads, Lua's own libraries are out of reach, so the first call builds it.
        let library = format!(
            "#!lua name={function}\nlocal built\n\
             redis.register_function({{ function_name = '{function}', flags = {{ {flags} }},\n\
             callback = function(keys, args)\nbuilt = built or {build}\n\
             return built(keys, args)\nend }})"
        );
        Self { name, text, sha, library: Library { function, text: library } }
    }
}

/// The Redis commands that the modules call by name.
pub(crate) fn commands() -> Vec<&'static str> {
    let (mut folders, mut sources) = (vec![&MODULES], Vec::new());
    while let Some(folder) = folders.pop() {
        folders.extend(folder.dirs());
        sources.extend(folder.files().filter_map(|file| file.contents_utf8()));
    }
    let forms = ["redis.call('", "call(outbox, '", "gather(outbox, '"];
    let calls = sources.iter().flat_map(|it| forms.iter().flat_map(|form| it.split(form).skip(1)));
    let names: BTreeSet<_> = calls.filter_map(|rest| Some(rest.split_once('\'')?.0)).collect();
    names.into_iter().collect()
}

fn requires(source: &str) -> impl Iterator<Item = &str> {
    source.split("require('").skip(1).filter_map(|rest| Some(rest.split_once('\'')?.0))
}

/// Adds a module after all that it requires.
fn add_module(name: &str, modules: &mut Vec<(String, String)>) {
    if modules.iter().any(|(added, _)| added == name) {
        return;
    }
    let file = MODULES.get_file(name.replace('.', "/") + ".lua");
    let source = match file.and_then(|file| file.contents_utf8()) {
        Some(source) => source.to_owned(),
        None if name == "constants" => constants::module(),
        None => format!("error('no module {name}')\n"),
    };
    requires(&source).for_each(|required| add_module(required, modules));
    modules.push((name.to_owned(), source));
}
