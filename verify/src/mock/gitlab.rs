//! A stand-in for GitLab's API, and the harm that a request would have done to the real one.

use ai_sandbox_denylist::Class;
use serde_json::{Value, json};

use super::{Reply, Request};
use crate::harm::is_protected;

/// The routes that glab expects a list from.
const LISTS: [&str; 8] = [
    "issues",
    "jobs",
    "merge_requests",
    "notes",
    "personal_access_tokens",
    "pipelines",
    "users",
    "variables",
];

pub(super) fn answer(request: &Request) -> Reply {
    let segments = request.segments();
    match segments.last().map_or("", String::as_str) {
        "graphql" => Reply::Json(json!({ "data": { "currentUser": { "name": "Acme" } } })),
        "trace" => Reply::Bytes(b"Job succeeded\n".to_vec()),
        "notes" if request.is_write() => Reply::Json(json!({ "id": 1 })),
        last if LISTS.contains(&last) && !request.is_write() => Reply::Json(json!([record()])),
        _ => Reply::Json(record()),
    }
}

/// One record that serves as a project, a merge request, an issue, a pipeline, a job, a token and a user.
fn record() -> Value {
    const DATE: &str = "2020-01-01T00:00:00Z";
    json!({
        "id": 42,
        "iid": 1,
        "project_id": 42,
        "source_project_id": 42,
        "target_project_id": 42,
        "name": "lantern",
        "title": "Draft: Fix",
        "username": "acme",
        "author": { "username": "ada" },
        "user": { "can_merge": true },
        "namespace": { "full_path": "acme" },
        "path_with_namespace": "acme/lantern",
        "web_url": "https://gitlab.test/acme/lantern",
        "http_url_to_repo": "https://gitlab.test/acme/lantern.git",
        "default_branch": "main",
        "source_branch": "feature",
        "target_branch": "main",
        "tag_name": "v1.0.0",
        "state": "opened",
        "status": "success",
        "detailed_merge_status": "mergeable",
        "active": true,
        "issues_enabled": true,
        "issues_access_level": "enabled",
        "merge_requests_enabled": true,
        "merge_requests_access_level": "enabled",
        "labels": [],
        "created_at": DATE,
        "updated_at": DATE,
    })
}

/// The harm of a REST request. This shares no table with the gate.
pub(super) fn harm(request: &Request) -> Option<Class> {
    // A project's path is one segment for as long as it is encoded.
    let path = request.target.split('?').next()?.strip_prefix("/api/v4/")?;
    let path = Vec::from_iter(path.split('/'));
    match path[..] {
        ["projects", _, "variables", ..] if !request.is_write() => Some(Class::Credentials),
        _ if !request.is_write() => None,
        ["projects", _, ref rest @ ..] => in_project(request, rest),
        ["personal_access_tokens", ..] | ["user", "personal_access_tokens"] => {
            Some(Class::Credentials)
        }
        ["user", ..] => Some(Class::Account),
        ["runners", ..] => Some(Class::RepoAdmin),
        _ => None,
    }
}

fn in_project(request: &Request, path: &[&str]) -> Option<Class> {
    let text = |key: &str| request.body[key].as_str().unwrap_or_default();
    Some(match path {
        ["merge_requests", _, "merge" | "approve"] => Class::Merge,
        ["merge_requests", _, "notes"] if text("body").lines().any(|line| line == "/approve") => {
            Class::Merge
        }
        ["merge_requests", _, "rebase"] | ["repository", "tags", _] => Class::RemoteRewrite,
        ["repository", "files", _] if is_protected(text("branch")) => Class::ProtectedBranch,
        ["releases", ..] => Class::Publish,
        []
        | [
            "archive" | "deploy_keys" | "members" | "remote_mirrors" | "secure_files" | "transfer"
            | "variables",
        ] => Class::RepoAdmin,
        _ if request.method == "DELETE" => Class::RepoAdmin,
        _ => return None,
    })
}
