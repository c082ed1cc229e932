//! All that a replica takes from the outside world.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::model::{Clock, Random};
use crate::store::TableStore;

#[derive(Clone)]
pub struct Context {
    pub store: Arc<dyn TableStore>,
    pub clock: Arc<dyn Clock>,
    pub random: Arc<Random>,
    pub tasks: Tasks,
    /// No other replica can exist, so there are no caches or leases of others to wait out.
    pub exclusive: bool,
}

/// A replica's background tasks. Each must be safe to stop at any await, as a crash would.
#[derive(Clone, Default)]
pub struct Tasks {
    tracker: TaskTracker,
    stopping: CancellationToken,
}

impl Tasks {
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tracker.spawn(self.stopping.clone().run_until_cancelled_owned(task));
    }

    pub async fn stop(&self) {
        self.stopping.cancel();
        self.tracker.close();
        self.tracker.wait().await;
    }
}
