//! The sandbox's name server, for programs that know of no proxy. An allowed name gets an address on loopback, at which
//! the first process listens on the allowed ports. Any other name does not exist.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, PoisonError};

use simple_dns::rdata::RData;
use simple_dns::{CLASS, Packet, PacketFlag, QTYPE, RCODE, ResourceRecord, TYPE};
use tokio::net::{TcpListener, UdpSocket};
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;

use super::forward::forward;
use crate::inside::NAME_SERVER;
use crate::link::messages::{Call, Reply};
use crate::link::{Link, frames};

/// Names get the addresses from this one on, up to the end of loopback's range.
const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 77, 1, 0);
const ADDRESSES: u32 = 1 << 22;
/// The most names that are served at once. A wildcard allows any number, and each takes open files.
const MAX_NAMES: usize = 128;
/// The queries that are answered at once.
const MAX_QUERIES: usize = 32;
/// How long a client may keep an answer, in seconds. A person may allow another port at any time.
const LIFETIME: u32 = 1;

#[derive(Default)]
struct Names {
    /// The one that was asked for last is at the end.
    served: VecDeque<Served>,
    /// The number of addresses that have been given out. None is used again soon, since a client may remember it.
    count: u32,
}

struct Served {
    name: String,
    address: Ipv4Addr,
    listeners: BTreeMap<u16, JoinHandle<io::Result<()>>>,
}

impl Drop for Served {
    fn drop(&mut self) {
        self.listeners.values().for_each(JoinHandle::abort);
    }
}

pub(super) async fn start(link: Link) -> io::Result<()> {
    let socket = UdpSocket::bind((NAME_SERVER, 53)).await?;
    tokio::spawn(serve(Arc::new(socket), link));
    Ok(())
}

async fn serve(socket: Arc<UdpSocket>, link: Link) {
    let (names, places) = (
        Arc::new(Mutex::default()),
        Arc::new(Semaphore::new(MAX_QUERIES)),
    );
    while let Ok(place) = Arc::clone(&places).acquire_owned().await {
        let mut query = vec![0; 1024];
        let Ok((length, client)) = socket.recv_from(&mut query).await else {
            continue;
        };
        let (socket, names, link) = (Arc::clone(&socket), Arc::clone(&names), link.clone());
        tokio::spawn(async move {
            let address_of = |name| address_of(name, &names, &link);
            if let Some(reply) = answer_query(&query[..length], address_of).await {
                let _ = socket.send_to(&reply, client).await;
            }
            drop(place);
        });
    }
}

/// The reply to a query. Only one for an IPv4 address is decided, and every other kind of record is just missing.
pub(crate) async fn answer_query<F: Future<Output = Option<Ipv4Addr>>>(
    query: &[u8],
    address_of: impl FnOnce(String) -> F,
) -> Option<Vec<u8>> {
    let query = Packet::parse(query).ok()?;
    let question = query.questions.first()?;
    let mut reply = Packet::new_reply(query.id());
    reply.set_flags(
        PacketFlag::AUTHORITATIVE_ANSWER
            | PacketFlag::RECURSION_DESIRED
            | PacketFlag::RECURSION_AVAILABLE,
    );
    reply.questions.push(question.clone());
    if question.qtype == QTYPE::TYPE(TYPE::A) {
        match address_of(question.qname.to_string().to_ascii_lowercase()).await {
            Some(address) => {
                let record = RData::A(address.into());
                reply.answers.push(ResourceRecord::new(
                    question.qname.clone(),
                    CLASS::IN,
                    LIFETIME,
                    record,
                ));
            }
            None => *reply.rcode_mut() = RCODE::NameError,
        }
    }
    reply.build_bytes_vec_compressed().ok()
}

async fn address_of(name: String, names: &Mutex<Names>, link: &Link) -> Option<Ipv4Addr> {
    if name == "localhost" || name.ends_with(".localhost") {
        return Some(Ipv4Addr::LOCALHOST);
    }
    let mut stream = link.open(&Call::Resolve(name.clone())).await.ok()?;
    let ports = frames::receive::<Reply<Vec<u16>>>(&mut stream)
        .await
        .ok()?
        .0
        .ok()?;
    if ports.is_empty() {
        return None;
    }
    let mut names = names.lock().unwrap_or_else(PoisonError::into_inner);
    Some(names.serve(name, &ports, link))
}

impl Names {
    /// Listens on these ports at a name's address. A port that a server of the agent's has at every address is left out.
    fn serve(&mut self, name: String, ports: &[u16], link: &Link) -> Ipv4Addr {
        let position = self.served.iter().position(|own| own.name == name);
        let known = position.and_then(|position| self.served.remove(position));
        let mut served = known.unwrap_or_else(|| {
            self.count = (self.count + 1) % ADDRESSES;
            let address = Ipv4Addr::from_bits(FIRST_ADDRESS.to_bits() + self.count);
            Served {
                name,
                address,
                listeners: BTreeMap::new(),
            }
        });
        let address = served.address;
        for &port in ports {
            if !served.listeners.contains_key(&port)
                && let Ok(listener) = listen((address, port).into())
            {
                let call = Call::Direct(served.name.clone(), port);
                served
                    .listeners
                    .insert(port, tokio::spawn(forward(listener, call, link.clone())));
            }
        }
        self.served.push_back(served);
        if self.served.len() > MAX_NAMES {
            self.served.pop_front();
        }
        address
    }
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let listener = std::net::TcpListener::bind(address)?;
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}
