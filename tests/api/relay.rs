//! A TCP relay on loopback, through which a test can count connections and stall them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::harness::Storage;

pub async fn free_port() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

pub struct Relay {
    pub address: String,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    is_stalled: watch::Sender<bool>,
    connections: AtomicUsize,
}

impl Relay {
    pub async fn to(target: &str) -> Self {
        let ((listener, address), state) = (free_port().await, Arc::new(State::default()));
        let (target, shared) = (target.to_owned(), state.clone());
        tokio::spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                shared.connections.fetch_add(1, Ordering::Relaxed);
                tokio::spawn(pass(near, TcpStream::connect(&target).await.unwrap(), shared.is_stalled.subscribe()));
            }
        });
        Self { address, state }
    }

    /// Goes between `storage`'s servers and Azurite's table service.
    pub async fn before_tables(storage: &mut Storage) -> Self {
        let text = storage.connection_string.as_mut().unwrap();
        let tables = text.split("TableEndpoint=http://").nth(1).unwrap().split('/').next().unwrap();
        let relay = Self::to(tables).await;
        *text = text.replace(tables, &relay.address);
        relay
    }

    pub fn connections(&self) -> usize {
        self.state.connections.load(Ordering::Relaxed)
    }

    /// While stalled, requests get no reply. Their connections are closed when the stall ends.
    pub fn stall(&self, is_stalled: bool) {
        self.state.is_stalled.send_replace(is_stalled);
    }
}

async fn pass(mut near: TcpStream, mut far: TcpStream, mut is_stalled: watch::Receiver<bool>) {
    tokio::select! {
        biased;
        () = async { drop(is_stalled.wait_for(|stalled| *stalled).await) } => {}
        _ = copy_bidirectional(&mut near, &mut far) => return,
    }
    is_stalled.wait_for(|stalled| !stalled).await.ok();
}
