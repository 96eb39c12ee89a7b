//! `review --patch`: a run's changes as git shows them, without the values of secrets.
//!
//! Both versions of each file are masked whole, since a part of one may not show that it is a key. git then compares them in a
//! scratch repository, where no setting or attribute of the agent's has a say.

use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ai_sandbox_checkpoints::Contents;
use ai_sandbox_git::porcelain::{ABSENT, GITLINK, SYMLINK, quote};
use ai_sandbox_git::{Git, GitError, ObjectId};
use ai_sandbox_support::At;
use ai_sandbox_support::mask::{MASK, mask_certain};
use ai_sandbox_support::message::{line, some_of, word};
use ai_sandbox_support::quote::escape;

use super::page::{BAD, GOOD, HEADING, NOTE, Page};
use crate::config::secrets::files::{Cleaned, Kind, Ruling};
use crate::git::{answer, users_git, wary_git};
use crate::host::checkpoints::Span;
use crate::host::runs::RunRecord;
use crate::host::runs::refs::tree_changes;
use crate::host::runs::wording::short_ref;
use crate::{LaunchError, Result};

/// The most bytes of files that one patch is made from.
const MAX_SIZE: usize = 256 << 20;
/// The largest file on a branch that is read, in bytes.
const MAX_FILE: u64 = 8 << 20;

/// The two versions of some files, as input for `git fast-import`.
#[derive(Default)]
struct Versions {
    old: Vec<u8>,
    new: Vec<u8>,
    /// The files of which only a masked part has changed.
    masked: Vec<PathBuf>,
    /// The files for which there was no room.
    left_out: Vec<PathBuf>,
}

/// Adds the patch of the run's files, and of each branch whose changes are not among those.
pub(super) fn add(run: &RunRecord, page: &mut Page) {
    let mut parts = Vec::new();
    if let Some(span) = run.checkpoints.first() {
        parts.push((None, of_checkpoints(run, span)));
    }
    for moved in &run.refs {
        if let (Some(top), Some(base), Some(tip)) = (&run.repository, &moved.base, &moved.new) {
            let versions =
                of_commits(&wary_git(top), base, tip).map_err(LaunchError::git("read the commits"));
            parts.push((Some(short_ref(&moved.name)), versions));
        }
    }
    for (branch, versions) in parts {
        if let Some(name) = branch {
            page.gap();
            page.line(page.paint(HEADING, format!("On {}:", word(name))));
        }
        if let Err(error) = versions.and_then(|versions| versions.show(page)) {
            page.line(format_args!(
                "  The patch cannot be shown: {}",
                line(error.to_string())
            ));
        }
    }
}

/// For a run that goes on, the patch is up to its latest checkpoint.
fn of_checkpoints(run: &RunRecord, span: &Span) -> Result<Versions> {
    let (checkpoints, mut versions) = (run.checkpoints_of(span)?, Versions::default());
    let store = checkpoints.store()?;
    let start = store.find(Some(&span.start))?;
    let end = match &span.end {
        Some(end) => store.find(Some(end))?,
        None => store
            .list()?
            .into_iter()
            .rfind(|it| it.label.clone == run.clone)
            .unwrap_or(start.clone()),
    };
    for (path, _) in store.changes_between(&start, &end)?.files {
        versions.add(
            &path,
            store.contents(&start, &path)?,
            store.contents(&end, &path)?,
        );
    }
    Ok(versions)
}

fn of_commits(git: &Git, base: &str, tip: &str) -> Result<Versions, GitError> {
    let read = |(mode, id): (u32, ObjectId)| {
        let ask = |option: &str| answer(git.command("cat-file").args([option, &id.to_string()]));
        let size = || {
            Ok::<_, GitError>(
                String::from_utf8_lossy(&ask("-s")?)
                    .trim()
                    .parse()
                    .unwrap_or(u64::MAX),
            )
        };
        Ok::<_, GitError>(match mode {
            ABSENT => Contents::Absent,
            GITLINK => Contents::File {
                mode,
                bytes: format!("Subproject commit {id}\n").into(),
            },
            _ if size()? > MAX_FILE => Contents::Large(id.to_string()),
            SYMLINK => Contents::Link(ask("blob")?),
            _ => Contents::File {
                mode,
                bytes: ask("blob")?,
            },
        })
    };
    let mut versions = Versions::default();
    for change in tree_changes(git, base, tip)? {
        versions.add(&change.path, read(change.old)?, read(change.new)?);
    }
    Ok(versions)
}

impl Versions {
    fn add(&mut self, path: &Path, old: Contents, new: Contents) {
        // git keeps no path with this name, and a repository's own changes are among the commits.
        if old == new || path.iter().any(|part| part.eq_ignore_ascii_case(".git")) {
            return;
        }
        if self.old.len() + self.new.len() > MAX_SIZE {
            return self.left_out.push(path.to_owned());
        }
        let [old, new] = [old, new].map(|contents| match contents {
            Contents::Absent => None,
            Contents::File { mode, bytes } if mode & 0o100 == 0 => {
                Some((0o100644, masked(path, bytes)))
            }
            Contents::File { bytes, .. } => Some((0o100755, masked(path, bytes))),
            Contents::Link(target) => Some((SYMLINK, target)),
            // The NUL makes git take it for binary.
            Contents::Large(id) => Some((0o100644, format!("\0{id}").into())),
        });
        if old == new {
            self.masked.push(path.to_owned());
        }
        for (stream, version) in [(&mut self.old, old), (&mut self.new, new)] {
            if let Some((mode, bytes)) = version {
                let _ = writeln!(
                    stream,
                    "M {mode:o} inline {}\ndata {}",
                    quote(path),
                    bytes.len()
                );
                stream.extend(bytes);
            }
        }
    }

    fn show(self, page: &mut Page) -> Result<()> {
        if self.old != self.new {
            page.gap();
            for text in self.diff()?.split_inclusive(|byte| *byte == b'\n') {
                page.line(printable(text, page));
            }
        }
        for (statement, paths) in [
            (
                "Only secret values or permissions have changed in",
                &self.masked,
            ),
            ("This patch is too large to include", &self.left_out),
        ] {
            if !paths.is_empty() {
                page.line(format_args!("{statement}: {}", some_of(paths)));
            }
        }
        Ok(())
    }

    fn diff(&self) -> Result<Vec<u8>> {
        let scratch = tempfile::tempdir().at("write in", std::env::temp_dir())?;
        let git = users_git(scratch.path()).variables([("GIT_DIR", scratch.path())]);
        let git = git.without(["GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR", "GIT_WORK_TREE"]);
        let commit = |name| {
            format!("commit refs/heads/{name}\ncommitter a <a> 0 +0000\ndata 0\n").into_bytes()
        };
        let stream = [
            &commit("old")[..],
            &self.old,
            b"\n",
            &commit("new"),
            &self.new,
        ]
        .concat();
        let compare = || {
            git.command("init --quiet --bare --template=").run()?;
            git.command("fast-import --quiet").input(stream).run()?;
            git.command(
                "diff-tree --patch --find-renames --no-color --no-ext-diff --no-textconv old new",
            )
            .output()
        };
        compare().map_err(LaunchError::git("compare the files"))
    }
}

/// A file without the values of its secrets. Only a file that is kept for secrets loses a value for its name alone, since
/// in source code that would let the agent hide what it has written.
fn masked(path: &Path, bytes: Vec<u8>) -> Vec<u8> {
    let kind = Kind::of(
        path.parent().unwrap_or(path),
        path.file_name().unwrap_or_default(),
    );
    let bytes = match kind.and_then(|kind| kind.clean(path, &bytes, |_, _| Ruling::Judge)) {
        Some(Cleaned::Replaced(text, _)) => text.into(),
        Some(Cleaned::Hidden(why)) => {
            return format!("{MASK} (this file is hidden, since {why})\n").into();
        }
        None => bytes,
    };
    let (mut is_in_key, mut masked) = (false, Vec::new());
    for part in bytes.split_inclusive(|byte| *byte == b'\n') {
        let Ok(text) = str::from_utf8(part) else {
            masked.extend(part);
            continue;
        };
        let is_base64 = |c: char| c.is_ascii_alphanumeric() || "+/=".contains(c);
        let mut shown = mask_certain(text);
        if is_in_key || text.contains("PRIVATE KEY-----") {
            // A key's lines may be quoted, indented, or joined by escapes.
            for run in text.split(|c| !is_base64(c)).filter(|run| run.len() >= 20) {
                shown = shown.replace(run, MASK);
            }
            is_in_key = !text.contains("-----END");
        }
        masked.extend(shown.into_bytes());
    }
    masked
}

/// A line of a patch in its colour, with each control character spelled out but a tab and the CR of a CRLF.
fn printable(text: &[u8], page: &Page) -> String {
    let text = text.strip_suffix(b"\n").unwrap_or(text);
    let (text, end) = text
        .strip_suffix(b"\r")
        .map_or((text, ""), |text| (text, "\r"));
    let parts = text
        .split(|byte| *byte == b'\t')
        .map(|part| escape(OsStr::from_bytes(part)));
    let shown = Vec::from_iter(parts).join("\t");
    let painted = match text {
        [b'+', ..] => page.paint(GOOD, shown),
        [b'-', ..] => page.paint(BAD, shown),
        [b'@', ..] => page.paint(NOTE, shown),
        [b' ' | b'\\', ..] | [] => shown,
        _ => page.paint(HEADING, shown),
    };
    painted + end
}
