//! The user's own programs, as the launcher runs them in a folder that an agent may have written to.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use ai_sandbox_git::{Git, GitCommand, GitError};
use ai_sandbox_image::on_path;
use ai_sandbox_support::host;

/// How long git may take to read a repository.
const PATIENCE: Duration = Duration::from_secs(30);

/// The first program of this name on the PATH that lies outside the current project. An agent can write to one in
/// there, such as in an active `.venv`.
pub(crate) fn trusted_program(name: &str) -> Option<PathBuf> {
    static PROJECT: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
        let here = env::current_dir().ok()?;
        let home = host::folder("HOME").and_then(|home| home.canonicalize().ok());
        let below_home =
            |folder: &&Path| !home.as_deref().unwrap_or("/".as_ref()).starts_with(folder);
        let mut folders = here.ancestors().take_while(below_home).peekable();
        let first = *folders.peek()?;
        Some(
            folders
                .find(|folder| folder.join(".git").exists())
                .unwrap_or(first)
                .to_owned(),
        )
    });
    let is_in_project = |path: &Path| match (&*PROJECT, path.canonicalize()) {
        (Some(project), Ok(real)) => real.starts_with(project),
        _ => false,
    };
    let mut programs = on_path(name).into_iter();
    programs.find(|program| !program.ancestors().any(is_in_project))
}

/// The user's git. None of the commands that it is given runs anything from a repository's config. It reaches no remote
/// either, for which a partial clone would run that remote's programs.
pub(crate) fn users_git(folder: &Path) -> Git {
    static PROGRAM: LazyLock<PathBuf> =
        LazyLock::new(|| trusted_program("git").unwrap_or("/usr/bin/git".into()));
    // Unlike a setting, these variables outrank whatever the repository's config allows.
    let variables = [("GIT_ALLOW_PROTOCOL", "none"), ("GIT_NO_LAZY_FETCH", "1")];
    let git = Git::new(&*PROGRAM).at(folder).variables(variables);
    git.settings(["safe.directory=*", "core.fsmonitor=false"])
}

/// Like [`users_git`], for a fetch from a repository that the caller names by its path.
pub(crate) fn fetching_git(folder: &Path) -> Git {
    users_git(folder).variables([("GIT_ALLOW_PROTOCOL", "file")])
}

/// The user's git for the repository at the top of a working tree, which an agent may have left in any state. It looks for
/// no other repository, and runs no hook.
pub(crate) fn wary_git(top: &Path) -> Git {
    let git = users_git(top).options(["--no-replace-objects", "--no-optional-locks"]);
    let git = git.settings(["core.hooksPath=/dev/null"]);
    git.variables([("GIT_CEILING_DIRECTORIES", top.parent().unwrap_or(top))])
}

/// What a command of [`wary_git`] prints. A named pipe in the place of one of git's files cannot keep it waiting for ever.
pub(crate) fn answer(command: GitCommand) -> Result<Vec<u8>, GitError> {
    command.start()?.output_within(PATIENCE)
}

/// What `git WORDS` prints, or `None` if it fails or prints nothing.
pub(crate) fn ask(folder: &Path, words: &str) -> Option<String> {
    let answer = users_git(folder).command(words).text().ok();
    answer.filter(|text| !text.is_empty())
}
