//! Which changes to a repository's config the host may have: those that run nothing, and send no push elsewhere.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use ai_sandbox_git::inert::{general_form, is_inert};
use ai_sandbox_support::message::word;

use crate::config::git_config::Entry;
use crate::config::remotes;
use crate::{say, warn};

/// The keys that choose where the user's own push goes.
const PUSH_DEFAULTS: &[&str] = &["branch.*.pushremote", "push.default", "remote.pushdefault"];
const URLS: &[&str] = &["remote.*.pushurl", "remote.*.url"];
/// The keys that the agent may set, but not change.
const SET_ONCE: &[&str] = &["branch.*.remote", "submodule.*.url"];

/// A changed config, taken apart.
pub(super) struct Vetted {
    /// What the config should be. The user's own value is back for each key that is refused.
    pub kept: Vec<Entry>,
    pub refused: Vec<Vec<u8>>,
}

/// Compares a config with the `trusted` one. `is_safe_path` judges a path, given the general form of its key.
pub(super) fn vet(
    trusted: &[Entry],
    changed: Vec<Entry>,
    is_safe_path: impl Fn(&str, &str) -> bool,
) -> Vetted {
    let (mut kept, mut refused) = (Vec::new(), Vec::new());
    for entry in changed {
        let value = str::from_utf8(entry.1.as_deref().unwrap_or_default());
        let is_safe = value.is_ok_and(|path| is_safe_path(&form_of(&entry.0), path));
        if trusted.contains(&entry) || is_safe || may_be_added(&entry, trusted) {
            kept.push(entry);
        } else {
            refused.push(entry.0);
        }
    }
    // Taking a default or a URL away sends a push elsewhere too, unless its whole remote or branch goes.
    for entry in trusted.iter().filter(|own| !kept.contains(own)) {
        let form = form_of(&entry.0);
        let is_about_pushes =
            PUSH_DEFAULTS.contains(&form.as_str()) || URLS.contains(&form.as_str());
        if is_about_pushes && (!form.contains('*') || has_section_of(&kept, &entry.0)) {
            refused.push(entry.0.clone());
        }
    }
    refused.sort();
    refused.dedup();
    let replaced = trusted
        .iter()
        .filter(|own| refused.contains(&own.0) && !kept.contains(own));
    kept.extend(Vec::from_iter(replaced.cloned()));
    Vetted { kept, refused }
}

pub(super) fn may_be_added((key, value): &Entry, trusted: &[Entry]) -> bool {
    let form = form_of(key);
    // No listing shows an upstream that is a URL.
    let is_hidden =
        form == "branch.*.remote" && value.as_ref().is_some_and(|it| it.contains(&b':'));
    let redirects = is_hidden
        || PUSH_DEFAULTS.contains(&form.as_str())
        || (URLS.contains(&form.as_str()) && has_section_of(trusted, key))
        || (SET_ONCE.contains(&form.as_str()) && trusted.iter().any(|(own, _)| own == key));
    !redirects && runs_nothing(key, value.as_deref())
}

/// Tells the user of each remote that a config has gained, since a branch may push there.
pub(super) fn name_new_remotes(git_folder: &Path, before: &[Entry], now: &[Entry]) {
    let is_new =
        |(key, _): &&Entry| URLS.contains(&form_of(key).as_str()) && !has_section_of(before, key);
    for url in now
        .iter()
        .filter(is_new)
        .filter_map(|(_, url)| url.as_ref())
    {
        if let Err(error) = remotes::note_added(git_folder, &String::from_utf8_lossy(url)) {
            warn(
                "a new remote could not be marked as added during a run",
                error,
            );
        }
    }
    for (key, url) in now.iter().filter(is_new).take(10) {
        let [key, url] =
            [key, url.as_ref().unwrap_or(key)].map(|text| word(OsStr::from_bytes(text)));
        say(format_args!(
            "a remote was added during this run: {key} is {url}"
        ));
    }
}

/// Whether the host should lose an entry that a sandbox has taken out of its own copy.
pub(super) fn may_be_removed((key, value): &Entry) -> bool {
    runs_nothing(key, value.as_deref())
        && !key.starts_with(b"remote.")
        && !key.starts_with(b"filter.")
}

fn runs_nothing(key: &[u8], value: Option<&[u8]>) -> bool {
    match (
        str::from_utf8(key),
        str::from_utf8(value.unwrap_or_default()),
    ) {
        (Ok(key), Ok(value)) => is_inert(key, value),
        _ => false,
    }
}

fn form_of(key: &[u8]) -> String {
    general_form(&String::from_utf8_lossy(key))
}

/// Whether any of the entries is in the same section and subsection as `key`.
fn has_section_of(entries: &[Entry], key: &[u8]) -> bool {
    let section = |key: &[u8]| {
        key.rsplitn(2, |byte| *byte == b'.')
            .nth(1)
            .map(<[u8]>::to_vec)
    };
    entries.iter().any(|(own, _)| section(own) == section(key))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entries(text: &str) -> Vec<Entry> {
        let pairs = text
            .split_whitespace()
            .filter_map(|pair| pair.split_once('='));
        pairs
            .map(|(key, value)| (key.into(), Some(value.into())))
            .collect()
    }

    #[test]
    fn no_change_sends_the_users_push_elsewhere() {
        let (url, no_push) = ("remote.o.url=https://a.test/r", "remote.o.pushurl=nowhere");
        let trusted = entries(&format!("{url} {no_push} branch.main.remote=o"));
        for (changed, refused) in [
            (
                format!("{url} {no_push} remote.new.url=https://b.test/r branch.fix.remote=new"),
                "",
            ),
            ("branch.main.remote=o".to_owned(), ""),
            (
                format!("{url} {no_push} branch.fix.remote=https://b.test/r"),
                "branch.fix.remote",
            ),
            (
                format!("remote.o.url=https://b.test/r {no_push}"),
                "remote.o.url",
            ),
            (
                format!("{url} remote.o.url=https://b.test/r {no_push}"),
                "remote.o.url",
            ),
            (url.to_owned(), "remote.o.pushurl"),
            (
                format!("{url} {no_push} branch.main.remote=new"),
                "branch.main.remote",
            ),
            (
                format!("{url} {no_push} remote.pushdefault=new push.default=matching"),
                "push.default remote.pushdefault",
            ),
        ] {
            let vetted = vet(&trusted, entries(&changed), |_, _| false);
            assert_eq!(vetted.refused.join(&b' '), refused.as_bytes(), "{changed}");
            for key in &vetted.refused {
                let values =
                    |all: &[Entry]| Vec::from_iter(all.iter().filter(|it| it.0 == *key).cloned());
                assert_eq!(values(&vetted.kept), values(&trusted), "{changed}");
            }
        }
    }
}
