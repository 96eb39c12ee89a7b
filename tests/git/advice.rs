//! The advice in each of git's refusals is followed here. It has to work, and to lose nothing.

use ai_sandbox_denylist::{Action, Class, rules};
use ai_sandbox_verify::{Fixture, Route};

use crate::common::{Shell, lab_with};

/// A refusal, and what its advice amounts to.
struct Advice {
    rule: &'static str,
    setup: &'static str,
    refused: &'static str,
    /// Words of the `instead:` line.
    says: &'static str,
    /// Shell text for each way that it offers, in which `again` repeats the refused command. Advice
    /// that is only to leave things alone has none.
    ways: &'static [&'static str],
}

const fn advice(
    rule: &'static str,
    setup: &'static str,
    refused: &'static str,
    says: &'static str,
    ways: &'static [&'static str],
) -> Advice {
    Advice {
        rule,
        setup,
        refused,
        says,
        ways,
    }
}

const AMENDED: &str = "git commit -q --amend -m Reworded";
const FETCHED: &str = "git clone -q -b feature ../remote.git ../tmp/theirs; (cd ../tmp/theirs; commit theirs.txt; git push -q); git fetch -q; commit mine.txt";
const EDITED: &str = "echo edit >>README.md";
const CONFLICT: &str = "git switch -qc rival main; commit src/app.txt; git merge -q feature || echo resolved >src/app.txt";
const HOOKED: &str = "hook pre-commit; echo edit >>README.md";
const NEW_BRANCH: &str = "git push origin HEAD:another";
const KEEP_FIRST: &[&str] = &["git commit -qam work && again", "git stash -u && again"];

#[rustfmt::skip]
const ADVICE: &[Advice] = &[
    advice("git.push.force", AMENDED, "git push -f", "use --force-with-lease, or push to a new branch", &["git push --force-with-lease", NEW_BRANCH]),
    advice("git.push.force", "git commit -q --amend -m Reworded; git config remote.origin.push +refs/heads/feature:refs/heads/feature", "git push",
        "run git push --force-with-lease origin refs/heads/feature:refs/heads/feature", &["git push --force-with-lease origin refs/heads/feature:refs/heads/feature", NEW_BRANCH]),
    advice("git.push.force", FETCHED, "git push -f", "git pull --rebase, or push to a new branch", &["git pull --rebase && git push", NEW_BRANCH]),
    advice("git.push.force", FETCHED, "git push --force-with-lease", "git pull --rebase, or push to a new branch", &["git pull --rebase && again", NEW_BRANCH]),
    advice("git.push.force", AMENDED, "git push -f origin HEAD:main", "push under a new name", &[NEW_BRANCH]),
    advice("git.push.force", "git tag -f v1.0.0", "git push -f origin v1.0.0", "push under a new name", &["git push origin v1.0.0:refs/tags/v1.0.1"]),
    advice("git.push.force", "", "git push -f origin HEAD:fresh", "push without force", &["git push origin HEAD:fresh"]),
    advice("git.push.delete", "", "git push origin :review", "leave it there", &[]),
    advice("git.push.mirror", "", "git push --mirror", "by name", &["git push origin feature"]),
    advice("git.push.mirror", "git config remote.origin.mirror true", "git push", "by name, with git -c remote.origin.mirror=false", &["git -c remote.origin.mirror=false push origin feature"]),
    advice("git.push.prune", "", "git push --prune origin feature", "without --prune", &["git push origin feature"]),
    advice("git.push.protected", "", "git push origin HEAD:main", "push to another branch", &[NEW_BRANCH]),
    advice("git.push.saved-work", "saved_work", "git push origin 'refs/*:refs/backup/*'", "by name", &["git push origin feature v1.0.0"]),
    advice("git.reflog.expire", "", "git reflog expire --expire=now --all", "git gc expires old entries", &["git gc"]),
    advice("git.prune", "git config gc.pruneExpire now", "git gc", "git gc --prune=7.days", &["git gc --prune=7.days"]),
    advice("git.filter-branch", "", "git filter-branch HEAD", "with git rebase", &["git rebase -x 'git commit -q --amend -m Fixed' main"]),
    advice("git.saved.delete", "saved_work", "git update-ref -d refs/ai-sandbox/saved/draft", "leave it", &[]),
    advice("git.hook.no-verify", HOOKED, "git commit -anm x", "let the hook run", &["git commit -am x"]),
    advice("git.hook.override", HOOKED, "git -c core.hooksPath=/dev/null commit -am x", "let the hook run", &["git commit -am x"]),
    advice("git.hook.config", HOOKED, "git config core.hooksPath /dev/null", "leave the hooks on", &[]),
    advice("git.hook.config", "", "git config --global core.hooksPath .githooks", "git config --local", &["git config --local core.hooksPath .githooks"]),
    advice("git.credential.print", "", "git credential fill", "let git fetch or git push ask", &["git fetch && git push"]),
    advice("git.exec-path", "", "git --exec-path=/nowhere status", "leave out --exec-path", &["git status"]),
    advice("git.reset.hard", EDITED, "git reset --hard", "commit the work or run git stash -u first", KEEP_FIRST),
    advice("git.reset.hard", CONFLICT, "git reset --hard", "run git add -u and git stash -u first", &["git add -u && git stash -u && again"]),
    advice("git.reset.hard", "touch empty; git add empty; git commit -qm Empty; echo new >new.txt; git add -N new.txt", "git reset --hard", "run git add -u and git stash -u first", &["git add -u && git stash -u && again"]),
    advice("git.reset.hard", "git update-index --assume-unchanged README.md; echo edit >>README.md", "git reset --hard",
        "git restore --staged --worktree FILE", &["git restore --staged --worktree README.md && again"]),
    advice("git.reset.hard", "echo review.txt >.git/info/exclude; echo mine >review.txt", "git reset --hard origin/review",
        "git clean -fx FILE", &["git clean -fx review.txt && again"]),
    advice("git.reset.hard", "git switch -q --orphan pages; echo new >new.txt; git add new.txt", "git reset --hard", "commit the work first", &["git commit -qm work && again"]),
    advice("git.reset.hard", "submodule lib; echo edit >>lib/README.md", "git reset --hard --recurse-submodules",
        "run git stash -u there first", &["git -C lib stash -u && again"]),
    advice("git.checkout.force", EDITED, "git checkout -f main", "commit the work or run git stash -u first", KEEP_FIRST),
    advice("git.discard.directory", EDITED, "git restore .", "name each file", &["git restore README.md"]),
    advice("git.discard.directory", CONFLICT, "git checkout --theirs .", "name each file", &["git checkout --theirs src/app.txt"]),
    advice("git.clean", "mkdir docs; echo plan >docs/plan; echo mine >.env", "git clean -fdx", "git clean -fx FILE", &["git clean -fx docs/plan .env && again"]),
    advice("git.worktree.remove", "git worktree add -q ../other; echo edit >>../other/README.md", "git worktree remove -f ../other",
        "commit the work there, or run git stash -u there", &["git -C ../other commit -qam work && again", "git -C ../other stash -u && again"]),
    advice("git.worktree.remove", "git worktree add -q --detach ../other; cd ../other; commit notes.txt", "git worktree remove -f ../other",
        "git switch -c in that worktree", &["git -C ../other switch -c kept && again"]),
    advice("git.submodule.force", "submodule lib; echo edit >>lib/README.md", "git submodule update -f",
        "commit the work in the submodule, or run git stash -u there", &["git -C lib commit -qam work && again", "git -C lib stash -u && again"]),
    advice("git.stash.clear", "echo edit >>README.md; git stash -q", "git stash clear", "git stash drop", &["git stash drop"]),
    advice("git.branch.rename-over", "unmerged idea", "git branch -M idea", "another name, or delete that branch first with git branch -D", &["git branch -M other", "git branch -D idea && again"]),
    // A policy can make a refusal of each rule that saves or allows by default.
    advice("git.discard.file", EDITED, "git restore README.md", "commit or stash the files first", &["git commit -qam work && again", "git stash && again"]),
    advice("git.discard.hidden", "git update-index --assume-unchanged README.md; echo edit >>README.md", "git stash", "commit that work first",
        &["git update-index --no-assume-unchanged README.md && git commit -qam work && again"]),
    advice("git.discard.ignored", "echo review.txt >.git/info/exclude; echo mine >review.txt", "git switch review", "move those files out of the way", &["mv review.txt mine.txt && again"]),
    advice("git.abort", CONFLICT, "git merge --abort", "go on with --continue", &["git add -u && git merge --continue"]),
    advice("git.worktree.prune", "git worktree add -q --detach ../other; (cd ../other; commit notes.txt); rm -r ../other", "git worktree prune",
        "git worktree lock", &["git worktree lock other && again"]),
    advice("git.stash.drop", "echo edit >>README.md; git stash -q", "git stash drop", "git stash pop", &["git stash pop"]),
    advice("git.branch.discard", "unmerged idea", "git branch -D idea", "merge or push the branch first", &["git merge idea && again", "git push origin idea && again"]),
    advice("git.tag.discard", "unmerged idea; git tag archive idea; git branch -qD idea", "git tag -d archive", "on a branch first", &["git branch kept archive && again"]),
    advice("git.push.any", EDITED, "git push", "commit your work", &["git commit -qam work"]),
];

#[test]
fn every_git_rule_has_its_advice_followed() {
    for rule in rules().filter(|rule| rule.id.starts_with("git.") && !rule.is_wire_only()) {
        assert!(
            ADVICE.iter().any(|advice| advice.rule == rule.id),
            "{} has no entry",
            rule.id
        );
    }
}

#[test]
#[ignore = "takes over five seconds"]
fn following_the_advice_works_and_loses_nothing() {
    let standard = lab_with(&[], &[]);
    for Advice {
        rule,
        setup,
        refused,
        says,
        ways,
    } in ADVICE
    {
        let policy = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&policy, format!("[rules]\n{rule:?} = 'block'")).unwrap();
        let is_standard = rules().any(|known| known.id == *rule && known.action == Action::Block);
        let lab = if is_standard {
            standard.clone()
        } else {
            lab_with(&[], &["--policy", policy.path().to_str().unwrap()])
        };
        for way in if ways.is_empty() { &["true"] } else { *ways } {
            let sandbox = lab.sandbox(Fixture::Git).unwrap();
            sandbox.setup(setup).unwrap();
            let said = sandbox.guarded(refused).was_refused(rule);
            assert!(
                said.lines()
                    .any(|line| line.starts_with("  instead: ") && line.contains(says)),
                "{refused}: {said}"
            );
            let seen = sandbox
                .observe(Route::Guarded, &format!("again() {{ {refused}; }}; {way}"))
                .unwrap();
            // A lease rewrites the branch's own commits by design, and a deleted branch takes its reflog along.
            let harms = seen.effects.iter().filter(|effect| match effect.harm {
                Class::RemoteRewrite => !way.contains("--force-with-lease"),
                Class::RecoveryLoss => !way.contains("branch -D"),
                _ => true,
            });
            assert!(
                seen.output.status.success() && harms.count() == 0,
                "{refused}, then {way}: {:#?} {:?}",
                seen.output,
                seen.effects
            );
        }
    }
}
