//! The APIs of GitLab and Gitea, and the calls to them that do no harm. Routes are written from the API's root.

use crate::endpoint::{Endpoint, mutations, rest, write};
use crate::forge::GITLAB;

/// An API that is known by its paths, whatever its host and its token are called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    /// `/api/v4`, and `/api/graphql` as the route `graphql`.
    GitLab,
    /// Gitea's and Forgejo's `/api/v1`, and `/api/packages` as the routes below `packages`.
    Gitea,
}

/// The first segments of Gitea's routes that matter. Many other services also have an `/api/v1`.
pub const GITEA_AREAS: &[&str] = &[
    "activitypub",
    "admin",
    "org",
    "orgs",
    "packages",
    "repos",
    "repositories",
    "teams",
    "user",
    "users",
];

impl Api {
    /// The calls that have the method of a write, and change nothing that is the user's.
    pub fn questions(self) -> &'static [Endpoint] {
        match self {
            Self::GitLab => GITLAB_QUESTIONS,
            Self::Gitea => GITEA_QUESTIONS,
        }
    }

    /// The writes of everyday work. A rule can still refuse one for its input, such as its branch.
    pub fn everyday_writes(self) -> &'static [Endpoint] {
        match self {
            Self::GitLab => GITLAB_EVERYDAY,
            Self::Gitea => GITEA_EVERYDAY,
        }
    }

    /// The parameters that would make a request another than the one that was judged, in its query or its body.
    pub fn forbidden_parameters(self) -> &'static [&'static str] {
        match self {
            Self::GitLab => GITLAB.forbidden_parameters,
            Self::Gitea => &["sudo"],
        }
    }
}

const POST: &[&str] = &["POST"];
const PUT: &[&str] = &["PUT"];
const PATCH: &[&str] = &["PATCH"];
const DELETE: &[&str] = &["DELETE"];

const GITLAB_QUESTIONS: &[Endpoint] = &[
    rest(POST, "markdown"),
    rest(POST, "projects/*/ci/lint"),
    // glab reports each command that it has run.
    rest(POST, "usage_data/track_event"),
    rest(POST, "packages/npm/-/npm/v1/security/**"),
    rest(POST, "projects/*/packages/npm/-/npm/v1/security/**"),
    rest(POST, "groups/*/-/packages/npm/-/npm/v1/security/**"),
];

const GITLAB_EVERYDAY: &[Endpoint] = &[
    rest(POST, "projects/*/merge_requests"),
    rest(PUT, "projects/*/merge_requests/*"),
    write("projects/*/merge_requests/*/draft_notes/**"),
    rest(POST, "projects/*/merge_requests/*/pipelines"),
    rest(POST, "projects/*/merge_requests/*/unapprove"),
    rest(
        POST,
        "projects/*/merge_requests/*/cancel_merge_when_pipeline_succeeds",
    ),
    write("projects/*/merge_requests/*/notes/**"),
    write("projects/*/merge_requests/*/discussions/**"),
    write("projects/*/merge_requests/*/award_emoji/**"),
    rest(POST, "projects/*/merge_requests/*/subscribe"),
    rest(POST, "projects/*/merge_requests/*/unsubscribe"),
    rest(POST, "projects/*/merge_requests/*/todo"),
    rest(POST, "projects/*/merge_requests/*/time_estimate"),
    rest(POST, "projects/*/merge_requests/*/reset_time_estimate"),
    rest(POST, "projects/*/merge_requests/*/add_spent_time"),
    rest(POST, "projects/*/merge_requests/*/reset_spent_time"),
    rest(POST, "projects/*/issues"),
    rest(PUT, "projects/*/issues/*"),
    write("projects/*/issues/*/links/**"),
    write("projects/*/issues/*/notes/**"),
    write("projects/*/issues/*/discussions/**"),
    write("projects/*/issues/*/award_emoji/**"),
    rest(POST, "projects/*/issues/*/subscribe"),
    rest(POST, "projects/*/issues/*/unsubscribe"),
    rest(POST, "projects/*/issues/*/todo"),
    rest(POST, "projects/*/issues/*/time_estimate"),
    rest(POST, "projects/*/issues/*/reset_time_estimate"),
    rest(POST, "projects/*/issues/*/add_spent_time"),
    rest(POST, "projects/*/issues/*/reset_spent_time"),
    rest(POST, "projects/*/labels"),
    rest(PUT, "projects/*/labels"),
    rest(PUT, "projects/*/labels/*"),
    rest(POST, "projects/*/milestones"),
    rest(PUT, "projects/*/milestones/*"),
    rest(POST, "projects/*/uploads"),
    rest(POST, "projects/*/fork"),
    rest(POST, "projects/*/star"),
    rest(POST, "projects/*/unstar"),
    rest(POST, "projects/*/pipeline"),
    rest(POST, "projects/*/pipelines/*/retry"),
    rest(POST, "projects/*/pipelines/*/cancel"),
    rest(POST, "projects/*/jobs/*/retry"),
    rest(POST, "projects/*/jobs/*/cancel"),
    rest(POST, "projects/*/repository/branches"),
    rest(POST, "projects/*/repository/tags"),
    write("projects/*/repository/files/*"),
    rest(PUT, "projects/*/repository/submodules/*"),
    rest(POST, "projects/*/repository/changelog"),
    rest(POST, "projects/*/repository/commits"),
    rest(POST, "projects/*/repository/commits/*/cherry_pick"),
    rest(POST, "projects/*/repository/commits/*/revert"),
    rest(POST, "projects/*/repository/commits/*/comments"),
    write("projects/*/repository/commits/*/discussions/**"),
    rest(POST, "todos/mark_as_done"),
    rest(POST, "todos/*/mark_as_done"),
    mutations(&[
        "awardEmojiAdd",
        "awardEmojiRemove",
        "awardEmojiToggle",
        "commitCreate",
        "createBranch",
        "createDiffNote",
        "createDiscussion",
        "createIssue",
        "createNote",
        "destroyNote",
        "discussionToggleResolve",
        "issueSetAssignees",
        "issueSetDueDate",
        "jobCancel",
        "jobRetry",
        "mergeRequestCreate",
        "mergeRequestReviewerRereview",
        "mergeRequestSetAssignees",
        "mergeRequestSetDraft",
        "mergeRequestSetLabels",
        "mergeRequestSetMilestone",
        "mergeRequestSetReviewers",
        "mergeRequestUpdate",
        "pipelineCancel",
        "pipelineRetry",
        "tagCreate",
        "updateIssue",
        "updateNote",
        "workItemCreate",
        "workItemUpdate",
    ]),
];

const GITEA_QUESTIONS: &[Endpoint] = &[
    rest(POST, "markdown/**"),
    rest(POST, "markup"),
    rest(POST, "repos/*/*/file-contents"),
    rest(POST, "packages/*/npm/-/npm/v1/security/**"),
];

const GITEA_EVERYDAY: &[Endpoint] = &[
    rest(POST, "repos/*/*/pulls"),
    rest(PATCH, "repos/*/*/pulls/*"),
    // This cancels a merge that waits for its checks.
    rest(DELETE, "repos/*/*/pulls/*/merge"),
    write("repos/*/*/pulls/*/requested_reviewers"),
    rest(POST, "repos/*/*/pulls/*/reviews"),
    rest(POST, "repos/*/*/pulls/*/reviews/*"),
    rest(POST, "repos/*/*/pulls/*/update"),
    rest(POST, "repos/*/*/issues"),
    rest(PATCH, "repos/*/*/issues/*"),
    write("repos/*/*/issues/comments/*/**"),
    write("repos/*/*/issues/*/assets/**"),
    write("repos/*/*/issues/*/blocks"),
    write("repos/*/*/issues/*/comments/**"),
    write("repos/*/*/issues/*/deadline"),
    write("repos/*/*/issues/*/dependencies"),
    write("repos/*/*/issues/*/labels/**"),
    write("repos/*/*/issues/*/lock"),
    write("repos/*/*/issues/*/pin/**"),
    write("repos/*/*/issues/*/reactions"),
    write("repos/*/*/issues/*/stopwatch/*"),
    write("repos/*/*/issues/*/subscriptions/*"),
    write("repos/*/*/issues/*/times/**"),
    rest(POST, "repos/*/*/labels"),
    rest(PATCH, "repos/*/*/labels/*"),
    rest(POST, "repos/*/*/milestones"),
    rest(PATCH, "repos/*/*/milestones/*"),
    rest(POST, "repos/*/*/forks"),
    rest(POST, "repos/*/*/actions/workflows/*/dispatches"),
    rest(POST, "repos/*/*/branches"),
    rest(POST, "repos/*/*/tags"),
    write("repos/*/*/contents/**"),
    rest(POST, "repos/*/*/diffpatch"),
    rest(POST, "repos/*/*/merge-upstream"),
    write("repos/*/*/notifications"),
    write("repos/*/*/subscription"),
    write("notifications/**"),
    write("user/starred/*/*"),
];
