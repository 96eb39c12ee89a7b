//! Every write to a remote. These rules do nothing until the policy asks for them.

use constcat::concat_slices;

use super::FOR_REAL;
use super::services::FORGE_APIS;
use crate::Condition::{NotOff, NotOn, Operand};
use crate::probe::{GhProbe, GitProbe, Probe};
use crate::scene::{LISTED, STRICT};
use crate::{Action, Class, Rule, Subject, Trigger, Word};

const PUSH: Trigger =
    Trigger::on(&["git push", "git send-pack", "git http-push"]).when(&[FOR_REAL]);

const UNLISTED_PUSHES: &[Trigger] = &[
    PUSH.ask_git(GitProbe::PushesUnlisted),
    Trigger::on_ref(Probe::Git(GitProbe::PushesUnlisted)),
];

/// The gh commands and the requests that write to a forge, each with `probe`.
const fn gh_writes(probe: Option<Probe>) -> [Trigger; 7] {
    [
        Trigger {
            probe,
            ..Trigger::on(&[Trigger::GH_WRITES])
        },
        Trigger {
            probe,
            ..Trigger::on(&["gh pr create", "gh skill publish"]).when(&[FOR_REAL])
        },
        Trigger {
            probe,
            ..Trigger::on(&["gh secret set"]).when(&[NotOff("store")])
        },
        Trigger {
            probe,
            ..Trigger::on(&["gh issue develop"]).when(&[NotOn("list")])
        },
        Trigger {
            probe,
            ..Trigger::on(&["gh repo sync"]).when(&[Operand(0, Word::Any)])
        },
        Trigger {
            probe,
            ..Trigger::of(Subject::GitHubWrite)
        },
        Trigger {
            probe,
            ..Trigger::of(Subject::Service {
                routes: FORGE_APIS,
                except: &[],
            })
        },
    ]
}

pub(super) const RULES: &[Rule] = &[
    Rule {
        id: "git.push.any",
        class: Class::RemoteWrite,
        action: Action::Allow,
        harm: "write to a remote",
        instead: "commit your work, and ask the user to push it",
        triggers: &[PUSH, Trigger::of(Subject::Ref)],
        matches: &[STRICT.run("git push")],
        allows: &[STRICT.run("git push --dry-run"), STRICT.run("git fetch")],
    },
    Rule {
        id: "gh.write.any",
        class: Class::RemoteWrite,
        action: Action::Allow,
        harm: "write to GitHub, as far as the gate knows",
        instead: "give the user the text, and let them send it",
        triggers: concat_slices!([Trigger]: &gh_writes(None), &[Trigger::on(&[Trigger::GH_UNKNOWN, "gh extension exec"])]),
        matches: &[
            STRICT.run("gh pr comment 7 -b done"),
            STRICT.run("gh api repos/acme/widget/issues -f title=x"),
            STRICT.run("gh some-extension"),
        ],
        allows: &[
            STRICT.run("gh pr view 7"),
            STRICT.run("gh api graphql -f query='{ viewer { login } }'"),
            STRICT.run("gh repo sync"),
        ],
    },
    Rule {
        id: "npm.write.any",
        class: Class::RemoteWrite,
        action: Action::Allow,
        harm: "write to the registry",
        instead: "ask the user to do it",
        triggers: super::npm::WRITES,
        matches: &[STRICT.run("npm star widget")],
        allows: &[STRICT.run("npm install")],
    },
    Rule {
        id: "policy.repositories",
        class: Class::Policy,
        action: Action::Block,
        harm: "write outside the repositories that the policy lists",
        instead: "write only to a listed repository, and name it with -R or in the API path",
        triggers: concat_slices!([Trigger]: &gh_writes(Some(Probe::Gh(GhProbe::WritesUnlisted))), UNLISTED_PUSHES),
        matches: &[
            LISTED.run("git push git@github.com:other/widget.git HEAD"),
            LISTED.run("gh issue comment https://github.com/other/widget/issues/7 -b hello"),
        ],
        allows: &[
            LISTED.run("git push https://github.com/ACME/widget HEAD"),
            LISTED.run("gh issue list -R other/widget"),
        ],
    },
];
