//! The file system's reports of changes in folders. Only Linux gives them; elsewhere there are none to be had.

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

/// The number by which the reports name a folder.
pub(super) type Watch = i32;

#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
pub(super) enum Event {
    /// An entry has been made in a folder, or moved there.
    Added {
        watch: Watch,
        name: OsString,
        is_folder: bool,
    },
    /// An entry has been written to, changed or removed.
    Changed { watch: Watch, name: OsString },
    /// The folder is gone.
    Ended(Watch),
    /// Some reports were lost.
    Overflow,
}

/// How closely a folder is watched.
#[derive(Clone, Copy)]
pub(super) enum Detail {
    EachWrite,
    /// A file that is written is reported once, when it is closed. A build writes too much for more.
    EachFile,
}

pub(super) struct Events(OwnedFd);

impl AsFd for Events {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

#[cfg(target_os = "linux")]
impl Events {
    pub fn new() -> io::Result<Self> {
        use rustix::fs::inotify::{CreateFlags, init};
        Ok(Self(init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?))
    }

    pub fn watch(&self, folder: &Path, detail: Detail) -> io::Result<Watch> {
        use rustix::fs::inotify::{WatchFlags as Flags, add_watch};
        let mut flags =
            Flags::CREATE | Flags::MOVE | Flags::DELETE | Flags::CLOSE_WRITE | Flags::ATTRIB;
        if let Detail::EachWrite = detail {
            flags |= Flags::MODIFY;
        }
        Ok(add_watch(
            &self.0,
            folder,
            flags | Flags::DONT_FOLLOW | Flags::ONLYDIR,
        )?)
    }

    /// The reports that have come since the last call, as many as one read gives.
    pub fn take(&self) -> Vec<Event> {
        use std::mem::MaybeUninit;
        use std::os::unix::ffi::OsStrExt;

        use rustix::fs::inotify::{ReadFlags as Flags, Reader};
        let (mut room, mut events) = ([MaybeUninit::uninit(); 64 << 10], Vec::new());
        let mut reader = Reader::new(&self.0, &mut room);
        while let Ok(event) = reader.next() {
            let (watch, flags) = (event.wd(), event.events());
            let name =
                std::ffi::OsStr::from_bytes(event.file_name().unwrap_or_default().to_bytes())
                    .to_owned();
            events.push(if flags.contains(Flags::QUEUE_OVERFLOW) {
                Event::Overflow
            } else if flags.contains(Flags::IGNORED) {
                Event::Ended(watch)
            } else if flags.intersects(Flags::CREATE | Flags::MOVED_TO) {
                Event::Added {
                    watch,
                    name,
                    is_folder: flags.contains(Flags::ISDIR),
                }
            } else {
                Event::Changed { watch, name }
            });
            if reader.is_buffer_empty() {
                break;
            }
        }
        events
    }
}

#[cfg(not(target_os = "linux"))]
impl Events {
    pub fn new() -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn watch(&self, _: &Path, _: Detail) -> io::Result<Watch> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn take(&self) -> Vec<Event> {
        Vec::new()
    }
}
