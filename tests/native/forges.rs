//! GitLab's logins, and the rules against a real Gitea and its own description of its API.

use ai_sandbox_denylist::Class;
use ai_sandbox_denylist::endpoint::ApiWrite;
use ai_sandbox_denylist::forge_api::Api;
use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_denylist::probe::{Probe, Refs};
use ai_sandbox_evaluate::forge::{Body, Call, Route};
use ai_sandbox_evaluate::{
    Answer, Facts, Operation, RefUpdate, RuleSet, ServiceRequest, Unknown, path,
};
use serde_json::Value;

use crate::common::{assert_holds, installed};
use crate::gitea::{Gitea, HOST};
use crate::project::{Project, assert_lacks};
use crate::terminal::Terminal;

/// All that a first run shows, if its question is answered with yes.
fn first_run(project: &Project, remote: &str) -> String {
    project.host(&format!(
        "git remote add origin git@{remote}:acme/tools/app.git"
    ));
    let show = "echo token=${GITLAB_TOKEN-none} host=${GITLAB_HOST-none}.";
    let mut terminal = Terminal::with_options(project, "", show);
    let question = terminal.until("] ");
    terminal.press("\n");
    let shown = question + &terminal.until("\0");
    assert_lacks(&shown, "made-up-value");
    shown
}

fn project_with_git_login(host: &str) -> Project {
    let project = Project::new();
    project.write(
        "~/.git-credentials",
        &format!("https://me:made-up-value-1@{host}\n"),
    );
    project.host("git config --global credential.helper store");
    project
}

#[test]
fn a_git_login_for_gitlab_serves_glab() {
    let shown = first_run(&project_with_git_login("gitlab.test"), "gitlab.test");
    assert_holds(&shown, "on gitlab.test/acme/tools/app, with your git login");
    assert_holds(&shown, "GITLAB_TOKEN-0 host=gitlab.test.");
}

#[test]
fn gitlabs_variable_is_for_the_chosen_host_alone() {
    for (remote, source) in [
        ("code.test", "with the token in GITLAB_TOKEN"),
        ("gitlab.com", "with your git login"),
    ] {
        let mut project = project_with_git_login(remote);
        project.set("GITLAB_HOST", "https://code.test");
        project.set("GITLAB_TOKEN", "made-up-value-2");
        assert_holds(&first_run(&project, remote), source);
    }
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn glabs_login_is_found_for_its_own_host_alone() {
    for (remote, expected) in [
        ("code.test", "with your glab login"),
        ("other.test", "with your git login"),
    ] {
        let mut project = project_with_git_login(remote);
        project.put_on_path(installed("glab"));
        let config = "token: made-up-value-2\nhosts:\n  code.test:\n    token: made-up-value-3\n";
        project.write("~/.config/glab-cli/config.yml", config);
        project.host("chmod 600 ~/.config/glab-cli/config.yml");
        assert_holds(&first_run(&project, remote), expected);
    }
}

/// A forge whose pull requests all come from the branch `topic`.
struct Quiet;

impl Facts for Quiet {
    fn probe(&self, _: Probe) -> Answer {
        Err(Unknown::FOREIGN_PROBE)
    }

    fn ref_updates(&self, _: Refs) -> Result<Vec<RefUpdate>, Unknown> {
        Ok(vec![RefUpdate::named("refs/heads/topic".to_owned())])
    }

    fn default_branches(&self, _: Option<&str>) -> Result<Vec<String>, Unknown> {
        Ok(vec!["main".to_owned()])
    }
}

/// The class of the first rule that refuses a call, and whether the call is listed as harmless.
fn judge(method: &str, template: &str) -> (Option<Class>, bool) {
    let fill = |segment: &str| {
        if segment.starts_with('{') {
            "1".to_owned()
        } else {
            segment.to_owned()
        }
    };
    let segments = Vec::from_iter(template.split('/').skip(1).map(fill));
    let write = ApiWrite::Rest {
        method,
        path: &segments,
    };
    let mut listed = Api::Gitea
        .questions()
        .iter()
        .chain(Api::Gitea.everyday_writes());
    let path = format!("/api/v1/{}", segments.join("/"));
    let call = Route::parse(&path).map(|route| Call::read(route, method, "", Body::EMPTY).unwrap());
    let request = ServiceRequest {
        method: method.to_owned(),
        paths: path::readings(&path),
        call: call.as_ref(),
    };
    let policy = Policy::default();
    let rules = RuleSet {
        policy: &policy,
        own: Vec::new(),
    };
    let found = rules.find(Operation::Service(&request), &Quiet);
    (
        found.first().map(|it| it.rule.class()),
        listed.any(|it| it.call.fits(write)),
    )
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn each_write_that_gitea_describes_is_refused_or_listed() {
    let description: Value =
        serde_json::from_str(&Gitea::start().api("../../swagger.v1.json")).unwrap();
    let (mut count, mut faults) = (0, Vec::new());
    for (template, operations) in description["paths"].as_object().unwrap() {
        for method in operations
            .as_object()
            .unwrap()
            .keys()
            .filter(|it| *it != "get")
        {
            count += 1;
            let (refused, is_listed) = judge(&method.to_uppercase(), template);
            // With no body, a call that names a branch is for the default one.
            let is_settled = match refused {
                Some(Class::ProtectedBranch) => true,
                _ => refused.is_some() != is_listed,
            };
            if !is_settled {
                faults.push(format!(
                    "{method} {template}: {refused:?}, listed: {is_listed}"
                ));
            }
        }
    }
    assert!(count > 200 && faults.is_empty(), "{count}: {faults:#?}");
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn gitea_takes_a_pull_request_and_no_change_of_main() {
    let mut project = Project::new();
    let gitea = Gitea::start();
    project.set("FORGE_TOKEN", &gitea.token);
    gitea.adopt(&project);
    let before = gitea.api("repos/acme/lantern/git/refs/heads/main");
    let calls = format!(
        r#"post() {{ curl -sS -H "Authorization: token $FORGE_TOKEN" "https://{HOST}/api/v1/repos/acme/lantern/$@"; }}
        post contents/a --json '{{"content": "eA==", "new_branch": "topic"}}'
        post pulls --json '{{"title": "Add a file", "head": "topic", "base": "main"}}'
        post pulls/1/merge --json '{{"Do": "merge"}}'
        post contents/b --json '{{"content": "eA==", "branch": "topic", "BRANCH": "main"}}'
        post contents/c -d 'content=eA==&ContentBase64=eA==&branch=topic'"#
    );
    let said = project.try_inside(&gitea.options(), &calls).succeeded();
    assert_holds(&said, "[forge.merge]");
    assert_eq!(said.matches("[forge.ref.protected]").count(), 2, "{said}");
    assert_holds(&gitea.api("repos/acme/lantern/pulls/1"), "Add a file");
    assert_eq!(gitea.api("repos/acme/lantern/git/refs/heads/main"), before);
}
