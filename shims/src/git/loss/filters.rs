//! Files with a clean filter. A filter can leave things out, such as a notebook's outputs, and git then
//! takes a file for unchanged although it holds more than its blob.

use std::collections::HashSet;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::git::porcelain;
use crate::git::repo::{Repo, Result};

/// These keep every byte. Comparing would have git-lfs use the network, and saving would store the
/// plain text of what git-crypt encrypts.
const LOSSLESS: [&str; 2] = ["lfs", "git-crypt"];
/// In bytes. A larger file is saved and not compared.
const MAX_COMPARED: u64 = 32 << 20;

/// Whether the config has any filter that may leave things out.
pub(super) fn any(repo: &Repo) -> Result<bool> {
    let config = repo.config()?;
    Ok(config
        .each("filter", "clean")
        .chain(config.each("filter", "process"))
        .any(|(name, _)| !LOSSLESS.contains(&name)))
}

/// Those of `paths` that have such a filter.
pub(super) fn filtered<'p>(
    repo: &Repo,
    root: &Path,
    paths: impl Iterator<Item = &'p Path>,
) -> Result<HashSet<PathBuf>> {
    let listing =
        bstr::concat(paths.map(|path| [root.join(path).as_os_str().as_bytes(), b"\0"].concat()));
    if listing.is_empty() || !any(repo)? {
        return Ok(HashSet::new());
    }
    let output = repo
        .git("check-attr -z --stdin filter")?
        .input(&listing)?
        .output()?;
    let fields: Vec<_> = output.split(|&byte| byte == 0).collect();
    let filtered = fields.as_chunks().0.iter().filter(|[_, _, value]| {
        !["unspecified", "unset"]
            .iter()
            .chain(&LOSSLESS)
            .any(|none| none.as_bytes() == *value)
    });
    Ok(filtered
        .filter_map(|[path, _, _]| Some(porcelain::path(path).strip_prefix(root).ok()?.to_owned()))
        .collect())
}

/// Whether checking out the blob `id` is known to give the very bytes that are at `path`.
pub(super) fn checks_out_as_it_is(repo: &Repo, root: &Path, path: &Path, id: &str) -> bool {
    let compare = || -> Result<bool> {
        let file = root.join(path);
        Ok(file.symlink_metadata()?.len() <= MAX_COMPARED
            && repo
                .git("cat-file --filters --path")?
                .arg(path)
                .arg(id)
                .output()?
                == fs::read(file)?)
    };
    compare().unwrap_or(false)
}
