//! Reads every row of each word, and lays the pending rows over them.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use itertools::Itertools;

use super::super::backlog::Backlog;
use super::super::facets::Summary;
use super::super::matches::{Matches, Position, Ranked};
use super::super::plan::Plan;
use super::super::table::SearchTable;
use super::super::text::{Analyzer, Role};
use super::super::{CONCURRENT_REQUESTS, compute, concurrently, document};
use super::rows;
use crate::layout::keys;
use crate::model::{Entity, Error, Result};
use crate::store::{KeyRange, RowReader, StoredRow};

const WORDS: usize = 64;
const MATCH_BYTES: usize = 64 << 20;

/// Every match, in order.
struct Found(Vec<(Position, Entity)>);

pub async fn find(table: SearchTable<'_>, plan: &Plan, backlog: &Backlog) -> Result<Box<dyn Matches>> {
    let stems = wanted_stems(plan);
    if stems.len() > WORDS {
        return Err(Error::limit(format!("a search in the keywords layout can have at most {WORDS} words")));
    }
    let everything = plan.starts_from_everything();
    let partitions =
        stems.iter().map(|stem| keys::encode_text(stem)).chain(everything.then(|| rows::EVERYTHING.into()));
    let partitions = partitions.collect_vec();
    let needed = if plan.request.any { 1 } else { partitions.len().max(1) };

    let changes = backlog.changes(table).await?;
    let hidden: BTreeSet<&str> = changes.iter().map(|change| change.key.as_str()).collect();
    let mut found: BTreeMap<String, (usize, Entity)> = BTreeMap::new();
    let (mut bytes, mut unsettled) = (0, Vec::new());
    let mut words =
        try_join_all(partitions.iter().map(|partition| Word::open(table, partition, partitions.len()))).await?;
    while words.iter().filter(|word| word.row.is_some()).count() >= needed {
        let (count, rows) = take_least(&mut words).await?;
        let key = rows::owner(&rows[0].key);
        if count < needed || hidden.contains(key) {
            continue;
        } else if !rows.iter().map(|row| &row.key).all_equal() {
            // It is being indexed again, so only the entity can tell.
            unsettled.extend(keys::decode_key(key));
        } else if let Some(entity) = rows::read(plan.layout(), &rows[0]).filter(|entity| plan.admits(entity)) {
            bytes += entity.size();
            found.insert(key.to_owned(), (count, entity));
        }
        if bytes > MATCH_BYTES {
            return Err(Error::limit(format!("the matches pass the keywords layout's limit of {MATCH_BYTES} bytes")));
        }
    }

    let mut analyzer = Analyzer::new(&plan.layout().schema.language);
    let mut consider = |entity: &Entity| {
        let count = matching_words(plan, entity, &mut analyzer).filter(|_| plan.admits(entity));
        found.extend(count.map(|count| (keys::encode_key(&entity.key), (count, stored_part(plan, entity)))));
    };
    for keys in unsettled.chunks(CONCURRENT_REQUESTS) {
        let entities =
            concurrently(keys.iter().map(|key| document::fetch(table.context, table.collection, key))).await?;
        compute(|| entities.iter().flatten().for_each(&mut consider));
    }
    compute(|| changes.iter().filter_map(|change| change.entity.as_ref()).for_each(consider));

    compute(|| {
        let placed = |(key, (count, entity)): (String, (usize, Entity))| {
            (Position { order: plan.order_of(&entity), score: count as f32, key }, entity)
        };
        Ok(Box::new(Found(found.into_iter().map(placed).sorted_by(|a, b| a.0.compare(&b.0)).collect()))
            as Box<dyn Matches>)
    })
}

fn wanted_stems(plan: &Plan) -> BTreeSet<&str> {
    let indexed = plan.wanted.iter().filter(|clause| clause.role != Role::Stop);
    indexed.flat_map(|clause| clause.stems()).map(|stem| &**stem).collect()
}

/// How many of the words the entity has, if that is enough to match.
fn matching_words(plan: &Plan, entity: &Entity, analyzer: &mut Analyzer) -> Option<usize> {
    let (wanted, has) = (wanted_stems(plan), rows::stems(plan.layout(), entity, analyzer));
    let count = wanted.iter().filter(|stem| has.contains(**stem)).count() + usize::from(plan.starts_from_everything());
    (count > 0 && (plan.request.any || count >= wanted.len())).then_some(count)
}

/// One word's rows, with the next of them at hand.
struct Word {
    reader: RowReader,
    row: Option<StoredRow>,
}

impl Word {
    async fn open(table: SearchTable<'_>, partition: &str, words: usize) -> Result<Self> {
        let mut reader = table.read(table.scan(partition, KeyRange::default())).one_of(words);
        Ok(Self { row: reader.next().await?, reader })
    }
}

/// How many of the words the next entity has, and its rows. One of the words must have a row at hand.
async fn take_least(words: &mut [Word]) -> Result<(usize, Vec<StoredRow>)> {
    let least = words.iter().filter_map(|word| word.row.as_ref()).map(|row| row.key.as_str()).min();
    let least = rows::owner(least.unwrap_or_default()).to_owned();
    let (mut count, mut taken) = (0, Vec::new());
    for word in words {
        let before = taken.len();
        while let Some(row) = word.row.take_if(|row| rows::owner(&row.key) == least) {
            taken.push(row);
            word.row = word.reader.next().await?;
        }
        count += usize::from(taken.len() > before);
    }
    Ok((count, taken))
}

fn stored_part(plan: &Plan, entity: &Entity) -> Entity {
    let fields = plan.stored_fields().filter_map(|field| entity.fields.get_key_value(&field.name));
    let fields = fields.map(|(name, value)| (name.clone(), value.clone())).collect();
    Entity { key: entity.key.clone(), fields, ..Entity::default() }
}

impl Matches for Found {
    fn best(&self, _: &Plan, after: Option<&Position>, count: usize) -> Result<Vec<Ranked>> {
        let start = self.0.partition_point(|(position, _)| after.is_some_and(|after| position.compare(after).is_le()));
        let ranked = |number: usize| Ranked { position: self.0[number].0.clone(), address: (number, 0) };
        Ok((start..self.0.len()).take(count).map(ranked).collect())
    }

    fn stored(&self, plan: &Plan, ranked: &Ranked) -> Result<Entity> {
        Ok(stored_part(plan, &self.0[ranked.address.0].1))
    }

    /// A stalled indexer may have left rows of an earlier state.
    fn confirms(&self, plan: &Plan, entity: &Entity) -> bool {
        matching_words(plan, entity, &mut Analyzer::new(&plan.layout().schema.language)).is_some()
    }

    fn summarize(&self, _: &Plan, summary: &mut Summary) -> Result<()> {
        self.0.iter().try_for_each(|(_, entity)| summary.add(entity))
    }

    /// These scores do not depend on other entities, so a cursor's own still holds.
    fn score(&self, _: &str) -> Result<Option<f32>> {
        Ok(None)
    }
}
