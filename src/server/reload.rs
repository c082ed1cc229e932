//! Settings read from files that are replaced while the server runs, as Kubernetes does with a Secret.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use itertools::Itertools;
use tokio::sync::watch;

const CHECK_EVERY: Duration = Duration::from_secs(1);

/// The newest value that the files have made. A change that does not parse is logged and ignored, since a
/// certificate and its key may be replaced one after the other.
pub struct Reloading<T>(watch::Receiver<Arc<T>>);

impl<T: Send + Sync + 'static> Reloading<T> {
    pub async fn open(paths: Vec<PathBuf>, parse: impl Fn(&[Vec<u8>]) -> Result<T> + Send + 'static) -> Result<Self> {
        let files = paths.iter().map(|path| path.display()).join(", ");
        let mut seen = read(&paths).await?;
        let (sender, receiver) = watch::channel(Arc::new(parse(&seen).context(files.clone())?));
        tokio::spawn(async move {
            while tokio::time::timeout(CHECK_EVERY, sender.closed()).await.is_err() {
                let contents = read(&paths).await.unwrap_or_else(|_| vec![Vec::new(); paths.len()]);
                if contents == seen {
                    continue;
                }
                seen = contents;
                match parse(&seen) {
                    Ok(value) => {
                        sender.send_replace(Arc::new(value));
                        tracing::info!(files, "reloaded");
                    }
                    Err(error) => tracing::warn!(files, error = format!("{error:#}"), "kept the earlier contents"),
                }
            }
        });
        Ok(Self(receiver))
    }

    pub fn current(&self) -> Arc<T> {
        self.0.borrow().clone()
    }
}

async fn read(paths: &[PathBuf]) -> Result<Vec<Vec<u8>>> {
    let mut contents = Vec::new();
    for path in paths {
        contents.push(tokio::fs::read(path).await.with_context(|| format!("cannot read {}", path.display()))?);
    }
    Ok(contents)
}
