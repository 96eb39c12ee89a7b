//! `ai-sandbox log`

mod suggest;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::error::Error;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use ai_sandbox_decisions::log::{Entry, Reader};
use ai_sandbox_decisions::places::{self, LOG};
use ai_sandbox_decisions::targets::describe;
use ai_sandbox_denylist::Action;
use ai_sandbox_support::message::{line, word};
use jiff::Timestamp;
use rustix::fs::{Access, access};

use self::suggest::Suggestions;
use crate::cli::{Outcome, PolicyArg, since};

/// The most rows in the summary, and the most characters of a name in it. They bound the memory that a log takes.
const MAX_ROWS: usize = 10_000;
const MAX_NAME: usize = 200;
const POLL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Args {
    /// Print each entry as a line of JSON, with no summary
    #[arg(long)]
    json: bool,
    /// Also show what was allowed: remote writes, hosts, exceptions and approvals
    #[arg(long)]
    all: bool,
    /// Show only entries since a time, such as 8h, 2d or 2027-03-01T09:00Z
    #[arg(long, value_name = "TIME", value_parser = since)]
    since: Option<Timestamp>,
    /// Keep printing entries as they are written
    #[arg(long, short)]
    follow: bool,
    /// Print the narrowest exceptions and hosts that would have let the refusals through
    #[arg(long, conflicts_with_all = ["json", "follow", "all"])]
    suggest: bool,
    /// Read the log in a gateway's folder [default: your own, and those of the sandboxes that you run]
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    #[command(flatten)]
    policy: PolicyArg,
}

impl Args {
    /// Whether an entry is one of those that were asked for.
    fn selects(&self, entry: &Entry) -> bool {
        let is_after = |since: Timestamp| {
            entry
                .time
                .parse()
                .is_ok_and(|time: Timestamp| time >= since)
        };
        (self.all || !entry.is(Action::Allow)) && self.since.is_none_or(is_after)
    }
}

pub fn run(args: Args) -> Outcome {
    let path = match &args.state {
        Some(folder) if !folder.is_dir() => {
            return Err(format!("{} is not a folder", word(folder)).into());
        }
        Some(folder) => folder.join(LOG),
        None => own_log(&args.policy)?,
    };
    // A sandbox can start while this follows the logs.
    let logs = || {
        let mut logs = vec![path.clone()];
        if args.state.is_none() {
            logs.extend(places::gateway_logs());
        }
        logs
    };
    let mut out = BufWriter::new(io::stdout().lock());
    let (mut reader, mut counts, mut suggestions) =
        (Reader::default(), Counts::default(), Suggestions::default());
    loop {
        reader.read(&logs(), |entry| -> Result<(), Box<dyn Error>> {
            if !args.selects(&entry) {
                return Ok(());
            }
            if args.suggest {
                suggestions.add(&entry);
            } else if args.json {
                writeln!(out, "{}", serde_json::to_string(&entry)?)?;
            } else {
                writeln!(out, "{}", row(&entry))?;
                counts.add(&entry);
            }
            Ok(())
        })?;
        out.flush()?;
        if !args.follow {
            break;
        }
        thread::sleep(POLL);
    }
    let mut source = word(&path);
    if logs().len() > 1 {
        source += " and the sandboxes' logs";
    }
    if args.suggest {
        write!(out, "{suggestions}")?;
    } else if !args.json {
        counts.write(&mut out, &source)?;
    }
    out.flush()?;
    if reader.unreadable > 0 {
        let count = reader.unreadable;
        writeln!(
            io::stderr(),
            "ai-sandbox: left out {count} unreadable lines of {source}"
        )?;
    }
    Ok(0)
}

fn own_log(policy: &PolicyArg) -> Result<PathBuf, Box<dyn Error>> {
    let path = places::own_log(&policy.load()?)
        .ok_or("there is no log: HOME is not set, and the policy names no file")?;
    let nearest = path.ancestors().find(|place| place.exists());
    if nearest.is_none_or(|place| access(place, Access::WRITE_OK).is_err()) {
        writeln!(
            io::stderr(),
            "ai-sandbox: you cannot write {}, so your own commands are not logged",
            word(&path)
        )?;
    }
    Ok(path)
}

/// An entry as one line. Anyone who can run a shim can write to the log, so its text is escaped once more.
fn row(entry: &Entry) -> String {
    let command = entry.argv.iter().map(word).collect::<Vec<_>>().join(" ");
    let mut details = String::new();
    for target in &entry.targets {
        // A command's own words mostly show its target, but a URL does not.
        if entry.directory == "gateway" && target.host.is_none() {
            details += &format!("  {}", describe(target));
        }
    }
    for (name, text) in [("sandbox", &entry.sandbox), ("request", &entry.request)] {
        if let Some(text) = text {
            details += &format!("  {name}={}", word(text));
        }
    }
    format!(
        "{}  {:<5}  {:<22}  {command}  (in {}){details}",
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
