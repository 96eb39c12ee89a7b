//! `.ai-sandbox/sandbox.toml`, which holds `run`'s long options as keys.

use std::fs;
use std::path::PathBuf;

use ai_sandbox_denylist::{nearest, policy};
use ai_sandbox_support::message::line;
use toml_edit::{Array, Document, DocumentMut, Item, Value, value};

use super::{CONFIG_FOLDER, Project};
use crate::files::write_in_project;
use crate::settings::{self, Arity, Settings, arity};
use crate::{LaunchError, Result};

pub(crate) const FILE_NAME: &str = "sandbox.toml";
const HEADING: &str = "# The options of `ai-sandbox run` for this project. Flags on its command line win.\nversion = 1\n";

impl Project {
    pub(super) fn file(&self) -> PathBuf {
        self.folder.join(CONFIG_FOLDER).join(FILE_NAME)
    }

    /// The file's text, if there is one.
    pub(super) fn text(&self) -> Result<Option<String>> {
        if fs::symlink_metadata(self.file()).is_err() {
            return Ok(None);
        }
        if !self.file().is_file() {
            return Err(self.error("it is not a regular file"));
        }
        let text = policy::read(&self.file()).map_err(|error| {
            self.error(
                error
                    .problem
                    .to_string()
                    .replace("the policy", "it")
                    .replace("a policy", "it"),
            )
        })?;
        Ok(Some(text.trim_start_matches('\u{feff}').to_owned()))
    }

    pub(super) fn parse(&self, text: &str) -> Result<Settings> {
        let at = |span: Option<std::ops::Range<usize>>, why: &str| {
            let number = text[..span.map_or(0, |span| span.start)]
                .matches('\n')
                .count()
                + 1;
            self.error(format!("line {number}: {}", line(why)))
        };
        let document = Document::parse(text).map_err(|error| {
            at(
                error.span(),
                &format!("this is not TOML: {}", error.message()),
            )
        })?;
        let mut found = Settings::default();
        for (key, item) in document.iter() {
            let mistake = |why: String| at(document.key(key).and_then(|key| key.span()), &why);
            let name = key.replace('_', "-");
            let values = match (arity(&name), values(item)) {
                (None, Some(version)) if key == "version" && version == ["1"] => continue,
                (None, _) if key == "version" => {
                    return Err(mistake("this ai-sandbox reads version 1 only".to_owned()));
                }
                (None, _) => {
                    let keys = settings::keys();
                    let hint = nearest(&name, keys.iter().map(String::as_str))
                        .map_or("`ai-sandbox run --help` lists them".to_owned(), |key| {
                            format!("the nearest is {key:?}")
                        });
                    return Err(mistake(format!("unknown key {key:?}; {hint}")));
                }
                (Some(Arity::Switch), Some(switch)) if switch == ["false"] => continue,
                (Some(Arity::Switch), Some(switch)) if switch == ["true"] => switch,
                (Some(Arity::One), Some(one)) if one.len() == 1 => one,
                (Some(Arity::Many), Some(many)) => many,
                (Some(Arity::Switch), _) => {
                    return Err(mistake(format!("`{key}` has to be true or false")));
                }
                (Some(Arity::One), _) => {
                    return Err(mistake(format!("`{key}` has to be one string or number")));
                }
                (Some(Arity::Many), None) => {
                    return Err(mistake(format!("`{key}` has to be a list of strings")));
                }
            };
            found.0.insert(name, values);
            found.options().map_err(|error| {
                mistake(
                    error
                        .to_string()
                        .lines()
                        .next()
                        .unwrap_or_default()
                        .replacen("error: ", "", 1),
                )
            })?;
        }
        Ok(found)
    }

    /// Adds a host to the file's `allow-host`, or takes it out. Returns whether that changed the file.
    pub(super) fn save_host(&self, host: &str, is_allowed: bool) -> Result<bool> {
        let before = self.text()?.unwrap_or(HEADING.to_owned());
        self.parse(&before)?;
        let mut document: DocumentMut =
            before.parse().map_err(|_| self.error("this is not TOML"))?;
        let key = if document.contains_key("allow_host") {
            "allow_host"
        } else {
            "allow-host"
        };
        let mut hosts = match document.get(key).and_then(Item::as_value) {
            Some(Value::Array(hosts)) => hosts.clone(),
            one => one.into_iter().cloned().collect(),
        };
        if hosts.iter().any(|listed| listed.as_str() == Some(host)) == is_allowed {
            return Ok(false);
        }
        hosts.retain(|listed| listed.as_str() != Some(host));
        hosts.extend(is_allowed.then_some(host));
        document[key] = value(hosts);
        write_in_project(
            &PathBuf::from(CONFIG_FOLDER).join(FILE_NAME),
            document.to_string().as_bytes(),
        )
        .map(|()| true)
    }

    fn error(&self, why: impl Into<String>) -> LaunchError {
        LaunchError::ProjectFile {
            file: self.file(),
            why: why.into(),
        }
    }
}

/// A value, or each in a list, as a command line would have it.
fn values(item: &Item) -> Option<Vec<String>> {
    let text = |value: &Value| match value {
        Value::String(text) => Some(text.value().clone()),
        Value::Integer(number) => Some(number.value().to_string()),
        Value::Float(number) => Some(number.value().to_string()),
        Value::Boolean(switch) => Some(switch.value().to_string()),
        Value::Datetime(_) | Value::Array(_) | Value::InlineTable(_) => None,
    };
    match item.as_value()? {
        Value::Array(items) => items.iter().map(text).collect(),
        one => Some(vec![text(one)?]),
    }
}

pub(crate) fn render(settings: &Settings) -> String {
    let mut document = DocumentMut::new();
    for (key, values) in &settings.0 {
        document[key] = match arity(key) {
            Some(Arity::Switch) => value(true),
            Some(Arity::One) => value(values.concat()),
            _ => value(Array::from_iter(values)),
        };
    }
    format!("{HEADING}{document}")
}
