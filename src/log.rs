//! `ai-sandbox log`

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::error::Error;
use std::io::{self, BufWriter, Write};

use ai_sandbox_audit::log::{self, Entry};
use ai_sandbox_gate::text::{line, word};
use rustix::fs::{Access, access};

use crate::cli::{Outcome, PolicyArg};

/// The most rows in the summary, and the most characters of a name in it. They bound the memory that a log takes.
const MAX_ROWS: usize = 10_000;
const MAX_NAME: usize = 200;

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
    let nearest = path.ancestors().find(|place| place.exists());
    if nearest.is_none_or(|place| access(place, Access::WRITE_OK).is_err()) {
        writeln!(
            io::stderr(),
            "ai-sandbox: you cannot write {}, so your own commands are not logged",
            word(&path)
        )?;
    }
    let mut out = BufWriter::new(io::stdout().lock());
    let mut counts = Counts::default();
    let unreadable = log::read(&path, |entry| -> Result<(), Box<dyn Error>> {
        if args.json {
            writeln!(out, "{}", serde_json::to_string(&entry)?)?;
        } else {
            writeln!(out, "{}", row(&entry))?;
            counts.add(&entry);
        }
        Ok(())
    })?;
    if !args.json {
        counts.write(&mut out, &word(&path))?;
    }
    out.flush()?;
    if unreadable > 0 {
        writeln!(
            io::stderr(),
            "ai-sandbox: left out {unreadable} unreadable lines of {}",
            word(&path)
        )?;
    }
    Ok(0)
}

/// An entry as one line. Anyone who can run a shim can write to the log, so its text is escaped once more.
fn row(entry: &Entry) -> String {
    let command = entry.argv.iter().map(word).collect::<Vec<_>>().join(" ");
    format!(
        "{}  {:<5}  {:<22}  {command}  (in {})",
        line(&entry.time),
        line(&entry.action),
        line(&entry.rule),
        word(&entry.directory)
    )
}

/// The number of entries for each rule and action.
#[derive(Default)]
struct Counts(BTreeMap<(String, String), usize>);

impl Counts {
    fn add(&mut self, entry: &Entry) {
        let name = |text| line(text).chars().take(MAX_NAME).collect();
        let mut key = (name(&entry.rule), name(&entry.action));
        if self.0.len() >= MAX_ROWS && !self.0.contains_key(&key) {
            key = ("(other rules)".to_owned(), String::new());
        }
        *self.0.entry(key).or_default() += 1;
    }

    fn write(self, out: &mut impl Write, file: &str) -> io::Result<()> {
        let total: usize = self.0.values().sum();
        let gap = if total == 0 { "" } else { "\n" };
        writeln!(out, "{gap}{total} entries in {file}")?;
        let mut rows: Vec<_> = self.0.into_iter().collect();
        rows.sort_by_key(|(_, count)| Reverse(*count));
        rows.iter().try_for_each(|((rule, action), count)| {
            writeln!(out, "{count:>7}  {action:<5}  {rule}")
        })
    }
}
