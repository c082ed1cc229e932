//! Blobs and web sessions.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use futures::{TryStreamExt, stream};
use tokio_util::io::StreamReader;

use super::*;

#[tokio::test]
async fn a_blob_is_replaced_whole_or_not_at_all() {
    let (_server, client) = connect().await;
    let container = client.container("files");
    let content: Vec<u8> = (0..1_500_000_u32).map(|number| (number % 251) as u8).collect();
    let blob = container.upload("a/b.png").send(&content[..]).await.unwrap();
    assert_eq!((blob.size, blob.content_type.as_str()), (1_500_000, "image/png"));

    let broken = StreamReader::new(stream::iter([Ok(Bytes::from(content.clone())), Err(io::Error::other("torn"))]));
    assert!(container.upload("a/b.png").send(broken).await.unwrap_err().message.contains("torn"));
    assert_eq!(reason(container.upload("a/b.png").create_only().send(&b"x"[..]).await), ErrorReason::AlreadyExists);
    assert!(container.download("a/b.png").try_collect::<Vec<_>>().await.unwrap().concat() == content);

    container.upload("empty").send(&b""[..]).await.unwrap();
    assert_eq!(container.list("a/").try_collect().await, Ok(vec![blob]));
    assert_eq!(container.delete("a/b.png").await, Ok(true));
    assert_eq!(container.stat("a/b.png").await, Ok(None));
}

#[tokio::test]
async fn a_session_lasts_from_sign_in_to_sign_out() {
    let (_server, client) = connect().await;
    let (sessions, minute) = (client.sessions(), Duration::from_secs(60));
    let mut stale = sessions.create("guest").await.unwrap();
    let mut held = sessions.lock(stale.id(), minute, Duration::ZERO).await.unwrap().unwrap();
    assert_eq!(reason(sessions.lock(stale.id(), minute, Duration::ZERO).await), ErrorReason::Locked);
    held.data = "signed in".into();
    sessions.save(&mut held).await.unwrap();
    sessions.touch(&mut stale).await.unwrap();
    assert!(sessions.save(&mut stale).await.unwrap_err().is_conflict());

    sessions.regenerate(&mut held).await.unwrap();
    assert!(sessions.load(stale.id()).await.unwrap().is_none());
    assert_eq!(sessions.load(held.id()).await.unwrap().unwrap().data, "signed in");
    assert!(!format!("{held:?}").contains(held.id()));
    sessions.destroy(held.id()).await.unwrap();
    assert_eq!(reason(sessions.save(&mut held).await), ErrorReason::NotFound);
}
