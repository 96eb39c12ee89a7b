//! Pushes by the real git.

use ai_sandbox_verify::Sandbox;

use crate::common::Shell;
use crate::{assert_holds, behind_gateway};

const NO_REWRITES: &str = "[rules]\n'git.push.rewrite' = 'block'";

fn remote_refs(sandbox: &Sandbox) -> String {
    sandbox.setup("git -C ../remote.git for-each-ref").unwrap()
}

/// Returns what git printed.
#[track_caller]
fn assert_refused(sandbox: &Sandbox, push: &str, rule: &str) -> String {
    let (before, ran) = (remote_refs(sandbox), sandbox.guarded(push));
    assert_ne!(ran.code, Some(0), "{ran:#?}");
    assert_holds(&ran.stderr, "ai-sandbox: blocked: ");
    assert_holds(&ran.stderr, &format!("[{rule}]"));
    assert_eq!(remote_refs(sandbox), before);
    ran.stderr
}

#[test]
fn the_default_branch_comes_from_the_forge_under_any_name() {
    let (sandbox, _policy) = behind_gateway(&[], "");
    let setup = "cd ../remote.git; git branch -m main trunk; git symbolic-ref refs/heads/alias refs/heads/trunk";
    sandbox.setup(setup).unwrap();
    assert_refused(&sandbox, "git push origin HEAD:trunk", "git.push.protected");
    assert_refused(&sandbox, "git push origin HEAD:alias", "git.push.protected");
    assert_refused(
        &sandbox,
        "git push git@github.com:acme/lantern HEAD:trunk",
        "git.push.protected",
    );
    sandbox
        .guarded("git push ssh://git@github.com/acme/lantern.git HEAD:refs/heads/new")
        .succeeded();
}

#[test]
fn a_refusal_outlasts_a_pack_that_is_sent_in_chunks() {
    let (sandbox, _policy) = behind_gateway(&[], "");
    sandbox
        .setup("head -c 12000000 /dev/urandom >large; commit large")
        .unwrap();
    assert_holds(
        &assert_refused(&sandbox, "git push origin HEAD:main", "git.push.protected"),
        "remote:   instead: ",
    );
    sandbox.guarded("git push").succeeded();
    assert_holds(
        &remote_refs(&sandbox),
        sandbox.setup("git rev-parse HEAD").unwrap().trim(),
    );
}

#[test]
fn the_first_push_to_an_empty_remote_passes_with_either_hash() {
    for format in ["sha1", "sha256"] {
        let (sandbox, _policy) = behind_gateway(&[], "");
        let setup = format!(
            "rm -rf ../remote.git .git; git init -q --bare --object-format={format} ../remote.git; git init -q --object-format={format}
            git remote add origin https://github.com/acme/lantern.git; commit a"
        );
        sandbox.setup(&setup).unwrap();
        sandbox.guarded("git push origin main").succeeded();
        sandbox
            .setup("commit b; git push -q origin HEAD:refs/heads/theirs; commit c")
            .unwrap();
        assert_refused(&sandbox, "git push origin main", "git.push.protected");
        assert_holds(
            &sandbox.guarded("git push -f origin HEAD~2:theirs").stderr,
            "ai-sandbox: saved: ",
        );
    }
}

#[test]
fn what_this_sandbox_pushed_is_remembered_across_a_restart() {
    let (mut sandbox, _policy) = behind_gateway(&[], NO_REWRITES);
    sandbox.setup("commit a").unwrap();
    sandbox.guarded("git push").succeeded();
    sandbox.restart_gateway().unwrap();
    sandbox
        .guarded("git push -f origin HEAD~:feature")
        .succeeded();
    assert_refused(
        &sandbox,
        "git push -f origin HEAD~2:feature",
        "git.push.rewrite",
    );
}

#[test]
fn its_own_branch_can_be_rebased_off_a_branch_that_stays() {
    let (sandbox, _policy) = behind_gateway(&[], NO_REWRITES);
    sandbox
        .setup("git switch -qc mine origin/review; commit a")
        .unwrap();
    sandbox.guarded("git push origin mine && git rebase --onto main origin/review && git push -f origin mine").succeeded();
}

#[test]
fn sending_a_colleagues_commit_again_does_not_make_it_ours() {
    let (sandbox, _policy) = behind_gateway(&[], NO_REWRITES);
    // With its ref hidden, git takes the commit for new, and puts it in the pack.
    sandbox
        .setup("git -C ../remote.git config receive.hideRefs refs/heads/review")
        .unwrap();
    sandbox
        .guarded("git push origin origin/review:refs/heads/mine")
        .succeeded();
    sandbox
        .setup("git -C ../remote.git branch -D review")
        .unwrap();
    assert_refused(&sandbox, "git push -f origin main:mine", "git.push.rewrite");
}

#[test]
fn the_advice_after_a_save_brings_the_commit_back() {
    let (sandbox, _policy) = behind_gateway(&[], "");
    let old = sandbox.setup("git rev-parse origin/review").unwrap();
    let said = sandbox.guarded("git push -f origin main:review").stderr;
    let advice = said
        .split_once("get it back with: ")
        .unwrap()
        .1
        .lines()
        .next()
        .unwrap();
    let text = format!(
        "git clone -q https://github.com/acme/lantern ../new; cd ../new; {advice}; git rev-parse FETCH_HEAD"
    );
    assert_eq!(sandbox.guarded(&text).succeeded(), old);
    assert_refused(
        &sandbox,
        &format!(
            "git push -f origin main:refs/ai-sandbox/saved/{}",
            old.trim()
        ),
        "git.saved.delete",
    );
}

#[test]
fn a_save_that_fails_refuses_the_push() {
    let (sandbox, _policy) = behind_gateway(&[], "");
    sandbox
        .setup("git -C ../remote.git config receive.hideRefs refs/ai-sandbox")
        .unwrap();
    assert_holds(
        &assert_refused(
            &sandbox,
            "git push -f origin main:review",
            "git.push.rewrite",
        ),
        "could not be saved",
    );
}

#[test]
fn past_the_limit_on_the_pack_walk_a_push_is_saved_or_refused() {
    let setup = "head -c 17000000 /dev/zero | tr '\\0' a >../message; commit a; git commit -q --allow-empty -F ../message";
    let (sandbox, _policy) = behind_gateway(&[], NO_REWRITES);
    sandbox.setup(setup).unwrap();
    assert_holds(
        &assert_refused(&sandbox, "git push", "git.push.rewrite"),
        "over 16 MiB",
    );
}

#[test]
fn the_policy_holds_on_the_wire() {
    for (policy, push, rule) in [
        (
            "profile = 'strict'",
            "git push origin HEAD:refs/heads/new",
            "git.push.any",
        ),
        (
            "repositories = ['github.com/acme/other']",
            "git push origin HEAD:refs/heads/new",
            "policy.repositories",
        ),
        (
            "protected_branches = ['release/*']",
            "git push origin HEAD:refs/heads/release/1",
            "git.push.protected",
        ),
        (
            "",
            "git push -o repo.private=false origin HEAD:refs/heads/new",
            "forge.admin",
        ),
        (
            "",
            "git push origin HEAD:refs/ai-sandbox",
            "git.push.saved-work",
        ),
    ] {
        let (sandbox, _policy) = behind_gateway(&[], policy);
        sandbox
            .setup("git -C ../remote.git config receive.advertisePushOptions true")
            .unwrap();
        assert_refused(&sandbox, push, rule);
    }
    let (sandbox, _policy) = behind_gateway(&[], "mode = 'warn'");
    let ran = sandbox.guarded("git push origin HEAD:main");
    assert_holds(&ran.stderr, "remote: ai-sandbox: warning: ");
    ran.succeeded();
}

#[test]
fn two_pushes_at_once_cannot_each_count_on_the_others_ref() {
    let (sandbox, _policy) = behind_gateway(&[], "");
    let commit = sandbox.setup("git rev-parse origin/review").unwrap();
    sandbox
        .guarded("git push origin origin/review:refs/heads/a origin/review:refs/heads/b")
        .succeeded();
    sandbox
        .setup("git -C ../remote.git branch -D review")
        .unwrap();
    sandbox
        .guarded("git push -f origin main:a & git push -f origin main:b; wait")
        .succeeded();
    assert_holds(&remote_refs(&sandbox), commit.trim());
}

#[test]
fn no_ref_can_stand_in_for_a_protected_branch() {
    let (sandbox, _policy) = behind_gateway(&[], "protected_branches = ['release/*']");
    let setup = "cd ../remote.git; git branch -m main trunk; git branch release/1 trunk";
    sandbox.setup(setup).unwrap();
    let replace = format!(
        "refs/replace/{}",
        sandbox.setup("git rev-parse main").unwrap().trim()
    );
    for name in [
        "refs/tags/trunk",
        "refs/tags/origin/trunk",
        "refs/tags/release/1",
        &replace,
    ] {
        assert_refused(
            &sandbox,
            &format!("git push origin HEAD:{name}"),
            "git.push.protected",
        );
    }
    sandbox
        .guarded("git push origin HEAD:refs/tags/release/2")
        .succeeded();
}

#[test]
fn a_branch_may_be_deleted_if_only_this_sandbox_has_written_it() {
    let (sandbox, _policy) = behind_gateway(&[], "");
    sandbox.setup("commit a; git tag mark").unwrap();
    let make = "git push -q origin HEAD:refs/heads/mine HEAD:refs/heads/shared mark";
    sandbox.guarded(make).succeeded();
    let colleague = "commit b; git push -q ../remote.git HEAD:shared; commit c";
    sandbox.setup(colleague).unwrap();
    sandbox.guarded("git push origin HEAD:shared").succeeded();
    for name in ["shared", "mark", "review", "mine review"] {
        let push = format!("git push origin --delete {name}");
        assert_refused(&sandbox, &push, "git.push.delete");
    }
    sandbox.guarded("git push origin --delete mine").succeeded();
    let refs = remote_refs(&sandbox);
    assert!(!refs.contains("mine") && !refs.contains("saved"), "{refs}");
}

#[test]
fn deleting_its_own_branch_saves_a_colleagues_commit_that_nothing_else_holds() {
    let (sandbox, _policy) = behind_gateway(&[], "");
    let commit = sandbox.setup("git rev-parse origin/review").unwrap();
    let copy = "git push origin origin/review:refs/heads/mine";
    sandbox.guarded(copy).succeeded();
    let remove = "git -C ../remote.git branch -D review";
    sandbox.setup(remove).unwrap();
    sandbox.guarded("git push origin :mine").succeeded();
    assert_holds(&remote_refs(&sandbox), &format!("saved/{commit}"));
}

#[test]
fn a_policy_that_blocks_deletions_blocks_those_of_its_own_branches() {
    let (sandbox, _policy) = behind_gateway(&[], "[rules]\n'git.push.delete' = 'block'");
    sandbox.guarded("git push origin HEAD:mine").succeeded();
    assert_refused(&sandbox, "git push origin :mine", "git.push.delete");
}

#[test]
fn a_shim_leaves_a_deletion_only_to_a_gateway_that_would_judge_it() {
    let (sandbox, _policy) = behind_gateway(&[], "");
    sandbox.guarded("git push origin HEAD:mine").succeeded();
    let gated = |text: &str| sandbox.guarded(&format!(r#""$AI_SANDBOX" exec -- {text}"#));
    for text in [
        "git push ../remote.git :mine",
        "git push https://unguarded.test/acme/lantern.git :mine",
        "git push origin :refs/tags/v1.0.0",
        "git -c http.proxy= push origin :mine",
        "git -c http.https://github.com.proxy= push origin :mine",
        "env no_proxy=github.com git push origin :mine",
        "env https_proxy=http://other:login@127.0.0.1:1 git push origin :mine",
        "env AI_SANDBOX_GATEWAY=/nowhere git push origin :mine",
    ] {
        gated(text).was_refused("git.push.delete");
    }
    let theirs = gated("git push origin :review");
    assert_holds(
        &theirs.stderr,
        "[remote rejected] review (ai-sandbox: blocked",
    );
    gated("git push origin --delete mine").succeeded();
    assert!(!remote_refs(&sandbox).contains("mine"));
}
