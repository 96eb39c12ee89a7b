//! What a request may do to a forge other than GitHub, or to any other host that the gateway holds a secret for.

use crate::endpoint::{Endpoint, rest, write};
use crate::probe::{Probe, WireProbe};
use crate::{Action, Class, Rule, Subject, Trigger};

/// The APIs of Gitea and Forgejo, of GitLab, of a GitHub server that was not named as one, and of container
/// registries. A forge may be served below a path.
pub(super) const FORGE_APIS: &[Endpoint] = &[
    write("**/api/v1/repos/**"),
    write("**/api/v1/repositories/**"),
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
    write("**/api/v3/orgs/**"),
    write("**/api/v3/repos/**"),
    write("**/api/v3/repositories/**"),
    write("v2/**/blobs/**"),
    write("v2/**/manifests/*"),
];

/// None is GitLab's, because there a comment or a description can carry `/merge`.
const EVERYDAY_FORGE_WRITES: &[Endpoint] = &[
    rest(&["POST"], "api/v1/repos/*/*/forks"),
    rest(&["POST"], "api/v1/repos/*/*/issues"),
    rest(&["PATCH"], "api/v1/repos/*/*/issues/*"),
    rest(&["POST"], "api/v1/repos/*/*/issues/*/comments"),
    rest(&["PATCH"], "api/v1/repos/*/*/issues/comments/*"),
    write("api/v1/repos/*/*/issues/*/labels/**"),
    rest(&["POST"], "api/v1/repos/*/*/pulls"),
    rest(&["PATCH"], "api/v1/repos/*/*/pulls/*"),
    write("api/v1/repos/*/*/pulls/*/requested_reviewers"),
];

pub(super) const RULES: &[Rule] = &[
    Rule {
        id: "service.token.create",
        class: Class::Credentials,
        action: Action::Block,
        harm: "create a key or a token with the one that the gateway holds",
        instead: "work with the login that you were given, or tell the user what it lacks",
        triggers: &[Trigger::of(Subject::Service {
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
            except: &[],
        })],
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
            Trigger::of(Subject::Service {
                routes: FORGE_APIS,
                except: EVERYDAY_FORGE_WRITES,
            }),
            Trigger::on_ref(Probe::Wire(WireProbe::InstructsForge)),
        ],
        matches: &[],
        allows: &[],
    },
];
