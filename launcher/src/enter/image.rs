//! The step of an image's build that makes room for the agent's user. It needs no tool from the image.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::chown;
use std::path::Path;

use ai_sandbox_support::At;

use crate::checkout::WORKSPACE;
use crate::spec::HOME;
use crate::{LaunchError, Result, gateway};

/// Gives the user and the group a name, and the folders that become volumes. A new volume takes its owner from them.
pub fn prepare_image(user: u32, group: u32) -> Result<()> {
    if !Path::new("/usr/local/share/ai-sandbox").is_dir() {
        return Err(LaunchError::Unusable(
            "this is a step in the build of an image for `run`",
        ));
    }
    let shell = ["/bin/bash", "/bin/sh"]
        .into_iter()
        .find(|shell| Path::new(shell).exists())
        .unwrap_or_default();
    let entries = [
        (
            "/etc/passwd",
            user,
            format!("sandbox:x:{user}:{group}::{HOME}:{shell}"),
        ),
        ("/etc/group", group, format!("sandbox:x:{group}:")),
    ];
    for (file, id, entry) in entries {
        let text = fs::read_to_string(file).unwrap_or_default();
        if !text
            .lines()
            .any(|line| line.split(':').nth(2) == Some(&id.to_string()))
        {
            let gap = if text.is_empty() || text.ends_with('\n') {
                ""
            } else {
                "\n"
            };
            File::options()
                .append(true)
                .create(true)
                .open(file)
                .and_then(|mut opened| writeln!(opened, "{gap}{entry}"))
                .at("write", file)?;
        }
    }
    for folder in [HOME, WORKSPACE, gateway::STATE, gateway::CLIENT].map(Path::new) {
        fs::create_dir_all(folder)
            .and_then(|()| chown(folder, Some(user), Some(group)))
            .at("create", folder)?;
    }
    Ok(())
}
