//! Puts the user's settings into the sandbox's home. The agent owns that folder, so this is done from inside.

use std::fs;
use std::path::Path;

use ai_sandbox_gateway::access::is_placeholder;
use ai_sandbox_support::{At, PathError, clock, files};
use serde_json::Value;

use super::settings;
use crate::guest::json_file::JsonFile;
use crate::inside::INSTRUCTIONS;
use crate::link::messages::Seed;

/// The first line of a config that is written again at each start.
const MARK: &str =
    "# ai-sandbox wrote this from your own settings. Remove this line to keep your changes.\n";
/// In the home: the paths of the seeds that were last planted, a line each.
const PLANTED: &str = ".local/state/ai-sandbox/planted";

/// Plants each seed that it can. A home that the agent has spoiled must not keep the sandbox from starting.
pub(super) fn plant(home: &Path, seeds: &[Seed]) {
    let _ = remove_dropped(home, seeds);
    for seed in seeds {
        let _ = match seed {
            Seed::Config { path, text } => write(&home.join(path), &format!("{MARK}{text}")),
            Seed::IfMissing { path, text } => write(&home.join(path), text),
            Seed::Settings { path, json } => add_settings(&home.join(path), json),
            Seed::Login { path, field, json } => {
                set_login(&home.join(path), field.as_deref(), json.as_deref())
            }
            Seed::Link { path, target } => link(&home.join(path), target.as_ref()),
        };
    }
}

/// Removes the seeds of an earlier start that the user no longer has, and notes the present ones.
fn remove_dropped(home: &Path, seeds: &[Seed]) -> Result<(), PathError> {
    let mut present = String::new();
    for Seed::Config { path, .. }
    | Seed::IfMissing { path, .. }
    | Seed::Settings { path, .. }
    | Seed::Login { path, .. }
    | Seed::Link { path, .. } in seeds
    {
        present += &format!("{}\n", path.display());
    }
    let list = home.join(PLANTED);
    let earlier = text_of(&list);
    if earlier == present {
        return Ok(());
    }
    for path in earlier.lines() {
        let file = home.join(path);
        let is_ours = match fs::read_link(&file) {
            Ok(target) => target.starts_with(INSTRUCTIONS) || target.starts_with("/etc"),
            Err(_) => text_of(&file).starts_with(MARK),
        };
        if is_ours && !present.lines().any(|own| own == path) {
            files::remove(&file)?;
        }
    }
    fs::create_dir_all(list.with_file_name("")).at("write", &list)?;
    files::replace(&list, present, 0o644)
}

/// The text of a regular file. Anything else has none, and reading it might never end.
fn text_of(path: &Path) -> String {
    if !path.is_file() {
        return String::new();
    }
    fs::read_to_string(path).unwrap_or_default()
}

fn write(path: &Path, text: &str) -> Result<(), PathError> {
    if path.exists() && !path.is_file() {
        return Ok(());
    }
    if files::read_text(path)?.is_some_and(|present| present == text || !present.starts_with(MARK))
    {
        return Ok(());
    }
    fs::create_dir_all(path.with_file_name("")).at("write", path)?;
    files::replace(path, text, 0o644)
}

fn add_settings(path: &Path, json: &str) -> Result<(), PathError> {
    let settings: Value = serde_json::from_str(json).at("write", path)?;
    if path.extension().is_none_or(|ending| ending != "toml") {
        let Some(mut file) = JsonFile::read(path) else {
            return Ok(());
        };
        if settings::add_to_object(&mut file.fields, &settings) {
            file.write()?;
        }
        return Ok(());
    }
    if path.exists() && !path.is_file() {
        return Ok(());
    }
    let Some(text) =
        settings::added_to_toml(&files::read_text(path)?.unwrap_or_default(), &settings)
    else {
        return Ok(());
    };
    fs::create_dir_all(path.with_file_name("")).at("write", path)?;
    files::replace(path, text, 0o600)
}

fn set_login(path: &Path, field: Option<&str>, json: Option<&str>) -> Result<(), PathError> {
    let Some(mut file) = JsonFile::read(path) else {
        return Ok(());
    };
    let login = match field {
        Some(field) => file.fields.get(field).cloned(),
        None if file.fields.is_empty() => None,
        None => Some(file.fields.clone().into()),
    };
    let new: Option<Value> = json.and_then(|json| serde_json::from_str(json).ok());
    if login == new || login.is_some_and(|login| !is_placeholder(&login.to_string())) {
        return Ok(());
    }
    match (field, new) {
        (Some(field), Some(new)) => _ = file.fields.insert(field.to_owned(), new),
        (Some(field), None) => _ = file.fields.shift_remove(field),
        (None, Some(Value::Object(new))) => file.fields = new,
        (None, _) => return files::remove(path),
    }
    file.write()
}

fn link(path: &Path, target: &Path) -> Result<(), PathError> {
    if fs::read_link(path).is_ok_and(|present| present == target) {
        return Ok(());
    }
    // What the agent has there stays beside the user's.
    if path.exists() {
        let aside = path.with_added_extension(format!("before-{}", clock::now().as_secs()));
        fs::rename(path, aside).at("move", path)?;
    }
    fs::create_dir_all(path.with_file_name("")).at("write", path)?;
    files::replace_with_symlink(path, target)
}
