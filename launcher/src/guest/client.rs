//! Reads what a sidecar gateway has written for its clients.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

use ai_sandbox_gateway::access::Variables;
use ai_sandbox_gateway::state::{CERTIFICATES, ENVIRONMENT, TRUST_VARIABLES};
use ai_sandbox_support::files;

use crate::inside::{ALL_CERTIFICATES, CLIENT_FOLDER, EXTRA_CERTIFICATES};
use crate::{LaunchError, Result};

/// The longest that the gateway may take to start.
pub(super) const GATEWAY_START: Duration = Duration::from_secs(15);
/// The places in which an image may have its certificates.
const BUNDLES: &[&str] = &[
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/cert.pem",
];

/// Repeats a step for as long as the gateway may take to start.
pub(super) fn retry<T>(step: impl Fn() -> io::Result<T>) -> io::Result<T> {
    let start = Instant::now();
    loop {
        match step() {
            Err(_) if start.elapsed() < GATEWAY_START => thread::sleep(Duration::from_millis(20)),
            outcome => return outcome,
        }
    }
}

/// Waits until the gateway has written its clients' variables. Those about trust are left out, since the
/// container's own name a bundle that has the image's certificates too.
pub(super) fn variables() -> Result<Variables> {
    let file = Path::new(CLIENT_FOLDER).join(ENVIRONMENT);
    let Ok(text) = retry(|| fs::read_to_string(&file)) else {
        let why = "the gateway has not started; see its container's log";
        return Err(LaunchError::SelfTest(why.to_owned()));
    };
    let mut variables = Variables::new();
    for (name, value) in text.lines().filter_map(|line| line.split_once('=')) {
        if !TRUST_VARIABLES.contains(&name) {
            variables.insert(name.to_owned(), value.to_owned());
        }
    }
    Ok(variables)
}

/// Joins the image's certificates, the extra ones and the gateway's, if the container's variables ask for that.
pub(super) fn write_bundle() -> Result<()> {
    if env::var_os("SSL_CERT_FILE").is_none_or(|file| file != ALL_CERTIFICATES) {
        return Ok(());
    }
    let mut extra = Vec::from_iter(files::read(EXTRA_CERTIFICATES.as_ref())?);
    extra.extend(files::read(&Path::new(CLIENT_FOLDER).join(CERTIFICATES))?);
    write_bundle_with(&extra.join(&b'\n'))
}

/// Writes the bundle of the system's certificates and these.
pub(super) fn write_bundle_with(certificates: &[u8]) -> Result<()> {
    let system = BUNDLES.iter().find_map(|bundle| fs::read(bundle).ok());
    let bundle = [&system.unwrap_or_default(), certificates].join(&b'\n');
    Ok(files::replace(ALL_CERTIFICATES.as_ref(), bundle, 0o644)?)
}
