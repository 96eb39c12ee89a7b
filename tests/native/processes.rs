//! Finds the processes of a test's own sandboxes.

use std::fs;

use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use crate::project::Project;

fn file_of(pid: u32, name: &str) -> String {
    String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{name}")).unwrap_or_default())
        .into_owned()
}

/// The process below `parent` whose first argument is `role`.
pub fn descendant(parent: u32, role: &str) -> Option<u32> {
    for task in fs::read_dir(format!("/proc/{parent}/task")).ok()?.flatten() {
        let children = fs::read_to_string(task.path().join("children")).unwrap_or_default();
        for child in children.split_whitespace().flat_map(str::parse) {
            if file_of(child, "cmdline").split('\0').nth(1) == Some(role) {
                return Some(child);
            }
            if let Some(found) = descendant(child, role) {
                return Some(found);
            }
        }
    }
    None
}

/// Kills the process below `parent` that has this role. Returns whether there was one.
pub fn kill_descendant(parent: u32, role: &str) -> bool {
    let Some(pid) = descendant(parent, role) else {
        return false;
    };
    let Ok(process) = pidfd_open(Pid::from_raw(pid as i32).unwrap(), PidfdFlags::empty()) else {
        return false;
    };
    // The id may have gone to another process before it was opened.
    descendant(parent, role) == Some(pid) && pidfd_send_signal(process, Signal::KILL).is_ok()
}

/// The command line of each process that has the project's files as its program, or in its arguments, variables or mounts.
pub fn of(project: &Project) -> Vec<String> {
    let root = project.home.parent().unwrap().to_str().unwrap();
    let mut found = Vec::new();
    for entry in fs::read_dir("/proc").unwrap().flatten() {
        let Ok(pid) = entry.file_name().to_string_lossy().parse() else {
            continue;
        };
        let texts = ["cmdline", "environ", "mountinfo"].map(|name| file_of(pid, name));
        let program = fs::read_link(entry.path().join("exe")).unwrap_or_default();
        if program.starts_with(root) || texts.concat().contains(root) {
            found.push(texts[0].replace('\0', " "));
        }
    }
    found
}
