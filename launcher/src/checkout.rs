//! The repository around the workspace, as the user's own git sees it, and how to mount it so that git works inside.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use ai_sandbox_image::on_path;

use crate::project::holds_home;

pub(crate) const WORKSPACE: &str = "/workspace";

/// The user's git. None of the commands that it is given runs anything from a repository's config.
pub(crate) fn git(folder: &Path) -> Command {
    let mut git = Command::new(
        on_path("git")
            .into_iter()
            .next()
            .unwrap_or("/usr/bin/git".into()),
    );
    git.current_dir(folder).stdin(Stdio::null()).args([
        "-c",
        "safe.directory=*",
        "-c",
        "core.fsmonitor=false",
    ]);
    git
}

/// What git prints, or `None` if it fails or prints nothing.
pub(crate) fn ask(folder: &Path, arguments: &str) -> Option<String> {
    let output = git(folder)
        .args(arguments.split(' '))
        .output()
        .ok()
        .filter(|output| output.status.success())?;
    Some(
        String::from_utf8(output.stdout)
            .ok()?
            .trim_end_matches('\n')
            .to_owned(),
    )
    .filter(|text| !text.is_empty())
}

/// What git prints, or else an error with its message.
pub(crate) fn output(action: &'static str, git: &mut Command) -> crate::Result<Vec<u8>> {
    let message = match git.output() {
        Ok(output) if output.status.success() => return Ok(output.stdout),
        Ok(output) => String::from_utf8_lossy(&output.stderr).trim().to_owned(),
        Err(error) => error.to_string(),
    };
    Err(crate::LaunchError::Git { action, message })
}

pub(crate) struct Checkout {
    /// The top of the working tree.
    pub top: PathBuf,
    /// The folder with the objects, refs and config, which linked worktrees share.
    pub common: PathBuf,
}

/// A folder of the host's, and where it is inside.
#[derive(Clone)]
pub(crate) struct Shared {
    pub host: PathBuf,
    pub inside: PathBuf,
    pub is_writable: bool,
}

impl Checkout {
    /// `None` if the workspace is in no repository, or in one that it should not open up.
    pub fn around(workspace: &Path) -> Option<Self> {
        let path = |option: &str| {
            fs::canonicalize(workspace.join(ask(workspace, &format!("rev-parse {option}"))?)).ok()
        };
        let (top, own, common) = (
            path("--show-toplevel")?,
            path("--git-dir")?,
            path("--git-common-dir")?,
        );
        // A `.git` file can name any repository, so that one has to name this working tree in turn.
        let named_back = || {
            let linked = fs::read_to_string(own.join("gitdir"))
                .ok()
                .map(|file| own.join(file.trim_end()).with_file_name(""));
            fs::canonicalize(
                linked
                    .or_else(|| Some(own.join(ask(workspace, "config --local core.worktree")?)))?,
            )
            .ok()
        };
        let is_its_own = own.starts_with(&top) || named_back().as_ref() == Some(&top);
        let is_part = top == workspace
            || (workspace.starts_with(&top)
                && !holds_home(&top)
                && ask(workspace, "check-ignore .").is_none());
        (is_its_own && is_part && !holds_home(&common)).then_some(Self { top, common })
    }
}

/// The folders to mount. The workspace comes first.
///
/// Those that git finds by a relative path keep their places relative to each other, below `/workspace`. A linked
/// worktree names its repository by an absolute path, so that is mounted at the same path.
pub(crate) fn shared_folders(workspace: &Path, checkout: Option<&Checkout>) -> Vec<Shared> {
    let Some(Checkout { top, common }) = checkout else {
        return vec![Shared {
            host: workspace.to_owned(),
            inside: WORKSPACE.into(),
            is_writable: true,
        }];
    };
    let is_absolute = !common.starts_with(top)
        && fs::read_to_string(top.join(".git")).is_ok_and(|link| link.starts_with("gitdir: /"));
    let base = top
        .ancestors()
        .find(|base| is_absolute || common.starts_with(base))
        .unwrap_or(top);
    let share = |host: &Path, is_writable| {
        let below = Path::new(WORKSPACE).join(host.strip_prefix(base).unwrap_or(host));
        Shared {
            host: host.to_owned(),
            inside: below.components().collect(),
            is_writable,
        }
    };
    let mut folders = vec![share(workspace, true)];
    // Without the rest of the working tree, git would take its files for deleted.
    folders.extend((top != workspace).then(|| share(top, false)));
    folders.extend((!common.starts_with(workspace)).then(|| share(common, true)));
    folders
}

/// The system config of git inside. `identity` is the name and the e-mail address for commits.
pub(crate) fn system_config(identity: &[(&str, String)], has_github_token: bool) -> String {
    let mut entries = vec![
        ("include.path", "/etc/gitconfig"),
        ("safe.directory", "*"),
        ("push.autoSetupRemote", "true"),
    ];
    entries.extend(identity.iter().map(|(key, value)| (*key, value.as_str())));
    if has_github_token {
        let ssh = ["git@github.com:", "ssh://git@github.com/"]
            .map(|start| ("url.https://github.com/.insteadOf", start));
        entries.extend(
            [(
                "credential.https://github.com.helper",
                "!gh auth git-credential",
            )]
            .into_iter()
            .chain(ssh),
        );
    }
    String::from_utf8_lossy(&render_config(
        entries
            .iter()
            .map(|(key, value)| (key.as_bytes(), Some(value.as_bytes()))),
    ))
    .into_owned()
}

/// The user's own, or else one that says that there was none.
pub(crate) fn identity(workspace: Option<&Path>) -> Vec<(&'static str, String)> {
    let parts = [
        ("user.name", "GIT_AUTHOR_NAME", "ai-sandbox"),
        ("user.email", "GIT_AUTHOR_EMAIL", "agent@ai-sandbox.invalid"),
    ];
    let own = |key, variable| {
        workspace.and_then(|folder| {
            std::env::var(variable)
                .ok()
                .or_else(|| ask(folder, &format!("config --get {key}")))
        })
    };
    parts
        .map(|(key, variable, fallback)| (key, own(key, variable).unwrap_or(fallback.to_owned())))
        .into()
}

/// A config file with these keys and values, in order.
pub(crate) fn render_config<'a>(
    entries: impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)>,
) -> Vec<u8> {
    let quoted = |text: &[u8]| {
        let escaped = text.iter().flat_map(|byte| match byte {
            b'\n' => b"\\n".to_vec(),
            b'"' | b'\\' => vec![b'\\', *byte],
            _ => vec![*byte],
        });
        [b"\"", &escaped.collect::<Vec<_>>()[..], b"\""].concat()
    };
    let (mut file, mut previous) = (Vec::new(), None);
    for (key, value) in entries {
        let (head, name) = key.split_at(key.iter().rposition(|byte| *byte == b'.').unwrap_or(0));
        if previous.replace(head) != Some(head) {
            let (section, subsection) = head.split_at(
                head.iter()
                    .position(|byte| *byte == b'.')
                    .unwrap_or(head.len()),
            );
            let subsection = subsection
                .get(1..)
                .map(|name| [b" ", &quoted(name)[..]].concat())
                .unwrap_or_default();
            file.extend([b"[", section, &subsection, b"]\n"].concat());
        }
        let value = value
            .map(|value| [b" = ", &quoted(value)[..]].concat())
            .unwrap_or_default();
        file.extend([b"\t", name.get(1..).unwrap_or_default(), &value, b"\n"].concat());
    }
    file
}
