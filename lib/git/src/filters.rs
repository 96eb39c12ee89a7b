//! Files with a clean filter. A filter can leave things out, such as a notebook's outputs, and git then
//! takes a file for unchanged although it holds more than its blob.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::{ObjectId, Repo, Result, porcelain};

/// The filters that keep every byte. Comparing would have git-lfs use the network, and saving would store the
/// plain text of what git-crypt encrypts.
const LOSSLESS: [&str; 2] = ["lfs", "git-crypt"];
/// The largest file that is compared, in bytes. A larger one is saved.
const MAX_COMPARED: u64 = 32 << 20;

/// Whether the config has any filter that may leave things out.
pub fn any(repo: &Repo) -> Result<bool> {
    let config = repo.config()?;
    let mut filters = config
        .each("filter", "clean")
        .chain(config.each("filter", "process"));
    Ok(filters.any(|(name, _)| !LOSSLESS.contains(&name)))
}

/// Those of `paths` that have such a filter.
pub fn filtered(
    repo: &Repo,
    root: &Path,
    paths: impl IntoIterator<Item = impl AsRef<Path>>,
) -> Result<HashSet<PathBuf>> {
    let (listing, mut filtered) = (porcelain::listing(root, paths), HashSet::new());
    if listing.is_empty() || !any(repo)? {
        return Ok(filtered);
    }
    let query = repo.git("check-attr -z --stdin filter");
    let output = query.input(listing).output()?;
    let fields: Vec<_> = output.split(|&byte| byte == 0).collect();
    for [path, _, value] in fields.as_chunks().0 {
        let mut harmless = ["unspecified", "unset"].iter().chain(&LOSSLESS);
        if !harmless.any(|name| name.as_bytes() == *value)
            && let Ok(path) = porcelain::path(path).strip_prefix(root)
        {
            filtered.insert(path.to_owned());
        }
    }
    Ok(filtered)
}

/// Whether checking out the blob `id` is known to give the very bytes that are at `path`.
pub fn checks_out_as_it_is(repo: &Repo, root: &Path, path: &Path, id: ObjectId) -> bool {
    let compare = || -> Result<bool> {
        let file = root.join(path);
        Ok(file.symlink_metadata()?.len() <= MAX_COMPARED
            && repo.filtered_blob(id, path).output()? == fs::read(file)?)
    };
    compare().unwrap_or(false)
}
