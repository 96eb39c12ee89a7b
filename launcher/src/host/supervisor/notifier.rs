//! Tells a person who is away of each request and of a run's end. Nothing here waits for the program that does so.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, IsTerminal, Seek, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use std::{env, thread};

use ai_sandbox_decisions::approval::Store;
use ai_sandbox_git::memory_file;
use ai_sandbox_support::quote::escape;
use serde_json::{Value, json};

use crate::git::trusted_program;
use crate::host::periodic::Periodic;
use crate::host::runs::json::{FORMAT, request_as_json, run_as_json};
use crate::host::runs::record::now;
use crate::host::runs::wording::fate;
use crate::host::runs::{RunFolder, RunRecord};
use crate::{Result, warn};

/// The time between two looks at the requests.
const PAUSE: Duration = Duration::from_secs(1);
/// The most requests of one sandbox that are announced. The agent can make any number.
const MAX_REQUESTS: usize = 100;
/// A run in the foreground that ends sooner than this still has its user's attention, in milliseconds.
const ATTENTION: u64 = 60_000;
/// Runs its arguments, and kills its own process group if they take more than a minute.
const WATCHDOG: &str = r#"(trap 'kill $!; exit' TERM; sleep 60 & wait; kill -KILL 0) </dev/null &
"$@" || echo "the notifier has ended with status $?" >&2; kill $!"#;

/// The ids of a sandbox's requests that have been announced.
pub(super) type Announced = Arc<Mutex<BTreeSet<String>>>;

/// The notifications of one run.
pub(super) struct Notifier {
    herald: Arc<Herald>,
    watch: Option<Periodic<()>>,
}

struct Herald {
    /// The user's command, if they have set one.
    command: Option<String>,
    /// The stderr of the run's client, if that is a terminal.
    terminal: Option<File>,
    run: String,
    project: PathBuf,
    requests: Store,
    announced: Announced,
}

impl Notifier {
    pub fn start(
        record: &RunRecord,
        command: Option<String>,
        stderr: &OwnedFd,
        requests: Store,
        announced: Announced,
    ) -> Self {
        let herald = Arc::new(Herald {
            command,
            terminal: stderr
                .try_clone()
                .ok()
                .map(File::from)
                .filter(File::is_terminal),
            run: record.id.clone(),
            project: record.project.clone(),
            requests,
            announced,
        });
        let own = Arc::clone(&herald);
        let watch: Result<_> = Periodic::start(PAUSE, move |_| own.announce_requests());
        let watch = watch
            .inspect_err(|error| warn("requests are announced only at the end", error))
            .ok();
        Self { herald, watch }
    }

    /// Announces the last requests, and the end.
    pub fn finish(self, record: &RunRecord) {
        self.watch.map(Periodic::stop);
        let herald = &self.herald;
        let is_watched = !record.is_detached && now().saturating_sub(record.started) < ATTENTION;
        if herald.command.is_none() && is_watched {
            return;
        }
        herald.announce_requests();
        let headline = format!("The run {} {}", record.id, fate(record));
        herald.announce(&headline, "end", run_as_json(record));
    }
}

impl Herald {
    fn announce_requests(&self) {
        for waiting in self.requests.waiting().unwrap_or_default() {
            let mut announced = self
                .announced
                .lock()
                .unwrap_or_else(PoisonError::into_inner);
            if announced.len() < MAX_REQUESTS && announced.insert(waiting.id.clone()) {
                let headline = format!("The request {} waits for your approval", waiting.id);
                self.announce(&headline, "request", request_as_json(&waiting, &self.run));
            }
        }
    }

    /// `headline` has none of the agent's text, which a desktop might take for markup.
    fn announce(&self, headline: &str, event: &str, details: Value) {
        let project = escape(self.project.file_name().unwrap_or_default());
        let message = format!("{headline} in {project}.");
        let words = match &self.command {
            Some(command) => Some(vec!["/bin/sh".into(), "-c".into(), command.into()]),
            None => desktop_command(&message),
        };
        let json = json!({
            "version": FORMAT,
            "event": event,
            "message": message,
            "run": self.run,
            "project": self.project.to_string_lossy(),
            event: details,
        });
        match (words, &self.terminal) {
            (Some(words), _) => {
                _ = self
                    .spawn(&words, &json)
                    .inspect_err(|it| warn("cannot start the notifier", it))
            }
            (None, Some(terminal)) => {
                _ = (&*terminal).write_all(format!("\x1b]9;{message}\x07").as_bytes())
            }
            (None, None) => {}
        }
    }

    /// Starts a program outside the project, with no folder of the agent's on its PATH.
    fn spawn(&self, words: &[PathBuf], json: &Value) -> io::Result<()> {
        let mut input = memory_file(format!("{json}\n").as_bytes())?;
        input.rewind()?;
        let log = RunFolder::of(&self.run)
            .map_err(io::Error::other)?
            .0
            .join("notifier.log");
        let log = File::options().append(true).create(true).open(log);
        let mut path = Vec::from_iter(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
        path.retain(|folder| {
            let is_agents = folder.starts_with(&self.project)
                || folder
                    .canonicalize()
                    .is_ok_and(|it| it.starts_with(&self.project));
            folder.is_absolute() && !is_agents
        });
        let mut child = Command::new("/bin/sh")
            .args(["-c", WATCHDOG, "notifier"])
            .args(words)
            .current_dir("/")
            .env("PATH", env::join_paths(path).unwrap_or_default())
            .stdin(input)
            .stdout(Stdio::null())
            .stderr(log.map_or(Stdio::null(), Stdio::from))
            .process_group(0)
            .spawn()?;
        thread::Builder::new().spawn(move || child.wait()).map(drop)
    }
}

/// The command that shows a message on the user's desktop, if there is one.
fn desktop_command(message: &str) -> Option<Vec<PathBuf>> {
    let has_desktop = ["DISPLAY", "WAYLAND_DISPLAY"]
        .iter()
        .any(|it| env::var_os(it).is_some());
    let (program, arguments) = if cfg!(target_os = "macos") {
        let script =
            "on run argv\ndisplay notification (item 1 of argv) with title \"ai-sandbox\"\nend run";
        ("osascript", vec!["-e", script, message])
    } else if has_desktop {
        ("notify-send", vec!["--", "ai-sandbox", message])
    } else {
        return None;
    };
    let arguments = arguments.into_iter().map(PathBuf::from);
    Some(
        [trusted_program(program)?]
            .into_iter()
            .chain(arguments)
            .collect(),
    )
}
