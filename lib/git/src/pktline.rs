//! git's pkt-line framing: four hex digits of length, then the data.
//!
//! `gix-packetline` does not fit: it rejects the empty line `0004`, which git sends for an empty push option.

use std::io::{self, BufRead, Read};

pub const FLUSH: &[u8] = b"0000";
pub const DELIMITER: &[u8] = b"0001";
/// The most data that one packet can hold, in bytes.
const MAX_DATA: usize = 65516;

/// The streams that share a connection under `side-band-64k`.
#[derive(Clone, Copy)]
pub enum Band {
    Data = 1,
    Progress = 2,
}

/// What one pkt-line holds.
#[derive(Debug, PartialEq, Eq)]
pub enum Packet {
    Flush,
    Delimiter,
    Data(Vec<u8>),
}

/// The error for input that does not follow git's protocol.
pub fn invalid(why: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.into())
}

/// Reads one packet, and nothing beyond it.
pub fn read(input: &mut impl Read) -> io::Result<Packet> {
    let (mut digits, mut length) = ([0; 4], [0; 2]);
    input.read_exact(&mut digits)?;
    hex::decode_to_slice(digits, &mut length)
        .map_err(|_| invalid("it is not in git's pkt-line format"))?;
    match usize::from(u16::from_be_bytes(length)) {
        0 => Ok(Packet::Flush),
        1 => Ok(Packet::Delimiter),
        length if (4..=MAX_DATA + 4).contains(&length) => {
            let mut data = vec![0; length - 4];
            input.read_exact(&mut data)?;
            Ok(Packet::Data(data))
        }
        _ => Err(invalid("a pkt-line has an impossible length")),
    }
}

/// The next line without its line feed, or `None` at a flush.
pub fn read_line(input: &mut impl Read) -> io::Result<Option<Vec<u8>>> {
    match read(input)? {
        Packet::Flush => Ok(None),
        Packet::Delimiter => Err(invalid("it has a delimiter where a line belongs")),
        Packet::Data(mut line) => {
            line.pop_if(|last| *last == b'\n');
            Ok(Some(line))
        }
    }
}

/// The lines up to the next flush, as text. A server's `ERR` line becomes an error.
pub fn read_lines(input: &mut impl Read) -> io::Result<Vec<String>> {
    let mut lines = Vec::new();
    while let Some(line) = read_line(input)? {
        let line = String::from_utf8_lossy(&line).into_owned();
        if let Some(said) = line.strip_prefix("ERR ") {
            return Err(io::Error::other(format!("the forge said: {said}")));
        }
        lines.push(line);
    }
    Ok(lines)
}

/// One line. What does not fit in a packet is cut off.
pub fn line(text: impl AsRef<[u8]>) -> Vec<u8> {
    let text = text.as_ref();
    packet(&[&text[..text.len().min(MAX_DATA - 1)], b"\n"])
}

/// `data` in as many packets of one band as it takes.
pub fn on_band(band: Band, data: &[u8]) -> Vec<u8> {
    // The size that `side-band` allows as well as `side-band-64k`.
    data.chunks(995)
        .flat_map(|chunk| packet(&[&[band as u8], chunk]))
        .collect()
}

fn packet(parts: &[&[u8]]) -> Vec<u8> {
    let data = parts.concat();
    [format!("{:04x}", data.len() + 4).into_bytes(), data].concat()
}

/// The data band of a multiplexed reply, up to its flush.
pub fn read_data_band(input: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut data = Vec::new();
    while let Packet::Data(packet) = read(input)? {
        match packet.split_first() {
            Some((1, part)) => data.extend(part),
            Some((2, _)) => {}
            _ => return Err(invalid("the forge reported an error")),
        }
    }
    Ok(data)
}
