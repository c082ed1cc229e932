//! The `segments` layout: tantivy's files as rows, a manifest that names the live ones, and a cache.

mod audit;
mod bundle;
mod cache;
mod commit;
mod expand;
mod files;
mod format;
mod loose;
mod manifest;
mod merge;
mod query;
mod rank;
mod segment;
mod snapshot;
mod views;

use std::path::PathBuf;

pub use audit::{disagreements, mend};
pub use snapshot::Snapshot;

use self::manifest::Manifest;
use self::query::Expansion;
use self::rank::Ranker;
use self::views::Views;
use super::compute;
use super::matches::Matches;
use super::plan::Plan;
use super::table::SearchTable;
use crate::catalog::Context;
use crate::model::{Error, ErrorKind, Result};
use crate::store::TableName;

/// Files and manifest share a partition, so that a small change commits in one batch.
const PARTITION: &str = "index";

pub struct Segments {
    views: Views,
}

impl Segments {
    pub fn new(cache_folder: PathBuf, cache_bytes: u64) -> Self {
        Self { views: Views::new(cache_folder, cache_bytes) }
    }

    pub fn forget(&self, table: &TableName) {
        self.views.forget(table);
    }
}

pub async fn find(context: &Context, plan: &Plan, snapshot: Snapshot) -> Result<Box<dyn Matches>> {
    let expansion =
        if plan.request.expand { expand::expansion(context, plan, &snapshot).await? } else { Expansion::new() };
    Ok(Box::new(compute(|| Ranker::new(plan, snapshot, &expansion))?))
}

pub async fn collect_garbage(table: SearchTable<'_>) -> Result<()> {
    files::collect_garbage(table, &Manifest::read(table).await?.0).await
}

impl From<tantivy::TantivyError> for Error {
    fn from(error: tantivy::TantivyError) -> Self {
        ErrorKind::Internal.because(format!("the search index failed: {error}"))
    }
}
