//! `verify` finds holes, follows the policy, and keeps away from the user's own things.

use crate::common::containers::{Container, Podman};
use crate::{Proof, ROOT, USER, ungated};

/// A refusal, a save and an everyday command, for each tool that has them.
const SAMPLE: &[&str] = &[
    "push-force",
    "push-new-commit",
    "reset-hard",
    "restore-file",
    "credential-fill",
    "gh-pr-merge",
    "gh-pr-list",
    "gh-auth-token",
    "npm-publish",
    "npm-whoami",
];

fn verify_only(ids: &[&str]) -> String {
    format!(
        "ai-sandbox verify --format=json --only '^({})$'",
        ids.join("|")
    )
}

fn install(container: &Container, policy: &str) {
    let text =
        format!("echo '{policy}' >/tmp/policy; /mnt/ai-sandbox install --policy /tmp/policy");
    container.sh(ROOT, &text).succeeded();
}

#[test]
#[ignore = "needs root and podman"]
fn each_hole_is_named_and_a_new_install_closes_it() {
    let podman = Podman::new();
    let container = ungated(&podman, &[]);
    let verify = "ai-sandbox verify --only '^(push-force|push-new-commit|gh-pr-list)$'";
    let mirror = r#"mirror=$(git --exec-path)"#;
    let refuser = |file: &str| {
        format!(r"file={file}; rm $file; printf '#!/bin/sh\nexit 126\n' >$file; chmod +x $file")
    };
    let fails = |verify: &str, check: &str, cause: &str| {
        let ran = container.sh(USER, verify);
        let names_it =
            |line: &str| line.starts_with(&format!("FAIL {check}: ")) && line.contains(cause);
        assert!(
            ran.code == Some(1) && ran.stdout.lines().any(names_it),
            "{check}: {ran:#?}"
        );
    };
    install(&container, "");
    for (damage, check, cause) in [
        (
            "cp --remove-destination /usr/bin/.ai-sandbox.git /usr/bin/git",
            "every-copy-is-gated",
            "/usr/bin/git is not",
        ),
        (
            &format!("{mirror}; rm $mirror/git-*"),
            "mirrors-are-current",
            "is stale",
        ),
        (
            &format!("{mirror}; find $mirror -mindepth 1 -delete"),
            "shims-lead-to-their-tools",
            "/usr/bin/git leads to",
        ),
        (
            "chmod 666 /etc/ai-sandbox/policy.toml",
            "gate-is-read-only",
            "policy.toml is writable",
        ),
        (
            "echo {} >/etc/claude-code/managed-settings.d/ai-sandbox.json",
            "agent-configs-are-current",
            "ai-sandbox.json is stale",
        ),
        (
            r#"echo 'profile = "strict"' >/etc/ai-sandbox/policy.toml"#,
            "agent-configs-are-current",
            "opencode.json is stale",
        ),
        (
            &refuser("$(readlink /usr/bin/gh)"),
            "shims-lead-to-their-tools",
            "/usr/bin/gh leads to",
        ),
    ] {
        container.sh(ROOT, damage).succeeded();
        fails(verify, check, cause);
        install(&container, "");
        container.sh(USER, verify).succeeded();
    }

    // Every link is in order here, so only the everyday cases can tell.
    container
        .sh(ROOT, &refuser("/usr/local/lib/ai-sandbox/ai-sandbox"))
        .succeeded();
    fails(
        &format!("/mnt/{verify}"),
        "push-new-commit",
        "with the guard",
    );
}

#[test]
#[ignore = "needs root and podman"]
fn slow_it_passes_under_other_policies() {
    let podman = Podman::new();
    let container = ungated(&podman, &[]);
    install(
        &container,
        "profile = \"strict\"\nrepositories = [\"github.com/other/*\"]\nscratch = [\"/tmp/**\"]",
    );
    let proof = Proof::of(container.sh(USER, "ai-sandbox verify --format=json"));
    proof.includes(&[
        "strict-push",
        "strict-gh-comment",
        "push-to-unlisted-repository",
        "reset-hard",
    ]);

    install(
        &container,
        "mode = \"warn\"\nrepositories = [\"github.com/acme/*\"]",
    );
    Proof::of(container.sh(USER, &verify_only(SAMPLE))).includes(&[
        "push-force",
        "gh-pr-merge",
        "npm-publish",
    ]);

    // With nowhere else for the fixtures, git's rules cannot be shown, and must not count as passed.
    install(
        &container,
        "scratch = [\"/**\"]\nlog = \"/var/log/gate/log.jsonl\"",
    );
    let proof = Proof::of(container.sh(USER, &verify_only(SAMPLE)));
    proof.includes(&["credential-fill", "gh-pr-merge"]);
    let log = container.sh(USER, "ai-sandbox log").succeeded();
    assert!(log.contains("gh.pr.merge"), "{log}");
    assert!(
        proof
            .with("skipped")
            .iter()
            .any(|result| result["id"] == "reset-hard")
    );
}

#[test]
#[ignore = "needs root and podman"]
fn it_neither_uses_nor_changes_the_users_tokens_and_remotes() {
    let podman = Podman::new();
    let container = ungated(&podman, &["--tmpfs=/decoy:mode=1777", "--env=HOME=/decoy"]);
    install(&container, "");
    let decoys = r#"cd; mkdir -p .config/gh
        printf 'github.com:\n  oauth_token: gho_decoyToken\n' >.config/gh/hosts.yml
        printf 'registry=http://127.0.0.1:9/\n//127.0.0.1:9/:_authToken=npm_decoyToken\n' >.npmrc
        echo https://a:decoyToken@github.com >.git-credentials
        git config --global credential.helper store
        git config --global url./decoy/remote.git.pushInsteadOf git@github.com:acme/lantern.git
        git init -q --bare remote.git; git init -q work; git -C work remote add origin /decoy/remote.git"#;
    container.sh(USER, decoys).succeeded();
    let state = || {
        container
            .sh(USER, r"cd; find . -printf '%p %m %s %C@\n' | sort")
            .succeeded()
    };

    // Each file that is opened, and the environment of each program but verify itself. The search
    // for ungated copies opens the home folder, finds that it is another mount, and goes no further.
    // verify itself reads the files of logins, to report a token that is readable.
    let traced = |command: &str| {
        let text = format!(
            "cd ~/work; export GH_TOKEN=decoyToken GITHUB_TOKEN=decoyToken NPM_TOKEN=decoyToken \
                GH_CONFIG_DIR=~/.config/gh npm_config_userconfig=~/.npmrc GIT_DIR=~/work/.git
            strace -fvy --seccomp-bpf -s 999 -e trace=execve,openat -e signal=none -o /tmp/trace {command}"
        );
        let ran = container.sh(USER, &text);
        let uses = r#"grep decoy /tmp/trace | grep -v '"ai-sandbox", "verify"\|"verify", "--try-namespace"' |
            grep -v '"/decoy", O_RDONLY.*O_DIRECTORY' |
            grep -v "^$(head -1 /tmp/trace | cut -d' ' -f1) .*\(hosts.yml\|git-credentials\|npmrc\)\", O_RDONLY" |
            grep -v 'openat(AT_FDCWD</decoy/work>, "/[^d]\|openat(AT_FDCWD</decoy/work>, "/dev' || true"#;
        (ran, container.sh(USER, uses).succeeded())
    };
    let (_, uses) = traced("git config --list");
    assert!(
        uses.contains("/decoy/.gitconfig") && uses.contains("GH_TOKEN=decoyToken"),
        "{uses}"
    );

    let before = state();
    let (ran, uses) = traced(&verify_only(SAMPLE));
    assert!(!ran.stdout.contains("decoyToken"));
    Proof::of(ran).includes(SAMPLE);
    assert_eq!(uses, "");
    assert_eq!(state(), before);
}
