//! What runs inside a sandbox: its entrypoint, a pod's first process, and a step in the build of its image.

mod client;
mod clone;
mod enter;
mod image;
mod pod;
mod self_test;

pub use self::enter::{Enter, enter};
pub use self::image::prepare_image;
pub use self::pod::{Pod, pod};
