//! Stands in for the client of a detached run. It keeps the output in files, and passes on the keys of whoever attaches.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{fs, thread};

use rustix::net::{SendFlags, send};

use crate::host::control::Answer;
use crate::host::runs::RunFolder;
use crate::host::runs::output::Writer;
use crate::host::screen::Screen;
use crate::link::frames;
use crate::link::messages::{Input, Output, PIECES_IN_FLIGHT, Streams};

/// The consoles of a sandbox's detached runs, by the runs' ids.
#[derive(Clone, Default)]
pub(super) struct Consoles(Arc<Mutex<BTreeMap<String, Arc<Console>>>>);

struct Console {
    /// The way to the command.
    input: Mutex<UnixStream>,
    /// One for each piece of input that may be sent.
    credits: Mutex<Receiver<()>>,
    /// The connections of the clients that are attached.
    viewers: Mutex<Vec<UnixStream>>,
    /// How many of those have a terminal, which answers the command's questions.
    terminals: AtomicUsize,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Consoles {
    /// Starts a run's console. Returns the supervisor's end of its connection, and the file that takes the summary.
    pub fn start(&self, run: &str, streams: Streams) -> io::Result<(UnixStream, fs::File)> {
        let folder = RunFolder::of(run).map_err(io::Error::other)?;
        let (mut writer, summary) = (
            Writer::create(&folder)?,
            fs::File::create(folder.summary())?,
        );
        let ((own, far_end), (credit, credits)) =
            (UnixStream::pair()?, sync_channel(PIECES_IN_FLIGHT));
        while credit.try_send(()).is_ok() {}
        let console = Arc::new(Console {
            input: own.try_clone()?.into(),
            credits: credits.into(),
            viewers: Mutex::default(),
            terminals: AtomicUsize::new(0),
        });
        if streams.terminal.is_none() {
            console.send(&Input::End);
        }
        let (all, run) = (self.clone(), run.to_owned());
        lock(&all.0).insert(run.clone(), Arc::clone(&console));
        thread::Builder::new().spawn(move || {
            console.keep_output(&own, &mut writer, credit, streams);
            // The supervisor now sums the run up, and then answers.
            let _ = own.shutdown(Shutdown::Write);
            let _ = io::copy(&mut (&own).take(1), &mut io::sink());
            lock(&all.0).remove(&run);
            for viewer in lock(&console.viewers).drain(..) {
                let _ = viewer.shutdown(Shutdown::Both);
            }
        })?;
        Ok((far_end, summary))
    }

    /// Lets a client follow a run, if that is still going on. Otherwise its connection just closes.
    pub fn attach(&self, run: &str, viewer: UnixStream) -> io::Result<()> {
        // The lock keeps the console from ending before it knows the viewer.
        let all = lock(&self.0);
        let Some(console) = all.get(run).cloned() else {
            return Ok(());
        };
        viewer.set_read_timeout(None)?;
        frames::write(&viewer, &Answer::Started)?;
        lock(&console.viewers).push(viewer.try_clone()?);
        thread::Builder::new().spawn(move || console.pass_input(&viewer))?;
        Ok(())
    }
}

impl Console {
    fn send(&self, input: &Input) {
        let _ = frames::write(&*lock(&self.input), input);
    }

    /// Writes the output to its files until the command ends. Neither a full disk nor a slow viewer holds the command up.
    fn keep_output(
        &self,
        stream: &UnixStream,
        writer: &mut Writer,
        credit: SyncSender<()>,
        streams: Streams,
    ) {
        let mut screen = Screen::default();
        loop {
            let (channel, bytes) = match frames::read(stream) {
                Ok(Output::Bytes(channel, bytes)) => (channel, bytes),
                Ok(Output::Taken) => {
                    let _ = credit.try_send(());
                    continue;
                }
                Ok(Output::Exit(_)) | Err(_) => return,
            };
            let _ = writer.append(channel, &bytes, || screen.modes());
            if streams.terminal.is_some() {
                self.reply(screen.follow(&bytes));
            }
            // A viewer whose connection is full has a byte to wake it already.
            lock(&self.viewers).retain(|viewer| {
                matches!(
                    send(viewer, &[0], SendFlags::DONTWAIT),
                    Ok(_) | Err(rustix::io::Errno::AGAIN)
                )
            });
        }
    }

    /// Answers the command's questions while no terminal does, since it may wait for that.
    fn reply(&self, replies: Vec<u8>) {
        let has_credit = || {
            self.credits
                .try_lock()
                .is_ok_and(|it| it.try_recv().is_ok())
        };
        if !replies.is_empty() && self.terminals.load(Ordering::SeqCst) == 0 && has_credit() {
            self.send(&Input::Bytes(replies));
        }
    }

    /// Passes on a viewer's keys and sizes until it leaves. Only a viewer with a terminal sends any.
    fn pass_input(&self, viewer: &UnixStream) {
        let mut has_terminal = false;
        while let Ok(input) = frames::read(viewer) {
            if !has_terminal {
                has_terminal = true;
                self.terminals.fetch_add(1, Ordering::SeqCst);
            }
            match input {
                Input::Bytes(_) if lock(&self.credits).recv().is_ok() => self.send(&input),
                Input::Resize(_) => self.send(&input),
                _ => {}
            }
        }
        if has_terminal {
            self.terminals.fetch_sub(1, Ordering::SeqCst);
        }
    }
}
