//! Everything that changes a collection as a whole: its schema, its builds, its repair and its sweeping.

mod apply;
mod build;
mod evolve;
mod sweep;
mod verify;
mod walk;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use apply::ApplyOptions;
pub use evolve::widens;
#[cfg(test)]
pub use verify::Report;
pub use verify::Verify;

use crate::catalog::{Catalog, Context};
use crate::jobs::{Handler, Jobs};
use crate::search::Search;
use crate::write::Writer;

/// A collection can have more problems than any reply or record could hold.
const LISTED_PROBLEMS: usize = 100;

pub struct Maintenance {
    catalog: Arc<Catalog>,
    jobs: Arc<Jobs>,
    writer: Arc<Writer>,
    search: Arc<Search>,
    sweeps: sweep::Promised,
}

impl Maintenance {
    pub fn new(catalog: Arc<Catalog>, jobs: Arc<Jobs>, writer: Arc<Writer>, search: Arc<Search>) -> Arc<Self> {
        Arc::new(Self { catalog, jobs, writer, search, sweeps: sweep::Promised::default() })
    }

    pub fn handlers(self: &Arc<Self>) -> BTreeMap<&'static str, Arc<dyn Handler>> {
        BTreeMap::from([
            (build::JOB, Arc::new(build::Build(Arc::clone(self))) as Arc<dyn Handler>),
            (sweep::SWEEP_JOB, Arc::new(sweep::Sweep(Arc::clone(self)))),
            (sweep::TIDY_JOB, Arc::new(sweep::Tidy(Arc::clone(self)))),
        ])
    }

    fn context(&self) -> &Context {
        &self.catalog.context
    }
}
