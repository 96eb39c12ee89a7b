//! `supervise`: the one process on the host that a sandbox has for all of its life. It holds the gateway, the watch on
//! the shared folders and the checkpoints, and it serves the user's commands. Neither it nor the sandbox outlives the other.
//!
//! The main thread takes one `Event` at a time. The `services` and each command's `relay` run beside it on a runtime.
//! A detached run has a `console` in the place of its client.

mod console;
mod covering;
mod door;
mod farewell;
mod logout;
mod notifier;
mod relay;
mod services;
mod shift;
mod start;
mod visit;

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};
use std::{io, thread};

use ai_sandbox_support::host::hide_memory;
use ai_sandbox_support::{At, Lock};
use rustix::process::setsid;
use signal_hook::consts::{SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;
use tokio::sync::oneshot;

use self::door::Client;
use self::notifier::Announced;
use self::services::Services;
use self::shift::Shift;
use self::visit::Visit;
use super::control::{Answer, Invocation, Request};
use super::folder::Held;
use super::guard::{Covered, Guard, Need};
use super::periodic::STACK;
use super::record::Record;
use super::runs::Outcome;
use crate::backends::{Mounter, Runner};
use crate::config::places::SandboxFolder;
use crate::config::{Lifetime, Name, Spec};
use crate::link::Driver;
use crate::{LaunchError, Result};

/// How long a client has to take the rest of its output once the sandbox has ended.
const FAREWELL: Duration = Duration::from_secs(3);

enum Event {
    Arrived(Client, Box<Invocation>),
    /// The client of this visit sends nothing more. It may have been killed.
    Left(u64),
    /// One of the rounds of this visit has ended. The next waits until the sender is dropped.
    Round(u64, oneshot::Sender<()>),
    /// The command of this visit has ended, and its client has left.
    Ended(u64),
    /// The sandbox may have no process left but the first.
    Idle,
    /// The watcher has seen that something is not covered.
    Uncovered(Need),
    /// A signal has come, or the link has closed.
    Stop,
}

struct Supervisor {
    folder: SandboxFolder,
    spec: Spec,
    record: Record,
    runner: Box<dyn Runner>,
    services: Arc<Services>,
    events: Sender<Event>,
    is_interrupted: Arc<AtomicBool>,
    /// The link's driver, until the sandbox is started.
    driver: Option<Driver>,
    running: Option<Running>,
    covered: Covered,
    /// The claim on the workspace that was made for the spec, until the first shift takes it.
    first_claim: Option<Guard>,
    /// The lock on the clone, which is held from the start, and then during each shift.
    clone_lock: Option<Lock>,
    announced: Announced,
    shift: Option<Shift>,
    visits: BTreeMap<u64, Visit>,
    visit_count: u64,
}

/// What there is of a sandbox that has been started.
struct Running {
    link: tokio::task::JoinHandle<()>,
    mounter: Option<Arc<dyn Mounter>>,
    /// Whether the first process has passed its self-test.
    is_ready: bool,
}

/// Supervises the sandbox of that name. stdin is the connection of the `run` that has started this.
pub fn supervise(name: &Name) -> Result<()> {
    hide_memory();
    // Neither the terminal's keys nor its end are for this process.
    let _ = setsid();
    let ((events, queue), is_interrupted) = (channel(), Arc::new(AtomicBool::new(false)));
    stop_on_signals(events.clone(), Arc::clone(&is_interrupted))?;
    let stream = io::stdin()
        .as_fd()
        .try_clone_to_owned()
        .map(UnixStream::from);
    let Ok((client, Request::Run(invocation))) = stream.and_then(Client::greet) else {
        return Ok(());
    };
    door::close_stdin();
    let held = match Held::create(name) {
        Ok(Some(held)) => held,
        other => {
            client.answer(&other.map_or_else(|error| Err(error).into(), |_| Answer::TryAgain));
            return Ok(());
        }
    };
    let existed = Record::file(name)?.path().exists();
    let (farewells, is_kept) = match Supervisor::new(&held, &invocation, events, is_interrupted) {
        Ok((supervisor, runtime)) => {
            let (farewells, is_kept) = supervisor.serve(client, &invocation, &queue);
            runtime.shutdown_background();
            (farewells, is_kept)
        }
        Err(error) => (vec![(client, Err(error).into())], false),
    };
    match is_kept || existed {
        true => held.end_supervision(),
        false => held.remove(),
    }
    door::close_stderr();
    for (client, answer) in farewells {
        client.answer(&answer);
    }
    Ok(())
}

fn stop_on_signals(events: Sender<Event>, is_interrupted: Arc<AtomicBool>) -> Result<()> {
    let signals = Signals::new([SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM]);
    let mut signals = signals.at("handle signals in", "the supervisor")?;
    let listen = move || {
        for _ in signals.forever().filter(|signal| *signal != SIGPIPE) {
            is_interrupted.store(true, Ordering::Relaxed);
            let _ = events.send(Event::Stop);
        }
    };
    thread::Builder::new()
        .spawn(listen)
        .map(drop)
        .map_err(LaunchError::NoThread)
}

/// Does two jobs at once, the second on a thread of its own.
fn side_by_side<A, B: Send>(
    first: impl FnOnce() -> Result<A>,
    second: impl FnOnce() -> Result<B> + Send,
) -> Result<(A, B)> {
    thread::scope(|scope| {
        let thread = thread::Builder::new().stack_size(STACK);
        let second = thread
            .spawn_scoped(scope, second)
            .map_err(LaunchError::NoThread)?;
        let first = first();
        let second = second.join().unwrap_or(Err(LaunchError::Unusable(
            "a thread of the supervisor has failed",
        )));
        Ok((first?, second?))
    })
}

impl Supervisor {
    /// Serves until the sandbox ends. Returns the last answer for each client, and whether the sandbox is to be kept.
    fn serve(
        mut self,
        first: Client,
        invocation: &Invocation,
        queue: &Receiver<Event>,
    ) -> (Vec<(Client, Answer)>, bool) {
        let is_once = self.spec.config.lifetime == Lifetime::Once;
        let mut farewells = Vec::new();
        if let Err((client, error)) = self.begin_visit(first, invocation) {
            let heard = client.listen(&self.folder);
            let (_, said) = self.close(queue);
            drop(heard);
            let error = match error {
                _ if self.is_interrupted.load(Ordering::Relaxed) => LaunchError::Interrupted,
                LaunchError::Lost => LaunchError::NotStarted(said),
                error => error,
            };
            return (vec![(client, Err(error).into())], false);
        }
        while let Ok(event) = queue.recv() {
            match event {
                Event::Arrived(client, invocation) if is_once && invocation.approved.is_none() => {
                    client.answer(
                        &Err(LaunchError::Unusable("only a kept sandbox can be entered")).into(),
                    );
                }
                Event::Arrived(client, _) if self.needs_a_new_start() => {
                    farewells.push((client, Answer::TryAgain));
                    break;
                }
                Event::Arrived(client, invocation) => {
                    if let Err((client, error)) = self.enter(client, &invocation) {
                        client.answer(&Err(error).into());
                    }
                }
                // The sandbox ends with its first command.
                Event::Left(1) if is_once => break,
                Event::Left(_) => {}
                Event::Round(number, _done) => self.end_round(number),
                Event::Ended(number) => self.end_visit(number),
                Event::Idle => self.rest_if_idle(),
                Event::Stop | Event::Uncovered(Need::Stop) => break,
                Event::Uncovered(need) => self.cover_now(need),
            }
        }
        farewells.extend(self.close(queue).0);
        (farewells, !is_once)
    }

    /// Whether a container has lost a cover while it was idle. Only a new one can have that again.
    fn needs_a_new_start(&self) -> bool {
        let can_cover = self
            .running
            .as_ref()
            .is_some_and(|running| running.mounter.is_some());
        self.shift.is_none() && !can_cover && !self.covered.are_in_place()
    }

    /// Ends the sandbox, and sums up the visits that are left. Returns their answers, and the back end's last words.
    fn close(&mut self, queue: &Receiver<Event>) -> (Vec<(Client, Answer)>, String) {
        let is_ready = self
            .running
            .as_ref()
            .is_some_and(|running| running.is_ready);
        for visit in self.visits.values() {
            let _ = visit.progress.outcome.set(Outcome::Stopped);
        }
        if is_ready {
            self.services.end_all();
        }
        self.await_clients(queue);
        let mut visits = Vec::from_iter(std::mem::take(&mut self.visits).into_values());
        // A kept sandbox has its notes for what no client is there to hear.
        let is_once = self.spec.config.lifetime == Lifetime::Once;
        let _heard = visits
            .iter()
            .find(|visit| is_once || !visit.client.is_gone())
            .map(|visit| visit.client.listen(&self.folder));
        let mut collected = Ok(());
        if is_ready && self.shift.is_some() {
            collected = self.collect_work(&mut visits);
        }
        if let Some(running) = self.running.take() {
            running.link.abort();
        }
        let said = self.runner.finish(&self.spec.config.name);
        self.services.gateway.settle();
        let outcome = self.end_shift(&mut visits).and(collected);
        let message = outcome.err().map(|error| error.to_string());
        let conclude = |visit| self.conclude(visit, message.clone());
        (visits.into_iter().map(conclude).collect(), said)
    }

    /// Waits for each client to put its terminal back, so that the summary can be written there.
    fn await_clients(&mut self, queue: &Receiver<Event>) {
        let mut awaited = BTreeSet::from_iter(self.visits.keys().copied());
        let deadline = Instant::now() + FAREWELL;
        while !awaited.is_empty()
            && let Ok(event) =
                queue.recv_timeout(deadline.saturating_duration_since(Instant::now()))
        {
            if let Event::Ended(number) = event {
                awaited.remove(&number);
            }
        }
    }
}
