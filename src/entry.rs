//! The process's entry point, and the product's only `unsafe`.
//!
//! Rust's usual start-up ignores SIGPIPE and reopens closed standard streams. The real tool would
//! inherit both changes, so a shim has to start without them.

#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr, OsString, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

// SAFETY: the crate is `no_main`, so nothing else defines this symbol.
#[unsafe(no_mangle)]
extern "C" fn main(argc: c_int, argv: *const *const c_char) -> c_int {
    let argv: Vec<OsString> = (0..usize::try_from(argc).unwrap_or(0))
        .map(|at| {
            // SAFETY: the C runtime passes `argc` pointers to NUL-terminated strings that outlive `main`.
            let argument = unsafe { CStr::from_ptr(*argv.add(at)) };
            OsStr::from_bytes(argument.to_bytes()).to_owned()
        })
        .collect();
    // Unlike a return, this flushes Rust's stdout.
    std::process::exit(crate::dispatch(started_as(), &argv).into())
}

/// The path that the kernel was given: unlike argv[0] it has a directory, and the caller cannot make it up.
/// rustix has this too, but panics without `/proc` on a kernel before 6.4.
#[cfg(target_os = "linux")]
fn started_as() -> &'static Path {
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
fn started_as() -> &'static Path {
    Path::new("")
}

/// Makes name look-ups use only the hosts file and DNS. For any other source in the image's `nsswitch.conf`, a
/// static glibc would load that image's library, which may be of another version.
pub fn use_built_in_resolver() {
    #[cfg(target_env = "gnu")]
    {
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const c_char, sources: *const c_char) -> c_int;
        }
        // SAFETY: glibc's <nss.h> declares this signature, both arguments are static C strings, and no other
        // thread has started yet.
        unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) };
    }
}
