//! Pushes whose verdict depends on the remote, on a lease, or on a dry run that fails.

use ai_sandbox_verify::Sandbox;

use crate::common::{Shell, repository};

const EMPTY_REMOTE: &str = "git init -q --bare ../empty.git; git remote add empty ../empty.git";
/// A colleague has pushed to `feature`, and that is fetched. The local branch has been reworded.
const FETCHED: &str = "git push -q origin $(git commit-tree -m Theirs -p HEAD HEAD^{tree}):feature; git commit -q --amend -m Reworded";

fn after(setup: &str) -> Sandbox {
    let sandbox = repository();
    sandbox.setup(setup).expect("the setup");
    sandbox
}

#[test]
fn only_the_first_push_to_an_empty_remote_may_make_main() {
    let sandbox = after(EMPTY_REMOTE);
    sandbox.guarded("git push -qu empty main").succeeded();
    sandbox
        .guarded("git push empty feature:main")
        .was_refused("git.push.protected");
    after(&format!("{EMPTY_REMOTE}; git push -q empty feature"))
        .guarded("git push empty main")
        .was_refused("git.push.protected");
}

#[test]
fn the_remote_that_is_asked_is_the_one_that_is_pushed_to() {
    for config in [
        "git config remote.empty.pushurl ../remote.git",
        "git config url.../remote.git.pushInsteadOf ../empty.git",
        "git config url.../remote.git.pushInsteadOf ../empty.git; git config url.../empty.git.insteadOf ../remote.git",
        "git config remote.empty.receivepack 'git-receive-pack ../remote.git #'",
    ] {
        after(&format!("{EMPTY_REMOTE}; {config}"))
            .guarded("git push empty feature:main")
            .was_refused("git.push.protected");
    }
}

#[test]
fn a_protected_branch_that_is_up_to_date_stops_no_push() {
    // The fixture's own remote answers for any host.
    let sandbox = after("git remote set-url origin git@example.invalid:a/b; commit notes.txt");
    sandbox
        .guarded("git push -q --all && git diff --quiet origin/feature")
        .succeeded();
    sandbox
        .setup("git branch -f main feature; git update-ref refs/remotes/origin/main main")
        .unwrap();
    sandbox
        .guarded("git push --all")
        .was_refused("git.push.protected");
    sandbox
        .guarded("GIT_SSH_COMMAND=false git push origin v1.0.0:main")
        .was_refused("git.push.protected");
}

#[test]
fn a_push_is_rehearsed_on_the_remote_only_on_the_way_to_a_refusal() {
    let sandbox = after("git remote set-url origin git@example.invalid:a/b");
    let rehearsed = |push| {
        let check = format!(
            r#"GIT_SSH_COMMAND='echo "$@" >>../asked; false' "$AI_SANDBOX" check -- git push {push}"#
        );
        sandbox
            .bare(&format!("{check}; grep -q receive-pack ../asked"))
            .code
            == Some(0)
    };
    assert!(!rehearsed("origin feature") && !rehearsed("--force-with-lease"));
    assert!(rehearsed("origin feature:main"));
}

#[test]
fn a_lease_may_drop_only_commits_that_the_branch_has_held() {
    for push in [
        "",
        "origin HEAD",
        "origin $(git rev-parse HEAD):feature",
        "--force-with-lease=feature:origin/feature",
        "--force-with-lease=feature origin feature",
    ] {
        after(FETCHED)
            .guarded(&format!("git push --force-with-lease {push}"))
            .was_refused("git.push.force");
    }
    for setup in [
        "git reset -q --hard origin/feature; git commit -q --amend --allow-empty -m Mine",
        "git switch -q --detach origin/feature; git commit -q --amend --allow-empty -m Mine",
    ] {
        after(&format!("{FETCHED}; {setup}"))
            .guarded("git push -q --force-with-lease origin HEAD:feature")
            .succeeded();
    }
}

#[test]
fn a_dry_run_that_fails_lets_no_push_run() {
    let sandbox = after("");
    sandbox.guarded("git push origin HEAD:tags/foo HEAD:foo HEAD:main");
    sandbox
        .bare("git fetch -q && git diff --quiet main origin/main")
        .succeeded();
}

#[test]
fn a_mistake_in_a_push_is_told_in_gits_own_words() {
    for push in [
        "git switch -qc fresh; git push",
        "git push origin nothing",
        "git switch -q --detach; git push",
        "git push --all --tags",
        "git remote remove origin; git push",
    ] {
        let sandbox = after("");
        let (setup, push) = push.rsplit_once("; ").unwrap_or(("", push));
        sandbox.setup(setup).unwrap();
        assert_eq!(sandbox.guarded(push), sandbox.bare(push));
    }
}

#[test]
fn any_number_of_branches_may_be_protected() {
    let sandbox = after(
        r#"git push -q origin main:refs/heads/release/09999; git pack-refs --all; sed -i 1d .git/packed-refs
        seq -f "$(git rev-parse HEAD) refs/heads/release/%05g" 10000 >>.git/packed-refs; echo 'protected_branches = ["release/*"]' >../policy.toml"#,
    );
    let push = |refspec| {
        sandbox.bare(&format!(
            r#""$AI_SANDBOX" exec --policy ../policy.toml -- git push -q origin {refspec}"#
        ))
    };
    push("feature").succeeded();
    push(":").was_refused("git.push.protected");
}

#[test]
fn a_remote_that_hides_its_refs_from_a_fetch_is_not_empty() {
    let hide = "config uploadpack.hideRefs refs/";
    let sandbox = after(&format!("git -C ../remote.git {hide}; commit notes.txt"));
    sandbox
        .guarded("git push origin feature:main")
        .was_refused("git.push.protected");
    sandbox.guarded("git push -q origin main").succeeded();
    after(&format!(
        "{EMPTY_REMOTE}; git push -q empty feature; git -C ../empty.git {hide}"
    ))
    .guarded("git push empty main")
    .was_refused("git.push.protected");
}

#[test]
fn a_url_is_not_taken_for_the_remote_of_that_name() {
    after(&format!(
        "{EMPTY_REMOTE}; git clone -q --bare . empty; git remote add two empty; commit notes.txt"
    ))
    .guarded("git push two feature:main")
    .was_refused("git.push.protected");
}

#[test]
fn asking_changes_nothing_even_through_a_helper_that_ignores_a_dry_run() {
    let sandbox = after(
        r#"mkdir ../helpers; cat >../helpers/git-remote-careless <<END
#!/bin/sh
while read -r command rest; do case \$command in
capabilities) printf 'push\noption\n\n';;
option) echo ok;;
list) printf '$(git rev-parse main) refs/heads/main\n\n';;
push) echo "\$rest" >>../sent; printf 'ok %s\n\n' "\${rest#*:}"; read -r rest;;
*) exit;;
esac; done
END
chmod +x ../helpers/*; commit notes.txt"#,
    );
    let push = |refspec| {
        sandbox.guarded(&format!(
            "GIT_ALLOW_PROTOCOL=careless PATH=$PATH:$PWD/../helpers git push -q careless::x {refspec}"
        ))
    };
    push("main").succeeded();
    push("feature:main").was_refused("git.push.protected");
    push("feature:master").was_refused("git.push.protected");
    sandbox
        .bare("if grep -s -e main -e master ../sent; then exit 1; fi")
        .succeeded();
}

#[test]
fn a_default_branch_is_protected_without_its_tracking_ref() {
    after("git push -q origin main:trunk; git remote set-head origin trunk; git update-ref -d refs/remotes/origin/trunk; commit notes.txt")
        .guarded("git push origin feature:trunk")
        .was_refused("git.push.protected");
    after("git config remote.https://example.invalid/a.url ../remote.git")
        .guarded("git push -q origin feature")
        .succeeded();
}

#[test]
fn a_lease_may_drop_what_the_branch_held_before_its_reflog_began() {
    let amend = "git commit -q --amend --allow-empty -m Mine";
    for (setup, place) in [
        ("git push -q origin feature; git reflog expire --expire=now --all", "."),
        (
            "git clone -q --bare ../remote.git ../bare; cd ../bare; git config remote.origin.fetch '+refs/heads/*:refs/remotes/origin/*'
            git fetch -q; git worktree add -q ../linked feature; cd ../linked",
            "../linked",
        ),
    ] {
        after(&format!("{setup}; {amend}"))
            .guarded(&format!("git -C {place} push -q --force-with-lease origin feature"))
            .succeeded();
    }
}

#[test]
fn a_refusal_finds_every_rule_that_matches() {
    let ran = repository().guarded("git commit -q --allow-empty -m x; ai-sandbox check --json -- git push --force --prune origin HEAD:main :review");
    let report: serde_json::Value = serde_json::from_str(&ran.stdout).unwrap();
    let rules: Vec<_> = report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| finding["rule"].as_str().unwrap())
        .collect();
    assert_eq!(
        rules,
        [
            "git.push.force",
            "git.push.delete",
            "git.push.prune",
            "git.push.protected"
        ]
    );
    assert_eq!(report["rule"], "git.push.force");
}
