//! The check that ends a run. Only this one covers files in the working tree, which the agent may be working on until then.

use std::path::{Path, PathBuf};

use ai_sandbox_support::message::{some_of, word};
use cap_std::fs::Dir;

use super::alerts::Alerts;
use super::aside::Writer;
use super::baseline::Baseline;
use super::config::name_new_remotes;
use super::node::Node;
use super::scan::{Role, scan};
use super::self_running::{self, Runs};
use super::sweep::{Moment, Sweep};
use crate::config::git_config::parse;
use crate::git::users_git;

/// Sets aside what could run, and tells the user. Returns false if something had to stay. `folders` are all that are
/// checked, and `is_users` says whether only the user can have changed what is at an absolute path.
pub(super) fn last_check(
    root: &Dir,
    baseline: &Baseline,
    folders: &[PathBuf],
    is_users: impl Fn(&Path) -> bool,
    alerts: &Alerts,
) -> bool {
    let (found, folder) = (scan(root), Path::new(&baseline.folder));
    let sweep = Sweep {
        writer: Writer { root, path: folder },
        baseline,
        folders,
        moment: Moment::AtTheEnd,
    };
    let mut controls = found.controls(root);
    for path in &baseline.in_working_tree {
        controls.push((PathBuf::from(path), Role::Hook));
    }
    let mut is_clean = true;
    let mut tell = |path: &Path, outcome: std::io::Result<Option<String>>| match outcome {
        Ok(done) => done.into_iter().for_each(|it| alerts.raise(it)),
        Err(error) => {
            is_clean = false;
            alerts.raise(format!(
                "warning: do not use git here before you have looked at {}, which could not be set aside: {error}",
                word(path)
            ));
        }
    };
    for (path, role) in controls {
        if let Some(now) = sweep.changed(&path)
            && !is_users(&folder.join(&path))
        {
            tell(&path, sweep.check(&path, role, &now));
            if let (Role::Config, Some(before)) = (role, baseline.get(&path)) {
                let entries = |node: Option<&Node>| {
                    node.and_then(Node::bytes)
                        .and_then(parse)
                        .unwrap_or_default()
                };
                name_new_remotes(
                    &folder.join(&path).with_file_name(""),
                    &entries(Some(before)),
                    &entries(Node::at(root, &path).as_ref()),
                );
            }
        }
    }
    let mut to_name = Vec::new();
    for path in baseline.changed(root, found.self_running) {
        if root.symlink_metadata(&path).is_err() || is_users(&folder.join(&path)) {
            continue;
        }
        // A change to a tracked file shows in `git status`, and may be the very work that was asked for.
        if self_running::of(&path) == Some(Runs::Unasked) && !is_tracked(&folder.join(&path)) {
            tell(&path, sweep.set_aside(&path, "a tool of yours").map(Some));
        } else {
            to_name.push(path);
        }
    }
    for part in to_name.chunks(5).take(20) {
        alerts.raise(format!(
            "look at these before you open the folder, since they have changed and can run by themselves: {}",
            some_of(part)
        ));
    }
    is_clean
}

fn is_tracked(file: &Path) -> bool {
    let git = users_git(&file.with_file_name("")).options(["--literal-pathspecs"]);
    let listing = git.command("ls-files --error-unmatch --");
    listing
        .arg(file.file_name().unwrap_or_default())
        .output()
        .is_ok()
}
