//! Relays a WebSocket, and masks secrets in the server's messages.

use std::io;

use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{
    AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, BufWriter,
};

use crate::scrub::Scrubber;

pub(crate) async fn relay(
    client: OnUpgrade,
    server: OnUpgrade,
    scrubber: Scrubber,
) -> io::Result<()> {
    let (client, server) = tokio::try_join!(client, server).map_err(io::Error::other)?;
    let (mut from_client, to_client) = tokio::io::split(TokioIo::new(client));
    let (from_server, mut to_server) = tokio::io::split(TokioIo::new(server));
    let upward = async {
        tokio::io::copy(&mut from_client, &mut to_server).await?;
        to_server.shutdown().await
    };
    tokio::try_join!(upward, copy_frames(from_server, to_client, scrubber)).map(drop)
}

/// Copies frames until the server closes. Nothing is held back past the end of a frame.
async fn copy_frames(
    from: impl AsyncRead + Unpin,
    to: impl AsyncWrite + Unpin,
    mut scrubber: Scrubber,
) -> io::Result<()> {
    let (mut from, mut to) = (BufReader::new(from), BufWriter::new(to));
    while !from.fill_buf().await?.is_empty() {
        let start = from.read_u16().await?;
        // A server may not mask a frame, and no extension was agreed on. Either would hide the payload.
        if start & 0x7080 != 0 {
            return Err(io::ErrorKind::InvalidData.into());
        }
        to.write_u16(start).await?;
        let mut length = u64::from(start & 0x7f);
        if length >= 126 {
            let mut bytes = [0; 8];
            let digits = &mut bytes[if length == 126 { 6 } else { 0 }..];
            from.read_exact(digits).await?;
            to.write_all(digits).await?;
            length = u64::from_be_bytes(bytes);
        }
        let mut payload = (&mut from).take(length);
        while let chunk @ [_, ..] = payload.fill_buf().await? {
            let count = chunk.len();
            to.write_all(&scrubber.push(chunk)).await?;
            payload.consume(count);
        }
        to.write_all(&scrubber.finish()).await?;
        to.flush().await?;
    }
    to.shutdown().await
}
