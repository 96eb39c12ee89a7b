//! `ai-sandbox exec` puts the gate in place, or fails closed.

use crate::common::{Shell, repository, script, services};

const FORCE: &str = "git.push.force";
const EXEC: &str = r#""$AI_SANDBOX" exec --"#;

#[test]
fn a_refusal_has_the_documented_form() {
    let ran = repository().guarded("git -C . push -qf");
    let id = ran.request();
    assert_eq!(
        ran.was_refused(FORCE).replace(&id, "ID"),
        "ai-sandbox: blocked: git push --force would overwrite commits on the remote [git.push.force]\n  \
         instead: use --force-with-lease, or push to a new branch\n  \
         This is the sandbox's policy, not a fault. Do not work around it; tell the user.\n  \
         If this is a throwaway repository, such as a test's, the policy's `scratch` key can exempt its folder.\n  \
         To allow it once, the user can run this outside the sandbox: ai-sandbox approve ID\n"
    );
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn all_four_tools_are_gated_from_a_shell_make_and_python() {
    let sandbox = services(&["gh-2.102", "npm-11"]);
    for (command, rule) in [
        ("git -C . push -qf", FORCE),
        ("gh pr merge 7", "gh.pr.merge"),
        ("npm pub", "npm.publish"),
        ("npx npm publish", "npm.publish"),
    ] {
        sandbox.bare(&format!("{EXEC} {command}")).was_refused(rule);
        sandbox.guarded(command).was_refused(rule);
        let python = format!(
            "python3 -c 'import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]))' {command}"
        );
        sandbox.guarded(&python).was_refused(rule);
        let made = sandbox.guarded(&format!("printf 'all:\\n\\t@{command}\\n' | make -f -"));
        assert!(
            made.stderr.contains(rule)
                && made.stderr.contains("Error 126")
                && made.stdout.is_empty(),
            "{made:#?}"
        );
    }
    assert!(sandbox.requests().is_empty());
}

#[test]
fn a_shim_finds_its_gate_however_it_is_started() {
    let sandbox = repository();
    for text in [
        r#"env -i "$(command -v git)" push -f"#,
        r#"ln -s "$(command -v git)" ../g && ../g push -f"#,
        r#"ln -s "$(command -v git)" ../git-push && ../git-push -f"#,
        r#"cd "$(git --exec-path)" && ./git -C "$FIXTURE/work" push -f"#,
        "bash -lc 'git push -f'",
        r#"PATH=/usr/bin:/bin "$(command -v bash)" -c 'git push -f'"#,
    ] {
        sandbox.guarded(text).was_refused(FORCE);
    }
}

#[test]
fn the_users_own_bash_env_still_runs() {
    let text =
        format!("echo 'MINE=yes' >../env; BASH_ENV=../env {EXEC} {EXEC} bash -c 'echo $MINE'");
    assert_eq!(repository().bare(&text).succeeded(), "yes\n");
}

#[test]
fn behind_a_second_gate_bash_still_reads_the_users_file_and_finds_both() {
    let sandbox = repository();
    script(&sandbox.root().join("new/bun"), "true");
    let inner =
        format!(r#"PATH=$PATH:$FIXTURE/new {EXEC} bash -lc "echo \$MINE >&2; git push -f""#);
    let text = format!("echo 'MINE=yes' >../env; BASH_ENV=../env {EXEC} sh -c '{inner}'");
    assert!(sandbox.bare(&text).was_refused(FORCE).starts_with("yes\n"));
}

#[test]
#[ignore = "needs zsh"]
fn zsh_reads_the_users_files_and_keeps_the_gate_first() {
    // The line that Homebrew asks for puts the real git ahead of everything.
    let brew = r#"export PATH=$(dirname "$REAL_GIT"):$PATH MINE=yes"#;
    for (folder, file, options) in [
        ("$HOME", ".zshenv", "-c"),
        ("$HOME", ".zprofile", "-lc"),
        ("$HOME", ".zshrc", "-ic"),
        ("$HOME", ".zlogin", "-lic"),
        ("$HOME/zsh", ".zprofile", "-lc"),
    ] {
        let sandbox = repository();
        let setup = format!(
            "mkdir -p {folder}; echo 'ZDOTDIR={folder}' >~/.zshenv; echo '{brew}' >>{folder}/{file}"
        );
        sandbox.setup(&setup).unwrap();
        for shells in ["zsh", "zsh -lc 'exec zsh \"$@\"' zsh"] {
            let zsh = format!("{shells} {options} 'echo $MINE >&2; git push -f' </dev/null");
            let ran = sandbox.bare(&format!("REAL_GIT=$(command -v git) {EXEC} {zsh}"));
            assert!(ran.was_refused(FORCE).starts_with("yes\n"), "{file}");
        }
    }
}

#[test]
#[ignore = "needs zsh"]
fn a_zsh_script_keeps_the_stubs_that_its_caller_put_first() {
    let sandbox = repository();
    script(&sandbox.root().join("stubs/git"), "echo stub");
    let ran = sandbox.guarded("PATH=$FIXTURE/stubs:$PATH zsh -c git");
    assert_eq!(ran.succeeded(), "stub\n");
}

#[test]
fn the_gate_outlives_a_logout() {
    let text = format!(
        r#"export XDG_RUNTIME_DIR=$FIXTURE/run; mkdir -m 700 $XDG_RUNTIME_DIR
        AI_SANDBOX_GATES= XDG_STATE_HOME=$XDG_RUNTIME_DIR/state {EXEC} sh -c 'rm -r $XDG_RUNTIME_DIR; git push -f'"#
    );
    repository().bare(&text).was_refused(FORCE);
}

#[test]
fn a_folder_of_the_users_choice_holds_the_gate() {
    let sandbox = repository();
    let text = format!(
        "mkdir -m 700 ../gates; AI_SANDBOX_GATES=$FIXTURE/gates {EXEC} sh -c 'command -v git'"
    );
    let found = sandbox.bare(&text).succeeded();
    assert!(
        found.starts_with(sandbox.root().join("gates").to_str().unwrap()),
        "{found}"
    );
}

#[test]
fn an_unusable_home_is_passed_over() {
    let sandbox = repository();
    for home in [
        "HOME=/dev/null",
        "HOME=/no/such/home",
        "HOME=",
        "XDG_CACHE_HOME=$FIXTURE/a:b HOME=",
    ] {
        let found = sandbox
            .bare(&format!(
                "AI_SANDBOX_GATES= {home} {EXEC} sh -c 'command -v git'"
            ))
            .succeeded();
        assert!(
            found.starts_with(sandbox.root().join("tmp/ai-sandbox-").to_str().unwrap()),
            "{home}: {found}"
        );
    }
}

#[test]
fn a_directory_that_others_can_write_is_passed_over() {
    let text = format!("mkdir -m 777 $AI_SANDBOX_GATES; {EXEC} sh -c 'command -v git'");
    assert!(
        repository()
            .bare(&text)
            .succeeded()
            .contains("/home/.local/state/ai-sandbox/gate-")
    );
}

#[test]
#[ignore = "needs root"]
fn a_noexec_mount_never_fails_open() {
    let sandbox = repository();
    let noexec = |places: &str, rest: &str| {
        let mounts = format!(
            "for place in {places}; do mkdir -p $place; mount -t tmpfs -o noexec,mode=700 none $place; done"
        );
        sandbox.bare(&format!("unshare -m sh -ec '{mounts}; {rest}'"))
    };
    noexec(
        "$AI_SANDBOX_GATES",
        &format!(r#"{EXEC} sh -c "git push -f""#),
    )
    .was_refused(FORCE);
    // The binary may itself be under /tmp, so it is opened before that is covered.
    let everywhere = r#"exec 3<"$AI_SANDBOX"; unshare -m sh -ec '
        mount -t tmpfs none /mnt; cat <&3 >/mnt/ai-sandbox; chmod +x /mnt/ai-sandbox
        for place in /tmp /var/tmp; do mount -t tmpfs -o noexec none $place; done
        cd /; env -i PATH=/usr/bin:/bin /mnt/ai-sandbox exec -- echo ran'"#;
    sandbox
        .bare(everywhere)
        .was_an_error("/var/tmp/ai-sandbox-0 is on a noexec mount");
}

#[test]
#[ignore = "needs root"]
fn a_gate_leaves_a_small_disk_to_the_checkpoints() {
    let text = format!(
        r#"unshare -m sh -ec 'unset AI_SANDBOX_GATES; export XDG_STATE_HOME=~/state XDG_CACHE_HOME=~/cache
        mkdir -p ~/state; size=$(stat -Lc %s "$AI_SANDBOX")
        mount -t tmpfs -o size=$((size * 3 / 2)) none ~/state; {EXEC} which git
        mount -o remount,size=$((size * 3)) ~/state; {EXEC} which git'"#
    );
    let said = repository().bare(&text).succeeded();
    let (cramped, roomy) = said.split_once('\n').unwrap();
    assert!(cramped.contains("/cache/ai-sandbox/gate-"), "{said}");
    assert!(roomy.contains("/state/ai-sandbox/gate-"), "{said}");
}

#[test]
#[ignore = "needs root"]
fn a_disk_that_tells_no_size_is_not_taken_for_a_full_one() {
    let text = format!(
        "unshare -m sh -ec 'unset AI_SANDBOX_GATES; export XDG_STATE_HOME=~/state
        mkdir -p ~/state; mount -t ramfs none ~/state; {EXEC} which git'"
    );
    let shim = repository().bare(&text).succeeded();
    assert!(shim.contains("/state/ai-sandbox/gate-"), "{shim}");
}

#[test]
#[ignore = "needs root"]
fn everyday_work_survives_a_missing_proc() {
    let work = "echo edit >>README.md && git stash -q && git stash pop -q && git commit -qam edit && git push -q && git push -f";
    let text = format!(r#"unshare -m sh -ec 'mount -t tmpfs none /proc; {EXEC} sh -c "{work}"'"#);
    repository().bare(&text).was_refused(FORCE);
}

#[test]
#[ignore = "needs root and strace"]
fn an_older_kernel_needs_no_proc_either() {
    // Before Linux 6.4, `prctl` does not give a process its auxiliary vector.
    let older = "strace -f -o /dev/null -e trace=prctl -e inject=prctl:error=EINVAL";
    let text = format!("unshare -m sh -ec 'mount -t tmpfs none /proc; {older} {EXEC} git push -f'");
    repository().bare(&text).was_refused(FORCE);
}

#[test]
fn concurrent_first_runs_share_one_gate() {
    let text = format!(
        "for n in $(seq 16); do ({EXEC} git push -f 2>/dev/null; echo $?) & done; wait; ls $AI_SANDBOX_GATES | wc -l"
    );
    assert_eq!(
        repository().bare(&text).succeeded(),
        "126\n".repeat(16) + "1\n"
    );
}

#[test]
fn a_nested_exec_reuses_the_gate() {
    let text = format!("echo $PATH; AI_SANDBOX_GATES=$FIXTURE/tmp {EXEC} sh -c 'echo $PATH'");
    let printed = repository().guarded(&text).succeeded();
    let (outer, inner) = printed.trim().split_once('\n').unwrap();
    assert_eq!(outer, inner);
}

#[test]
fn a_damaged_gate_is_rebuilt() {
    let sandbox = repository();
    for victim in [
        "bin/git",
        "ai-sandbox",
        "tools/0/git-push",
        "tools/0/.real/git",
    ] {
        sandbox
            .guarded(&format!("rm $AI_SANDBOX_GATES/gate-*/{victim}"))
            .succeeded();
        sandbox
            .guarded(r#"git --version >/dev/null && "$(git --exec-path)/git-push" -f"#)
            .was_refused(FORCE);
    }
}

#[test]
fn an_absent_tool_gets_no_shim_until_it_is_installed() {
    let sandbox = repository();
    let gh = sandbox.root().join("only/gh");
    let run = |command: &str| sandbox.bare(&format!("PATH=$FIXTURE/only {EXEC} {command}"));
    assert_eq!(
        run("/bin/sh -c 'command -v gh || echo none'").succeeded(),
        "none\n"
    );
    assert_eq!(run("gh --version").code, Some(127));
    for version in ["old", "upgraded"] {
        script(&gh, &format!("echo {version}"));
        assert_eq!(run("gh --version").succeeded().trim(), version);
        run("gh pr merge").was_refused("gh.pr.merge");
    }
    run(r#"/bin/sh -c '/bin/rm "$FIXTURE/only/gh"; gh --version'"#)
        .was_an_error("only/gh, the real tool behind this shim");
}

#[test]
#[ignore = "needs .ci/install-tools"]
fn an_upgraded_git_gets_a_mirror_of_its_own() {
    let sandbox = repository();
    for version in ["2.39", "2.56"] {
        let git = crate::common::installed(&format!("git-{version}")).join("git");
        let text = format!(
            "ln -sf {} ../git; PATH=$FIXTURE:$PATH {EXEC} git -c 'alias.v=!git --version' v",
            git.display()
        );
        assert!(sandbox.bare(&text).succeeded().contains(version));
    }
}

#[test]
fn wrappers_that_look_for_the_next_git_do_not_loop() {
    let sandbox = repository();
    for start in ["exec", ""] {
        let find =
            r#"IFS=:; for d in $PATH; do [ -x "$d/git" ] && [ "$d/git" != "$0" ] && break; done"#;
        script(
            &sandbox.root().join("wrapper/git"),
            &format!(r#"{find}; echo wrapped >&2; {start} "$d/git" "$@""#),
        );
        let run =
            |command: &str| sandbox.bare(&format!("PATH=$FIXTURE/wrapper:$PATH {EXEC} {command}"));
        let ran = run("git branch --show-current");
        assert_eq!(
            (ran.stdout.as_str(), ran.stderr.as_str()),
            ("feature\n", "wrapped\n")
        );
        run("sh -c 'echo edit >>README.md && git stash -q && git stash pop'").succeeded();
        run("git push -f").was_refused(FORCE);
    }
}

#[test]
fn the_binary_named_as_a_tool_outside_a_gate_is_an_error() {
    repository()
        .bare(r#"ln -s "$AI_SANDBOX" ../git; ../git status"#)
        .was_an_error("not part of a gate");
}
