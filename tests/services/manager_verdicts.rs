//! What the policy can say about pnpm, yarn, bun, cargo and uv.

use crate::common::{REFUSED, Shell, repository};

#[track_caller]
fn check(policy: &str, setup: &str, refused: &[&str], allowed: &[&str]) {
    let sandbox = repository();
    sandbox
        .setup(&format!(
            "{setup}\ncat >../policy.toml <<'END'\n{policy}\nEND"
        ))
        .expect("the set-up");
    for (lines, code) in [(refused, REFUSED), (allowed, 0)] {
        for line in lines {
            let ran = sandbox.bare(&format!(
                r#""$AI_SANDBOX" check --policy ../policy.toml -- {line}"#
            ));
            assert_eq!(ran.code, Some(code), "{line}: {ran:#?}");
        }
    }
}

#[test]
fn launchers_are_followed() {
    check(
        "",
        "",
        &[
            "pn publish",
            "pnx npm publish",
            "yarnpkg publish",
            "yarn exec 'yarn test && yarn npm publish'",
            "pnpm dlx -c 'np --yolo'",
            "bun x --bun np",
            "npx bun publish",
            "uv tool run --from twine twine upload",
            "uv run --with poetry poetry publish",
            "yarn workspace app publish",
            "pnpm publish --dry-run --config.dryRun=false",
            "yarn semantic-release",
        ],
        &[
            "pnpm publish --dry",
            "yarn workspace publish build",
            "yarn workspaces run publish",
            "bun publish.ts",
            "bun -e \"it's\"",
            "uv run poetry publish --dry-run",
            "yarn semantic-release -- --dry-run",
            "cargo build --a --b --c --d --e --f --g --h --i publish",
            "cargo clippy publish",
            "uv pip install publish",
        ],
    );
}

#[test]
fn an_exception_holds_only_where_the_package_is_certain() {
    check(
        "[[allow]]\nrule = 'publish'\npackage = 'lantern'\nreason = 'Ours.'",
        "printf '[package]\\nname = \"lantern\"' >Cargo.toml; mkdir dist; touch dist/.gitignore dist/lantern-2.0.0.tar.gz dist/lantern-2.0.0-py3-none-any.whl other-1.0.tar.gz",
        &[
            "pnpm -r publish",
            "pnpm publish ./other",
            "pnpm publish --new-option=x",
            "yarn workspace other npm publish",
            "bun --cwd=other publish",
            "cargo publish -p other",
            "cargo publish --workspace",
            "cargo yank other@1.0.0",
            "uv publish other-1.0.tar.gz",
            "uv publish '*/*'",
            "pnpm unpublish other",
        ],
        &[
            "pnpm publish --tag next",
            "yarn npm publish",
            "bun publish",
            "yarn tag add lantern@1.0.0 next",
            "cargo publish",
            "cargo yank lantern@1.0.0",
            "uv publish",
        ],
    );
}

#[test]
fn an_operator_can_deny_their_commands() {
    let rules = [
        "pnpm add left-pad",
        "yarn run seed",
        "cargo install",
        "uv pip install --system",
        "bunx prisma",
    ];
    let rules = rules.iter().enumerate().map(|(id, command)| {
        format!("[[deny]]\nid = 'own{id}'\ncommand = '{command}'\nreason = 'No.'\n")
    });
    check(
        &String::from_iter(rules),
        "",
        &[
            "pnpm add -D left-pad",
            "corepack pnpm add left-pad",
            "yarn seed",
            "cargo +stable install x",
            "uv pip install x --system",
            "bun x prisma@6 migrate",
        ],
        &[
            "pnpm add other",
            "yarn add left-pad",
            "pnpm install",
            "uv pip install x",
        ],
    );
}

#[test]
fn cargos_aliases_are_followed_through_includes() {
    check(
        "",
        "mkdir .cargo; printf '\\357\\273\\277include = [\"more.toml\"]\\r\\n' >.cargo/config.toml; echo 'alias = { a = [\"b\"], b = \"publish\", build = \"publish\", c = \"c\" }' >.cargo/more.toml",
        &["cargo a"],
        &["cargo a -n", "cargo build", "cargo c"],
    );
}
