//! All that lies beyond the engine's machine: a web server and a name server, in a network
//! namespace of their own. They note what reaches them.

use std::net::{Ipv4Addr, Ipv6Addr, UdpSocket};
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread;

use ai_sandbox_verify::isolate_network;
use ai_sandbox_verify::mock::{Server, Transport, response};
use rustix::thread::UnshareFlags;

use crate::common::Ran;

pub const ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 51, 100, 2);
pub const ADDRESS_V6: &str = "2001:db8::2";
/// Served on the engine's machine itself, on all its addresses.
pub const MACHINE_PORT: u16 = 8000;

#[derive(Clone, Default)]
pub struct Hosts {
    seen: Arc<Mutex<Vec<String>>>,
    web_servers: Arc<Mutex<Vec<Server>>>,
}

impl Hosts {
    /// Links them to the calling thread's namespace, which has to be a test's own.
    pub fn start() -> Self {
        let hosts = Self::default();
        let (machine, beyond) = (rustix::thread::gettid().as_raw_nonzero(), hosts.clone());
        let set_up = move || {
            isolate_network().unwrap();
            sh(&format!(
                "ip link add downlink type veth peer name uplink netns {machine}
                ip address add {ADDRESS}/24 dev downlink
                ip address add {ADDRESS_V6}/64 dev downlink nodad
                ip link set downlink up"
            ));
            for port in [80, 443, 8443] {
                beyond.serve_web(port);
            }
            beyond.serve_names();
        };
        thread::spawn(set_up).join().unwrap();
        sh("ip address add 198.51.100.1/24 dev uplink
            ip address add 2001:db8::1/64 dev uplink nodad
            ip link set uplink up
            echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad");
        hosts.serve_web(MACHINE_PORT);
        hosts
    }

    /// The paths and names that were asked for since the last call, sorted.
    pub fn take_seen(&self) -> Vec<String> {
        let mut seen = std::mem::take(&mut *self.seen.lock().unwrap());
        seen.sort();
        seen.dedup();
        seen
    }

    fn serve_web(&self, port: u16) {
        let (address, seen) = ((Ipv6Addr::UNSPECIFIED, port).into(), self.seen.clone());
        let server = Server::on(address, Transport::Plain, move |request| {
            seen.lock().unwrap().push(request.uri().to_string());
            response(204, &[("Connection", "close")], "")
        });
        self.web_servers.lock().unwrap().push(server.unwrap());
    }

    /// Every name has the web server's IPv4 address.
    fn serve_names(&self) {
        const HEADER: usize = 12;
        let (socket, seen) = (UdpSocket::bind((ADDRESS, 53)).unwrap(), self.seen.clone());
        thread::spawn(move || {
            let mut query = [0; 512];
            while let Ok((_, client)) = socket.recv_from(&mut query) {
                let (mut labels, mut at) = (Vec::new(), HEADER);
                while query[at] != 0 {
                    let end = at + 1 + usize::from(query[at]);
                    labels.push(String::from_utf8_lossy(&query[at + 1..end]));
                    at = end;
                }
                seen.lock().unwrap().push(labels.join("."));
                let wants_address = query[at + 1..at + 3] == [0, 1];
                let mut reply = query[..at + 5].to_vec();
                reply[2..HEADER].copy_from_slice(&[
                    0x81,
                    0x80,
                    0,
                    1,
                    0,
                    wants_address.into(),
                    0,
                    0,
                    0,
                    0,
                ]);
                if wants_address {
                    reply.extend([0xc0, 0x0c, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4]);
                    reply.extend(ADDRESS.octets());
                }
                let _ = socket.send_to(&reply, client);
            }
        });
    }
}

/// Makes the hosts' name server that of the calling thread and its children, in a mount namespace of their own. A
/// supervisor's gateway looks names up as any program on the machine does.
pub fn use_their_name_server(scratch: &Path) {
    let file = scratch.join("resolv.conf");
    std::fs::write(&file, format!("nameserver {ADDRESS}\n")).unwrap();
    #[expect(deprecated, reason = "only unsharing the descriptor table is unsound")]
    rustix::thread::unshare(UnshareFlags::NEWNS).unwrap();
    sh(&format!(
        "mount --make-rslave /; mount --bind {file:?} /etc/resolv.conf"
    ));
}

fn sh(text: &str) {
    Ran::of(Command::new("sh").args(["-ec", text])).succeeded();
}
