//! A remote helper that stands in for every remote, so that git works out a push with no network.
//!
//! It offers the refs that it is told to, accepts whatever git would send, and reports that on stderr.

use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;

/// The name by which git looks for the helper in its exec-path.
pub const PROGRAM: &str = "git-remote-ai-sandbox";
pub(super) const PROTOCOL: &str = "ai-sandbox";
/// The size of the answer to `list`, which is attached to the start of stderr.
pub(super) const OFFER_SIZE: &str = "AI_SANDBOX_PLAN_SIZE";
/// How the lines of the report begin.
pub(super) const REMOTE: &str = "ai-sandbox plan: remote ";
pub(super) const UPDATE: &str = "ai-sandbox plan: update ";

/// Answers git until it has pushed. `args` are the remote's name and its URL.
pub(crate) fn serve(args: &[OsString]) -> io::Result<()> {
    let (mut answers, mut report) = (io::stdout().lock(), io::BufWriter::new(io::stderr()));
    let names: Vec<_> = args.iter().map(|arg| arg.to_string_lossy()).collect();
    writeln!(report, "{REMOTE}{}", serde_json::to_string(&names)?)?;
    report.flush()?;
    let mut accepted = String::new();
    for line in io::stdin().lock().split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        match line.split_once(' ').unwrap_or((&line, "")) {
            ("capabilities", _) => answers.write_all(b"push\noption\n\n")?,
            ("option", _) => answers.write_all(b"ok\n")?,
            ("list", _) => answers.write_all(&offer()?)?,
            ("push", update) => {
                writeln!(report, "{UPDATE}{update}")?;
                accepted += &format!("ok {}\n", update.rsplit(':').next().unwrap_or_default());
            }
            _ if accepted.is_empty() => break,
            _ => {
                report.flush()?;
                writeln!(answers, "{}", std::mem::take(&mut accepted))?;
            }
        }
        answers.flush()?;
    }
    Ok(())
}

fn offer() -> io::Result<Vec<u8>> {
    let stderr = File::from(io::stderr().as_fd().try_clone_to_owned()?);
    let size = env::var(OFFER_SIZE).unwrap_or_default();
    let size: u64 = size.parse().map_err(|_| io::ErrorKind::InvalidInput)?;
    let mut offer = vec![0; size.min(stderr.metadata()?.len()) as usize];
    stderr.read_exact_at(&mut offer, 0)?;
    Ok(offer)
}
