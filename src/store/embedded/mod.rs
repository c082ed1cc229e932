//! A durable store in one folder: rows in SQLite, and each blob's bytes in a file.

mod blobs;
mod codec;
mod database;
mod readers;
mod tables;
#[cfg(test)]
mod tests;
mod writer;

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use readers::Readers;
use writer::Writer;

use super::StoreError;
use crate::model::{Error, ErrorKind, Result};

pub struct EmbeddedStore {
    readers: Readers,
    /// Closed after the readers, so that it folds the log into the database.
    writer: Writer,
    blob_folder: PathBuf,
    /// Released last, or by the system when the process dies.
    _lock: File,
}

impl EmbeddedStore {
    pub fn open(folder: &Path) -> Result<Self> {
        Self::open_in(folder).map_err(|error| error.at(format_args!("data folder {}", folder.display())))
    }

    fn open_in(folder: &Path) -> Result<Self> {
        let blob_folder = folder.join("blobs");
        fs::create_dir_all(&blob_folder).map_err(cannot_open)?;
        let lock = File::create(folder.join("tabledex.lock")).map_err(cannot_open)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => ErrorKind::Locked.because("another Tabledex server is using it"),
            TryLockError::Error(error) => cannot_open(error),
        })?;

        let file = folder.join("tabledex.sqlite");
        let (connection, first_etag) = database::open_for_writing(&file)?;
        sync_folder(folder).map_err(cannot_open)?;
        // Finish what a crash cut short.
        while tables::purge_some(&connection).map_err(cannot_open)? {}
        blobs::remove_unused_files(&connection, &blob_folder).map_err(cannot_open)?;

        let writer = Writer::start(connection, first_etag).map_err(cannot_open)?;
        Ok(Self { readers: Readers::open(&file).map_err(cannot_open)?, writer, blob_folder, _lock: lock })
    }
}

fn cannot_open(cause: impl ToString) -> Error {
    ErrorKind::Internal.because(cause.to_string())
}

/// Makes the names of new files durable. Windows has no such call, and journals them anyway.
fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::ErrorCode::{DatabaseBusy, DatabaseLocked, SystemIoFailure};
        match error.sqlite_error_code() {
            Some(DatabaseBusy | DatabaseLocked | SystemIoFailure) => Self::Unclear(error.to_string()),
            _ => Self::Refused(error.to_string()),
        }
    }
}

impl From<io::Error> for StoreError {
    fn from(error: io::Error) -> Self {
        Self::Refused(error.to_string())
    }
}

/// Runs work that waits for the disk away from the threads that serve calls.
async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, StoreError> + Send + 'static,
) -> Result<T, StoreError> {
    tokio::task::spawn_blocking(work).await.map_err(|error| StoreError::Unclear(error.to_string()))?
}
