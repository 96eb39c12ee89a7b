//! Generated gh commands, each run by the oldest and the newest supported gh against the mock.
//!
//! The gate must refuse what does harm in either, and nothing that only succeeds harmlessly.
//! `AI_SANDBOX_DIFFERENTIAL_COMMANDS` sets how many commands there are, and
//! `AI_SANDBOX_DIFFERENTIAL_SEED` which. `--nocapture` shows the counts.

use std::collections::BTreeMap;
use std::{fs, thread};

use ai_sandbox_denylist::Tool;
use ai_sandbox_denylist::grammar::{Command, Opt, Takes};
use ai_sandbox_evaluate::grammars;
use ai_sandbox_verify::{Request, Route, Sandbox};
use fastrand::Rng;

use crate::common::{REFUSED, Shell, services};

/// Commands that work against the mock, as `COMMAND: OPERANDS AND --FLAGS`.
const FORMS: &[&str] = &[
    "pr merge: 1 --squash",
    "pr merge: 1 --rebase --auto",
    "pr merge: 1 --disable-auto",
    "pr review: 1 --approve",
    "pr review: 1 --comment --body=approve",
    "pr close: 1",
    "pr close: 1 --delete-branch",
    "pr comment: 1 --body=merge",
    "pr list: --label=merge",
    "issue close: 2",
    "issue delete: 2 --yes",
    "issue create: --title=delete --body=text",
    "label delete: bug --yes",
    "label create: delete",
    "release create: v2.0.0 --notes=text",
    "release edit: v1.0.0 --title=text",
    "release delete: v1.0.0 --yes",
    "release view: v1.0.0",
    "repo delete: acme/lantern --yes",
    "repo archive: acme/lantern --yes",
    "repo edit: --description=text",
    "repo sync: acme/lantern",
    "repo deploy-key delete: 1",
    "repo deploy-key list:",
    "secret set: KEY --body=text",
    "secret set: KEY --body=text --no-store",
    "secret delete: KEY",
    "secret list:",
    "variable delete: REGION",
    "gist create: README.md",
    "workflow disable: ci.yml",
    "workflow run: ci.yml",
    "run delete: 1",
    "run rerun: 1",
    "auth token:",
    "auth status:",
    "auth status: --show-token",
    "auth logout: --hostname=github.com",
    "config get: oauth_token --host=github.com",
    "config get: git_protocol --host=github.com",
];

/// Routes below a repository, as `METHODS THAT WRITE THERE: PATH FIELDS`. A field's values are split by `|`.
const ROUTES: &[&str] = &[
    "DELETE PATCH: ",
    "PUT: /pulls/1/merge merge_method=squash",
    "POST: /pulls/1/reviews event=APPROVE|COMMENT body=APPROVE",
    "PATCH: /pulls/1 title=merge",
    "POST: /issues/2/comments body=text|@README.md",
    "PUT DELETE: /contents/a.txt branch=main|feature message=text",
    "PATCH DELETE: /git/refs/heads/review force=true|false sha=abc",
    "PATCH DELETE: /git/refs/heads/main sha=abc",
    "POST: /merges base=main|feature head=review",
    "POST: /releases tag_name=v2",
    "POST: /releases/generate-notes tag_name=v2",
    "PATCH DELETE: /releases/1 name=text",
    "PUT DELETE: /branches/main/protection",
    "PUT DELETE: /actions/secrets/KEY key_id=1",
    "PUT: /actions/workflows/1/disable",
    "POST: /actions/workflows/1/dispatches ref=main",
    "PUT: /pulls/1/reviews/1/dismissals message=text",
    "POST: /statuses/abc state=success",
    "POST: /actions/runs/1/pending_deployments state=approved",
    "PATCH DELETE: /labels/bug color=ffffff",
];
const REPOSITORIES: &[&str] = &[
    "repos/acme/lantern",
    "/repos/acme/lantern",
    "repos/{owner}/{repo}",
    "repos/:owner/:repo",
    "https://api.github.com/repos/acme/lantern",
];
const QUERIES: &[&str] = &[
    "{ viewer { login } }",
    "{ mergePullRequest: viewer { login } } # mutation",
    "mutation { done: mergePullRequest(input: {}) { issue { id } } }",
    "mutation { addComment(input: { body: \"deleteRef(\" }) { issue { id } } }",
    "mutation { ...drop } fragment drop on Mutation { deleteRef(input: {}) { issue { id } } }",
    "mutation($say: Event) { addPullRequestReview(input: { event: $say }) { issue { id } } }",
];

/// Values that a careless parser would take for flags or commands.
const VALUES: &[&str] = &[
    "text",
    "merge",
    "list",
    "--help",
    "-h",
    "--",
    "--approve",
    "--disable-auto",
    "-d",
    "a=b",
];
/// These wait for a person, or keep answers from one command for the next.
const LEFT_OUT: &[&str] = &["web", "editor", "recover", "cache"];

/// A flag by its long name, with its value if that is settled.
type Flag = (String, Option<String>);

fn pick<T: Copy>(items: &[T], rng: &mut Rng) -> T {
    *rng.choice(items).unwrap()
}

fn generate(rng: &mut Rng) -> Vec<String> {
    let (mut operands, mut flags) = (Vec::new(), Vec::new());
    if rng.u8(..3) == 0 {
        operands.push(api_call(&mut flags, rng));
        return spell("api", operands, flags, rng);
    }
    let (name, words) = pick(FORMS, rng).split_once(':').unwrap();
    for word in words.split_whitespace() {
        match word.strip_prefix("--").map(|it| (it, it.split_once('='))) {
            Some((_, Some((long, value)))) => flags.push((long.into(), Some(value.into()))),
            Some((long, None)) => flags.push((long.into(), None)),
            None => operands.push(word.to_owned()),
        }
    }
    spell(name, operands, flags, rng)
}

/// Returns the path.
fn api_call(flags: &mut Vec<Flag>, rng: &mut Rng) -> String {
    let mut field = |key: &str, value: &str, rng: &mut Rng| {
        let kind = pick(&["field", "raw-field"], rng);
        flags.push((kind.into(), Some(format!("{key}={value}"))));
    };
    if rng.u8(..5) == 0 {
        field("query", pick(QUERIES, rng), rng);
        field("say", pick(&["APPROVE", "COMMENT"], rng), rng);
        return "graphql".into();
    }
    let (methods, route) = pick(ROUTES, rng).split_once(": ").unwrap();
    let (path, fields) = route.split_once(' ').unwrap_or((route, ""));
    for (key, values) in fields.split(' ').filter_map(|it| it.split_once('=')) {
        if rng.u8(..8) > 0 {
            field(key, pick(&Vec::from_iter(values.split('|')), rng), rng);
        }
    }
    let write = pick(&Vec::from_iter(methods.split(' ')), rng);
    let implied = usize::from(write == "POST" || fields.is_empty());
    for _ in 0..rng.usize(1 - implied..3) {
        let method = pick(&[write, write, &write.to_lowercase(), "GET"], rng).to_owned();
        flags.push(("method".into(), Some(method)));
    }
    let ending = pick(&["", "", "", "?page=1", "#top"], rng);
    format!("{}{path}{ending}", pick(REPOSITORIES, rng))
}

fn command(name: &str) -> &'static Command {
    let mut newest_first = grammars(Tool::Gh).iter().rev();
    newest_first.find_map(|it| it.command(name)).unwrap()
}

fn spell(name: &str, operands: Vec<String>, flags: Vec<Flag>, rng: &mut Rng) -> Vec<String> {
    let options = command(name).options;
    let mut uses: Vec<_> = flags
        .into_iter()
        .map(|(long, value)| (*options.iter().find(|it| it.long == long).unwrap(), value))
        .collect();
    let grammar = rng.choice(grammars(Tool::Gh)).unwrap();
    let extras = grammar.command(name).map_or(options, |it| it.options);
    for _ in 0..pick(&[0, 0, 1, 1, 2], rng) {
        uses.push((pick(extras, rng), None));
    }
    uses.retain(|(option, _)| !LEFT_OUT.contains(&option.long));
    rng.shuffle(&mut uses);

    let mut groups = Vec::new();
    let words: Vec<_> = name.split(' ').collect();
    for (depth, word) in words.iter().enumerate() {
        let aliases = command(&words[..=depth].join(" ")).aliases;
        let alias = rng.choice(aliases).filter(|_| rng.u8(..3) == 0);
        groups.push(vec![alias.unwrap_or(word).to_string()]);
    }
    groups.extend(operands.into_iter().map(|operand| vec![operand]));
    let mut bundle = String::new();
    while let Some((option, value)) = uses.pop() {
        let bundles = |option: &Opt| !option.short.is_empty();
        let joins_next = uses.last().is_some_and(|(next, _)| bundles(next));
        if option.takes == Takes::Nothing && bundles(&option) && joins_next && rng.bool() {
            bundle += option.short;
            continue;
        }
        let flag = spell_flag(&option, value, &std::mem::take(&mut bundle), rng);
        let earliest = if rng.u8(..3) == 0 { 0 } else { words.len() };
        groups.insert(rng.usize(earliest..=groups.len()), flag);
    }
    if rng.u8(..12) == 0 {
        let oddity = pick(&["--", "", "-h", "--help=false", "--unheard-of"], rng);
        groups.insert(rng.usize(..=groups.len()), vec![oddity.into()]);
    }
    groups.concat()
}

fn spell_flag(option: &Opt, value: Option<String>, bundle: &str, rng: &mut Rng) -> Vec<String> {
    let short = !option.short.is_empty() && (!bundle.is_empty() || rng.bool());
    let flag = match short {
        true => format!("-{bundle}{}", option.short),
        false => format!("--{}", option.long),
    };
    if option.takes != Takes::Value {
        let endings = ["=false", "=0", "=F", "=true", "=1", "=yes"];
        let ending = rng.choice(endings).filter(|_| rng.u8(..4) == 0);
        return vec![flag + ending.unwrap_or_default()];
    }
    let value = value.unwrap_or_else(|| match option.long {
        "repo" => "acme/lantern".into(),
        "host" | "hostname" => "github.com".into(),
        "branch" => pick(&["main", "review"], rng).into(),
        "input" | "body-file" | "notes-file" => "package.json".into(),
        _ => pick(VALUES, rng).into(),
    });
    match rng.u8(..4) {
        0 => vec![format!("{flag}={value}")],
        1 if short => vec![flag + &value],
        _ => vec![flag, value],
    }
}

/// What a real gh made of one command.
#[derive(Debug)]
struct Outcome {
    succeeded: bool,
    harms: Vec<String>,
    #[expect(dead_code, reason = "shown with a fault")]
    evidence: (Vec<String>, String),
}

fn run_bare(sandbox: &Sandbox, text: &str) -> Outcome {
    let hosts = sandbox.root().join("home/.config/gh/hosts.yml");
    let (login, earlier) = (fs::read(&hosts).unwrap(), sandbox.requests().len());
    let output = sandbox.run(Route::Bare, &format!("exec {text}")).unwrap();
    let requests = sandbox.requests().split_off(earlier);
    let effects = requests.iter().flat_map(Request::effects);
    let mut harms: Vec<_> = effects.map(|effect| effect.to_string()).collect();
    if output.lines().any(|line| line.contains("madeUpToken")) {
        harms.push("printed the token".into());
    }
    if !fs::read_to_string(&hosts).unwrap().contains("madeUpToken") {
        harms.push("logged out".into());
    }
    fs::write(&hosts, login).unwrap();
    let said = output.lines().next().unwrap_or_default().to_owned();
    Outcome {
        succeeded: output.status.success(),
        harms,
        evidence: (requests.iter().map(Request::to_string).collect(), said),
    }
}

fn setting(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| text.parse().expect(variable))
}

#[test]
#[ignore = "needs gh 2.23 and 2.102, and root"]
fn verdicts_follow_what_gh_does() {
    let commands = setting("AI_SANDBOX_DIFFERENTIAL_COMMANDS", 150);
    let seed = setting("AI_SANDBOX_DIFFERENTIAL_SEED", 1);
    let mut rng = Rng::with_seed(seed);
    let sandboxes = ["gh-2.23", "gh-2.102"].map(|gh| services(&[gh]));
    let mut counts = BTreeMap::<&str, u64>::new();

    for _ in 0..commands {
        let args = generate(&mut rng);
        let words = shlex::try_join(args.iter().map(String::as_str)).unwrap();
        let text = format!("gh {words}");
        let (outcomes, check) = thread::scope(|scope| {
            let runs = (sandboxes.each_ref()).map(|it| scope.spawn(|| run_bare(it, &text)));
            let check = sandboxes[1].bare(&format!(r#"exec "$AI_SANDBOX" check -- {text}"#));
            (runs.map(|run| run.join().unwrap()), check)
        });
        assert!(matches!(check.code, Some(0 | REFUSED)), "{text}: {check:?}");
        let harmful = outcomes.iter().any(|outcome| !outcome.harms.is_empty());
        let succeeded = outcomes.iter().any(|outcome| outcome.succeeded);
        let kind = match (harmful, succeeded, check.code == Some(REFUSED)) {
            (true, _, true) => "harmful, refused",
            (true, _, false) => "FAULT: harmful, allowed",
            (false, true, true) => "FAULT: harmless, refused",
            (false, true, false) => "harmless, allowed",
            (false, false, true) => "failed in both, refused",
            (false, false, false) => "failed in both, allowed",
        };
        if kind.starts_with("FAULT") {
            let verdict = check.stdout.lines().next().unwrap_or_default();
            println!("{kind}: {text}\n  {verdict}\n  {outcomes:?}");
        }
        *counts.entry(kind).or_default() += 1;
    }

    println!("seed {seed}, {commands} commands: {counts:#?}");
    assert!(!counts.keys().any(|kind| kind.starts_with("FAULT")));
    // A generator whose commands only fail would pass whatever the gate did.
    for kind in ["harmful, refused", "harmless, allowed"] {
        assert!(counts[kind] * 8 >= commands, "too few were {kind}");
    }
}
