//! Values, schemas, keys and ids. Nothing here does I/O.

mod coerce;
mod entity;
mod error;
mod ids;
mod json;
mod names;
mod schema;
mod sources;
mod text;
mod validate;
mod value;

pub use entity::{Entity, Fields, Key, Times, Version};
pub use error::{Error, ErrorKind, Result, excerpt};
pub use ids::IdStyle;
pub use names::{CollectionId, Tenant, check_name, fold_case};
pub use schema::{Field, Index, LANGUAGES, Order, Property, Schema, SearchLayout};
pub use sources::{Clock, Random, SystemClock};
pub use value::{FieldType, Kind, Timestamp, Value};
