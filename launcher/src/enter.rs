//! `enter`: a sandbox's entrypoint, which runs the self-test and then execs the command.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

use ai_sandbox_audit::channel;
use ai_sandbox_gateway::SELF_TEST_HOST;
use ai_sandbox_gateway::access::Variables;
use ai_sandbox_gateway::state::{self, CERTIFICATES, ENVIRONMENT, TRUST_VARIABLES};
use ai_sandbox_image::{At, Gate};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustix::process::{Pid, Signal, geteuid, kill_process};

use crate::gateway::PORT;
use crate::spec::{ALL_CERTIFICATES, EXTRA_CERTIFICATES, NETWORK};
use crate::{LaunchError, Result};

const PROXY_START: Duration = Duration::from_secs(15);
const BUNDLES: &[&str] = &[
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/cert.pem",
];

#[derive(Debug, clap::Args)]
pub struct Enter {
    /// Names this command, since an engine passes no signal to one that it starts in a running container
    #[arg(long)]
    token: Option<String>,
    /// Send this signal to the command with that token
    #[arg(long, requires = "token")]
    signal: Option<i32>,
    /// With none, the container idles
    #[arg(last = true)]
    command: Vec<OsString>,
}

/// Runs the self-test and execs the command. With `--signal`, it signals an earlier command and returns.
pub fn enter(
    Enter {
        token,
        signal,
        command,
    }: &Enter,
) -> Result<()> {
    let pid_file = token
        .as_ref()
        .map(|token| PathBuf::from(format!("/tmp/.ai-sandbox-{}", crate::short_hash(token))));
    if let Some((signal, file)) = signal.zip(pid_file.as_ref()) {
        let pid = fs::read_to_string(file)
            .at("read", file)?
            .parse()
            .ok()
            .and_then(Pid::from_raw);
        let sent = pid
            .zip(Signal::from_named_raw(signal))
            .map(|(pid, signal)| kill_process(pid, signal));
        return Ok(sent.unwrap_or(Ok(())).at("signal the process in", file)?);
    }
    pid_file
        .iter()
        .try_for_each(|file| fs::write(file, std::process::id().to_string()).at("write", file))?;
    // A compose file that has Squid as its proxy does not set this.
    let client = channel::gateway();
    let mut variables = client
        .as_deref()
        .map(gateway_variables)
        .transpose()?
        .unwrap_or_default();
    if !env::var(NETWORK).is_ok_and(|network| network.parse::<Ipv4Addr>().is_ok()) {
        // The gateway is not the proxy here.
        variables.clear();
    }
    self_test(&variables).map_err(LaunchError::SelfTest)?;
    write_bundle(client.as_deref())?;
    let Some((program, args)) = command.split_first() else {
        loop {
            thread::park();
        }
    };
    let variables = variables
        .iter()
        .map(|(name, value)| (name.as_str(), value.into()));
    let Err(error) = ai_sandbox_image::exec(&Gate::open(None)?, program, args, variables.collect());
    Err(error.into())
}

/// Waits until the gateway has written its clients' variables. Those about trust are left out, since the
/// container's own name a bundle that has the image's certificates too.
fn gateway_variables(client: &Path) -> Result<Variables> {
    let text = retry(|| fs::read_to_string(client.join(ENVIRONMENT)));
    let text = text.map_err(|_| {
        LaunchError::SelfTest("the gateway has not started; see its container's log".to_owned())
    })?;
    let pairs = text.lines().filter_map(|line| line.split_once('='));
    Ok(pairs
        .filter(|(name, _)| !TRUST_VARIABLES.contains(name))
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect())
}

/// Joins the image's certificates, the extra ones and the gateway's, if the container's variables ask for that.
fn write_bundle(client: Option<&Path>) -> Result<()> {
    if env::var_os("SSL_CERT_FILE").is_none_or(|file| file != ALL_CERTIFICATES) {
        return Ok(());
    }
    let usual = BUNDLES.iter().find_map(|bundle| fs::read(bundle).ok());
    let others = [
        Some(EXTRA_CERTIFICATES.into()),
        client.map(|client| client.join(CERTIFICATES)),
    ];
    let parts = Vec::from_iter(
        usual
            .into_iter()
            .chain(others.into_iter().filter_map(|file| fs::read(file?).ok())),
    );
    Ok(
        state::replace(ALL_CERTIFICATES.as_ref(), &parts.join(&b'\n'), 0o644)
            .at("write", ALL_CERTIFICATES.as_ref())?,
    )
}

/// Repeats a step for as long as the proxy may take to start.
fn retry<T>(step: impl Fn() -> io::Result<T>) -> io::Result<T> {
    let start = Instant::now();
    loop {
        match step() {
            Err(_) if start.elapsed() < PROXY_START => thread::sleep(Duration::from_millis(20)),
            outcome => return outcome,
        }
    }
}

/// Checks the sandbox's privileges, routes and proxy. It reads /proc, and connects only to the proxy.
fn self_test(variables: &Variables) -> Result<(), String> {
    let read = |path: &str| {
        fs::read_to_string(path).map_err(|error| format!("cannot read {path}: {error}"))
    };
    let has_capabilities = |line: &str| {
        line.strip_prefix("CapBnd:")
            .is_some_and(|set| set.trim().bytes().any(|digit| digit != b'0'))
    };
    if geteuid().is_root() || read("/proc/self/status")?.lines().any(has_capabilities) {
        return Err("it runs as root, or with capabilities".to_owned());
    }
    let network = env::var(NETWORK).map_err(|_| format!("{NETWORK} is not set"))?;
    if network == "host" {
        return Ok(());
    }
    let proxy = (network != "none")
        .then(|| network.parse::<Ipv4Addr>())
        .transpose()
        .map_err(|_| format!("{NETWORK} is not an address"))?;
    // A kernel without IPv6 has no such file.
    check_routes(
        &read("/proc/net/route")?,
        &read("/proc/net/ipv6_route").unwrap_or_default(),
        proxy,
    )?;
    let login = variables
        .get("HTTPS_PROXY")
        .and_then(|url| url.strip_prefix("http://")?.split_once('@'));
    proxy.map_or(Ok(()), |proxy| {
        check_proxy(proxy, login.map_or("", |(login, _)| login))
    })
}

/// Checks that the only route is the direct one to the proxy's subnet.
fn check_routes(v4: &str, v6: &str, proxy: Option<Ipv4Addr>) -> Result<(), String> {
    for route in v4.lines().skip(1) {
        let fields: Vec<_> = route.split_whitespace().collect();
        let address = |at: usize| {
            fields
                .get(at)
                .and_then(|hex| u32::from_str_radix(hex, 16).ok())
                .map(u32::from_be)
        };
        let (Some(destination), Some(gateway), Some(mask)) = (address(1), address(2), address(7))
        else {
            return Err("its routes cannot be read".to_owned());
        };
        let leads_to_proxy = gateway == 0
            && mask.count_ones() >= 24
            && proxy.is_some_and(|proxy| proxy.to_bits() & mask == destination);
        if fields[0] != "lo" && !leads_to_proxy {
            return Err(format!(
                "it has a direct route to {}/{}",
                Ipv4Addr::from_bits(destination),
                mask.count_ones()
            ));
        }
    }
    if v6
        .lines()
        .any(|route| route.split_whitespace().last() != Some("lo"))
    {
        Err("it has an IPv6 route".to_owned())
    } else {
        Ok(())
    }
}

fn check_proxy(proxy: Ipv4Addr, login: &str) -> Result<(), String> {
    let request = || -> io::Result<String> {
        let mut stream = TcpStream::connect_timeout(&(proxy, PORT).into(), Duration::from_secs(2))?;
        stream.set_read_timeout(Some(PROXY_START))?;
        write!(
            stream,
            "CONNECT {0}:443 HTTP/1.1\r\nHost: {0}:443\r\nProxy-Authorization: Basic {1}\r\n\r\n",
            SELF_TEST_HOST,
            STANDARD.encode(login)
        )?;
        BufReader::new(stream)
            .lines()
            .next()
            .unwrap_or_else(|| Err(io::ErrorKind::UnexpectedEof.into()))
    };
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
        assert_eq!(check_routes(&inside, "0 0 lo\n", proxy), Ok(()));
        assert!(check_routes(&inside, "", None).is_err());
        assert!(check_routes(&inside, "fe80 40 eth0\n", proxy).is_err());
        let default = inside + &route([0; 4], [10, 224, 0, 1], [0; 4]);
        assert_eq!(
            check_routes(&default, "", proxy),
            Err("it has a direct route to 0.0.0.0/0".to_owned())
        );
    }
}
