//! What one version of a tool accepts on its command line.
//!
//! The files in `grammars/` hold these types as TOML. They are read at build time and compiled into
//! static tables, so the types borrow for `'static` and reading a file leaks it.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Tool;

macro_rules! files {
    ($($tool:ident $name:literal),+ $(,)?) => {
        &[$((Tool::$tool, $name, include_str!(concat!("../grammars/", $name, ".toml")))),+]
    };
}

/// The name and text of each checked-in grammar; for each tool, oldest first.
pub const FILES: &[(Tool, &str, &str)] = files![
    Git "git-2.39", Git "git-2.47", Git "git-2.56",
    Gh "gh-2.23", Gh "gh-2.102",
    Npm "npm-9", Npm "npm-10", Npm "npm-11",
    Pnpm "pnpm", Yarn "yarn", Bun "bun", Corepack "corepack", Cargo "cargo", Uv "uv",
];

/// The commands and options of one version of one tool.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Grammar {
    /// The version that the data was extracted from, such as `2.47.3`.
    #[serde(deserialize_with = "leak_text")]
    pub version: Text,
    /// Sorted by name.
    #[serde(deserialize_with = "leak_list")]
    pub commands: &'static [Command],
    /// npm only: its one option table, sorted by name.
    #[serde(deserialize_with = "leak_list")]
    #[serde(default, skip_serializing_if = "is_empty")]
    pub settings: &'static [Setting],
    /// npm only, sorted by name.
    #[serde(deserialize_with = "leak_list")]
    #[serde(default, skip_serializing_if = "is_empty")]
    pub shorthands: &'static [Shorthand],
}

/// Spelled as an alias, because serde would take a bare `&str` for a borrow of its input.
type Text = &'static str;

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Command {
    /// The words after the tool's name, such as `stash drop`. Empty for a tool's root command.
    #[serde(deserialize_with = "leak_text")]
    pub name: Text,
    /// Other spellings of the last word.
    #[serde(deserialize_with = "leak_texts")]
    #[serde(default, skip_serializing_if = "is_empty")]
    pub aliases: &'static [Text],
    /// git only: a separate program, such as a script, and not a builtin.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub external: bool,
    /// git only: the command has no complete option table, so all its words count as operands.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub opaque: bool,
    /// Every option that the command accepts, hidden and inherited ones too.
    #[serde(deserialize_with = "leak_list")]
    #[serde(default, skip_serializing_if = "is_empty")]
    pub options: &'static [Opt],
}

/// An option of any tool but npm. Stored as usage text: `-m --[no-]message=`, `--signed[=]`, `-D`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Opt {
    /// Without dashes; empty if there is only a short form.
    pub long: Text,
    /// One letter without its dash; empty if there is only a long form.
    pub short: Text,
    pub takes: Takes,
    /// `--no-NAME` is accepted or, if `long` starts with `no-`, the name without that.
    pub negatable: bool,
}

/// Whether an option has a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Takes {
    Nothing,
    /// `=`: an attached value, or else the next word.
    Value,
    /// `[=]`: a value only if it is attached.
    AttachedValue,
    /// `=?`: like `Value`, but may be the last word.
    ValueUnlessLast,
}

/// An option of npm.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Setting {
    #[serde(deserialize_with = "leak_text")]
    pub name: Text,
    /// One entry for each member of its nopt type: `Boolean`, `String`, `Number`, `Array`, `null`,
    /// `=WORD` for a literal string, or `Other`.
    #[serde(deserialize_with = "leak_texts")]
    pub types: &'static [Text],
}

/// A word that npm replaces with others, such as `-q` with `--loglevel warn`.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Shorthand {
    #[serde(deserialize_with = "leak_text")]
    pub name: Text,
    #[serde(deserialize_with = "leak_texts")]
    pub words: &'static [Text],
}

impl Grammar {
    pub fn command(&self, name: &str) -> Option<&'static Command> {
        find_sorted(self.commands, name, |command| command.name)
    }

    pub fn setting(&self, name: &str) -> Option<&'static Setting> {
        find_sorted(self.settings, name, |setting| setting.name)
    }

    /// The commands one word below `parent`, each with that word.
    pub fn subcommands(&self, parent: &str) -> impl Iterator<Item = (Text, &'static Command)> {
        let start = self
            .commands
            .partition_point(|command| command.name <= parent);
        self.commands[start..]
            .iter()
            .take_while(move |command| command.name.starts_with(parent))
            .filter_map(move |command| {
                let (above, word) = command.name.rsplit_once(' ').unwrap_or(("", command.name));
                (above == parent).then_some((word, command))
            })
    }
}

fn find_sorted<'a, T>(sorted: &'a [T], name: &str, name_of: fn(&T) -> Text) -> Option<&'a T> {
    let at = sorted.binary_search_by(|item| name_of(item).cmp(name));
    sorted.get(at.ok()?)
}

impl Opt {
    /// An option with no name yet.
    pub fn taking(takes: Takes) -> Self {
        Self {
            long: "",
            short: "",
            takes,
            negatable: false,
        }
    }
    /// The name that rules use: the long form without a leading `no-`, or else the letter.
    pub fn name(&self) -> Text {
        match self.long {
            "" => self.short,
            long => long.strip_prefix("no-").unwrap_or(long),
        }
    }

    /// Whether giving the option as declared turns [`name`](Self::name) off.
    pub fn is_negative(&self) -> bool {
        self.long.starts_with("no-")
    }
}

impl Takes {
    const SUFFIXES: [(Self, Text); 4] = [
        (Self::AttachedValue, "[=]"),
        (Self::ValueUnlessLast, "=?"),
        (Self::Value, "="),
        (Self::Nothing, ""),
    ];
}

impl fmt::Display for Opt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let negation = if self.negatable { "[no-]" } else { "" };
        match (self.short, self.long) {
            (short, "") => write!(f, "-{short}")?,
            ("", long) => write!(f, "--{negation}{long}")?,
            (short, long) => write!(f, "-{short} --{negation}{long}")?,
        }
        let suffix = Takes::SUFFIXES
            .iter()
            .find(|(takes, _)| *takes == self.takes);
        f.write_str(suffix.map_or("", |(_, text)| text))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not an option in the form `-s --[no-]long=`")]
pub struct BadOpt(String);

impl FromStr for Opt {
    type Err = BadOpt;

    fn from_str(text: &str) -> Result<Self, BadOpt> {
        let bad = || BadOpt(text.to_owned());
        let text: Text = text.to_owned().leak();
        let (takes, names) = Takes::SUFFIXES
            .iter()
            .find_map(|(takes, suffix)| Some((*takes, text.strip_suffix(suffix)?)))
            .ok_or_else(bad)?;
        let mut opt = Opt::taking(takes);
        for word in names.split(' ') {
            if let Some(long) = word.strip_prefix("--") {
                opt.long = long.trim_start_matches("[no-]");
                opt.negatable = opt.long != long;
            } else if word.len() == 2 {
                opt.short = word.strip_prefix('-').ok_or_else(bad)?;
            } else {
                return Err(bad());
            }
        }
        Ok(opt)
    }
}

impl Serialize for Opt {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Opt {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        text.parse().map_err(serde::de::Error::custom)
    }
}

fn leak_text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Text, D::Error> {
    Ok(String::deserialize(deserializer)?.leak())
}

fn leak_texts<'de, D: Deserializer<'de>>(deserializer: D) -> Result<&'static [Text], D::Error> {
    let texts = Vec::<String>::deserialize(deserializer)?;
    let leaked: Vec<Text> = texts.into_iter().map(|text| &*text.leak()).collect();
    Ok(leaked.leak())
}

fn leak_list<'de, D, T>(deserializer: D) -> Result<&'static [T], D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de>,
{
    Ok(Vec::deserialize(deserializer)?.leak())
}

fn is_empty<T>(list: &&[T]) -> bool {
    list.is_empty()
}
