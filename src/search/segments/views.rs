//! The indexes that this replica has open, within bounds on memory and disk.

use std::path::PathBuf;
use std::sync::Arc;

use futures::future::try_join_all;
use lru::LruCache;
use parking_lot::Mutex;
use tantivy::directory::OwnedBytes;
use tokio::sync::Semaphore;

use super::super::compute;
use super::super::table::{SearchTable, damaged};
use super::cache::DiskCache;
use super::files::File;
use super::manifest::{Entry, Manifest};
use super::segment::Segment;
use super::snapshot::Snapshot;
use crate::model::{ErrorKind, Result};
use crate::store::{ETag, TableName};

const MEMORY_BYTES: usize = 192 << 20;
/// What an open segment, or an index with none, is taken to hold in memory.
const SEGMENT_MEMORY_BYTES: usize = 24 * 1024;
const DOWNLOADS: usize = 8;
/// How often files may be collected under a reader before it gives up.
const ATTEMPTS: usize = 10;

/// One generation of an index, with a segment for each entry of its manifest.
#[derive(Default)]
pub struct View {
    pub manifest: Manifest,
    pub segments: Vec<Segment>,
}

/// What is open of one collection's index.
#[derive(Default)]
pub struct Slot {
    /// Held while loading, so that callers who come together download once.
    loading: tokio::sync::Mutex<()>,
    view: Mutex<Option<Arc<View>>>,
    pub snapshot: Mutex<Option<Snapshot>>,
}

pub struct Views {
    pub disk: DiskCache,
    slots: Mutex<Slots>,
    downloads: Semaphore,
}

struct Slots {
    open: LruCache<TableName, (Arc<Slot>, Weight)>,
    total: Weight,
}

#[derive(Clone, Copy, Default)]
struct Weight {
    memory: usize,
    disk: u64,
}

impl Views {
    pub fn new(folder: PathBuf, disk_bytes: u64) -> Self {
        let slots = Mutex::new(Slots { open: LruCache::unbounded(), total: Weight::default() });
        Self { disk: DiskCache::new(folder, disk_bytes), slots, downloads: Semaphore::new(DOWNLOADS) }
    }

    pub fn slot(&self, table: &TableName) -> Arc<Slot> {
        Arc::clone(&self.slots.lock().open.get_or_insert(table.clone(), Default::default).0)
    }

    pub fn forget(&self, table: &TableName) {
        let view = self.slots.lock().remove(table).and_then(|slot| slot.view.lock().take());
        view.iter().flat_map(|view| view.manifest.files()).for_each(|file| self.disk.remove(file));
    }

    /// A view of generation `floor` or later. It costs no request where the open one will do.
    pub async fn at_least(&self, table: SearchTable<'_>, floor: i64) -> Result<Arc<View>> {
        let slot = self.slot(table.name);
        let open = || slot.view.lock().clone().filter(|view| view.manifest.generation >= floor);
        if let Some(view) = open() {
            return Ok(view);
        }
        let _loading = slot.loading.lock().await;
        let view = match open() {
            Some(view) => view,
            None => self.load_latest(table, &slot).await?.0,
        };
        if view.manifest.generation < floor {
            return Err(damaged("its manifest is missing, or older than the entities' table says"));
        }
        Ok(view)
    }

    /// The view that the manifest names now, with the ETag to replace it under.
    pub async fn latest(&self, table: SearchTable<'_>) -> Result<(Arc<View>, Option<ETag>)> {
        let slot = self.slot(table.name);
        let _loading = slot.loading.lock().await;
        self.load_latest(table, &slot).await
    }

    /// Opens a manifest that this replica has just committed.
    pub async fn advance(&self, table: SearchTable<'_>, manifest: Manifest) -> Result<()> {
        let slot = self.slot(table.name);
        let _loading = slot.loading.lock().await;
        self.load(table, &slot, manifest).await.map(drop)
    }

    async fn load_latest(&self, table: SearchTable<'_>, slot: &Slot) -> Result<(Arc<View>, Option<ETag>)> {
        let mut failed = None;
        for _ in 0..ATTEMPTS {
            let (manifest, etag) = Manifest::read(table).await?;
            // Files go once a later manifest no longer names them, and never before.
            if failed.replace(manifest.generation) == Some(manifest.generation) {
                return Err(damaged("one of its files is missing or altered"));
            }
            if let Some(view) = self.load(table, slot, manifest).await? {
                return Ok((view, etag));
            }
        }
        Err(ErrorKind::Unavailable.because("the search index changed faster than it could be read"))
    }

    /// `None` where a file cannot be had.
    async fn load(&self, table: SearchTable<'_>, slot: &Slot, manifest: Manifest) -> Result<Option<Arc<View>>> {
        let before = slot.view.lock().clone();
        if let Some(same) = before.as_ref().filter(|before| before.manifest == manifest) {
            return Ok(Some(Arc::clone(same)));
        }
        let before = before.unwrap_or_default();
        let opened = try_join_all(manifest.entries.iter().map(|entry| self.open(table, entry, &before))).await?;
        let Some(segments) = opened.into_iter().collect() else { return Ok(None) };
        let view = Arc::new(View { manifest, segments });
        if view.manifest.generation >= before.manifest.generation {
            *slot.view.lock() = Some(Arc::clone(&view));
            let superseded = before.manifest.files().filter(|file| !view.manifest.files().any(|kept| kept == *file));
            superseded.for_each(|file| self.disk.remove(file));
            self.reweigh(table.name);
        }
        Ok(Some(view))
    }

    async fn open(&self, table: SearchTable<'_>, entry: &Entry, before: &View) -> Result<Option<Segment>> {
        let mut known = before.manifest.entries.iter().zip(&before.segments);
        let segment = match known.find(|(known, _)| known.segment == entry.segment) {
            Some((known, segment)) if known == entry => return Ok(Some(segment.clone())),
            Some((_, segment)) if entry.alive.is_some() => segment.clone(),
            _ => match self.file(table, &entry.segment).await? {
                Some(bytes) => Segment::open(bytes)?,
                None => return Ok(None),
            },
        };
        let Some(alive) = &entry.alive else { return Ok(Some(segment)) };
        self.file(table, alive).await?.map(|bytes| segment.with_alive(&bytes)).transpose().map_err(damaged)
    }

    async fn file(&self, table: SearchTable<'_>, file: &File) -> Result<Option<OwnedBytes>> {
        if let Some(bytes) = compute(|| self.disk.get(file)) {
            return Ok(Some(bytes));
        }
        let _permit = self.downloads.acquire().await;
        file.download(table).await?.map(|bytes| self.keep(file, &bytes)).transpose()
    }

    pub fn keep(&self, file: &File, bytes: &[u8]) -> Result<OwnedBytes> {
        compute(|| self.disk.put(file, bytes))
            .map_err(|error| ErrorKind::Internal.because(format!("the search cache cannot be written: {error}")))
    }

    /// Notes what the index holds now, and closes the least recently used until the rest fit.
    pub fn reweigh(&self, table: &TableName) {
        let mut slots = self.slots.lock();
        let Some(slot) = slots.remove(table) else { return };
        let view = slot.view.lock().clone().unwrap_or_default();
        let overlay = slot.snapshot.lock().as_ref().map_or(0, |snapshot| snapshot.overlay_bytes);
        let weight = Weight {
            memory: (view.segments.len() + 1) * SEGMENT_MEMORY_BYTES + overlay,
            disk: view.manifest.files().map(|file| file.size as u64).sum(),
        };
        slots.total.memory += weight.memory;
        slots.total.disk += weight.disk;
        while slots.total.memory > MEMORY_BYTES || slots.total.disk > self.disk.capacity {
            let Some(oldest) = slots.open.peek_lru().map(|(table, _)| table.clone()) else { break };
            slots.remove(&oldest);
        }
        slots.open.put(table.clone(), (slot, weight));
    }
}

impl Slots {
    fn remove(&mut self, table: &TableName) -> Option<Arc<Slot>> {
        let (slot, weight) = self.open.pop(table)?;
        self.total.memory -= weight.memory;
        self.total.disk -= weight.disk;
        Some(slot)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_indexes_longest_unused_are_closed_to_stay_within_memory() {
        let views = Views::new(PathBuf::new(), 0);
        let table = |number: usize| TableName::new(&format!("table{number}"));
        let (busy, idle) = (views.slot(&table(0)), Arc::downgrade(&views.slot(&table(1))));
        for number in 1..20_000 {
            for table in [table(number), table(0)] {
                views.slot(&table);
                views.reweigh(&table);
            }
        }
        assert!(Arc::ptr_eq(&busy, &views.slot(&table(0))) && idle.upgrade().is_none());
        assert_eq!(views.slots.lock().open.len(), MEMORY_BYTES / SEGMENT_MEMORY_BYTES);
    }
}
