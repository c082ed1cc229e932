//! A pool of connections that read while the writer writes.

use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::available_parallelism;

use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::Semaphore;

use super::{database, off_thread};
use crate::store::StoreResult;

pub struct Readers {
    pool: Arc<Pool>,
    turns: Arc<Semaphore>,
}

struct Pool {
    file: PathBuf,
    /// A stack, so that the connection with the warmest cache goes first.
    idle: Mutex<Vec<Connection>>,
}

impl Readers {
    pub fn new(file: PathBuf) -> Self {
        // More than the cores, since some of them wait for the disk.
        let size = (2 * available_parallelism().map_or(1, NonZero::get)).clamp(4, 32);
        Self { pool: Arc::new(Pool { file, idle: Mutex::default() }), turns: Arc::new(Semaphore::new(size)) }
    }

    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> StoreResult<T> + Send + 'static,
    ) -> StoreResult<T> {
        let turn = Arc::clone(&self.turns).acquire_owned().await;
        let pool = Arc::clone(&self.pool);
        off_thread(move || {
            let _turn = turn;
            let idle = pool.idle.lock().pop();
            let connection = idle.map_or_else(|| database::open_for_reading(&pool.file), Ok)?;
            let result = work(&connection);
            pool.idle.lock().push(connection);
            result
        })
        .await
    }
}
