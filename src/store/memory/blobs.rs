//! Containers as ordered maps.

use std::collections::BTreeMap;
use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;

use crate::model::Timestamp;
use crate::store::blob::{
    BlobInfo, BlobPage, BlobPath, BlobStore, ContainerName, Content, Listing, Precondition, Upload,
};
use crate::store::{Conflict, ETag, StoreError, StoreResult};

#[derive(Default)]
struct Container {
    blobs: BTreeMap<String, (BlobInfo, Bytes)>,
    /// By upload, then block.
    staged: BTreeMap<String, BTreeMap<u64, Bytes>>,
}

impl Container {
    fn check(&self, name: &str, precondition: &Precondition) -> StoreResult<()> {
        precondition.check(self.blobs.get(name).map(|(blob, _)| &blob.etag))
    }
}

#[derive(Default)]
pub struct MemoryBlobs(Mutex<BTreeMap<ContainerName, Container>>);

impl MemoryBlobs {
    fn with<T>(&self, name: &ContainerName, work: impl FnOnce(&mut Container) -> StoreResult<T>) -> StoreResult<T> {
        work(self.0.lock().get_mut(name).ok_or(StoreError::Absent)?)
    }
}

#[async_trait]
impl BlobStore for MemoryBlobs {
    async fn create_container(&self, container: &ContainerName) -> StoreResult<()> {
        let mut containers = self.0.lock();
        if containers.contains_key(container) {
            return Err(StoreError::NameTaken);
        }
        containers.insert(container.clone(), Container::default());
        Ok(())
    }

    async fn delete_container(&self, container: &ContainerName) -> StoreResult<()> {
        self.0.lock().remove(container);
        Ok(())
    }

    async fn stat(&self, path: &BlobPath) -> StoreResult<Option<BlobInfo>> {
        Ok(self.0.lock().get(&path.container).and_then(|container| Some(container.blobs.get(&path.name)?.0.clone())))
    }

    async fn list(&self, listing: &Listing) -> StoreResult<BlobPage> {
        self.with(&listing.container, |container| {
            listing.answer(|from| Ok(container.blobs.range(from.to_owned()..).next().map(|(_, found)| found.0.clone())))
        })
    }

    async fn read(&self, path: &BlobPath, etag: &ETag, range: Range<u64>) -> StoreResult<Bytes> {
        self.with(&path.container, |container| {
            container.check(&path.name, &Precondition::Matches(etag.clone()))?;
            Ok(container.blobs[&path.name].1.slice(range.start as usize..range.end as usize))
        })
    }

    async fn stage(&self, upload: &Upload, block: u64, bytes: Bytes) -> StoreResult<()> {
        self.with(&upload.path.container, |container| {
            container.staged.entry(upload.id.clone()).or_default().insert(block, bytes);
            Ok(())
        })
    }

    async fn put(&self, upload: &Upload, content: &Content) -> StoreResult<BlobInfo> {
        self.with(&upload.path.container, |container| {
            container.check(&upload.path.name, &upload.precondition)?;
            let bytes = match content {
                Content::Whole(bytes) => bytes.clone(),
                Content::Staged { .. } => {
                    let blocks = container.staged.remove(&upload.id).ok_or(Conflict::Changed)?;
                    blocks.into_values().collect::<Vec<_>>().concat().into()
                }
            };
            let blob = upload.written(content, ETag(upload.id.clone()), Timestamp::UNIX_EPOCH);
            container.blobs.insert(blob.name.clone(), (blob.clone(), bytes));
            Ok(blob)
        })
    }

    async fn delete(&self, path: &BlobPath, etag: Option<&ETag>) -> StoreResult<()> {
        self.with(&path.container, |container| {
            container.check(&path.name, &etag.cloned().map_or(Precondition::None, Precondition::Matches))?;
            container.blobs.remove(&path.name).map(drop).ok_or(Conflict::Missing.into())
        })
    }
}
