//! An index with the pending rows laid over it: what one search sees.

use std::sync::Arc;
use std::time::Duration;

use tantivy::query::Bm25StatisticsProvider;
use tantivy::schema::Field;
use tantivy::{DocId, Term};
use tokio::time::Instant;

use super::super::backlog::Backlog;
use super::super::compute;
use super::super::table::SearchTable;
use super::Segments;
use super::format::Record;
use super::segment::Segment;
use crate::model::Result;
use crate::store::ETag;

/// How long after it was known to be current a snapshot serves callers who accept a stale answer.
const STALE_FOR: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Snapshot {
    /// Largest first, so that the best hits are met early and the rest can be skipped.
    pub segments: Arc<[Segment]>,
    pub overlay_bytes: usize,
    source: Arc<Source>,
    current_at: Instant,
}

/// Snapshots with equal sources are equal.
#[derive(PartialEq)]
struct Source {
    generation: i64,
    layout_version: u32,
    pending: Vec<(String, ETag)>,
}

impl Segments {
    /// Shows every write that was acknowledged before `backlog` was read, which began at `read_at`.
    pub async fn snapshot(&self, table: SearchTable<'_>, backlog: &Backlog, read_at: Instant) -> Result<Snapshot> {
        let layout = &table.collection.layout;
        let view = match backlog.floor(table.collection) {
            Some(floor) => self.views.at_least(table, floor).await?,
            None => self.views.latest(table).await?.0,
        };
        table.check_current(view.manifest.layout_version)?;
        let pending = backlog.rows.iter().map(|row| (row.key.clone(), row.etag.clone())).collect();
        let source = Source { generation: view.manifest.generation, layout_version: layout.version, pending };
        let slot = self.views.slot(table.name);
        if let Some(same) = slot.snapshot.lock().as_mut().filter(|last| *last.source == source) {
            same.current_at = same.current_at.max(read_at);
            return Ok(same.clone());
        }

        let changes = backlog.changes(table).await?;
        let mut segments = view.segments.clone();
        let overlay = compute(|| {
            segments.iter_mut().try_for_each(|segment| segment.supersede(&changes).map(drop))?;
            Segment::build(layout, &changes)
        })?;
        let overlay_bytes = overlay.as_ref().map_or(0, |overlay| overlay.bytes().len());
        segments.extend(overlay);
        segments.sort_by_key(|segment| std::cmp::Reverse(segment.alive().len()));
        let snapshot =
            Snapshot { segments: segments.into(), overlay_bytes, source: source.into(), current_at: read_at };
        *slot.snapshot.lock() = Some(snapshot.clone());
        self.views.reweigh(table.name);
        Ok(snapshot)
    }

    pub fn recent_snapshot(&self, table: SearchTable<'_>) -> Option<Snapshot> {
        self.views.slot(table.name).snapshot.lock().clone().filter(|last| last.current_at.elapsed() <= STALE_FOR)
    }
}

impl Snapshot {
    /// Which segment has the entity with this encoded key, and as which document.
    pub fn find(&self, key: &str) -> Result<Option<(usize, DocId)>> {
        for (number, segment) in self.segments.iter().enumerate() {
            if let Some(document) = segment.find(key)? {
                return Ok(Some((number, document)));
            }
        }
        Ok(None)
    }

    pub fn record(&self, (segment, document): (usize, DocId)) -> Result<Record> {
        Ok(self.segments[segment].records()?.get(document)?)
    }
}

/// Pending and indexed entities are counted together, so that their scores compare.
impl Bm25StatisticsProvider for Snapshot {
    fn total_num_tokens(&self, field: Field) -> tantivy::Result<u64> {
        self.segments.iter().map(|segment| Ok(segment.reader().inverted_index(field)?.total_num_tokens())).sum()
    }

    fn total_num_docs(&self) -> tantivy::Result<u64> {
        Ok(self.segments.iter().map(|segment| u64::from(segment.reader().max_doc())).sum())
    }

    fn doc_freq(&self, term: &Term) -> tantivy::Result<u64> {
        let within = |segment: &Segment| Ok(u64::from(segment.reader().inverted_index(term.field())?.doc_freq(term)?));
        self.segments.iter().map(within).sum()
    }
}
