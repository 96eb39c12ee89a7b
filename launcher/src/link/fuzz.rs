//! The supervisor's reading of a link by itself, for fuzzing. No stable interface.

use std::io;

use tokio::io::{join, sink};
use tokio::task::JoinSet;

use super::messages::{Call, Order, Output, Reply};
use super::{Link, Mode, frames};

/// Takes bytes for all that a first process has sent, and returns how many messages they hold. Stream 1 is an order's, and
/// stream 3 a command's.
pub fn read_link_traffic(bytes: &[u8]) -> io::Result<usize> {
    tokio::runtime::Builder::new_current_thread()
        .build()?
        .block_on(async {
            let ((link, driver), mut readers) = (Link::new(), JoinSet::new());
            let (for_order, for_command) = (link.clone(), link);
            readers.spawn(async move {
                let mut stream = for_order.open(&Order::IsIdle).await?;
                frames::receive::<Reply<u16>>(&mut stream).await.map(drop)
            });
            readers.spawn(async move {
                let mut stream = for_command.open(&Order::IsIdle).await?;
                frames::receive::<Output>(&mut stream).await.map(drop)
            });
            // The two streams are opened and written to before the first byte comes.
            let (mut far_end, near_end) = tokio::io::duplex(64);
            let send = async move {
                for _ in 0..4 {
                    tokio::task::yield_now().await;
                }
                tokio::io::copy(&mut { bytes }, &mut far_end).await
            };
            let accept = |mut stream| {
                _ = readers
                    .spawn(async move { frames::receive::<Call>(&mut stream).await.map(drop) })
            };
            let _ = tokio::join!(
                driver.run(join(near_end, sink()), Mode::Client, accept),
                send
            );
            Ok(readers
                .join_all()
                .await
                .iter()
                .filter(|read| read.is_ok())
                .count())
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A frame of data that opens or acknowledges a stream.
    fn frame(stream: u8, body: &[u8]) -> Vec<u8> {
        let flags = if stream.is_multiple_of(2) { 1 } else { 2 };
        [
            &[0, 0, 0, flags, 0, 0, 0, stream, 0, 0, 0, body.len() as u8],
            body,
        ]
        .concat()
    }

    #[test]
    fn each_kind_of_message_is_reached_and_a_long_one_is_refused() {
        let (call, reply, output) = (
            frame(2, b"\0\0\0\x02\x02P"),
            frame(1, b"\0\0\0\x02\0P"),
            frame(3, b"\0\0\0\x04\0\0\x01x"),
        );
        assert_eq!(
            read_link_traffic(&[call, reply, output].concat()).unwrap(),
            3
        );
        let too_long = [1, 2, 3].map(|stream| frame(stream, b"\xff\xff\xff\xff"));
        assert_eq!(read_link_traffic(&too_long.concat()).unwrap(), 0);
    }
}
