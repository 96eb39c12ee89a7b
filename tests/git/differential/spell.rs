//! One of the many ways to write a plan as shell text.

use ai_sandbox_denylist::grammar::{Opt, Takes};
use fastrand::Rng;

use super::generate::{Choice, Plan};

pub fn shell_text(plan: &Plan, rng: &mut Rng) -> String {
    let mut text = String::new();
    let mut words = vec!["git".to_owned()];
    let mut global = |added: &[&str]| words.extend(added.iter().map(|&word| word.to_owned()));
    match rng.u8(..16) {
        0 => global(&["--no-pager"]),
        1 => global(&["-C", "src", "-C", ".."]),
        2 => global(&["--git-dir", ".git", "--work-tree=."]),
        3 => global(&["-c", "status.showUntrackedFiles=no"]),
        4 => global(&["--literal-pathspecs"]),
        5 => {
            text += "cd ../home; ";
            global(&["-C", "../work"]);
        }
        // From below the top, the same words name other paths.
        6 if !plan.mentions(|word| word.starts_with("../")) => text += "cd src; ",
        _ => {}
    }
    if let Some(input) = &plan.input {
        text += &format!("echo {} | ", quote(input));
    }
    for entry in &plan.config {
        let (key, value) = entry.split_once('=').unwrap();
        let value = quote(value);
        match rng.u8(..4) {
            0 => {
                text += &format!(
                    "GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0={key} GIT_CONFIG_VALUE_0={value} "
                );
            }
            1 => {
                text += &format!("VALUE={value} ");
                global(&[&format!("--config-env={key}=VALUE")]);
            }
            _ => global(&["-c", entry]),
        }
    }

    let mut line: Vec<_> = plan.command.name.split(' ').map(str::to_owned).collect();
    line.extend(arguments(plan, rng));
    if rng.u8(..12) == 0 {
        let aliased: Vec<_> = line.drain(..rng.usize(1..=line.len())).collect();
        let shell = if rng.u8(..3) == 0 { "!git " } else { "" };
        global(&["-c", &format!("alias.it={shell}{}", join(&aliased)), "it"]);
    }
    words.extend(line);
    text + &join(&words)
}

/// Options keep their order, since the last one wins, but mingle with the operands.
fn arguments(plan: &Plan, rng: &mut Rng) -> Vec<String> {
    let options_first = plan.command.name.starts_with("config")
        || plan.is(&["stash", "reflog expire", "reflog delete", "reflog drop"]);
    let mut operands = plan.operands.iter().cloned().peekable();
    let mut words: Vec<String> = Vec::new();
    let mut in_bundle = false;
    for choice in &plan.options {
        while !options_first && rng.u8(..4) == 0 && operands.peek().is_some_and(|it| it != "--") {
            words.extend(operands.next());
            in_bundle = false;
        }
        let Opt { long, short, .. } = *choice.option;
        let is_short = !choice.negated && !short.is_empty() && (long.is_empty() || rng.bool());
        if !is_short {
            words.push(format!("--{}", long_name(choice, plan, rng)));
        } else if in_bundle && rng.u8(..4) > 0 {
            *words.last_mut().unwrap() += short;
        } else {
            words.push(format!("-{short}"));
        }
        in_bundle = is_short && choice.option.takes == Takes::Nothing;
        match &choice.value {
            Some(value) if choice.option.takes == Takes::AttachedValue || rng.bool() => {
                let joint = if is_short { "" } else { "=" };
                *words.last_mut().unwrap() += &format!("{joint}{value}");
            }
            detached => words.extend(detached.clone()),
        }
    }
    match rng.u8(..24) {
        0 => words.push("--end-of-options".to_owned()),
        1 | 2 if !plan.mentions(|word| word == "--") => words.push("--".to_owned()),
        _ => {}
    }
    words.extend(operands);
    words
}

/// The name in full, or cut anywhere that leaves it unlike the command's other options.
fn long_name(choice: &Choice, plan: &Plan, rng: &mut Rng) -> String {
    let long = choice.option.long;
    let is_unique = |length: &usize| {
        let options = plan.command.options.iter();
        let mut others = options.filter(|other| *other != choice.option);
        !others.any(|other| other.long.starts_with(&long[..*length]))
    };
    let least = if choice.option.is_negative() { 4 } else { 1 };
    let cut = match (least..long.len()).find(is_unique) {
        Some(shortest) if rng.u8(..3) == 0 => &long[..rng.usize(shortest..long.len())],
        _ => long,
    };
    match cut.strip_prefix("no-") {
        _ if !choice.negated => cut.to_owned(),
        Some(positive) if rng.bool() => positive.to_owned(),
        _ => format!("no-{cut}"),
    }
}

fn quote(word: &str) -> String {
    shlex::try_quote(word).unwrap().into_owned()
}

fn join(words: &[String]) -> String {
    shlex::try_join(words.iter().map(String::as_str)).unwrap()
}
