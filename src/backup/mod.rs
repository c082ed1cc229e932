//! Backup and restore.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use crate::blobs::Blobs;
use crate::catalog::Catalog;
use crate::jobs::{Handler, Jobs};
use crate::maintenance::Maintenance;
use crate::query::Queries;
use crate::store::Backend;
use crate::write::Writer;

pub struct Parts {
    pub catalog: Arc<Catalog>,
    pub jobs: Arc<Jobs>,
    pub writer: Arc<Writer>,
    pub queries: Queries,
    pub maintenance: Arc<Maintenance>,
    pub blobs: Arc<Blobs>,
    pub backend: Backend,
    pub elsewhere: Option<Backend>,
    pub scratch_dir: PathBuf,
}

pub struct Backups {
    parts: Parts,
}

impl Backups {
    pub fn new(parts: Parts) -> Arc<Self> {
        Arc::new(Self { parts })
    }

    pub fn handlers(self: &Arc<Self>) -> BTreeMap<&'static str, Arc<dyn Handler>> {
        BTreeMap::new()
    }
}
