//! The logins that tools keep beside their programs and in the system's settings. A native sandbox sees neither.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use ai_sandbox_support::mask::{mask, names_a_secret};

use super::git_config::{without_logins, without_secrets};
use super::mount::Mount;

/// The files in an installation in which tools keep logins. They look empty inside.
const IN_INSTALLATION: &[&str] = &[
    ".condarc",
    ".env",
    ".mambarc",
    ".netrc",
    ".npmrc",
    "auth.json",
    "condarc",
    "credentials",
    "credentials.toml",
    "etc/npmrc",
    "npmrc",
    "pip.conf",
];
/// The system's files of `key = value` lines that may hold a login. Their other lines stay.
const IN_SYSTEM: &[&str] = &[
    "/etc/conda/.condarc",
    "/etc/conda/condarc",
    "/etc/environment",
    "/etc/npmrc",
    "/etc/pip.conf",
    "/etc/uv/uv.toml",
    "/etc/xdg/pip/pip.conf",
    "/usr/etc/npmrc",
    "/usr/local/etc/npmrc",
];
const GITS: &[&str] = &["/etc/gitconfig", "/usr/local/etc/gitconfig"];

/// What stands in for each file with a login, at every path at which one of the `mounts` would show it.
pub(super) fn stand_ins(
    installations: &BTreeSet<PathBuf>,
    mounts: &[Mount],
) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    for folder in installations {
        for name in IN_INSTALLATION {
            files.extend(real_file(&folder.join(name)).map(|file| (file, Vec::new())));
        }
    }
    for path in IN_SYSTEM.iter().chain(GITS) {
        let Some(file) = real_file(path.as_ref()) else {
            continue;
        };
        // What the user cannot read, the agent cannot either.
        let text = fs::read(&file).unwrap_or_default();
        let cleaned = match GITS.contains(path) {
            true => without_secrets(&text),
            false => without_secret_lines(&text),
        };
        match cleaned {
            Some(text) => files.insert(file, text),
            None => files.remove(&file),
        };
    }
    let mut stand_ins = BTreeMap::new();
    for (file, text) in files {
        for mount in mounts {
            if let Ok(below) = file.strip_prefix(&mount.source) {
                stand_ins.insert(
                    mount.target.join(below).components().collect(),
                    text.clone(),
                );
            }
        }
    }
    stand_ins
}

fn real_file(path: &Path) -> Option<PathBuf> {
    path.is_file().then(|| path.canonicalize().ok())?
}

/// A text without the logins in its URLs, and without each line that has another secret. `None` if it has neither.
fn without_secret_lines(text: &[u8]) -> Option<Vec<u8>> {
    let has_secret = |line: &[u8]| {
        let line = String::from_utf8_lossy(line);
        let setting = line.split_once('=').or(line.split_once(": "));
        setting.is_some_and(|(key, _)| names_a_secret(key.trim()))
            || (line.split_whitespace()).any(|word| mask(word.as_ref()) != word)
    };
    let cleaned = without_logins(text);
    let lines = cleaned.split_inclusive(|byte| *byte == b'\n');
    let kept = Vec::from_iter(lines.filter(|line| !has_secret(line))).concat();
    (kept != text).then_some(kept)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_system_file_keeps_all_but_its_logins() {
        let text = b"registry=https://me:hush@npm.example/\n//npm.example/:_authToken=hush\r\nfund = false";
        let kept = without_secret_lines(text).unwrap();
        assert_eq!(kept, b"registry=https://npm.example/\nfund = false");
        assert_eq!(without_secret_lines(&kept), None);
    }
}
