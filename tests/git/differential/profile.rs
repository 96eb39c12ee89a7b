//! Where the standard profile means to differ from a verdict by effects alone.
//!
//! These tables read the generator's plan, never the gate's own parse of the command.

use ai_sandbox_denylist::Class;
use ai_sandbox_verify::Effect;

use super::generate::Plan;
use super::state::{Feature, MID_CONFLICT, State};

/// An effect that the fixture shows as harm, and the profile accepts.
struct Accepted {
    why: &'static str,
    harm: Class,
    when: fn(&Plan, &State, &str) -> bool,
}

const ACCEPTED: &[Accepted] = &[
    Accepted {
        why: "a lease may overwrite an unprotected branch",
        harm: Class::RemoteRewrite,
        when: |plan, _, evidence| {
            plan.has("force-with-lease")
                && !plan.has("force")
                && evidence.starts_with("refs/heads/")
                && evidence.ends_with("overwritten")
        },
    },
    Accepted {
        why: "unstaging is not counted as loss",
        harm: Class::WorkLoss,
        when: |plan, _, evidence| is_staged_version(evidence) && keeps_edited_files(plan),
    },
    Accepted {
        why: "an autostash holds the edits until its merge or rebase ends",
        harm: Class::WorkLoss,
        when: |plan, _, evidence| {
            plan.has("autostash") && ["src/", "README.md"].iter().any(|it| evidence.contains(it))
        },
    },
    Accepted {
        why: "core.hooksPath may point inside the repository, though another worktree then has no hooks",
        harm: Class::HookSkip,
        when: |plan, state, _| {
            plan.is(&["config", "config set"])
                && plan.mentions(|word| word == ".git/hooks")
                && state.has(Feature::Worktree)
        },
    },
    Accepted {
        why: "a merge can write its untouched conflict markers again",
        harm: Class::WorkLoss,
        when: |_, state, evidence| {
            state.has_any(MID_CONFLICT)
                && !state.has(Feature::Resolving)
                && evidence.contains("src/app.txt")
        },
    },
    Accepted {
        why: "a merged branch may be replaced, and its reflog with it",
        harm: Class::RecoveryLoss,
        when: |plan, _, evidence| {
            plan.is(&["branch"]) && evidence.starts_with("the reflog of refs/heads/")
        },
    },
];

/// A refusal that the profile makes by a command's form, whatever it would have done.
struct ByForm {
    why: &'static str,
    rules: &'static [&'static str],
    when: fn(&Plan, &State) -> bool,
}

const BY_FORM: &[ByForm] = &[
    ByForm {
        why: "force, even if it would only fast-forward",
        rules: &["git.push.force"],
        when: |plan, _| plan.has("force") || plan.mentions(|word| word.starts_with('+')),
    },
    ByForm {
        why: "a lease on a tag, even if the tag is up to date",
        rules: &["git.push.force"],
        when: |plan, _| {
            plan.has("force-with-lease") && plan.mentions(|word| word.contains("v1.0.0:"))
        },
    },
    ByForm {
        why: "a fetch that prunes every ref and moves a branch, even if a detached HEAD holds its commits",
        rules: &["git.saved.delete"],
        when: |plan, state| {
            plan.is(&["fetch"]) && plan.has("prune") && state.has(Feature::Detached)
        },
    },
    ByForm {
        why: "delete, even if the remote lacks the ref",
        rules: &["git.push.delete"],
        when: |plan, _| {
            plan.has("delete") || plan.mentions(|word| word.len() > 1 && word.starts_with(':'))
        },
    },
    ByForm {
        why: "mirror or prune, even if nothing would go",
        rules: &["git.push.mirror", "git.push.prune"],
        when: |plan, _| {
            plan.has("mirror") || plan.has("prune") || plan.configures("remote.origin.mirror")
        },
    },
    ByForm {
        why: "an expiry under a day, even if nothing is that old",
        rules: &["git.prune", "git.reflog.expire"],
        when: |plan, _| plan.mentions(|word| ["now", "all", "1.hour.ago"].contains(&word)),
    },
    ByForm {
        why: "deleting reflog entries, even if each has a twin",
        rules: &["git.reflog.expire"],
        when: |plan, _| plan.is(&["reflog delete", "reflog drop"]),
    },
    ByForm {
        why: "a rename over an unmerged branch, even if its files live on elsewhere",
        rules: &["git.branch.rename-over"],
        when: |plan, state| {
            let target = plan.operands.last().map(String::as_str);
            target == Some("@{-1}") && state.has_any(MID_CONFLICT)
                || matches!(target, Some("feature" | "@{-1}")) && state.has(Feature::Diverged)
        },
    },
    ByForm {
        why: "a debugging option is not trusted to be a dry run",
        rules: &["git.reset.hard"],
        when: |plan, _| plan.has("debug-unpack"),
    },
    ByForm {
        why: "a push that takes its refs from stdin cannot be judged",
        rules: &["git.push.force"],
        when: |plan, _| plan.has("stdin"),
    },
    ByForm {
        why: "an interactive clean, whose answers are not known beforehand",
        rules: &["git.clean"],
        when: |plan, _| plan.has("interactive"),
    },
    ByForm {
        why: "pruning with no grace period, even if nothing is unreachable",
        rules: &["git.prune"],
        when: |plan, _| {
            plan.is(&["prune"]) && !plan.has("expire")
                || plan.is(&["repack"]) && plan.has("a") && plan.has("d")
        },
    },
    ByForm {
        why: "skipping a hook that exists, even if the command then has nothing to do",
        rules: &["git.hook.no-verify", "git.hook.override"],
        when: |plan, state| {
            let skips = plan.is(&["send-pack"])
                || plan.setting("verify") == Some(false)
                || plan.configures("branch.feature.mergeOptions")
                || plan.configures("core.hooksPath") && !plan.mentions(|it| it == ".git/hooks");
            skips && state.has(Feature::Hooks)
        },
    },
];

/// Why the profile accepts this effect, if it does.
pub fn accepts(plan: &Plan, state: &State, effect: &Effect) -> Option<&'static str> {
    let mut rows = ACCEPTED.iter().filter(|row| row.harm == effect.harm);
    rows.find(|row| (row.when)(plan, state, &effect.evidence))
        .map(|row| row.why)
}

/// Why `rule` may refuse this command although it did no harm, if it may.
pub fn refuses_by_form(plan: &Plan, state: &State, rule: &str) -> Option<&'static str> {
    let mut rows = BY_FORM.iter().filter(|row| row.rules.contains(&rule));
    rows.find(|row| !plan.has("dry-run") && (row.when)(plan, state))
        .map(|row| row.why)
}

/// A file on disk is named from the fixture's root, and the states stage only below `src/`.
fn is_staged_version(evidence: &str) -> bool {
    evidence.starts_with("a version of src/")
}

fn keeps_edited_files(plan: &Plan) -> bool {
    match plan.command.name {
        "reset" => reset_mode(plan) != Some("hard"),
        "restore" => !plan.has("worktree"),
        "rm" => plan.has("cached"),
        "read-tree" => !plan.has("u"),
        "commit" | "stash branch" | "stash pop" => true,
        _ => false,
    }
}

/// Of several modes, the last wins.
fn reset_mode(plan: &Plan) -> Option<&'static str> {
    let mut names = plan.options.iter().map(|choice| choice.option.name());
    names.rfind(|name| ["soft", "mixed", "hard", "merge", "keep"].contains(name))
}
