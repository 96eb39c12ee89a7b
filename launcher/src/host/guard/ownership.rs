//! Lends a workspace that belongs to root to a container's user, who could not write to it otherwise. Each file keeps its group.

use std::path::{Path, PathBuf};

use ai_sandbox_support::{At, StateFile, Versioned, files};
use cap_std::ambient_authority;
use cap_std::fs::{Dir, MetadataExt};
use rustix::fs::{AtFlags, Gid, Uid, chownat};
use rustix::process::geteuid;
use serde::{Deserialize, Serialize};

use super::scan::walk;
use crate::Result;
use crate::config::Spec;
use crate::config::places::Workspace;
use crate::config::values::User;

/// What is lent to whom. It is stored, so that it is given back even after a kill.
#[derive(Deserialize, Serialize)]
struct Loan {
    user: u32,
    /// The group that the agent gives to new files.
    group: Option<u32>,
    folders: Vec<PathBuf>,
}

impl Versioned for Loan {
    const VERSION: u32 = 2;

    /// Format 1 is a list of its version, the user and the folders.
    fn migrate(_: Option<u32>, bytes: &[u8]) -> Option<Self> {
        match serde_json::from_slice(bytes).ok()? {
            (1, user, folders) => Some(Self {
                user,
                group: None,
                folders,
            }),
            _ => None,
        }
    }
}

fn file(workspace: &Workspace) -> Result<StateFile<Loan>> {
    Ok(StateFile::new(workspace.state("loan.json")?))
}

pub(super) fn lend(spec: &Spec) -> Result<()> {
    let loan = Loan {
        user: spec.user.0,
        group: Some(spec.user.1),
        folders: Vec::from_iter(spec.writable_folders().map(|folder| folder.source.clone())),
    };
    file(&spec.workspace)?.store(&loan)?;
    for folder in &loan.folders {
        transfer(folder, User(0, 0), User(spec.user.0, 0))?;
    }
    Ok(())
}

/// Gives root what was lent, and what the agent has made there.
pub(super) fn take_back(workspace: &Workspace) -> Result<()> {
    let file = file(workspace)?;
    if let Some(loan) = file.load()? {
        for folder in loan.folders.iter().filter(|folder| folder.exists()) {
            let agent = User(loan.user, loan.group.unwrap_or(loan.user));
            transfer(folder, agent, User(0, 0))?;
        }
        files::remove(file.path())?;
    }
    Ok(())
}

/// Gives the owner of a folder what root's git has just made in it.
pub(in crate::host) fn return_to_owner(folder: &Path) -> Result<()> {
    let owner = Dir::open_ambient_dir(folder, ambient_authority()).and_then(|it| it.dir_metadata());
    let owner = owner.at("read", folder)?;
    if geteuid().is_root() && owner.uid() != 0 {
        transfer(folder, User(0, 0), User(owner.uid(), owner.gid()))?;
    }
    Ok(())
}

/// Changes the owner of all that `from` owns in a folder, and the group too where that is `from`'s. The kernel clears a
/// file's set-id bits when it does so.
fn transfer(folder: &Path, from: User, to: User) -> Result<()> {
    let root = Dir::open_ambient_dir(folder, ambient_authority()).at("open", folder)?;
    walk(&root, Path::new("."), |path, listing| {
        let Ok(folder) = root.open_dir(path) else {
            return;
        };
        for name in listing.files.iter().chain([&".".into()]) {
            // A file of root's with several links may also be somewhere else.
            if let Ok(about) = folder.symlink_metadata(name)
                && about.uid() == from.0
                && (from.0 != 0 || about.is_dir() || about.nlink() == 1)
            {
                let group = if about.gid() == from.1 {
                    to.1
                } else {
                    about.gid()
                };
                let (user, group) = (Some(Uid::from_raw(to.0)), Some(Gid::from_raw(group)));
                let _ = chownat(&folder, name, user, group, AtFlags::SYMLINK_NOFOLLOW);
            }
        }
    });
    Ok(())
}
