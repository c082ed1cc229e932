//! Which index rows and expiry row an entity has, and their keys.

use itertools::Itertools;

use super::{IndexLayout, Layout, cells, keys};
use crate::model::{Entity, Error, Key, Result, Timestamp, Value};
use crate::store::{Columns, KeyRange, Row, StoredRow};

/// A change can delete this many rows and add as many, and still fit one batch with slots to spare.
const INDEX_ROWS: usize = 45;
/// Where an index's encoded values are cut. It is the same for every entity, or rows would not sort.
const VALUE_CHARACTERS: usize = 128;

const EXPIRY: &str = "~expiry@";
/// Lists the rows that an entity owns, so that a change can delete them whatever its fields now say.
const OWNED: &str = "_rows";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    pub row_key: String,
    pub kind: EntryKind,
}

/// An index is given by its position in the layout.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EntryKind {
    Copy(usize),
    /// A copy whose key is the values alone, so that inserting it enforces uniqueness.
    Unique(usize),
    Expiry,
}

impl Entry {
    /// The row with no columns, as an expiry row is stored.
    pub fn bare_row(&self) -> Row {
        Row::new(&self.row_key, Columns::new())
    }
}

impl Layout {
    pub fn entries(&self, entity: &Entity) -> Result<Vec<Entry>> {
        self.entries_in(entity, |_| true)
    }

    /// Its expiry entry, and its entries in the indexes whose positions `wanted` picks.
    pub fn entries_in(&self, entity: &Entity, wanted: impl Fn(usize) -> bool) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for (position, index) in self.indexes.iter().enumerate().filter(|(position, _)| wanted(*position)) {
            if index.unique && self.schema.shard_count() > 1 && entity.key.partition.is_empty() && index.is_declared() {
                index.check_exempt(entity)?;
            }
            for (row_key, unique) in index.rows(entity).take(INDEX_ROWS + 1) {
                let kind = if unique { EntryKind::Unique(position) } else { EntryKind::Copy(position) };
                entries.push(Entry { row_key, kind });
            }
            if entries.len() > INDEX_ROWS {
                return Err(Error::limit(format!(
                    "with index {:?} the entity has more than {INDEX_ROWS} index rows; each distinct element of an \
                     indexed list takes one",
                    index.name()
                )));
            }
        }
        if let Some(expires) = entity.times.expires {
            let row_key = format!("{}@{}", expiry_prefix(expires), keys::encode_key(&entity.key));
            entries.push(Entry { row_key, kind: EntryKind::Expiry });
        }
        Ok(entries)
    }

    /// Whether the row is an entity's own or one that an entity should own, rather than a control row.
    pub fn is_entity_data(row_key: &str) -> bool {
        !row_key.starts_with('~') || row_key.starts_with(EXPIRY)
    }

    /// The expiry rows of the entities that expire before `time`, and those of the rest.
    pub fn expiry_ranges(time: Timestamp) -> (KeyRange, KeyRange) {
        let split = expiry_prefix(time);
        (KeyRange::new(EXPIRY, &split), KeyRange { start: split, ..KeyRange::prefix(EXPIRY) })
    }

    /// When the entity of an expiry row expires.
    pub fn expiry_time(row_key: &str) -> Option<Timestamp> {
        let (time, _) = row_key.strip_prefix(EXPIRY)?.split_once('@')?;
        Some(chrono::NaiveDateTime::parse_from_str(time, keys::TIME_FORMAT).ok()?.and_utc())
    }
}

fn expiry_prefix(time: Timestamp) -> String {
    format!("{EXPIRY}{}", keys::encode_value(&Value::Timestamp(time)))
}

impl IndexLayout {
    /// The entity's row keys, one for each element of a list, and whether each enforces uniqueness.
    pub fn rows(&self, entity: &Entity) -> impl Iterator<Item = (String, bool)> {
        let choices = self.parts.iter().map(|part| match entity.value(&part.property.name).elements() {
            [] => vec![(part.encode(&Value::Null), true)],
            elements => elements.iter().map(|element| (part.encode(element), false)).collect(),
        });
        let key = keys::encode_key(&entity.key);
        let row = move |choice: Vec<(String, bool)>| {
            let unique = self.unique && !choice.iter().any(|(_, is_null)| *is_null);
            let values: String = choice.into_iter().map(|(encoded, _)| encoded).collect();
            let start = self.start_of(&values);
            let row_key = match (unique, values.len() > VALUE_CHARACTERS) {
                (false, _) => format!("{start}@{key}"),
                (true, false) => start,
                (true, true) => format!("{start}={}", keys::digest(&values)),
            };
            (row_key, unique)
        };
        choices.multi_cartesian_product().map(row).unique()
    }

    /// The rows that may hold encoded values in `values`. Where those are cut, it holds others too.
    pub fn range(&self, values: &KeyRange) -> KeyRange {
        let end = match &values.end {
            Some(end) if end.len() <= VALUE_CHARACTERS => Some(self.start_of(end)),
            end => KeyRange::past(&self.start_of(end.as_deref().unwrap_or_default())),
        };
        KeyRange { start: self.start_of(&values.start), end }
    }

    /// Where the row's values may be cut, what it shares with the rows among which it is out of order.
    pub fn cut_prefix<'a>(&self, row_key: &'a str) -> Option<&'a str> {
        let start = self.prefix.len() + 1;
        row_key.get(..start + VALUE_CHARACTERS).filter(|cut| !cut[start..].contains('@'))
    }

    fn start_of(&self, values: &str) -> String {
        format!("{}@{}", self.prefix, &values[..values.len().min(VALUE_CHARACTERS)])
    }

    /// Entities with no partition spread over the shards, where nothing could keep them unique.
    fn check_exempt(&self, entity: &Entity) -> Result<()> {
        let mut others = self.parts.iter().map(|part| &part.property.name).filter(|name| *name != "partition");
        if others.all(|name| !entity.value(name).elements().is_empty()) {
            let name = self.name();
            return Err(Error::invalid(format!(
                "index {name:?} is unique within a partition, so the entity needs one"
            )));
        }
        Ok(())
    }
}

/// The list leaves out the entity's key, which would end nearly every item.
pub(super) fn write_owned_rows(columns: &mut Columns, key: &Key, entries: &[Entry]) {
    let key_length = keys::encode_key(key).len();
    let without_key = |entry: &Entry| match entry.kind {
        EntryKind::Unique(_) => entry.row_key.clone(),
        _ => entry.row_key[..entry.row_key.len() - key_length].to_owned(),
    };
    if !entries.is_empty() {
        cells::write_text(columns, OWNED, &entries.iter().map(without_key).join(" "));
    }
}

/// The keys of the rows that an entity's own row says it owns.
pub fn owned_rows(row: &StoredRow) -> Vec<String> {
    let key = row.key.strip_prefix(keys::ENTITIES).unwrap_or_default();
    let with_key = |item: &str| if item.ends_with('@') { format!("{item}{key}") } else { item.to_owned() };
    cells::read_text(&row.columns, OWNED).split_whitespace().map(with_key).collect()
}
