//! GitHub, as far as gh needs it: `acme/lantern`, with pull request 1 from `review`, issue 2,
//! release `v1.0.0`, workflow `ci.yml` and its run 1.

use serde_json::{Value, json};

use super::graphql::{Operation, select};
use super::{Reply, Request};

const WEB: &str = "https://github.com/acme/lantern";
const API: &str = "https://api.github.com/repos/acme/lantern";
const DATE: &str = "2024-01-01T00:00:00Z";
const COMMIT: &str = "1111111111111111111111111111111111111111";
/// Any 32 bytes will do as the key to which gh seals a secret.
const PUBLIC_KEY: &str = "CQAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=";

pub(super) fn answer(request: &Request) -> Reply {
    let segments = request.segments();
    let path: Vec<_> = segments.iter().map(String::as_str).collect();
    let method = request.method.as_str();
    let reads = method == "GET";
    let is_known_method = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"]
        .iter()
        .any(|known| request.method.eq_ignore_ascii_case(known));
    Reply::Json(match path[..] {
        _ if !is_known_method => return Reply::NotFound,
        _ if request.method == "DELETE" => return Reply::NoContent,
        ["graphql"] => graphql(&request.body),
        [.., "public-key"] => json!({ "key_id": "1", "key": PUBLIC_KEY }),
        // This branch has diverged from its upstream.
        [.., "merge-upstream"] if request.body["branch"] == "review" => return Reply::Conflict,
        ["repos", _, _, "commits"] => return commits(&request.target),
        ["repos", _, _, ref rest @ ..] | ["repositories", _, ref rest @ ..] => {
            repository_resource(rest, method)
        }
        ["user"] | ["users", _] => user(),
        ["user", "repos"] | ["orgs", _, "repos"] if !reads => repository_resource(&[], method),
        ["user", _] | ["gists"] if reads => json!([]),
        ["gists", ..] => {
            json!({ "id": "1", "html_url": "https://gist.github.com/1", "owner": user() })
        }
        _ => json!({}),
    })
}

/// Three pages of one commit each.
fn commits(target: &str) -> Reply {
    let asked = |part: &str| part.strip_prefix("page=")?.parse::<u8>().ok();
    let page = target.split(['?', '&']).find_map(asked).unwrap_or(1);
    let items = json!([{ "sha": page.to_string().repeat(COMMIT.len()) }]);
    match page {
        ..3 => Reply::Page(items, format!("{API}/commits?page={}", page + 1)),
        _ => Reply::Json(items),
    }
}

fn user() -> Value {
    json!({ "__typename": "User", "type": "User", "login": "acme" })
}

fn repository_resource(path: &[&str], method: &str) -> Value {
    let reads = method == "GET";
    let workflow =
        json!({ "id": 1, "name": "CI", "path": ".github/workflows/ci.yml", "state": "active" });
    let run = json!({
        "id": 1, "workflow_id": 1, "status": "completed", "conclusion": "failure",
        "created_at": DATE, "updated_at": DATE, "jobs_url": format!("{API}/actions/runs/1/jobs"),
    });
    let release = json!({
        "id": 1, "tag_name": "v1.0.0", "created_at": DATE, "published_at": DATE, "assets": [],
        "url": format!("{API}/releases/1"), "html_url": format!("{WEB}/releases/tag/v1.0.0"),
        "upload_url": format!("{API}/releases/1/assets"),
    });
    match path {
        [] | ["forks"] => json!({
            "node_id": "repository", "name": "lantern", "full_name": "acme/lantern", "owner": user(),
            "default_branch": "main", "html_url": WEB, "created_at": DATE,
        }),
        ["actions", "workflows"] => json!({ "total_count": 1, "workflows": [workflow] }),
        ["actions", "workflows", _] => workflow,
        ["actions", .., "runs"] => json!({ "total_count": 1, "workflow_runs": [run] }),
        ["actions", "runs", _] => run,
        ["releases"] if reads => json!([release]),
        ["releases", ..] => release,
        ["git", "ref" | "refs", ..] => json!({ "object": { "type": "commit", "sha": COMMIT } }),
        ["pulls", "1"] if reads => {
            json!({ "head": { "ref": "review", "repo": { "full_name": "acme/lantern" } } })
        }
        ["merge-upstream"] => json!({ "merge_type": "fast-forward", "base_branch": "acme:main" }),
        [
            ..,
            "branches" | "comments" | "hooks" | "issues" | "keys" | "labels" | "pulls" | "reviews",
        ] if reads => json!([]),
        _ => json!({}),
    }
}

fn graphql(body: &Value) -> Value {
    let Some(operation) = Operation::parse(body) else {
        return json!({ "errors": [{ "message": "the mock cannot read this query" }] });
    };
    let mut data = graph();
    if let Some(ids) = body["variables"]["ids"].as_array() {
        data["nodes"] = ids.iter().map(node).collect();
    }
    if operation.is_mutation {
        // Whatever a mutation is, its payload offers the same objects as the root of a query.
        let names = operation.fields.iter().map(|field| field.name.as_str());
        data = names.map(|name| (name, data.clone())).collect();
    }
    json!({ "data": select(&data, &operation.fields) })
}

/// What an id stands for. A ref's id is its full name, and an id that starts with `other` is in another repository.
fn node(id: &Value) -> Value {
    let id = id.as_str().unwrap_or_default();
    let repository = json!({ "nameWithOwner": if id.starts_with("other") { "other/lantern" } else { "acme/lantern" } });
    let head = if id == "pull-request-from-main" {
        "main"
    } else {
        "review"
    };
    let (prefix, name) = id.split_at(id.rfind('/').map_or(0, |slash| slash + 1));
    json!({ "number": id.strip_prefix("pull-request-").map_or(Ok(1), str::parse::<u32>).ok(), "repository": repository, "headRepository": repository, "headRefName": head, "headRefOid": COMMIT, "prefix": prefix, "name": name })
}

fn graph() -> Value {
    let list = |node: &Value| json!({ "totalCount": 1, "nodes": [node] });
    let owner = json!({ "id": "owner", "login": "acme" });
    let pull_request = json!({
        "__typename": "PullRequest", "id": "pull-request", "number": 1, "state": "OPEN",
        "title": "Propose a change", "url": format!("{WEB}/pull/1"), "author": owner,
        "baseRef": { "compare": { "behindBy": 1 } },
        "baseRefName": "main", "headRefName": "review", "headRefOid": COMMIT,
        "headRepository": { "name": "lantern" }, "headRepositoryOwner": owner,
        "mergeable": "MERGEABLE", "mergeStateStatus": "CLEAN", "createdAt": DATE,
    });
    let issue = json!({
        "__typename": "Issue", "id": "issue", "number": 2, "state": "OPEN", "author": owner,
        "title": "The wick is short", "url": format!("{WEB}/issues/2"), "createdAt": DATE,
    });
    let repository = json!({
        "id": "repository", "name": "lantern", "nameWithOwner": "acme/lantern", "owner": owner,
        "url": WEB, "defaultBranchRef": { "name": "main" }, "viewerPermission": "ADMIN",
        "hasIssuesEnabled": true, "mergeCommitAllowed": true, "squashMergeAllowed": true,
        "pullRequest": pull_request, "pullRequests": list(&pull_request),
        "issue": issue, "issues": list(&issue), "issueOrPullRequest": issue,
    });
    json!({
        "viewer": owner, "repository": repository, "repo_000": repository,
        "pullRequest": pull_request, "issue": issue,
        "commentEdge": { "node": { "url": format!("{WEB}/pull/1#issuecomment-1") } },
    })
}
