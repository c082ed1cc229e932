//! Copies of index files on the local disk, mapped into memory. Any of them may be lost or damaged
//! between runs: each is checked when it is opened.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use lru::LruCache;
use parking_lot::Mutex;
use tantivy::Directory;
use tantivy::directory::{MmapDirectory, OwnedBytes};
use tempfile::NamedTempFile;

use super::files::File;
use crate::layout::keys::digest;

/// What the file system spends on even the smallest file.
const BLOCK_BYTES: u64 = 4_096;

pub struct DiskCache {
    folder: PathBuf,
    /// In bytes.
    pub capacity: u64,
    held: Mutex<Held>,
}

struct Held {
    /// By name.
    sizes: LruCache<String, u64>,
    bytes: u64,
}

impl DiskCache {
    /// Takes over the files that an earlier run left in the folder.
    pub fn new(folder: PathBuf, capacity: u64) -> Self {
        let describe = |entry: io::Result<fs::DirEntry>| {
            let entry = entry.ok()?;
            let metadata = entry.metadata().ok()?;
            Some((metadata.modified().ok()?, entry.file_name().into_string().ok()?, metadata.len()))
        };
        let left = fs::read_dir(&folder).into_iter().flatten().filter_map(describe).sorted();
        let cache = Self { folder, capacity, held: Mutex::new(Held { sizes: LruCache::unbounded(), bytes: 0 }) };
        for (_, name, size) in left {
            cache.admit(name, size);
        }
        cache
    }

    pub fn get(&self, file: &File) -> Option<OwnedBytes> {
        let name = local_name(file);
        self.held.lock().sizes.get(&name)?;
        self.map(&name).ok().filter(|bytes| file.is(bytes))
    }

    /// Returns the copy, which stays readable even once it is evicted.
    pub fn put(&self, file: &File, bytes: &[u8]) -> io::Result<OwnedBytes> {
        let name = local_name(file);
        fs::create_dir_all(&self.folder)?;
        let mut partial = NamedTempFile::new_in(&self.folder)?;
        partial.write_all(bytes)?;
        let mapped = self.map(partial.path().file_name().unwrap_or_default())?;
        partial.persist(self.folder.join(&name))?;
        self.admit(name, bytes.len() as u64);
        Ok(mapped)
    }

    pub fn remove(&self, file: &File) {
        let name = local_name(file);
        let mut held = self.held.lock();
        if let Some(size) = held.sizes.pop(&name) {
            held.bytes -= size;
            self.unlink(&name);
        }
    }

    fn map(&self, name: impl AsRef<Path>) -> io::Result<OwnedBytes> {
        let folder = MmapDirectory::open(&self.folder).map_err(io::Error::other)?;
        folder.open_read(name.as_ref()).map_err(io::Error::other)?.read_bytes()
    }

    fn admit(&self, name: String, size: u64) {
        let size = size.next_multiple_of(BLOCK_BYTES);
        let mut held = self.held.lock();
        held.bytes += size;
        held.bytes -= held.sizes.put(name, size).unwrap_or(0);
        while held.bytes > self.capacity {
            let Some((name, size)) = held.sizes.pop_lru() else { break };
            held.bytes -= size;
            self.unlink(&name);
        }
    }

    fn unlink(&self, name: &str) {
        if let Err(error) = fs::remove_file(self.folder.join(name)) {
            tracing::debug!(%error, name, "a cached search file could not be removed");
        }
    }
}

/// A manifest can be edited by hand, so its names never become paths as they stand.
fn local_name(file: &File) -> String {
    digest(&file.name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Random;

    #[test]
    fn the_least_recently_used_file_goes_first_and_a_damaged_one_is_a_miss() {
        let folder = tempfile::tempdir().unwrap();
        let cache = DiskCache::new(folder.path().to_owned(), 2 * BLOCK_BYTES);
        let random = Random::seeded(1);
        let [a, b, c] = [b"a", b"b", b"c"].map(|bytes| File::new(bytes, 0, &random));
        cache.put(&a, b"a").unwrap();
        let evicted = cache.put(&b, b"b").unwrap();
        cache.get(&a).unwrap();
        cache.put(&c, b"c").unwrap();
        assert!(cache.get(&b).is_none());
        assert_eq!((evicted.as_slice(), fs::read_dir(folder.path()).unwrap().count()), (&b"b"[..], 2));

        fs::write(folder.path().join(local_name(&c)), "x").unwrap();
        let restarted = DiskCache::new(folder.path().to_owned(), 2 * BLOCK_BYTES);
        assert_eq!(restarted.get(&a).unwrap().as_slice(), b"a");
        assert!(restarted.get(&c).is_none());
    }
}
