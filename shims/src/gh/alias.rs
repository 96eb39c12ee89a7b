//! The user's aliases, from gh's `config.yml`.

use std::ffi::OsString;
use std::fmt;

use ai_sandbox_denylist::Tool;
use ai_sandbox_evaluate::{Unknown, grammars};
use once_cell::unsync::OnceCell;
use serde::Deserialize;
use serde::de::{Deserializer, Error, MapAccess, Visitor};

use super::config;
use super::parse::{self, Found};

/// The most bytes in one expansion. Each `$1` can multiply the text.
const MAX_EXPANSION: usize = 4 << 20;
/// The most bytes in all the expansions of one command. A word counts with what it takes to hold one.
const MAX_TOTAL: usize = 32 << 20;
/// The most arguments that may fill a placeholder. Each takes a pass over the text.
const MAX_PLACEHOLDERS: usize = 100;

#[derive(Default)]
pub(super) struct Aliases {
    definitions: OnceCell<Definitions>,
    /// The size of the expansions so far.
    total: usize,
}

/// Names and expansions. gh accepts a name twice, so this is no map.
#[derive(Default)]
struct Definitions(Vec<(String, String)>);

#[derive(Default, Deserialize)]
struct ConfigFile {
    aliases: Option<Definitions>,
}

impl Aliases {
    /// What each alias that `args` could name expands to. `None` stands for a shell alias, whose
    /// commands meet the gate by themselves, or for one that gh will reject.
    pub fn expand(&mut self, args: &[OsString]) -> Result<Vec<Option<Vec<OsString>>>, Unknown> {
        let definitions = self.definitions.get_or_try_init(load)?;
        let mut expansions = Vec::new();
        for found in find_in_each_version(args) {
            let Some(at) = found.unknown_subcommand else {
                continue;
            };
            let mut args = found.args;
            let word = args.remove(at);
            for (name, text) in &definitions.0 {
                if !is_named(name, found.command.name, &word) {
                    continue;
                }
                let words = if text.starts_with('!') {
                    None
                } else {
                    substitute(text, &args)?
                };
                let handled = words.iter().flatten().chain(&args);
                for word in handled {
                    self.total += word.len() + size_of::<OsString>();
                }
                if self.total > MAX_TOTAL || expansions.len() == 4 * super::MAX_ALIASES {
                    return Err(Unknown::Unknowable(
                        "its aliases have over 64 expansions, or over 32 MiB in all",
                    ));
                }
                expansions.push(words);
            }
        }
        Ok(expansions)
    }
}

fn find_in_each_version(args: &[OsString]) -> impl Iterator<Item = Found> {
    let versions = grammars(Tool::Gh).iter();
    versions.filter_map(|grammar| parse::find(grammar, args))
}

/// Whether an alias's `name` is `word` below `command`.
fn is_named(name: &str, command: &str, word: &OsString) -> bool {
    match shlex::split(name).unwrap_or_default().split_last() {
        // An alias under a group, such as `pr ok`, may spell that group by a built-in alias.
        Some((last, group)) if *word == **last => {
            let group: Vec<OsString> = group.iter().map(Into::into).collect();
            find_in_each_version(&group)
                .any(|level| level.command.name == command && level.unknown_subcommand.is_none())
        }
        _ => command.is_empty() && word == name,
    }
}

/// gh puts arguments in as text while a `$` is left, and splits only then, so one argument can become several.
pub(crate) fn substitute(text: &str, args: &[OsString]) -> Result<Option<Vec<OsString>>, Unknown> {
    let (mut text, mut appended) = (text.to_owned(), Vec::new());
    for (number, arg) in (1..).zip(args) {
        if !appended.is_empty() || !text.contains('$') {
            appended.push(arg.clone());
            continue;
        }
        if number > MAX_PLACEHOLDERS {
            return Err(Unknown::Unknowable(
                "its alias has a `$` left after 100 arguments",
            ));
        }
        let placeholder = format!("${number}");
        if text.len() + text.matches(&placeholder).count() * arg.len() > MAX_EXPANSION {
            return Err(Unknown::Unknowable("its alias expands to more than 4 MiB"));
        }
        text = text.replace(&placeholder, &arg.to_string_lossy());
    }
    let words = shlex::split(&as_a_shell_would_write(&text));
    Ok(words.map(|words| words.into_iter().map(Into::into).chain(appended).collect()))
}

/// In gh's splitter a carriage return is white space, and a backslash in double quotes escapes anything.
fn as_a_shell_would_write(text: &str) -> String {
    let (mut plain, mut quote) = (String::new(), None);
    let mut letters = text.chars();
    while let Some(letter) = letters.next() {
        match (letter, quote) {
            ('\r', None) => plain.push(' '),
            ('\\', None | Some('"')) => match letters.next() {
                Some(next @ ('"' | '\\')) => plain.extend(['\\', next]),
                Some(next) if quote.is_some() => plain.push(next),
                next => plain.extend(['\\'].into_iter().chain(next)),
            },
            _ => {
                if matches!(letter, '\'' | '"') && quote.is_none_or(|open| open == letter) {
                    quote = quote.xor(Some(letter));
                }
                plain.push(letter);
            }
        }
    }
    plain
}

fn load() -> Result<Definitions, Unknown> {
    Ok(match config::read::<ConfigFile>("config.yml")? {
        Some(config) => config.aliases.unwrap_or_default(),
        None => Definitions(vec![("co".to_owned(), "pr checkout".to_owned())]),
    })
}

impl<'de> Deserialize<'de> for Definitions {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Definitions {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map of aliases")
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut map: M) -> Result<Self, M::Error> {
        let mut size = 0;
        while let Some((name, text)) = map.next_entry::<String, String>()? {
            // An anchor lets a small file repeat a long text.
            size += name.len() + text.len();
            if size > MAX_EXPANSION {
                return Err(M::Error::custom("its aliases are over 4 MiB"));
            }
            self.0.push((name, text));
        }
        Ok(self)
    }
}
