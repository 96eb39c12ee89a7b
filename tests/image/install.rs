//! What `install` and `uninstall` do to a system.

use std::collections::BTreeSet;
use std::process::Command;

use crate::common::containers::{Container, Podman};
use crate::common::{Ran, tools_folder};
use crate::{Proof, ROOT, USER, mount, ungated};

const INSTALL: &str = "/mnt/ai-sandbox install";
const UNINSTALL: &str = "/mnt/ai-sandbox uninstall";
const THEIR_CONFIGS: &str = r#"
    mkdir -p /etc/codex /etc/opencode /etc/claude-code
    printf '# theirs\nallow_login_shell = false\n' >/etc/codex/requirements.toml
    echo '{ /* theirs */ "model": "their-model" }' >/etc/opencode/opencode.json
    echo '{ "model": "their-model" }' >/etc/claude-code/managed-settings.json
    chown 7:8 /etc/codex/requirements.toml; chmod 664 /etc/codex/requirements.toml"#;

/// Each file's kind, mode, owner, link target and checksum.
struct Files(BTreeSet<String>);

impl Files {
    fn of(container: &Container) -> Self {
        let list =
            r"find / -xdev -printf '%p %y %m %U:%G %l\n'; find / -xdev -type f -exec cksum {} +";
        Self(
            container
                .sh(ROOT, list)
                .succeeded()
                .lines()
                .map(str::to_owned)
                .collect(),
        )
    }

    #[track_caller]
    fn are_unchanged_in(&self, container: &Container) {
        let now = Self::of(container);
        let changed: Vec<_> = self.0.symmetric_difference(&now.0).collect();
        assert!(changed.is_empty(), "{changed:#?}");
    }
}

#[track_caller]
fn every_way_in_is_gated(container: &Container) {
    let npm = "/usr/share/nodejs/npm/bin";
    for (command, rule) in [
        ("/usr/bin/git push --force", "git.push.force"),
        ("/bin/git push --force", "git.push.force"),
        ("env -i /usr/bin/git push --force", "git.push.force"),
        ("bash -lc 'git push --force'", "git.push.force"),
        ("/usr/lib/git-core/git push --force", "git.push.force"),
        ("/usr/lib/git-core/git-push --force", "git.push.force"),
        ("$(git --exec-path)/git-push --force", "git.push.force"),
        ("env -i /usr/bin/gh pr merge 1", "gh.pr.merge"),
        ("/usr/bin/npm publish", "npm.publish"),
        (&format!("node {npm}/npm-cli.js publish"), "npm.publish"),
        (&format!("node {npm}/npx-cli.js npm publish"), "npm.publish"),
    ] {
        println!("{command}");
        let in_a_repository = format!("cd $(mktemp -d); git init -q; {command}");
        container.sh(USER, &in_a_repository).was_refused(rule);
    }
}

#[test]
#[ignore = "needs root and podman"]
fn no_path_leads_round_the_gate_even_after_git_is_reinstalled() {
    let podman = Podman::new();
    let container = ungated(&podman, &[]);
    container.sh(ROOT, INSTALL).succeeded();
    every_way_in_is_gated(&container);

    let inode = || {
        container
            .sh(ROOT, "stat -c %i /usr/bin/.ai-sandbox.git")
            .succeeded()
    };
    let before = inode();
    container
        .sh(ROOT, "dpkg --install /var/cache/git.deb")
        .succeeded();
    assert_ne!(inode(), before, "the new git is not behind the gate");
    every_way_in_is_gated(&container);
    let verify = "ai-sandbox verify --format=json --only '^push-(force-by-hook|new-commit)$'";
    Proof::of(container.sh(USER, verify)).includes(&["push-force-by-hook", "push-new-commit"]);

    container.sh(ROOT, UNINSTALL).succeeded();
    let damaged = container.sh(ROOT, "dpkg --verify git gh npm").succeeded();
    assert!(
        !damaged.contains("/bin/") && !damaged.contains("/git-core/"),
        "{damaged}"
    );
}

#[test]
#[ignore = "needs root and podman"]
fn install_can_be_repeated_and_undone() {
    let podman = Podman::new();
    let container = ungated(&podman, &[]);
    container.sh(ROOT, THEIR_CONFIGS).succeeded();
    let original = Files::of(&container);

    let plan = container
        .sh(ROOT, &format!("{INSTALL} --dry-run"))
        .succeeded();
    assert!(plan.contains("gate /usr/bin/git"), "{plan}");
    container.sh(USER, INSTALL).was_an_error("root");
    original.are_unchanged_in(&container);

    container.sh(ROOT, INSTALL).succeeded();
    for (file, theirs) in [
        (
            "/etc/codex/requirements.toml",
            "# theirs\nallow_login_shell = false",
        ),
        ("/etc/opencode/opencode.json", "their-model"),
    ] {
        let text = container.sh(USER, &format!("cat {file}")).succeeded();
        assert!(
            text.contains(theirs) && text.contains("ai-sandbox"),
            "{text}"
        );
    }
    let installed = Files::of(&container);
    container.sh(ROOT, INSTALL).succeeded();
    installed.are_unchanged_in(&container);

    // Off the PATH and in several top folders, whatever order the search meets them in.
    let copies = "/opt/new/gh /home/new/gh /srv/new/gh /usr/new/gh /var/new/gh /new/gh";
    let for_each = |text| {
        container
            .sh(ROOT, &format!("for gh in {copies}; do {text}; done"))
            .succeeded()
    };
    for_each("mkdir ${gh%/*}; ln /usr/bin/.ai-sandbox.gh $gh");
    container.sh(ROOT, "ai-sandbox install").succeeded();
    for gh in copies.split(' ') {
        container
            .sh(USER, &format!("{gh} pr merge 1"))
            .was_refused("gh.pr.merge");
    }

    container.sh(ROOT, "ai-sandbox uninstall").succeeded();
    for_each("cmp $gh /usr/bin/gh; rm $gh; rmdir ${gh%/*}");
    original.are_unchanged_in(&container);
}

#[test]
#[ignore = "needs root and podman"]
fn slow_an_install_that_is_killed_leaves_working_tools() {
    let podman = Podman::new();
    let container = ungated(&podman, &[]);
    let original = Files::of(&container);
    let work = "cd $(mktemp -d); export HOME=$PWD; git init -q; git -c alias.s=status s
        /usr/lib/git-core/git-status; gh --version; npm --version";
    let killed_at = |call: &str, count: usize| {
        let kill = format!("-e trace={call} -e inject={call}:signal=KILL:when={count}");
        let ran = container.sh(ROOT, &format!("strace -o /dev/null {kill} {INSTALL}"));
        assert_eq!(ran.code, Some(137), "{call} {count}: {ran:#?}");
        container.sh(USER, work).succeeded();
    };

    // Every change ends in a link or a rename: first the record, last the tools' own places.
    let trace = format!(
        "strace -o /tmp/calls -e 'trace=/^(rename|link)' {INSTALL} >&2; grep -oE '^[a-z0-9]+' /tmp/calls"
    );
    let calls = container.sh(ROOT, &trace).succeeded();
    let calls = Vec::from_iter(calls.lines());
    container.sh(ROOT, UNINSTALL).succeeded();
    // strace counts each system call by itself.
    let killed_at_step = |step: usize| {
        let alike = calls[..=step].iter().filter(|call| **call == calls[step]);
        killed_at(calls[step], alike.count());
    };
    let last = calls.len() - 1;
    for step in [0, 1, 4, 11, 24, last / 2, last - 8, last - 3, last] {
        killed_at_step(step);
        container.sh(ROOT, UNINSTALL).succeeded();
    }
    original.are_unchanged_in(&container);

    killed_at_step(last - 3);
    killed_at("/^symlink", 50);
    container.sh(ROOT, INSTALL).succeeded();
    every_way_in_is_gated(&container);
    let drafts = container.sh(ROOT, "find / -xdev -name '.*draft*'");
    assert_eq!(drafts.succeeded(), "");
    container.sh(ROOT, UNINSTALL).succeeded();
    original.are_unchanged_in(&container);
}

#[test]
#[ignore = "needs root and podman"]
fn an_agent_that_is_left_out_of_a_later_install_is_undone() {
    let podman = Podman::new();
    let container = ungated(&podman, &[]);
    let text =
        "/mnt/ai-sandbox install >/dev/null && ai-sandbox install --agents claude >/dev/null &&
        ai-sandbox install >/dev/null && find /etc/claude-code /etc/codex /etc/opencode -type f";
    assert_eq!(
        container.sh(ROOT, text).succeeded(),
        "/etc/claude-code/managed-settings.d/ai-sandbox.json\n"
    );
}

#[test]
#[ignore = "needs root and podman"]
fn a_log_that_is_not_text_outlives_install_and_uninstall() {
    let podman = Podman::new();
    let container = ungated(&podman, &[]);
    let log = "/var/log/gate/log.jsonl";
    // A full disk can cut a line in the middle of a character.
    let text = format!(
        r#"echo 'log = "{log}"' >/tmp/policy.toml; {INSTALL} --policy /tmp/policy.toml >&2
        printf 'first\ncut \303' >>{log}; {INSTALL} >&2 && {UNINSTALL} && wc -c <{log}"#
    );
    let said = container.sh(ROOT, &text).succeeded();
    assert!(
        said.contains(&format!("kept {log}")) && said.ends_with("\n11\n"),
        "{said}"
    );
}

#[test]
#[ignore = "needs root, podman, rustup and the package managers"]
fn the_other_package_managers_are_gated_and_still_work() {
    let podman = Podman::new();
    let rustup = Ran::of(Command::new("sh").args(["-c", "command -v rustup"])).succeeded();
    let mounts = [
        mount(&tools_folder(), "/tools"),
        mount(rustup.trim().as_ref(), "/mnt/rustup"),
    ];
    let container = ungated(&podman, &[&mounts[0], &mounts[1]]);
    let setup = "cd /tools; cp -a pnpm-10 pnpm-12 yarn-1 yarn-4 bun corepack uv /opt
        mkdir -p /opt/cargo/bin; cp /mnt/rustup /opt/cargo/bin; ln -s rustup /opt/cargo/bin/cargo";
    container.sh(ROOT, setup).succeeded();
    let run = |command: &str| {
        let start = "cd $(mktemp -d); export HOME=$PWD PATH=/tools/node/bin:$PATH";
        container.sh(USER, &format!("{start}; /opt/{command}"))
    };
    let commands = [
        ("pnpm-10/bin/pnpm", "publish", "npm.publish"),
        ("pnpm-12/bin/pnpm", "publish", "npm.publish"),
        ("yarn-1/bin/yarn", "publish --dry-run", "npm.publish"),
        ("yarn-4/bin/yarn", "npm publish", "npm.publish"),
        ("bun/bin/bun", "publish", "npm.publish"),
        ("bun/bin/bunx", "npm publish", "npm.publish"),
        ("corepack/bin/corepack", "pnpm publish", "npm.publish"),
        ("uv/bin/uv", "publish", "registry.write"),
        ("uv/bin/uvx", "twine upload dist/*", "npm.release-tool"),
        ("cargo/bin/cargo", "publish", "registry.write"),
    ];
    // The help shows under which name a program thinks that it runs.
    let help = || {
        commands.map(|(program, ..)| {
            let ran = run(&format!("{program} --help"));
            assert!(matches!(ran.code, Some(0 | 1)), "{program}: {ran:#?}");
            (
                ran.code,
                (ran.stdout + &ran.stderr).lines().next().map(str::to_owned),
            )
        })
    };
    let (files, before) = (Files::of(&container), help());
    container.sh(ROOT, INSTALL).succeeded();
    assert_eq!(help(), before);
    for (program, arguments, rule) in commands {
        println!("{program}");
        run(&format!("{program} {arguments}")).was_refused(rule);
    }
    container.sh(ROOT, UNINSTALL).succeeded();
    files.are_unchanged_in(&container);
}

#[test]
#[ignore = "needs root and podman"]
fn a_hook_switch_counts_as_the_persons_only_if_the_container_started_with_it() {
    let podman = Podman::new();
    let container = ungated(&podman, &["--env=SKIP=slow"]);
    container.sh(ROOT, INSTALL).succeeded();
    let commit = |setting: &str| {
        let text = format!(
            r#"cd $(mktemp -d); git init -q
            printf '#!/bin/sh\ntest -n "$SKIP"' >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit
            {setting} git -c user.name=a -c user.email=a@a.test commit -q --allow-empty -m a; echo done"#
        );
        container.sh(USER, &text)
    };
    assert_eq!(commit("").succeeded(), "done\n");
    commit("SKIP=slow,lint").was_refused("git.hook.no-verify");
}
