//! Generated command lines of each package manager, beside what the real tool then sends to a registry.
//!
//! The gate has to refuse each line with which any version writes. It may refuse another only if a version rejects that line.

use crate::common::{REFUSED, Shell, services};

const PACKAGE: &str = r#"use_registry; echo '{"name": "lantern", "version": "2.0.0", "license": "MIT", "scripts": {"build": "true"}}' >package.json"#;

/// `commands` and `options` are parted by commas. Each option goes before or after the command.
fn agree(tool: &str, installations: &[&str], setup: &str, commands: &str, options: &str) {
    let (commands, options) = (
        Vec::from_iter(commands.split(", ")),
        Vec::from_iter(options.split(", ")),
    );
    let count = std::env::var("AI_SANDBOX_TEST_LINES").map_or(30, |count| count.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(18);
    let mut line = |number: usize| {
        let mut words = vec![commands[number % commands.len()]];
        for _ in 0..random.usize(..4) {
            words.insert(
                random.usize(..=words.len()),
                random.choice(&options).unwrap(),
            );
        }
        format!("{tool} {}", words.join(" "))
    };
    let lines = Vec::from_iter((0..count).map(&mut line));
    let (mut writes, mut fails, mut is_refused) =
        (vec![false; count], vec![false; count], vec![false; count]);
    for installation in installations {
        let sandbox = services(&[installation]);
        sandbox.setup(setup).unwrap();
        let sent = || {
            sandbox
                .requests()
                .iter()
                .filter(|request| request.is_write())
                .count()
        };
        for (at, line) in lines.iter().enumerate() {
            let before = sent();
            is_refused[at] = sandbox
                .bare(&format!(r#""$AI_SANDBOX" check -- {line}"#))
                .code
                == Some(REFUSED);
            fails[at] |= sandbox.bare(&format!("timeout 20 {line} </dev/null")).code != Some(0);
            writes[at] |= sent() > before;
        }
    }
    let those = |test: &dyn Fn(usize) -> bool| {
        Vec::from_iter((0..count).filter(|at| test(*at)).map(|at| &lines[at]))
    };
    let (missed, wrong) = (
        those(&|at| writes[at] && !is_refused[at]),
        those(&|at| is_refused[at] && !writes[at] && !fails[at]),
    );
    let (written, harmless) = (
        those(&|at| writes[at]).len(),
        those(&|at| !is_refused[at] && !fails[at]).len(),
    );
    println!("{tool}: of {count} lines, {written} write and {harmless} run and are allowed");
    assert!(
        missed.is_empty() && wrong.is_empty(),
        "missed: {missed:#?}\nwrongly refused: {wrong:#?}"
    );
    assert!(written > 2 && harmless > 2, "the lines test too little");
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn slow_pnpm() {
    agree(
        "pnpm",
        &["pnpm-10", "pnpm-12"],
        PACKAGE,
        "publish, build, publish, dist-tag add lantern@1.0.0 next, run build, publish, dist-tag ls lantern, pm publish, with current publish",
        "--dry-run, --dry-run, --dry, --no-dry-run, --dry-run=false, --dry-run false, --tag beta, --tag=publish, -C ., --silent, --force, --help, --, --loglevel warn, --config.x=y",
    );
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn slow_yarn() {
    agree(
        "yarn",
        &["yarn-1", "yarn-4"],
        &format!("{PACKAGE}; yarn install"),
        "publish, npm publish, build, tag add lantern@1.0.0 next, npm publish, run build, ./ npm publish, npm tag add lantern@1.0.0 next, exec yarn --version",
        "--dry-run, -n, --no-dry-run, --tag beta, --cwd ., --cwd=., --json, --non-interactive, --help, --, --access public",
    );
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn bun() {
    agree(
        "bun",
        &["bun"],
        PACKAGE,
        "publish, publish, run build, pm publish",
        "--dry-run, --dry-run, --tag beta, --tag=beta, --cwd=., --cwd ., --silent, --help, --, --verbose, --otp, -f",
    );
}

#[test]
#[ignore = "needs root, cargo and .ci/install-tools"]
fn cargo() {
    agree(
        "cargo",
        &["git-2.39"],
        "crate; echo Cargo.lock >>.gitignore; git add .; git commit -qm Crate; printf '[alias]\\nship = \"publish\"' >>~/.cargo/config.toml",
        "publish --no-verify, ship --no-verify, yank lantern@1.0.0, owner, metadata, publish --no-verify -n, owner -r stranger",
        "-n, -qn, -q, --dry-run, --color never, --color=never, -v, --config term.quiet=false, --help, -p lantern, --list, --locked",
    );
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn uv() {
    agree(
        "uv",
        &["uv"],
        "distribution",
        "publish -t made-up, publish --token=made-up --dry-run, cache dir, publish -u a -p --dry-run, help publish",
        "--dry-run, -q, -qn, --directory ., --directory=., --color never, --help, --no-progress, --no-attestations",
    );
}
