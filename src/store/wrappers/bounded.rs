//! Keeps a burst of calls from opening a connection each.

use tokio::sync::Semaphore;

use super::{Reply, Request, Wrapper};
use crate::store::StoreResult;

/// Requests past the bound wait their turn, first come first served.
pub struct Bounded(Semaphore);

impl Bounded {
    pub fn to(in_flight: usize) -> Self {
        Self(Semaphore::new(in_flight))
    }
}

impl Wrapper for Bounded {
    async fn handle<T: Reply, F: Future<Output = StoreResult<T>> + Send>(
        &self,
        _: Request<'_>,
        send: impl Fn() -> F + Send + Sync,
    ) -> StoreResult<T> {
        let _turn = self.0.acquire().await;
        send().await
    }
}
