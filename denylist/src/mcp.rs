//! The tools of GitHub's MCP server that write, each as the REST call that does the same.

/// Tools that are judged alike.
pub struct McpCall {
    pub tools: &'static [&'static str],
    /// For a tool that does several things, the value of its argument `method` that this entry is for.
    pub variant: Option<&'static str>,
    pub method: &'static str,
    /// A segment such as `{owner}` stands for that argument. The arguments are also the call's body.
    pub path: &'static str,
}

const fn call(method: &'static str, path: &'static str, tools: &'static [&'static str]) -> McpCall {
    McpCall {
        tools,
        variant: None,
        method,
        path,
    }
}

impl McpCall {
    /// Limits the entry to one value of the argument `method`.
    const fn only_for(mut self, variant: &'static str) -> Self {
        self.variant = Some(variant);
        self
    }
}

/// The path of any file, since no rule asks which one it is.
const FILE: &str = "repos/{owner}/{repo}/contents/file";

/// The first entry that fits decides. Everyday writes are here for the strict profile and for `repositories`.
pub static MCP_CALLS: &[McpCall] = &[
    call("PUT", FILE, &["push_files", "create_or_update_file"]),
    call("DELETE", FILE, &["delete_file"]),
    call("POST", "repos/{owner}/{repo}/git/refs", &["create_branch"]),
    call(
        "PUT",
        "repos/{owner}/{repo}/pulls/{pullNumber}/merge",
        &["merge_pull_request"],
    ),
    call(
        "PUT",
        "repos/{owner}/{repo}/pulls/{pullNumber}/update-branch",
        &["update_pull_request_branch"],
    ),
    call(
        "POST",
        "repos/{owner}/{repo}/pulls/{pullNumber}/reviews",
        &[
            "pull_request_review_write",
            "create_pull_request_review",
            "create_and_submit_pull_request_review",
            "submit_pending_pull_request_review",
            "delete_pending_pull_request_review",
            "add_comment_to_pending_review",
        ],
    ),
    call("DELETE", "repos/{owner}/{repo}", &["delete_repository"]),
    call("POST", "user/repos", &["create_repository"]),
    call("POST", "gists", &["create_gist"]),
    call("PATCH", "gists/{gist_id}", &["update_gist"]),
    call(
        "DELETE",
        "repos/{owner}/{repo}/labels/{name}",
        &["label_write"],
    )
    .only_for("delete"),
    call("POST", "repos/{owner}/{repo}/labels", &["label_write"]),
    call(
        "DELETE",
        "repos/{owner}/{repo}/actions/runs/{run_id}/logs",
        &["actions_run_trigger"],
    )
    .only_for("delete_workflow_run_logs"),
    call(
        "POST",
        "repos/{owner}/{repo}/actions/workflows/{workflow_id}/dispatches",
        &["actions_run_trigger"],
    )
    .only_for("run_workflow"),
    call(
        "POST",
        "repos/{owner}/{repo}/actions/runs/{run_id}/rerun",
        &["actions_run_trigger"],
    ),
    call("POST", "repos/{owner}/{repo}/forks", &["fork_repository"]),
    call(
        "POST",
        "repos/{owner}/{repo}/pulls",
        &[
            "create_pull_request",
            "update_pull_request",
            "update_pull_request_body",
            "update_pull_request_draft_state",
            "update_pull_request_state",
            "update_pull_request_title",
            "add_pull_request_review_comment",
            "add_reply_to_pull_request_comment",
            "request_copilot_review",
            "request_pull_request_reviewers",
        ],
    ),
    call(
        "POST",
        "repos/{owner}/{repo}/issues",
        &[
            "create_issue",
            "update_issue",
            "issue_write",
            "add_issue_comment",
            "assign_copilot_to_issue",
            "update_issue_assignees",
            "update_issue_body",
            "update_issue_labels",
            "update_issue_milestone",
            "update_issue_state",
            "update_issue_title",
        ],
    ),
];

/// The name of each tool in [`MCP_CALLS`].
pub fn tools() -> impl Iterator<Item = &'static str> {
    let names = MCP_CALLS.iter().filter(|call| call.variant.is_none());
    names.flat_map(|call| call.tools).copied()
}

/// The tool that an agent calls `name`. Each puts the server's name first, which the user chooses.
pub fn tool_named(name: &str) -> Option<&'static str> {
    let fits = |tool: &&str| {
        name.strip_suffix(tool)
            .is_some_and(|server| server.ends_with(['_', '-']))
    };
    tools().filter(fits).max_by_key(|tool| tool.len())
}
