//! Checks, from inside, that a sandbox is as closed as it should be. Nothing here sends anything but to its own gateway.
//!
//! The first process makes the cheap checks at each start, and `verify` makes all of them. Each gives a line for each fault.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::{env, fs, io};

use ai_sandbox_gateway::access::Variables;
use ai_sandbox_image::Check;
use ai_sandbox_support::message::word;
use nix::ifaddrs::getifaddrs;
use rustix::fs::{Access, access};
use rustix::process::geteuid;

use super::self_test::check_proxy;
use crate::git::ask;
use crate::inside::{ENTRYPOINT, LINKED, NETWORK_VARIABLE};

const SYSTEM: [&str; 4] = ["/", "/etc", "/opt", "/usr"];

/// The checks of the sandbox that this process is in. There are none outside a sandbox.
pub fn boundary_checks() -> Vec<Check> {
    let Ok(network) = env::var(NETWORK_VARIABLE) else {
        return Vec::new();
    };
    let check = |id, faults| Check { id, faults };
    let mut checks = vec![
        check("sandbox-has-no-privileges", privileges()),
        check("sandbox-system-is-read-only", writable_system()),
    ];
    let first = fs::read("/proc/1/cmdline").unwrap_or_default();
    if network == LINKED || network == "none" {
        checks.push(check("sandbox-has-only-loopback", addresses()));
    }
    if network == LINKED {
        checks.push(check("gateway-refuses-other-hosts", gateway()));
    }
    // Compose and Kubernetes have no supervisor, and so no link and no covers.
    if String::from_utf8_lossy(&first).contains(&format!("{ENTRYPOINT}\0first-process")) {
        checks.push(check("sandbox-link-is-out-of-reach", link()));
        checks.push(check("sandbox-hooks-are-its-own", hooks()));
    }
    checks
}

pub(super) fn privileges() -> Vec<String> {
    let status = match fs::read_to_string("/proc/self/status") {
        Ok(status) => status,
        Err(error) => return vec![format!("cannot read /proc/self/status: {error}")],
    };
    // A runtime with a kernel of its own may lack a field.
    let field = |name: &str| {
        status
            .lines()
            .find_map(|line| Some(line.strip_prefix(name)?.trim()))
    };
    let mut faults = Vec::new();
    if (geteuid().is_root() && !is_root_an_ordinary_user())
        || field("CapBnd:").is_some_and(|set| set.bytes().any(|digit| digit != b'0'))
    {
        faults.push("it runs as root, or with capabilities".to_owned());
    }
    if field("NoNewPrivs:") == Some("0") {
        faults.push("a set-id program could give it privileges".to_owned());
    }
    faults
}

/// Whether the id 0 stands for another one outside, as it does under rootless Docker.
fn is_root_an_ordinary_user() -> bool {
    let map = fs::read_to_string("/proc/self/uid_map").unwrap_or_default();
    map.lines().any(|line| matches!(Vec::from_iter(line.split_whitespace())[..], ["0", outside, _] if outside != "0"))
}

pub(super) fn addresses() -> Vec<String> {
    let interfaces = match getifaddrs() {
        Ok(interfaces) => interfaces,
        Err(error) => return vec![format!("its addresses cannot be read: {error}")],
    };
    let mut faults = Vec::new();
    for address in interfaces.filter_map(|interface| interface.address) {
        let v4 = address.as_sockaddr_in().map(|it| IpAddr::from(it.ip()));
        let v6 = address.as_sockaddr_in6().map(|it| IpAddr::from(it.ip()));
        if let Some(address) = v4.or(v6).filter(|address| !address.is_loopback()) {
            faults.push(format!("it has a network besides loopback, at {address}"));
        }
    }
    faults
}

/// Fails if the runtime has left the loopback interface down.
pub(super) fn try_loopback() -> io::Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    TcpStream::connect(listener.local_addr()?).map(drop)
}

fn writable_system() -> Vec<String> {
    let writable = SYSTEM
        .into_iter()
        .filter(|folder| access(*folder, Access::WRITE_OK).is_ok());
    writable
        .map(|folder| format!("{folder} is writable"))
        .collect()
}

fn gateway() -> Vec<String> {
    let url = env::var("HTTPS_PROXY").unwrap_or_default();
    let address = url.rsplit(['@', '/']).next().unwrap_or_default();
    match address.parse::<SocketAddr>() {
        Ok(proxy) if proxy.ip().is_loopback() => {
            let variables = Variables::from([("HTTPS_PROXY".to_owned(), url)]);
            Vec::from_iter(check_proxy(proxy, &variables).err())
        }
        _ => vec!["HTTPS_PROXY does not lead to the gateway".to_owned()],
    }
}

fn link() -> Vec<String> {
    match fs::read_link("/proc/1/fd/0") {
        Ok(_) => vec!["the agent can open the files of the first process".to_owned()],
        Err(_) => Vec::new(),
    }
}

/// The repository's hooks folder has to be a mount of its own.
fn hooks() -> Vec<String> {
    let common = ask(Path::new("."), "rev-parse --git-common-dir");
    let Some(hooks) =
        common.and_then(|common| Path::new(&common).join("hooks").canonicalize().ok())
    else {
        return Vec::new();
    };
    let mount_points = ai_sandbox_support::host::mount_points().unwrap_or_default();
    // A repository that is no mount itself is one that the agent has made, or a clone.
    let is_shared = mount_points
        .iter()
        .any(|point| Some(point.as_path()) == hooks.parent());
    if !is_shared || mount_points.contains(&hooks) {
        return Vec::new();
    }
    vec![format!("{} is the host's own folder", word(hooks))]
}
