//! The Rust client. It stores serde structs: start from [`Client::builder`] and [`Model`].
//! `docs/rust-client.md` is its guide.

mod balance;
mod blobs;
mod bulk;
mod catalog;
mod collection;
mod connection;
mod entity;
mod error;
mod mapping;
mod model;
mod options;
mod pages;
mod query;
mod search;
mod sessions;
mod write;

pub use blobs::{Container, Upload};
pub(crate) use bulk::next_message;
pub(crate) use catalog::describe_problem;
pub use collection::Collection;
pub use connection::Client;
pub(crate) use connection::{Backoff, call, new_request_id, stub};
pub use entity::Entity;
pub use error::{Error, Result};
pub use model::{Field, Model, Schema};
pub use options::Options;
pub use query::{Filter, Query};
pub use search::{Hit, Search};
pub use sessions::{Session, Sessions};
pub use write::{Patch, Write};
