//! Finds the files in a shared folder that decide what git runs, and others that run by themselves.

use std::ffi::OsStr;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, Permissions};

/// Files and folders that an editor, a shell or an agent runs without being asked.
const SELF_RUNNING: &[&str] = &[
    ".ai-sandbox",
    ".claude",
    ".codex",
    ".cursor",
    ".devcontainer",
    ".devcontainer.json",
    ".envrc",
    ".gemini",
    ".husky",
    ".idea",
    ".lefthook.yml",
    ".mcp.json",
    ".mise.toml",
    ".opencode",
    ".pre-commit-config.yaml",
    ".vscode",
    "git-rebase-todo",
    "lefthook.yml",
    "mise.toml",
    "opencode.json",
    "opencode.jsonc",
];

/// What a file is to git.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Config,
    /// A `commondir`, which names the folder with the config and the hooks.
    CommonDir,
    /// A `.git` that is not a folder, and so names one.
    Pointer,
    /// A hook or a file that one uses, or a folder on the way to them.
    Hook,
}

/// Paths are from the shared folder.
#[derive(Default)]
pub(super) struct Found {
    pub git_folders: Vec<PathBuf>,
    pub pointers: Vec<PathBuf>,
    pub self_running: Vec<PathBuf>,
}

/// Calls `visit` with each folder at or below `start`, and the name of each entry with whether it is a folder.
/// It follows no link.
pub(crate) fn walk(root: &Dir, start: &Path, mut visit: impl FnMut(&Path, &[(PathBuf, bool)])) {
    let mut pending = vec![start.to_owned()];
    while let Some(folder) = pending.pop() {
        let list = || -> io::Result<Vec<_>> {
            let entry = |entry: cap_std::fs::DirEntry| {
                Some((
                    PathBuf::from(entry.file_name()),
                    entry.file_type().ok()?.is_dir(),
                ))
            };
            Ok(root
                .read_dir(Path::new(".").join(&folder))?
                .flatten()
                .filter_map(entry)
                .collect())
        };
        // git can use a folder that it cannot list.
        let entries = list()
            .or_else(|_| make_usable(root, &folder).and_then(|()| list()))
            .unwrap_or_default();
        pending.extend(
            entries
                .iter()
                .filter(|(_, is_folder)| *is_folder)
                .map(|(name, _)| folder.join(name)),
        );
        visit(&folder, &entries);
    }
}

/// Gives a folder's owner all rights to it.
pub(super) fn make_usable(root: &Dir, folder: &Path) -> io::Result<()> {
    let folder = Path::new(".").join(folder);
    let mode = cap_std::fs::PermissionsExt::mode(&root.metadata(&folder)?.permissions());
    match mode & 0o700 {
        0o700 => Ok(()),
        _ => root.set_permissions(
            &folder,
            Permissions::from_std(std::fs::Permissions::from_mode(mode | 0o700)),
        ),
    }
}

/// Names are compared in any letter case, as a Mac's file system would.
pub(super) fn scan(root: &Dir) -> Found {
    let mut found = Found::default();
    let is_self_running = |part: &OsStr| {
        SELF_RUNNING
            .iter()
            .any(|name| part.eq_ignore_ascii_case(name))
    };
    walk(root, Path::new(""), |folder, entries| {
        let has = |wanted: &str| {
            entries
                .iter()
                .any(|(name, _)| name.as_os_str().eq_ignore_ascii_case(wanted))
        };
        let is_named_git = folder
            .file_name()
            .is_some_and(|name| name.eq_ignore_ascii_case(".git"));
        if is_named_git
            || (has("HEAD") && has("commondir"))
            || (has("objects") && has("refs") && (has("HEAD") || has("worktrees")))
        {
            found.git_folders.push(folder.to_owned());
        }
        let is_installed = folder.iter().any(|part| part == "node_modules");
        let is_in_one =
            folder.iter().any(is_self_running) && !folder.iter().any(|part| part == "worktrees");
        for (name, _) in entries.iter().filter(|(_, is_folder)| !is_folder) {
            if name.as_os_str().eq_ignore_ascii_case(".git") {
                found.pointers.push(folder.join(name));
            } else if !is_installed && (is_in_one || is_self_running(name.as_os_str())) {
                found.self_running.push(folder.join(name));
            }
        }
    });
    found
}

impl Found {
    /// The files that decide what git runs, as they are now. Some of them may not exist.
    pub fn controls(&self, root: &Dir) -> Vec<(PathBuf, Role)> {
        let mut controls = Vec::from_iter(
            self.pointers
                .iter()
                .map(|pointer| (pointer.clone(), Role::Pointer)),
        );
        for folder in &self.git_folders {
            let fixed = [
                ("commondir", Role::CommonDir),
                ("config", Role::Config),
                ("config.worktree", Role::Config),
                ("hooks", Role::Hook),
            ];
            controls.extend(fixed.map(|(name, role)| (folder.join(name), role)));
            if root
                .symlink_metadata(folder.join("hooks"))
                .is_ok_and(|hooks| hooks.is_dir())
            {
                walk(root, &folder.join("hooks"), |folder, entries| {
                    let hooks = entries.iter().filter(|(name, _)| {
                        name.extension().is_none_or(|ending| ending != "sample")
                    });
                    controls.extend(hooks.map(|(name, _)| (folder.join(name), Role::Hook)));
                });
            }
        }
        controls
    }
}
