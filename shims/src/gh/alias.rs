//! The user's aliases, from gh's `config.yml`.

use std::ffi::OsString;
use std::fmt;

use ai_sandbox_denylist::Tool;
use once_cell::unsync::OnceCell;
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};

use super::parse::{self, Found};
use crate::input;
use crate::judge::Doubt;
use crate::tables::grammars;

/// In bytes. Each `$1` can multiply the text.
const MAX_EXPANSION: usize = 4 << 20;

#[derive(Default)]
pub(super) struct Aliases(OnceCell<Definitions>);

/// Names and expansions. gh accepts a name twice, so this is no map.
#[derive(Default)]
struct Definitions(Vec<(String, String)>);

#[derive(Deserialize)]
struct ConfigFile {
    aliases: Option<Definitions>,
}

impl Aliases {
    /// What each alias that `args` could name expands to. `None` stands for a shell alias, whose
    /// commands meet the gate by themselves, or for one that gh will reject.
    pub fn expand(&self, args: &[OsString]) -> Result<Vec<Option<Vec<OsString>>>, Doubt> {
        let definitions = self.0.get_or_try_init(load)?;
        let mut expansions = Vec::new();
        for found in grammars(Tool::Gh)
            .iter()
            .filter_map(|grammar| parse::find(grammar, args))
        {
            let Found {
                command,
                mut args,
                stranger: Some(at),
            } = found
            else {
                continue;
            };
            let word = args.remove(at);
            // An alias under a group, such as `pr ok`, may spell that group by a built-in alias.
            let is_named = |name: &str| match shlex::split(name).unwrap_or_default().split_last() {
                Some((last, group)) if word == **last => {
                    let group: Vec<OsString> = group.iter().map(Into::into).collect();
                    let mut levels = grammars(Tool::Gh)
                        .iter()
                        .filter_map(|grammar| parse::find(grammar, &group));
                    levels
                        .any(|level| level.command.name == command.name && level.stranger.is_none())
                }
                _ => command.name.is_empty() && word == name,
            };
            for (_, text) in definitions.0.iter().filter(|(name, _)| is_named(name)) {
                expansions.push(if text.starts_with('!') {
                    None
                } else {
                    substitute(text, &args)?
                });
            }
        }
        Ok(expansions)
    }
}

/// gh puts arguments in as text while a `$` is left, and splits only then, so one argument can become several.
pub(crate) fn substitute(text: &str, args: &[OsString]) -> Result<Option<Vec<OsString>>, Doubt> {
    let (mut text, mut appended) = (text.to_owned(), Vec::new());
    for (number, arg) in (1..).zip(args) {
        if !text.contains('$') {
            appended.push(arg.clone());
            continue;
        }
        let placeholder = format!("${number}");
        if text.len() + text.matches(&placeholder).count() * arg.len() > MAX_EXPANSION {
            return Err(Doubt::Unknowable("its alias expands to more than 4 MiB"));
        }
        text = text.replace(&placeholder, &arg.to_string_lossy());
    }
    let text = as_a_shell_would_write(&text);
    Ok(
        shlex::split(&text)
            .map(|words| words.into_iter().map(Into::into).chain(appended).collect()),
    )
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

fn load() -> Result<Definitions, Doubt> {
    let file = super::config_folder().join("config.yml");
    if !file.exists() {
        return Ok(Definitions(vec![(
            "co".to_owned(),
            "pr checkout".to_owned(),
        )]));
    }
    let bytes = input::named(&file)?;
    let text = String::from_utf8_lossy(&bytes);
    // gh reads the first document only.
    let first = serde_yaml_ng::Deserializer::from_str(text.trim_start_matches('\u{feff}')).next();
    let config = first.map(Option::<ConfigFile>::deserialize).transpose();
    let config = config.map_err(|error| Doubt::Malformed {
        what: "gh's config.yml",
        why: error.to_string(),
    })?;
    Ok(config
        .flatten()
        .and_then(|config| config.aliases)
        .unwrap_or_default())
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
        while let Some(definition) = map.next_entry()? {
            self.0.push(definition);
        }
        Ok(self)
    }
}
