//! Messages on a byte stream. Each is its length in four bytes, and then its postcard encoding.
//!
//! Both ends are the same build of this program, so the encoding has no version.

use std::io::{self, Read, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// What can be received, with the most bytes that its encoding may have.
pub(crate) trait Message: DeserializeOwned {
    const LIMIT: u32;
}

/// The limit for a message that the host's side has written.
pub(crate) const FROM_THE_HOST: u32 = 64 << 20;

pub(crate) async fn send(
    stream: &mut (impl AsyncWrite + Unpin),
    message: &impl Serialize,
) -> io::Result<()> {
    stream.write_all(&encode(message)?).await
}

/// Reads one message, and nothing that follows it. A call that is cancelled leaves the stream unusable.
pub(crate) async fn receive<T: Message>(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<T> {
    let mut bytes = room_for::<T>(stream.read_u32().await?)?;
    stream.read_exact(&mut bytes).await?;
    decode(&bytes)
}

/// Like [`send`], for a stream that blocks.
pub(crate) fn write(mut stream: impl Write, message: &impl Serialize) -> io::Result<()> {
    stream.write_all(&encode(message)?)
}

/// Like [`receive`], for a stream that blocks.
pub(crate) fn read<T: Message>(mut stream: impl Read) -> io::Result<T> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut bytes = room_for::<T>(u32::from_be_bytes(length))?;
    stream.read_exact(&mut bytes)?;
    decode(&bytes)
}

fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut frame = postcard::to_extend(message, vec![0; 4]).map_err(io::Error::other)?;
    let length = u32::try_from(frame.len() - 4).map_err(io::Error::other)?;
    frame[..4].copy_from_slice(&length.to_be_bytes());
    Ok(frame)
}

fn room_for<T: Message>(length: u32) -> io::Result<Vec<u8>> {
    if length > T::LIMIT {
        return Err(io::Error::other("a message is too long"));
    }
    Ok(vec![0; length as usize])
}

fn decode<T: Message>(bytes: &[u8]) -> io::Result<T> {
    postcard::from_bytes(bytes).map_err(io::Error::other)
}
