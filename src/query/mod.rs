//! The read path: entities by key, and queries planned onto key ranges.

mod branch;
mod cursor;
mod merge;
mod pages;
mod planner;
mod ranges;
mod scan;

use std::sync::Arc;

use futures::future::try_join_all;
use futures::{Stream, StreamExt, TryStreamExt, stream};

pub use pages::{Page, Pages};
pub use planner::Explanation;

use crate::catalog::{Catalog, Collection};
use crate::filter::FilterText;
use crate::layout::keys;
use crate::model::{CollectionId, Entity, Error, ErrorKind, Fields, Key, Order, Result};

const KEYS: usize = 1_000;
const READS_AT_ONCE: usize = 32;

/// `queries.proto` documents the fields.
#[derive(Debug, Clone, Default)]
pub struct Query {
    pub filter: FilterText,
    pub example: Fields,
    pub partition: String,
    pub order: Vec<Order>,
    pub shuffle_seed: Option<u64>,
    pub allow_scan: bool,
    pub limit: Option<u64>,
    pub offset: u64,
    /// The fields to return, or `None` for all.
    pub select: Option<Vec<String>>,
    pub page_size: Option<u64>,
    pub cursor: Option<String>,
}

#[derive(Clone)]
pub struct Queries {
    catalog: Arc<Catalog>,
}

impl Queries {
    pub fn new(catalog: Arc<Catalog>) -> Self {
        Self { catalog }
    }

    pub async fn get(&self, id: &CollectionId, key: &Key) -> Result<Entity> {
        self.find(id, key).await?.ok_or_else(|| ErrorKind::NotFound.because(format!("entity {key} does not exist")))
    }

    pub async fn find(&self, id: &CollectionId, key: &Key) -> Result<Option<Entity>> {
        keys::check_key(key)?;
        self.catalog.read(id, |collection| async move { fetch(&self.catalog, &collection, key).await }).await
    }

    /// Each key with its entity, in the order given.
    pub fn get_many(
        &self,
        id: CollectionId,
        keys: Vec<Key>,
    ) -> Result<impl Stream<Item = Result<(Key, Option<Entity>)>> + use<>> {
        if keys.len() > KEYS {
            return Err(Error::limit(format!("at most {KEYS} entities can be read by key in one call")));
        }
        keys.iter().try_for_each(keys::check_key)?;
        // Each group is finished before any of it is yielded, so that a slow reader holds no request open.
        let queries = self.clone();
        let groups = stream::iter(keys).chunks(READS_AT_ONCE).then(move |keys| {
            let (queries, id) = (queries.clone(), id.clone());
            async move {
                let entities = try_join_all(keys.iter().map(|key| queries.find(&id, key))).await?;
                Result::<_>::Ok(stream::iter(keys.into_iter().zip(entities).map(Ok)))
            }
        });
        Ok(groups.try_flatten())
    }

    /// Reads nothing until a page is asked for.
    pub fn query(&self, id: CollectionId, query: Query) -> Result<Pages> {
        Pages::new(Arc::clone(&self.catalog), id, query)
    }

    /// Counts up to the query's limit.
    pub async fn count(&self, id: CollectionId, query: Query) -> Result<(u64, Explanation)> {
        let query = Query { select: Some(Vec::new()), page_size: Some(pages::LARGEST_PAGE), ..query };
        let add = |(count, _): (u64, Explanation), page: Page| async move {
            Ok((count + page.entities.len() as u64, page.plan))
        };
        self.query(id, query)?.into_stream().try_fold((0, Explanation::default()), add).await
    }

    pub async fn explain(&self, id: &CollectionId, query: &Query) -> Result<Explanation> {
        let explain =
            |collection| async move { Ok(planner::plan(&self.catalog, collection, query, None).await?.explanation()) };
        self.catalog.read(id, explain).await
    }
}

/// One request. An expired entity is not found.
async fn fetch(catalog: &Catalog, collection: &Collection, key: &Key) -> Result<Option<Entity>> {
    let context = &catalog.context;
    let row = context.store.get(&collection.table, &collection.shard_of(key), &keys::entity_row(key)).await?;
    let entity = row.map(|row| collection.decode(&row)).transpose()?;
    Ok(entity.filter(|entity| !entity.times.is_expired(context.clock.now())))
}
