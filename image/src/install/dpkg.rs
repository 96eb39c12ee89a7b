//! Diversions, which make dpkg put an upgraded tool behind the gate and not over it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use ai_sandbox_support::At;
use ai_sandbox_support::files::{self, Access};
use ai_sandbox_support::host::is_executable;

use crate::error::Error;

const PROGRAM: &str = "/usr/bin/dpkg-divert";
pub(super) const FOLDER: &str = "/var/lib/dpkg";
const LISTS: [&str; 2] = ["/var/lib/dpkg/diversions", "/var/lib/dpkg/diversions-old"];

/// Whether a package could own the path, and nobody else has diverted it.
pub(super) fn should_divert(path: &Path) -> Result<bool, Error> {
    let is_packaged =
        (path.starts_with("/usr") || path.starts_with("/opt")) && !path.starts_with("/usr/local");
    Ok(is_packaged && is_executable(PROGRAM.as_ref()) && !is_diverted(path)?)
}

fn is_diverted(path: &Path) -> Result<bool, Error> {
    let list = files::read_text(LISTS[0].as_ref())?.unwrap_or_default();
    let mut diverted = list.lines().step_by(3);
    Ok(diverted.any(|diverted| Path::new(diverted) == path))
}

pub(super) fn add(path: &Path, kept: &Path) -> Result<(), Error> {
    if !is_diverted(path)? {
        run("--add", path, kept)?;
    }
    Ok(())
}

pub(super) fn remove(path: &Path, kept: &Path) -> Result<(), Error> {
    if is_diverted(path)? {
        run("--remove", path, kept)?;
    }
    Ok(())
}

fn run(action: &str, path: &Path, kept: &Path) -> Result<(), Error> {
    let mut command = Command::new(PROGRAM);
    command.args(["--quiet", "--local", "--no-rename", "--divert"]);
    command.arg(kept).arg(action).arg(path);
    let output = command.stdin(Stdio::null()).output().at("run", PROGRAM)?;
    if output.status.success() {
        return Ok(());
    }
    Err(Error::Failed {
        program: PROGRAM.into(),
        said: String::from_utf8_lossy(&output.stderr).trim().to_owned(),
    })
}

pub(super) fn lists() -> Result<Vec<(PathBuf, Option<String>)>, Error> {
    let read = |path: &str| Ok((path.into(), files::read_text(path.as_ref())?));
    LISTS.into_iter().map(read).collect()
}

/// Restores dpkg's lists byte for byte if they hold the same diversions as before. dpkg reorders them at each change.
pub(super) fn restore(before: &[(PathBuf, Option<String>)]) -> Result<(), Error> {
    let Some((_, list)) = before.first() else {
        return Ok(());
    };
    let now = files::read_text(LISTS[0].as_ref())?;
    if diversions(list.as_deref()) != diversions(now.as_deref()) {
        return Ok(());
    }
    for (path, text) in before {
        let access = Access::of(path).unwrap_or(Access::root(0o644));
        match text {
            Some(text) => super::update(path, text, access)?,
            None => files::remove(path)?,
        }
    }
    Ok(())
}

/// The entries of one of dpkg's lists, in which each has three lines.
fn diversions(list: Option<&str>) -> BTreeSet<String> {
    let lines = Vec::from_iter(list.unwrap_or_default().lines());
    lines.chunks(3).map(<[_]>::concat).collect()
}
