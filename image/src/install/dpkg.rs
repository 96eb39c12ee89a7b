//! Diversions, which make dpkg put an upgraded tool behind the gate and not over it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::files::{self, Access};
use ai_sandbox_support::At;

use crate::error::Error;
use crate::tools::is_executable;

const PROGRAM: &str = "/usr/bin/dpkg-divert";
const LISTS: [&str; 2] = ["/var/lib/dpkg/diversions", "/var/lib/dpkg/diversions-old"];

/// Whether a package could own the path, and nobody else has diverted it.
pub(super) fn should_divert(path: &Path) -> bool {
    let is_packaged =
        (path.starts_with("/usr") || path.starts_with("/opt")) && !path.starts_with("/usr/local");
    is_packaged && is_executable(PROGRAM.as_ref()) && !is_diverted(path)
}

fn is_diverted(path: &Path) -> bool {
    let list = files::read(LISTS[0].as_ref())
        .ok()
        .flatten()
        .unwrap_or_default();
    list.lines()
        .step_by(3)
        .any(|diverted| Path::new(diverted) == path)
}

pub(super) fn add(path: &Path, kept: &Path) -> Result<(), Error> {
    if is_diverted(path) {
        Ok(())
    } else {
        run("--add", path, kept)
    }
}

pub(super) fn remove(path: &Path, kept: &Path) -> Result<(), Error> {
    if is_diverted(path) {
        run("--remove", path, kept)
    } else {
        Ok(())
    }
}

fn run(action: &str, path: &Path, kept: &Path) -> Result<(), Error> {
    let mut command = Command::new(PROGRAM);
    command
        .args(["--quiet", "--local", "--no-rename", "--divert"])
        .arg(kept)
        .arg(action)
        .arg(path);
    let output = command.stdin(Stdio::null()).output().at("run", PROGRAM)?;
    let said = String::from_utf8_lossy(&output.stderr).trim().to_owned();
    if output.status.success() {
        Ok(())
    } else {
        Err(Error::Failed {
            program: PROGRAM.into(),
            said,
        })
    }
}

pub(super) fn lists() -> Result<Vec<(PathBuf, Option<String>)>, Error> {
    LISTS
        .iter()
        .map(|path| Ok((path.into(), files::read(path.as_ref())?)))
        .collect()
}

/// Restores dpkg's lists byte for byte if they hold the same diversions as before. dpkg reorders them at each change.
pub(super) fn restore(before: &[(PathBuf, Option<String>)]) -> Result<(), Error> {
    let entries = |text: Option<&str>| {
        text.unwrap_or_default()
            .lines()
            .collect::<Vec<_>>()
            .chunks(3)
            .map(<[_]>::concat)
            .collect::<BTreeSet<_>>()
    };
    let now = files::read(LISTS[0].as_ref())?;
    if before
        .first()
        .is_none_or(|(_, text)| entries(text.as_deref()) != entries(now.as_deref()))
    {
        return Ok(());
    }
    before.iter().try_for_each(|(path, text)| match text {
        Some(text) => files::write(
            path,
            text.as_bytes(),
            Access::of(path).unwrap_or(Access::root(0o644)),
        ),
        None => files::remove(path),
    })
}
