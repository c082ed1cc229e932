//! The one thread that writes. Writes that wait for it share a transaction, and so one fsync.

use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::{io, iter};

use rusqlite::Connection;
use tokio::sync::oneshot;

use crate::store::{StoreError, StoreResult};

/// Bounds how long the first write of a group waits for those behind it.
const GROUP_WRITES: usize = 256;

/// Does its work in the open transaction, or is told why there is none.
type Write = Box<dyn FnOnce(StoreResult<&Connection>, i64) -> Answer + Send>;
/// Tells a write's author its result, given that of the commit.
type Answer = Box<dyn FnOnce(&StoreResult<()>)>;

pub struct Writer {
    queue: Sender<Write>,
    /// After the queue, whose closing ends the thread.
    _thread: Joined,
}

impl Writer {
    pub fn start(connection: Connection, first_etag: i64) -> io::Result<Self> {
        let (queue, writes) = mpsc::channel();
        let thread = thread::Builder::new().name("sqlite-writer".into());
        let thread = thread.spawn(move || serve(&connection, &writes, first_etag))?;
        Ok(Self { queue, _thread: Joined(Some(thread)) })
    }

    /// Queues `work` at once, and resolves when it is on disk. It gets an ETag that no other write
    /// has had. If it fails, it changes nothing.
    pub fn write<T, W>(&self, work: W) -> impl Future<Output = StoreResult<T>> + use<T, W>
    where
        T: Send + 'static,
        W: FnOnce(&Connection, i64) -> StoreResult<T> + Send + 'static,
    {
        let (reply, replied) = oneshot::channel();
        let write: Write = Box::new(move |transaction, etag| {
            let result = transaction.and_then(|connection| all_or_nothing(connection, || work(connection, etag)));
            // A conflict waits for the commit too, since it may rest on an earlier write of the group.
            Box::new(move |committed| drop(reply.send(committed.clone().and(result))))
        });
        // Where the thread is gone this drops `reply`, which the receiver reports.
        drop(self.queue.send(write));
        async { replied.await.map_err(|_| StoreError::Unclear("the embedded store's writer has stopped".into()))? }
    }
}

fn serve(connection: &Connection, writes: &Receiver<Write>, first_etag: i64) {
    let mut etags = first_etag..;
    while let Ok(first) = writes.recv() {
        let begun = run(connection, "BEGIN IMMEDIATE");
        let mut answers = Vec::new();
        for (write, etag) in iter::once(first).chain(writes.try_iter()).take(GROUP_WRITES).zip(&mut etags) {
            answers.push(write(begun.clone().map(|()| connection), etag));
            // SQLite ends the transaction by itself on some errors, such as a full disk.
            if connection.is_autocommit() {
                break;
            }
        }
        let committed = begun.and_then(|()| commit(connection));
        for answer in answers {
            answer(&committed);
        }
    }
}

fn commit(connection: &Connection) -> StoreResult<()> {
    if connection.is_autocommit() {
        return Err(StoreError::Refused("SQLite gave up the transaction: the disk may be full or failing".into()));
    }
    run(connection, "COMMIT").inspect_err(|_| drop(run(connection, "ROLLBACK")))
}

fn all_or_nothing<T>(connection: &Connection, work: impl FnOnce() -> StoreResult<T>) -> StoreResult<T> {
    run(connection, "SAVEPOINT one_write")?;
    let result = work();
    let undone = if result.is_err() { run(connection, "ROLLBACK TO one_write") } else { Ok(()) };
    // Half a write must not be committed with the rest of the group.
    undone.and_then(|()| run(connection, "RELEASE one_write")).inspect_err(|_| drop(run(connection, "ROLLBACK")))?;
    result
}

fn run(connection: &Connection, sql: &str) -> StoreResult<()> {
    connection.prepare_cached(sql)?.execute([])?;
    Ok(())
}

/// Waits for the thread when dropped, so that the database is closed before its lock is released.
struct Joined(Option<JoinHandle<()>>);

impl Drop for Joined {
    fn drop(&mut self) {
        drop(self.0.take().map(JoinHandle::join));
    }
}
