//! A segment as one file: tantivy's files end to end, then their extensions and sizes as JSON, then the
//! length of that JSON in four little-endian bytes.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};
use tantivy::directory::error::{DeleteError, OpenReadError, OpenWriteError};
use tantivy::directory::{FileHandle, OwnedBytes, RamDirectory, WatchCallback, WatchHandle, WritePtr};
use tantivy::index::{SegmentComponent, SegmentId};
use tantivy::{Directory, Index, IndexMeta};

use super::format::SCHEMA;

const COMPONENTS: [SegmentComponent; 6] = [
    SegmentComponent::Terms,
    SegmentComponent::Postings,
    SegmentComponent::Positions,
    SegmentComponent::FieldNorms,
    SegmentComponent::FastFields,
    SegmentComponent::Store,
];

static EMPTY_INDEX: LazyLock<String> =
    LazyLock::new(|| serde_json::json!(IndexMeta::with_schema(SCHEMA.clone())).to_string());

#[derive(Serialize, Deserialize)]
struct Contents {
    documents: u32,
    parts: Vec<(String, usize)>,
}

/// Packs a segment that was written to `directory`. Its index's own directory would strip each file's footer.
pub fn pack(segment: &tantivy::Segment, directory: &RamDirectory) -> tantivy::Result<OwnedBytes> {
    let mut bytes = Vec::with_capacity(directory.total_mem_usage());
    let mut contents = Contents { documents: segment.meta().max_doc(), parts: Vec::new() };
    for path in COMPONENTS.map(|component| segment.relative_path(component)) {
        let part = directory.open_read(&path)?.read_bytes()?;
        contents.parts.push((extension(&path).to_owned(), part.len()));
        bytes.extend_from_slice(&part);
    }
    let contents = serde_json::to_vec(&contents)?;
    bytes.extend_from_slice(&contents);
    bytes.extend_from_slice(&(contents.len() as u32).to_le_bytes());
    Ok(OwnedBytes::new(bytes))
}

/// Copies nothing. The bytes must have passed their checksum.
pub fn unpack(bytes: OwnedBytes) -> tantivy::Result<tantivy::Segment> {
    let (rest, mut length) = bytes.rsplit(4);
    let (mut rest, contents) = rest.rsplit(length.read_u32() as usize);
    let contents: Contents = serde_json::from_slice(&contents)?;
    let parts = contents.parts.into_iter().map(|(extension, size)| {
        let (part, after) = rest.clone().split(size);
        rest = after;
        (extension, part)
    });
    let index = Index::open(Parts(Arc::new(parts.collect())))?;
    Ok(index.segment(index.new_segment_meta(SegmentId::generate_random(), contents.documents)))
}

fn extension(path: &Path) -> &str {
    path.extension().and_then(|extension| extension.to_str()).unwrap_or_default()
}

/// A read-only directory that finds files by extension alone.
#[derive(Debug, Clone)]
struct Parts(Arc<BTreeMap<String, OwnedBytes>>);

impl Directory for Parts {
    fn get_file_handle(&self, path: &Path) -> Result<Arc<dyn FileHandle>, OpenReadError> {
        let part = self.0.get(extension(path)).ok_or_else(|| OpenReadError::FileDoesNotExist(path.to_owned()))?;
        Ok(Arc::new(part.clone()))
    }

    fn exists(&self, path: &Path) -> Result<bool, OpenReadError> {
        Ok(self.0.contains_key(extension(path)))
    }

    fn atomic_read(&self, path: &Path) -> Result<Vec<u8>, OpenReadError> {
        let is_meta = path == Path::new("meta.json");
        is_meta.then(|| EMPTY_INDEX.as_bytes().to_vec()).ok_or_else(|| OpenReadError::FileDoesNotExist(path.to_owned()))
    }

    fn delete(&self, path: &Path) -> Result<(), DeleteError> {
        Err(DeleteError::IoError { io_error: Arc::new(read_only()), filepath: path.to_owned() })
    }

    fn open_write(&self, path: &Path) -> Result<WritePtr, OpenWriteError> {
        Err(OpenWriteError::wrap_io_error(read_only(), path.to_owned()))
    }

    fn atomic_write(&self, _: &Path, _: &[u8]) -> io::Result<()> {
        Err(read_only())
    }

    fn sync_directory(&self) -> io::Result<()> {
        Ok(())
    }

    fn watch(&self, _: WatchCallback) -> tantivy::Result<WatchHandle> {
        Ok(WatchHandle::empty())
    }
}

fn read_only() -> io::Error {
    io::ErrorKind::ReadOnlyFilesystem.into()
}
