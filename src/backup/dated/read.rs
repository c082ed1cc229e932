//! Reads a dated copy as items, and checks it against its seals on the way.

use async_stream::try_stream;
use futures::future::try_join_all;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use super::Vault;
use super::copy::{CopiedBlob, JSON};
use super::ledger::{BLOBS, LAYOUT, Ledger, Tally};
use super::record::{Part, Seal, Storage};
use crate::backup::PartName;
use crate::backup::item::{Item, Items, SMALL_BLOB_BYTES, SMALL_BLOBS_AT_ONCE};
use crate::backup::live::in_blob;
use crate::layout::{Layout, cells};
use crate::model::{Error, ErrorKind, Result};
use crate::store::blob::{self, ContainerName};
use crate::store::{StoredRow, TableName};

impl Vault {
    pub(super) fn read(&self, parts: Vec<Part>) -> Items {
        let vault = self.clone();
        let items = try_stream! {
            for Part { name, storage, seal } in parts {
                let (storage, seal) = storage.zip(seal).ok_or_else(|| damaged("it was never finished").at(&name))?;
                let items = match &storage.container {
                    Some(container) => vault.container(name.as_str(), container, &storage.table, &seal).boxed(),
                    None => vault.collection(&storage.table, &seal).boxed(),
                };
                for await item in items {
                    yield item.map_err(|error| in_copy(error, &name, &storage))?;
                }
            }
        };
        items.boxed()
    }

    fn collection(&self, table: &TableName, seal: &Seal) -> impl Stream<Item = Result<Item>> + Send {
        try_stream! {
            let row = Ledger::rows(self.context(), table, LAYOUT).next().await?;
            let row = row.ok_or_else(|| damaged("its schema is gone"))?;
            let (layout, mut layout_tally) = (parse::<Layout>(&row)?, Tally::default());
            if !layout.schema.fields.iter().all(|field| layout.columns.contains_key(&field.name)) {
                Err(damaged("its schema was altered"))?;
            }
            layout_tally.add(&row.key, &row.columns);
            yield Item::collection(&layout);
            let mut tallies = Vec::new();
            for shard in layout.shards() {
                let (mut rows, mut tally) = (Ledger::rows(self.context(), table, &shard), Tally::default());
                while let Some(row) = rows.next().await? {
                    tally.add(&row.key, &row.columns);
                    yield layout.decode(&row).map_or_else(Item::Unreadable, Item::Entity);
                }
                tallies.push(tally);
            }
            compare(seal, &Seal::of(Some(&layout_tally), &tallies))?;
        }
    }

    fn container(
        &self,
        name: &str,
        container: &ContainerName,
        list: &TableName,
        seal: &Seal,
    ) -> impl Stream<Item = Result<Item>> + Send {
        try_stream! {
            yield Item::Container(name.to_owned());
            let (mut rows, mut tally) = (Ledger::rows(self.context(), list, BLOBS), Tally::default());
            while !rows.is_finished() {
                let mut copies: Vec<CopiedBlob> = Vec::new();
                while copies.len() < SMALL_BLOBS_AT_ONCE {
                    let Some(row) = rows.next().await? else { break };
                    copies.push(parse(&row)?);
                    tally.add(&row.key, &row.columns);
                }
                let held = try_join_all(copies.iter().map(|copy| self.blob_if_small(container, copy))).await?;
                for (copy, held) in copies.iter().zip(held) {
                    tally.totals.bytes = tally.totals.bytes.saturating_add(copy.blob.size);
                    let items = match held {
                        Some(items) => stream::iter(items).map(Ok).boxed(),
                        None => self.blob(container, copy).boxed(),
                    };
                    for await item in items {
                        yield item?;
                    }
                }
            }
            compare(seal, &Seal::of(None, &[tally]))?;
        }
    }

    async fn blob_if_small(&self, container: &ContainerName, copy: &CopiedBlob) -> Result<Option<Vec<Item>>> {
        if copy.blob.size > SMALL_BLOB_BYTES {
            return Ok(None);
        }
        self.blob(container, copy).try_collect().await.map(Some)
    }

    /// Holds back the last block of a blob that was altered, so that no upload of it can finish.
    fn blob(&self, container: &ContainerName, copy: &CopiedBlob) -> impl Stream<Item = Result<Item>> + Send {
        let items = try_stream! {
            let path = container.blob(&copy.blob.name);
            let found = self.blobs.stat(&path).await?.ok_or_else(|| damaged("it is gone"))?;
            if found.size != copy.blob.size {
                Err(damaged(format!("it has {} bytes, and should have {}", found.size, copy.blob.size)))?;
            }
            yield Item::Blob(copy.blob.clone());
            let (mut hash, mut read) = (Sha256::new(), 0);
            for await block in blob::download(&self.blobs, &path, &found.etag, 0..found.size) {
                let block = block?;
                hash.update(&block);
                read += block.len() as u64;
                if read >= found.size && hex::encode(hash.finalize_reset()) != copy.sha256 {
                    Err(damaged("its bytes were altered"))?;
                }
                yield Item::Data(block);
            }
        };
        items.map_err(|error| in_blob(error, &copy.blob.name))
    }
}

fn in_copy(error: Error, name: &PartName, storage: &Storage) -> Error {
    let is_gone = error.kind == ErrorKind::CollectionNotFound;
    let error = if is_gone { damaged("its table or container is gone") } else { error };
    error.at(format_args!("the copy of {name} in {}", storage.name()))
}

fn compare(sealed: &Seal, found: &Seal) -> Result<()> {
    match (found.totals.count, sealed.totals.count) {
        (count, expected) if count != expected => {
            Err(damaged(format!("it has {count} rows, and should have {expected}")))
        }
        _ if found != sealed => Err(damaged("a row was altered")),
        _ => Ok(()),
    }
}

fn parse<T: DeserializeOwned>(row: &StoredRow) -> Result<T> {
    let parsed = serde_json::from_str(&cells::read_text(&row.columns, JSON));
    parsed.map_err(|error| damaged(format!("row {} cannot be read: {error}", row.key)))
}

fn damaged(cause: impl Into<String>) -> Error {
    ErrorKind::Damaged.because(cause)
}
