//! One key range to read, and the order that matches come in.

use serde::{Deserialize, Serialize};

use crate::layout::{IndexLayout, Part, keys};
use crate::model::{Entity, Value};
use crate::store::KeyRange;

/// Orders compare this much of each encoded value, so that a cursor stays small.
const ORDER_CHARACTERS: usize = 4_096;

/// A match's place in the result. The branch and the row settle ties.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub order: Vec<String>,
    pub branch: usize,
    pub row: String,
}

pub fn order_key(part: &Part, value: &Value) -> String {
    let mut key = part.encode(value);
    key.truncate(ORDER_CHARACTERS);
    key
}

/// It may hold rows that do not match: the whole filter is applied to each.
#[derive(Debug, Clone)]
pub struct Branch {
    /// `None` for the entities' own rows.
    pub index: Option<IndexLayout>,
    /// The values of the index's leading parts, or of the key's.
    pub bound: Vec<Value>,
    pub rows: KeyRange,
    /// `None` for every shard.
    pub shard: Option<String>,
}

impl Branch {
    /// The least of the entity's rows that lies in this range.
    pub fn first_row(&self, entity: &Entity) -> Option<String> {
        match &self.index {
            Some(index) => index.rows(entity).map(|(row, _)| row).filter(|row| self.rows.contains(row)).min(),
            None => Some(keys::entity_row(&entity.key)).filter(|row| self.rows.contains(row)),
        }
    }

    pub fn may_be_cut(&self) -> bool {
        self.index.as_ref().is_some_and(|index| index.cut_prefix(&self.rows.start).is_some())
    }

    /// Where branch `number`, which gives the order, can start reading and miss nothing after `position`.
    /// `None` means that it has nothing left.
    pub fn seek(&self, number: usize, order: &[Part], position: &Position) -> Option<String> {
        if number == position.branch {
            let unordered_run =
                self.index.as_ref().filter(|_| !order.is_empty()).and_then(|index| index.cut_prefix(&position.row));
            return Some(unordered_run.map_or_else(|| KeyRange::after(&position.row), str::to_owned));
        }
        if order.is_empty() {
            return (number > position.branch).then(String::new);
        }
        let Some(index) = &self.index else { return Some(String::new()) };
        for (part, key) in order.iter().zip(&position.order) {
            let bound = index.parts.iter().zip(&self.bound).find(|(indexed, _)| indexed.property == part.property);
            match bound.map(|(_, value)| order_key(part, value).cmp(key)) {
                Some(std::cmp::Ordering::Less) => return None,
                Some(std::cmp::Ordering::Equal) => {}
                None if index.parts.get(self.bound.len()) == Some(part) => {
                    let start = encode_bound(&index.parts, &self.bound) + key;
                    return Some(index.range(&KeyRange { start, end: None }).start);
                }
                _ => break,
            }
        }
        Some(String::new())
    }
}

pub fn encode_bound(parts: &[Part], bound: &[Value]) -> String {
    parts.iter().zip(bound).map(|(part, value)| part.encode(value)).collect()
}
