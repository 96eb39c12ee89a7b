//! Which ignored files a change to a sparse checkout leaves alone. git removes each tracked folder that
//! is outside the cone, with the ignored files in it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use ai_sandbox_evaluate::Invocation;
use ai_sandbox_git::repo::normalise;
use ai_sandbox_git::{Repo, Result, porcelain};
use bstr::ByteSlice;

/// A test for the paths, from the root, that are known to stay.
pub(super) fn stays(
    repo: &Repo,
    top: &Path,
    invocation: &Invocation,
) -> Result<impl Fn(&Path) -> bool + use<>> {
    let (here, mut cone) = (repo.pathspec_base(top), HashSet::new());
    if !invocation.on("stdin") {
        for folder in &invocation.operands {
            let folder = normalise(&here.join(folder));
            cone.extend(folder.strip_prefix(top).map(Path::to_owned));
        }
    }
    let keeps_cone = invocation.command.ends_with("add") || invocation.command.ends_with("reapply");
    if keeps_cone && !invocation.on("cone") {
        let listing = repo.git("sparse-checkout list").output()?;
        cone.extend(listing.lines().filter_map(porcelain::unquote));
    }
    cone.remove(Path::new(""));
    let mut tracked = HashSet::new();
    repo.index(&[], |path, _| tracked.extend(top_folder(&path)))?;
    Ok(move |file: &Path| {
        top_folder(file).is_none_or(|folder| !tracked.contains(&folder))
            || file.ancestors().skip(1).any(|folder| cone.contains(folder))
    })
}

/// The first folder in a file's path; `None` for a file at the root.
fn top_folder(file: &Path) -> Option<PathBuf> {
    file.parent()?.iter().next().map(Into::into)
}
