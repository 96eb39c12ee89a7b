//! The repositories that a workspace's remotes lead to.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::ffi::OsString;
use std::path::Path;

use ai_sandbox_gateway::access::Host;
use ai_sandbox_shims::repository_at;
use ai_sandbox_support::{At, StateFile, Versioned};
use serde::{Deserialize, Serialize};

use super::checkout::Checkout;
use super::places;
use super::ssh::SshRemote;
use crate::Result;
use crate::git::ask;

/// The remotes that have appeared while an agent was running.
#[derive(Default, Deserialize, Serialize)]
struct Added {
    /// Each git folder, with the repository that the remote leads to.
    remotes: BTreeSet<(OsString, String)>,
}

impl Versioned for Added {
    const VERSION: u32 = 1;
}

fn file() -> Result<StateFile<Added>> {
    Ok(StateFile::new(places::state()?.join("added-remotes.json")))
}

/// The repositories whose remotes have appeared during a run in the current folder's repository, in any of its worktrees.
pub(crate) fn added() -> Result<BTreeSet<String>> {
    let Some(Added { remotes }) = file()?.load()? else {
        return Ok(BTreeSet::new());
    };
    let common = Checkout::around(&env::current_dir().at("read", ".")?).map(|it| it.common);
    let own = remotes.into_iter().filter(|(folder, _)| {
        common
            .as_ref()
            .is_none_or(|common| Path::new(folder).starts_with(common))
    });
    Ok(own.map(|(_, repository)| repository).collect())
}

/// Notes a remote that has appeared in a git folder during a run, so that it is not taken for one of the user's.
pub(crate) fn note_added(git_folder: &Path, url: &str) -> Result<()> {
    if let Some(repository) = repository(url) {
        file()?.update(|added| added.remotes.insert((git_folder.into(), repository)))?;
    }
    Ok(())
}

/// Each repository as `HOST/OWNER/NAME`, with the `HOST[:PORT]` at which it may be reached over HTTPS.
pub(crate) fn of(folder: &Path) -> BTreeMap<String, Option<String>> {
    let listing = ask(folder, "remote --verbose").unwrap_or_default();
    let urls = listing
        .lines()
        .filter_map(|line| line.split_once('\t')?.1.split(' ').next());
    urls.filter_map(|url| {
        let repository = repository(url)?;
        let host = match url.split_once("://") {
            Some(("http" | "git", _)) => None,
            Some(("https", _))
                if let Some(Host {
                    port: Some(port),
                    pattern,
                }) = Host::parse(url)
                    && port != 443 =>
            {
                Some(format!("{pattern}:{port}"))
            }
            // A name with no dot is an alias that ssh does not explain.
            _ => repository
                .split('/')
                .next()
                .filter(|host| host.contains('.'))
                .map(str::to_owned),
        };
        Some((repository, host))
    })
    .collect()
}

/// The repository at a URL, if its name is plain enough to be shown and to be listed.
pub(crate) fn repository(url: &str) -> Option<String> {
    let is_plain = |c: char| c.is_alphanumeric() || "/._-~+".contains(c);
    let direct = SshRemote::parse(url).map(|it| format!("{}:{}", it.forge_host(), it.path));
    repository_at(direct.as_deref().unwrap_or(url)).filter(|name| name.chars().all(is_plain))
}
