//! Copies one part into the storage claimed for it, from wherever its ledgers say that it had got to.

use std::pin::pin;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::time::{Instant, sleep_until};

use super::Vault;
use super::ledger::{APPEND_BYTES, APPEND_ROWS, BLOBS, LAYOUT, Ledger, Position, Tally};
use super::record::Seal;
use crate::backup::Backups;
use crate::backup::item::BlobHead;
use crate::backup::live::{BLOB_ATTEMPTS, in_blob, keeps_changing};
use crate::catalog::Collection;
use crate::layout::{Header, cells, keys};
use crate::model::{ErrorKind, Result};
use crate::store::blob::{self, BlobInfo, BlobPath, ContainerName, Listing, Precondition, Upload};
use crate::store::{Columns, KeyRange, Row, RowReader, Scan, StoreError, TableName, limits};

const SHARDS_AT_ONCE: usize = 4;
/// Each holds a few blocks in memory.
const BLOBS_AT_ONCE: usize = 4;
/// Half of what Azure gives a partition, which leaves the rest for callers.
const ROWS_A_SECOND: u32 = 1_000;

/// The column of a row that holds a layout or a [`CopiedBlob`].
pub const JSON: &str = "json";

/// The serde form is part of the stored format.
#[derive(Serialize, Deserialize)]
pub struct CopiedBlob {
    pub blob: BlobHead,
    pub sha256: String,
}

impl Backups {
    /// The entities' own rows go as they are. A restore makes the index and search rows anew.
    pub(super) async fn copy_collection(&self, vault: &Vault, from: &Collection, to: &TableName) -> Result<Seal> {
        let shards = stream::iter(from.shards()).map(|shard| self.copy_shard(vault, from, shard, to));
        let shards: Vec<_> = shards.buffered(SHARDS_AT_ONCE).try_collect().await?;
        let mut ledger = Ledger::open(vault.context(), to, LAYOUT).await?;
        if !ledger.is_finished() {
            // Taken last, since a layout reads the rows of all earlier ones and of no later one.
            let latest = self.catalog.reload(&from.id).await?;
            if latest.table != from.table {
                return Err(ErrorKind::CollectionNotFound.because("it was dropped during the backup"));
            }
            ledger.append(vec![json_row(LAYOUT.to_owned(), &latest.layout)], 0, Position::End).await?;
        }
        Ok(Seal::of(Some(&ledger.head.tally), &shards))
    }

    async fn copy_shard(&self, vault: &Vault, from: &Collection, shard: String, to: &TableName) -> Result<Tally> {
        let context = self.context();
        let mut ledger = Ledger::open(vault.context(), to, &shard).await?;
        let mut range = KeyRange::prefix(keys::ENTITIES);
        range.start = ledger.head.position.resume_from().unwrap_or(range.start);
        let mut reader = RowReader::new(&context.store, Scan::new(&from.table, &shard, range).limit(APPEND_ROWS));
        let mut next = if ledger.is_finished() { None } else { reader.next().await? };
        while !ledger.is_finished() {
            let (began, now) = (Instant::now(), context.clock.now());
            let (mut rows, mut read, mut bytes) = (Vec::new(), 0, 0);
            while let Some(row) = next.take_if(|row| {
                bytes += limits::key_wire_size(&row.key) + limits::columns_wire_size(&row.columns);
                read == 0 || (read < APPEND_ROWS && bytes <= APPEND_BYTES)
            }) {
                read += 1;
                if !Header::read(&row).is_ok_and(|header| header.times.is_expired(now)) {
                    rows.push(Row::new(row.key, row.columns));
                }
                next = reader.next().await?;
            }
            ledger.append(rows, 0, next.as_ref().map_or(Position::End, |row| Position::From(row.key.clone()))).await?;
            // The embedded store has no such ceiling.
            if !context.exclusive {
                sleep_until(began + Duration::from_secs(1) * read as u32 / ROWS_A_SECOND).await;
            }
        }
        Ok(ledger.head.tally)
    }

    pub(super) async fn copy_container(
        &self,
        vault: &Vault,
        from: &ContainerName,
        to: &ContainerName,
        list: &TableName,
    ) -> Result<Seal> {
        let mut ledger = Ledger::open(vault.context(), list, BLOBS).await?;
        while !ledger.is_finished() {
            let continuation = ledger.head.position.resume_from();
            let listing = Listing { limit: APPEND_ROWS, continuation, ..Listing::new(from, "") };
            let page = self.blobs.store.list(&listing).await?;
            let names: Vec<_> = page.entries.iter().map(|entry| entry.name().to_owned()).collect();
            let copies = stream::iter(names).map(|name| async move {
                self.copy_blob(vault, &from.blob(&name), &to.blob(&name)).await.map_err(|error| in_blob(error, &name))
            });
            let copies: Vec<_> = copies.buffered(BLOBS_AT_ONCE).try_collect().await?;
            let numbered = (ledger.head.tally.totals.count..).zip(copies.iter().flatten());
            let rows = numbered.map(|(number, copy)| json_row(format!("{number:012}"), copy)).collect();
            let bytes = copies.iter().flatten().map(|copy| copy.blob.size).sum();
            ledger.append(rows, bytes, page.continuation.map_or(Position::End, Position::From)).await?;
        }
        Ok(Seal::of(None, &[ledger.head.tally]))
    }

    /// `None` where the blob has been deleted. The first copy to land is never replaced, so that no
    /// replica can change one that another has listed.
    async fn copy_blob(&self, vault: &Vault, from: &BlobPath, to: &BlobPath) -> Result<Option<CopiedBlob>> {
        let random = &self.context().random;
        for _ in 0..BLOB_ATTEMPTS {
            if let Some(earlier) = vault.blobs.stat(to).await? {
                return describe(vault, to, &earlier).await.map(Some);
            }
            let Some(live) = self.blobs.store.stat(from).await? else { return Ok(None) };
            let (blob, mut hash) = (BlobHead::from(&live), Sha256::new());
            let content = blob::download(&self.blobs.store, from, &live.etag, 0..live.size)
                .inspect_ok(|block| hash.update(block))
                .map_err(|error| match error {
                    StoreError::Conflict { .. } => ErrorKind::EtagMismatch.because("it changed"),
                    error => error.into(),
                });
            let content_type = blob.content_type.clone();
            let upload =
                Upload { path: to.clone(), id: random.token(), content_type, precondition: Precondition::Absent };
            match blob::upload(&*vault.blobs, random, &upload, content).await {
                Ok(_) => return Ok(Some(CopiedBlob { blob, sha256: hex::encode(hash.finalize()) })),
                Err(error) if matches!(error.kind, ErrorKind::EtagMismatch | ErrorKind::AlreadyExists) => {}
                Err(error) => return Err(error),
            }
        }
        Err(keeps_changing())
    }
}

async fn describe(vault: &Vault, path: &BlobPath, copy: &BlobInfo) -> Result<CopiedBlob> {
    let mut blocks = pin!(blob::download(&vault.blobs, path, &copy.etag, 0..copy.size));
    let mut hash = Sha256::new();
    while let Some(block) = blocks.try_next().await? {
        hash.update(block);
    }
    Ok(CopiedBlob { blob: copy.into(), sha256: hex::encode(hash.finalize()) })
}

fn json_row(key: String, value: &impl Serialize) -> Row {
    let mut columns = Columns::new();
    cells::write_text(&mut columns, JSON, &serde_json::json!(value).to_string());
    Row::new(key, columns)
}
