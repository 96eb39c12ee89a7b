//! A line of JSON for each refusal, warning and save. `docs/log.md` describes the format.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_gate::host::folder;
use ai_sandbox_gate::text::word;
use rustix::fs::OFlags;
use rustix::process::{Resource, getrlimit};
use serde::{Deserialize, Serialize};

use crate::finding::Finding;

const FORMAT: u32 = 1;
/// In bytes. A full log becomes `NAME.1`, in place of the one before.
const MAX_SIZE: u64 = 5 << 20;
const MAX_TEXT: usize = 1024;
/// In bytes. A longer line is no entry of ours, and is skipped without being held in memory.
const MAX_LINE: u64 = 1 << 20;

/// All of its text is masked and escaped already.
#[derive(Debug, Deserialize, Serialize)]
pub struct Entry {
    pub version: u32,
    pub time: String,
    pub action: String,
    pub rule: String,
    pub class: String,
    pub reason: String,
    pub argv: Vec<String>,
    pub directory: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub saved: Vec<String>,
}

/// A log file that cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("cannot read {}: {source}", word(path))]
pub struct ReadError {
    path: PathBuf,
    source: io::Error,
}

/// `None` if the policy names no file and the user has no home.
pub fn location(policy: &Policy) -> Option<PathBuf> {
    let state = || {
        folder("XDG_STATE_HOME")
            .or_else(|| Some(folder("HOME").or_else(home_in_passwd)?.join(".local/state")))
    };
    policy
        .log
        .clone()
        .or_else(|| Some(state()?.join("ai-sandbox/log.jsonl")))
}

/// A static binary cannot use the C library's look-up.
fn home_in_passwd() -> Option<PathBuf> {
    let user = rustix::process::geteuid().as_raw().to_string();
    let passwd = fs::read_to_string("/etc/passwd").ok()?;
    let mut accounts = passwd
        .lines()
        .map(|account| account.split(':').collect::<Vec<_>>());
    accounts
        .find(|fields| fields.get(2) == Some(&user.as_str()))?
        .get(5)
        .map(PathBuf::from)
        .filter(|home| home.is_dir())
}

/// Passes each entry to `visit`, oldest first, and holds one line in memory at a time.
///
/// Returns the number of unreadable lines: those that a full disk cut short, or that something else wrote.
pub fn read<E: From<ReadError>>(
    path: &Path,
    mut visit: impl FnMut(Entry) -> Result<(), E>,
) -> Result<usize, E> {
    let (mut unreadable, mut text) = (0, Vec::new());
    for path in [older(path), path.to_owned()]
        .iter()
        .filter(|path| path.exists())
    {
        let failed = |source| ReadError {
            path: path.clone(),
            source,
        };
        let file = open(File::options().read(true), path).map_err(failed)?;
        // Reading stops at the present size, since a device may have no end.
        let size = file.metadata().map_err(failed)?.size();
        let mut reader = BufReader::new(file.take(size));
        while next_line(&mut reader, &mut text).map_err(failed)? {
            match serde_json::from_slice(&text) {
                Ok(entry) => visit(entry)?,
                Err(_) => unreadable += 1,
            }
        }
    }
    Ok(unreadable)
}

/// Reads a line into `text`, which is left empty if the line is too long. Returns false at the end of the file.
fn next_line(reader: &mut impl BufRead, text: &mut Vec<u8>) -> io::Result<bool> {
    text.clear();
    let length = reader.take(MAX_LINE).read_until(b'\n', text)?;
    if length as u64 == MAX_LINE && !text.ends_with(b"\n") {
        text.clear();
        reader.skip_until(b'\n')?;
    }
    Ok(length > 0)
}

impl Entry {
    /// `argv` and `directory` say what was tried, and where. They must be masked and escaped already.
    pub fn new(finding: &Finding, argv: Vec<String>, directory: String) -> Self {
        Self {
            version: FORMAT,
            time: format!("{:.3}", jiff::Timestamp::now()),
            action: finding.action.to_string(),
            rule: finding.rule.clone(),
            class: finding.class.to_string(),
            reason: shortened(finding.reason.clone()),
            argv: argv.into_iter().map(shortened).collect(),
            directory: shortened(directory),
            saved: Vec::new(),
        }
    }

    /// A log that cannot be written changes no verdict, so this cannot fail.
    pub fn append_to(&self, path: &Path) {
        if let Ok(json) = serde_json::to_string(self) {
            let _ = append(path, json + "\n");
        }
    }
}

fn shortened(mut text: String) -> String {
    if text.len() > MAX_TEXT {
        text.truncate(text.floor_char_boundary(MAX_TEXT));
        text.push('…');
    }
    text
}

fn append(path: &Path, mut text: String) -> io::Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path.parent().unwrap_or(path))?;
    let mut file = open(
        File::options()
            .read(true)
            .append(true)
            .create(true)
            .mode(0o600),
        path,
    )?;
    // The lock keeps a line from going missing during a rotation. A stuck holder must not stall the shim.
    let is_locked = (0..200).any(|_| {
        file.try_lock()
            .inspect_err(|_| thread::sleep(Duration::from_millis(5)))
            .is_ok()
    });
    let mut size = file.metadata()?.size();
    // A write past this limit would kill the process.
    let limit = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX);
    if size + text.len() as u64 >= limit {
        return Ok(());
    }
    if is_locked && size + text.len() as u64 > MAX_SIZE {
        // Copied and emptied, not renamed: other writers have it open, and it may be a mounted file.
        // Where no copy can be made, the bound on its size comes first.
        let _ = fs::copy(path, older(path));
        file.set_len(0)?;
        size = 0;
    }
    let mut last = [b'\n'];
    if is_locked && size > 0 && file.read_exact_at(&mut last, size - 1).is_ok() && last != [b'\n'] {
        text.insert(0, '\n');
    }
    file.write_all(text.as_bytes())
}

/// Never waits, even if the path is a pipe.
fn open(options: &mut fs::OpenOptions, path: &Path) -> io::Result<File> {
    options
        .custom_flags(OFlags::NONBLOCK.bits() as i32)
        .open(path)
}

fn older(path: &Path) -> PathBuf {
    path.with_added_extension(OsStr::new("1"))
}
