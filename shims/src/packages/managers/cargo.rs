//! cargo's aliases and manifests.

use std::env;
use std::path::Path;

use ai_sandbox_evaluate::{Target, Unknown};
use ai_sandbox_support::host;
use toml::{Table, Value};

use crate::packages::files;

/// How many config files are read, with those that they include.
const MAX_CONFIGS: usize = 256;

/// The words of each definition of an alias.
pub(super) fn aliases(name: &str) -> Result<Vec<Vec<String>>, Unknown> {
    let split = |text: &str| text.split_whitespace().map(str::to_owned).collect();
    let variable = format!("CARGO_ALIAS_{}", name.to_uppercase().replace('-', "_"));
    let mut found = Vec::from_iter(env::var(variable).as_deref().map(split));
    let here = env::current_dir().unwrap_or_default();
    let home = host::path("CARGO_HOME").or_else(|| Some(host::path("HOME")?.join(".cargo")));
    let folders = here.ancestors().map(|folder| folder.join(".cargo"));
    let mut pending = Vec::new();
    for folder in folders.chain(home) {
        pending.extend([folder.join("config"), folder.join("config.toml")]);
    }
    let mut count = 0;
    while let Some(file) = pending.pop() {
        let Some(text) = files::read(&file)? else {
            continue;
        };
        count += 1;
        if count > MAX_CONFIGS {
            return Err(Unknown::Unknowable("cargo has over 256 config files"));
        }
        // Most configs need no parsing, and one that cargo cannot parse stops it.
        let may_matter = text.contains("alias") || text.contains("include");
        let Some(config) = may_matter.then(|| text.parse::<Table>().ok()).flatten() else {
            continue;
        };
        match config.get("alias").and_then(|aliases| aliases.get(name)) {
            Some(Value::String(text)) => found.push(split(text)),
            Some(Value::Array(words)) => {
                let words = words.iter().filter_map(Value::as_str);
                found.push(words.map(str::to_owned).collect());
            }
            _ => {}
        }
        let included = config.get("include").and_then(Value::as_array);
        for entry in included.into_iter().flatten() {
            let path = entry.get("path").unwrap_or(entry).as_str();
            pending.extend(path.map(|path| file.with_file_name("").join(path)));
        }
    }
    // cargo reports an alias that names itself, and runs a plugin of that name in no other way.
    found.retain(|words: &Vec<String>| words.first().is_some_and(|first| first != name));
    Ok(found)
}

/// The crate in the current folder, unless its workspace could choose others.
pub(super) fn package_here() -> Option<Target> {
    let manifest: Table = files::read(Path::new("Cargo.toml")).ok()??.parse().ok()?;
    let workspace = manifest.get("workspace");
    if workspace.is_some_and(|workspace| workspace.get("default-members").is_some()) {
        return None;
    }
    let package = manifest.get("package")?;
    let text = |key| package.get(key).and_then(Value::as_str);
    Some(Target::of_package(text("name")?, text("version")))
}
