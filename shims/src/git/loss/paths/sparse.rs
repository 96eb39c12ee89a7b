//! Which ignored files a change to a sparse checkout leaves alone. git removes each tracked folder that
//! is outside the cone, with the ignored files in it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use ai_sandbox_evaluate::Invocation;
use bstr::ByteSlice;

use crate::git::porcelain;
use crate::git::repo::{Repo, Result, normalise};

/// A test for the paths, from the root, that are known to stay.
pub(super) fn stays(
    repo: &Repo,
    top: &Path,
    invocation: &Invocation,
) -> Result<impl Fn(&Path) -> bool + use<>> {
    let here = repo.pathspec_base(top);
    let named = invocation
        .operands
        .iter()
        .filter(|_| !invocation.on("stdin"));
    let mut cone: HashSet<_> = named
        .filter_map(|folder| {
            Some(
                normalise(&here.join(folder))
                    .strip_prefix(top)
                    .ok()?
                    .to_owned(),
            )
        })
        .collect();
    if (invocation.command.ends_with("add") || invocation.command.ends_with("reapply"))
        && !invocation.on("cone")
    {
        cone.extend(
            repo.git("sparse-checkout list")?
                .output()?
                .lines()
                .filter_map(porcelain::unquote),
        );
    }
    cone.remove(Path::new(""));
    let mut tracked = HashSet::new();
    repo.git_on("ls-files -z --full-name", &[])?
        .records(|record| tracked.extend(top_folder(&porcelain::path(record))))?;
    Ok(move |file: &Path| {
        top_folder(file).is_none_or(|folder| !tracked.contains(&folder))
            || file.ancestors().skip(1).any(|folder| cone.contains(folder))
    })
}

/// `None` for a file at the root.
fn top_folder(file: &Path) -> Option<PathBuf> {
    file.parent()?.iter().next().map(Into::into)
}
