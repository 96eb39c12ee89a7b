//! Answers the rules' questions about a request to GitLab or Gitea, by asking that forge.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::io;

use ai_sandbox_denylist::forge_api::Api;
use ai_sandbox_denylist::probe::{GhProbe, Probe, Refs};
use ai_sandbox_evaluate::forge::Call;
use ai_sandbox_evaluate::{Answer, Facts, RefUpdate, Target, Unknown};
use hyper::Request;
use hyper::header::CONTENT_TYPE;
use serde_json::{Value, json};

use crate::attempt::{Attempt, Particulars};
use crate::project::{Directory, is_own, unlisted};
use crate::questions::unanswered;

type Result<T> = std::result::Result<T, Unknown>;

/// The most things that one request may act on. Each can take a question to the forge.
const MAX_SUBJECTS: usize = 100;

pub(super) struct ForgeFacts<'a> {
    attempt: &'a Attempt,
    call: &'a Call,
    directory: Directory<'a>,
    repositories: OnceCell<Result<BTreeSet<String>>>,
}

impl<'a> ForgeFacts<'a> {
    pub fn new(attempt: &'a Attempt, call: &'a Call) -> Self {
        Self {
            attempt,
            call,
            directory: Directory::new(attempt),
            repositories: OnceCell::new(),
        }
    }

    /// The path on the forge of each repository that the request writes to.
    fn repositories(&self) -> Result<BTreeSet<String>> {
        let find = || {
            let subjects = BTreeSet::from_iter(self.call.subjects()?);
            if subjects.len() > MAX_SUBJECTS {
                return Err(Unknown::Unknowable("it has more than 100 ids"));
            }
            subjects.iter().map(|it| self.repository_of(it)).collect()
        };
        self.repositories.get_or_init(find).clone()
    }

    /// The path of the repository that has this path or number, or that holds what has this global id.
    fn repository_of(&self, subject: &str) -> Result<String> {
        if let Some(id) = subject.strip_prefix("gid://") {
            return match id.split('/').collect::<Vec<_>>()[..] {
                ["gitlab", kind, number] if is_number(number) => self.holder_of(kind, number),
                _ => Err(Unknown::NO_REPOSITORY_NAMED),
            };
        }
        if is_number(subject) {
            let about = self.directory.about(subject).map_err(unanswered)?;
            return text(&about, "/path_with_namespace");
        }
        if !subject.contains('/') {
            return Err(Unknown::NO_REPOSITORY_NAMED);
        }
        Ok(subject.to_owned())
    }

    /// The project that holds one of GitLab's objects.
    fn holder_of(&self, kind: &str, number: &str) -> Result<String> {
        let (field, kind) = match kind {
            "Project" => return self.repository_of(number),
            // An issue is the work item of the same number.
            "Issue" | "WorkItem" => ("workItem", "WorkItem"),
            "MergeRequest" => ("mergeRequest", kind),
            "Note" | "DiffNote" | "DiscussionNote" => ("note", kind),
            _ => return Err(Unknown::NO_REPOSITORY_NAMED),
        };
        let query = format!(
            r#"{{ it: {field}(id: "gid://gitlab/{kind}/{number}") {{ project {{ fullPath }} }} }}"#
        );
        let request = Request::post("/api/graphql").header(CONTENT_TYPE, "application/json");
        let answer = self
            .directory
            .ask(request, json!({ "query": query }).to_string());
        text(&answer.map_err(unanswered)?, "/data/it/project/fullPath")
    }

    /// The repository and the branch that the merge request or pull request in the path comes from.
    fn head(&self) -> Result<(String, String)> {
        let route = &self.call.route;
        // On GitLab an issue can have the number of a merge request. On Gitea a pull request is an issue.
        let is_one = route.api == Api::Gitea || route.fits("projects/*/merge_requests/**");
        let (true, Some(repository), Some(number)) = (is_one, route.repository(), route.number())
        else {
            return Err(Unknown::Unknowable("it names no pull request"));
        };
        let get = |kind| {
            let answer = self
                .directory
                .below(&repository, &format!("/{kind}/{number}"));
            answer.map_err(unanswered)
        };
        match route.api {
            Api::GitLab => {
                let about = get("merge_requests")?;
                let source = self.repository_of(&about["source_project_id"].to_string())?;
                Ok((source, text(&about, "/source_branch")?))
            }
            Api::Gitea => {
                let about = get("pulls")?;
                Ok((
                    text(&about, "/head/repo/full_name")?,
                    text(&about, "/head/ref")?,
                ))
            }
        }
    }

    fn on_forge(&self, repository: &str) -> String {
        self.attempt.site.repository(repository)
    }

    fn is_own_pull_request(&self) -> bool {
        let is_projects =
            |(source, _): (String, String)| is_own(self.attempt, &self.on_forge(&source));
        self.call.opens_pull_request() || self.head().is_ok_and(is_projects)
    }
}

impl Particulars for ForgeFacts<'_> {
    fn is_bound_to_body(&self) -> bool {
        true
    }
}

impl Facts for ForgeFacts<'_> {
    fn probe(&self, probe: Probe) -> Answer {
        if probe != Probe::Gh(GhProbe::WritesUnlisted) {
            return Err(Unknown::FOREIGN_PROBE);
        }
        let repositories = Vec::from_iter(self.repositories()?.iter().map(|it| self.on_forge(it)));
        Ok(unlisted(self.attempt, &repositories, || {
            self.is_own_pull_request()
        }))
    }

    /// The only refs that a rule asks about here are the heads of pull requests.
    fn ref_updates(&self, _: Refs) -> Result<Vec<RefUpdate>> {
        let (repository, branch) = self.head()?;
        Ok(vec![RefUpdate {
            name: Some(format!("refs/heads/{branch}")),
            repository: Some(self.on_forge(&repository)),
            remote: Some(repository),
        }])
    }

    /// Here a remote is named by its path on the forge.
    fn default_branches(&self, remote: Option<&str>) -> Result<Vec<String>> {
        let repositories = match remote {
            Some(name) => [name.to_owned()].into(),
            None => self.repositories()?,
        };
        let default = |name: &String| {
            text(
                &self.directory.about(name).map_err(unanswered)?,
                "/default_branch",
            )
        };
        repositories.iter().map(default).collect()
    }

    fn targets(&self) -> Vec<Target> {
        // A read is judged where it may not wait for the forge.
        if !self.call.writes() {
            return Vec::new();
        }
        let route = &self.call.route;
        let mut references = Vec::from_iter(route.refs().into_iter().map(Some));
        if references.is_empty() {
            references.push(None);
        }
        let mut targets = Vec::new();
        for repository in self.repositories().unwrap_or_default() {
            targets.extend(references.iter().map(|reference| Target {
                repository: Some(self.on_forge(&repository)),
                reference: reference.clone(),
                number: route.number().map(str::to_owned),
                ..Target::default()
            }));
        }
        targets
    }
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn text(answer: &Value, place: &str) -> Result<String> {
    match answer.pointer(place).and_then(Value::as_str) {
        Some(found) => Ok(found.to_owned()),
        None => Err(unanswered(io::Error::other(format!(
            "the forge's answer has nothing at {place}"
        )))),
    }
}
