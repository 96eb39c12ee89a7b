//! The certificate authorities that the gateway trusts: the public ones, this machine's, and those of `--ca-cert`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs};

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use webpki_root_certs::TLS_SERVER_ROOT_CERTS;

use crate::access::as_pem;

/// The places in which a system may have its bundle of PEM certificates.
pub const BUNDLES: &[&str] = &[
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

/// What the user's own tools trust, such as a company's authority. It is read once, before any agent starts.
static OF_THE_MACHINE: LazyLock<Vec<CertificateDer<'static>>> = LazyLock::new(|| {
    let named = env::var_os("SSL_CERT_FILE").map(PathBuf::from);
    let mut places = named.into_iter().chain(BUNDLES.iter().map(PathBuf::from));
    let bundle = places.find_map(|file| fs::read(file).ok());
    parse(&bundle.unwrap_or_default())
});

/// The machine's certificates as PEM text, without any key that their file has.
pub fn of_the_machine() -> String {
    OF_THE_MACHINE.iter().map(as_pem).collect()
}

/// Every authority, each once. `extra` is PEM text.
pub(crate) fn all(extra: &str) -> Vec<CertificateDer<'static>> {
    let mut all = [
        TLS_SERVER_ROOT_CERTS,
        &OF_THE_MACHINE,
        &parse(extra.as_bytes()),
    ]
    .concat();
    let mut seen = BTreeSet::new();
    all.retain(|certificate| seen.insert(certificate.to_vec()));
    all
}

fn parse(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem).flatten().collect()
}
