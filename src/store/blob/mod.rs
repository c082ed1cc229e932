//! The blob interface. Each call is one request to the Blob service; [`download`] and [`upload`]
//! make streams of them.

mod listing;
mod transfer;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub use listing::{BlobPage, Entry, Listing};
pub use transfer::{download, upload};

use super::{Conflict, ETag, StoreError, StoreResult};
use crate::model::Timestamp;

/// A physical container name.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ContainerName(Arc<str>);

impl ContainerName {
    pub fn new(name: &str) -> Self {
        Self(name.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn blob(&self, name: &str) -> BlobPath {
        BlobPath { container: self.clone(), name: name.to_owned() }
    }
}

impl fmt::Display for ContainerName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BlobPath {
    pub container: ContainerName,
    pub name: String,
}

#[derive(Debug, Clone, PartialEq)]
pub struct BlobInfo {
    pub name: String,
    pub size: u64,
    pub content_type: String,
    pub etag: ETag,
    /// In whole seconds.
    pub modified: Timestamp,
    /// The [`Upload::id`] that wrote it. Listings leave it out, and other programs' blobs have none.
    pub upload: Option<String>,
}

/// The state that a blob must be in for a write to go ahead.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Precondition {
    #[default]
    None,
    Absent,
    Matches(ETag),
}

impl Precondition {
    pub fn check(&self, current: Option<&ETag>) -> StoreResult<()> {
        let conflict = match (self, current) {
            (Self::Absent, Some(_)) => Conflict::Exists,
            (Self::Matches(wanted), current) if Some(wanted) != current => Conflict::Changed,
            _ => return Ok(()),
        };
        Err(StoreError::from(conflict))
    }
}

/// One attempt to write one blob.
#[derive(Debug, Clone)]
pub struct Upload {
    pub path: BlobPath,
    /// From `Random::token`. It keeps the blocks of two uploads apart.
    pub id: String,
    pub content_type: String,
    pub precondition: Precondition,
}

impl Upload {
    pub(super) fn written(&self, content: &Content, etag: ETag, modified: Timestamp) -> BlobInfo {
        let (name, content_type) = (self.path.name.clone(), self.content_type.clone());
        BlobInfo { name, size: content.size(), content_type, etag, modified, upload: Some(self.id.clone()) }
    }
}

#[derive(Debug, Clone)]
pub enum Content {
    /// At most one block.
    Whole(Bytes),
    /// The blocks that were staged, which add up to `size` bytes.
    Staged { size: u64 },
}

impl Content {
    pub fn size(&self) -> u64 {
        match self {
            Self::Whole(bytes) => bytes.len() as u64,
            Self::Staged { size } => *size,
        }
    }
}

/// What the holder of a link may do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Download,
    Upload,
}

#[async_trait]
pub trait BlobStore: Send + Sync + 'static {
    /// Fails with `NameTaken` unless this very request created the container.
    async fn create_container(&self, container: &ContainerName) -> StoreResult<()>;

    /// Succeeds too where the container does not exist.
    async fn delete_container(&self, container: &ContainerName) -> StoreResult<()>;

    /// `None` too where the container does not exist.
    async fn stat(&self, path: &BlobPath) -> StoreResult<Option<BlobInfo>>;

    async fn list(&self, listing: &Listing) -> StoreResult<BlobPage>;

    /// Reads a range that is within the blob and not empty. Conflicts unless the blob has this ETag.
    async fn read(&self, path: &BlobPath, etag: &ETag, range: Range<u64>) -> StoreResult<Bytes>;

    /// Sets a block aside, unseen until `put`. All but the last are of `limits::BLOCK_BYTES`.
    async fn stage(&self, upload: &Upload, block: u64, bytes: Bytes) -> StoreResult<()>;

    /// Creates or replaces the blob in one step. Staged blocks may be lost, with a conflict, to
    /// another upload of the same blob that finishes first. No wrapper resends this request.
    async fn put(&self, upload: &Upload, content: &Content) -> StoreResult<BlobInfo>;

    /// Frees what was staged, unless it was put. Azure does so by itself, after a week.
    fn abandon(&self, _upload: &Upload) {}

    /// Conflicts where the blob does not exist. No wrapper resends this request.
    async fn delete(&self, path: &BlobPath, etag: Option<&ETag>) -> StoreResult<()>;

    fn can_link(&self) -> bool {
        false
    }

    /// A URL that needs no other credential.
    async fn link(&self, _path: &BlobPath, _access: Access, _expires: Timestamp) -> StoreResult<String> {
        Err(StoreError::Refused("this store has no links".into()))
    }
}
