//! The paths that a command is given, as operands or in a file.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ai_sandbox_git::repo::normalise;
use ai_sandbox_git::{disk, porcelain};
use bstr::ByteSlice;

use super::{Paths, Result};
use crate::input;

impl Paths<'_> {
    pub(super) fn pathspec(&self, skipped: usize) -> Result<Vec<OsString>> {
        match self.list_file() {
            Some(file) => self.listed(file, "pathspec-file-nul"),
            None => Ok(self
                .invocation
                .operands
                .get(skipped..)
                .unwrap_or_default()
                .to_vec()),
        }
    }

    /// The value of `--pathspec-from-file` that counts. An empty one cancels the others, and a newer git
    /// passes over `:(optional)FILE` if there is nothing in that file.
    fn list_file(&self) -> Option<&OsStr> {
        let metadata = |file: &OsStr| self.repo.directory().join(file).metadata();
        // A pipe has no size, whatever is in it.
        let has_content =
            |file| metadata(file).is_ok_and(|found| found.len() > 0 || !found.is_file());
        let options = self.invocation.options.iter().rev();
        for given in options.filter(|given| given.name == "pathspec-from-file") {
            let file = given.value.as_deref().filter(|file| !file.is_empty())?;
            let optional = file.as_bytes().strip_prefix(b":(optional)");
            match optional.map(OsStr::from_bytes) {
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

    /// The paths in a file. They are on lines, unless the command has the option `nul_option`.
    fn listed(&self, file: &OsStr, nul_option: &str) -> Result<Vec<OsString>> {
        let bytes = self.read_input(file)?.unwrap_or_default();
        if self.invocation.on(nul_option) {
            let entries = bytes.split_str("\0").filter(|entry| !entry.is_empty());
            return Ok(entries.map(|it| OsStr::from_bytes(it).into()).collect());
        }
        let lines = bytes.split_str("\n").filter(|line| !line.is_empty());
        let decode = |line: &[u8]| porcelain::unquote(line.strip_suffix(b"\r").unwrap_or(line));
        Ok(lines.filter_map(decode).map(Into::into).collect())
    }

    /// The contents of a file that the command reads, where `-` is stdin. `None` if there is no such file.
    pub(super) fn read_input(&self, file: &OsStr) -> Result<Option<Vec<u8>>> {
        if file == "-" {
            return Ok(Some(input::named(file.as_ref())?));
        }
        let path = self.repo.directory().join(file);
        if !disk::may_exist(&path) {
            return Ok(None);
        }
        Ok(Some(input::named(&path)?))
    }

    /// What `checkout-index` writes. Its `--all` stays below the current directory.
    pub(super) fn index_paths(&self) -> Result<Vec<OsString>> {
        match self.invocation {
            all if all.on("all") => Ok(vec![".".into()]),
            piped if piped.on("stdin") => self.listed("-".as_ref(), "z"),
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
                [b':', b'(', rest @ ..] => match rest.split_once_str(")") {
                    Some((magic, name)) if magic.contains_str("top") => (top, name),
                    Some((_, name)) => (here.as_path(), name),
                    None => (here.as_path(), rest),
                },
                name => (here.as_path(), name),
            };
            files.insert(normalise(&base.join(OsStr::from_bytes(name))));
            files.insert(normalise(&here.join(spec)));
            // An absolute path may come by way of a link.
            let path = Path::new(spec);
            if path.is_absolute()
                && let (Some(folder), Some(name)) = (path.parent(), path.file_name())
                && let Ok(folder) = folder.canonicalize()
            {
                files.insert(folder.join(name));
            }
        }
        Ok(files)
    }
}
