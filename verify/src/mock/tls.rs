//! Mock hosts that speak HTTPS under any names, behind a proxy on loopback. No name is ever looked up.

use std::error::Error;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;
type Answer = Arc<dyn Fn(Request<Bytes>) -> Response<Bytes> + Send + Sync>;

/// A certificate for some names, from a CA that is made for it alone.
pub struct Identity {
    /// These three are PEM text.
    pub authority: String,
    pub certificate: String,
    pub key: String,
    pub config: Arc<ServerConfig>,
}

impl Identity {
    pub fn new(names: &[&str]) -> Result<Self> {
        let (authority_key, key) = (KeyPair::generate()?, KeyPair::generate()?);
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params
            .distinguished_name
            .push(DnType::CommonName, "mock authority");
        let authority = params.self_signed(&authority_key)?.pem();
        let names = Vec::from_iter(names.iter().map(|name| (*name).to_owned()));
        let certificate =
            CertificateParams::new(names)?.signed_by(&key, &Issuer::new(params, authority_key))?;
        #[expect(deprecated, reason = "a mock needs no post-quantum key exchange")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(
                vec![certificate.der().clone()],
                PrivatePkcs8KeyDer::from(key.serialize_der()).into(),
            )?;
        Ok(Self {
            authority,
            certificate: certificate.pem(),
            key: key.serialize_pem(),
            config: Arc::new(config),
        })
    }
}

/// The hosts stop on drop.
pub struct TlsHosts {
    _runtime: Runtime,
    address: SocketAddr,
    /// The certificate to trust, as PEM text.
    pub authority: String,
}

impl TlsHosts {
    /// `answer` gets each request with its whole body, and may block.
    pub fn start(
        names: &[&str],
        answer: impl Fn(Request<Bytes>) -> Response<Bytes> + Send + Sync + 'static,
    ) -> Result<Self> {
        let Identity {
            authority, config, ..
        } = Identity::new(names)?;
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_io()
            .build()?;
        let listener = runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))?;
        let address = listener.local_addr()?;
        runtime.spawn(accept(listener, config.into(), Arc::new(answer)));
        Ok(Self {
            _runtime: runtime,
            address,
            authority,
        })
    }

    pub fn proxy_url(&self) -> String {
        format!("http://{}", self.address)
    }
}

async fn accept(listener: TcpListener, tls: TlsAcceptor, answer: Answer) {
    while let Ok((stream, _)) = listener.accept().await {
        let _ = stream.set_nodelay(true);
        let (tls, answer) = (tls.clone(), Arc::clone(&answer));
        let proxy = service_fn(move |request| {
            tokio::spawn(serve(
                hyper::upgrade::on(request),
                tls.clone(),
                Arc::clone(&answer),
            ));
            async { io::Result::Ok(Response::new(Full::<Bytes>::default())) }
        });
        tokio::spawn(
            http1::Builder::new()
                .serve_connection(TokioIo::new(stream), proxy)
                .with_upgrades(),
        );
    }
}

async fn serve(tunnel: OnUpgrade, tls: TlsAcceptor, answer: Answer) -> Result<()> {
    let stream = tls.accept(TokioIo::new(tunnel.await?)).await?;
    let host = service_fn(|request| respond(request, Arc::clone(&answer)));
    Ok(http1::Builder::new()
        .serve_connection(TokioIo::new(stream), host)
        .await?)
}

async fn respond(request: Request<Incoming>, answer: Answer) -> Result<Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let request = Request::from_parts(head, body.collect().await?.to_bytes());
    Ok(tokio::task::spawn_blocking(move || answer(request))
        .await?
        .map(Full::new))
}
