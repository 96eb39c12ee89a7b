//! The files in which the system and Java keep the authorities that they trust, for programs that heed no variable.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use ai_sandbox_gateway::trust::BUNDLES;
use ai_sandbox_image::on_path;
use ai_sandbox_support::host;
use sha1::{Digest, Sha1};

/// The folders that hold the system's installations of Java.
const JAVAS: [&str; 2] = ["/usr/lib/jvm/*", "/opt/java/*"];
/// The places of the store within an installation.
const IN_JAVA: [&str; 2] = ["lib/security/cacerts", "jre/lib/security/cacerts"];
/// What a keystore of the format JKS starts with: its magic number and its version.
const JKS_START: [u8; 8] = [0xfe, 0xed, 0xfe, 0xed, 0, 0, 0, 2];
const TRUSTED_CERTIFICATE: u32 = 2;
/// The usual password of such a store, and the format's fixed salt. Both go into its checksum.
const PASSWORD: &str = "changeit";
const SALT: &str = "Mighty Aphrodite";

/// The real path of each store of the system's, and of each Java that this process could start.
pub(crate) fn find() -> BTreeSet<PathBuf> {
    let programs = on_path("java");
    let java_homes = programs
        .iter()
        .filter_map(|program| home_of_java(program))
        .chain(host::folder("JAVA_HOME"));
    let systems = JAVAS.into_iter().flat_map(glob::glob).flatten().flatten();
    let mut places = Vec::from_iter(BUNDLES.iter().map(PathBuf::from));
    for home in systems.chain(java_homes) {
        places.extend(IN_JAVA.map(|store| home.join(store)));
    }
    let real = places
        .into_iter()
        .filter_map(|place| place.canonicalize().ok());
    real.filter(|path| path.is_file()).collect()
}

/// The installation that a `java` belongs to.
fn home_of_java(program: &Path) -> Option<PathBuf> {
    Some(program.canonicalize().ok()?.parent()?.parent()?.to_owned())
}

/// The contents of a store, with the certificates of a PEM text added.
pub(crate) fn extended(store: &[u8], certificates: &str) -> Vec<u8> {
    // The other format of Java's, PKCS #12, starts with a long sequence.
    if !store.starts_with(&JKS_START)
        && !store.starts_with(&[0x30, 0x82])
        && !store.starts_with(&[0x30, 0x83])
    {
        return [store, certificates.as_bytes()].join(&b'\n');
    }
    let added = pem::parse_many(certificates).unwrap_or_default();
    let mut all = certificates_in(store);
    all.extend(added.iter().map(pem::Pem::contents));
    keystore(&all)
}

/// The X.509 certificates in a keystore. Both formats hold the trusted ones as plain DER.
fn certificates_in(mut store: &[u8]) -> BTreeSet<&[u8]> {
    let mut found = BTreeSet::new();
    while let [_, rest @ ..] = store {
        // Two sequences with long lengths, and then version 3.
        if let [
            0x30,
            0x82,
            high,
            low,
            0x30,
            0x82,
            _,
            _,
            0xa0,
            3,
            2,
            1,
            2,
            ..,
        ] = *store
            && let Some((certificate, after)) =
                store.split_at_checked(4 + usize::from(u16::from_be_bytes([high, low])))
        {
            found.insert(certificate);
            store = after;
        } else {
            store = rest;
        }
    }
    found
}

/// A keystore of the format JKS, which every version of Java reads.
fn keystore(certificates: &BTreeSet<&[u8]>) -> Vec<u8> {
    let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
    let mut store = JKS_START.to_vec();
    store.extend((certificates.len() as u32).to_be_bytes());
    for (number, certificate) in certificates.iter().enumerate() {
        let made_at = 0_u64;
        store.extend(TRUSTED_CERTIFICATE.to_be_bytes());
        store.extend(text(&format!("authority-{number}")));
        store.extend(made_at.to_be_bytes());
        store.extend(text("X.509"));
        store.extend((certificate.len() as u32).to_be_bytes());
        store.extend(*certificate);
    }
    let password = Vec::from_iter(PASSWORD.encode_utf16().flat_map(u16::to_be_bytes));
    let checksum = Sha1::new()
        .chain_update(password)
        .chain_update(SALT)
        .chain_update(&store)
        .finalize();
    store.extend(checksum);
    store
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_keystore_keeps_its_certificates_and_gains_the_new_ones() {
        let [own, new] = [1, 2].map(|serial| {
            [
                0x30, 0x82, 0, 10, 0x30, 0x82, 0, 6, 0xa0, 3, 2, 1, 2, serial,
            ]
        });
        let text = pem::encode(&pem::Pem::new("CERTIFICATE", new));
        let store = extended(&keystore(&[&own[..]].into()), &text);
        assert_eq!(certificates_in(&store), [&own[..], &new[..]].into());
    }
}
