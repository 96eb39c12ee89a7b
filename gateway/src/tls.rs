//! The gateway's certificate authority, and what it trusts in turn.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::{Arc, Mutex, PoisonError};

use rcgen::{
    BasicConstraints, CertificateParams, CidrSubnet, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, GeneralSubtree, IsCa, Issuer, KeyPair, KeyUsagePurpose,
    NameConstraints,
};
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use sha2::{Digest, Sha256};
use time::{Duration, OffsetDateTime};

use crate::access::{Host, as_pem};
use crate::{Error, trust};

/// A wildcard has any number of names, so the certificates that are kept need a bound.
const MAX_CACHED: usize = 256;

/// A CA that can vouch only for the hosts that the gateway intercepts.
pub(crate) struct Authority {
    issuer: Issuer<'static, KeyPair>,
    certificate: String,
    issued: Mutex<HashMap<String, Arc<ServerConfig>>>,
}

impl Authority {
    /// A new key, as PEM text.
    pub fn new_key() -> Result<String, Error> {
        Ok(KeyPair::generate()?.serialize_pem())
    }

    /// The name follows from the key, so with the same key a client's copy of the certificate stays good.
    pub fn new<'a>(key: &str, hosts: impl Iterator<Item = &'a Host>) -> Result<Self, Error> {
        let key = KeyPair::from_pem(key)?;
        let id = hex::encode(&Sha256::digest(key.public_key_raw())[..4]);
        let mut params = params(&format!("ai-sandbox gateway {id}"), Vec::new(), 3650)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        params.name_constraints = Some(constraints(hosts));
        Ok(Self {
            certificate: params.self_signed(&key)?.pem(),
            issuer: Issuer::new(params, key),
            issued: Mutex::default(),
        })
    }

    /// What a client should trust: this CA, and all that the gateway itself trusts.
    pub fn bundle(&self, extra: &str) -> String {
        let others: String = trust::all(extra).iter().map(as_pem).collect();
        format!("{}{others}", self.certificate)
    }

    /// The TLS settings with which to pose as `name`.
    pub fn server(&self, name: &str) -> Result<Arc<ServerConfig>, Error> {
        let mut issued = self.issued.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(config) = issued.get(name) {
            return Ok(Arc::clone(config));
        }
        // A common name that looks like a host's would be checked against the constraints too.
        let mut params = params("intercepted by ai-sandbox", vec![name.to_owned()], 397)?;
        // Strict verifiers, such as Python's, want both.
        params.use_authority_key_identifier_extension = true;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = KeyPair::generate()?;
        let chain = vec![params.signed_by(&key, &self.issuer)?.into()];
        let key = PrivatePkcs8KeyDer::from(key.serialize_der());
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key.into())?;
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        if issued.len() >= MAX_CACHED {
            issued.clear();
        }
        let config = issued.entry(name.to_owned()).or_insert(Arc::new(config));
        Ok(Arc::clone(config))
    }
}

fn params(subject: &str, names: Vec<String>, days: i64) -> Result<CertificateParams, rcgen::Error> {
    let mut params = CertificateParams::new(names)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, subject);
    // A day's slack, for a client whose clock is behind.
    params.not_before = OffsetDateTime::now_utc() - Duration::DAY;
    params.not_after = params.not_before + Duration::days(days);
    Ok(params)
}

/// A kind of name that is not mentioned would be unconstrained, so both kinds always are.
fn constraints<'a>(hosts: impl Iterator<Item = &'a Host>) -> NameConstraints {
    let addresses =
        |address, prefix| GeneralSubtree::IpAddress(CidrSubnet::from_addr_prefix(address, prefix));
    let mut permitted = vec![GeneralSubtree::DnsName("invalid".to_owned())];
    let mut excluded = vec![
        addresses(Ipv4Addr::UNSPECIFIED.into(), 0),
        addresses(Ipv6Addr::UNSPECIFIED.into(), 0),
    ];
    for host in hosts {
        permitted.push(match host.pattern.parse::<IpAddr>() {
            Ok(address) => {
                excluded.clear();
                addresses(address, 32)
            }
            Err(_) => GeneralSubtree::DnsName(host.domain().to_owned()),
        });
    }
    NameConstraints {
        permitted_subtrees: permitted,
        excluded_subtrees: excluded,
    }
}

/// The TLS settings for the hosts themselves.
pub(crate) fn client(extra: &str) -> Result<Arc<ClientConfig>, Error> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(trust::all(extra));
    let config = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok(Arc::new(config))
}

#[expect(
    deprecated,
    reason = "it has no post-quantum key exchange, but needs only a C compiler to build"
)]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}
