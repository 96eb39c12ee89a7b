//! Reads `policy.toml`. It walks the TOML by hand, so that each mistake gets its line and its nearest fix.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use glob::Pattern;
use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

use super::{Mode, OwnRule, Placed, Policy, PolicyError, Problem, Profile};
use crate::{Action, Class, nearest, rules};

/// In bytes.
pub(super) const MAX_SIZE: usize = 256 * 1024;

const KEYS: [&str; 10] = [
    "version",
    "profile",
    "mode",
    "protected_branches",
    "repositories",
    "scratch",
    "rebuildable",
    "log",
    "rules",
    "deny",
];
const DENY_KEYS: [&str; 5] = ["id", "command", "args", "reason", "instead"];

type Key<'a> = Spanned<DeString<'a>>;
type Value<'a> = Spanned<DeValue<'a>>;

/// The text of a policy file.
pub fn read(file: &Path) -> Result<String, PolicyError> {
    let error = |line, problem| PolicyError {
        file: file.to_owned(),
        line,
        problem,
    };
    let mut bytes = Vec::with_capacity(4096);
    File::open(file)
        .and_then(|opened| opened.take(MAX_SIZE as u64 + 1).read_to_end(&mut bytes))
        .map_err(|source| error(None, Problem::Unreadable(source)))?;
    if bytes.len() > MAX_SIZE {
        return Err(error(Some(line_at(&bytes, MAX_SIZE)), Problem::TooLarge));
    }
    // UTF-16 without a byte order mark is valid UTF-8, with a NUL after each letter.
    match String::from_utf8(bytes) {
        Ok(text) if text.contains('\0') => Err(error(Some(1), Problem::Encoding)),
        Ok(text) => Ok(text),
        Err(bad) => Err(error(
            Some(line_at(bad.as_bytes(), bad.utf8_error().valid_up_to())),
            Problem::Encoding,
        )),
    }
}

impl Policy {
    /// `file` is only named in errors.
    pub fn parse(file: &Path, text: &str) -> Result<Self, PolicyError> {
        match text.trim_start_matches('\u{feff}') {
            "" => Ok(Self::default()),
            text => Source { file, text }.policy(),
        }
    }
}

fn line_at(text: &[u8], offset: usize) -> usize {
    1 + text
        .iter()
        .take(offset)
        .filter(|&&byte| byte == b'\n')
        .count()
}

struct Source<'a> {
    file: &'a Path,
    text: &'a str,
}

impl Source<'_> {
    fn policy(&self) -> Result<Policy, PolicyError> {
        let table = DeTable::parse(self.text).map_err(|error| self.syntax_error(&error))?;
        let mut policy = Policy::default();
        let mut actions = None;
        for (key, value) in table.get_ref() {
            match key.get_ref().as_ref() {
                "version"
                    if value
                        .get_ref()
                        .as_integer()
                        .is_some_and(|version| version.as_str() == "1") => {}
                "version" if value.get_ref().as_str() == Some("1") => {}
                "version" => return Err(self.error(value.span(), Problem::Version)),
                "profile" => {
                    policy.profile = self.choice(
                        key,
                        value,
                        "profile",
                        [("standard", Profile::Standard), ("strict", Profile::Strict)],
                    )?;
                }
                "mode" => {
                    policy.mode = self.choice(
                        key,
                        value,
                        "mode",
                        [("enforce", Mode::Enforce), ("warn", Mode::Warn)],
                    )?
                }
                "protected_branches" => {
                    policy.protected_branches = self.patterns(key, value, branch_pattern)?
                }
                "repositories" => {
                    policy.repositories = Some(self.patterns(key, value, repository_pattern)?)
                }
                "scratch" => policy.scratch = self.patterns(key, value, folder_pattern)?,
                "rebuildable" => {
                    policy.rebuildable = Some(self.patterns(key, value, name_pattern)?)
                }
                "log" => {
                    let path =
                        Some(Path::new(self.text(key, value)?)).filter(|path| path.is_absolute());
                    policy.log = Some(
                        path.ok_or_else(|| self.mistyped(key, value, "an absolute path"))?
                            .to_owned(),
                    );
                }
                "rules" => {
                    actions = Some(
                        value
                            .get_ref()
                            .as_table()
                            .ok_or_else(|| self.mistyped(key, value, "a table, written [rules]"))?,
                    )
                }
                "deny" => {
                    for item in one_or_many(value) {
                        let rule = self.own_rule(key, item, &policy.own_rules)?;
                        policy.own_rules.push(rule);
                    }
                }
                _ => return Err(self.unknown_key(key, KEYS)),
            }
        }
        if let Some(table) = actions {
            self.actions("", table, &mut policy)?;
        }
        policy.actions.sort();
        Ok(policy)
    }

    /// An id without quotes, such as `git.push.force`, is to TOML a table within a table.
    fn actions(
        &self,
        prefix: &str,
        table: &DeTable,
        policy: &mut Policy,
    ) -> Result<(), PolicyError> {
        for (key, value) in table {
            let name = format!("{prefix}{}", key.get_ref());
            if let Some(nested) = value.get_ref().as_table() {
                self.actions(&format!("{name}."), nested, policy)?;
                continue;
            }
            let known = || names(&policy.own_rules);
            let Some((_, class)) = known().find(|(known, _)| *known == name) else {
                return Err(self.unknown(
                    key.span(),
                    "rule or class",
                    &name,
                    known().map(|(name, _)| name),
                ));
            };
            let action = self.choice(
                key,
                value,
                "action",
                Action::ALL.map(|action| (action.name(), action)),
            )?;
            if action == Action::Save && class != Class::WorkLoss {
                return Err(self.error(value.span(), Problem::NothingToSave(name)));
            }
            if policy.actions.iter().any(|(earlier, _)| *earlier == name) {
                return Err(self.error(
                    key.span(),
                    Problem::Syntax(format!("duplicate key {name:?}")),
                ));
            }
            policy.actions.push((name, action));
        }
        Ok(())
    }

    fn own_rule(
        &self,
        key: &Key,
        item: &Value,
        earlier: &[OwnRule],
    ) -> Result<OwnRule, PolicyError> {
        let table = item
            .get_ref()
            .as_table()
            .ok_or_else(|| self.mistyped(key, item, "a table, written [[deny]]"))?;
        if let Some(key) = table
            .keys()
            .find(|key| !DENY_KEYS.contains(&key.get_ref().as_ref()))
        {
            return Err(self.unknown_key(key, DENY_KEYS));
        }
        let optional = |name: &str| {
            let entry = table.iter().find(|(key, _)| key.get_ref() == name);
            entry
                .map(|(key, value)| Ok(self.place(value.span(), self.text(key, value)?.to_owned())))
                .transpose()
        };
        let required = |name| {
            let given =
                optional(name)?.filter(|text: &Placed<String>| !text.value.trim().is_empty());
            given.ok_or_else(|| self.error(item.span(), Problem::Missing(name)))
        };
        let (id, command) = (required("id")?, required("command")?);
        if !id
            .value
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        {
            return Err(id.error(Problem::Type {
                key: "id".to_owned(),
                expected: "made of letters, digits, `.`, `_` and `-`",
            }));
        }
        if names(earlier).any(|(name, _)| name == id.value) {
            return Err(id.error(Problem::Taken(id.value.clone())));
        }
        let words = shlex::split(&command.value)
            .ok_or_else(|| command.error(Problem::Command("has an open quote".to_owned())))?;
        Ok(OwnRule {
            id: id.value,
            command: Placed {
                value: words,
                file: command.file,
                line: command.line,
            },
            args: optional("args")?,
            reason: required("reason")?.value,
            instead: optional("instead")?.map(|instead| instead.value),
        })
    }

    fn patterns(
        &self,
        key: &Key,
        value: &Value,
        normalise: fn(&str) -> Result<&str, &'static str>,
    ) -> Result<Vec<Pattern>, PolicyError> {
        let compile = |item: &Value| {
            let text = item
                .get_ref()
                .as_str()
                .ok_or_else(|| self.mistyped(key, item, "a list of strings"))?;
            let pattern = match normalise(text.trim()) {
                Ok("") => Err("it is empty"),
                Ok(text) if text.contains([',', '{']) => {
                    Err("give each pattern as a string of its own")
                }
                text => text.and_then(|text| Pattern::new(text).map_err(|error| error.msg)),
            };
            pattern.map_err(|why| {
                self.error(
                    item.span(),
                    Problem::Glob {
                        pattern: text.to_owned(),
                        why,
                    },
                )
            })
        };
        one_or_many(value).iter().map(compile).collect()
    }

    fn choice<T: Copy, const N: usize>(
        &self,
        key: &Key,
        value: &Value,
        what: &'static str,
        choices: [(&str, T); N],
    ) -> Result<T, PolicyError> {
        let text = self.text(key, value)?;
        let chosen = choices
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
        chosen
            .map(|(_, choice)| *choice)
            .ok_or_else(|| self.unknown(value.span(), what, text, choices.map(|(name, _)| name)))
    }

    fn text<'v>(&self, key: &Key, value: &'v Value) -> Result<&'v str, PolicyError> {
        value
            .get_ref()
            .as_str()
            .ok_or_else(|| self.mistyped(key, value, "a string in quotes"))
    }

    fn mistyped(&self, key: &Key, value: &Value, expected: &'static str) -> PolicyError {
        self.error(
            value.span(),
            Problem::Type {
                key: key.get_ref().to_string(),
                expected,
            },
        )
    }

    fn unknown_key<const N: usize>(&self, key: &Key, known: [&str; N]) -> PolicyError {
        self.unknown(key.span(), "key", key.get_ref(), known)
    }

    fn unknown<'n>(
        &self,
        span: Range<usize>,
        what: &'static str,
        name: &str,
        known: impl IntoIterator<Item = &'n str>,
    ) -> PolicyError {
        let problem = if KEYS.contains(&name) && matches!(what, "key" | "rule or class") {
            Problem::Misplaced(name.to_owned())
        } else {
            Problem::Unknown {
                what,
                name: name.to_owned(),
                nearest: nearest(name, known).unwrap_or_default().to_owned(),
            }
        };
        self.error(span, problem)
    }

    /// Names the characters that a word processor or a web page leaves, which nobody sees by looking.
    fn syntax_error(&self, error: &toml::de::Error) -> PolicyError {
        let span = error.span().unwrap_or_default();
        let line = self
            .text
            .lines()
            .nth(line_at(self.text.as_bytes(), span.start) - 1)
            .unwrap_or_default();
        let problem = if line.contains(['“', '”', '‘', '’']) {
            Problem::Typography("curly quotes")
        } else if line.contains(['\u{a0}', '\u{200b}', '\u{202f}', '\u{feff}']) {
            Problem::Typography("a non-breaking or invisible space")
        } else {
            Problem::Syntax(error.message().to_owned())
        };
        self.error(span, problem)
    }

    fn place<T>(&self, span: Range<usize>, value: T) -> Placed<T> {
        Placed {
            value,
            file: self.file.to_owned(),
            line: line_at(self.text.as_bytes(), span.start),
        }
    }

    fn error(&self, span: Range<usize>, problem: Problem) -> PolicyError {
        self.place(span, ()).error(problem)
    }
}

/// Every name that `[rules]` accepts, with its class.
fn names(own: &[OwnRule]) -> impl Iterator<Item = (&str, Class)> {
    let classes = Class::ALL.into_iter().map(|class| (class.name(), class));
    classes
        .chain(rules().map(|rule| (rule.id, rule.class)))
        .chain(own.iter().map(|rule| (rule.id.as_str(), Class::Policy)))
}

fn one_or_many<'v, 'a>(value: &'v Value<'a>) -> &'v [Value<'a>] {
    value
        .get_ref()
        .as_array()
        .map_or(std::slice::from_ref(value), |items| items.as_ref())
}

fn branch_pattern(text: &str) -> Result<&str, &'static str> {
    if text.contains(char::is_whitespace) {
        return Err("a branch's name has no spaces");
    }
    Ok(text.strip_prefix("refs/heads/").unwrap_or(text))
}

/// People paste the address from their browser.
fn repository_pattern(text: &str) -> Result<&str, &'static str> {
    let text = text
        .strip_prefix("https://")
        .unwrap_or(text)
        .trim_end_matches('/');
    let is_path = text.starts_with('/');
    let is_address = (text.matches('/').count() >= 2 || text.ends_with("/**"))
        && !text.contains(['@', ':', ' ']);
    if is_path || is_address {
        Ok(text.strip_suffix(".git").unwrap_or(text))
    } else {
        Err("write it as HOST/OWNER/NAME, such as github.com/acme/*")
    }
}

fn folder_pattern(text: &str) -> Result<&str, &'static str> {
    if text.starts_with('/') {
        Ok(text.trim_end_matches('/'))
    } else {
        Err("it has to be an absolute path")
    }
}

fn name_pattern(text: &str) -> Result<&str, &'static str> {
    Some(text.trim_end_matches('/'))
        .filter(|name| !name.contains('/'))
        .ok_or("give a folder's name, not its path")
}
