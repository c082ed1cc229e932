//! A caller that alone writes one partition, and so knows exactly what every read of it must give.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use itertools::Itertools;
use tokio::time::sleep;

use super::faults::LATEST;
use super::fields;
use super::world::{SKEW, World};
use crate::filter::FilterText;
use crate::model::{Entity, ErrorKind, Fields, Key, Value, Version};
use crate::query::Query;
use crate::search::Request;
use crate::write::{Expiry, Mutation, MutationKind};

const WORDS: [&str; 4] = ["apple", "brick", "cloud", "drum"];

pub struct Owner<'a> {
    world: &'a World,
    name: String,
    /// The model: what has been acknowledged, by id.
    entities: BTreeMap<String, Entity>,
    /// Every etag that is no longer current, with its id.
    stale: Vec<(String, Version)>,
}

impl<'a> Owner<'a> {
    pub fn new(world: &'a World, number: usize) -> Self {
        Self { world, name: format!("owner{number}"), entities: BTreeMap::new(), stale: Vec::new() }
    }

    pub async fn step(&mut self) {
        match self.world.below(12) {
            0..=5 => self.write().await,
            6 => self.write_with_stale_etag().await,
            7 => self.let_expire().await,
            8 => self.check_search().await,
            9 => {
                let key = self.any_key();
                assert_eq!(self.get(&key).await.as_ref(), self.entities.get(&key.id));
            }
            _ => self.check_query().await,
        }
    }

    pub async fn check_all(&self) {
        let all = self.world.query(&Query { partition: self.name.clone(), ..Query::default() }).await.unwrap();
        assert_eq!(all, self.entities.values().cloned().collect_vec());
        for _ in 0..4 {
            self.check_query().await;
            self.check_search().await;
        }
    }

    /// One or two mutations, and what the model says that each leaves.
    async fn write(&mut self) {
        let keys = (0..=self.world.below(2)).map(|_| self.any_key()).unique();
        let (mutations, expected): (Vec<_>, Vec<_>) = keys.map(|key| self.any_mutation(key)).unzip();
        let id = &self.world.id;
        let outcome = if self.world.below(2) == 0 {
            let request_id = self.world.random.token();
            self.world
                .insist(async |engine| engine.writer.transact(id, mutations.clone(), Some(&request_id)).await)
                .await
        } else {
            self.world.call(async |engine| engine.writer.transact(id, mutations.clone(), None).await).await
        };
        let after: Vec<Option<Entity>> = match outcome {
            Ok(written) => {
                written.into_iter().map(|entity| Some(entity).filter(|entity| !entity.version.0.is_empty())).collect()
            }
            // Later reads check that it really changed nothing.
            Err(error) if matches!(error.kind, ErrorKind::Unavailable | ErrorKind::UniqueViolation) => return,
            Err(error) if error.kind == ErrorKind::OutcomeUnknown => {
                sleep(LATEST).await;
                let found = futures::future::join_all(mutations.iter().map(|mutation| self.get(&mutation.key))).await;
                if mutations
                    .iter()
                    .zip(&found)
                    .all(|(mutation, found)| found.as_ref() == self.entities.get(&mutation.key.id))
                {
                    return;
                }
                found
            }
            Err(error) => panic!("{mutations:?} failed: {error:?}"),
        };
        for ((mutation, expected), after) in mutations.into_iter().zip(expected).zip(after) {
            assert_eq!(after.as_ref().map(|entity| &entity.fields), expected.as_ref(), "after {mutation:?}");
            self.set(mutation.key.id, after);
        }
    }

    fn any_mutation(&self, key: Key) -> (Mutation, Option<Fields>) {
        let fresh = self.any_fields();
        let Some(before) = self.entities.get(&key.id) else {
            return (Mutation::new(MutationKind::Create, key, fresh.clone()), Some(fresh));
        };
        let etag = (self.world.below(2) == 0).then(|| before.version.clone());
        let mutation = |kind, fields| Mutation { etag, ..Mutation::new(kind, key, fields) };
        match (self.world.below(4), &before.fields["n"]) {
            (0, _) => (mutation(MutationKind::Delete, Fields::new()), None),
            (1 | 2, Value::Int64(n)) => {
                let increments = fields([("n", Value::Int64(1))]);
                let after = before.fields.clone().into_iter().chain(fields([("n", Value::Int64(n + 1))])).collect();
                (Mutation { increments, ..mutation(MutationKind::Merge, Fields::new()) }, Some(after))
            }
            _ => (mutation(MutationKind::Replace, fresh.clone()), Some(fresh)),
        }
    }

    fn any_fields(&self) -> Fields {
        let word = || self.world.pick(&WORDS);
        let mut fields = fields([
            ("n", Value::Int64(self.world.below(6) as i64)),
            ("tags", Value::List((0..self.world.below(3)).map(|_| word().into()).collect())),
            ("text", Value::String(format!("{} {} {}", self.name, word(), word()))),
        ]);
        // Few enough that owners compete for them.
        fields.extend(
            (self.world.below(2) == 0).then(|| ("email".to_owned(), Value::String(self.world.below(12).to_string()))),
        );
        fields
    }

    async fn write_with_stale_etag(&self) {
        let Some((id, etag)) = self.stale.get(self.world.below(self.stale.len() + 1)).cloned() else { return };
        let mutation = Mutation {
            etag: Some(etag),
            ..Mutation::new(MutationKind::Replace, Key::new(&self.name, id), self.any_fields())
        };
        let outcome =
            self.world.insist(async |engine| engine.writer.write(&self.world.id, mutation.clone(), None).await).await;
        assert_eq!(outcome.unwrap_err().kind, ErrorKind::EtagMismatch);
    }

    async fn let_expire(&mut self) {
        let Some(id) = self.entities.keys().next().cloned() else { return };
        let life = Duration::from_secs(3);
        let mutation = Mutation {
            expiry: Expiry::After(life),
            ..Mutation::new(MutationKind::Merge, Key::new(&self.name, &id), Fields::new())
        };
        let request_id = self.world.random.token();
        self.world
            .insist(async |engine| engine.writer.write(&self.world.id, mutation.clone(), Some(&request_id)).await)
            .await
            .unwrap();
        sleep(life + SKEW).await;
        self.set(id, None);
    }

    /// The comparison takes in the etags, so those read by index are the ones that writes accept.
    async fn check_query(&self) {
        let (least, tag) = (self.world.below(5) as i64, self.world.pick(&WORDS));
        let by_tag = self.world.below(2) == 0;
        let text = if by_tag { format!("contains(tags, '{tag}')") } else { format!("n ge {least}") };
        let query = Query {
            filter: FilterText::new(&format!("{text} and startswith(partition, '{}')", self.name)),
            allow_scan: true,
            page_size: Some(self.world.pick(&[2, 100])),
            ..Query::default()
        };
        let matches = |entity: &&Entity| match entity.fields["n"] {
            Value::Int64(n) if !by_tag => n >= least,
            _ => entity.fields["tags"].elements().contains(&tag.into()),
        };
        // A query fails if its index is dropped between two pages.
        let found = match self.world.query(&query).await {
            Err(error) if error.message.contains("its index has been dropped") => return,
            found => found.unwrap(),
        };
        let found = found.iter().sorted_by_key(|entity| &entity.key).collect_vec();
        assert_eq!(found, self.entities.values().filter(matches).collect_vec(), "{text}");
    }

    async fn check_search(&self) {
        let word = self.world.pick(&WORDS);
        let request =
            Request { text: format!("{} {word}", self.name), limit: Some(100), entities: true, ..Request::default() };
        let search = async |engine: &crate::engine::Engine| {
            engine.search.search(&self.world.id, &request).await?.next_page().await
        };
        let hits = self.world.insist(search).await.unwrap().unwrap_or_default().hits;
        let found: BTreeSet<_> = hits.iter().map(|hit| (&hit.entity.key, &hit.entity.version.0)).collect();
        let expected = self.entities.values().filter(|entity| entity.fields["text"].to_string().contains(word));
        assert_eq!(found, expected.map(|entity| (&entity.key, &entity.version.0)).collect(), "search for {word}");
    }

    async fn get(&self, key: &Key) -> Option<Entity> {
        self.world.insist(async |engine| engine.queries.find(&self.world.id, key).await).await.unwrap()
    }

    fn any_key(&self) -> Key {
        Key::new(&self.name, self.world.pick(&["a", "a/b", "A", "é", "o'k"]))
    }

    fn set(&mut self, id: String, entity: Option<Entity>) {
        self.stale.extend(self.entities.remove(&id).map(|before| (id.clone(), before.version)));
        self.entities.extend(entity.map(|entity| (id, entity)));
    }
}
