//! Merges the matches of every range and shard into one order.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::try_join_all;

use super::branch::Position;
use super::planner::Plan;
use super::scan::{Match, RangeScan, Shared};
use crate::catalog::Catalog;
use crate::model::{Entity, Result};

/// Where many rows will not match, a small first request would only lead to more requests.
const LOOSE_FIRST_READ: usize = 250;

pub struct Merge {
    shared: Arc<Shared>,
    /// Each reader by its next match, and then by its number: a unique row's key can stand in several shards.
    heads: BTreeMap<(Position, usize), (Entity, RangeScan)>,
    /// Readers whose next match is not known yet. They are advanced only when another match is asked for.
    behind: Vec<(usize, RangeScan)>,
}

impl Merge {
    /// `first_page` matches are needed now, and `wanted` at most.
    pub fn new(catalog: Arc<Catalog>, plan: Plan, after: Option<Position>, first_page: usize, wanted: usize) -> Self {
        let readers = plan.readers();
        let needed = if plan.access.tight && !plan.sorts() { first_page } else { first_page.max(LOOSE_FIRST_READ) };
        // Matches spread over the readers, so each needs only its share, and some to spare.
        let first_read = (4 * needed).div_ceil(readers.len().max(1)).max(8).min(needed);
        let shared = Arc::new(Shared { catalog, plan, readers: readers.len(), first_read, wanted });
        let scan = |(branch, shard): (usize, String)| RangeScan::new(Arc::clone(&shared), branch, shard, after.clone());
        let behind = readers.into_iter().map(scan).enumerate().collect();
        Self { shared, heads: BTreeMap::new(), behind }
    }

    pub fn plan(&self) -> &Plan {
        &self.shared.plan
    }

    pub fn is_finished(&self) -> bool {
        self.heads.is_empty() && self.behind.iter().all(|(_, scan)| scan.is_finished())
    }

    pub async fn next(&mut self) -> Result<Option<Match>> {
        // A lone reader has nothing to be merged with.
        if let ([(_, only)], true) = (&mut self.behind[..], self.heads.is_empty()) {
            return only.next().await;
        }
        let found = try_join_all(self.behind.iter_mut().map(|(_, scan)| scan.next())).await?;
        for ((number, scan), head) in self.behind.drain(..).zip(found) {
            self.heads.extend(head.map(|(position, entity)| ((position, number), (entity, scan))));
        }
        let Some(((position, number), (entity, scan))) = self.heads.pop_first() else { return Ok(None) };
        self.behind.push((number, scan));
        Ok(Some((position, entity)))
    }
}
