//! Reads what a sidecar gateway has written for its clients.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

use ai_sandbox_gateway::access::Variables;
use ai_sandbox_gateway::state::{CERTIFICATES, ENVIRONMENT, TRUST_VARIABLES};
use ai_sandbox_gateway::trust::BUNDLES;
use ai_sandbox_support::{At, files};

use crate::inside::{
    ALL_CERTIFICATES, CLIENT_FOLDER, EXTRA_CERTIFICATES, IMAGES_TRUST_STORES, TRUST_STORES,
};
use crate::trust_stores;
use crate::{LaunchError, Result};

/// The longest that the gateway may take to start.
pub(super) const GATEWAY_START: Duration = Duration::from_secs(15);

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

/// Adds the extra certificates and the gateway's to the image's, if the container's variables ask for that.
pub(super) fn write_bundle() -> Result<()> {
    if env::var_os("SSL_CERT_FILE").is_none_or(|file| file != ALL_CERTIFICATES) {
        return write_bundle_with(None);
    }
    let mut extra = Vec::from_iter(files::read_text(EXTRA_CERTIFICATES.as_ref())?);
    extra.extend(files::read_text(
        &Path::new(CLIENT_FOLDER).join(CERTIFICATES),
    )?);
    write_bundle_with(Some(&extra.join("\n")))
}

/// Writes the trust stores that an image's links lead to, and with `certificates` also the bundle that the variables name.
pub(super) fn write_bundle_with(certificates: Option<&str>) -> Result<()> {
    for entry in fs::read_dir(IMAGES_TRUST_STORES)
        .into_iter()
        .flatten()
        .flatten()
    {
        let (own, copy) = (
            entry.path(),
            Path::new(TRUST_STORES).join(entry.file_name()),
        );
        fs::create_dir_all(TRUST_STORES).at("create", TRUST_STORES)?;
        match certificates {
            Some(certificates) => {
                let store = fs::read(&own).at("read", &own)?;
                files::replace(&copy, trust_stores::extended(&store, certificates), 0o644)?;
            }
            None => files::replace_with_symlink(&copy, &own)?,
        }
    }
    let Some(certificates) = certificates else {
        return Ok(());
    };
    let system = BUNDLES
        .iter()
        .find_map(|bundle| fs::read_to_string(bundle).ok());
    let mut bundle = system.unwrap_or_default();
    if !bundle.ends_with(certificates) {
        bundle = format!("{bundle}\n{certificates}");
    }
    Ok(files::replace(ALL_CERTIFICATES.as_ref(), bundle, 0o644)?)
}
