//! What runs in an image before it is a sandbox. It needs no tool from the image.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::Path;

use ai_sandbox_denylist::policy::REQUIRED_FILE;
use ai_sandbox_image::POLICY_FILE;
use ai_sandbox_support::{At, files};

use crate::inside::{
    BakedPolicies, CLIENT_FOLDER, GATEWAY_FOLDER, HOME, IMAGES_TRUST_STORES, TRUST_STORES,
    WORKSPACE,
};
use crate::{LaunchError, Result, short_hash, trust_stores};

/// Gives the user and the group a name, and the folders that become volumes. A new volume takes its owner from them.
pub fn prepare_image(user: u32, group: u32) -> Result<()> {
    if !Path::new("/usr/local/share/ai-sandbox").is_dir() {
        return Err(LaunchError::Unusable(
            "this is a step in the build of an image for `run`",
        ));
    }
    let mut shells = ["/bin/bash", "/bin/sh"].into_iter();
    let shell = shells.find(|shell| Path::new(shell).exists());
    let details = format!("{group}::{HOME}:{}", shell.unwrap_or_default());
    add_name("/etc/passwd", user, &details)?;
    add_name("/etc/group", group, "")?;
    for folder in [HOME, WORKSPACE, GATEWAY_FOLDER, CLIENT_FOLDER] {
        fs::create_dir_all(folder).at("create", folder)?;
        chown(folder, Some(user), Some(group)).at("create", folder)?;
    }
    link_trust_stores()?;
    // A workspace is at its own path, and root's projects are below its home.
    if let Ok(home) = fs::metadata("/root") {
        let passable = Permissions::from_mode(home.permissions().mode() | 0o011);
        fs::set_permissions("/root", passable).at("open up", "/root")?;
    }
    Ok(())
}

/// Puts a link in the place of each trust store. The root is read-only later, and the gateway's authority is new at each start.
fn link_trust_stores() -> Result<()> {
    fs::create_dir_all(IMAGES_TRUST_STORES).at("create", IMAGES_TRUST_STORES)?;
    for store in trust_stores::find() {
        let name = short_hash(store.as_os_str().as_encoded_bytes());
        let contents = fs::read(&store).at("read", &store)?;
        files::replace(&Path::new(IMAGES_TRUST_STORES).join(&name), contents, 0o644)?;
        files::replace_with_symlink(&store, &Path::new(TRUST_STORES).join(name))?;
    }
    Ok(())
}

/// Prints the policies that are installed in this image, as JSON.
pub fn print_policies() -> Result<()> {
    let baked = BakedPolicies {
        policy: files::read_text(POLICY_FILE.as_ref())?,
        required: files::read_text(REQUIRED_FILE.as_ref())?,
    };
    Ok(serde_json::to_writer(io::stdout(), &baked).at("write", "stdout")?)
}

/// Adds a line to the file of users or of groups, unless it has one for `id`.
fn add_name(file: &str, id: u32, details: &str) -> Result<()> {
    let id = id.to_string();
    let mut contents = files::read(file.as_ref())?.unwrap_or_default();
    let text = String::from_utf8_lossy(&contents);
    if text.lines().any(|line| line.split(':').nth(2) == Some(&id)) {
        return Ok(());
    }
    if contents.last().is_some_and(|last| *last != b'\n') {
        contents.push(b'\n');
    }
    contents.extend(format!("sandbox:x:{id}:{details}\n").bytes());
    Ok(fs::write(file, contents).at("write", file)?)
}
