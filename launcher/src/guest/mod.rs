//! What runs inside a sandbox: its first process, the start of each command, a pod's first process, and a step in the
//! build of an image.

mod approved;
mod boundary;
mod client;
mod clone;
mod enter;
mod first;
mod hooks;
mod image;
mod json_file;
mod pod;
mod self_test;
mod sign_in;
mod signals;
mod supervise;
mod tools;
mod watched;
mod work;
mod worktrees;

pub use self::boundary::boundary_checks;
pub use self::enter::{Enter, enter};
pub(crate) use self::first::answer_query;
pub use self::first::{FirstProcess, first_process};
pub use self::image::{prepare_image, print_policies};
pub use self::pod::{Pod, pod};
