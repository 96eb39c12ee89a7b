//! The paths that a command is given, as operands or in a file.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{Paths, Result};
use crate::git::loss::disk;
use crate::git::porcelain;
use crate::git::repo::normalise;
use crate::input;

impl Paths<'_> {
    pub(super) fn pathspec(&self, skipped: usize) -> Result<Vec<OsString>> {
        match self.list_file() {
            Some(file) => self.listed(file, self.invocation.on("pathspec-file-nul")),
            None => Ok(self
                .invocation
                .operands
                .iter()
                .skip(skipped)
                .cloned()
                .collect()),
        }
    }

    /// The value of `--pathspec-from-file` that counts. An empty one cancels the others, and a newer git
    /// passes over `:(optional)FILE` if there is nothing in that file.
    fn list_file(&self) -> Option<&OsStr> {
        let metadata = |file: &OsStr| self.repo.directory().join(file).metadata();
        // A pipe has no size, whatever is in it.
        let has_content =
            |file| metadata(file).is_ok_and(|found| found.len() > 0 || !found.is_file());
        let uses = self
            .invocation
            .options
            .iter()
            .rev()
            .filter(|given| given.name == "pathspec-from-file");
        for given in uses {
            let file = given.value.as_deref().filter(|file| !file.is_empty())?;
            match file
                .as_bytes()
                .strip_prefix(b":(optional)")
                .map(OsStr::from_bytes)
            {
                Some(optional) if metadata(file).is_err() => {
                    if has_content(optional) {
                        return Some(optional);
                    }
                }
                _ => return Some(file),
            }
        }
        None
    }

    fn listed(&self, file: &OsStr, ends_with_nul: bool) -> Result<Vec<OsString>> {
        let path = if file == "-" {
            file.into()
        } else {
            self.repo.directory().join(file)
        };
        if file != "-" && !disk::may_exist(&path) {
            return Ok(Vec::new());
        }
        let bytes = input::named(&path)?;
        let entries = bytes
            .split(|&byte| byte == if ends_with_nul { 0 } else { b'\n' })
            .filter(|entry| !entry.is_empty());
        let decode = |entry: &[u8]| match ends_with_nul {
            true => Some(porcelain::path(entry)),
            false => porcelain::unquote(entry.strip_suffix(b"\r").unwrap_or(entry)),
        };
        Ok(entries.filter_map(decode).map(Into::into).collect())
    }

    /// What `checkout-index` writes. Its `--all` stays below the current directory.
    pub(super) fn index_paths(&self) -> Result<Vec<OsString>> {
        match self.invocation {
            all if all.on("all") => Ok(vec![".".into()]),
            piped if piped.on("stdin") => self.listed("-".as_ref(), piped.on("z")),
            named => Ok(named.operands.clone()),
        }
    }

    /// The absolute path that each pathspec has, if it is taken for one file's name.
    pub(super) fn as_files(&self, pathspec: &[OsString]) -> Result<BTreeSet<PathBuf>> {
        let top = self.repo.top()?.unwrap_or(Path::new(""));
        let here = self.repo.pathspec_base(top);
        let mut files = BTreeSet::new();
        for spec in pathspec {
            let (base, name) = match spec.as_bytes() {
                [b':', b'/', name @ ..] => (top, name),
                [b':', b'(', rest @ ..] => {
                    let (magic, name) = rest.split_at(
                        rest.iter()
                            .position(|&byte| byte == b')')
                            .map_or(0, |end| end + 1),
                    );
                    (
                        if String::from_utf8_lossy(magic).contains("top") {
                            top
                        } else {
                            &here
                        },
                        name,
                    )
                }
                name => (here.as_path(), name),
            };
            files.extend([
                normalise(&base.join(OsStr::from_bytes(name))),
                normalise(&here.join(spec)),
            ]);
            // An absolute path may come by way of a link.
            let path = Path::new(spec);
            let folder = path
                .parent()
                .filter(|_| path.is_absolute())
                .and_then(|folder| folder.canonicalize().ok());
            files.extend(
                folder
                    .zip(path.file_name())
                    .map(|(folder, name)| folder.join(name)),
            );
        }
        Ok(files)
    }
}
