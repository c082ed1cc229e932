//! Sends a file as a stream of messages, with one chunk in memory at a time.

use std::path::Path;

use anyhow::{Context, Result};
use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Response, Status};

use super::output;
use crate::client;

const CHUNK_BYTES: usize = 512 * 1024;

/// `message` is given each chunk, and whether it is the last. A path of `-` is standard input.
pub async fn upload<Message, Reply>(
    path: &Path,
    mut message: impl FnMut(Bytes, bool) -> Message,
    call: impl AsyncFnOnce(ReceiverStream<Message>) -> Result<Response<Reply>, Status>,
) -> Result<Reply> {
    let unreadable = || format!("cannot read {}", path.display());
    let (mut input, size): (Box<dyn AsyncRead + Unpin>, _) = if path == Path::new("-") {
        (Box::new(tokio::io::stdin()), None)
    } else {
        let file = tokio::fs::File::open(path).await.with_context(unreadable)?;
        let size = file.metadata().await.with_context(unreadable)?.len();
        (Box::new(file), Some(size))
    };
    let progress = output::byte_progress(size);
    let (messages, outgoing) = mpsc::channel(1);
    let read = async {
        // Owned here, so that the stream ends with this block.
        let messages = messages;
        loop {
            let mut data = Vec::with_capacity(CHUNK_BYTES);
            let length = (&mut input).take(CHUNK_BYTES as u64).read_to_end(&mut data).await.with_context(unreadable)?;
            let last = length < CHUNK_BYTES;
            // Where the call has ended, its own result says why.
            if messages.send(message(data.into(), last)).await.is_err() || last {
                return anyhow::Ok(());
            }
            progress.inc(length as u64);
        }
    };
    let send = async { Ok(call(ReceiverStream::new(outgoing)).await.map_err(client::Error::from)?.into_inner()) };
    Ok(tokio::try_join!(read, send)?.1)
}
