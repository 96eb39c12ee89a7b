//! A policy value that could never match is an error, and its message names the cause.

use std::path::Path;

use ai_sandbox_denylist::policy::Policy;
use serde_json::Value;

/// The message for a policy, or "accepted".
fn outcome(text: &str) -> String {
    Policy::parse(Path::new("policy.toml"), text)
        .and_then(|policy| ai_sandbox_shims::validate(&policy))
        .map_or_else(|error| error.to_string(), |()| "accepted".to_owned())
}

fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}

/// Each row has a part of the outcome, and the values that lead to it when `policy` makes a file of them.
#[track_caller]
fn expect_outcomes(policy: impl Fn(&str) -> String, rows: &[(&str, &[&str])]) {
    let cases = rows
        .iter()
        .flat_map(|(part, values)| values.iter().map(move |value| (part, value)));
    let wrong: Vec<_> = cases
        .map(|(part, value)| (part, value, outcome(&policy(value))))
        .filter(|(part, _, said)| !said.contains(**part))
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_branch_pattern_that_cannot_match_is_an_error() {
    expect_outcomes(
        |value| format!("protected_branches = [{}]", quoted(value)),
        &[
            (
                "accepted",
                &[
                    "*",
                    "**",
                    "v1.*",
                    "release/**/",
                    "**/stable",
                    "v[0-9]*",
                    "v[!a]?",
                    "c++/*",
                    "versión/*",
                    "リリース",
                    "upstream/*",
                    "a[|]b",
                    "fix(ui)/*",
                    "#12",
                ],
            ),
            ("add `*`", &["release/"]),
            (
                "regex syntax",
                &[
                    "^release/1$",
                    "release/1$",
                    "release/.*",
                    "release-.*",
                    "dev|prod",
                    "v[0-9]+",
                    r"v\d",
                    "v.+",
                ],
            ),
            (
                "no remote or namespace",
                &[
                    "origin/dev",
                    "remotes/origin/dev",
                    "refs/remotes/origin/*",
                    "refs/tags/v*",
                    "heads/dev",
                ],
            ),
            (
                "no part of a branch's name",
                &["/release", "a//b", "./dev", "dev.lock", "*/.x"],
            ),
            ("git allows none", &["dev~1", "origin:dev", "a[*]"]),
            ("is not HEAD", &["HEAD", "a..b", "-dev", "v1."]),
            ("invisible character U+200B", &["dev\u{200b}"]),
            ("typographic", &["pre–release", "release/＊"]),
            ("[!0-9]", &["v[^0-9]", "v[[:digit:]]"]),
            ("low to high", &["v[9-0]"]),
            ("does not exclude", &["!dev"]),
            ("not expanded", &["$BRANCH", "${BRANCH}"]),
            ("quotes inside", &["'dev'"]),
            ("of its own", &["a,b", "{a,b}"]),
        ],
    );
}

#[test]
fn a_repository_or_folder_pattern_that_cannot_match_is_an_error() {
    let under = |key: &'static str| move |value: &str| format!("{key} = [{}]", quoted(value));
    expect_outcomes(
        under("repositories"),
        &[
            (
                "accepted",
                &[
                    "https://GitHub.com/a/b.git/",
                    "github.com/**",
                    "github.com/a/**/b",
                    "github.com/a/.github",
                    "*/a/*",
                    "example.com/a/b/c",
                    "/srv/git/*.git",
                ],
            ),
            (
                "HOST/OWNER/NAME",
                &[
                    "github.com//a/b",
                    "~/a/b",
                    "../a/b",
                    "github.com/a/b#readme",
                    "github.com/a/b?tab=x",
                ],
            ),
            (
                "only OWNER/NAME",
                &[
                    "github.com/a/b/tree/main",
                    "github.com/a/b/**",
                    "github.com/a/é",
                ],
            ),
            ("without `www.`", &["https://www.github.com/a/b"]),
            (
                "regex syntax",
                &["github.com/a/.*", r"github\.com/a/b", "github.com/a/(b|c)"],
            ),
            ("typographic", &["example.com/a/b‑c"]),
            ("leave out `/.git`", &["/srv/a/.git"]),
        ],
    );
    expect_outcomes(
        under("scratch"),
        &[
            (
                "accepted",
                &[
                    "/**",
                    "/tmp/",
                    "/tmp/**/x",
                    "/tmp/.*",
                    "/home/Bob’s files (old)/*",
                    "/a/[$]B",
                ],
            ),
            ("real form", &["/tmp//a", "/tmp/./a", "/tmp/../a"]),
            ("not expanded", &["/home/$USER/tmp"]),
            ("of its own", &["/tmp /var/tmp", "/tmp:/var/tmp"]),
            ("invisible", &["/my\u{a0}tmp"]),
            ("regex syntax", &["/tmp/.+"]),
        ],
    );
    expect_outcomes(
        under("rebuildable"),
        &[
            (
                "accepted",
                &["out/", "*.egg-info", ".*_cache", "Derived Data"],
            ),
            ("not its path", &["a/b", "**/out", "/out", ".."]),
            ("regex syntax", &["^out$"]),
            ("does not exclude", &["!build"]),
        ],
    );
}

#[test]
fn a_deny_rule_that_cannot_match_is_an_error() {
    const RULE: &str = "[[deny]]\nid = 'a'\nreason = 'b'\ncommand =";
    expect_outcomes(
        |value| format!("{RULE} {}", quoted(value)),
        &[
            (
                "accepted",
                &[
                    "git add '*'",
                    "git push origin refs/*:refs/*",
                    "git stash drop stash@{0}",
                    "git reset HEAD~1",
                    "gh api repos/{owner}/{repo}/issues?a=b&c=d",
                    "gh workflow run 'Deploy – prod (EU)'",
                    "git push # why (not)\n",
                    "npm run build:prod",
                    "gh workflow run '👩\u{200d}💻 Deploy'",
                ],
            ),
            (
                "shell syntax",
                &[
                    "git push *",
                    "git push origin v?",
                    "git push origin {a,b}",
                    "git push && git pull",
                    "git push; ls",
                    "git push | cat",
                    "git push <remote>",
                    "git push $REMOTE",
                    "git push ...",
                    "git add ~/a",
                    "npm run deploy:*",
                ],
            ),
            (
                "typographic",
                &["git push –tags", "git push —tags", "npm run “seed”"],
            ),
            (
                "invisible",
                &["npm run seed\u{200b}", "git push origin\u{a0}main"],
            ),
            ("of its own", &["git push\ngit pull"]),
            ("both on and off", &["git push --tags --no-tags"]),
            (
                "print its help",
                &[
                    "git push --help",
                    "gh pr merge --help",
                    "npm publish --help",
                ],
            ),
            ("straight after git", &["git -C a push"]),
        ],
    );
    expect_outcomes(
        |value| format!("{RULE} 'git push'\nargs = {value}"),
        &[
            (
                "accepted",
                &[
                    r"'\borigin\b'",
                    "'^a$|^b$'",
                    "'(^|/)a($|/)'",
                    "'-f'",
                    "'^--x'",
                    "'—'",
                    r#""a[\u200b]""#,
                    r"'(?m)a$\n^b'",
                    "'a?^b'",
                ],
            ),
            ("use single quotes", &[r#""\borigin\b""#]),
            ("invisible", &[r#""origin\u200b""#]),
            ("typographic", &["'pre–release'"]),
            ("after a `$`", &["'$HOME'", "'a^b'", "'^a$^b$'", "'[a&&b]'"]),
            (
                "put the option in `command`",
                &["'--tags'", "'^(--force|-f)$'", "'--no-verify'"],
            ),
        ],
    );
}

#[test]
fn a_suggestion_is_close_and_never_the_opposite() {
    expect_outcomes(
        |value| format!("[rules]\n{value}"),
        &[
            (
                "the choices are block, ask, save, warn, allow",
                &["merge = 'deny'", "merge = 'disallow'", "merge = 'unblock'"],
            ),
            ("the nearest is \"block\"", &["merge = 'blocked'"]),
            ("the nearest is \"hook-skip\"", &["hook_skip = 'warn'"]),
            (
                "`ai-sandbox rules` lists them",
                &["gh.workflow.enable = 'warn'", "unpublish = 'warn'"],
            ),
        ],
    );
    expect_outcomes(
        |value| format!("deny = {{ id = 'a', reason = 'b', command = '{value}' }}"),
        &[
            (
                "the nearest command is \"git push\"",
                &["git psuh origin main"],
            ),
            (
                "the nearest command is \"gh workflow run\"",
                &["gh wrokflow run"],
            ),
            (
                "the choices are ",
                &["gh pr unmerge", "gh secret get", "gh repo undelete"],
            ),
            ("`git help --all` lists them", &["git uncommit"]),
            ("`npm help` lists them", &["npm republish"]),
        ],
    );
    assert!(outcome("unprotected_branches = []").contains("the choices are version, profile"));
}
