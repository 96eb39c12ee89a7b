use std::process::Command;

use tempfile::TempDir;

use super::*;

const PREFIX: &str = "refs/ai-sandbox/saved/pod.0/";

/// Clones a repository, runs `work` in the clone, and saves twice. Returns the saved names, with a `!` for each error,
/// and what `git show` prints on the forge for the saved `objects`.
fn after(work: &str, objects: &[&str]) -> [String; 2] {
    let root = TempDir::new().unwrap();
    let home = root.path().display().to_string();
    let variables = [("HOME", home.as_str()), ("GIT_CONFIG_NOSYSTEM", "1")];
    let sh = |text: &str| {
        let mut shell = Command::new("sh");
        shell.args(["-ec", text]).current_dir(&root).envs(variables);
        let ran = shell.output().unwrap();
        assert!(ran.status.success(), "{text}: {ran:?}");
        String::from_utf8(ran.stdout).unwrap()
    };
    sh("git config --global user.name A; git config --global user.email a@example.invalid
        git init -qb main seed; cd seed; mkdir part; echo one | tee file other >part/file; echo ignored >.gitignore; git add .; git commit -qm Start
        git tag -am Aside aside $(git commit-tree -m Aside 'main^{tree}'); git clone -q --bare . ../forge; mkdir ../clone");
    let git = Git::new("git").at(root.path().join("clone"));
    let url = format!("file://{home}/forge");
    let forge = Forge::clone(&git.variables(variables), &url).unwrap();
    sh(&format!("cd clone; {work}"));
    let saved = forge.push_unpushed(PREFIX);
    println!("{:?}", saved.errors);
    assert_eq!(forge.push_unpushed(PREFIX).names, saved.names);
    let shown = objects
        .iter()
        .map(|name| sh(&format!("git -C forge show '{PREFIX}{name}'")).replace('\n', " "));
    [
        saved
            .names
            .join(" ".as_ref())
            .to_string_lossy()
            .into_owned()
            + &"!".repeat(saved.errors.len()),
        shown.collect(),
    ]
}

#[test]
fn pushed_work_and_ignored_files_are_not_saved() {
    let work = "git switch -qc mine; git commit -qm Mine --allow-empty; git push -q origin mine; touch ignored
        git update-ref refs/ai-sandbox/saved/other.0/heads/a $(git commit-tree -m Fetched 'HEAD^{tree}')
        cd ../forge; git update-ref refs/heads/main $(git commit-tree -m Newer -p main 'main^{tree}')";
    assert_eq!(after(work, &[]), ["", ""]);
}

#[test]
fn every_kind_of_unpushed_work_is_saved() {
    let work = r#"git branch "$(printf 'caf\351')" $(git commit-tree -m Latin 'HEAD^{tree}')
        for n in 1 2; do echo stash$n >file; git stash -q; done
        git worktree add -q --detach ../other; echo linked >../other/file
        echo staged >file; git add file; echo edited >file; echo new >untracked
        git init -q nested; touch nested/file .git/index.lock"#;
    let objects = [
        "worktree:file",
        "worktree:untracked",
        "worktree^2:file",
        "worktree-1:file",
        "stash/0:file",
        "stash/1:file",
    ];
    assert_eq!(
        after(work, &objects),
        [
            "heads/caf\u{fffd} stash/0 stash/1 worktree worktree-1",
            "edited new staged linked stash2 stash1 "
        ]
    );
}

#[test]
fn the_index_is_saved_even_if_the_files_are_the_same() {
    let saved = after("git mv file renamed", &["worktree^2:renamed"]);
    assert_eq!(saved, ["worktree", "one "]);
}

#[test]
fn an_edit_is_saved_whatever_state_the_clone_is_in() {
    for state in [
        "rm -rf .git",
        "echo damaged >.git/index",
        "git update-index --assume-unchanged part/file",
        "git update-index --skip-worktree part/file",
        "git sparse-checkout set elsewhere; mkdir part",
        "git config filter.broken.clean false; git config filter.broken.required true; echo '* filter=broken' >.gitattributes",
        "git config --global url./nowhere/.pushInsteadOf file://; git remote remove origin",
        r"git config --global core.hooksPath ~; printf '#!/bin/sh\nexit 1' >~/pre-push; chmod +x ~/pre-push",
    ] {
        let [names, shown] = after(
            &format!("{state}; echo two >part/file"),
            &["worktree:part/file", "worktree:file"],
        );
        assert_eq!([names, shown], ["worktree", "two one "], "{state}");
    }
}

#[test]
fn a_commit_that_went_to_another_remote_is_saved() {
    let work = "git init -q --bare ../fork; git remote set-url origin ../fork; echo two >file; git commit -qam Two; git push -q";
    assert_eq!(
        after(work, &["heads/main:file"]),
        ["heads/main worktree", "two "]
    );
}

#[test]
fn what_a_stopped_rebase_or_merge_has_put_aside_is_saved() {
    for command in ["rebase", "merge"] {
        let work = format!(
            "git switch -qc side; echo side >file; git commit -qam Side; git switch -q main; echo main >file; git commit -qam Main
            echo aside >other
            if git {command} --autostash side >&2; then exit 1; fi"
        );
        assert_eq!(
            after(&work, &["worktree-autostash:other", "heads/main:file"])[1],
            "aside main "
        );
    }
}

#[test]
fn a_file_that_the_forge_rejects_loses_no_other_work() {
    let work = r"printf '#!/bin/sh\nwhile read -r _ new _; do if git cat-file -e $new:core; then exit 1; fi; done' >../forge/hooks/pre-receive
        chmod +x ../forge/hooks/pre-receive; echo two >file; git commit -qam Two; echo three >file; touch core";
    assert_eq!(
        after(work, &["heads/main:file", "worktree-tracked:file"]),
        ["heads/main worktree-tracked!", "two three "]
    );
}

#[test]
fn saves_are_pushed_and_no_snapshot_has_an_uncommitted_secret() {
    let work = "secrets() { echo API_KEY=hush$1 >.env; printf -- '-----BEGIN PRIVATE KEY-----\\nhush\\n' >part/a.pem; echo $1 | tee notes >public.pem; }
        secrets 1; git stash -qu; secrets 2; git add .env; git stash -qu; secrets 3; git add .
        tree=$(printf '040000 tree %s\\tworktree' $(git write-tree) | git mktree)
        git update-ref refs/ai-sandbox/saved/20270301-091244000-abcdef $(git commit-tree -m Save -p stash $tree); git reset -q";
    let discard = "discards/20270301-091244000-abcdef";
    let snapshots = [
        "stash/1^3",
        "stash/0^3",
        "stash/0^2",
        "stash/0",
        "worktree",
        &format!("{discard}:worktree"),
        &format!("{discard}^^3"),
    ];
    let listings = snapshots.map(|name| {
        if name.contains(':') {
            name.to_owned()
        } else {
            format!("{name}:")
        }
    });
    let [names, files] = after(work, &listings.each_ref().map(String::as_str));
    assert_eq!(names, format!("{discard} stash/0 stash/1 worktree"));
    assert!(!files.contains(".env"), "{files}");
    assert_eq!(files.matches("notes ").count(), 5, "{files}");
    let [_, files] = after(work, &["worktree:part", "worktree:public.pem"]);
    assert!(
        files.ends_with(" file 3 ") && !files.contains("a.pem"),
        "{files}"
    );
}
