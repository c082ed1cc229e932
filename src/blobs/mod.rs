//! Each tenant's blob containers.

use std::sync::Arc;

use crate::catalog::Catalog;
use crate::store::blob::BlobStore;

pub struct Blobs {
    catalog: Arc<Catalog>,
    store: Arc<dyn BlobStore>,
}

impl Blobs {
    pub fn new(catalog: Arc<Catalog>, store: Arc<dyn BlobStore>) -> Arc<Self> {
        Arc::new(Self { catalog, store })
    }
}
