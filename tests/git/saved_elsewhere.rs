//! `saved` lists, shows and restores what the gateway and the pods have saved on a forge, once that is fetched.

use ai_sandbox_verify::Sandbox;

use crate::common::{Shell, repository};

/// The work of a pod, in a clone, pushed and fetched in the form that `docs/kubernetes.md` gives.
const POD: &str = r"git clone -q . ../pod; (cd ../pod
    git switch -qc pod-work; echo committed >done; echo old >gone; git add done gone; git commit -qm Done; git tag -am Tag v9
    for n in $(seq 0 10); do echo stash$n >done; git stash -q; done
    echo staged >README.md; git add README.md; staged=$(git commit-tree -m 'Staged changes' -p HEAD $(git write-tree))
    echo edited >README.md; mkdir new; echo untracked >new/tool; chmod +x new/tool; ln -s new link; rm gone; git add -A
    files=$(git commit-tree -m 'Uncommitted changes' -p HEAD -p $staged $(git write-tree))
    echo linked >README.md; git add -A; linked=$(git commit-tree -m 'Uncommitted changes' -p HEAD $(git write-tree))
    to=refs/ai-sandbox/saved/pod.1
    git push -q origin $files:$to/worktree $linked:$to/worktree-1 HEAD:$to/heads/pod-work v9:$to/tags/v9
    for n in $(seq 0 10); do git push -q origin $(git rev-parse stash@{$n}):$to/stash/$n; done)";

fn with(setup: &str) -> Sandbox {
    let sandbox = repository();
    sandbox.setup(setup).unwrap();
    sandbox
}

#[test]
fn a_tip_that_a_push_dropped_comes_back_as_a_branch_or_a_tag() {
    for (make, kind) in [
        ("git update-ref refs/tags/old", "branch"),
        ("git tag -am Old old", "tag"),
    ] {
        let sandbox = with(&format!(
            "{make} $(git commit-tree -m Theirs -p HEAD 'HEAD^{{tree}}'); id=$(git rev-parse old)
            git update-ref refs/ai-sandbox/saved/$id $id; git tag -d old; echo $id >../id"
        ));
        let id = sandbox.bare("cat ../id").succeeded();
        let (id, name) = (id.trim(), format!("dropped-{}", &id[..12]));
        let listed = sandbox.guarded("ai-sandbox saved list").succeeded();
        assert!(
            listed.starts_with(id) && listed.contains("a push dropped"),
            "{listed}"
        );
        let said = sandbox.guarded(&format!("ai-sandbox saved restore {id}"));
        assert_eq!(said.succeeded(), format!("restored the {kind} {name}\n"));
        let restored = sandbox.bare(&format!("git rev-parse {name}"));
        assert_eq!(restored.succeeded().trim(), id);
    }
}

#[test]
fn a_pods_work_is_one_save_and_all_of_it_comes_back() {
    let sandbox = with(&format!("{POD}; echo newer >README.md"));
    let listed = sandbox.guarded("ai-sandbox saved list").succeeded();
    assert!(
        listed.starts_with("pod.1 ") && listed.lines().count() == 1,
        "{listed}"
    );
    let shown = sandbox.guarded("ai-sandbox saved show pod.1").succeeded();
    for part in [
        "staged ",
        " new/tool",
        "deleted gone",
        " refs/heads/pod-work",
        " pod.1/stash/10",
    ] {
        assert!(shown.contains(part), "{part}: {shown}");
    }

    let said = sandbox
        .guarded("ai-sandbox saved restore pod.1")
        .succeeded();
    for (question, answer) in [
        ("cat README.md link/tool", "edited\nuntracked\n"),
        ("stat -c %a README.md new/tool", "644\n755\n"),
        ("git diff --cached --name-only", "README.md\n"),
        ("git show :README.md pod-work:done", "staged\ncommitted\n"),
        ("git show pod.1-worktree-1:README.md", "linked\n"),
        ("git cat-file -t v9", "tag\n"),
        (
            "git show stash@{0}:done stash@{2}:done stash@{10}:done",
            "stash10\nstash8\nstash0\n",
        ),
    ] {
        assert_eq!(sandbox.bare(question).succeeded(), answer, "{question}");
    }
    let undo = said.lines().next().unwrap().split_once("with: ").unwrap().1;
    let undone = sandbox.guarded(&format!("{undo} >/dev/null && cat README.md"));
    assert_eq!(undone.succeeded(), "newer\n");
}

#[test]
fn one_part_of_a_pods_work_can_be_restored_and_the_whole_dropped() {
    let sandbox = with(POD);
    let said = sandbox
        .guarded("ai-sandbox saved restore pod.1/worktree-1")
        .succeeded();
    assert!(said.contains("restored the branch detached-"), "{said}");
    let left = sandbox.bare("cat README.md; git stash list");
    assert_eq!(left.succeeded(), "linked\n");
    let drop = r#""$AI_SANDBOX" saved drop pod.1 && git for-each-ref refs/ai-sandbox"#;
    assert_eq!(sandbox.bare(drop).succeeded(), "");
}

#[test]
fn a_pods_deletions_and_renames_come_back() {
    let sandbox = with(
        "commit other; git clone -q . ../pod; (cd ../pod
        git mv README.md new; staged=$(git commit-tree -m 'Staged changes' -p HEAD $(git write-tree))
        mv other moved; rm src/app.txt; git status --porcelain >../status; git add -A
        files=$(git commit-tree -m 'Uncommitted changes' -p HEAD -p $staged $(git write-tree))
        git push -q origin $files:refs/ai-sandbox/saved/pod.1/worktree)
        echo newer >other",
    );
    let said = sandbox
        .guarded("ai-sandbox saved restore pod.1")
        .succeeded();
    let status = sandbox.bare("git status --porcelain").succeeded();
    assert_eq!(status, sandbox.bare("cat ../status").succeeded());
    let undo = said.lines().next().unwrap().split_once("with: ").unwrap().1;
    let undone = sandbox.guarded(&format!("{undo} >/dev/null && cat other"));
    assert_eq!(undone.succeeded(), "newer\n");
}

#[test]
fn a_pods_files_are_checked_out_through_their_filters() {
    let sandbox = with(&format!(
        "{POD}; echo 'tool filter=loud' >.git/info/attributes; git config filter.loud.smudge 'tr a-z A-Z'"
    ));
    let text = "ai-sandbox saved restore pod.1/worktree >/dev/null && cat new/tool";
    assert_eq!(sandbox.guarded(text).succeeded(), "UNTRACKED\n");
}

#[test]
fn a_pod_cannot_have_a_file_restored_outside_the_working_tree() {
    for folder in ["..", ".git", ".GIT"] {
        let sandbox = with(&format!(
            r"inner=$(printf '100755 blob %s\tplanted\n' $(git rev-parse :README.md) | git mktree)
            tree=$(printf '040000 tree %s\t{folder}\n' $inner | git mktree)
            git update-ref refs/ai-sandbox/saved/pod.1/worktree $(git commit-tree -m 'Uncommitted changes' -p HEAD $tree)"
        ));
        let ran = sandbox.guarded("ai-sandbox saved restore pod.1");
        ran.was_an_error("the save pod.1 is damaged");
        assert_eq!(sandbox.bare("find .. -name planted").succeeded(), "");
    }
}

#[test]
fn only_the_saves_of_discards_expire() {
    let sandbox = with(
        "id=$(GIT_COMMITTER_DATE='@1 +0000' git commit-tree -m Old 'HEAD^{tree}'); echo edit >>README.md
        for name in 19700101-old $id pod.1/heads/old; do git update-ref refs/ai-sandbox/saved/$name $id; done",
    );
    sandbox.guarded("git restore README.md").succeeded();
    let listed = sandbox.guarded("ai-sandbox saved list").succeeded();
    assert!(
        listed.lines().count() == 3 && !listed.contains("19700101-old"),
        "{listed}"
    );
}
