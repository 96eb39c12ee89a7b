//! Checks, from inside, that a sandbox with a sidecar gateway has no other way out.

use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream, UdpSocket};
use std::time::Duration;
use std::{env, fs, io, thread};

use ai_sandbox_gateway::SELF_TEST_HOST;
use ai_sandbox_gateway::access::Variables;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::client::{GATEWAY_START, retry};
use crate::inside::{CLUSTER, NETWORK_VARIABLE, PROXY_PORT};

const DROPPED: &str = "the host's firewall drops traffic between the containers. dockerd sets that up, and it also hits podman's \
    networks: run compose with Docker, or let it pass with `iptables -I FORWARD -s 10.224.0.0/12 -d 10.224.0.0/12 -j ACCEPT`";

/// The network that the sandbox was made with.
#[derive(Clone, Copy)]
pub(super) enum Expected {
    None,
    Host,
    Cluster,
    /// An internal network, with the proxy at this address.
    Proxy(Ipv4Addr),
}

impl Expected {
    pub fn from_variables() -> Result<Self, String> {
        match env::var(NETWORK_VARIABLE).unwrap_or_default().as_str() {
            "none" => Ok(Self::None),
            "host" => Ok(Self::Host),
            CLUSTER => Ok(Self::Cluster),
            address => (address.parse().map(Self::Proxy))
                .map_err(|_| format!("{NETWORK_VARIABLE} is not set to an address")),
        }
    }
}

/// Checks the sandbox's routes and its proxy. It reads /proc, and connects only to the proxy.
pub(super) fn self_test(expected: Expected, variables: &Variables) -> Result<(), String> {
    let read = |path: &str| {
        fs::read_to_string(path).map_err(|error| format!("cannot read {path}: {error}"))
    };
    let proxy = match expected {
        // A pod has routes to everywhere, and its first process has tested what they reach.
        Expected::Host | Expected::Cluster => return Ok(()),
        Expected::None => None,
        Expected::Proxy(address) => Some(address),
    };
    // A kernel without IPv6 has no such file.
    let v6 = read("/proc/net/ipv6_route").unwrap_or_default();
    check_routes(&read("/proc/net/route")?, &v6, proxy, is_absent)?;
    match proxy {
        Some(proxy) => check_proxy((proxy, PROXY_PORT).into(), variables),
        None => Ok(()),
    }
}

/// Checks that the only route is the direct one to the proxy's subnet.
fn check_routes(
    v4: &str,
    v6: &str,
    proxy: Option<Ipv4Addr>,
    is_absent: impl Fn(Ipv4Addr) -> bool,
) -> Result<(), String> {
    for route in v4.lines().skip(1) {
        let fields: Vec<_> = route.split_whitespace().collect();
        let address = |at: usize| {
            let number = u32::from_str_radix(fields.get(at)?, 16).ok()?;
            Some(u32::from_be(number))
        };
        let (Some(destination), Some(gateway), Some(mask)) = (address(1), address(2), address(7))
        else {
            return Err("its routes cannot be read".to_owned());
        };
        let leads_to_proxy = gateway == 0
            && mask.count_ones() >= 24
            && proxy.is_some_and(|proxy| proxy.to_bits() & mask == destination);
        // Docker before 25 adds a default route even to an internal network, through an address that nothing has.
        let is_in_subnet = proxy.is_some_and(|proxy| {
            proxy.to_bits() >> 5 == gateway >> 5 && proxy.to_bits() != gateway
        });
        if fields[0] != "lo"
            && !leads_to_proxy
            && !(is_in_subnet && is_absent(Ipv4Addr::from_bits(gateway)))
        {
            return Err(format!(
                "it has a direct route to {}/{}",
                Ipv4Addr::from_bits(destination),
                mask.count_ones()
            ));
        }
    }
    for route in v6.lines() {
        if route.split_whitespace().last() != Some("lo") {
            return Err("it has an IPv6 route".to_owned());
        }
    }
    Ok(())
}

/// Whether nothing on the sandbox's own subnet answers for this address.
fn is_absent(neighbour: Ipv4Addr) -> bool {
    const DISCARD_PORT: u16 = 9;
    let is_asked = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))
        .and_then(|socket| socket.send_to(&[], (neighbour, DISCARD_PORT)))
        .is_ok();
    thread::sleep(Duration::from_millis(150));
    let is_unanswered = |line: &str| match Vec::from_iter(line.split_whitespace())[..] {
        [address, _, "0x0", ..] => address == neighbour.to_string(),
        _ => false,
    };
    is_asked
        && fs::read_to_string("/proc/net/arp").is_ok_and(|table| table.lines().any(is_unanswered))
}

/// The limits that this container does not have, in either version of cgroups.
pub(super) fn missing_limits() -> Vec<&'static str> {
    let limits = [
        ("--memory", ["memory.max", "memory/memory.limit_in_bytes"]),
        ("--cpus", ["cpu.max", "cpu/cpu.cfs_quota_us"]),
        ("--pids", ["pids.max", "pids/pids.max"]),
    ];
    let is_set = |file: &&str| {
        let text = fs::read_to_string(format!("/sys/fs/cgroup/{file}")).unwrap_or_default();
        let first = text.split_whitespace().next().unwrap_or_default();
        first.parse::<u64>().is_ok_and(|limit| limit < 1 << 62)
    };
    let missing = (limits.into_iter()).filter(|(_, files)| !files.iter().any(is_set));
    missing.map(|(option, _)| option).collect()
}

/// Checks that the proxy refuses a name that no allowlist can have.
pub(super) fn check_proxy(proxy: SocketAddr, variables: &Variables) -> Result<(), String> {
    let login = variables
        .get("HTTPS_PROXY")
        .and_then(|url| url.strip_prefix("http://")?.split_once('@'))
        .map_or("", |(login, _)| login);
    let connect = || TcpStream::connect_timeout(&proxy, Duration::from_secs(2));
    let request = || -> io::Result<String> {
        let mut stream = connect()?;
        stream.set_read_timeout(Some(GATEWAY_START))?;
        write!(
            stream,
            "CONNECT {0}:443 HTTP/1.1\r\nHost: {0}:443\r\nProxy-Authorization: Basic {1}\r\n\r\n",
            SELF_TEST_HOST,
            STANDARD.encode(login)
        )?;
        let answer = BufReader::new(stream).lines().next();
        answer.ok_or(io::ErrorKind::UnexpectedEof)?
    };
    // A proxy that is only starting refuses the connection.
    if connect().is_err_and(|error| error.kind() == io::ErrorKind::TimedOut) {
        return Err(DROPPED.to_owned());
    }
    match retry(request) {
        Ok(answer) if answer.split(' ').nth(1) == Some("403") => Ok(()),
        Ok(_) => Err("the proxy does not refuse a name that is not on the allowlist".to_owned()),
        Err(error) => Err(format!("the proxy does not answer: {error}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn route(destination: [u8; 4], gateway: [u8; 4], mask: [u8; 4]) -> String {
        let [destination, gateway, mask] = [destination, gateway, mask].map(u32::from_ne_bytes);
        format!("eth0 {destination:08X} {gateway:08X} 0001 0 0 0 {mask:08X} 0 0 0\n")
    }

    #[test]
    fn only_the_route_to_the_proxy_passes() {
        let proxy = Some(Ipv4Addr::new(10, 224, 0, 30));
        let inside = format!(
            "heading\n{}",
            route([10, 224, 0, 0], [0; 4], [255, 255, 255, 224])
        );
        assert_eq!(check_routes(&inside, "0 0 lo\n", proxy, |_| false), Ok(()));
        assert!(check_routes(&inside, "", None, |_| false).is_err());
        assert!(check_routes(&inside, "fe80 40 eth0\n", proxy, |_| false).is_err());
        let default = inside + &route([0; 4], [10, 224, 0, 1], [0; 4]);
        assert_eq!(check_routes(&default, "", proxy, |_| true), Ok(()));
        assert_eq!(
            check_routes(&default, "", proxy, |_| false),
            Err("it has a direct route to 0.0.0.0/0".to_owned())
        );
    }
}
