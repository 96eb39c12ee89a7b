//! Records the commit and toolchain for `--version`, and lays a release build out for a quick start.

use std::env;
use std::path::Path;

const LAYOUT: &str = "src/startup.ld";

fn main() {
    // A source archive has no `.git`.
    let commit = build_data::get_git_commit_short().unwrap_or_else(|_| "unknown commit".to_owned());
    let rustc = build_data::get_rustc_version().unwrap_or_else(|_| "unknown rustc".to_owned());
    println!("cargo::rustc-env=AI_SANDBOX_BUILD={commit}, {rustc}");
    println!("cargo::rerun-if-changed=build.rs");
    if Path::new(".git/logs/HEAD").exists() {
        println!("cargo::rerun-if-changed=.git/logs/HEAD");
    }
    if variable("PROFILE") == "release"
        && variable("CARGO_CFG_TARGET_OS") == "linux"
        && has_the_usual_linker()
    {
        let script = Path::new(&variable("CARGO_MANIFEST_DIR")).join(LAYOUT);
        println!("cargo::rustc-link-arg-bins=-T{}", script.display());
        println!("cargo::rerun-if-changed={LAYOUT}");
    }
}

/// GNU ld and lld read the script. Others, such as mold, may not, and the build works without it.
fn has_the_usual_linker() -> bool {
    let flags = variable("CARGO_ENCODED_RUSTFLAGS");
    let chooses_one = ["-fuse-ld", "--ld-path", "linker"]
        .iter()
        .any(|flag| flags.contains(flag));
    variable("RUSTC_LINKER").is_empty() && !chooses_one
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}
