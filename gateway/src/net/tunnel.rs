//! Copies between a client and a host whose traffic is not read.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, split};

use super::Stream;

/// The two sizes of the buffer for one direction, in bytes. It gets the larger once a read has filled the smaller.
const SMALLEST: usize = 4 << 10;
const LARGEST: usize = 96 << 10;

/// Runs until both directions have ended.
pub(crate) async fn tunnel(client: impl Stream, host: impl Stream) -> io::Result<()> {
    let ((from_client, to_client), (from_host, to_host)) = (split(client), split(host));
    tokio::try_join!(copy(from_client, to_host), copy(from_host, to_client)).map(drop)
}

async fn copy(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) -> io::Result<()> {
    let mut buffer = Vec::with_capacity(SMALLEST);
    while from.read_buf(&mut buffer).await? > 0 {
        to.write_all(&buffer).await?;
        to.flush().await?;
        if buffer.len() == SMALLEST && buffer.capacity() == SMALLEST {
            buffer = Vec::with_capacity(LARGEST);
        }
        buffer.clear();
    }
    to.shutdown().await
}
