//! Records the commit and toolchain for `--version`, links the binary statically, and lays it out for a quick start.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

/// The shared libraries that Rust links a program with.
const SHARED_LIBRARIES: [&str; 7] = ["c", "dl", "gcc_s", "m", "pthread", "rt", "util"];
/// A linker script that gives their static counterparts.
const STATIC_LIBRARIES: &str = "GROUP(-l:libm.a -l:libpthread.a -l:librt.a -l:libdl.a -l:libutil.a -l:libc.a -l:libgcc_eh.a -l:libgcc.a)";

fn main() -> io::Result<()> {
    // A source archive has no `.git`.
    let commit = output("git", &["rev-parse", "--short=7", "HEAD"]);
    let commit = commit.as_deref().unwrap_or("unknown commit");
    let rustc = output(&variable("RUSTC"), &["--version"]);
    let rustc = rustc.as_deref().unwrap_or("unknown rustc");
    println!("cargo::rustc-env=AI_SANDBOX_BUILD={commit}, {rustc}");
    println!("cargo::rerun-if-changed=build.rs");
    if Path::new(".git/logs/HEAD").exists() {
        println!("cargo::rerun-if-changed=.git/logs/HEAD");
    }
    if variable("CARGO_CFG_TARGET_OS") != "linux" || !has_the_usual_linker() {
        return Ok(());
    }
    if !variable("CARGO_CFG_TARGET_FEATURE").contains("crt-static") && has_a_static_glibc() {
        link_statically()?;
    }
    lay_out();
    Ok(())
}

/// Has the linker put together what a shim touches, if `scripts/order-startup` has made a list for this profile.
/// That script reads the linker's map.
fn lay_out() {
    let out = PathBuf::from(variable("OUT_DIR"));
    // Only this folder's path tells one optimised profile from another.
    let profile = out.ancestors().nth(3).and_then(Path::file_name);
    let lists = Path::new(&variable("CARGO_MANIFEST_DIR")).join("src/startup");
    let list = lists.join(profile.unwrap_or_default()).with_extension("ld");
    if list.is_file() {
        println!("cargo::rustc-link-arg-bins=-T{}", list.display());
        println!("cargo::rustc-link-arg-bins=-Xlinker");
        println!(
            "cargo::rustc-link-arg-bins=-Map={}",
            out.join("map").display()
        );
        println!("cargo::rerun-if-changed={}", list.display());
    }
}

/// Does what `crt-static` would. `cargo install --git` does not read `.cargo/config.toml`, which sets that, and a build
/// script cannot. So the linker finds a script under each shared library's name, before it finds the library.
fn link_statically() -> io::Result<()> {
    let folder = variable("OUT_DIR");
    for name in SHARED_LIBRARIES {
        fs::write(format!("{folder}/lib{name}.so"), STATIC_LIBRARIES)?;
    }
    for argument in [&format!("-L{folder}"), "-static", "-no-pie"] {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
    Ok(())
}

/// Some systems have it in a package of its own. Without it the binary is dynamic, and serves all but containers.
fn has_a_static_glibc() -> bool {
    let is_native = variable("HOST") == variable("TARGET");
    let library = output("cc", &["-print-file-name=libc.a"]);
    is_native
        && variable("CARGO_CFG_TARGET_ENV") == "gnu"
        && library.is_some_and(|path| path.starts_with('/'))
}

/// GNU ld and lld read the scripts. Others, such as mold, may not, and the build works without them.
fn has_the_usual_linker() -> bool {
    let flags = variable("CARGO_ENCODED_RUSTFLAGS");
    let chooses_one = ["-fuse-ld", "--ld-path", "linker"]
        .iter()
        .any(|flag| flags.contains(flag));
    variable("RUSTC_LINKER").is_empty() && !chooses_one
}

/// What a program prints, if it succeeds.
fn output(program: &str, args: &[&str]) -> Option<String> {
    let output = Command::new(program).args(args).output().ok()?;
    let text = String::from_utf8(output.stdout).ok()?;
    output.status.success().then(|| text.trim().to_owned())
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}
