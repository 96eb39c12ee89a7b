//! Records the commit and toolchain for `--version`.

fn main() {
    // A source archive has no `.git`.
    let commit = build_data::get_git_commit_short().unwrap_or_else(|_| "unknown commit".to_owned());
    let rustc = build_data::get_rustc_version().unwrap_or_else(|_| "unknown rustc".to_owned());
    println!("cargo::rustc-env=AI_SANDBOX_BUILD={commit}, {rustc}");
    println!("cargo::rerun-if-changed=build.rs");
    if std::path::Path::new(".git/logs/HEAD").exists() {
        println!("cargo::rerun-if-changed=.git/logs/HEAD");
    }
}
