//! One gateway for many sandboxes, such as the pods of a Job.
//!
//! The network decides who may connect. Each member makes up a key and logs in with it, so it needs no secret from
//! the cluster, and no other member can pass for it. It shares no folder with the gateway, so it gets its settings,
//! and sends its shims' messages, through the proxy.

use sha2::{Digest, Sha256};

/// The host under which the gateway answers a member itself. No such name can exist.
pub const HOST: &str = "gateway.ai-sandbox.invalid";
/// The path on [`HOST`] that takes a shim's message. The files for clients are there under their own names.
pub const SHIM: &str = "shim";
const MIN_KEY: usize = 16;

/// The name under which a member is logged and recorded. `None` if the login is unfit.
pub fn member_name(user: &str, key: &str) -> Option<String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '-';
    if !(1..=63).contains(&user.len()) || !user.chars().all(is_allowed) || key.len() < MIN_KEY {
        return None;
    }
    Some(format!("{user}.{}", hex::encode(&Sha256::digest(key)[..8])))
}
