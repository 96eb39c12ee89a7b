//! `ai-sandbox log`

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use ai_sandbox_shims::log::{self, Entry};
use ai_sandbox_shims::text::{line, word};
use rustix::fs::{Access, access};

use crate::cli::{Outcome, PolicyArg, print};

#[derive(clap::Args)]
pub struct Args {
    /// Print each entry as a line of JSON, with no summary
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    policy: PolicyArg,
}

pub fn run(args: Args) -> Outcome {
    let path = log::location(&args.policy.load()?)
        .ok_or("there is no log: HOME is not set, and the policy names no file")?;
    let log = log::read(&path).map_err(|error| format!("cannot read {}: {error}", word(&path)))?;
    let nearest = path.ancestors().find(|place| place.exists());
    if nearest.is_none_or(|place| access(place, Access::WRITE_OK).is_err()) {
        writeln!(
            io::stderr(),
            "ai-sandbox: you cannot write {}, so your own commands are not logged",
            word(&path)
        )?;
    }
    if log.unreadable > 0 {
        writeln!(
            io::stderr(),
            "ai-sandbox: left out {} unreadable lines of {}",
            log.unreadable,
            word(&path)
        )?;
    }
    if args.json {
        log.entries
            .iter()
            .try_for_each(|entry| print(serde_json::to_string(entry)?))?;
        return Ok(0);
    }
    // Anyone who can run a shim can write to the log, so its text is escaped once more.
    let mut counts = BTreeMap::<_, usize>::new();
    for Entry {
        time,
        action,
        rule,
        argv,
        directory,
        ..
    } in &log.entries
    {
        let command = argv.iter().map(word).collect::<Vec<_>>().join(" ");
        print(format_args!(
            "{}  {:<5}  {:<22}  {command}  (in {})",
            line(time),
            line(action),
            line(rule),
            word(directory)
        ))?;
        *counts.entry((line(rule), line(action))).or_default() += 1;
    }
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|(_, count)| Reverse(*count));
    print(format_args!(
        "{}{} entries in {}",
        if counts.is_empty() { "" } else { "\n" },
        log.entries.len(),
        word(&path)
    ))?;
    counts.iter().try_for_each(|((rule, action), count)| {
        print(format_args!("{count:>7}  {action:<5}  {rule}"))
    })?;
    Ok(0)
}
