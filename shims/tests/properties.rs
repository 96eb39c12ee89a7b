//! No argument list panics a parser, and no respelling changes a verdict.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStringExt;

use ai_sandbox_denylist::grammar::{Opt, Takes};
use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_denylist::{Program, Tool};
use ai_sandbox_evaluate::grammars;
use ai_sandbox_shims::{Call, Purpose, judge};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

fn config() -> ProptestConfig {
    ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}

/// The rule that decides, with no real tool to ask.
fn verdict(program: Program, args: &[impl AsRef<OsStr>]) -> Option<String> {
    let args: Vec<OsString> = args.iter().map(|arg| arg.as_ref().to_owned()).collect();
    let call = Call {
        program,
        argv0: program.name().as_ref(),
        args: &args,
        shim: None,
        gate: None,
        purpose: Purpose::Explain,
    };
    judge(call, &Policy::default())
        .expect("no rules of its own")
        .deciding()
        .map(|finding| finding.rule.to_string())
}

/// Words from the grammars, pieces of syntax, and arbitrary bytes.
fn any_word() -> impl Strategy<Value = OsString> {
    let mut known: Vec<String> = "- -- --- -= --= --no- -c -C exec npm yarn é -é --no-é"
        .split(' ')
        .map(Into::into)
        .collect();
    for grammar in Tool::ALL.into_iter().flat_map(grammars) {
        known.extend(
            grammar
                .settings
                .iter()
                .map(|setting| format!("--{}", setting.name)),
        );
        known.extend(
            grammar
                .shorthands
                .iter()
                .map(|shorthand| format!("-{}", shorthand.name)),
        );
        let options = grammar.commands.iter().flat_map(|command| command.options);
        known.extend(
            options.flat_map(|option| [format!("--{}", option.long), format!("-{}", option.short)]),
        );
    }
    known.sort();
    known.dedup();
    let bytes = || vec(1..=u8::MAX, 0..4);
    prop_oneof![
        4 => select(known.clone()).prop_map(OsString::from),
        2 => (select(known), bytes()).prop_map(|(word, tail)| OsString::from_vec([word.into_bytes(), tail].concat())),
        1 => bytes().prop_map(OsString::from_vec),
        1 => "[-=a-z@:+/ '$]{0,6}".prop_map(OsString::from),
    ]
}

fn any_command() -> impl Strategy<Value = (Program, Vec<&'static str>)> {
    let of = |(program, tool): (Program, Tool)| {
        let commands = grammars(tool).iter().flat_map(|grammar| grammar.commands);
        commands.map(move |command| (program, command.name.split(' ').collect()))
    };
    let programs = [
        (Program::Git, Tool::Git),
        (Program::Gh, Tool::Gh),
        (Program::Npm, Tool::Npm),
        (Program::Npx, Tool::Npm),
    ];
    select(programs.into_iter().flat_map(of).collect::<Vec<_>>())
}

/// A command, its operands, and options that may be given in any order.
type Family = (
    Program,
    &'static str,
    &'static [&'static str],
    &'static [&'static str],
);

const FAMILIES: &[Family] = &[
    (
        Program::Git,
        "push",
        &["origin", "topic"],
        &[
            "force",
            "dry-run",
            "quiet",
            "delete",
            "mirror",
            "prune",
            "push-option",
            "verbose",
        ],
    ),
    (
        Program::Gh,
        "pr merge",
        &["7"],
        &["squash", "body", "disable-auto", "delete-branch", "repo"],
    ),
    (
        Program::Gh,
        "pr review",
        &["7"],
        &["approve", "comment", "body", "repo"],
    ),
    (Program::Gh, "auth status", &[], &["show-token", "hostname"]),
];

/// A value that would change the verdict if it were taken for an option.
const VALUE: &str = "--dry-run";

fn option(tool: Tool, command: &str, name: &str) -> Opt {
    let mut options = grammars(tool)
        .iter()
        .filter_map(|grammar| grammar.command(command))
        .flat_map(|command| command.options);
    *options.find(|option| option.long == name).expect(name)
}

/// The prefixes of `name` that no other name in `all` shares, longest first.
fn abbreviations(name: &str, all: &[String]) -> Vec<String> {
    let shorter = (1..name.len()).rev().map(|length| &name[..length]);
    let unique = shorter.filter(|prefix| {
        all.iter()
            .all(|other| other == name || !other.starts_with(prefix))
    });
    [name]
        .into_iter()
        .chain(unique)
        .map(str::to_owned)
        .collect()
}

fn spellings(tool: Tool, command: &str, option: Opt) -> Vec<Vec<String>> {
    let commands = grammars(tool)
        .iter()
        .filter_map(|grammar| grammar.command(command));
    let names = commands
        .flat_map(|command| command.options)
        .flat_map(|option| [option.long, option.name()]);
    let longs = match tool {
        Tool::Git => abbreviations(option.long, &names.map(str::to_owned).collect::<Vec<_>>()),
        _ => vec![option.long.to_owned()],
    };
    let mut forms: Vec<_> = longs
        .iter()
        .map(|long| (format!("--{long}"), "="))
        .collect();
    forms.extend((!option.short.is_empty()).then(|| (format!("-{}", option.short), "")));
    let with_value = |(flag, joint): (String, &str)| match option.takes {
        Takes::Value => vec![
            vec![format!("{flag}{joint}{VALUE}")],
            vec![flag, VALUE.to_owned()],
        ],
        _ if tool == Tool::Gh => vec![vec![format!("{flag}=true")], vec![flag]],
        _ => vec![vec![flag]],
    };
    forms.into_iter().flat_map(with_value).collect()
}

/// Joins each lone short flag with the short option after it.
fn bundle(groups: Vec<Vec<String>>) -> Vec<Vec<String>> {
    let is_short = |word: &str| word.starts_with('-') && !word.starts_with("--");
    let mut joined: Vec<Vec<String>> = Vec::new();
    for mut group in groups {
        if let Some(flag) = joined.pop_if(|last| {
            last.len() == 1 && last[0].len() == 2 && is_short(&last[0]) && is_short(&group[0])
        }) {
            group[0] = format!("{}{}", flag[0], &group[0][1..]);
        }
        joined.push(group);
    }
    joined
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn no_arguments_panic((program, command) in any_command(), before in vec(any_word(), 0..2), after in vec(any_word(), 0..7)) {
        let args = [before, command.into_iter().map(Into::into).collect(), after].concat();
        let first = verdict(program, &args);
        prop_assert_eq!(verdict(program, &args), first);
    }

    #[test]
    fn respelling_git_and_gh_keeps_the_verdict(
        (program, command, operands, names) in select(FAMILIES),
        choices in vec((any::<bool>(), any::<Index>(), any::<Index>()), 8),
        bundled in any::<bool>(),
    ) {
        let tool = if program == Program::Git { Tool::Git } else { Tool::Gh };
        let words = |words: Vec<Vec<String>>| command.split(' ').map(str::to_owned).chain(words.concat()).collect::<Vec<_>>();
        let mut plain: Vec<Vec<String>> = operands.iter().map(|operand| vec![(*operand).to_owned()]).collect();
        let mut respelled = plain.clone();
        for (name, (_, spelling, place)) in names.iter().zip(choices).filter(|(_, (given, ..))| *given) {
            let spellings = spellings(tool, command, option(tool, command, name));
            plain.push(spellings[0].clone());
            respelled.insert(place.index(respelled.len() + 1), spelling.get(&spellings).clone());
        }
        let respelled = words(if bundled { bundle(respelled) } else { respelled });
        prop_assert_eq!(verdict(program, &respelled), verdict(program, &words(plain)), "{:?}", respelled);
    }

    #[test]
    fn respelling_npm_keeps_the_verdict(
        (command, rule) in select(&[("publish", "npm.publish"), ("unpublish", "npm.unpublish")]),
        dry in any::<bool>(),
        picks in any::<[Index; 3]>(),
        order in Just(vec![0, 1, 2, 3]).prop_shuffle(),
    ) {
        let commands = grammars(Tool::Npm).iter().flat_map(|grammar| grammar.commands);
        let names: Vec<String> = commands.flat_map(|command| [&[command.name], command.aliases].concat()).map(Into::into).collect();
        let on = ["--dry-run", "--dr", "-dry-run", "--dry-run true", "--dry=true", "--no-no-dry-run", "--no-dry-run false"];
        let off = ["--no-dry-run", "--dry-run=false", "--dr false", "--dryRun", "--otp --dry-run", "--dry-run --no-dry"];
        let parts = [
            picks[0].get(&abbreviations(command, &names)).clone(),
            (*picks[1].get(if dry { &on[..] } else { &off[..] })).to_owned(),
            (*picks[2].get(&["--tag install", "--tag=install"])).to_owned(),
            "-fq".to_owned(),
        ];
        let args: Vec<&str> = order.iter().flat_map(|&part: &usize| parts[part].split(' ')).collect();
        prop_assert_eq!(verdict(Program::Npm, &args), (!dry).then(|| rule.to_owned()), "{:?}", args);
    }
}
