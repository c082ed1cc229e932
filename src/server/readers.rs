//! Turns for the reads that fill buffers, which in a burst would take memory before any reply could be counted.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::task::AbortOnDropHandle;

use crate::model::Tenant;

/// A long scan, or a caller who has stopped reading, must not keep short reads waiting.
const LONGEST_TURN: Duration = Duration::from_secs(1);

pub struct Readers {
    all: Arc<Semaphore>,
    per_tenant: usize,
    tenants: Mutex<HashMap<Tenant, Weak<Semaphore>>>,
}

/// Ends when it is dropped or, if it is timed, by itself.
#[expect(dead_code, reason = "each is held only to be dropped")]
pub enum Turn {
    Untimed([OwnedSemaphorePermit; 2]),
    Timed(AbortOnDropHandle<()>),
}

impl Readers {
    /// One tenant gets half of the turns.
    pub fn new(at_once: usize) -> Self {
        Self { all: Arc::new(Semaphore::new(at_once)), per_tenant: at_once / 2, tenants: Mutex::default() }
    }

    /// A tenant's own queue comes first, so that its backlog is never ahead of another tenant's read.
    pub async fn turn(&self, tenant: &Tenant) -> Turn {
        let acquire = async |queue: Arc<Semaphore>| queue.acquire_owned().await.expect("it is never closed");
        let permits = [acquire(self.queue(tenant)).await, acquire(Arc::clone(&self.all)).await];
        // A timer's task wakes another thread, which takes as long as a small read. So an eighth of the turns go without.
        if self.all.available_permits() * 4 >= self.per_tenant * 7 {
            return Turn::Untimed(permits);
        }
        Turn::Timed(AbortOnDropHandle::new(tokio::spawn(async move {
            tokio::time::sleep(LONGEST_TURN).await;
            drop(permits);
        })))
    }

    fn queue(&self, tenant: &Tenant) -> Arc<Semaphore> {
        let mut tenants = self.tenants.lock();
        tenants.get(tenant).and_then(Weak::upgrade).unwrap_or_else(|| {
            tenants.retain(|_, queue| queue.strong_count() > 0);
            let queue = Arc::new(Semaphore::new(self.per_tenant));
            tenants.insert(tenant.clone(), Arc::downgrade(&queue));
            queue
        })
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_backlog_waits_behind_its_own_tenant_only() {
        let (readers, started) = (Readers::new(2), Instant::now());
        let wait = async |name: &str| (readers.turn(&Tenant::new(name).unwrap()).await, started.elapsed().as_secs());
        let turns = join_all(["busy", "busy", "busy", "quiet"].map(wait)).await;
        assert_eq!(turns.iter().map(|(_, waited)| *waited).collect::<Vec<_>>(), [0, 1, 2, 0]);
        drop(turns);
        assert_eq!(wait("busy").await.1, 2, "a turn that is dropped ends at once");
    }

    #[tokio::test(start_paused = true)]
    async fn turns_that_are_never_dropped_cannot_use_up_the_rest() {
        let (readers, tenant) = (Readers::new(16), Tenant::new("stalled").unwrap());
        let turns = join_all((0..100).map(|_| readers.turn(&tenant))).await;
        assert_eq!(turns.iter().filter(|turn| matches!(turn, Turn::Untimed(_))).count(), 2);
    }
}
