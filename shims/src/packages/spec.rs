//! Package specs, the many ways to name a package on a command line.

use std::path::Path;

use ai_sandbox_evaluate::{Target, Unknown};
use serde_json::Value;

use super::files::manifest;

/// The package that a spec names: `npm` for `npm@11`, `alias@npm:npm@11`, `./npm-11.0.0.tgz` or `npm/cli`.
pub(super) fn package_name(spec: &str) -> Result<String, Unknown> {
    let spec = spec.split_once("npm:").map_or(spec, |(_, aliased)| aliased);
    Ok(name_in_folder(spec)?.unwrap_or_else(|| name_in_spec(spec).to_owned()))
}

/// The package and version of a spec such as `@acme/widget@1.0.0`.
pub(super) fn target_of_spec(spec: &str) -> Option<Target> {
    let (name, version) = split_version(spec);
    // An alias, a path or a URL could stand for any package.
    let is_plain = !spec.contains(':')
        && !name.starts_with('.')
        && name.matches('/').count() == usize::from(name.starts_with('@'));
    is_plain.then(|| Target::of_package(name, version))
}

/// The package and version in a `package.json`.
pub(super) fn target_of_manifest(manifest: &Value) -> Option<Target> {
    let version = manifest["version"].as_str();
    Some(Target::of_package(manifest["name"].as_str()?, version))
}

/// Splits at the first `@` that does not start a scope.
fn split_version(spec: &str) -> (&str, Option<&str>) {
    match spec.match_indices('@').find(|(at, _)| *at > 0) {
        Some((at, _)) => (&spec[..at], Some(&spec[at + 1..])),
        None => (spec, None),
    }
}

fn name_in_spec(spec: &str) -> &str {
    if spec.starts_with('@') {
        return split_version(spec).0;
    }
    let location = spec.split('#').next().unwrap_or(spec);
    let location = location.trim_end_matches('/').trim_end_matches(".git");
    let file = location.rsplit('/').next().unwrap_or(location);
    if location == "npm/cli" || location.ends_with("/npm/cli") || location.ends_with(":npm/cli") {
        return "npm";
    }
    let Some(archive) = file.strip_suffix(".tgz").or(file.strip_suffix(".tar.gz")) else {
        return split_version(file.strip_suffix("-cli.js").unwrap_or(file)).0;
    };
    let version = archive
        .match_indices('-')
        .find(|(at, _)| archive[at + 1..].starts_with(|c: char| c.is_ascii_digit()));
    &archive[..version.map_or(archive.len(), |(at, _)| at)]
}

fn name_in_folder(spec: &str) -> Result<Option<String>, Unknown> {
    let folder = match spec.strip_prefix("file:") {
        Some(folder) => folder,
        None if spec.starts_with(['.', '/']) => spec,
        None => return Ok(None),
    };
    let manifest = manifest(Path::new(folder))?;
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
