//! The matches in one range of one shard, in the order of their positions.
//!
//! Some runs of rows are not stored in that order: those whose values were cut alike, or the whole range
//! where no index gives the order. Such a run is sorted in bounded memory, and read again if it did not fit.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::branch::{Branch, Position};
use super::fetch;
use super::planner::Plan;
use crate::catalog::Catalog;
use crate::layout::Header;
use crate::model::{Entity, Result};
use crate::store::{KeyRange, RowReader, Scan, StoredRow};

/// For all of a query's readers together.
const SORT_BYTES: usize = 32 * 1024 * 1024;

pub type Match = (Position, Entity);

/// What all of a query's readers share.
pub struct Shared {
    pub catalog: Arc<Catalog>,
    pub plan: Plan,
    pub readers: usize,
    /// The size of each reader's first request.
    pub first_read: usize,
    /// No reader need keep more matches than this.
    pub wanted: usize,
}

pub struct RangeScan {
    shared: Arc<Shared>,
    branch: usize,
    shard: String,
    reader: RowReader,
    /// The row that ended the last run.
    peeked: Option<StoredRow>,
    sorted: VecDeque<Match>,
    /// Matches up to here have been returned.
    after: Option<Position>,
}

impl RangeScan {
    pub fn new(shared: Arc<Shared>, branch: usize, shard: String, after: Option<Position>) -> Self {
        let plan = &shared.plan;
        let range = &plan.access.branches[branch];
        let start = after
            .as_ref()
            .filter(|_| !plan.sorts())
            .map_or(Some(String::new()), |after| range.seek(branch, &plan.order, after));
        let reader = open(&shared, range, &shard, start);
        Self { shared, branch, shard, reader, peeked: None, sorted: VecDeque::new(), after }
    }

    pub fn is_finished(&self) -> bool {
        self.sorted.is_empty() && self.peeked.is_none() && self.reader.is_finished()
    }

    pub async fn next(&mut self) -> Result<Option<Match>> {
        while self.sorted.is_empty() {
            let Some(row) = self.next_row().await? else { break };
            match self.run_prefix(&row.key) {
                Some(prefix) => self.sort_run(prefix, row).await?,
                None => self.sorted.extend(self.examine(row).await?),
            }
        }
        Ok(self.sorted.pop_front())
    }

    /// What the keys of the unordered run that this row starts have in common.
    fn run_prefix(&self, row_key: &str) -> Option<String> {
        let plan = &self.shared.plan;
        let index = self.branch().index.as_ref().filter(|_| !plan.order.is_empty());
        if plan.sorts() { Some(String::new()) } else { index?.cut_prefix(row_key).map(str::to_owned) }
    }

    async fn sort_run(&mut self, prefix: String, first: StoredRow) -> Result<()> {
        let mut least: BTreeMap<Position, Entity> = BTreeMap::new();
        let mut left_out: Option<Position> = None;
        let mut bytes = 0;
        let mut next = Some(first);
        while let Some(row) = next.take_if(|row| row.key.starts_with(&prefix)) {
            let found = self.examine(row).await?;
            if let Some((position, entity)) =
                found.filter(|(position, _)| left_out.as_ref().is_none_or(|limit| position < limit))
            {
                bytes += entity.size();
                least.insert(position, entity);
            }
            while least.len() > self.shared.wanted || (least.len() > 1 && bytes > SORT_BYTES / self.shared.readers) {
                let Some((position, entity)) = least.pop_last() else { break };
                bytes -= entity.size();
                left_out = Some(position);
            }
            next = self.next_row().await?;
        }
        self.peeked = next;
        if left_out.is_some() {
            self.after = least.keys().next_back().cloned();
            self.peeked = None;
            self.reader = open(&self.shared, self.branch(), &self.shard, Some(prefix));
        }
        self.sorted = least.into_iter().collect();
        Ok(())
    }

    async fn examine(&self, row: StoredRow) -> Result<Option<Match>> {
        let Shared { catalog, plan, .. } = &*self.shared;
        let header = Header::read(&row)?;
        let entity = if header.partial {
            let has_row = |entity: &Entity| {
                self.branch().index.iter().flat_map(|index| index.rows(entity)).any(|(key, _)| key == row.key)
            };
            fetch(catalog, &plan.collection, &header.key).await?.filter(has_row)
        } else {
            Some(plan.collection.decode_with(header, &row)?)
                .filter(|entity| !entity.times.is_expired(catalog.context.clock.now()))
        };
        let found = entity.and_then(|entity| Some((plan.position(&entity, self.branch, &row.key)?, entity)));
        Ok(found.filter(|(position, _)| self.after.as_ref().is_none_or(|after| position > after)))
    }

    async fn next_row(&mut self) -> Result<Option<StoredRow>> {
        match self.peeked.take() {
            Some(row) => Ok(Some(row)),
            None => Ok(self.reader.next().await?),
        }
    }

    fn branch(&self) -> &Branch {
        &self.shared.plan.access.branches[self.branch]
    }
}

/// Reads the branch from `start`, or none of it.
fn open(shared: &Shared, branch: &Branch, shard: &str, start: Option<String>) -> RowReader {
    let from = |start: String| KeyRange { start: start.max(branch.rows.start.clone()), end: branch.rows.end.clone() };
    let scan = Scan::new(&shared.plan.collection.table, shard, start.map_or_else(|| KeyRange::new("", ""), from));
    RowReader::new(&shared.catalog.context.store, scan.limit(shared.first_read)).one_of(shared.readers)
}
