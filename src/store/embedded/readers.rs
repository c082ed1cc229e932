//! A pool of connections that read while the writer writes.
//!
//! Reads wait in a queue, not for a permit: a stream whose reader has stalled would keep its permits.

use std::collections::VecDeque;
use std::num::NonZero;
use std::path::Path;
use std::sync::Arc;
use std::thread::available_parallelism;

use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::oneshot;

use super::database;
use crate::store::{StoreError, StoreResult};

type Read = Box<dyn FnOnce(&Connection) + Send>;

pub struct Readers(Arc<Mutex<Pool>>);

struct Pool {
    /// A stack, so that the connection with the warmest cache goes first.
    idle: Vec<Connection>,
    waiting: VecDeque<Read>,
}

impl Readers {
    pub fn open(file: &Path) -> rusqlite::Result<Self> {
        // More than the cores, since some of them wait for the disk.
        let size = (2 * available_parallelism().map_or(1, NonZero::get)).clamp(4, 16);
        let idle = (0..size).map(|_| database::open_for_reading(file)).collect::<Result<_, _>>()?;
        Ok(Self(Arc::new(Mutex::new(Pool { idle, waiting: VecDeque::new() }))))
    }

    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> StoreResult<T> + Send + 'static,
    ) -> StoreResult<T> {
        let (reply, replied) = oneshot::channel();
        self.submit(Box::new(move |connection| {
            if !reply.is_closed() {
                drop(reply.send(work(connection)));
            }
        }));
        replied.await.map_err(|_| StoreError::Unclear("the embedded store's reader has stopped".into()))?
    }

    fn submit(&self, read: Read) {
        let mut pool = self.0.lock();
        pool.waiting.push_back(read);
        let Some(connection) = pool.idle.pop() else { return };
        drop(pool);
        let pool = Arc::clone(&self.0);
        tokio::task::spawn_blocking(move || serve(&pool, connection));
    }
}

/// Keeps the connection, and its thread, for as long as reads wait.
fn serve(pool: &Mutex<Pool>, connection: Connection) {
    loop {
        let mut pool = pool.lock();
        let Some(read) = pool.waiting.pop_front() else { return pool.idle.push(connection) };
        drop(pool);
        read(&connection);
    }
}
