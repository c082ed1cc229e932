//! The rows of a shard that hold no entity: the fence, receipts, request ids and the search floor.

use serde::{Deserialize, Serialize};

use super::{cells, keys};
use crate::model::{ErrorKind, Key, Result, Times, Timestamp, Version};
use crate::store::{Cell, Columns, Row, StoredRow};

pub const FENCES: &str = "~schema@";
pub const RECEIPTS: &str = "~writer@";
/// Sorts outside the range from the pending rows to the search floor, which every search reads.
pub const REQUESTS: &str = "~call@";
/// Holds the oldest search manifest that a searcher may use.
pub const SEARCH_FLOOR: &str = "~search";

/// When a receipt or request row was written, for the sweeper.
pub const WRITTEN: &str = "written";
const SEQUENCE: &str = "sequence";
const GENERATION: &str = "generation";
const OUTCOME: &str = "outcome";

pub fn fence(layout_version: u32) -> Row {
    Row::new(format!("{FENCES}{layout_version:010}"), Columns::new())
}

pub fn receipt(lane: &str, sequence: i64, now: Timestamp) -> Row {
    let columns = [(SEQUENCE.into(), Cell::Int64(sequence)), (WRITTEN.into(), Cell::DateTime(now))];
    Row::new(format!("{RECEIPTS}{lane}"), Columns::from_iter(columns))
}

/// The number of the last batch that the receipt's lane committed.
pub fn receipt_sequence(row: &StoredRow) -> Option<i64> {
    row.integer(SEQUENCE)
}

pub fn search_floor(generation: i64) -> Row {
    Row::new(SEARCH_FLOOR, Columns::from_iter([(GENERATION.into(), Cell::Int64(generation))]))
}

pub fn search_floor_generation(row: &StoredRow) -> i64 {
    row.integer(GENERATION).unwrap_or(0)
}

/// What a call with a request id did, kept so that a repeat of it gets the same answer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RequestRecord {
    /// Tells a repeat from another request with the same id.
    pub fingerprint: String,
    pub result: Result<Vec<Outcome>, Refusal>,
}

/// A call that met an entity or a unique value in its way.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub unique: bool,
    pub message: String,
    pub mutation: Option<usize>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub key: Key,
    pub version: Version,
    pub times: Times,
    /// The incremented fields' new values, as text.
    pub sums: Vec<(String, String)>,
}

impl RequestRecord {
    pub fn row_key(request_id: &str) -> String {
        format!("{REQUESTS}{}", keys::encode_text(request_id))
    }

    pub fn to_row(&self, request_id: &str, now: Timestamp) -> Row {
        let mut columns = Columns::from_iter([(WRITTEN.into(), Cell::DateTime(now))]);
        cells::write_text(&mut columns, OUTCOME, &serde_json::json!(self).to_string());
        Row::new(Self::row_key(request_id), columns)
    }

    pub fn read(row: &StoredRow) -> Result<Self> {
        serde_json::from_str(&cells::read_text(&row.columns, OUTCOME))
            .map_err(|error| ErrorKind::Damaged.because(format!("row {} cannot be read: {error}", row.key)))
    }
}
