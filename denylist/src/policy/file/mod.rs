//! Reads `policy.toml`. It walks the TOML by hand, so that each mistake gets its line and its nearest fix.

mod allow;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use glob::Pattern;
use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

use super::{
    Flaw, Hint, Mode, OwnRule, Placed, Policy, PolicyError, Problem, Profile, deny, pattern,
};
use crate::{Action, Class, find_rule, nearest, rules};

/// The most that a policy file may hold, in bytes.
pub(super) const MAX_SIZE: usize = 256 * 1024;

const KEYS: [&str; 13] = [
    "version",
    "profile",
    "mode",
    "protected_branches",
    "protected_tags",
    "repositories",
    "scratch",
    "never_scratch",
    "rebuildable",
    "log",
    "rules",
    "deny",
    "allow",
];
const PROFILES: [(&str, Profile); 2] =
    [("standard", Profile::Standard), ("strict", Profile::Strict)];
const MODES: [(&str, Mode); 2] = [("enforce", Mode::Enforce), ("warn", Mode::Warn)];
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
        Err(bad) => {
            let line = line_at(bad.as_bytes(), bad.utf8_error().valid_up_to());
            Err(error(Some(line), Problem::Encoding))
        }
    }
}

impl Policy {
    /// Reads a policy's text. `file` is only named in errors.
    pub fn parse(file: &Path, text: &str) -> Result<Self, PolicyError> {
        let text = text.trim_start_matches('\u{feff}');
        if text.is_empty() {
            return Ok(Self::default());
        }
        let (file, text) = (file.to_owned(), text.to_owned());
        Arc::new(Source { file, text }).policy()
    }
}

impl<T> Placed<T> {
    /// The error for a value of `key` that nothing can match.
    pub fn never_matches(&self, key: &'static str, why: Flaw) -> PolicyError {
        self.error(Problem::NeverMatches { key, why })
    }
}

fn line_at(text: &[u8], offset: usize) -> usize {
    let before = text.iter().take(offset);
    1 + before.filter(|&&byte| byte == b'\n').count()
}

/// A policy file's name and text.
#[derive(Debug)]
pub(super) struct Source {
    file: PathBuf,
    text: String,
}

impl Source {
    fn policy(self: &Arc<Self>) -> Result<Policy, PolicyError> {
        let table = DeTable::parse(&self.text).map_err(|error| self.syntax_error(&error))?;
        let mut policy = Policy::default();
        policy.file.0.clone_from(&self.file);
        let mut own_ids = BTreeSet::new();
        let (mut actions, mut exceptions) = (None, None);
        for (key, value) in table.get_ref() {
            let patterns = |parse| self.patterns(key, value, parse);
            match key.get_ref().as_ref() {
                "version" => self.check_version(value)?,
                "profile" => policy.profile = self.choice(key, value, "profile", PROFILES)?,
                "mode" => {
                    policy.mode = self.choice(key, value, "mode", MODES)?;
                    policy.states_mode.0 = true;
                }
                "protected_branches" => policy.protected_branches = patterns(pattern::branch)?,
                "protected_tags" => policy.protected_tags = patterns(pattern::tag)?,
                "repositories" => policy.repositories = Some(patterns(pattern::repository)?),
                "scratch" => policy.scratch = patterns(pattern::folder)?,
                "never_scratch" => {
                    for item in one_or_many(value) {
                        policy.never_scratch.push(self.absolute_path(key, item)?);
                    }
                }
                "rebuildable" => policy.rebuildable = Some(patterns(pattern::folder_name)?),
                "log" => policy.log = Some(self.absolute_path(key, value)?),
                "rules" => actions = Some(self.table(key, value, "a table, written [rules]")?),
                "allow" => exceptions = Some((key, value)),
                "deny" => {
                    for item in one_or_many(value) {
                        let rule = self.own_rule(key, item, &mut own_ids)?;
                        policy.own_rules.push(rule);
                    }
                }
                _ => return Err(self.unknown_key(key, &KEYS)),
            }
        }
        if let Some(table) = actions {
            self.actions("", table, &own_ids, &mut policy)?;
        }
        if let Some((key, value)) = exceptions {
            for item in one_or_many(value) {
                policy.exceptions.push(self.exception(key, item, &own_ids)?);
            }
        }
        Ok(policy)
    }

    fn absolute_path(&self, key: &Key, value: &Value) -> Result<PathBuf, PolicyError> {
        let path = Path::new(self.text(key, value)?);
        if !path.is_absolute() {
            return Err(self.mistyped(key, value, "an absolute path"));
        }
        Ok(path.to_owned())
    }

    fn check_version(&self, value: &Value) -> Result<(), PolicyError> {
        match value.get_ref() {
            DeValue::Integer(version) if version.as_str() == "1" => Ok(()),
            DeValue::String(version) if version == "1" => Ok(()),
            _ => Err(self.error(value.span(), Problem::Version)),
        }
    }

    /// Reads `[rules]`. An id without quotes, such as `git.push.force`, is to TOML a table within a table.
    fn actions(
        &self,
        prefix: &str,
        table: &DeTable,
        own_ids: &BTreeSet<String>,
        policy: &mut Policy,
    ) -> Result<(), PolicyError> {
        for (key, value) in table {
            let name = format!("{prefix}{}", key.get_ref());
            if let Some(nested) = value.get_ref().as_table() {
                self.actions(&format!("{name}."), nested, own_ids, policy)?;
                continue;
            }
            let Some(class) = class_of(&name, own_ids) else {
                return Err(self.error(key.span(), unknown_rule(name, own_ids)));
            };
            let choices = Action::ALL.map(|action| (action.name(), action));
            let action = self.choice(key, value, "action", choices)?;
            let saves = class == Class::WorkLoss
                || find_rule(&name).is_some_and(|rule| rule.action == Action::Save);
            if action == Action::Save && !saves {
                return Err(self.error(value.span(), Problem::NothingToSave(name)));
            }
            if action == Action::Ask && !class.can_be_lifted() {
                return Err(self.error(value.span(), Problem::NeverLifted(name)));
            }
            if policy.actions.contains_key(&name) {
                let problem = Problem::Syntax(format!("duplicate key {name:?}"));
                return Err(self.error(key.span(), problem));
            }
            policy.actions.insert(name, action);
        }
        Ok(())
    }

    fn own_rule(
        self: &Arc<Self>,
        key: &Key,
        item: &Value,
        own_ids: &mut BTreeSet<String>,
    ) -> Result<OwnRule, PolicyError> {
        let table = self.table(key, item, "a table, written [[deny]]")?;
        self.check_keys(table, &DENY_KEYS)?;
        let optional = |name: &str| {
            let Some((key, value)) = table.get_key_value(name) else {
                return Ok(None);
            };
            let text = self.text(key, value)?.to_owned();
            Ok(Some(self.place(value.span(), text)))
        };
        let required = |name| {
            let given =
                optional(name)?.filter(|text: &Placed<String>| !text.value.trim().is_empty());
            given.ok_or_else(|| self.error(item.span(), Problem::Missing(name)))
        };
        let (id, command) = (required("id")?, required("command")?);
        let fits_an_id = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        if !id.value.chars().all(fits_an_id) {
            return Err(id.error(Problem::Type {
                key: "id".to_owned(),
                expected: "made of letters, digits, `.`, `_` and `-`",
            }));
        }
        if built_in_class(&id.value).is_some() || !own_ids.insert(id.value.clone()) {
            return Err(id.error(Problem::Taken(id.value.clone())));
        }
        let words = deny::command_words(&command.value)
            .map_err(|why| command.never_matches("command", why))?;
        let args = optional("args")?;
        if let Some(args) = &args {
            deny::check_args(&args.value).map_err(|why| args.never_matches("args", why))?;
        }
        Ok(OwnRule {
            id: id.value,
            command: self.place(command.offset..command.offset, words),
            args,
            reason: required("reason")?.value,
            instead: optional("instead")?.map(|instead| instead.value),
        })
    }

    /// A value as a table. `expected` says how one is written, for the error.
    fn table<'v, 'a>(
        &self,
        key: &Key,
        value: &'v Value<'a>,
        expected: &'static str,
    ) -> Result<&'v DeTable<'a>, PolicyError> {
        let table = value.get_ref().as_table();
        table.ok_or_else(|| self.mistyped(key, value, expected))
    }

    fn check_keys(&self, table: &DeTable, known: &[&'static str]) -> Result<(), PolicyError> {
        for key in table.keys() {
            if !known.contains(&key.get_ref().as_ref()) {
                return Err(self.unknown_key(key, known));
            }
        }
        Ok(())
    }

    fn patterns(
        &self,
        key: &Key,
        value: &Value,
        parse: fn(&str) -> Result<Pattern, Flaw>,
    ) -> Result<Vec<Pattern>, PolicyError> {
        let compile = |item: &Value| {
            let Some(text) = item.get_ref().as_str() else {
                return Err(self.mistyped(key, item, "a list of strings"));
            };
            parse(text.trim()).map_err(|why| {
                let pattern = text.to_owned();
                self.error(item.span(), Problem::Glob { pattern, why })
            })
        };
        one_or_many(value).iter().map(compile).collect()
    }

    fn choice<T: Copy, const N: usize>(
        &self,
        key: &Key,
        value: &Value,
        what: &'static str,
        choices: [(&'static str, T); N],
    ) -> Result<T, PolicyError> {
        let text = self.text(key, value)?;
        for (name, choice) in choices {
            if name.eq_ignore_ascii_case(text.trim()) {
                return Ok(choice);
            }
        }
        let names = choices.map(|(name, _)| name);
        Err(self.error(value.span(), unknown(what, text, &names)))
    }

    fn text<'v>(&self, key: &Key, value: &'v Value) -> Result<&'v str, PolicyError> {
        let text = value.get_ref().as_str();
        text.ok_or_else(|| self.mistyped(key, value, "a string in quotes"))
    }

    fn mistyped(&self, key: &Key, value: &Value, expected: &'static str) -> PolicyError {
        let key = key.get_ref().to_string();
        self.error(value.span(), Problem::Type { key, expected })
    }

    fn unknown_key(&self, key: &Key, known: &[&'static str]) -> PolicyError {
        let problem = match key.get_ref().as_ref() {
            name if KEYS.contains(&name) => Problem::Misplaced(name.to_owned()),
            name => unknown("key", name, known),
        };
        self.error(key.span(), problem)
    }

    /// Names the characters that a word processor or a web page leaves, which nobody sees by looking.
    fn syntax_error(&self, error: &toml::de::Error) -> PolicyError {
        let span = error.span().unwrap_or_default();
        let number = line_at(self.text.as_bytes(), span.start);
        let line = self.text.lines().nth(number - 1).unwrap_or_default();
        let problem = if line.contains(['“', '”', '‘', '’']) {
            Problem::Typography("curly quotes")
        } else if line.contains(['\u{a0}', '\u{200b}', '\u{202f}', '\u{feff}']) {
            Problem::Typography("a non-breaking or invisible space")
        } else {
            Problem::Syntax(error.message().to_owned())
        };
        self.error(span, problem)
    }

    fn place<T>(self: &Arc<Self>, span: Range<usize>, value: T) -> Placed<T> {
        Placed {
            value,
            source: Arc::clone(self),
            offset: span.start,
        }
    }

    pub(super) fn error(&self, span: Range<usize>, problem: Problem) -> PolicyError {
        PolicyError {
            file: self.file.clone(),
            line: Some(line_at(self.text.as_bytes(), span.start)),
            problem,
        }
    }
}

/// The problem with a `name` that is none of the `known` ones.
fn unknown(what: &'static str, name: &str, known: &[&'static str]) -> Problem {
    let hint = match nearest(name, known.iter().copied()) {
        Some(nearest) => Hint::Nearest(nearest.to_owned()),
        None => Hint::Choices(known.to_vec()),
    };
    let name = name.to_owned();
    Problem::Unknown { what, name, hint }
}

fn unknown_rule(name: String, own_ids: &BTreeSet<String>) -> Problem {
    if KEYS.contains(&name.as_str()) {
        return Problem::Misplaced(name);
    }
    let known = own_ids.iter().map(String::as_str);
    let hint = match nearest(&name, known.chain(built_in().map(|(name, _)| name))) {
        Some(nearest) => Hint::Nearest(nearest.to_owned()),
        None => Hint::ListedBy("ai-sandbox rules"),
    };
    let what = "rule or class";
    Problem::Unknown { what, name, hint }
}

/// The name of each class and the id of each built-in rule, with its class.
fn built_in<'a>() -> impl Iterator<Item = (&'a str, Class)> {
    let classes = Class::ALL.into_iter().map(|class| (class.name(), class));
    classes.chain(rules().map(|rule| (rule.id, rule.class)))
}

fn built_in_class(name: &str) -> Option<Class> {
    let (_, class) = built_in().find(|(known, _)| *known == name)?;
    Some(class)
}

/// The class that a name stands for, be it that of a class, a built-in rule or one of the policy's own.
fn class_of(name: &str, own_ids: &BTreeSet<String>) -> Option<Class> {
    if own_ids.contains(name) {
        return Some(Class::Policy);
    }
    built_in_class(name)
}

fn one_or_many<'v, 'a>(value: &'v Value<'a>) -> &'v [Value<'a>] {
    value
        .get_ref()
        .as_array()
        .map_or(std::slice::from_ref(value), |items| items.as_ref())
}
