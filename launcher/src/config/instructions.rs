//! The user's own instructions, skills and commands for the agents. They are mounted read-only in one folder, and links
//! in the sandbox's home lead there, so that no mount stands in the way of what an agent keeps beside them.

use std::fs;
use std::path::{Path, PathBuf};

use ai_sandbox_denylist::Agent;
use ai_sandbox_support::host;

use super::mount::Mount;
use super::places::{holds_home, resolve};
use crate::inside::INSTRUCTIONS;
use crate::link::messages::Seed;

/// The mounts and the links. `writable` has the folders that the agent can write to.
pub(super) fn find(writable: &[PathBuf]) -> (Vec<Mount>, Vec<Seed>) {
    let (mut mounts, mut links) = (Vec::new(), Vec::new());
    let Some(home) = host::folder("HOME") else {
        return (mounts, links);
    };
    for path in Agent::ALL.into_iter().flat_map(Agent::instructions) {
        let (given, target) = (home.join(path), Path::new(INSTRUCTIONS).join(path));
        if !given.exists() {
            continue;
        }
        let entries = fs::read_dir(&given).into_iter().flatten().flatten();
        let names = Vec::from_iter(entries.map(|entry| entry.file_name()));
        let mut parts = vec![(given.clone(), target.clone())];
        // A skill is often a link to a folder elsewhere, which would lead nowhere inside.
        if names.iter().any(|name| given.join(name).is_symlink()) {
            parts = Vec::from_iter(
                names
                    .iter()
                    .map(|name| (given.join(name), target.join(name))),
            );
        }
        for (part, target) in parts {
            if let Some(source) = resolve(&part, writable).filter(|source| !holds_home(source)) {
                mounts.push(Mount::sealed(source, target));
            }
        }
        links.push(Seed::Link {
            path: path.into(),
            target: target.into(),
        });
    }
    (mounts, links)
}
