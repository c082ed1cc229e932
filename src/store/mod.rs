//! Narrow table and blob interfaces, their two back ends, and the wrappers that apply to both.

pub mod blob;
mod call;
mod error;
pub mod limits;
mod reader;
mod row;
mod table;

pub use call::{Call, Cost};
pub use error::{Conflict, StoreError, StoreResult};
pub use reader::RowReader;
pub use row::{Cell, Columns, ETag, Row, StoredRow};
pub use table::{Batch, Continuation, IfMatch, KeyRange, Operation, Page, Scan, TableName, TableStore};
