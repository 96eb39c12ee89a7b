//! The internal network: its addresses, and its isolation from the host.

use std::net::Ipv4Addr;

use crate::config::EngineName;
use crate::short_hash;

/// A /27 in 10.224.0.0/12, chosen by a hash so that it is unlikely to be in use.
#[derive(Clone, Copy, Debug)]
pub(super) struct Subnet(u32);

/// A network setting that keeps the agent from reaching the host's services.
pub(super) enum Isolation {
    /// The broadcast address, which accepts no connections: podman always gives the host the gateway's
    /// address.
    Gateway(Ipv4Addr),
    /// The option that tells Docker to give the host no address.
    DriverOption(&'static str, &'static str),
}

impl Subnet {
    pub fn from_seed(seed: &str) -> Self {
        let bits = u32::from_str_radix(&short_hash(seed)[..8], 16).unwrap_or_default();
        Self(Ipv4Addr::new(10, 224, 0, 0).to_bits() | (bits & 0x000f_ffe0))
    }

    pub fn cidr(self) -> String {
        format!("{}/27", Ipv4Addr::from_bits(self.0))
    }

    /// Chooses how to keep the host off this network when it is created through the Docker API.
    pub fn isolation(self, server: EngineName) -> Isolation {
        if server == EngineName::Podman {
            return Isolation::Gateway(Ipv4Addr::from_bits(self.0 + 31));
        }
        Isolation::DriverOption("com.docker.network.bridge.inhibit_ipv4", "true")
    }

    /// The proxy's address. It is the last one, since engines assign from the start.
    pub fn proxy(self) -> Ipv4Addr {
        Ipv4Addr::from_bits(self.0 + 30)
    }
}
