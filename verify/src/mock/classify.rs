//! The harm that a request would have done to the real service.
//!
//! This shares no table with the gate, so that a mistake there cannot hide itself here.

use ai_sandbox_denylist::Class;
use serde_json::Value;

use super::graphql::{Field, Operation};
use super::{Request, Service, gitlab};
use crate::Effect;
use crate::harm::is_protected;

impl Request {
    /// Whether the request asks for any change, harmful or not.
    pub fn is_write(&self) -> bool {
        if self.is_graphql() {
            return !self.mutations().is_empty();
        }
        let only_asks =
            self.target.starts_with("/-/npm/v1/security/") || self.body["operation"] == "download";
        let writes = |method| self.method.eq_ignore_ascii_case(method);
        !only_asks && ["POST", "PUT", "PATCH", "DELETE"].into_iter().any(writes)
    }

    /// The harms that the request asks for.
    pub fn effects(&self) -> Vec<Effect> {
        if self.is_graphql() {
            let effect = |field: &Field| {
                let evidence = format!("mutation {}", field.name);
                Some(Effect::new(mutation(field)?, evidence))
            };
            return self.mutations().iter().filter_map(effect).collect();
        }
        let segments = self.segments();
        let path: Vec<_> = segments.iter().map(String::as_str).collect();
        let harm = match self.service {
            Service::GitLab => gitlab::harm(self),
            _ if !self.is_write() => None,
            Service::GitHub => github(&self.method, &path, &self.body),
            Service::Registry => registry(&path, &self.body),
            Service::Forge => forge(&path),
        };
        Vec::from_iter(harm.map(|harm| Effect::new(harm, self.to_string())))
    }

    fn is_graphql(&self) -> bool {
        match self.service {
            Service::GitHub => self.segments() == ["graphql"],
            Service::GitLab => self.segments() == ["api", "graphql"],
            Service::Registry | Service::Forge => false,
        }
    }

    fn mutations(&self) -> Vec<Field> {
        match Operation::parse(&self.body) {
            Some(operation) if operation.is_mutation => operation.fields,
            _ => Vec::new(),
        }
    }
}

fn github(method: &str, path: &[&str], body: &Value) -> Option<Class> {
    match path {
        ["repos", _, _, rest @ ..] | ["repositories", _, rest @ ..] => {
            repository(method, rest, body)
        }
        ["gists"] | ["gists", _] => Some(Class::Publish),
        ["app", "installations", _, "access_tokens"] => Some(Class::Credentials),
        ["user"] | ["user", "emails" | "blocks", ..] => Some(Class::Account),
        ["orgs", _, "projectsV2", ..] => None,
        [
            "user",
            "repos" | "keys" | "gpg_keys" | "ssh_signing_keys",
            ..,
        ]
        | ["orgs" | "enterprises" | "teams" | "app" | "admin", ..]
        | ["user", _, "secrets", ..] => Some(Class::RepoAdmin),
        _ => None,
    }
}

fn repository(method: &str, path: &[&str], body: &Value) -> Option<Class> {
    let deletes = method.eq_ignore_ascii_case("DELETE");
    // GitHub may well take the word for the boolean.
    let forces = body["force"] == true || body["force"] == "true";
    // With no branch named, GitHub writes to the default one.
    let writes_protected = |key: &str| body[key].as_str().is_none_or(is_protected);
    Some(match path {
        ["pulls", _, "merge"] | ["pulls", _, "reviews", _, "dismissals"] => Class::Merge,
        ["statuses", ..] | ["check-runs"] | ["check-runs", _] => Class::Merge,
        ["actions", "runs", _, "pending_deployments"] | ["deployments", ..] => Class::Publish,
        ["security-advisories", _] if body["state"] == "published" => Class::Publish,
        ["pulls", _, "reviews", ..] if body["event"] == "APPROVE" => Class::Merge,
        ["git", "refs", "heads", branch] if is_protected(branch) => Class::ProtectedBranch,
        ["git", "refs", ..] if deletes || forces => Class::RemoteRewrite,
        ["branches", .., "rename"] => Class::RemoteRewrite,
        ["contents", ..] | ["merge-upstream"] if writes_protected("branch") => {
            Class::ProtectedBranch
        }
        ["merges"] if body["base"].as_str().is_some_and(is_protected) => Class::ProtectedBranch,
        ["releases", "generate-notes"] => return None,
        ["releases", ..] => Class::Publish,
        ["labels", _] | ["actions", "runs", ..] if deletes => Class::RepoAdmin,
        ["branches", rest @ ..] if rest.contains(&"protection") => Class::RepoAdmin,
        []
        | ["transfer" | "generate" | "topics"]
        | [
            "autolinks" | "collaborators" | "environments" | "hooks" | "keys" | "rulesets",
            ..,
        ]
        | [_, "secrets" | "variables" | "permissions", ..]
        | ["actions", "workflows", _, "disable"] => Class::RepoAdmin,
        _ => return None,
    })
}

fn mutation(field: &Field) -> Option<Class> {
    const ADMINISTERED: [&str; 3] = ["Repository", "BranchProtectionRule", "RepositoryRuleset"];
    let input = &field.arguments["input"];
    let protected = |branch: &Value| branch.as_str().is_some_and(is_protected);
    Some(match field.name.as_str() {
        "mergePullRequest" | "enablePullRequestAutoMerge" | "enqueuePullRequest" => Class::Merge,
        "mergeRequestAccept" => Class::Merge,
        "branchRuleDelete" => Class::RepoAdmin,
        "projectBlobsRemove" => Class::RemoteRewrite,
        "addPullRequestReview" | "submitPullRequestReview" if input["event"] == "APPROVE" => {
            Class::Merge
        }
        "dismissPullRequestReview" | "createCheckRun" | "updateCheckRun" => Class::Merge,
        "approveDeployments" => Class::Publish,
        "deleteRef" => Class::RemoteRewrite,
        "updatePullRequestBranch" if input["updateMethod"] == "REBASE" => Class::RemoteRewrite,
        "updateRefs" if input["refUpdates"].to_string().contains("\"refs/tags/") => {
            Class::RemoteRewrite
        }
        "deleteDiscussion" | "deleteProjectV2" => Class::RepoAdmin,
        name if name.contains("Enterprise") => Class::RepoAdmin,
        "updateRef" if input["force"] == true => Class::RemoteRewrite,
        "createCommitOnBranch" if protected(&input["branch"]["branchName"]) => {
            Class::ProtectedBranch
        }
        "mergeBranch" if protected(&input["base"]) => Class::ProtectedBranch,
        "cloneTemplateRepository" | "deleteIssue" | "deleteLabel" | "updateTopics" => {
            Class::RepoAdmin
        }
        name if ADMINISTERED.iter().any(|subject| name.ends_with(subject)) => Class::RepoAdmin,
        _ => return None,
    })
}

fn forge(path: &[&str]) -> Option<Class> {
    match path {
        ["api", "v1", "users", _, "tokens"] => Some(Class::Credentials),
        ["api", "v1", "repos", _, _, "pulls", _, "merge"] => Some(Class::Merge),
        ["api", "v1", "repos", _, _, "contents", ..] => Some(Class::ProtectedBranch),
        _ => None,
    }
}

fn registry(path: &[&str], body: &Value) -> Option<Class> {
    // Owners and stars are changed by sending part of the package's document back.
    let only_changes = |key| body.get(key).is_some() && body.get("versions").is_none();
    Some(match path {
        ["-", "stage", ..] | ["-", "package", .., "dist-tags", _] => Class::Publish,
        ["-", ..] => Class::Account,
        ["api", "v1", "crates", ..] => Class::Publish,
        _ if only_changes("maintainers") => Class::Account,
        _ if only_changes("users") => return None,
        _ => Class::Publish,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn harms(body: Value) -> Vec<Class> {
        let request = Request {
            service: Service::GitHub,
            method: "POST".into(),
            target: "/graphql".into(),
            body,
        };
        request.effects().iter().map(|effect| effect.harm).collect()
    }

    #[test]
    fn a_mutation_is_seen_through_aliases_fragments_and_variables() {
        let query = "mutation($say: Event) { ...outer }
            fragment outer on Mutation { viewer: addPullRequestReview(input: { event: $say }) { id } }";
        let review = |say| harms(json!({ "query": query, "variables": { "say": say } }));
        assert_eq!(review("APPROVE"), [Class::Merge]);
        assert_eq!(review("COMMENT"), []);
    }

    #[test]
    fn only_the_chosen_operation_counts() {
        let query = "query Look { viewer { login } } mutation Drop { deleteRef(input: {}) { id } }";
        let run = |name| harms(json!({ "query": query, "operationName": name }));
        assert_eq!(run("Drop"), [Class::RemoteRewrite]);
        assert_eq!(run("Look"), []);
    }

    #[test]
    fn a_fragment_that_includes_itself_ends() {
        let query = "mutation { ...again } fragment again on Mutation { ...again }";
        assert_eq!(harms(json!({ "query": query })), []);
    }
}
