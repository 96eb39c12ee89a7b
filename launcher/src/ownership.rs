//! Lends a workspace that belongs to root to the agent's user, who could not write to it otherwise.

use std::fs;
use std::path::{Path, PathBuf};

use ai_sandbox_support::At;
use cap_std::ambient_authority;
use cap_std::fs::{Dir, MetadataExt};
use rustix::fs::{AtFlags, Gid, Uid, chownat};

use crate::Result;
use crate::guard::walk;
use crate::project::Project;

/// The state file that says what is lent to whom, so that it is given back even after a kill.
const LOAN: &str = "loan.json";
const FORMAT: u32 = 1;

pub(crate) fn lend(project: &Project, folders: Vec<PathBuf>, user: (u32, u32)) -> Result<()> {
    let file = project.state(LOAN)?;
    fs::write(
        &file,
        serde_json::json!([FORMAT, user.0, folders]).to_string(),
    )
    .at("write", &file)?;
    folders
        .iter()
        .try_for_each(|folder| transfer(folder, 0, user))
}

/// Gives root what was lent, and what the agent has made there.
pub(crate) fn take_back(project: &Project) -> Result<()> {
    let file = project.state(LOAN)?;
    if let Some((FORMAT, user, folders)) = fs::read(&file)
        .ok()
        .and_then(|json| serde_json::from_slice::<(u32, u32, Vec<PathBuf>)>(&json).ok())
    {
        folders
            .iter()
            .try_for_each(|folder| transfer(folder, user, (0, 0)))?;
        fs::remove_file(&file).at("remove", &file)?;
    }
    Ok(())
}

/// Changes the owner of all that `from` owns in a folder. The kernel clears a file's set-user-id bit when it does so.
pub(crate) fn transfer(folder: &Path, from: u32, (user, group): (u32, u32)) -> Result<()> {
    let root = Dir::open_ambient_dir(folder, ambient_authority()).at("open", folder)?;
    walk(&root, Path::new("."), |path, entries| {
        let Ok(folder) = root.open_dir(path) else {
            return;
        };
        let files = entries
            .iter()
            .filter(|(_, is_folder)| !is_folder)
            .map(|(name, _)| name.as_path());
        for name in files.chain([Path::new(".")]) {
            // A file of root's with several links may also be somewhere else.
            if folder.symlink_metadata(name).is_ok_and(|about| {
                about.uid() == from && (from != 0 || about.is_dir() || about.nlink() == 1)
            }) {
                let _ = chownat(
                    &folder,
                    name,
                    Some(Uid::from_raw(user)),
                    Some(Gid::from_raw(group)),
                    AtFlags::SYMLINK_NOFOLLOW,
                );
            }
        }
    });
    Ok(())
}
