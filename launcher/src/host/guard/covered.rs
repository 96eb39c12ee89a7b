//! Keeps a running sandbox's covers in place. The kernel takes one away when the file beneath it is replaced from
//! another mount namespace: the host's, or one that the agent has made.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::ErrorKind;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{fs, mem};

use ai_sandbox_support::message::word;
use rustix::fs::{FileType, Mode, OFlags, fstat, lstat, open};

use crate::backends::Mounter;
use crate::config::Spec;
use crate::config::covers::NOTHING;
use crate::config::mount::{Kind, Mount};
use crate::config::places::{SandboxFolder, from_here};

/// The covers of one sandbox.
#[derive(Clone)]
pub(in crate::host) struct Covered(Arc<Mutex<State>>);

/// What only the supervisor can do about a change.
pub(in crate::host) enum Need {
    /// The sandbox is no longer safe.
    Stop,
    /// The user may have added a worktree.
    WorktreeCovers,
    /// These folders may have got hard links to files outside.
    Separation(Vec<PathBuf>),
}

struct State {
    covers: Vec<Cover>,
    /// Whether the sandbox has started. Until then nothing can be lost.
    is_running: bool,
    mounter: Option<Arc<dyn Mounter>>,
    ask_for: Box<dyn Fn(Need) + Send>,
    notices: BTreeSet<String>,
}

struct Cover {
    mount: Mount,
    /// The path on the host of what is covered.
    place: PathBuf,
    /// The file that the cover is on. It is held open, so that no new file can get its inode.
    beneath: Option<OwnedFd>,
    hides_a_secret: bool,
    /// Whether the agent could reach the host's file at any time.
    was_lost: bool,
}

impl Covered {
    pub fn new(ask_for: impl Fn(Need) + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new(State {
            covers: Vec::new(),
            is_running: false,
            mounter: None,
            ask_for: Box::new(ask_for),
            notices: BTreeSet::new(),
        })))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Notes the files that the spec's covers are about to be put on, for a sandbox in which no agent is running.
    pub fn expect(&self, spec: &Spec) {
        self.state().covers.clear();
        self.suspend();
        self.add(spec);
    }

    /// Notes the covers that the spec has gained, and returns them.
    pub fn add(&self, spec: &Spec) -> Vec<Mount> {
        let (mut state, mut new) = (self.state(), spec.covers.clone());
        new.retain(|mount| {
            state
                .covers
                .iter()
                .all(|own| own.mount.target != mount.target)
        });
        for mount in &new {
            let holds_login = spec
                .own_copies
                .iter()
                .any(|own| own.holds_secret && own.original == mount.target);
            let (was_lost, place) = (state.is_running, spec.on_host(&mount.target));
            let is_stand_in = SandboxFolder::of(&spec.config.name)
                .is_ok_and(|own| mount.source.starts_with(own.stand_ins()));
            state.covers.push(Cover {
                beneath: hold(&place),
                place,
                hides_a_secret: mount.source == Path::new(NOTHING) || holds_login || is_stand_in,
                was_lost,
                mount: mount.clone(),
            });
        }
        new
    }

    pub(super) fn ask_for(&self, need: Need) {
        (self.state().ask_for)(need);
    }

    /// Stops the repairs until the next [`confirm`](Self::confirm). What was lost while no agent ran has exposed nothing.
    pub fn suspend(&self) {
        self.state().is_running = false;
    }

    /// Notes that the sandbox is running with those covers.
    pub fn confirm(&self, mounter: Option<Arc<dyn Mounter>>) {
        let mut state = self.state();
        (state.is_running, state.mounter) = (true, mounter);
    }

    /// Whether each cover is still on its file.
    pub fn are_in_place(&self) -> bool {
        self.state()
            .covers
            .iter()
            .all(|cover| !cover.was_lost && cover.is_in_place())
    }

    pub(super) fn has_name(&self, name: &OsStr) -> bool {
        self.state()
            .covers
            .iter()
            .any(|cover| cover.mount.target.file_name() == Some(name))
    }

    /// Whether a path has been behind a cover all along, so that a change to it is the user's own.
    pub(super) fn is_out_of_reach(&self, path: &Path) -> bool {
        let shields = |cover: &Cover| {
            let is_pin = cover.mount.kind == Kind::InPlace && !cover.mount.is_read_only;
            path.starts_with(&cover.place) && !is_pin && !cover.was_lost && cover.is_in_place()
        };
        self.state().covers.iter().any(shields)
    }

    /// Puts back each cover that is lost. A container cannot have one back, and is stopped if it could read a secret.
    pub(super) fn repair(&self) {
        let state = &mut *self.state();
        if !state.is_running {
            return;
        }
        let mut again = Vec::new();
        for cover in state.covers.iter_mut().filter(|cover| !cover.is_in_place()) {
            (cover.was_lost, cover.beneath) = (true, hold(&cover.place));
            if cover.mount.kind == Kind::CopyOnWrite {
                // The changes that were made to the old folder do not fit the new one.
                cover.mount.source.push("next");
            }
            if cover.beneath.is_none() {
                continue;
            }
            again.push(cover.mount.clone());
            let fate = match (&state.mounter, cover.hides_a_secret) {
                (Some(_), _) => "it was exposed until it was covered again",
                (None, false) => "it was exposed from then on",
                (None, true) => {
                    (state.ask_for)(Need::Stop);
                    "it was exposed, and the sandbox was stopped"
                }
            };
            let path = word(from_here(&cover.place));
            state
                .notices
                .insert(format!("{path} was replaced during the run, so {fate}"));
        }
        if let (Some(mounter), false) = (&state.mounter, again.is_empty())
            && let Err(error) = mounter.cover(&again)
        {
            state
                .notices
                .insert(format!("the sandbox was stopped: {error}"));
            (state.ask_for)(Need::Stop);
        }
    }

    /// Hides a socket that has appeared in a shared folder, unless the sandbox has made it. Returns a message if that fails.
    pub(super) fn hide_if_hosts(&self, socket: &Path) -> Option<String> {
        let mounter = self.state().mounter.clone()?;
        let name = socket.file_name()?.to_string_lossy();
        // A table has the path as it was given, which may be relative. A name that both sides have counts as the host's.
        let is_in = |table: String| {
            table
                .lines()
                .any(|line| line.rsplit([' ', '/']).next() == name.rsplit(' ').next())
        };
        let is_hosts = || !is_in(mounter.own_sockets()) || is_in(hosts_table());
        // The agent may have closed its own between the first two questions.
        if !is_live(socket) || !is_hosts() || !is_live(socket) {
            return None;
        }
        let failure = mounter
            .cover(&[Mount::bind(NOTHING, socket).read_only()])
            .err()?;
        Some(format!(
            "warning: a socket of the host's may answer inside: {failure}"
        ))
    }

    pub(super) fn take_notices(&self) -> BTreeSet<String> {
        mem::take(&mut self.state().notices)
    }
}

impl Cover {
    fn is_in_place(&self) -> bool {
        let identity = |file: rustix::fs::Stat| (file.st_dev, file.st_ino);
        let held = self.beneath.as_ref().and_then(|file| fstat(file).ok());
        held.map(identity) == lstat(&self.place).ok().map(identity)
    }
}

/// The kernel's table of the host's Unix sockets.
fn hosts_table() -> String {
    String::from_utf8_lossy(&fs::read("/proc/net/unix").unwrap_or_default()).into_owned()
}

/// The sockets of that table that lie in these folders.
pub(super) fn hosts_sockets_in(folders: &[PathBuf]) -> BTreeSet<PathBuf> {
    if folders.is_empty() {
        return BTreeSet::new();
    }
    let table = hosts_table();
    let paths = table
        .lines()
        .filter_map(|line| Some(PathBuf::from(&line[line.find('/')?..])));
    paths
        .filter(|path| folders.iter().any(|folder| path.starts_with(folder)))
        .collect()
}

/// Opens a file without reading it, following it or waiting for it.
fn hold(path: &Path) -> Option<OwnedFd> {
    #[cfg(target_os = "linux")]
    let purpose = OFlags::PATH;
    #[cfg(not(target_os = "linux"))]
    let purpose = OFlags::NONBLOCK;
    open(
        path,
        purpose | OFlags::NOFOLLOW | OFlags::CLOEXEC,
        Mode::empty(),
    )
    .ok()
}

/// Whether a program has a socket open. It notices nothing of this: a datagram socket's `connect` sends nothing, and for
/// any other kind the kernel only says that the kinds differ.
pub(super) fn is_live(socket: &Path) -> bool {
    let Some(file) = hold(socket)
        .filter(|it| fstat(it).is_ok_and(|own| FileType::from_raw_mode(own.st_mode).is_socket()))
    else {
        return false;
    };
    let path = PathBuf::from(format!("/proc/self/fd/{}", file.as_raw_fd()));
    let outcome = UnixDatagram::unbound().and_then(|probe| probe.connect(path));
    !outcome.is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
}
