//! `.ai-sandbox/sandbox.toml`, which holds `run`'s long options as keys.

use std::ops::Range;
use std::path::{Path, PathBuf};

use ai_sandbox_decisions::approval::Decision;
use ai_sandbox_denylist::{nearest, policy};
use ai_sandbox_support::message::line;
use toml_edit::{Document, DocumentMut, Item, Value, value};

use super::PROJECT_FILE;
use crate::config::options::{Entries, Options};
use crate::{LaunchError, Result};

const HEADING: &str = "# The options of `ai-sandbox run` for this project. Flags on its command line win.\nversion = 1\n";
/// The keys in whose values a comma separates several, as it does in their flags.
const COMMA_LISTS: [&str; 3] = ["allow-host", "preset", "registry"];

pub(super) struct ProjectFile {
    /// The project's folder.
    pub root: PathBuf,
    /// The keys and values as they are written, apart from the version and the switches that are off.
    pub written: Entries,
    /// The same, checked, and with each path made absolute.
    pub options: Options,
    document: DocumentMut,
}

impl ProjectFile {
    /// Reads the file of the project at `root`, if it has one.
    pub fn read(root: &Path) -> Result<Option<Self>> {
        let file = Self::read_at(root.join(PROJECT_FILE), root)?;
        if file.as_ref().is_some_and(|it| it.options.notify.is_some()) {
            return Err(LaunchError::ProjectFile {
                file: root.join(PROJECT_FILE),
                why: "`notify` runs on your machine, so a project cannot set it; move it to ~/.config/ai-sandbox/sandbox.toml".to_owned(),
            });
        }
        Ok(file)
    }

    /// Reads a file of the same form, whose relative paths start at `root`.
    pub fn read_at(path: PathBuf, root: &Path) -> Result<Option<Self>> {
        if path.symlink_metadata().is_err() {
            return Ok(None);
        }
        let error = |why: String| LaunchError::ProjectFile {
            file: path.clone(),
            why,
        };
        if !path.is_file() {
            return Err(error("it is not a regular file".to_owned()));
        }
        let text = policy::read(&path).map_err(|unread| {
            let why = unread.problem.to_string();
            error(why.replace("the policy", "it").replace("a policy", "it"))
        })?;
        let text = text.trim_start_matches('\u{feff}');
        let mistake = |span: Option<Range<usize>>, why: String| {
            let before = text.bytes().take(span.unwrap_or_default().start);
            let number = before.filter(|byte| *byte == b'\n').count() + 1;
            error(format!("line {number}: {}", line(why)))
        };
        let document = Document::parse(text)
            .map_err(|bad| mistake(bad.span(), format!("this is not TOML: {}", bad.message())))?;
        let (mut options, mut written) = (Options::default(), Entries::new());
        for (key, item) in document.iter() {
            let span = document.key(key).and_then(|key| key.span());
            read_key(key, item, &mut options, &mut written).map_err(|why| mistake(span, why))?;
        }
        Ok(Some(Self {
            root: root.to_owned(),
            written,
            options: options.starting_at(root)?,
            document: document.into_mut(),
        }))
    }
}

/// Adds one key of the file to `options` and to `written`. The error says what is wrong with it.
fn read_key(
    key: &str,
    item: &Item,
    options: &mut Options,
    written: &mut Entries,
) -> Result<(), String> {
    let (name, texts) = (key.replace('_', "-"), texts(item));
    if name == "version" {
        return match texts {
            Some(version) if version == ["1"] => Ok(()),
            _ => Err("this ai-sandbox reads version 1 only".to_owned()),
        };
    }
    let mut fields = options.fields();
    let Some(field) = fields.get_mut(name.as_str()) else {
        return Err(match nearest(&name, fields.keys().copied()) {
            Some(nearest) => format!("unknown key {key:?}; the nearest is {nearest:?}"),
            None => format!("unknown key {key:?}; `ai-sandbox run --help` lists them"),
        });
    };
    let Some(texts) = texts else {
        return Err(format!(
            "`{key}` cannot be a table, a date or a list of lists"
        ));
    };
    if written.contains_key(&name) {
        return Err(format!("`{name}` is given twice, once with _ for -"));
    }
    let mut values = texts.clone();
    if COMMA_LISTS.contains(&name.as_str()) {
        let items = texts.iter().flat_map(|text| text.split(','));
        values = items.map(String::from).collect();
    }
    field
        .read(&values)
        .map_err(|why| format!("{why} (`{key}`)"))?;
    if field.toml().as_bool() != Some(false) {
        written.insert(name, texts);
    }
    if options.image.is_some() && options.base.is_some() {
        return Err("`image` and `base` cannot be used together".to_owned());
    }
    Ok(())
}

/// A value, or each in a list, as a command line would have it.
fn texts(item: &Item) -> Option<Vec<String>> {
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

/// The text of `file`, or of a new one, with a host in `allow-host` or out of it. `None` if nothing has to change.
pub(super) fn with_host(
    file: Option<ProjectFile>,
    host: &str,
    decision: Decision,
) -> Option<String> {
    let (heading, mut document) = match file {
        Some(file) => ("", file.document),
        None => (HEADING, DocumentMut::new()),
    };
    let key = match document.contains_key("allow_host") {
        true => "allow_host",
        false => "allow-host",
    };
    let mut hosts = match document.get(key).and_then(Item::as_value) {
        Some(Value::Array(hosts)) => hosts.clone(),
        one => one.into_iter().cloned().collect(),
    };
    let is_listed = hosts.iter().any(|listed| listed.as_str() == Some(host));
    match decision {
        Decision::Allow if !is_listed => hosts.push(host),
        Decision::Deny if is_listed => hosts.retain(|listed| listed.as_str() != Some(host)),
        _ => return None,
    }
    document[key] = value(hosts);
    Some(format!("{heading}{document}"))
}

/// The text of a project file with these options.
pub(crate) fn render(mut options: Options) -> String {
    let mut document = DocumentMut::new();
    for (key, field) in options.fields() {
        if !field.values().is_empty() {
            document[key] = value(field.toml());
        }
    }
    format!("{HEADING}{document}")
}
