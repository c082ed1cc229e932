//! Web sessions.

use std::sync::Arc;

use crate::catalog::Catalog;
use crate::maintenance::Maintenance;
use crate::query::Queries;
use crate::write::Writer;

pub struct Sessions {
    catalog: Arc<Catalog>,
    writer: Arc<Writer>,
    queries: Queries,
    maintenance: Arc<Maintenance>,
}

impl Sessions {
    pub fn new(
        catalog: Arc<Catalog>,
        writer: Arc<Writer>,
        queries: Queries,
        maintenance: Arc<Maintenance>,
    ) -> Arc<Self> {
        Arc::new(Self { catalog, writer, queries, maintenance })
    }
}
