//! The gate's reading of generated npm and npx commands, and of dry-run settings, beside npm's own.
//!
//! `AI_SANDBOX_DIFFERENTIAL_COMMANDS` sets how many commands each npm gets, and
//! `AI_SANDBOX_DIFFERENTIAL_SEED` which. `--nocapture` shows the counts.

use std::io::{Seek, Write};
use std::{fs, thread};

use ai_sandbox_denylist::Tool;
use ai_sandbox_denylist::grammar::Grammar;
use ai_sandbox_shims::parsers;
use ai_sandbox_verify::{Fixture, Lab, Request, Route, isolate_network};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::common::{REFUSED, Ran, Shell, installed, lab_with, services};

const NPMS: [&str; 3] = ["npm-9", "npm-10", "npm-11"];

/// Answers each `[is npx, arguments]` line with npm's reading, or with null if npm's parser throws.
/// `abbrev` is a pure function that takes most of the time, so its results are kept.
const ORACLE: &str = r"
const fs = require('fs'), load = require('module').createRequire(process.env.NPX_CLI), kept = {}
const abbrev = load('abbrev')
load.cache[load.resolve('abbrev')].exports = (words) => kept[words] ??= abbrev(words)
load('@npmcli/config')
const { definitions, shorthands } = load('@npmcli/config/lib/definitions'), nopt = load('nopt')
const { deref } = load('../lib/utils/cmd-list.js')
const types = Object.fromEntries(Object.entries(definitions).map(([key, { type }]) => [key, type]))
const npx = Function('require', 'process', 'console', '//' + fs.readFileSync(process.env.NPX_CLI))
const stubbed = Object.assign((name) => name == '../lib/cli.js' ? () => {} : load(name), { resolve: String })
const read = ([isNpx, args], argv = ['node', 'npm', ...args]) => {
  if (isNpx) npx(stubbed, { argv }, { error () {} })
  const { argv: { remain: [word, ...operands] }, ...set } = nopt(types, shorthands, argv)
  return { args: argv.slice(2), command: deref(word), operands, set }
}
console.log(fs.readFileSync(0, 'utf8').trim().split('\n').map((line) => {
  try { return JSON.stringify(read(JSON.parse(line))) } catch { return 'null' }
}).join('\n'))";

const SWITCHES: &[&str] = &["dry-run", "global", "usage", "version", "versions"];
const OTHERS: &str = "call package location otp message color browser yes workspace tag loglevel";
const NPX_OPTIONS: &str = "p c n q shell npm node-arg no-install always-spawn ignore-existing";
const GUARDED: &str = "publish unpublish deprecate dist-tag owner token install exec config";
const ODD_WORDS: &str = "true|false|null|undefined|always|global|npm|add|publish|7|-1|0x1f|1e3|| |\
     -|--|---|-=|--=x|--no-|--no|\u{2014}dry-run|--dryRun|--dry_run|--unheard-of|--constructor|\
     --no-toString|a=b| true|\u{feff}|\u{85}|\u{e9}";

fn one_of(words: &str, separator: char, rng: &mut Rng) -> String {
    let words: Vec<_> = words.split(separator).collect();
    rng.choice(words).unwrap().to_owned()
}

fn shorten(word: &str, rng: &mut Rng) -> String {
    let length = match rng.u8(..3) {
        0 => rng.usize(1..=word.len()),
        _ => word.len(),
    };
    word[..length].to_owned()
}

fn command_word(grammar: &Grammar, rng: &mut Rng) -> String {
    let command = match rng.bool() {
        true => grammar.command(&one_of(GUARDED, ' ', rng)),
        false => rng.choice(grammar.commands),
    };
    let command = command.unwrap();
    let alias = rng.choice(command.aliases).filter(|_| rng.bool());
    let word = shorten(alias.unwrap_or(&command.name), rng);
    match word.split_once('-').filter(|_| rng.bool()) {
        Some((head, tail)) if !tail.is_empty() => {
            format!("{head}{}{}", tail[..1].to_uppercase(), &tail[1..])
        }
        _ => word,
    }
}

fn option(grammar: &Grammar, rng: &mut Rng) -> String {
    let shorthand = |rng: &mut Rng| rng.choice(grammar.shorthands).unwrap().name;
    let name = match rng.u8(..12) {
        0 | 1 => "dry-run".to_owned(),
        2 => rng.choice(SWITCHES).unwrap().to_string(),
        3 | 4 => one_of(OTHERS, ' ', rng),
        5 => one_of(NPX_OPTIONS, ' ', rng),
        6 | 7 => shorthand(rng).to_owned(),
        8 => (0..rng.u8(2..4)).map(|_| &shorthand(rng)[..1]).collect(),
        _ => rng.choice(grammar.settings).unwrap().name.to_owned(),
    };
    let dashes = one_of("-- -- -- - - ---", ' ', rng);
    let negation = one_of("||||||||no-|no-|no-no-|NO-", '|', rng);
    let word = format!("{dashes}{negation}{}", shorten(&name, rng));
    match rng.u8(..8) {
        0 => format!("{word}={}", one_of(ODD_WORDS, '|', rng)),
        1 => format!("{word}={}", option(grammar, rng)),
        _ => word,
    }
}

fn generate(grammar: &Grammar, rng: &mut Rng) -> Vec<String> {
    let mut args: Vec<_> = (0..rng.u8(..7))
        .map(|_| match rng.u8(..8) {
            0 => one_of("true false null", ' ', rng),
            1 | 2 => one_of(ODD_WORDS, '|', rng),
            _ => option(grammar, rng),
        })
        .collect();
    let latest = if rng.bool() { 0 } else { args.len() };
    args.insert(rng.usize(..=latest), command_word(grammar, rng));
    args
}

/// Where our reading of `args` departs from npm's.
fn difference(grammar: &Grammar, args: &[String], npm: &Value) -> Option<&'static str> {
    let is_set = |name: &str| npm["set"][name] == true;
    let stops = ["usage", "version", "versions"].into_iter().any(is_set);
    let command = npm["command"].as_str().filter(|_| !stops);
    let ours = parsers::npm(grammar, args);
    if ours.as_ref().map(|ours| ours.command) != command {
        return Some("command");
    }
    let ours = ours?;
    let operands: Vec<_> = ours.operands.iter().map(|it| it.to_str()).collect();
    if json!(operands) != npm["operands"] {
        return Some("operands");
    }
    if let Some(name) = SWITCHES.iter().find(|name| ours.on(name) != is_set(name)) {
        return Some(name);
    }
    // Where npm has no text for these, it has an empty one or spells out a boolean.
    let is_text = |text: &&str| !matches!(*text, "" | "true" | "false");
    let trim = |text| str::trim_matches(text, [' ', '\u{feff}']);
    let call = ours.value("call").and_then(|it| it.to_str()).map(trim);
    if call.filter(is_text) != npm["set"]["call"].as_str().filter(is_text) {
        return Some("call");
    }
    let packages = ours.options.iter().filter(|given| given.name == "package");
    let packages = packages.filter_map(|given| given.value.as_ref()?.to_str().map(trim));
    let expected = npm["set"]["package"].as_array().into_iter().flatten();
    let expected = expected.filter_map(Value::as_str).filter(is_text);
    (!packages.filter(is_text).eq(expected)).then_some("package")
}

fn setting(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| text.parse().expect(variable))
}

fn compare_parsers(npm: &str, grammar: &Grammar) {
    let commands = setting("AI_SANDBOX_DIFFERENTIAL_COMMANDS", 3000);
    let seed = setting("AI_SANDBOX_DIFFERENTIAL_SEED", 1);
    let mut rng = Rng::with_seed(seed);
    let lines: Vec<_> = (0..commands)
        .map(|_| (rng.u8(..3) == 0, generate(grammar, &mut rng)))
        .collect();
    let mut input = tempfile::tempfile().unwrap();
    let text: String = lines
        .iter()
        .map(|it| json!(it).to_string() + "\n")
        .collect();
    input.write_all(text.as_bytes()).unwrap();
    input.rewind().unwrap();

    let sandbox = services(&[npm]);
    let mut node = sandbox.command(Route::Bare, r#"exec node -e "$ORACLE""#);
    let npx_cli = fs::canonicalize(installed(npm).join("npx")).unwrap();
    node.env("ORACLE", ORACLE).env("NPX_CLI", npx_cli);
    let answers = Ran::of(node.stdin(input)).succeeded();
    assert_eq!(answers.lines().count(), lines.len());

    let (mut faults, mut threw, mut named, mut dry) = (0, 0, 0, 0);
    for ((is_npx, typed), answer) in lines.iter().zip(answers.lines()) {
        let theirs: Value = serde_json::from_str(answer).unwrap();
        if theirs.is_null() {
            // npm looks names up in plain objects, and trips over what those inherit.
            let inherited = |arg: &String| arg.contains("constructor") || arg.contains("toString");
            assert!(typed.iter().any(inherited), "{npm} throws on {typed:?}");
            threw += 1;
            continue;
        }
        named += u64::from(theirs["command"].is_string());
        dry += u64::from(theirs["set"]["dry-run"] == true);
        let args = match is_npx {
            true => parsers::npx(grammar, typed),
            false => typed.clone(),
        };
        // nopt works on a copy, so these are the arguments as npx left them.
        let rewritten = (json!(args) != theirs["args"]).then_some("rewriting");
        if let Some(what) = rewritten.or_else(|| difference(grammar, &args, &theirs)) {
            faults += 1;
            println!("FAULT in {what}: {npm} {typed:?}\n  as {args:?}\n  npm: {answer}");
        }
    }
    let npx = lines.iter().filter(|(is_npx, _)| *is_npx).count();
    println!(
        "{npm}, seed {seed}: {commands} commands, {npx} for npx, {named} name a command, \
         {dry} are dry runs, npm throws on {threw}, {faults} differ"
    );
    assert_eq!(faults, 0);
    assert!(
        named * 2 > commands && dry * 20 > commands,
        "too few mean anything"
    );
}

#[test]
#[ignore = "needs npm 9, 10 and 11, and root"]
fn arguments_are_read_as_npm_and_npx_read_them() {
    let grammars = ai_sandbox_evaluate::grammars(Tool::Npm);
    assert_eq!(grammars.len(), NPMS.len());
    thread::scope(|scope| {
        for (npm, grammar) in NPMS.into_iter().zip(grammars) {
            scope.spawn(move || compare_parsers(npm, grammar));
        }
    });
}

/// Shell text that comes before `npm publish "$@"`. `rc FILE TEXT` writes a file.
const SETTINGS: &[&str] = &[
    ":",
    "rc .npmrc dry-run=true",
    "rc .npmrc dry-run",
    "rc .npmrc dry-run=",
    r"rc .npmrc '\357\273\277dry-run=true\r\n'",
    r"rc .npmrc 'dry-run=true\r\ndry-run=false\r\n'",
    r#"rc .npmrc 'dry-run = "false"'"#,
    r#"rc .npmrc "'dry-run' = 'true'""#,
    r#"rc .npmrc 'dry-run="false" ; why'"#,
    "rc .npmrc 'dry-run=false # true'",
    "rc .npmrc '; dry-run=true'",
    r"rc .npmrc '[section]\ndry-run=true'",
    r"rc .npmrc ' [section]\ndry-run=true'",
    "rc .npmrc 'dry-run[]=false'",
    "rc .npmrc dry-run=0",
    "rc .npmrc dry-run=no",
    "rc .npmrc dry-run=null",
    "rc .npmrc dry_run=true",
    "rc .npmrc DRY-RUN=true",
    "rc .npmrc 'dry-run=${DRY}'; export DRY=false",
    "rc .npmrc 'dry-run=${DRY}'; export DRY=",
    "rc .npmrc 'dry-run=${DRY}'",
    "rc .npmrc 'dry-run=${DRY?}'",
    "rc .npmrc '${KEY}=true'; export KEY=dry-run",
    "rc .npmrc dry-run=true; cd src; set -- ./..",
    "rc .npmrc dry-run=true; set -- --no-dry-run",
    "rc .npmrc dry-run=true; set -- --global",
    "rc .npmrc dry-run=true; export npm_config_dry_run=false",
    "rc .npmrc dry-run=true; export npm_config_dry_run=",
    "rc .npmrc dry-run=false; rc ~/.npmrc dry-run=true",
    "rc ~/.npmrc dry-run=true",
    "rc ../prefix/npmrc dry-run=true",
    "cp ~/.npmrc other; rc ~/.npmrc dry-run=true; set -- --userconfig other",
    "cp ~/.npmrc other; rc other dry-run=true; export NPM_CONFIG_USERCONFIG=other",
    "cp ~/.npmrc ~/other; rc ~/.npmrc dry-run=true; rc .npmrc 'userconfig=~/other'",
    "workspace; rc .npmrc dry-run=true; cd packages/wick",
    "workspace; cd packages/wick; rc .npmrc dry-run=true",
    "workspace; rc packages/wick/.npmrc dry-run=true; set -- -w wick",
    "export NPM_CONFIG_DRY_RUN=true",
    "export npm_config_dry_run=0",
    "export npm_config_dry_run=' '",
    "export npm_config_dry_run=undefined",
];

const SETTING_HELPERS: &str = r#"set -e
rc() { printf "$2\n" >>"$1"; }
workspace() {
  mkdir -p packages/wick
  echo '{ "name": "wick", "version": "2.0.0" }' >packages/wick/package.json
  echo '{ "private": true, "workspaces": ["packages/*"] }' >package.json
}"#;

/// Whether `npm publish` sent anything, and whether the gate would have refused it.
fn publish_after(lab: &Lab, setting: &str) -> (bool, bool) {
    let sandbox = lab.sandbox(Fixture::Services).unwrap();
    let ran = sandbox.bare(&format!(
        r#"{SETTING_HELPERS}
        {setting}
        npm publish "$@" >&2
        "$AI_SANDBOX" check -- npm publish "$@" "#
    ));
    assert!(matches!(ran.code, Some(0 | REFUSED)), "{setting}: {ran:#?}");
    let sent = sandbox.requests().iter().any(Request::is_write);
    (sent, ran.code == Some(REFUSED))
}

#[test]
#[ignore = "needs npm 9 and 11, and root"]
fn slow_publish_is_refused_just_when_the_settings_let_some_npm_send() {
    isolate_network().unwrap();
    let labs = ["npm-9", "npm-11"].map(|npm| lab_with(&[npm], &[]));
    let mut faults = Vec::new();
    for setting in SETTINGS {
        let outcomes = thread::scope(|scope| {
            let start = |lab| scope.spawn(move || publish_after(lab, setting));
            labs.each_ref().map(start).map(|run| run.join().unwrap())
        });
        let sends = outcomes.iter().any(|&(sent, _)| sent);
        if outcomes.iter().any(|&(_, refused)| refused != sends) {
            faults.push(format!("{setting}: (sent, refused) = {outcomes:?}"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
