//! Keeps the bytes of a call, in both directions, within the limits.

use std::sync::Arc;

use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tonic::Status;
use tonic::body::Body;

use super::limits::{LONG_STREAM_BYTES, Room};
use crate::model::{Error, ErrorKind, Result};

pub const MESSAGE_BYTES: usize = 16 << 20;

/// Follows gRPC's framing: a flag byte, a four-byte length, and that many bytes.
#[derive(Default)]
struct Framing {
    prefix: Vec<u8>,
    remaining: usize,
}

impl Framing {
    /// The length of the longest message that `chunk` declares.
    fn longest(&mut self, mut chunk: &[u8]) -> usize {
        let mut longest = 0;
        loop {
            let skipped = self.remaining.min(chunk.len());
            self.remaining -= skipped;
            let Some((byte, rest)) = chunk[skipped..].split_first() else { return longest };
            chunk = rest;
            self.prefix.push(*byte);
            if let [_, a, b, c, d] = self.prefix[..] {
                self.remaining = u32::from_be_bytes([a, b, c, d]) as usize;
                longest = longest.max(self.remaining);
                self.prefix.clear();
            }
        }
    }
}

/// Refuses a request message by its declared length, before its bytes are buffered.
pub fn bounded(body: Body, room: Arc<Room>) -> Body {
    let (mut framing, mut received) = (Framing::default(), 0);
    let frames = futures::StreamExt::map(body.into_data_stream(), move |chunk| -> Result<_, Status> {
        // tonic reads CANCELLED as the end of the stream, which would pass half an upload for a whole one.
        let chunk = chunk.map_err(|_| ErrorKind::Unavailable.because("the request was cut off"))?;
        let length = framing.longest(&chunk);
        if length > MESSAGE_BYTES {
            return Err(Error::limit(format!("a message of {length} bytes is over the limit of 16 MiB")).into());
        }
        received = LONG_STREAM_BYTES.min(received + chunk.len());
        room.fit(length.max(received))?;
        Ok(Frame::data(chunk))
    });
    Body::new(StreamBody::new(frames))
}

/// Keeps `held` until the replies have left, so that a call whose caller does not read still counts.
pub fn holding(replies: Body, held: impl Send + 'static) -> Body {
    let mut held = Some(held);
    Body::new(replies.map_frame(move |frame| {
        // Before the caller sees the end, and can start its next call.
        held.take_if(|_| frame.is_trailers());
        frame
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_each_length_however_the_bytes_are_cut() {
        let wire =
            [&[0, 0, 0, 0, 2, 255, 255][..], &[0, 0, 0, 0, 0], &[0, 0, 0, 1, 0, 255, 255, 255, 255, 255]].concat();
        for size in 1..=wire.len() {
            let mut framing = Framing::default();
            assert_eq!(wire.chunks(size).map(|chunk| framing.longest(chunk)).max(), Some(256), "chunks of {size}");
        }
    }
}
