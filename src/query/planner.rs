//! Chooses the key ranges that a query reads.

use std::sync::Arc;

use futures::future::try_join_all;
use itertools::Itertools;

use super::Query;
use super::branch::{Branch, Position, order_key};
use super::cursor::Cursor;
use super::ranges::{Access, Demand, MOST_BRANCHES, Merit};
use crate::catalog::{Catalog, Collection};
use crate::filter::Filter;
use crate::layout::{IndexLayout, Part, keys};
use crate::model::{Entity, Error, ErrorKind, Kind, Property, Result};
use crate::store::{KeyRange, RowReader, Scan};

const ORDER_FIELDS: usize = 8;
/// Ranges times shards: each is a request, and holds a page in memory.
const MOST_READERS: usize = 4_096;
/// How many `or`s of one `and` are tried as the way in.
const DISJUNCTIONS: usize = 4;

pub struct Plan {
    pub collection: Arc<Collection>,
    pub filter: Filter,
    pub order: Vec<Part>,
    pub shuffle_seed: Option<u64>,
    pub access: Access,
    /// It counts on no entity having a partition.
    pub unpartitioned: bool,
    /// An entity can have several rows among the ranges.
    pub overlaps: bool,
}

/// `queries.proto` documents the fields.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Explanation {
    pub indexes: Vec<String>,
    pub ranges: usize,
    pub shards: usize,
    pub scan: bool,
    pub sorts: bool,
}

/// With a cursor, it keeps to the indexes that the query began on.
pub async fn plan(
    catalog: &Catalog,
    collection: Arc<Collection>,
    query: &Query,
    cursor: Option<&Cursor>,
) -> Result<Plan> {
    let usable = |index: &&IndexLayout| {
        index.is_queryable() && cursor.is_none_or(|cursor| cursor.indexes.contains(&index.prefix))
    };
    let indexes = collection.indexes.iter().filter(usable).collect_vec();
    let mut filter =
        query.filter.compile(&collection.schema)?.and(Filter::by_example(&collection.schema, &query.example)?);
    if !query.partition.is_empty() {
        filter = filter.and(Filter::in_partition(&query.partition));
    }
    let order = typed_order(&collection, query).map_err(|error| error.at("order"))?;
    let best = |filter: &Filter| {
        best_access(&Demand { layout: &collection, conjuncts: conjuncts(filter), order: &order }, &indexes)
    };
    let (mut access, mut overlaps) = best(&filter);

    // Ids are in order only within a partition, but most collections have none, and one read a shard shows that.
    let mut unpartitioned = false;
    if !access.merit.narrowed {
        let (by_id, by_id_overlaps) = best(&filter.clone().and(Filter::in_partition("")));
        unpartitioned = by_id.merit > access.merit
            && match cursor {
                Some(cursor) => cursor.unpartitioned,
                None => !has_partitions(catalog, &collection).await?,
            };
        if unpartitioned {
            (access, overlaps) = (by_id, by_id_overlaps);
        }
    }

    let is_listing = filter == Filter::EVERYTHING && order.is_empty();
    let is_served =
        access.merit.narrowed || access.tight && order.is_empty() || access.merit.ordered && !order.is_empty();
    if !(is_listing || is_served || query.allow_scan || cursor.is_some()) {
        return Err(index_required(&Demand { layout: &collection, conjuncts: conjuncts(&filter), order: &order }));
    }
    let has_list = |branch: &Branch| {
        branch.index.as_ref().is_some_and(|index| index.parts.iter().any(|part| part.property.field_type.list))
    };
    // Ranges of values that are cut alike are the same range.
    overlaps |= access.branches.iter().any(has_list) || access.branches.iter().any(Branch::may_be_cut);
    let plan = Plan { collection, filter, order, shuffle_seed: query.shuffle_seed, access, unpartitioned, overlaps };
    if plan.readers().len() > MOST_READERS {
        return Err(Error::limit(format!(
            "the query reads more than {MOST_READERS} ranges over all shards; list fewer values"
        )));
    }
    Ok(plan)
}

impl Plan {
    /// Each branch's number with each shard that it reads.
    pub fn readers(&self) -> Vec<(usize, String)> {
        let shards =
            |branch: &Branch| branch.shard.clone().map_or_else(|| self.collection.shards(), |shard| vec![shard]);
        self.access
            .branches
            .iter()
            .enumerate()
            .flat_map(|(number, branch)| shards(branch).into_iter().map(move |shard| (number, shard)))
            .collect()
    }

    pub fn sorts(&self) -> bool {
        self.shuffle_seed.is_some() || !self.access.merit.ordered
    }

    /// `None` unless the entity matches, and this is the first of its rows that the plan reads.
    pub fn position(&self, entity: &Entity, branch: usize, row: &str) -> Option<Position> {
        let first_row = |(number, branch): (usize, &Branch)| {
            let reads_its_shard =
                branch.shard.as_ref().is_none_or(|shard| *shard == self.collection.shard_of(&entity.key));
            Some((number, branch.first_row(entity).filter(|_| reads_its_shard)?))
        };
        let is_repeat =
            || self.access.branches.iter().enumerate().find_map(first_row) != Some((branch, row.to_owned()));
        if !self.filter.matches(entity) || self.overlaps && is_repeat() {
            return None;
        }
        let order = match self.shuffle_seed {
            Some(seed) => vec![keys::digest(&format!("{seed} {}", keys::encode_key(&entity.key)))],
            None => self.order.iter().map(|part| order_key(part, &entity.value(&part.property.name))).collect(),
        };
        Some(Position { order, branch, row: row.to_owned() })
    }

    pub fn explanation(&self) -> Explanation {
        let name = |branch: &Branch| branch.index.as_ref().map_or_else(|| "key".to_owned(), IndexLayout::name);
        Explanation {
            indexes: self.access.branches.iter().map(name).unique().collect(),
            ranges: self.access.branches.len(),
            shards: self.readers().into_iter().map(|(_, shard)| shard).unique().count(),
            scan: !self.access.merit.narrowed && (!self.access.tight || self.sorts()),
            sorts: self.sorts(),
        }
    }
}

fn typed_order(collection: &Collection, query: &Query) -> Result<Vec<Part>> {
    if query.order.len() > ORDER_FIELDS {
        return Err(Error::limit(format!("it can have at most {ORDER_FIELDS} fields")));
    }
    if query.shuffle_seed.is_some() && !query.order.is_empty() {
        return Err(Error::invalid("a query cannot be both ordered and shuffled"));
    }
    let parts: Vec<Part> = query.order.iter().map(|order| Part::new(&collection.schema, order)).try_collect()?;
    match parts
        .iter()
        .map(|part| &part.property)
        .find(|property| property.field_type.list || property.field_type.kind == Kind::Json)
    {
        Some(property) => Err(Error::invalid(format!("{} has no order", property.field_type)).in_field(&property.name)),
        None => Ok(parts),
    }
}

fn conjuncts(filter: &Filter) -> Vec<&Filter> {
    match filter {
        Filter::All(parts) => parts.iter().flat_map(conjuncts).collect(),
        single => vec![single],
    }
}

/// Also says whether the access is a union, whose ranges can hold the same entity. The first of equals wins.
fn best_access(demand: &Demand, indexes: &[&IndexLayout]) -> (Access, bool) {
    let disjunctions = demand
        .conjuncts
        .iter()
        .filter_map(|conjunct| if let Filter::Any(parts) = conjunct { Some(parts) } else { None });
    let unions = disjunctions.take(DISJUNCTIONS).filter_map(|parts| union(demand, parts, indexes));
    let others = indexes.iter().map(|index| (demand.by_index(index), false)).chain(unions.map(|access| (access, true)));
    others.fold((demand.by_key(), false), |best, other| if other.0.merit > best.0.merit { other } else { best })
}

/// Reads each alternative by its own best access. It is as good as the worst of them.
fn union(demand: &Demand, alternatives: &[Filter], indexes: &[&IndexLayout]) -> Option<Access> {
    let shared = demand.conjuncts.iter().copied().filter(|conjunct| !matches!(conjunct, Filter::Any(_)));
    let mut whole: Option<Access> = None;
    for alternative in alternatives {
        let (access, _) = best_access(
            &Demand { conjuncts: shared.clone().chain(conjuncts(alternative)).collect(), ..*demand },
            indexes,
        );
        let Some(mut joined) = whole else {
            whole = Some(access);
            continue;
        };
        joined.merit =
            Merit { ordered: joined.merit.ordered && access.merit.ordered, ..joined.merit.min(access.merit) };
        joined.tight &= access.tight;
        joined.branches.extend(access.branches);
        whole = Some(Some(joined).filter(|joined| joined.merit.narrowed && joined.branches.len() <= MOST_BRANCHES)?);
    }
    whole
}

async fn has_partitions(catalog: &Catalog, collection: &Collection) -> Result<bool> {
    let range = KeyRange::prefix(&format!("{}{}", keys::ENTITIES, keys::PARTITIONED));
    let probe = |shard: String| {
        let mut reader =
            RowReader::new(&catalog.context.store, Scan::new(&collection.table, &shard, range.clone()).limit(1));
        async move { reader.next().await }
    };
    Ok(try_join_all(collection.shards().into_iter().map(probe)).await?.iter().any(Option::is_some))
}

fn index_required(demand: &Demand) -> Error {
    let tested = demand
        .conjuncts
        .iter()
        .flat_map(|conjunct| conjunct.properties())
        .filter(|property| property.field_type.kind != Kind::Json);
    let (equal, ranged): (Vec<_>, Vec<_>) = tested.partition(|property| demand.equalities(property).is_some());
    let ascending = |property: &&Property| Part { property: (*property).clone(), descending: false };
    let last =
        if demand.order.is_empty() { ranged.iter().take(1).map(ascending).collect() } else { demand.order.to_vec() };
    let wanted = equal.iter().map(ascending).chain(last).unique_by(|part| part.property.name.clone()).collect_vec();
    let fields = wanted.iter().map(|part| format!("\"{}\"", part.order())).join(", ");
    let remedy =
        match demand.layout.indexes.iter().find(|index| index.parts.starts_with(&wanted) && index.is_declared()) {
            _ if wanted.is_empty() => "allow a scan".to_owned(),
            Some(index) if index.is_queryable() => {
                format!("index {:?} cannot narrow ne, not, or an or with other fields; allow a scan", index.name())
            }
            Some(index) => format!("wait until index {:?} is ready, or allow a scan", index.name()),
            None => format!("add an index with fields = [{fields}], or allow a scan"),
        };
    ErrorKind::IndexRequired.because(format!("no index serves this query: {remedy}"))
}
