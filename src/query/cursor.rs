//! Cursors. One says only where to resume: the ranges are planned again from the request, so it grants nothing.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Query;
use super::branch::Position;
use super::planner::Plan;
use crate::layout::keys;
use crate::model::{Error, Result};
use crate::store::limits;

const LONGEST: usize = 64 * 1024;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Cursor {
    /// The prefixes of the indexes read.
    pub indexes: Vec<String>,
    pub unpartitioned: bool,
    pub after: Position,
    /// A digest of the above, the query and its ranges.
    seal: String,
}

impl Cursor {
    pub fn new(plan: &Plan, query: &Query, after: Position) -> Self {
        let branches = &plan.access.branches;
        let indexes =
            branches.iter().filter_map(|branch| Some(branch.index.as_ref()?.prefix.clone())).unique().collect_vec();
        let values = query
            .filter
            .parameters
            .iter()
            .chain(&query.example)
            .map(|(name, value)| (name, value.to_json()))
            .collect_vec();
        let ranges = branches.iter().map(|branch| (&branch.rows.start, &branch.rows.end)).collect_vec();
        let asked = json!([query.filter.text, values, query.partition, plan.order, query.shuffle_seed]);
        let seal = keys::digest(&json!([plan.collection.table, asked, ranges, after]).to_string());
        Self { indexes, unpartitioned: plan.unpartitioned, after, seal }
    }

    pub fn encode(&self) -> String {
        BASE64.encode(json!(self).to_string())
    }

    pub fn decode(text: &str) -> Result<Self> {
        let bytes = Some(text).filter(|text| text.len() <= LONGEST).and_then(|text| BASE64.decode(text).ok());
        let cursor = bytes.and_then(|bytes| serde_json::from_slice::<Self>(&bytes).ok());
        cursor
            .filter(Self::holds_only_keys)
            .ok_or_else(|| Error::invalid("the cursor has been altered, or is not a query's"))
    }

    pub fn check(&self, plan: &Plan, query: &Query) -> Result<()> {
        if Self::new(plan, query, self.after.clone()).encode() != self.encode() {
            let causes = "it is another query's, it has been altered, or its index has been dropped";
            return Err(Error::invalid(format!("the cursor does not fit this query: {causes}")));
        }
        Ok(())
    }

    /// Its parts become the starts of key ranges.
    fn holds_only_keys(&self) -> bool {
        let is_key = |text: &String| text.bytes().all(|byte| byte.is_ascii_graphic());
        self.after.row.len() < limits::KEY_UNITS && self.after.order.iter().chain([&self.after.row]).all(is_key)
    }
}
