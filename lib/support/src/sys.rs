//! The product's only `unsafe`: its entry point, and the few calls that no crate wraps.

#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr, OsString, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{fs, io};

/// Defines the entry point of a `no_main` binary, which calls `$dispatch` with the program's path and its arguments.
///
/// Rust's usual start-up ignores SIGPIPE and reopens closed standard streams. The real tool would inherit both
/// changes, so a shim has to start without them.
#[macro_export]
macro_rules! entry_point {
    ($dispatch:path) => {
        #[allow(unsafe_code)]
        // SAFETY: the crate is `no_main`, so nothing else defines this symbol.
        #[unsafe(no_mangle)]
        extern "C" fn main(
            argc: ::std::ffi::c_int,
            argv: *const *const ::std::ffi::c_char,
        ) -> ::std::ffi::c_int {
            // SAFETY: these are the arguments that the C runtime has passed.
            let argv = unsafe { $crate::sys::arguments(argc, argv) };
            // Unlike a return, this flushes Rust's stdout.
            ::std::process::exit($dispatch($crate::sys::started_as(), &argv).into())
        }
    };
}

/// Copies the arguments of `main`.
///
/// # Safety
///
/// `argv` has to hold `argc` pointers to NUL-terminated strings.
#[inline]
pub unsafe fn arguments(argc: c_int, argv: *const *const c_char) -> Vec<OsString> {
    let copy = |at| {
        // SAFETY: the caller promises this of the first `argc` pointers.
        let argument = unsafe { CStr::from_ptr(*argv.add(at)) };
        OsStr::from_bytes(argument.to_bytes()).to_owned()
    };
    (0..usize::try_from(argc).unwrap_or(0)).map(copy).collect()
}

/// The path that the kernel was given: unlike argv[0] it has a directory, and the caller cannot make it up.
/// rustix has this too, but panics without `/proc` on a kernel before 6.4.
#[cfg(target_os = "linux")]
pub fn started_as() -> &'static Path {
    // SAFETY: this only reads the vector that the kernel passed, and gives 0 for an entry that it lacks.
    let address = unsafe { libc::getauxval(libc::AT_EXECFN) } as *const c_char;
    if address.is_null() {
        return Path::new("");
    }
    // SAFETY: the entry is a NUL-terminated string on the first stack, which lasts as long as the process.
    let path = unsafe { CStr::from_ptr(address) };
    Path::new(OsStr::from_bytes(path.to_bytes()))
}

/// No other system has shims.
#[cfg(not(target_os = "linux"))]
pub fn started_as() -> &'static Path {
    Path::new("")
}

/// Makes name look-ups use only the hosts file and DNS. For any other source in `nsswitch.conf`, a static glibc would
/// load the machine's library, which may be of another version. Call this before the first look-up.
pub fn use_built_in_resolver() {
    #[cfg(target_env = "gnu")]
    {
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const c_char, sources: *const c_char) -> c_int;
        }
        // SAFETY: glibc's <nss.h> declares this signature, and both arguments are static C strings.
        unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) };
    }
}

/// The id of this process's session. It is 0 if the leader is outside this PID namespace, which rustix cannot express.
pub fn session_id() -> i32 {
    // SAFETY: this takes no pointer, and cannot fail for the caller's own process.
    unsafe { libc::getsid(0) }
}

/// The id of this process's group, which is 0 in the same case.
pub fn group_id() -> i32 {
    // SAFETY: this takes no argument, and cannot fail.
    unsafe { libc::getpgrp() }
}

/// Keeps the descriptors that this process has inherited, apart from the standard streams, from its children.
pub fn withhold_inherited_descriptors() -> io::Result<()> {
    for entry in fs::read_dir("/dev/fd")? {
        if let Ok(descriptor @ 3..) = entry?.file_name().to_string_lossy().parse::<c_int>() {
            // SAFETY: the flag changes nothing within this process, and a number that is not open only gives an error.
            unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
    }
    Ok(())
}

/// Sets attributes on a mount and on all below it, as `mount_setattr(2)` does. With `owners`, which is a user
/// namespace, the mount shows each file's owner and group as that namespace maps them.
#[cfg(target_os = "linux")]
pub fn set_mount_attributes(
    mount: std::os::fd::BorrowedFd,
    attributes: rustix::mount::MountAttrFlags,
    owners: Option<std::os::fd::BorrowedFd>,
) -> io::Result<()> {
    use std::os::fd::AsRawFd;
    let mut change = libc::mount_attr {
        attr_set: attributes.bits().into(),
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    if let Some(namespace) = owners {
        change.attr_set |= libc::MOUNT_ATTR_IDMAP;
        change.userns_fd = namespace.as_raw_fd() as u64;
    }
    // SAFETY: the descriptors are open, the path is a static C string, and the kernel only reads `change`, whose size
    // it is told.
    let status = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            mount.as_raw_fd(),
            c"".as_ptr(),
            libc::AT_EMPTY_PATH | libc::AT_RECURSIVE,
            &raw const change,
            size_of_val(&change),
        )
    };
    match status {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
