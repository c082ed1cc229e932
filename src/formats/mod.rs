//! Files that people bring and take away: schemas in TOML, and entities in CSV, JSON and foreign tables.
//!
//! A [`Source`] or a [`TableLayout`] yields untyped records. A [`Mapping`] types them by a schema,
//! or an [`Inference`] proposes one.

mod dates;
mod delimited;
mod foreign;
mod infer;
mod json;
mod mapping;
mod numbers;
mod printed;
mod record;
mod schema;
mod source;
mod spelling;
mod split;
mod spreadsheet;

pub use foreign::TableLayout;
pub use infer::Inference;
pub use json::fields_from_json;
pub use mapping::{Columns, Draft, Mapping};
pub use printed::Printed;
pub use record::Place;
pub use schema::{schema_from_toml, schema_to_toml};
pub use source::{Format, Layout, Source, decoded};
pub use spelling::Spelling;
pub use spreadsheet::{csv_header, csv_row};
