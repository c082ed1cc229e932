//! Cuts a query's matches into pages, each vouched for by the catalog before it leaves.

use std::sync::Arc;

use futures::Stream;

use super::cursor::Cursor;
use super::merge::Merge;
use super::{Explanation, Query, planner};
use crate::catalog::{Catalog, Collection};
use crate::model::{CollectionId, Entity, Error, Result};

const USUAL_PAGE: u64 = 250;
pub const LARGEST_PAGE: u64 = 1_000;
const PAGE_BYTES: usize = 1024 * 1024;
const LARGEST_OFFSET: u64 = 10_000;

#[derive(Debug, Clone)]
pub struct Page {
    pub entities: Vec<Entity>,
    /// `None` once it is known that no more match.
    pub cursor: Option<String>,
    pub plan: Explanation,
}

pub struct Pages {
    catalog: Arc<Catalog>,
    id: CollectionId,
    /// What remains to be read: its cursor, offset and limit move on with each page.
    query: Query,
    merge: Option<Merge>,
    finished: bool,
}

impl Pages {
    pub(super) fn new(catalog: Arc<Catalog>, id: CollectionId, mut query: Query) -> Result<Self> {
        if query.offset > LARGEST_OFFSET {
            return Err(Error::limit(format!("the offset can be at most {LARGEST_OFFSET}; page with cursors instead")));
        }
        if query.page_size.is_some_and(|size| !(1..=LARGEST_PAGE).contains(&size)) {
            return Err(Error::limit(format!("a page holds from 1 to {LARGEST_PAGE} entities")));
        }
        if query.cursor.is_some() {
            query.offset = 0;
        }
        Ok(Self { catalog, id, query, merge: None, finished: false })
    }

    /// There is always a first page, though it may be empty.
    pub fn into_stream(self) -> impl Stream<Item = Result<Page>> + Send + use<> {
        futures::stream::try_unfold(self, |mut pages| async move { Ok(pages.next().await?.map(|page| (page, pages))) })
    }

    pub async fn next(&mut self) -> Result<Option<Page>> {
        if self.finished {
            return Ok(None);
        }
        let mut collection = match &self.merge {
            Some(merge) => Arc::clone(&merge.plan().collection),
            None => self.catalog.cached(&self.id).await?,
        };
        let page = loop {
            let page = self.read(&collection).await;
            match self.catalog.newer_than(&collection, page.as_ref().err()).await? {
                Some(newer) => (collection, self.merge) = (newer, None),
                None => break page?,
            }
        };
        self.query.cursor.clone_from(&page.cursor);
        self.query.offset = 0;
        self.query.limit = self.query.limit.map(|limit| limit - page.entities.len() as u64);
        self.finished = page.cursor.is_none() || self.query.limit == Some(0);
        Ok(Some(page))
    }

    async fn read(&mut self, collection: &Arc<Collection>) -> Result<Page> {
        let query = &self.query;
        let size = query.page_size.unwrap_or(USUAL_PAGE).min(query.limit.unwrap_or(u64::MAX)) as usize;
        let declared = |name: &String| {
            collection.schema.property(name).map(|property| property.name).map_err(|error| error.at("select"))
        };
        let select =
            query.select.as_ref().map(|names| names.iter().map(declared).collect::<Result<Vec<_>>>()).transpose()?;
        let mut merge = match self.merge.take() {
            Some(merge) => merge,
            None => self.open(collection, size).await?,
        };
        for _ in 0..query.offset {
            merge.next().await?;
        }
        let (mut entities, mut bytes, mut last) = (Vec::new(), 0, None);
        while entities.len() < size && bytes < PAGE_BYTES {
            let Some((position, mut entity)) = merge.next().await? else { break };
            entity.fields.retain(|name, _| select.as_ref().is_none_or(|select| select.contains(name)));
            bytes += entity.size();
            entities.push(entity);
            last = Some(position);
        }
        let cursor = last.filter(|_| !merge.is_finished()).map(|last| Cursor::new(merge.plan(), query, last).encode());
        let page = Page { entities, cursor, plan: merge.plan().explanation() };
        self.merge = Some(merge);
        Ok(page)
    }

    async fn open(&self, collection: &Arc<Collection>, page_size: usize) -> Result<Merge> {
        let query = &self.query;
        let cursor = query.cursor.as_deref().map(Cursor::decode).transpose()?;
        let plan = planner::plan(&self.catalog, Arc::clone(collection), query, cursor.as_ref()).await?;
        cursor.as_ref().map_or(Ok(()), |cursor| cursor.check(&plan, query))?;
        let wanted = query.limit.and_then(|limit| usize::try_from(limit.checked_add(query.offset)?).ok());
        let (after, first_page) = (cursor.map(|cursor| cursor.after), page_size + query.offset as usize);
        Ok(Merge::new(Arc::clone(&self.catalog), plan, after, first_page, wanted.unwrap_or(usize::MAX)))
    }
}
