//! Blobs as files that never change. A file is named after the upload that wrote it, never after
//! the blob, so no blob name reaches the file system. That name is the blob's ETag too.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use bytes::Bytes;
use chrono::{DateTime, SubsecRound, Utc};
use rusqlite::{Connection, OptionalExtension};

use super::{EmbeddedStore, off_thread, sync_folder};
use crate::store::blob::{
    BlobInfo, BlobPage, BlobPath, BlobStore, ContainerName, Content, Listing, Precondition, Upload,
};
use crate::store::limits::BLOCK_BYTES;
use crate::store::{Conflict, ETag, StoreError, StoreResult};

impl EmbeddedStore {
    /// Where an upload gathers its bytes.
    fn partial_file(&self, upload: &Upload) -> PathBuf {
        self.blob_folder.join(&upload.id).with_extension("part")
    }

    /// A file that stays is only waste, which the next start removes.
    async fn remove_files(&self, files: Vec<String>) -> StoreResult<()> {
        let folder = self.blob_folder.clone();
        off_thread(move || {
            files.iter().for_each(|file| drop(fs::remove_file(folder.join(file))));
            Ok(())
        })
        .await
    }
}

#[async_trait]
impl BlobStore for EmbeddedStore {
    async fn create_container(&self, container: &ContainerName) -> StoreResult<()> {
        let container = container.clone();
        let create = move |connection: &Connection, _| {
            let created = connection.execute("INSERT OR IGNORE INTO containers VALUES (?1)", [container.as_str()])?;
            if created == 1 { Ok(()) } else { Err(StoreError::NameTaken) }
        };
        self.writer.write(create).await
    }

    async fn delete_container(&self, container: &ContainerName) -> StoreResult<()> {
        let container = container.clone();
        let delete = move |connection: &Connection, _| {
            connection.execute("DELETE FROM containers WHERE name = ?1", [container.as_str()])?;
            let mut delete = connection.prepare("DELETE FROM blobs WHERE container = ?1 RETURNING file")?;
            Ok(delete.query_map([container.as_str()], |row| row.get(0))?.collect::<Result<_, _>>()?)
        };
        self.remove_files(self.writer.write(delete).await?).await
    }

    async fn stat(&self, path: &BlobPath) -> StoreResult<Option<BlobInfo>> {
        let path = path.clone();
        self.readers.read(move |connection| find(connection, &path)).await
    }

    async fn list(&self, listing: &Listing) -> StoreResult<BlobPage> {
        let listing = listing.clone();
        let list = move |connection: &Connection| {
            require_container(connection, &listing.container)?;
            listing.answer(|from| seek(connection, &listing.container, from))
        };
        self.readers.read(list).await
    }

    async fn read(&self, path: &BlobPath, etag: &ETag, range: Range<u64>) -> StoreResult<Bytes> {
        let (path, pinned) = (path.clone(), Precondition::Matches(etag.clone()));
        let file = self.blob_folder.join(&etag.0);
        let open = move |connection: &Connection| {
            check(connection, &path, &pinned)?;
            // The file goes missing where the blob was replaced just now, which a second check tells.
            File::open(file).or_else(|error| check(connection, &path, &pinned).and(Err(error.into())))
        };
        let mut file = self.readers.read(open).await?;
        let mut bytes = vec![0; (range.end - range.start) as usize];
        off_thread(move || {
            file.seek(SeekFrom::Start(range.start))?;
            file.read_exact(&mut bytes)?;
            Ok(bytes.into())
        })
        .await
    }

    async fn stage(&self, upload: &Upload, block: u64, bytes: Bytes) -> StoreResult<()> {
        let file = self.partial_file(upload);
        off_thread(move || Ok(write_block(&file, block, &bytes)?)).await
    }

    async fn put(&self, upload: &Upload, content: &Content) -> StoreResult<BlobInfo> {
        let blob = upload.written(content, ETag(upload.id.clone()), Utc::now().trunc_subsecs(0));
        let (partial, file) = (self.partial_file(upload), self.blob_folder.join(&upload.id));
        let (folder, content) = (self.blob_folder.clone(), content.clone());
        off_thread(move || {
            if let Content::Whole(bytes) = content {
                write_block(&partial, 0, &bytes)?;
            }
            File::options().write(true).open(&partial)?.sync_all()?;
            fs::rename(&partial, file)?;
            Ok(sync_folder(&folder)?)
        })
        .await
        .inspect_err(|_| self.abandon(upload))?;

        let (owned, new) = (upload.clone(), blob.clone());
        let swap = move |connection: &Connection, _| {
            let old = check(connection, &owned.path, &owned.precondition)?;
            let (container, size) = (owned.path.container.as_str(), new.size.cast_signed());
            let row = (container, &new.name, &owned.id, size, &new.content_type, new.modified.timestamp());
            connection.prepare_cached("INSERT OR REPLACE INTO blobs VALUES (?1, ?2, ?3, ?4, ?5, ?6)")?.execute(row)?;
            Ok(old)
        };
        let swapped = self.writer.write(swap).await;
        let unused = match &swapped {
            Ok(old) => old.as_ref().map(|old| old.0.clone()),
            Err(error) if error.is_transient() => None,
            Err(_) => Some(upload.id.clone()),
        };
        self.remove_files(Vec::from_iter(unused)).await?;
        swapped.map(|_| blob)
    }

    fn abandon(&self, upload: &Upload) {
        drop(fs::remove_file(self.partial_file(upload)));
    }

    async fn delete(&self, path: &BlobPath, etag: Option<&ETag>) -> StoreResult<()> {
        let (path, precondition) = (path.clone(), etag.cloned().map_or(Precondition::None, Precondition::Matches));
        let delete = move |connection: &Connection, _| {
            let ETag(file) = check(connection, &path, &precondition)?.ok_or(Conflict::Missing)?;
            connection.prepare_cached("DELETE FROM blobs WHERE file = ?1")?.execute([&file])?;
            Ok(vec![file])
        };
        self.remove_files(self.writer.write(delete).await?).await
    }
}

/// Only the first block creates the file, so that a late one cannot bring back an abandoned upload.
fn write_block(file: &Path, block: u64, bytes: &[u8]) -> io::Result<()> {
    let mut file = File::options().write(true).create(block == 0).truncate(false).open(file)?;
    file.seek(SeekFrom::Start(block * BLOCK_BYTES as u64))?;
    file.write_all(bytes)
}

fn require_container(connection: &Connection, container: &ContainerName) -> StoreResult<()> {
    let exists = connection.prepare_cached("SELECT 1 FROM containers WHERE name = ?1")?.exists([container.as_str()])?;
    if exists { Ok(()) } else { Err(StoreError::Absent) }
}

/// Returns the blob's ETag, if it exists.
fn check(connection: &Connection, path: &BlobPath, precondition: &Precondition) -> StoreResult<Option<ETag>> {
    require_container(connection, &path.container)?;
    let etag = find(connection, path)?.map(|blob| blob.etag);
    precondition.check(etag.as_ref())?;
    Ok(etag)
}

fn find(connection: &Connection, path: &BlobPath) -> StoreResult<Option<BlobInfo>> {
    Ok(seek(connection, &path.container, &path.name)?.filter(|blob| blob.name == path.name))
}

fn seek(connection: &Connection, container: &ContainerName, from: &str) -> StoreResult<Option<BlobInfo>> {
    let mut select = connection.prepare_cached(
        "SELECT name, size, content_type, file, modified FROM blobs
         WHERE container = ?1 AND name >= ?2 ORDER BY name LIMIT 1",
    )?;
    let blob = |row: &rusqlite::Row<'_>| {
        Ok(BlobInfo {
            name: row.get(0)?,
            size: row.get::<_, i64>(1)?.cast_unsigned(),
            content_type: row.get(2)?,
            etag: ETag(row.get(3)?),
            modified: DateTime::from_timestamp(row.get(4)?, 0).unwrap_or_default(),
            upload: row.get(3)?,
        })
    };
    Ok(select.query_row([container.as_str(), from], blob).optional()?)
}

/// Removes what broken uploads and crashes left. Files that no upload could have named are not ours.
pub(super) fn remove_unused_files(connection: &Connection, folder: &Path) -> StoreResult<()> {
    let mut used = connection.prepare("SELECT 1 FROM blobs WHERE file = ?1")?;
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let ours = hex::decode(name.trim_end_matches(".part")).is_ok_and(|id| id.len() == 12);
        if ours && !used.exists([&name])? {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}
