//! What a request may do to any host that the gateway holds a secret for, and the writes to a forge that no list knows.

use super::forges::{gitea, gitlab, quick_actions};
use crate::endpoint::{Endpoint, mutations, rest, write};
use crate::{Action, Class, Rule, Subject, Trigger};

/// The APIs of Gitea and Forgejo, of GitLab, of a GitHub server that was not named as one, and of container
/// registries. A forge may be served below a path.
pub(super) const FORGE_APIS: &[Endpoint] = &[
    write("**/api/v1/repos/**"),
    write("**/api/v1/repositories/**"),
    write("**/api/v1/activitypub/**"),
    write("**/api/v1/admin/**"),
    write("**/api/v1/org/**"),
    write("**/api/v1/orgs/**"),
    write("**/api/v1/packages/**"),
    write("**/api/v1/teams/**"),
    write("**/api/v1/user/**"),
    write("**/api/v1/users/**"),
    write("**/api/packages/**"),
    write("**/api/v4/**"),
    write("**/api/graphql"),
    write("**/api/graphql.*"),
    write("**/api/v3/orgs/**"),
    write("**/api/v3/repos/**"),
    write("**/api/v3/repositories/**"),
    write("v2/**/blobs/**"),
    write("v2/**/manifests/*"),
];

const ANY: &[&str] = &["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"];

pub(super) const RULES: &[Rule] = &[
    Rule {
        id: "service.token.create",
        class: Class::Credentials,
        action: Action::Block,
        harm: "create a key or a token with the one that the gateway holds",
        instead: "work with the login that you were given, or tell the user what it lacks",
        triggers: &[
            Trigger::of(Subject::Service {
                routes: &[
                    write("**/create_api_key"),
                    write("**/api_keys/**"),
                    write("**/api-keys/**"),
                    write("**/admin_api_keys/**"),
                    write("**/service_accounts/**"),
                    write("**/client_secrets"),
                    write("**/access_tokens/**"),
                    write("**/personal_access_tokens/**"),
                    write("api/v1/keys/**"),
                    write("**/api/v1/users/*/tokens/**"),
                    rest(&["GET", "HEAD", "POST"], "**/runners/registration-token"),
                    rest(&["GET", "HEAD", "POST"], "v2/token"),
                    rest(&["GET", "HEAD", "POST"], "**/jwt/auth"),
                    write("v1/realtime/sessions"),
                ],
                // Here any of those words could be the name of a repository, a branch or a file.
                except: &[
                    rest(ANY, "api/v4/projects/**"),
                    rest(ANY, "api/v1/repos/**"),
                ],
            }),
            gitlab(&[
                write("projects/*/access_tokens/**"),
                write("projects/*/service_accounts/**"),
                write("projects/*/cluster_agents/*/tokens/**"),
                write("projects/*/triggers/**"),
                write("*/*/deploy_tokens/**"),
                write("*/*/runners/reset_registration_token"),
                write("users/*/impersonation_tokens/**"),
                write("user/runners"),
                write("runners/**/reset_*"),
                write("applications/**"),
                mutations(&[
                    "clusterAgentTokenCreate",
                    "personalAccessTokenCreate",
                    "personalAccessTokenRotate",
                    "pipelineTriggerCreate",
                    "runnerCreate",
                    "runnersRegistrationTokenReset",
                ]),
            ]),
            gitea(&[
                rest(ANY, "repos/*/*/actions/runners/registration-token"),
                rest(ANY, "repos/*/*/runners/registration-token"),
                write("user/applications/oauth2/**"),
            ]),
        ],
        matches: &[],
        allows: &[],
    },
    Rule {
        id: "forge.write",
        class: Class::RepoAdmin,
        action: Action::Block,
        harm: "change a repository or an account on a forge other than GitHub, in a way that is not known to be harmless",
        instead: "push a branch with git, and tell the user what else should change",
        triggers: &[
            Trigger::of(Subject::UnlistedWrite(FORGE_APIS)),
            // These write to another project or to a ref, which the request does not name.
            quick_actions(&["clone", "create_merge_request", "move", "promote", "tag"]),
            // GitLab's WebSocket runs GraphQL, where no rule would see it.
            Trigger::of(Subject::Service {
                routes: &[rest(&["GET"], "-/cable/**")],
                except: &[],
            }),
        ],
        matches: &[],
        allows: &[],
    },
];
