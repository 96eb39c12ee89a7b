//! The release archive, as `scripts/release` builds it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::Ran;
use super::manual::CHECKOUT;

/// Builds the archive, checks its digest and unpacks it in `folder`. Returns its top folder.
pub fn unpack_archive(folder: &Path) -> PathBuf {
    // A release makes this file anew, and a test should leave the checkout as it was.
    let layout = Path::new(CHECKOUT).join("src/startup/dist.ld");
    let checked_in = fs::read(&layout).unwrap();
    let ran = Ran::of(Command::new(Path::new(CHECKOUT).join("scripts/release")).arg(folder));
    if fs::read(&layout).unwrap() != checked_in {
        fs::write(layout, checked_in).unwrap();
    }
    let (version, processor) = (env!("CARGO_PKG_VERSION"), std::env::consts::ARCH);
    let name = format!("ai-sandbox-{version}-{processor}-linux");
    let archive = ran.succeeded();
    assert!(archive.ends_with(&format!("/{name}.tar.gz\n")), "{archive}");
    let unpack = format!("sha256sum --check {name}.tar.gz.sha256 && tar -xf {name}.tar.gz");
    Ran::of(Command::new("sh").args(["-c", &unpack]).current_dir(folder)).succeeded();
    folder.join(name)
}
