//! The plumbing that every other crate shares. Nothing here knows about rules, git or sandboxes.

pub mod clock;
mod draft;
pub mod files;
pub mod host;
mod lock;
pub mod mask;
pub mod message;
#[cfg(target_os = "linux")]
pub mod namespaces;
mod path_error;
pub mod question;
pub mod quote;
mod state;
pub mod sys;

pub use self::draft::Draft;
pub use self::lock::{Lock, Sharing, Wait};
pub use self::path_error::{At, PathError};
pub use self::state::{StateError, StateFile, Versioned};
