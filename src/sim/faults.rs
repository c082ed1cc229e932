//! The network between a replica and the store.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use crate::model::Random;
use crate::store::{
    Batch, Continuation, ETag, MemoryStore, Page, Scan, StoreError, StoreResult, StoredRow, TableName, TableStore,
};

pub const ROUND_TRIP: Duration = Duration::from_millis(10);
const TIMEOUT: Duration = Duration::from_secs(10);
/// No request lands later than this after it was sent.
pub const LATEST: Duration = Duration::from_secs(90);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    None,
    /// A 503, and nothing happens.
    Busy,
    /// It takes effect, and the reply is lost.
    LostReply,
    /// The sender gives up at once, and the request arrives after this long.
    Late(Duration),
    /// It arrives after this long, which may be past the sender's timeout.
    Slow(Duration),
    /// It takes effect, and the sender stands still for this long before it sees the reply.
    Stall(Duration),
}

pub struct Network {
    pub store: Arc<MemoryStore>,
    random: Random,
    /// Of every thousand requests, how many meet a fault.
    pub fault_rate: AtomicU64,
    /// The faults of the next batches to entities' shards, before any drawn at random.
    pub script: Mutex<VecDeque<Fault>>,
    pub requests: AtomicU64,
}

impl Network {
    pub fn new(seed: u64) -> Arc<Self> {
        let (store, fault_rate, script, requests) = Default::default();
        Arc::new(Self { store, random: Random::seeded(seed), fault_rate, script, requests })
    }

    fn strikes(&self) -> bool {
        self.random.below(1_000) < self.fault_rate.load(Ordering::Relaxed)
    }

    fn draw(&self) -> Fault {
        if !self.strikes() {
            return Fault::None;
        }
        // As likely to be milliseconds as a minute, so that a late copy can land between any two steps.
        let delay = self.random.jitter(LATEST / 2_u32.pow(self.random.below(13) as u32));
        [Fault::Busy, Fault::LostReply, Fault::Late(delay), Fault::Slow(delay), Fault::Stall(delay)]
            [self.random.below(5) as usize]
    }

    /// The request travels in a task of its own, so it arrives even if its sender has crashed.
    async fn carry<T: Send + 'static>(
        &self,
        fault: Fault,
        request: impl Future<Output = StoreResult<T>> + Send + 'static,
    ) -> StoreResult<T> {
        self.requests.fetch_add(1, Ordering::Relaxed);
        let unclear = || StoreError::Unclear(format!("{fault:?}"));
        let is_calm = self.fault_rate.load(Ordering::Relaxed) == 0;
        let one_way = if is_calm { ROUND_TRIP / 2 } else { self.random.jitter(ROUND_TRIP) };
        let delay = match fault {
            Fault::Busy => return Err(StoreError::Throttled("ServerBusy".to_owned())),
            Fault::Late(delay) | Fault::Slow(delay) => delay,
            _ => one_way,
        };
        let arrival = tokio::spawn(async move {
            sleep(delay).await;
            request.await
        });
        if let Fault::Late(_) = fault {
            return Err(unclear());
        }
        let reply = timeout(TIMEOUT, arrival).await.map_err(|_| unclear())?.unwrap();
        sleep(if let Fault::Stall(delay) = fault { delay } else { one_way }).await;
        if fault == Fault::LostReply { Err(unclear()) } else { reply }
    }
}

#[async_trait]
impl TableStore for Network {
    async fn create_table(&self, table: &TableName) -> StoreResult<()> {
        let (store, table) = (self.store.clone(), table.clone());
        self.carry(self.draw(), async move { store.create_table(&table).await }).await
    }

    async fn delete_table(&self, table: &TableName) -> StoreResult<()> {
        let (store, table) = (self.store.clone(), table.clone());
        self.carry(self.draw(), async move { store.delete_table(&table).await }).await
    }

    async fn get(&self, table: &TableName, partition: &str, key: &str) -> StoreResult<Option<StoredRow>> {
        let (store, table, partition, key) = (self.store.clone(), table.clone(), partition.to_owned(), key.to_owned());
        self.carry(self.draw(), async move { store.get(&table, &partition, &key).await }).await
    }

    async fn scan(&self, scan: &Scan) -> StoreResult<Page> {
        let kept = (self.strikes() || self.strikes()).then(|| self.random.below(3) as usize);
        let (store, scan) = (self.store.clone(), scan.clone());
        let read = async move {
            let mut page = store.scan(&scan).await?;
            if let Some(cut) = kept.and_then(|kept| page.rows.drain(kept.min(page.rows.len())..).next()) {
                page.continuation = Some(Continuation { partition: cut.partition, row: Some(cut.key) });
            }
            Ok(page)
        };
        self.carry(self.draw(), read).await
    }

    async fn commit(&self, batch: &Batch) -> StoreResult<Vec<Option<ETag>>> {
        let is_to_shard = batch.partition.parse::<u8>().is_ok();
        let scripted = if is_to_shard { self.script.lock().pop_front() } else { None };
        let (store, batch) = (self.store.clone(), batch.clone());
        self.carry(scripted.unwrap_or_else(|| self.draw()), async move { store.commit(&batch).await }).await
    }
}
