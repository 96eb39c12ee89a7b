//! A client and a server for the tests to run inside a sandbox. It is no module: `Project::with_probe` compiles it.
//!
//! `probe ask ADDRESS` prints what a server says. `probe serve ADDRESS WORD` prints `ready`, and then says the word to
//! each client. An address is a port on loopback, or else the path of a Unix socket.

use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::unix::net::{UnixListener, UnixStream};

fn ask(address: &str) -> io::Result<String> {
    match address.parse::<u16>() {
        Ok(port) => io::read_to_string(TcpStream::connect((Ipv4Addr::LOCALHOST, port))?),
        Err(_) => io::read_to_string(UnixStream::connect(address)?),
    }
}

fn serve(clients: impl Iterator<Item = io::Result<impl Write>>, word: &str) -> io::Result<()> {
    println!("ready");
    for client in clients {
        let _ = client?.write_all(word.as_bytes());
    }
    Ok(())
}

fn main() -> io::Result<()> {
    let arguments = Vec::from_iter(std::env::args());
    let address = &arguments[2];
    if arguments[1] == "ask" {
        println!("{}", ask(address).unwrap_or("no answer".to_owned()));
        return Ok(());
    }
    match address.parse::<u16>() {
        Ok(port) => serve(
            TcpListener::bind((Ipv4Addr::UNSPECIFIED, port))?.incoming(),
            &arguments[3],
        ),
        Err(_) => serve(UnixListener::bind(address)?.incoming(), &arguments[3]),
    }
}
