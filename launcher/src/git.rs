//! The user's own git, as the launcher runs it in a folder that an agent may have written to.

use std::path::Path;

use ai_sandbox_git::Git;
use ai_sandbox_image::on_path;

/// The first git on the PATH. None of the commands that it is given runs anything from a repository's config.
pub(crate) fn users_git(folder: &Path) -> Git {
    let program = on_path("git").into_iter().next();
    let git = Git::new(program.unwrap_or("/usr/bin/git".into())).at(folder);
    git.settings(["safe.directory=*", "core.fsmonitor=false"])
}

/// What `git WORDS` prints, or `None` if it fails or prints nothing.
pub(crate) fn ask(folder: &Path, words: &str) -> Option<String> {
    let answer = users_git(folder).command(words).text().ok();
    answer.filter(|text| !text.is_empty())
}
