//! Which packages a command writes to.

use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;

use ai_sandbox_denylist::Tool;
use ai_sandbox_evaluate::{Invocation, Target};

use super::cargo;
use crate::packages::files::manifest;
use crate::packages::spec::{target_of_manifest, target_of_spec};

/// The options with which a command works in another folder, or on other packages than the one here.
const ELSEWHERE: &[&str] = &[
    "C",
    "cwd",
    "dir",
    "directory",
    "filter",
    "filter-prod",
    "manifest-path",
    "prefix",
    "project",
    "publication-name",
    "recursive",
    "workspace",
    "workspace-root",
];

/// The packages that a command writes to. `None` if that is not certain.
pub(super) fn packages(invocation: &Invocation) -> Option<Vec<Target>> {
    let named = |spec: &OsStr| target_of_spec(spec.to_str()?);
    let operand = |at| Some(vec![named(invocation.operand(at)?)?]);
    match (invocation.tool, invocation.command) {
        (_, "unpublish" | "deprecate" | "undeprecate" | "star" | "unstar") => operand(0),
        (_, "dist-tag" | "tag" | "npm tag") => operand(1),
        (Tool::Cargo, "yank" | "owner") if !invocation.operands.is_empty() => operand(0),
        (Tool::Pnpm | Tool::Yarn, "owner") => operand(2),
        (Tool::Cargo, "publish") if invocation.on("package") && !invocation.on("workspace") => {
            invocation.values("package").map(named).collect()
        }
        _ if invocation.any_on(ELSEWHERE) => None,
        (Tool::Cargo, "publish" | "yank" | "owner") => Some(vec![cargo::package_here()?]),
        (Tool::Uv, "publish") => distributions(invocation),
        (_, "publish" | "npm publish") if invocation.operands.is_empty() => {
            let manifest = manifest(".".as_ref()).ok()??;
            let config = &manifest["publishConfig"];
            if !config["name"].is_null() || !config["directory"].is_null() {
                return None;
            }
            Some(vec![target_of_manifest(&manifest)?])
        }
        _ => None,
    }
}

/// A Python distribution's file name starts with its package and version.
fn distributions(invocation: &Invocation) -> Option<Vec<Target>> {
    let mut files: Vec<PathBuf> = invocation.operands.iter().map(Into::into).collect();
    // uv expands patterns by itself.
    if !files.iter().all(|file| file.is_file()) {
        return None;
    }
    if files.is_empty() {
        for entry in fs::read_dir("dist").ok()? {
            files.push(entry.ok()?.path());
        }
    }
    let target = |name: &str| {
        let (package, version) = match name.strip_suffix(".whl") {
            Some(wheel) => wheel.split('-').next().zip(wheel.split('-').nth(1)),
            None => name.strip_suffix(".tar.gz")?.rsplit_once('-'),
        }?;
        let package = package.to_lowercase().replace(['_', '.'], "-");
        Some(Target::of_package(&package, Some(version)))
    };
    let names = files.iter().filter_map(|file| file.file_name());
    let names = names.filter(|name| *name != ".gitignore");
    names.map(|name| target(name.to_str()?)).collect()
}
