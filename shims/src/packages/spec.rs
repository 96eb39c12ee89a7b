//! Package specs, the many ways to name a package on a command line.

use std::path::Path;

use ai_sandbox_evaluate::{Target, Unknown};
use serde_json::Value;

use super::files::manifest;

/// The package that a spec names: `npm` for `npm@11`, `alias@npm:npm@11`, `./npm-11.0.0.tgz` or `npm/cli`.
pub(super) fn package_name(spec: &str) -> Result<String, Unknown> {
    let spec = spec.split_once("npm:").map_or(spec, |(_, aliased)| aliased);
    Ok(name_in_folder(spec)?.unwrap_or_else(|| name_in_spec(spec)))
}

/// The package and version of a spec such as `@acme/widget@1.0.0`.
pub(super) fn target_of_spec(spec: &str) -> Option<Target> {
    let end = spec
        .char_indices()
        .skip(1)
        .find(|(_, c)| *c == '@')
        .map_or(spec.len(), |(at, _)| at);
    let (name, version) = spec.split_at(end);
    // An alias, a path or a URL could stand for any package.
    let is_plain = !spec.contains(':')
        && !name.starts_with('.')
        && name.matches('/').count() == usize::from(name.starts_with('@'));
    is_plain.then(|| Target {
        package: Some(name.to_owned()),
        version: version.strip_prefix('@').map(str::to_owned),
        ..Target::default()
    })
}

/// The package and version in a `package.json`.
pub(super) fn target_of_manifest(manifest: &Value) -> Option<Target> {
    let text = |key| manifest[key].as_str().map(str::to_owned);
    Some(Target {
        package: Some(text("name")?),
        version: text("version"),
        ..Target::default()
    })
}

fn name_in_spec(spec: &str) -> String {
    let unversioned = |spec: &str| match spec.char_indices().skip(1).find(|(_, c)| *c == '@') {
        Some((at, _)) => spec[..at].to_owned(),
        None => spec.to_owned(),
    };
    if spec.starts_with('@') {
        return unversioned(spec);
    }
    let location = spec
        .split('#')
        .next()
        .unwrap_or(spec)
        .trim_end_matches('/')
        .trim_end_matches(".git");
    let file = location.rsplit('/').next().unwrap_or(location);
    if file == "cli"
        && (location == "npm/cli"
            || location.ends_with("/npm/cli")
            || location.ends_with(":npm/cli"))
    {
        return "npm".to_owned();
    }
    let Some(archive) = file
        .strip_suffix(".tgz")
        .or_else(|| file.strip_suffix(".tar.gz"))
    else {
        return unversioned(file.strip_suffix("-cli.js").unwrap_or(file));
    };
    let version = archive
        .match_indices('-')
        .find(|(at, _)| archive[at + 1..].starts_with(|c: char| c.is_ascii_digit()));
    archive[..version.map_or(archive.len(), |(at, _)| at)].to_owned()
}

fn name_in_folder(spec: &str) -> Result<Option<String>, Unknown> {
    let folder = spec
        .strip_prefix("file:")
        .or(spec.starts_with(['.', '/']).then_some(spec));
    let manifest = folder
        .map(|folder| manifest(Path::new(folder)))
        .transpose()?
        .flatten();
    Ok(manifest.and_then(|manifest| Some(manifest.get("name")?.as_str()?.to_owned())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spec_names_its_package() {
        for spec in [
            "npm",
            "npm@11",
            "x@npm:npm@9",
            "./npm-11.0.0.tgz",
            "github:npm/cli#latest",
            "/usr/bin/npm",
        ] {
            assert_eq!(package_name(spec).unwrap(), "npm", "{spec}");
        }
        assert_eq!(
            package_name("@changesets/cli@2").unwrap(),
            "@changesets/cli"
        );
        assert_eq!(package_name("./npm-check-1.0.0.tgz").unwrap(), "npm-check");
    }
}
