//! Release tools, global updates and config that cannot be read. These need no npm: `check` gives the verdict.

use crate::common::{REFUSED, Shell, repository};

/// Each case is shell text, and a part of the refusal or nothing if it is allowed.
#[track_caller]
fn expect(cases: &[(&str, &str)]) {
    const CHECK: &str =
        r#"npm() { "$AI_SANDBOX" check -- npm "$@"; }; npx() { "$AI_SANDBOX" check -- npx "$@"; }"#;
    let sandbox = repository();
    for (text, refusal) in cases {
        let ran = sandbox.bare(&format!(r#"set -e; {CHECK}; cd "$(mktemp -d)"; {text}"#));
        let code = if refusal.is_empty() { 0 } else { REFUSED };
        assert!(
            ran.code == Some(code) && ran.stdout.contains(refusal),
            "{text}: {ran:#?}"
        );
    }
}

#[test]
fn each_release_tool_has_its_own_harmless_options() {
    const PUBLISHES: &str = "[npm.release-tool]";
    expect(&[
        ("npx release-it -v", ""),
        ("npx release-it --ci -V", PUBLISHES),
        ("npx auto shipit -v", PUBLISHES),
        ("npx changeset publish -v", PUBLISHES),
        ("npx semantic-release -v", PUBLISHES),
        ("npx vsce publish -V", ""),
        ("npx np --help", ""),
        ("npx np patch --version", PUBLISHES),
        ("npx np patch --no-publish", ""),
        (
            "npx release-it --ci --no-npm.publish --git.push=false --npm.skipChecks",
            "",
        ),
        ("npx release-it --no-npm", PUBLISHES),
        ("npx release-it --no-git.push", PUBLISHES),
        (
            "npx release-it --no-npm --no-git.push --github.release",
            PUBLISHES,
        ),
        (
            "npx release-it --no-npm --no-git.push --npm.tag=next",
            PUBLISHES,
        ),
        ("npx release-it -d --no-dry-run", PUBLISHES),
        ("npx semantic-release --dry-run --dryRun=false", PUBLISHES),
        ("npx semantic-release --dry-run false", PUBLISHES),
        ("npx semantic-release -- --dry-run", PUBLISHES),
        ("npx nx release --skip-publish", ""),
        ("npx nx release publish --skip-publish", PUBLISHES),
        ("npx beachball publish --no-publish --no-push", ""),
        ("npx lerna version patch --yes", ""),
    ]);
}

#[test]
fn a_global_update_replaces_npm_only_where_it_is() {
    const WITH_NPM: &str = "export npm_config_prefix=$PWD; mkdir -p lib/node_modules/npm";
    expect(&[
        ("npm_config_prefix=$PWD npm update -g", ""),
        (&format!("{WITH_NPM}; npm update -g"), "[npm.replace]"),
        (&format!("{WITH_NPM}; npm rebuild -g"), "[npm.replace]"),
        (&format!("{WITH_NPM}; npm update -g typescript"), ""),
        (
            "ln -s lib lib; npm_config_prefix=$PWD npm update -g",
            "[npm.replace]",
        ),
        ("npm install -g npm --prefix new", ""),
        ("npm install -g npm --prefix new/../other", "[npm.replace]"),
        (
            "PATH=$PWD/new/bin:$PATH; npm install -g npm --prefix new",
            "[npm.replace]",
        ),
    ]);
}

#[test]
fn config_that_cannot_be_read_is_no_evidence() {
    const WEAKER_IS_DRY: &str = "echo dry-run=true >user; export npm_config_userconfig=$PWD/user";
    const EXTGLOB: &str =
        r#"echo '{"workspaces": ["+(a|b)"]}' >package.json; mkdir a; cd a; echo {} >package.json"#;
    expect(&[
        (&format!("{WEAKER_IS_DRY}; npm publish"), ""),
        (
            &format!("{WEAKER_IS_DRY}; mkfifo .npmrc; npm publish"),
            "not a regular file",
        ),
        (
            &format!("{WEAKER_IS_DRY}; truncate -s 3M .npmrc; npm publish"),
            "over 2 MiB",
        ),
        (
            "mkfifo .npmrc; npm publish --dry-run && npm install greeter",
            "",
        ),
        // npm passes over the `.npmrc` of a workspace.
        (
            &format!("{EXTGLOB}; echo dry-run=true >.npmrc; npm publish"),
            "which project's .npmrc",
        ),
        (
            &format!("{EXTGLOB}; echo fund=false >.npmrc; npm update"),
            "",
        ),
        (
            r#"printf %s '{"name": "npm", "a": "\ud800"}' >package.json; npm install -g ./"#,
            "cannot be judged",
        ),
        ("truncate -s 3M package.json; npm install ./", ""),
        (r#"npx -c "yarn publish 'x""#, "not closed"),
    ]);
}
