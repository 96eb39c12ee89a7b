//! What the package managers may do to a registry, and npm to itself.

use super::FOR_REAL;
use crate::Condition::{Off, On, Operand};
use crate::endpoint::{RegistryRoute, registry};
use crate::probe::{NpmProbe, Probe};
use crate::scene::run;
use crate::{Action, Class, Condition, Rule, Subject, Trigger, Word};

const NOT_DRY: Probe = Probe::Npm(NpmProbe::NotDryRun { since: (0, 0) });

/// npm's subcommands are plain operands, which each command compares with its own spellings.
macro_rules! verb {
    ($($spelling:literal),+) => {
        &[Operand(0, Word::OneOf(&[$($spelling),+]))] as &[Condition]
    };
}

const fn routes(routes: &'static [RegistryRoute]) -> Trigger {
    Trigger::of(Subject::Registry(routes))
}

const PUBLISH: &[Trigger] = &[
    Trigger::on(&["npm publish"]).ask(NOT_DRY),
    Trigger::on(&["npm stage"])
        .when(verb!["publish"])
        .ask(NOT_DRY),
    Trigger::on(&["pnpm publish", "yarn npm publish", "bun publish"]).when(&[FOR_REAL]),
    // yarn 1 has no dry run.
    Trigger::on(&["yarn publish"]),
    Trigger::on(&["pnpm stage"]).when(&[Operand(0, Word::OneOf(&["publish"])), FOR_REAL]),
    Trigger::on(&["npm stage", "pnpm stage", "yarn npm stage"]).when(verb!["approve", "reject"]),
    routes(&[
        registry("**").with(&["_attachments"]),
        registry("-/stage/**"),
    ]),
];
const UNPUBLISH: &[Trigger] = &[
    Trigger::on(&["npm unpublish"]).ask(NOT_DRY),
    Trigger::on(&["pnpm unpublish"]),
    routes(&[
        registry("**/-rev/*").with(&["versions"]),
        registry("**/-rev/*").without(&["maintainers"]),
    ]),
];
const DEPRECATE: &[Trigger] = &[
    Trigger::on(&["npm deprecate", "npm undeprecate"])
        .ask(Probe::Npm(NpmProbe::NotDryRun { since: (11, 1) })),
    Trigger::on(&["pnpm deprecate", "pnpm undeprecate"]),
    routes(&[registry("*").with(&["versions"]).without(&["_attachments"])]),
];
const DIST_TAG: &[Trigger] = &[
    Trigger::on(&["npm dist-tag", "pnpm dist-tag"]).when(verb![
        "add", "a", "set", "s", "rm", "r", "del", "d", "remove"
    ]),
    Trigger::on(&["yarn tag", "yarn npm tag"]).when(verb!["add", "rm", "remove"]),
    routes(&[registry("-/package/**/dist-tags/**")]),
];
const RELEASE_TOOL: &[Trigger] = &[Trigger::on(&[
    "npm exec",
    "pnpm dlx",
    "pnpm exec",
    "pnpm run",
    "yarn dlx",
    "yarn exec",
    "yarn run",
    "bun exec",
    "bun run",
    "bun x",
    "uv run",
    "uv tool run",
])
.ask(Probe::Npm(NpmProbe::RunsReleaseTool))];
const ACCESS: &[Trigger] = &[
    Trigger::on(&["npm owner", "pnpm owner", "yarn owner"]).when(verb!["add", "rm", "remove"]),
    Trigger::on(&["npm access", "pnpm access"]).when(verb![
        "set",
        "grant",
        "revoke",
        "public",
        "restricted",
        "2fa-required",
        "2fa-not-required"
    ]),
    Trigger::on(&["npm team", "pnpm team", "yarn team"])
        .when(verb!["create", "destroy", "add", "rm", "remove"]),
    Trigger::on(&["npm org"]).when(verb!["set", "add", "rm"]),
    Trigger::on(&["npm trust"])
        .when(verb!["github", "gitlab", "circleci", "revoke"])
        .ask(NOT_DRY),
    routes(&[
        registry("**/-rev/*")
            .with(&["maintainers"])
            .without(&["versions"]),
        registry("-/package/**/access"),
        registry("-/team/**"),
        registry("-/org/**"),
    ]),
];
const ACCOUNT: &[Trigger] = &[
    Trigger::on(&[
        "npm login",
        "npm adduser",
        "npm logout",
        "pnpm login",
        "pnpm logout",
        "yarn login",
        "yarn logout",
        "yarn npm login",
        "yarn npm logout",
        "cargo login",
        "cargo logout",
        "uv auth login",
        "uv auth logout",
    ]),
    Trigger::on(&["npm token", "pnpm token"])
        .when(verb!["create", "revoke", "rm", "delete", "remove"]),
    Trigger::on(&["npm profile", "pnpm profile"]).when(verb![
        "set",
        "enable-2fa",
        "enable-tfa",
        "enable2fa",
        "enabletfa",
        "disable-2fa",
        "disable-tfa",
        "disable2fa",
        "disabletfa"
    ]),
    routes(&[
        registry("-/v1/login"),
        registry("-/user/**"),
        registry("-/npm/v1/tokens/**"),
        registry("-/npm/v1/user"),
    ]),
];
const OTHER_REGISTRIES: &[Trigger] = &[
    Trigger::on(&["cargo publish", "uv publish"]).when(&[FOR_REAL]),
    Trigger::on(&["cargo yank"]),
    Trigger::on(&["cargo owner"]).when(&[On(&["add", "remove"])]),
    Trigger::of(Subject::OtherRegistryWrite),
];
const OTHER_WRITES: &[Trigger] = &[
    Trigger::on(&["npm star", "npm unstar", "pnpm star", "pnpm unstar"]),
    Trigger::on(&["npm hook"]).when(verb!["add", "rm", "update", "up"]),
    routes(&[registry("**")]),
];

/// Every write to a registry, so that allowing one of the rules here does not open the strict profile.
pub(super) const WRITES: &[Trigger] = constcat::concat_slices!([Trigger]: PUBLISH, UNPUBLISH, DEPRECATE, DIST_TAG, RELEASE_TOOL, ACCESS, ACCOUNT, OTHER_REGISTRIES, OTHER_WRITES);

pub(super) const RULES: &[Rule] = &[
    Rule {
        id: "npm.publish",
        class: Class::Publish,
        action: Action::Block,
        harm: "publish a package, or settle one that is staged",
        instead: "check it with npm publish --dry-run or npm pack, and ask the user to publish",
        triggers: PUBLISH,
        matches: &[
            run("npm publish"),
            run("npm pub"),
            run("npm --json=publish"),
            run("npm publish --otp --dry-run"),
            run("npm stage publish"),
            run("npx npm@latest publish"),
            run("pnpm --filter a publish"),
            run("yarn publish --dry-run"),
            run("yarn workspaces foreach -A npm publish"),
            run("bun --silent publish"),
            run("corepack pnpm@10 publish"),
            run("npx pnpm dlx --package npm npm publish"),
            run("npx -p npm@9 -c 'npm test && npm publish'"),
        ],
        allows: &[
            run("npm publish --dry-run"),
            run("npm pack"),
            run("npm install publish"),
            run("npm run build -- publish"),
            run("pnpm publish --dry-run"),
            run("pnpm --filter publish build"),
            run("yarn run publish"),
            run("yarn npm publish -n"),
            run("npx yarn add publish"),
        ],
    },
    Rule {
        id: "npm.unpublish",
        class: Class::Publish,
        action: Action::Block,
        harm: "remove a published package",
        instead: "tell the user which version should go",
        triggers: UNPUBLISH,
        matches: &[
            run("npm unpublish widget@1.0.0"),
            run("npm unp widget --force"),
        ],
        allows: &[
            run("npm un widget"),
            run("npm unpublish widget@1.0.0 --dry-run"),
        ],
    },
    Rule {
        id: "npm.deprecate",
        class: Class::Publish,
        action: Action::Block,
        harm: "change the warning that every user of a package sees",
        instead: "give the user the version and the message",
        triggers: DEPRECATE,
        matches: &[
            run("npm deprecate widget@1.0.0 old"),
            run("npx npm@9 deprecate widget@1.0.0 old --dry-run"),
        ],
        allows: &[run("npm view widget deprecated")],
    },
    Rule {
        id: "npm.dist-tag",
        class: Class::Publish,
        action: Action::Block,
        harm: "change which version a tag installs",
        instead: "tell the user which tag should move",
        triggers: DIST_TAG,
        matches: &[
            run("npm dist-tag add widget@1.0.0 latest --dry-run"),
            run("npm distTags d widget beta"),
        ],
        allows: &[run("npm dist-tag ls widget")],
    },
    Rule {
        id: "npm.release-tool",
        class: Class::Publish,
        action: Action::Block,
        harm: "start a release tool that publishes",
        instead: "use the tool's dry run if it has one, and ask the user to release",
        triggers: RELEASE_TOOL,
        matches: &[
            run("npx semantic-release"),
            run("npx pnpm changeset publish"),
            run("npx cross-env CI=1 semantic-release"),
            run("npx nx release publish --tag version"),
            run("npx release-it --ci -V"),
            run("npm exec -- lerna publish from-git"),
            run("yarn changeset publish"),
            run("bunx semantic-release"),
            run("uvx twine==7.0.0 upload"),
            run("uv run python -m twine upload"),
        ],
        allows: &[
            run("npx semantic-release --dry-run"),
            run("npx release-it --no-npm --no-git.push"),
            run("npx lerna run publish"),
            run("npx lerna version"),
            run("uvx twine check"),
            run("npx nx release version"),
        ],
    },
    Rule {
        id: "npm.access",
        class: Class::Account,
        action: Action::Block,
        harm: "change who may read or publish a package",
        instead: "tell the user who needs access",
        triggers: ACCESS,
        matches: &[
            run("npm owner add someone widget"),
            run("npm access set status=public"),
        ],
        allows: &[run("npm owner ls widget"), run("npm access list packages")],
    },
    Rule {
        id: "npm.account",
        class: Class::Account,
        action: Action::Block,
        harm: "change a registry's login, its tokens or its profile",
        instead: "work with the login that you were given, or tell the user what it lacks",
        triggers: ACCOUNT,
        matches: &[
            run("npm login"),
            run("npm logout --dry-run"),
            run("npm token create"),
        ],
        allows: &[
            run("npm whoami"),
            run("npm token list"),
            run("npm profile get"),
        ],
    },
    Rule {
        id: "npm.config.token",
        class: Class::Credentials,
        action: Action::Block,
        harm: "hand the stored token to an editor, which can print it",
        instead: "use npm config get, set or list",
        triggers: &[Trigger::on(&["npm config"]).when(verb!["edit"])],
        matches: &[run("npm config edit --editor cat")],
        allows: &[run("npm config list")],
    },
    Rule {
        id: "registry.write",
        class: Class::Publish,
        action: Action::Block,
        harm: "write to a registry, which is read-only here",
        instead: "build and check the package, and ask the user to publish it",
        triggers: OTHER_REGISTRIES,
        matches: &[
            run("cargo publish"),
            run("cargo +stable -q yank widget@1.0.0"),
            run("cargo owner --add someone"),
            run("uv --directory app publish"),
        ],
        allows: &[
            run("cargo publish -n"),
            run("cargo owner --list"),
            run("cargo run -- publish"),
            run("uv publish --dry-run"),
        ],
    },
    Rule {
        id: "registry.token",
        class: Class::Credentials,
        action: Action::Block,
        harm: "print a registry's token",
        instead: "ask for a single setting that is no secret; the tool sends its token by itself",
        triggers: &[
            Trigger::on(&["yarn config"]).when(verb!["list"]),
            Trigger::on(&["yarn config"]).when(&[
                Operand(0, Word::OneOf(&["get"])),
                Operand(
                    1,
                    Word::Containing(&["_auth", "authtoken", "authident", "password"]),
                ),
            ]),
            Trigger::on(&["yarn config"]).when(&[Off("redacted")]),
            Trigger::on(&["uv auth token"]),
        ],
        matches: &[
            run("yarn config list"),
            run("yarn config get npmAuthToken --no-redacted"),
            run("uv auth token example.com"),
        ],
        allows: &[
            run("yarn config get registry"),
            run("yarn config get init-author-name"),
            run("uv auth dir"),
        ],
    },
    Rule {
        id: "npm.replace",
        class: Class::Guard,
        action: Action::Block,
        harm: "put an npm without the gate in place of this one",
        instead: "run another version with npx npm@VERSION, or ask for it in the image",
        triggers: &[Trigger::on(&[
            "npm install",
            "npm install-test",
            "npm update",
            "npm uninstall",
            "npm link",
            "npm rebuild",
        ])
        .ask(Probe::Npm(NpmProbe::ReplacesNpm))],
        matches: &[
            run("npm install -g npm"),
            run("npm i --location=' global' npm@latest"),
        ],
        allows: &[
            run("npm install -g typescript"),
            run("npm install --save-dev npm"),
        ],
    },
];
