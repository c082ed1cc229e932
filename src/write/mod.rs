//! The write path: read the entity, then send one batch that changes it and its index rows together.

mod lane;
mod mutation;
mod plan;
mod queue;
mod replay;
mod state;
mod transaction;
mod turns;
mod upkeep;

use std::sync::Arc;

use tokio::sync::Semaphore;

pub use mutation::{Expiry, Mutation, MutationKind};
pub use queue::SEND_OPERATIONS;
pub use upkeep::Refresh;

use self::plan::{Role, Step};
use self::queue::{Outcome, Pace, Queues};
use self::transaction::Transaction;
use self::turns::Turns;
use crate::catalog::{Catalog, Collection, Context};
use crate::layout::keys;
use crate::model::{CollectionId, Entity, Error, ErrorKind, Key, Result, Timestamp};
use crate::store::{Conflict, Operation, StoredRow};

/// Bulk and background writes come by the thousand, and must leave room for other callers' reads.
const PATIENT_READS: usize = 32;

/// Told of each batch that changed entities, once it has committed.
pub type Listener = Box<dyn Fn(&Collection, Aftermath) + Send + Sync>;

/// The background work that a batch calls for.
#[derive(Debug, Clone, Copy)]
pub struct Aftermath {
    pub has_pending: bool,
    pub first_expiry: Option<Timestamp>,
}

/// What became of operations given to [`Writer::send`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sent {
    Committed,
    /// Nothing was written, nor can be later.
    Conflict {
        operation: usize,
        conflict: Conflict,
    },
}

pub struct Writer {
    catalog: Arc<Catalog>,
    queues: Arc<Queues>,
    turns: Turns,
    patient_reads: Semaphore,
}

impl Writer {
    pub fn new(catalog: Arc<Catalog>) -> Arc<Self> {
        let queues = Queues::new(catalog.context.clone());
        Arc::new(Self { catalog, queues, turns: Turns::default(), patient_reads: Semaphore::new(PATIENT_READS) })
    }

    /// Only the first listener counts.
    pub fn listen(&self, listener: Listener) {
        self.queues.listener.get_or_init(|| listener);
    }

    /// Returns the entity as written. After a delete it has only its key.
    pub async fn write(&self, id: &CollectionId, mutation: Mutation, request_id: Option<&str>) -> Result<Entity> {
        let written = self.transact(id, vec![mutation], request_id).await;
        written.map(|mut entities| entities.remove(0)).map_err(|error| Error { mutation: None, ..error })
    }

    /// Applies all of the mutations or none.
    pub async fn transact(
        &self,
        id: &CollectionId,
        mutations: Vec<Mutation>,
        request_id: Option<&str>,
    ) -> Result<Vec<Entity>> {
        let transaction = Transaction::new(mutations, request_id, Pace::Prompt)?;
        let mut turn = self.turns.take(id, transaction.keys());
        turn.wait().await;
        transaction.run(self, id).await
    }

    /// A write that waits a moment for others to fill its batch. Poll many at once: those on one
    /// entity apply in the order of these calls, whatever order they are polled in.
    pub fn bulk(
        self: &Arc<Self>,
        id: &CollectionId,
        mutation: Mutation,
    ) -> impl Future<Output = Result<Entity>> + use<> {
        let transaction = Transaction::new(vec![mutation], None, Pace::Patient);
        let mut turn = self.turns.take(id, transaction.iter().flat_map(Transaction::keys));
        let (writer, id) = (Arc::clone(self), id.clone());
        async move {
            turn.wait().await;
            Ok(transaction?.run(&writer, &id).await?.remove(0))
        }
    }

    /// Sends up to [`SEND_OPERATIONS`] operations behind the receipt and the fence, for background work.
    pub async fn send(&self, collection: &Arc<Collection>, shard: &str, operations: Vec<Operation>) -> Result<Sent> {
        match self.queues.submit(collection, shard, operations, Pace::Background).await? {
            Outcome::Committed => Ok(Sent::Committed),
            Outcome::Conflict { operation, conflict } => Ok(Sent::Conflict { operation, conflict }),
            Outcome::Fenced | Outcome::Bounced => {
                self.pass_fence(collection, shard).await?;
                Err(ErrorKind::Unavailable.because("the schema changed during the work"))
            }
        }
    }

    fn context(&self) -> &Context {
        &self.catalog.context
    }

    async fn read(&self, collection: &Collection, key: &Key, pace: Pace) -> Result<Option<StoredRow>> {
        let _permit = if pace == Pace::Prompt { None } else { Some(self.patient_reads.acquire().await) };
        Ok(self.context().store.get(&collection.table, &collection.shard_of(key), &keys::entity_row(key)).await?)
    }

    /// Sends the steps, leaving out any that would delete an index row that is already gone.
    async fn commit(
        &self,
        collection: &Arc<Collection>,
        shard: &str,
        mut steps: Vec<Step>,
        pace: Pace,
    ) -> Result<Attempt> {
        loop {
            let operations = steps.iter().map(|step| step.operation.clone()).collect();
            return Ok(match self.queues.submit(collection, shard, operations, pace).await? {
                Outcome::Committed => Attempt::Committed,
                Outcome::Bounced => Attempt::Bounced,
                Outcome::Fenced => Attempt::Fenced(self.pass_fence(collection, shard).await?),
                Outcome::Conflict { operation, .. } => match steps.remove(operation) {
                    Step { role: Role::Obsolete, .. } => continue,
                    step => Attempt::Conflict(step),
                },
            });
        }
    }

    /// Finds the layout that the shard's fence admits, finishing a half-done swap if need be.
    async fn pass_fence(&self, used: &Collection, shard: &str) -> Result<Arc<Collection>> {
        let latest = self.catalog.reload(&used.id).await?;
        if latest.is_same_revision(used) && !self.catalog.raise_fence(&latest, shard).await? {
            // A drop marks the catalog before it removes the fences.
            if self.catalog.reload(&used.id).await?.table == used.table {
                let cause =
                    format!("shard {shard} of table {} has lost its ~schema row; repair the collection", used.table);
                return Err(ErrorKind::Damaged.because(cause));
            }
        }
        Ok(latest)
    }
}

/// What became of one try at a write. In all but the first case, nothing was written.
enum Attempt {
    Committed,
    Conflict(Step),
    /// Try again under this layout.
    Fenced(Arc<Collection>),
    /// Try again, reading first.
    Bounced,
}
