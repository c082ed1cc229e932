//! Stands in for `crate::engine` until that exists.

use std::path::PathBuf;
use std::sync::Arc;

use crate::model::{Clock, Random, Result};
use crate::store::Backend;

pub struct EngineOptions {
    pub cache_dir: PathBuf,
    pub backup_backend: Option<Backend>,
    pub clock: Arc<dyn Clock>,
    pub random: Arc<Random>,
}

pub struct Engine;

impl Engine {
    pub async fn start(_backend: Backend, _options: EngineOptions) -> Result<Arc<Self>> {
        Ok(Arc::new(Self))
    }

    pub async fn check_storage(&self) -> Result<()> {
        Ok(())
    }

    pub async fn stop(&self) {}
}
