//! The SQLite file: its settings, its schema and its format version.

use std::path::Path;

use rusqlite::{Connection, OpenFlags};

use super::cannot_open;
use crate::model::{ErrorKind, Result};

/// Covers this schema, the row codec and the blob folder.
pub const FORMAT: i64 = 1;

/// Rows keep a rowid: without one, a search would read each large row that it passes in full.
const SCHEMA: &str = "
    CREATE TABLE runs (count INTEGER NOT NULL) STRICT;
    INSERT INTO runs VALUES (0);
    -- A deleted table has no name until its rows are gone.
    CREATE TABLE tables (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE COLLATE NOCASE) STRICT;
    CREATE TABLE rows (
        table_id INTEGER NOT NULL,
        partition_key TEXT NOT NULL,
        row_key TEXT NOT NULL,
        etag INTEGER NOT NULL,
        columns BLOB NOT NULL,
        UNIQUE (table_id, partition_key, row_key)
    ) STRICT;
    CREATE TABLE containers (name TEXT PRIMARY KEY) STRICT;
    CREATE TABLE blobs (
        container TEXT NOT NULL,
        name TEXT NOT NULL,
        file TEXT NOT NULL UNIQUE,
        size INTEGER NOT NULL,
        content_type TEXT NOT NULL,
        modified INTEGER NOT NULL,
        PRIMARY KEY (container, name)
    ) STRICT;";

/// `fullfsync` is for macOS, whose plain fsync stops at the drive's cache. A long log between
/// checkpoints lets a page that many commits touch be copied once.
const WRITER_SETTINGS: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA temp_store = MEMORY;
    PRAGMA cache_size = -32768;
    PRAGMA wal_autocheckpoint = 8192;
    PRAGMA journal_size_limit = 67108864;";

/// Each run of the server has 2^40 ETags of its own, so none repeats and no write has to count them.
const ETAG_BITS_PER_RUN: u32 = 40;

/// Returns the one connection that writes, and the first ETag of this run.
pub fn open_for_writing(file: &Path) -> Result<(Connection, i64)> {
    let connection = Connection::open(file).map_err(cannot_open)?;
    let format: i64 = connection.pragma_query_value(None, "user_version", |row| row.get(0)).map_err(cannot_open)?;
    if format > FORMAT {
        let cause = format!("it has format {format}, and this version of Tabledex reads up to {FORMAT}: upgrade");
        return Err(ErrorKind::NewerFormat.because(cause));
    }
    let run = begin_run(&connection, format).map_err(cannot_open)?;
    Ok((connection, run << ETAG_BITS_PER_RUN))
}

fn begin_run(connection: &Connection, format: i64) -> rusqlite::Result<i64> {
    connection.set_prepared_statement_cache_capacity(32);
    connection.execute_batch(WRITER_SETTINGS)?;
    if format == 0 {
        connection.execute_batch(&format!("BEGIN; {SCHEMA} PRAGMA user_version = {FORMAT}; COMMIT;"))?;
    }
    connection.execute("UPDATE runs SET count = count + 1", [])?;
    connection.query_row("SELECT count FROM runs", [], |row| row.get(0))
}

pub fn open_for_reading(file: &Path) -> rusqlite::Result<Connection> {
    let connection =
        Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.execute_batch("PRAGMA cache_size = -8192")?;
    Ok(connection)
}
