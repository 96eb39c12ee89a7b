//! Opens a connection to an allowed host, directly or through the upstream proxy.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::select_ok;
use http_body_util::Empty;
use hyper::header::{HOST, HeaderValue, PROXY_AUTHORIZATION};
use hyper::{Request, StatusCode, Uri};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::net::{TcpStream, lookup_host};
use tokio::time::error::Elapsed;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsConnector;

use super::{Idle, Stream};
use crate::access::Scope;
use crate::site::{Destination, Transport};
use crate::{Error, limits};

/// How long one address has before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);

#[derive(Debug, thiserror::Error)]
pub(crate) enum DialError {
    #[error("its address, {0}, is not a public one")]
    NotPublic(IpAddr),
    #[error("the upstream proxy answered {0}")]
    ProxyRefused(StatusCode),
    #[error("the upstream proxy cannot be reached: {0}")]
    Proxy(Box<Self>),
    #[error("it did not accept a connection within {} seconds", limits::CONNECT_TIME.as_secs())]
    Timeout(#[from] Elapsed),
    #[error("its certificate is from an unknown authority; the user can add that with --ca-cert")]
    UnknownAuthority,
    #[error("{0}")]
    Http(#[from] hyper::Error),
    #[error("{0}")]
    Io(#[from] io::Error),
}

pub(crate) struct Dialer {
    /// From `--add-host`.
    addresses: BTreeMap<String, IpAddr>,
    proxy: Matcher,
    /// The header that the upstream proxy gets.
    pub login: Option<HeaderValue>,
    tls: TlsConnector,
    idle: Duration,
    pub scope: Scope,
}

impl Dialer {
    pub fn new(
        addresses: BTreeMap<String, IpAddr>,
        proxy: Option<&str>,
        no_proxy: &str,
        tls: Arc<ClientConfig>,
        idle: Duration,
        scope: Scope,
    ) -> Result<Self, Error> {
        let matcher = || Matcher::builder().all(proxy.unwrap_or_default());
        let mut login = None;
        if proxy.is_some() {
            let any_host = Uri::from_static("https://any.invalid");
            let parsed = matcher().build().intercept(&any_host);
            let parsed = parsed.ok_or(Error::BadUpstream)?;
            if !matches!(parsed.uri().scheme_str(), Some("http" | "https")) {
                return Err(Error::BadUpstream);
            }
            login = parsed.basic_auth().cloned();
        }
        Ok(Self {
            addresses,
            proxy: matcher().no(no_proxy).build(),
            login,
            tls: tls.into(),
            idle,
            scope,
        })
    }

    pub fn proxy_for(&self, destination: &Destination) -> Option<Intercept> {
        self.proxy
            .intercept(&format!("https://{destination}").parse().ok()?)
    }

    /// A stream of bytes to the destination.
    pub async fn open(
        &self,
        destination: &Destination,
        transport: Transport,
    ) -> Result<Box<dyn Stream>, DialError> {
        let open = async {
            let stream = match self.proxy_for(destination) {
                Some(proxy) => self.tunnel(&proxy, destination).await?,
                None if self.scope == Scope::Everywhere => {
                    self.direct(destination, |_| true).await?
                }
                None => self.direct(destination, is_public).await?,
            };
            self.secure(stream, destination, transport).await
        };
        timeout(limits::CONNECT_TIME, open).await?
    }

    /// A connection to the upstream proxy itself.
    pub async fn open_proxy(&self, proxy: &Intercept) -> Result<Box<dyn Stream>, DialError> {
        let open = async {
            let (destination, transport) = endpoint(proxy.uri())?;
            // The operator has named the proxy, so it may have any address.
            let stream = self.direct(&destination, |_| true).await?;
            self.secure(stream, &destination, transport).await
        };
        let opened = timeout(limits::CONNECT_TIME, open).await;
        let opened = opened.unwrap_or_else(|late| Err(late.into()));
        opened.map_err(|error| DialError::Proxy(Box::new(error)))
    }

    /// Connects to the very addresses that were checked, so a second look-up cannot change them.
    async fn direct(
        &self,
        Destination { name, port }: &Destination,
        is_allowed: fn(IpAddr) -> bool,
    ) -> Result<Box<dyn Stream>, DialError> {
        let written = name.trim_matches(['[', ']']).parse().ok();
        let addresses: Vec<_> = match self.addresses.get(name).copied().or(written) {
            // An address is allowed only if the operator wrote it out.
            Some(address) => vec![SocketAddr::new(address, *port)],
            None => {
                let found = lookup_host((name.as_str(), *port)).await?;
                let (usable, refused): (Vec<_>, _) =
                    found.partition(|address| is_allowed(address.ip()));
                match refused.first() {
                    Some(address) if usable.is_empty() => {
                        return Err(DialError::NotPublic(address.ip()));
                    }
                    _ => usable,
                }
            }
        };
        if addresses.is_empty() {
            return Err(io::Error::other("it has no address").into());
        }
        let attempts = addresses.into_iter().zip(0..).map(|(address, turn)| {
            Box::pin(async move {
                if turn > 0 {
                    sleep(HEAD_START * turn).await;
                }
                TcpStream::connect(address).await
            })
        });
        let (stream, _) = select_ok(attempts).await?;
        let _ = stream.set_nodelay(true);
        Ok(Box::new(Idle::new(stream, self.idle, None)))
    }

    async fn tunnel(
        &self,
        proxy: &Intercept,
        destination: &Destination,
    ) -> Result<Box<dyn Stream>, DialError> {
        let stream = TokioIo::new(self.open_proxy(proxy).await?);
        let mut request =
            Request::connect(destination.to_string()).header(HOST, destination.to_string());
        if let Some(login) = proxy.basic_auth() {
            request = request.header(PROXY_AUTHORIZATION, login);
        }
        let request = request.body(Empty::<Bytes>::new());
        let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
        tokio::spawn(connection.with_upgrades());
        let request = request.map_err(io::Error::other)?;
        let response = sender.send_request(request).await?;
        if !response.status().is_success() {
            return Err(DialError::ProxyRefused(response.status()));
        }
        Ok(Box::new(TokioIo::new(hyper::upgrade::on(response).await?)))
    }

    async fn secure(
        &self,
        stream: Box<dyn Stream>,
        destination: &Destination,
        transport: Transport,
    ) -> Result<Box<dyn Stream>, DialError> {
        if transport == Transport::Plain {
            return Ok(stream);
        }
        let name = ServerName::try_from(destination.name.clone()).map_err(io::Error::other)?;
        match self.tls.connect(name, stream).await {
            Ok(stream) => Ok(Box::new(stream)),
            Err(error) if has_unknown_issuer(&error) => Err(DialError::UnknownAuthority),
            Err(error) => Err(error.into()),
        }
    }
}

fn has_unknown_issuer(error: &io::Error) -> bool {
    let cause = error.get_ref().and_then(|cause| cause.downcast_ref());
    cause
        == Some(&rustls::Error::from(
            rustls::CertificateError::UnknownIssuer,
        ))
}

/// Where a URL leads, and whether by TLS.
pub(super) fn endpoint(url: &Uri) -> io::Result<(Destination, Transport)> {
    let Some(authority) = url.authority() else {
        return Err(io::Error::other("the URL has no host"));
    };
    let transport = Transport::of(url);
    let destination = Destination::of(authority, transport.default_port());
    Ok((destination, transport))
}

/// Whether an address is on the internet: not this machine's, a private network's or a cloud's metadata service.
fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => {
            let is_special = matches!(
                address.octets(),
                [0, ..]
                    | [100, 64..128, ..]
                    | [192, 0, 0, _]
                    | [168, 63, 129, 16]
                    | [224..=255, ..]
            );
            !(is_special
                || address.is_loopback()
                || address.is_private()
                || address.is_link_local())
        }
        IpAddr::V6(address) => match address.segments() {
            // NAT64 and 6to4 carry an IPv4 address.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                is_public(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)).into())
            }
            [first, ..] => (0x2000..0x4000).contains(&first),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_global_addresses_are_public() {
        let check = |texts: &str, expected| {
            for text in texts.split(' ') {
                assert_eq!(is_public(text.parse().unwrap()), expected, "{text}");
            }
        };
        check(
            "198.51.100.2 172.32.0.1 100.128.0.1 2001:db8::2 64:ff9b::c633:6402",
            true,
        );
        check(
            "0.0.0.0 127.0.0.2 10.0.0.1 172.16.0.1 192.168.1.1 169.254.0.1 100.64.0.1 255.255.255.255",
            false,
        );
        check(
            ":: ::1 fe80::1 fd00::1 ::ffff:10.0.0.1 64:ff9b::7f00:1 2002:a00:1::",
            false,
        );
    }
}
