//! Runs a command for a client, for as many rounds as it is to have, and passes the input and the output between the two.

use std::future::pending;
use std::io;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::io::split;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until, timeout};

use crate::host::control::Schedule;
use crate::host::runs::Outcome;
use crate::link::messages::{Channel, Command, Input, Order, Output, PIECES_IN_FLIGHT, Signal};
use crate::link::{Link, frames};

/// How long the first process may leave a message unread. An honest one reads each at once.
const PATIENCE: Duration = Duration::from_secs(30);
/// The exit status of a command whose time has run out, as `timeout` has it.
const TIMED_OUT: u8 = 124;
/// The exit status of a command that Ctrl-C has ended.
const INTERRUPTED: u8 = 130;

pub(super) struct Job {
    pub link: Link,
    pub command: Command,
    /// The order that runs the schedule's `until`.
    pub until: Option<Command>,
    pub schedule: Schedule,
    pub progress: Arc<Progress>,
    /// Is called after each round of several. The job waits until the sender has been dropped.
    pub after_round: Box<dyn Fn(oneshot::Sender<()>) + Send + Sync>,
}

/// How far a job has got.
#[derive(Default)]
pub(super) struct Progress {
    pub rounds: AtomicU32,
    /// Whoever ends the sandbox under the job sets this first, and no further round then starts.
    pub outcome: OnceLock<Outcome>,
    pub status: OnceLock<u8>,
}

/// The client's side of a job.
struct Attendant<'a> {
    inputs: mpsc::Receiver<Input>,
    outputs: OwnedWriteHalf,
    /// What the client has said that holds for each later round too, such as the end of its input.
    standing: Vec<Input>,
    deadline: Option<Instant>,
    has_expired: bool,
    /// Whether the client has left, or has sent a signal that means "stop".
    wants_no_more: &'a AtomicBool,
}

impl Job {
    /// A job that runs a command once.
    pub fn plain(link: Link, command: Command) -> Self {
        Self {
            link,
            command,
            until: None,
            schedule: Schedule::ONCE,
            progress: Arc::default(),
            after_round: Box::new(drop),
        }
    }

    /// Runs until the command has ended and the client sends nothing more. `on_leaving` is called as soon as the latter is so.
    ///
    /// Each message is decoded, so the client gets nothing from the sandbox but output and an exit status.
    pub async fn run(self, client: UnixStream, on_leaving: impl FnOnce()) -> io::Result<()> {
        client.set_nonblocking(true)?;
        let (from_client, outputs) = tokio::net::UnixStream::from_std(client)?.into_split();
        let ((to_job, inputs), wants_no_more) =
            (mpsc::channel(4 * PIECES_IN_FLIGHT), AtomicBool::new(false));
        let mut attendant = Attendant {
            inputs,
            outputs,
            standing: Vec::new(),
            deadline: self
                .schedule
                .timeout
                .and_then(|time| Instant::now().checked_add(time)),
            has_expired: false,
            wants_no_more: &wants_no_more,
        };
        let listen = async {
            take_inputs(from_client, &to_job, &wants_no_more).await;
            on_leaving();
            // In a kept sandbox, the command goes on without its client.
            let _ = to_job.send(Input::End).await;
        };
        let work = async {
            let (outcome, status) = match self.rounds(&mut attendant).await {
                _ if attendant.has_expired => (Outcome::TimedOut, Some(TIMED_OUT)),
                Some(status) => (Outcome::Exited, Some(status)),
                None => (Outcome::Stopped, None),
            };
            let _ = self.progress.outcome.set(outcome);
            status
                .into_iter()
                .for_each(|it| _ = self.progress.status.set(it));
            attendant.inputs.close();
            attendant.tell(&Output::Exit(status)).await;
        };
        tokio::join!(listen, work);
        // The supervisor's last answer is still to come.
        attendant.outputs.forget();
        Ok(())
    }

    /// Returns the status of the last command, or `None` if the sandbox has ended first.
    async fn rounds(&self, attendant: &mut Attendant<'_>) -> Option<u8> {
        let (all, mut round) = (self.schedule.rounds, 1);
        loop {
            self.progress.rounds.store(round, Ordering::SeqCst);
            if all > 1 {
                attendant
                    .say(&format!("round {round} of {all}"), &self.command)
                    .await;
            }
            let mut status = attendant.attend(&self.link, &self.command).await?;
            if all > 1 {
                let (done, taken) = oneshot::channel();
                (self.after_round)(done);
                let _ = taken.await;
            }
            if let Some(until) = &self.until
                && self.may_go_on(attendant, status)
            {
                status = attendant.attend(&self.link, until).await?;
                if status == 0 {
                    return Some(status);
                }
            }
            if round == all || !self.may_go_on(attendant, status) {
                return Some(status);
            }
            round += 1;
        }
    }

    fn may_go_on(&self, attendant: &Attendant, status: u8) -> bool {
        status != INTERRUPTED
            && !attendant.has_expired
            && !attendant.wants_no_more.load(Ordering::SeqCst)
            && self.progress.outcome.get().is_none()
    }
}

/// Passes the client's messages to the job until the client sends no more.
async fn take_inputs(
    mut client: OwnedReadHalf,
    to_job: &mpsc::Sender<Input>,
    wants_no_more: &AtomicBool,
) {
    while let Ok(input) = frames::receive::<Input>(&mut client).await {
        if matches!(input, Input::Signal(signal) if !matches!(signal, Signal::User1 | Signal::User2))
        {
            wants_no_more.store(true, Ordering::SeqCst);
        }
        if timeout(PATIENCE, to_job.send(input)).await.is_err() {
            break;
        }
    }
    wants_no_more.store(true, Ordering::SeqCst);
}

impl Attendant<'_> {
    async fn tell(&mut self, output: &Output) {
        let _ = frames::send(&mut self.outputs, output).await;
    }

    /// Puts a line of ours among a command's output.
    async fn say(&mut self, message: &str, command: &Command) {
        let end = if command.streams.terminal.is_some() {
            "\r\n"
        } else {
            "\n"
        };
        let line = format!("ai-sandbox: {message}{end}");
        self.tell(&Output::Bytes(Channel::Stderr, line.into()))
            .await;
    }

    /// Runs one command. Returns its exit status, or `None` if the sandbox has ended first.
    async fn attend(&mut self, link: &Link, command: &Command) -> Option<u8> {
        let order = Order::Run(command.clone().into());
        let guest = timeout(PATIENCE, link.open(&order)).await.ok()?.ok()?;
        let ((mut from_guest, mut to_guest), in_flight) = (split(guest), AtomicUsize::new(0));
        let Self {
            inputs,
            outputs,
            standing,
            deadline,
            has_expired,
            ..
        } = self;
        let inward = async {
            for input in standing.iter() {
                frames::send(&mut to_guest, input).await?;
            }
            loop {
                let input = tokio::select! {
                    Some(input) = inputs.recv() => input,
                    () = sleep_until_some(*deadline), if !*has_expired => Input::Expire,
                    else => return io::Result::Ok(()),
                };
                match input {
                    Input::Bytes(_) => _ = in_flight.fetch_add(1, Ordering::SeqCst),
                    Input::Expire => *has_expired = true,
                    Input::Resize(_) => {
                        standing.retain(|earlier| !matches!(earlier, Input::Resize(_)));
                        standing.push(input.clone());
                    }
                    Input::End => standing.push(Input::End),
                    Input::Close(_) | Input::Signal(_) => {}
                }
                frames::send(&mut to_guest, &input).await?;
            }
        };
        let outward = async {
            loop {
                let output = frames::receive(&mut from_guest).await.ok()?;
                match output {
                    Output::Exit(status) => return status,
                    Output::Taken => {
                        _ = in_flight.fetch_update(Ordering::SeqCst, Ordering::SeqCst, |it| {
                            it.checked_sub(1)
                        })
                    }
                    Output::Bytes(..) => {}
                }
                let _ = frames::send(&mut *outputs, &output).await;
            }
        };
        let status = tokio::select! {
            status = outward => status,
            never = async { _ = inward.await; pending().await } => never,
        };
        // The client may send as much to the next round as to the first.
        for _ in 0..in_flight.into_inner() {
            self.tell(&Output::Taken).await;
        }
        status
    }
}

async fn sleep_until_some(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline).await,
        None => pending().await,
    }
}

/// What one of our own commands has done.
#[derive(Default)]
pub(super) struct Captured {
    pub status: Option<u8>,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

/// Runs one of our own commands, which gets no input.
pub(super) async fn capture(link: &Link, command: Command) -> io::Result<Captured> {
    /// The most that is kept of each stream, in bytes.
    const MAX_OUTPUT: usize = 64 << 10;
    let (mut guest, mut captured) = (
        link.open(&Order::Run(command.into())).await?,
        Captured::default(),
    );
    frames::send(&mut guest, &Input::End).await?;
    loop {
        let (kept, bytes) = match frames::receive(&mut guest).await? {
            Output::Bytes(Channel::Stdout, bytes) => (&mut captured.stdout, bytes),
            Output::Bytes(Channel::Stderr, bytes) => (&mut captured.stderr, bytes),
            Output::Taken => continue,
            Output::Exit(status) => return Ok(Captured { status, ..captured }),
        };
        kept.extend(bytes);
        kept.truncate(MAX_OUTPUT);
    }
}
