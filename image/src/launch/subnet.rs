//! The addresses of the internal network.

use std::net::Ipv4Addr;

use super::fingerprint;

/// A /27 that is unlikely to be anyone else's.
#[derive(Clone, Copy, Debug)]
pub(super) struct Subnet(u32);

impl Subnet {
    pub fn from_seed(seed: &str) -> Self {
        let bits = u32::from_str_radix(&fingerprint(seed)[..8], 16).unwrap_or_default();
        Self(Ipv4Addr::new(10, 224, 0, 0).to_bits() | (bits & 0x000f_ffe0))
    }

    pub fn cidr(self) -> String {
        format!("{}/27", Ipv4Addr::from_bits(self.0))
    }

    /// podman's Docker API always gives the host the gateway's address, and with it would offer the
    /// host's services. No connection can be made to this one, the broadcast address.
    pub fn unreachable(self) -> Ipv4Addr {
        Ipv4Addr::from_bits(self.0 + 31)
    }

    /// The last address, since engines hand out the first ones.
    pub fn proxy(self) -> Ipv4Addr {
        Ipv4Addr::from_bits(self.0 + 30)
    }
}
