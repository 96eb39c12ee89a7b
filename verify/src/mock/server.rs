//! The HTTP server behind every mock, in plain text or over TLS.

use std::error::Error;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::net::UnixListener;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::oneshot;
use tokio_rustls::TlsAcceptor;

/// A request, with its whole body.
pub type HttpRequest = hyper::Request<Bytes>;
pub type HttpResponse = hyper::Response<Bytes>;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;
type Answer = Arc<dyn Fn(HttpRequest) -> HttpResponse + Send + Sync>;

/// A certificate for some names, from an authority that is made for it alone. The three texts are PEM.
pub struct Identity {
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
        let private_key = PrivatePkcs8KeyDer::from(key.serialize_der());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![certificate.der().clone()], private_key.into())?;
        Ok(Self {
            authority,
            certificate: certificate.pem(),
            key: key.serialize_pem(),
            config: Arc::new(config),
        })
    }
}

/// How clients reach a [`Server`].
#[derive(Clone)]
pub enum Transport {
    Plain,
    /// The server is a proxy, and is itself the TLS host at the end of each tunnel. So no name is ever looked up.
    Tls(Arc<ServerConfig>),
}

/// A server that stops on drop. Its `answer` gets a thread for each request, so it may block.
pub struct Server {
    pub address: SocketAddr,
    _running: Running,
}

impl Server {
    /// Listens on a free loopback port.
    pub fn start(
        transport: Transport,
        answer: impl Fn(HttpRequest) -> HttpResponse + Send + Sync + 'static,
    ) -> io::Result<Self> {
        Self::on((Ipv4Addr::LOCALHOST, 0).into(), transport, answer)
    }

    pub fn on(
        address: SocketAddr,
        transport: Transport,
        answer: impl Fn(HttpRequest) -> HttpResponse + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let listener = TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        Ok(Self {
            address: listener.local_addr()?,
            _running: Running::start(accept(listener, transport, Arc::new(answer)))?,
        })
    }

    /// The URL of the server, which for [`Transport::Tls`] is that of the proxy.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}

/// The thread of a server, which ends on drop.
pub(super) struct Running(Option<(oneshot::Sender<()>, JoinHandle<()>)>);

impl Running {
    /// Serves plain HTTP on a Unix socket.
    pub fn on_socket(
        listener: UnixListener,
        answer: impl Fn(HttpRequest) -> HttpResponse + Send + Sync + 'static,
    ) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        let answer: Answer = Arc::new(answer);
        Self::start(async move {
            let listener = tokio::net::UnixListener::from_std(listener)?;
            loop {
                tokio::spawn(serve(listener.accept().await?.0, Arc::clone(&answer)));
            }
        })
    }

    fn start(accepting: impl Future<Output = Result<()>> + Send + 'static) -> io::Result<Self> {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let runtime = builder.enable_io().build()?;
        runtime.spawn(accepting);
        let (stop, stopped) = oneshot::channel();
        let thread = thread::Builder::new().spawn(move || _ = runtime.block_on(stopped))?;
        Ok(Self(Some((stop, thread))))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

/// A response with this status, these headers and this body.
pub fn response(status: u16, headers: &[(&str, &str)], body: impl Into<Bytes>) -> HttpResponse {
    let mut head = hyper::Response::builder().status(status);
    for (name, value) in headers {
        head = head.header(*name, *value);
    }
    head.body(body.into())
        .unwrap_or_else(|error| response(500, &[], error.to_string()))
}

/// The text of a request's header, which is empty if there is none.
pub fn header<'a>(request: &'a HttpRequest, name: &str) -> &'a str {
    let value = request.headers().get(name);
    value.and_then(|value| value.to_str().ok()).unwrap_or("")
}

async fn accept(listener: TcpListener, transport: Transport, answer: Answer) -> Result<()> {
    let listener = tokio::net::TcpListener::from_std(listener)?;
    loop {
        let (stream, _) = listener.accept().await?;
        let _ = stream.set_nodelay(true);
        let answer = Arc::clone(&answer);
        match &transport {
            Transport::Plain => tokio::spawn(serve(stream, answer)),
            Transport::Tls(config) => {
                tokio::spawn(proxy(stream, Arc::clone(config).into(), answer))
            }
        };
    }
}

async fn proxy(stream: tokio::net::TcpStream, tls: TlsAcceptor, answer: Answer) -> Result<()> {
    let open_tunnel = service_fn(move |request| {
        let tunnel = hyper::upgrade::on(request);
        tokio::spawn(serve_tunnel(tunnel, tls.clone(), Arc::clone(&answer)));
        async { io::Result::Ok(hyper::Response::new(Full::<Bytes>::default())) }
    });
    let connection = http1::Builder::new().serve_connection(TokioIo::new(stream), open_tunnel);
    Ok(connection.with_upgrades().await?)
}

async fn serve_tunnel(tunnel: OnUpgrade, tls: TlsAcceptor, answer: Answer) -> Result<()> {
    serve(tls.accept(TokioIo::new(tunnel.await?)).await?, answer).await
}

async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin, answer: Answer) -> Result<()> {
    let host = service_fn(|request| respond(request, Arc::clone(&answer)));
    // A request counts as sent even if its client has gone.
    let connection = http1::Builder::new()
        .half_close(true)
        .serve_connection(TokioIo::new(stream), host);
    Ok(connection.await?)
}

async fn respond(
    request: hyper::Request<Incoming>,
    answer: Answer,
) -> Result<hyper::Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    // A request that was cut short counts too.
    let body = body.collect().await.unwrap_or_default().to_bytes();
    let (sender, answered) = oneshot::channel();
    thread::Builder::new()
        .spawn(move || _ = sender.send(answer(HttpRequest::from_parts(head, body))))?;
    Ok(answered.await?.map(Full::new))
}
