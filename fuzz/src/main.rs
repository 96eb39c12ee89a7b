//! One fuzzer for every parser; `PARSER` chooses which. A panic, a hang or runaway memory is a find.

#![no_main]

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::LazyLock;

use ai_sandbox_denylist::Program;
use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_denylist::probe::Probe;
use ai_sandbox_evaluate::{
    Answer, Facts, Operation, RefUpdate, RuleSet, ServiceRequest, forge, path,
};
use ai_sandbox_launcher::parsers as launcher;
use ai_sandbox_shims::{Call, Purpose, judge, parsers, validate};
use ai_sandbox_support::message;

static PARSER: LazyLock<String> = LazyLock::new(|| std::env::var("PARSER").unwrap_or_default());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    match PARSER.as_str() {
        "git-argv" => judge_words(Program::Git, bytes),
        "gh-argv" => gh(bytes),
        "npm-argv" => [Program::Npm, Program::Npx]
            .into_iter()
            .for_each(|program| judge_words(program, bytes)),
        "manager-argv" => Program::ALL
            .into_iter()
            .filter(|program| {
                program.tool().manages_packages() && program.tool() != Program::Npm.tool()
            })
            .for_each(|program| judge_words(program, bytes)),
        "aliases" => aliases(&text),
        "api-paths" => api_path(&text),
        "npmrc" => _ = parsers::npmrc(&text, "dry-run"),
        "porcelain" => porcelain(bytes),
        "addresses" => address(&text),
        "graphql" => _ = parsers::graphql_mutations(&text),
        "forge-requests" => forge_request(&text),
        "pkt-lines" => _ = ai_sandbox_gateway::parsers::push(bytes),
        "push-reports" => _ = ai_sandbox_gateway::parsers::report(bytes),
        "packs" => _ = ai_sandbox_gateway::parsers::pack(bytes),
        "url-paths" => url_path(&text),
        "link" => _ = launcher::read_link_traffic(bytes),
        "dns" => dns(bytes),
        "secret-files" => launcher::secret_file(bytes),
        "trust-stores" => _ = launcher::trust_store(bytes),
        "terminal" => assert!(launcher::replayed(bytes).len() <= bytes.len()),
        "policy" => policy(&text),
        other => panic!("there is no parser called {other:?}"),
    }
});

fn words(bytes: &[u8]) -> Vec<OsString> {
    bytes
        .split(|byte| b"\0\n".contains(byte))
        .map(|word| OsStr::from_bytes(word).to_owned())
        .collect()
}

/// With no real tool behind it, this starts no process.
fn judge_words(program: Program, bytes: &[u8]) {
    let args = words(bytes);
    let call = Call {
        program,
        argv0: program.name().as_ref(),
        args: &args,
        shim: None,
        gate: None,
        purpose: Purpose::Explain,
    };
    for finding in judge(call, &Policy::default())
        .expect("no rules of its own")
        .findings
    {
        assert!(
            !finding.reason.contains(char::is_control),
            "{:?}",
            finding.reason
        );
    }
}

/// `gh api` would open the files that its arguments name, so this stops at the walker.
fn gh(bytes: &[u8]) {
    let args = words(bytes);
    for reading in parsers::gh(&args).unwrap_or_default() {
        assert!(
            reading
                .operands
                .iter()
                .all(|operand| args.contains(operand))
        );
    }
}

fn aliases(text: &str) {
    if let Some(split) = parsers::git_alias(text) {
        let quoted: Vec<_> = split
            .iter()
            .map(|word| format!("\"{}\"", word.replace('\\', r"\\").replace('"', "\\\"")))
            .collect();
        assert_eq!(parsers::git_alias(&quoted.join(" ")), Some(split));
    }
    let (alias, args) = text.split_once('\0').unwrap_or((text, ""));
    parsers::gh_alias(alias, &words(args.as_bytes()));
}

fn api_path(endpoint: &str) {
    let route = parsers::Route::parse(endpoint);
    assert!(
        route.paths[0]
            .iter()
            .all(|segment| !["", ".", ".."].contains(&segment.as_str()) && !segment.contains('/'))
    );
    assert!(!message::line(endpoint).contains(char::is_control));
}

fn address(url: &str) {
    if let Some(repository) = parsers::address(url) {
        assert!(
            repository.split('/').skip(1).all(|part| part != ".."),
            "{repository:?}"
        );
    }
    if let Some((start, path)) = launcher::ssh_remote(url) {
        assert_eq!([start, path].concat(), url);
    }
}

/// A reply has the id of its query.
fn dns(query: &[u8]) {
    if let Some(reply) = launcher::dns_reply(query) {
        assert_eq!(reply[..2], query[..2]);
    }
}

/// A push with these options, about which nothing else is known.
struct Push(Vec<String>);

impl Facts for Push {
    fn probe(&self, _: Probe) -> Answer {
        Ok(None)
    }

    fn push_options(&self) -> &[String] {
        &self.0
    }
}

/// Judges a request to GitLab or Gitea. Its method, path, query and type each have a line, and the rest is its body.
/// The same lines also serve as the options of a push.
fn forge_request(text: &str) {
    let policy = Policy::default();
    let rules = RuleSet {
        policy: &policy,
        own: Vec::new(),
    };
    let push = Push(text.lines().map(str::to_owned).collect());
    let update = RefUpdate::named("refs/heads/topic".to_owned());
    rules.find(Operation::Ref(&update), &push);

    let [method, route, query, kind, body] = Vec::from_iter(text.splitn(5, '\n'))[..] else {
        return;
    };
    let bytes = body.as_bytes();
    if let Some(parsed) = forge::Route::parse(route)
        && let Ok(call) =
            forge::Call::read(parsed, method, query, forge::Body::Read { kind, bytes })
    {
        _ = call.subjects();
        let request = ServiceRequest {
            method: method.to_owned(),
            paths: path::readings(route),
            call: Some(&call),
        };
        rules.find(Operation::Service(&request), &push);
    }
}

fn policy(text: &str) {
    let checked =
        Policy::parse(Path::new("policy.toml"), text).and_then(|policy| validate(&policy));
    if let Err(error) = checked {
        assert!(error.line.is_some(), "{error}");
    }
}

fn porcelain(bytes: &[u8]) {
    _ = (
        parsers::porcelain::change(bytes),
        parsers::porcelain::Config::parse(bytes),
        parsers::porcelain::unquote(bytes),
    );
    let path = Path::new(OsStr::from_bytes(bytes));
    let again = parsers::porcelain::unquote(parsers::porcelain::quote(path).as_bytes());
    assert_eq!(again.map(OsString::from).as_deref(), Some(path.as_os_str()));
}

/// A path that counts as plain has no reading that could step out of its folder.
fn url_path(text: &str) {
    let readings = path::readings(text);
    let has_dots = |segment: &String| segment.split('/').any(|part| part == "." || part == "..");
    assert!(!readings.is_empty());
    assert!(!path::is_plain(text) || !readings.iter().flatten().any(has_dots));
}
