//! The launcher's parsers of what an agent can write, for the fuzzer.

use std::net::Ipv4Addr;
use std::path::Path;

use futures_util::FutureExt;

use crate::config::secrets::files::{Kind, Ruling};
use crate::config::ssh::SshRemote;
use crate::host::screen::Screen;
pub use crate::link::fuzz::read_link_traffic;
use crate::{guest, trust_stores};

/// The name server's reply to a query, if the names that start with `a` are allowed.
pub fn dns_reply(query: &[u8]) -> Option<Vec<u8>> {
    let address_of = async |name: String| name.starts_with('a').then_some(Ipv4Addr::LOCALHOST);
    guest::answer_query(query, address_of).now_or_never()?
}

/// Takes the secrets out of the bytes, as each kind of file that is read without git.
pub fn secret_file(bytes: &[u8]) {
    for (kind, name) in [
        (Kind::Variables, ".env"),
        (Kind::Variables, ".envrc"),
        (Kind::Example, ".env.example"),
        (Kind::Settings, ".npmrc"),
        (Kind::JsonLogins, "auth.json"),
        (Kind::MaybeKey, "key.pem"),
    ] {
        kind.clean(Path::new(name), bytes, |_, _| Ruling::Judge);
    }
}

/// The start of an SSH remote's URL, and its repository's path.
pub fn ssh_remote(url: &str) -> Option<(&str, &str)> {
    SshRemote::parse(url).map(|remote| (remote.start, remote.path))
}

pub fn trust_store(store: &[u8]) -> Vec<u8> {
    trust_stores::extended(store, "")
}

/// What `--attach` shows of a command's output.
pub fn replayed(output: &[u8]) -> Vec<u8> {
    Screen::default().replay(output)
}
