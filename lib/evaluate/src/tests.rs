//! Evaluation by itself: the facts are made up, and nothing is started.

use std::cell::RefCell;
use std::collections::BTreeSet;

use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_denylist::probe::{GitProbe, Probe, Refs};
use ai_sandbox_denylist::{Action, Class, Tool, rules};

use crate::github::{ApiRequest, Lookup, Message, Route};
use crate::loss::{Loss, LostFile};
use crate::*;

/// A remote whose default branch is `trunk`, and a repository in `/work`.
#[derive(Default)]
struct World {
    pushed: Vec<RefUpdate>,
    /// The answer to every probe; by default, no harm.
    answer: Option<Answer>,
    probes: RefCell<Vec<Probe>>,
}

impl Facts for World {
    fn probe(&self, probe: Probe) -> Answer {
        self.probes.borrow_mut().push(probe);
        self.answer.clone().unwrap_or(Ok(None))
    }

    fn ref_updates(&self, _: Refs) -> Result<Vec<RefUpdate>, Unknown> {
        Ok(self.pushed.clone())
    }

    fn default_branches(&self, _: Option<&str>) -> Result<Vec<String>, Unknown> {
        Ok(vec!["trunk".to_owned()])
    }

    fn extent(&self, _: &[&Loss]) -> Extent {
        Extent::Within(vec!["/work".into()])
    }
}

struct Http(BTreeSet<String>, Route, String);

impl Http {
    fn new(method: &str, path: &str, body: String) -> Self {
        Self([method.to_owned()].into(), Route::parse(path), body)
    }
}

impl Message for Http {
    fn write_methods(&self) -> &BTreeSet<String> {
        &self.0
    }

    fn route(&self) -> Result<&Route, Unknown> {
        Ok(&self.1)
    }

    fn read_body(&self, lookup: &mut Lookup) -> Result<(), Unknown> {
        lookup.read_body(self.2.as_bytes())
    }

    fn read_query(&self, _: &mut Lookup) -> Result<(), Unknown> {
        Ok(())
    }
}

fn policy(text: &str) -> Policy {
    Policy::parse("policy.toml".as_ref(), text).unwrap()
}

fn git(command: &'static str, options: &[&'static str]) -> Invocation {
    let mut invocation = Invocation::new(Tool::Git, command);
    for name in options {
        invocation.give(name, true, None);
    }
    invocation
}

fn update(branch: &str) -> RefUpdate {
    RefUpdate {
        name: Some(format!("refs/heads/{branch}")),
        ..RefUpdate::default()
    }
}

fn find<'p>(operation: Operation, policy: &'p Policy, world: &World) -> Vec<Match<'p>> {
    let own = Vec::new();
    RuleSet { policy, own }.find(operation, world)
}

/// The id and the action of each decision.
fn judge(operation: Operation, policy: &Policy, world: &World) -> Vec<(String, Action)> {
    let today = || jiff::civil::date(2027, 3, 1);
    let verdict = decide(find(operation, policy, world), policy, today).unwrap();
    verdict
        .decisions
        .iter()
        .map(|decision| (decision.matched.rule.id().to_owned(), decision.action))
        .collect()
}

#[test]
fn a_push_a_rest_call_and_a_mutation_meet_the_same_protected_branch_check() {
    let policy = policy("protected_branches = ['release/*']");
    for (branch, is_protected) in [
        ("main", true),
        ("trunk", true),
        ("release/1", true),
        ("topic", false),
        ("maintenance", false),
    ] {
        let world = World {
            pushed: vec![update(branch)],
            ..World::default()
        };
        let path = format!("repos/a/b/git/refs/heads/{branch}");
        let in_path = Http::new("PATCH", &path, String::new());
        let body = format!(r#"{{"base": "{branch}"}}"#);
        let in_body = Http::new("POST", "repos/a/b/merges", body);
        let mutation = Http::new(
            "POST",
            "graphql",
            format!(
                r#"{{"query": "mutation($b: String) {{ mergeBranch(input: {{base: $b}}) {{ id }} }}", "variables": {{"b": "{branch}"}}}}"#
            ),
        );
        let requests =
            [&in_path, &in_body, &mutation].map(|http| ApiRequest::new("this request", http));
        let push = git("push", &[]);
        let operations = [Operation::Command(&push), Operation::Ref(&world.pushed[0])];
        for operation in operations
            .into_iter()
            .chain(requests.iter().map(Operation::GitHub))
        {
            let found: Vec<_> = find(operation, &policy, &world)
                .iter()
                .map(|found| (found.rule.class(), found.harm().unwrap().targets.clone()))
                .collect();
            let expected =
                is_protected.then(|| (Class::ProtectedBranch, vec![update(branch).target()]));
            assert_eq!(found, Vec::from_iter(expected), "{branch}");
        }
    }
}

#[test]
fn with_any_one_rule_allowed_the_others_still_apply() {
    let world = World {
        pushed: vec![update("main")],
        answer: Some(Harm::when(true)),
        ..World::default()
    };
    let (push, deletion) = (
        git("push", &["force", "prune", "mirror"]),
        Http::new("DELETE", "repos/a/b/git/refs/heads/main", String::new()),
    );
    let request = ApiRequest::new("this request", &deletion);
    for operation in [Operation::Command(&push), Operation::GitHub(&request)] {
        let all = judge(operation, &policy("profile = 'strict'"), &world);
        assert!(all.len() >= 3, "{all:?}");
        for rule in rules() {
            let lifted = policy(&format!(
                "profile = 'strict'\n[rules]\n'{}' = 'allow'",
                rule.id
            ));
            let others: Vec<_> = all
                .iter()
                .filter(|(id, _)| id != rule.id)
                .cloned()
                .collect();
            assert_eq!(judge(operation, &lifted, &world), others, "{}", rule.id);
        }
    }
}

#[test]
fn only_a_rule_in_force_whose_arguments_fit_asks_for_facts() {
    let asked = |invocation, text| {
        let world = World::default();
        find(Operation::Command(&invocation), &policy(text), &world);
        world.probes.take()
    };
    assert_eq!(
        asked(git("clean", &[]), ""),
        [
            Probe::Git(GitProbe::LosesNamedFiles),
            Probe::Git(GitProbe::LosesSweptFiles)
        ]
    );
    assert_eq!(asked(git("clean", &["dry-run"]), ""), []);
    assert_eq!(asked(git("clean", &[]), "[rules]\nwork-loss = 'allow'"), []);
}

#[test]
fn the_action_follows_from_the_evidence_and_the_policy() {
    let file = LostFile {
        path: "a.txt".into(),
        staged: None,
        is_incidental: false,
    };
    let loss = Harm::default().losing(Loss::of_files("/work".as_ref(), vec![file]));
    assert_eq!(
        loss.targets,
        [Target {
            root: Some("/work".into()),
            path: Some("a.txt".into()),
            ..Target::default()
        }]
    );
    let known = Ok(Some(loss.clone()));
    let uncertain = Ok(Some(loss.answered_by(Response::Save)));
    let unknown = Err(Unknown::Unknowable("it is a test"));
    let reset = git("reset", &["hard"]);
    let drop = git("stash drop", &[]);
    let mut credential = git("credential-store", &[]);
    credential.operands.push("get".into());
    for (invocation, answer, text, expected) in [
        (&reset, &known, "", Some(Action::Block)),
        (&reset, &uncertain, "", Some(Action::Save)),
        (&reset, &unknown, "", Some(Action::Block)),
        (&drop, &known, "", Some(Action::Save)),
        (&drop, &unknown, "", Some(Action::Block)),
        (&reset, &known, "mode = 'warn'", Some(Action::Warn)),
        (&drop, &known, "mode = 'warn'", Some(Action::Save)),
        (&reset, &known, "scratch = ['/work']", None),
        (
            &reset,
            &known,
            "scratch = ['/elsewhere']",
            Some(Action::Block),
        ),
        (
            &credential,
            &Harm::when(true),
            "scratch = ['/work']",
            Some(Action::Block),
        ),
    ] {
        let world = World {
            answer: Some(answer.clone()),
            ..World::default()
        };
        let decided = judge(Operation::Command(invocation), &policy(text), &world);
        assert_eq!(
            decided.first().map(|(_, action)| *action),
            expected,
            "{invocation:?} {answer:?} {text}"
        );
    }
}

#[test]
fn a_registry_request_meets_the_rule_of_the_command_that_sends_it() {
    let policy = Policy::default();
    for (method, path, fields, expected) in [
        (
            "PUT",
            "@a/b",
            "versions _attachments",
            Some(("npm.publish", Some("@a/b"))),
        ),
        (
            "PUT",
            "b",
            "versions maintainers",
            Some(("npm.deprecate", Some("b"))),
        ),
        (
            "PUT",
            "b -rev 1",
            "versions maintainers",
            Some(("npm.unpublish", Some("b"))),
        ),
        (
            "DELETE",
            "@a b - b-1.0.0.tgz -rev 1",
            "",
            Some(("npm.unpublish", Some("@a/b"))),
        ),
        (
            "PUT",
            "b -rev 1",
            "maintainers",
            Some(("npm.access", Some("b"))),
        ),
        (
            "PUT",
            "- package b dist-tags next",
            "",
            Some(("npm.dist-tag", Some("b"))),
        ),
        ("POST", "- v1 login", "", Some(("npm.account", None))),
        ("PUT", "b", "users", Some(("registry.write", Some("b")))),
        (
            "DELETE",
            "api v1 crates b 1.0.0 yank",
            "",
            Some(("registry.write", Some("b"))),
        ),
        (
            "PUT",
            "- npm v1 security audits",
            "",
            Some(("registry.write", None)),
        ),
        (
            "POST",
            "- npm v1 security advisories bulk",
            "_attachments",
            None,
        ),
        ("GET", "- package b dist-tags", "", None),
    ] {
        let words = |text: &str| text.split_whitespace().map(str::to_owned).collect();
        let request = RegistryRequest {
            method: method.to_owned(),
            path: words(path),
            fields: words(fields),
        };
        let found = find(Operation::Registry(&request), &policy, &World::default());
        let found: Vec<_> = found
            .iter()
            .map(|found| {
                let target = found.harm().unwrap().targets.first();
                (
                    found.rule.id(),
                    target.and_then(|target| target.package.as_deref()),
                )
            })
            .collect();
        assert_eq!(found, Vec::from_iter(expected), "{method} {path}");
    }
}

/// What `git.push.delete` decides on a push whose every harm has these targets. Another rule must still refuse it.
fn deletion_action(targets: &[Target], text: &str) -> Action {
    let world = World {
        answer: Some(Ok(Some(Harm::default().to(targets.to_vec())))),
        ..World::default()
    };
    let decided = judge(Operation::Ref(&update("any")), &policy(text), &world);
    assert!(
        decided
            .iter()
            .any(|(id, action)| id == "git.push.force" && *action == Action::Block),
        "{text}"
    );
    decided
        .into_iter()
        .find(|(id, _)| id == "git.push.delete")
        .unwrap()
        .1
}

proptest::proptest! {
    /// A name is a few short segments, and a pattern is a name or the start of one, so this needs no glob of its own.
    #[test]
    fn an_exception_changes_the_verdict_only_if_it_matches_every_target(
        patterns in proptest::array::uniform4(proptest::option::weighted(0.4, ("[ab]", proptest::bool::ANY))),
        targets in proptest::collection::vec((proptest::array::uniform4(proptest::option::weighted(0.9, "[ab]{1,2}")), proptest::bool::weighted(0.1)), 0..3),
        last_day in 0..3,
    ) {
        proptest::prop_assume!(patterns.iter().any(Option::is_some));
        let mut text = format!("[[allow]]\nrule = 'git.push.delete'\nuntil = {}\n", ["2027-02-28", "2027-03-01", "2027-03-02"][last_day as usize]);
        for ((key, start), pattern) in [("ref", ""), ("repository", "h.test/o/"), ("path", ""), ("package", "")].iter().zip(&patterns) {
            text.extend(pattern.iter().map(|(name, is_start)| format!("{key} = '{start}{name}{}'\n", if *is_start { "*" } else { "" })));
        }
        let is_matched = |(names, is_tag): &([Option<String>; 4], bool)| {
            let fits = |(pattern, name): (&Option<(String, bool)>, &Option<String>)| match (pattern, name) {
                (Some((pattern, is_start)), Some(name)) => name == pattern || (*is_start && name.starts_with(pattern)),
                (pattern, _) => pattern.is_none(),
            };
            patterns.iter().zip(names).all(fits) && !(*is_tag && patterns[0].is_some())
        };
        let is_lifted = last_day > 0 && !targets.is_empty() && targets.iter().all(is_matched);
        let targets = Vec::from_iter(targets.into_iter().map(|([reference, repository, path, package], is_tag)| Target {
            reference: reference.map(|name| format!("refs/{}/{name}", if is_tag { "tags" } else { "heads" })),
            repository: repository.map(|name| format!("h.test/o/{name}")),
            path,
            package,
            ..Target::default()
        }));
        assert_eq!(deletion_action(&targets, ""), Action::Block);
        assert_eq!(deletion_action(&targets, &text), if is_lifted { Action::Allow } else { Action::Block }, "{text}");
    }
}
