//! The repository that a clone is made from. It has the user's branches and tags and those of `origin`, with only the objects
//! that these lead to. So it has none of the user's config, stashes or saves.
//!
//! The objects are in a pool that all clones of a workspace borrow from. Each new tip adds a pack, and none is ever taken out.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use ai_sandbox_git::porcelain;
use ai_sandbox_support::{At, Lock, StateFile, Versioned, Wait, files};
use serde::{Deserialize, Serialize};

use crate::config::Spec;
use crate::config::checkout::Checkout;
use crate::config::clones::POOL;
use crate::config::places::SandboxFolder;
use crate::git::wary_git;
use crate::host::runs::record::Refs;
use crate::{LaunchError, Result};

/// The refs that a clone gets.
const OFFERED: [&str; 3] = ["refs/heads/", "refs/remotes/origin/", "refs/tags/"];

/// What the pool has.
#[derive(Default, Deserialize, Serialize)]
struct Pooled {
    /// The tips that were offered last. The pool has all that they lead to.
    tips: BTreeSet<String>,
    /// The commits at which a shallow repository's history ended then.
    shallow: Option<String>,
}

impl Versioned for Pooled {
    const VERSION: u32 = 1;
}

/// Writes the repository for a sandbox with a clone. Returns the arguments with which `enter` makes the clone from it.
pub(in crate::host) fn offer(
    spec: &Spec,
    checkout: &Checkout,
    refs: &Refs,
) -> Result<Vec<OsString>> {
    let Some(head) = &refs.head.commit else {
        return Err(LaunchError::Unusable(
            "--clone needs a repository with a commit",
        ));
    };
    let mut offered = refs.ids.clone();
    offered.retain(|name, _| OFFERED.iter().any(|start| name.starts_with(start)));
    let wanted = Pooled {
        tips: offered.values().chain([head]).cloned().collect(),
        shallow: files::read_text(&checkout.common.join("shallow"))?,
    };
    fill_pool(&spec.workspace.state(POOL)?, checkout, &wanted)?;

    let source = SandboxFolder::of(&spec.config.name)?.clone_source();
    make_folders(&source, &["objects", "refs"])?;
    let mut config = "[core]\n\tbare = true\n".to_owned();
    if head.len() == 64 {
        config += "\trepositoryformatversion = 1\n[extensions]\n\tobjectformat = sha256\n";
    }
    let listing = String::from_iter(offered.iter().map(|(name, id)| format!("{id} {name}\n")));
    let mut contents = vec![
        ("config", config),
        ("HEAD", format!("{head}\n")),
        ("packed-refs", listing),
    ];
    contents.extend(wanted.shallow.map(|commits| ("shallow", commits)));
    files::remove(&source.join("shallow"))?;
    for (name, text) in contents {
        let file = source.join(name);
        fs::write(&file, text).at("write", &file)?;
        fs::set_permissions(&file, Permissions::from_mode(0o644)).at("write", &file)?;
    }

    let mut arguments = vec![format!("--clone-at={head}")];
    let branch = refs
        .head
        .branch
        .as_deref()
        .and_then(|it| it.strip_prefix("refs/heads/"));
    arguments.extend(branch.map(|name| format!("--branch={name}")));
    arguments.extend(checkout.origin().map(|url| format!("--origin={url}")));
    Ok(arguments.into_iter().map(Into::into).collect())
}

/// Makes a folder and some in it, for any user of a sandbox to read.
fn make_folders(top: &Path, inner: &[&str]) -> Result<()> {
    for folder in [""].iter().chain(inner).map(|name| top.join(name)) {
        fs::create_dir_all(&folder).at("create", &folder)?;
        fs::set_permissions(&folder, Permissions::from_mode(0o755)).at("create", &folder)?;
    }
    Ok(())
}

/// Adds a pack with the objects that the pool lacks.
fn fill_pool(pool: &Path, checkout: &Checkout, wanted: &Pooled) -> Result<()> {
    make_folders(pool, &["pack"])?;
    let _lock = Lock::exclusive(pool, Wait::Forever)?;
    let file = StateFile::<Pooled>::new(pool.join("pooled.json"));
    // With no list, or after the history has been deepened, everything is packed again.
    let pooled = file
        .load()
        .ok()
        .flatten()
        .filter(|it| it.shallow == wanted.shallow);
    let pooled = pooled.unwrap_or_default().tips;
    if wanted.tips.is_subset(&pooled) {
        return Ok(());
    }
    let new = wanted.tips.difference(&pooled).map(|id| format!("{id}\n"));
    let revisions = String::from_iter(new.chain(pooled.iter().map(|id| format!("^{id}\n"))));
    // git writes a pack in its object folder before it names it, so for this call the pool is that.
    let git = wary_git(&checkout.top).settings(["core.sharedRepository=0644"]);
    let git = git.variables([
        ("GIT_OBJECT_DIRECTORY", OsString::from(pool)),
        (
            "GIT_ALTERNATE_OBJECT_DIRECTORIES",
            porcelain::quote(&checkout.common.join("objects")).into(),
        ),
    ]);
    let words = "pack-objects --quiet --revs --non-empty --delta-base-offset --missing=allow-any";
    let packing = git
        .command(words)
        .arg(pool.join("pack/pack"))
        .input(revisions);
    packing
        .run()
        .map_err(LaunchError::git("copy the commits for the clone"))?;
    Ok(file.store(wanted)?)
}
