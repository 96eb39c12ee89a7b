//! The settings of the user's own git that come into a sandbox: their name, their habits and their ignore list.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use ai_sandbox_git::Running;
use ai_sandbox_git::config::is_true;
use ai_sandbox_git::inert::{general_form, is_inert};
use ai_sandbox_support::host;

use super::git_config::{self, Entry};
use super::places::users_config;
use crate::git::users_git;

/// The sections in which no setting runs anything, names a file or holds a secret.
const HARMLESS_SECTIONS: &str =
    "advice color column feature grep i18n init log pull rebase rerere status";
/// The other such settings, and the exceptions in those sections.
const HARMLESS_KEYS: &str = "apply.whitespace branch.autosetupmerge branch.autosetuprebase branch.sort checkout.defaultremote \
    commit.cleanup commit.verbose core.abbrev core.commentchar core.quotepath core.safecrlf core.whitespace diff.algorithm \
    diff.colormoved diff.context diff.mnemonicprefix diff.noprefix diff.renames diff.submodule fetch.prune fetch.prunetags \
    merge.conflictstyle merge.ff merge.log push.followtags submodule.recurse tag.sort";
const EXCEPTIONS: &str = "init.templatedir log.showsignature";
/// The settings that make git sign.
pub(super) const SIGNING: [&str; 4] = [
    "commit.gpgsign",
    "push.gpgsign",
    "tag.forcesignannotated",
    "tag.gpgsign",
];

#[derive(Default)]
pub(crate) struct GitSettings {
    /// The entries for the sandbox's system config.
    pub entries: Vec<Entry>,
    /// The user's global list of ignored files.
    pub ignored: Vec<u8>,
    /// The folder of hooks that the user has set for all repositories.
    pub hooks: Option<PathBuf>,
    /// Whether the user's git signs in this repository.
    pub signs: bool,
    /// The URLs of the remotes and the submodules.
    pub urls: Vec<String>,
}

impl GitSettings {
    /// Starts git, so that it can work while other questions are asked.
    pub(super) fn ask(folder: &Path) -> Option<Running> {
        users_git(folder)
            .command("config --null --list --show-scope")
            .start()
            .ok()
    }

    pub(super) fn read(answer: Option<Running>) -> Self {
        let listing = answer.and_then(|git| git.output().ok()).unwrap_or_default();
        let records = Vec::from_iter(listing.split(|byte| *byte == 0));

        let (mut settings, mut ignore_list) = (
            Self::default(),
            users_config().map(|it| it.join("git/ignore")),
        );
        let mut signs = [false; SIGNING.len()];
        for [scope, record] in records.as_chunks().0 {
            let entry = git_config::entry(record);
            let key = String::from_utf8_lossy(&entry.0).into_owned();
            let bytes = entry.1.clone().unwrap_or(b"true".into());
            let (value, is_global) = (String::from_utf8_lossy(&bytes), *scope == b"global");
            if let Some(position) = SIGNING.iter().position(|own| *own == key) {
                signs[position] = is_true(&value);
            }
            match key.as_str() {
                "user.name" | "user.email" => settings.entries.push(entry),
                _ if is_url(&key) => settings.urls.push(value.into_owned()),
                _ if !is_global => {}
                "core.excludesfile" => ignore_list = expanded(&bytes),
                "core.hookspath" => settings.hooks = expanded(&bytes),
                _ if is_harmless(&key, &value) => settings.entries.push(entry),
                _ => {}
            }
        }
        for (key, variable) in [
            ("user.name", "GIT_AUTHOR_NAME"),
            ("user.email", "GIT_AUTHOR_EMAIL"),
        ] {
            let value = env::var(variable).ok();
            settings
                .entries
                .extend(value.map(|value| (key.into(), Some(value.into()))));
        }
        settings.signs = signs.contains(&true);
        if let Some(file) = ignore_list.filter(|file| file.is_file()) {
            settings.ignored = fs::read(file).unwrap_or_default();
        }
        settings
    }
}

fn is_harmless(key: &str, value: &str) -> bool {
    let is_in = |list: &str, word: &str| list.split(' ').any(|own| own == word);
    let section = key.split('.').next().unwrap_or_default();
    if section == "alias" {
        // One for the shell, or one with settings of its own, may hold anything.
        return !value.starts_with(['!', '-']) && !value.contains("://");
    }
    let is_listed = is_in(HARMLESS_SECTIONS, section) || is_in(HARMLESS_KEYS, key);
    let is_about_a_remote = general_form(key).contains(".*.") && section != "filter";
    (is_listed && !is_in(EXCEPTIONS, key)) || (is_inert(key, value) && !is_about_a_remote)
}

/// An absolute path from a setting, in which `~` stands for the home folder.
fn expanded(value: &[u8]) -> Option<PathBuf> {
    let path = Path::new(OsStr::from_bytes(value));
    match path.strip_prefix("~") {
        Ok(rest) => Some(host::folder("HOME")?.join(rest)),
        Err(_) => path.is_absolute().then(|| path.to_owned()),
    }
}

fn is_url(key: &str) -> bool {
    let has_urls = key.starts_with("remote.") || key.starts_with("submodule.");
    has_urls && (key.ends_with(".url") || key.ends_with(".pushurl"))
}
